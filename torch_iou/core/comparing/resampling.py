"""Scoring resamples of the images from what reports keep. A resample is a count of how often each image is drawn."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from ...kernels import numpy_ops
from ...kernels.arrays import Floats, HostArray, Integers
from ...kernels.sweep_spec import Ranking
from ...kernels.threads import share_out, thread_limit
from ..backends import BackendName
from ..detection.protocols import PROTOCOLS
from ..reports import BoxMAPReport, PerImageScores
from ..reports.base import divide, mean_along
from ..reports.box_outcomes import ClassOutcomes
from ..reports.pixel_figures import PixelFigures
from ..workspace import array_workspace


class Plan(NamedTuple):
    positions: Integers  # where a report's images lie among all
    images: int  # in all
    resamples: int
    backend: BackendName


Rescore: TypeAlias = Callable[[HostArray], Floats]  # counts [R, N] give [R, 1 + C]: the headline, then the classes
Resampler: TypeAlias = Callable[[Plan], Rescore]

_DRAWS_AT_ONCE = 1 << 22
_LANES = 128  # resamples in one pass over a class's detections: their sums stay in cache
_WORK_TO_REPAY_NUMBA = 20_000_000  # right detections, times thresholds and resamples


def draws(images: int, resamples: int, seed: int) -> Iterator[tuple[int, HostArray]]:
    """Blocks of counts [R, N], each with the number of its first resample."""
    rng, step = np.random.default_rng(seed), min(max(_DRAWS_AT_ONCE // images // _LANES, 1), 8) * _LANES
    step = min(step, max(1, 16 * _DRAWS_AT_ONCE // images))
    rows = max(1, (1 << 15) // images)  # in cache
    for start in range(0, resamples, step):
        weights = np.empty((min(step, resamples - start), images), np.uint8)  # 256 has a chance of under 1e-500
        for part in np.split(weights, range(rows, len(weights), rows)):
            drawn = rng.integers(images, size=part.shape) + np.arange(0, part.size, images)[:, None]
            part[:] = np.bincount(drawn.ravel(), minlength=part.size).reshape(part.shape)
        yield start, weights


def percentile_intervals(samples: Floats) -> Floats:
    """[..., 2] from [..., R], as `numpy.nanpercentile` gives them, which takes one row at a time."""
    ordered = np.sort(samples)  # NaN last
    last = np.maximum((ordered == ordered).sum(-1, keepdims=True) - 1, 0)
    places = last * np.array([0.025, 0.975])
    low, high = (np.take_along_axis(ordered, end(places).astype(np.intp), -1) for end in (np.floor, np.ceil))
    return np.asarray(low + (high - low) * (places % 1))


def placed(values: HostArray, positions: Integers, images: int) -> HostArray:
    """A report's rows in the order of all images, with zeros for those that it lacks."""
    rows = np.zeros((images, *values.shape[1:]), values.dtype)
    rows[positions] = values
    return rows


def _sums(columns: list[HostArray], plan: Plan) -> Callable[[HostArray], list[HostArray]]:
    """Each table's sums over the drawn images. Counts of pixels stay exact in float64."""
    table = placed(np.concatenate(columns, 1, dtype=np.float64), plan.positions, plan.images)
    return lambda weights: np.split(weights.astype(np.float64) @ table, len(columns), 1)


def pooled_pixels(each: PerImageScores, in_means: HostArray, figure: str | None, vector: str, plan: Plan) -> Rescore:
    """With no `figure`, the headline is the mean of `vector`."""
    sums = _sums([each.right, each.support, each.predicted], plan)

    def rescore(weights: HostArray) -> Floats:
        right, support, predicted = sums(weights)
        figures = PixelFigures(numpy_ops, right, support, predicted, in_means)
        by_class = getattr(figures, vector)
        overall = getattr(figures, figure) if figure else mean_along(numpy_ops, by_class, 1, in_means)
        return np.column_stack([overall, by_class])

    return rescore


def image_means(each: PerImageScores, in_means: HostArray, figure: str | None, vector: str, plan: Plan) -> Rescore:
    kind = vector.removeprefix("class_")
    values = np.column_stack([getattr(each, f"image_{kind}"), getattr(each, kind)])
    sums = _sums([np.nan_to_num(values), values == values], plan)

    def rescore(weights: HostArray) -> Floats:
        means: HostArray = divide(numpy_ops, *sums(weights))
        if figure != f"mean_{kind}":
            means[:, 0] = mean_along(numpy_ops, means[:, 1:], 1, in_means)
        return means

    return rescore


def pooled_boxes(iou: Floats, targets: Integers, classes: int, plan: Plan) -> Rescore:
    """From each image's mean over its targets. Nothing is known by class."""
    sums = _sums([(np.nan_to_num(iou) * targets)[:, None], targets[:, None]], plan)
    return lambda weights: np.pad(divide(numpy_ops, *sums(weights)), ((0, 0), (0, classes)), constant_values=np.nan)


def average_precision(report: BoxMAPReport, in_means: HostArray, vector: str, plan: Plan) -> Rescore:
    """An image's matching does not depend on the others, so a resample only weighs the outcomes anew."""
    positions, _, resamples, backend = plan
    thresholds = np.array(report.iou_thresholds)
    steps = np.flatnonzero(np.isclose(thresholds, thresholds if vector == "ap" else int(vector[2:]) / 100))
    steps = steps if vector == "ap" else steps[:1]
    points = 0 if PROTOCOLS[report.protocol].whole_curve else len(report.recall_points)
    scored = np.flatnonzero(report.num_targets * len(steps))
    outcomes, places = report.class_outcomes(), positions.astype(np.int32)
    rankings = [_ranking(outcomes[index], places, int(steps[0]), len(steps)) for index in scored]
    work = resamples * sum(len(each.right) + len(steps) * np.count_nonzero(each.right) for each, _ in rankings)
    is_small = work < _WORK_TO_REPAY_NUMBA
    if backend == "auto" and is_small and "torch_iou.kernels.numba_backend" not in sys.modules:
        backend = "numpy"
    kernels, lanes = array_workspace(backend).kernels, resamples if is_small and backend == "numpy" else _LANES

    def rescore(weights: HostArray) -> Floats:
        starts, most = range(0, len(weights), lanes), int(weights.max())
        blocks = [np.ascontiguousarray(weights[start : start + lanes].T) for start in starts]
        copied = [_with_copies(ranking, runs, most) for ranking, runs in rankings]
        ap = np.full((len(weights), len(outcomes)), np.nan)

        def weigh(thread: int, start: int, stop: int) -> None:
            for block, index in (divmod(task, len(scored)) for task in range(start, stop)):
                found = kernels.resampled_ap(copied[index], blocks[block], len(steps), points)
                ap[starts[block] : starts[block] + lanes, scored[index]] = found

        share_out(weigh, len(blocks) * len(scored), 1 if is_small else thread_limit())
        return np.column_stack([mean_along(numpy_ops, ap, 1, in_means), ap])

    return rescore


def _ranking(outcomes: ClassOutcomes, places: HostArray, first: int, steps: int) -> tuple[Ranking, Integers | None]:
    """The detections that matter to AP. Also each one's run of one score and image, or -1 where order is no matter."""
    right, ignored = (
        (bits.astype(np.uint64) >> np.uint64(first)) & np.uint64(2**steps - 1)
        for bits in (outcomes.right, outcomes.ignored)
    )
    lowest = outcomes.scores[(right != 0) & ~outcomes.capped].min(initial=np.inf)  # what follows lowers no precision
    kept = np.flatnonzero(~outcomes.capped & (outcomes.scores >= lowest))
    images, scores, right, ignored = places[outcomes.images[kept]], outcomes.scores[kept], right[kept], ignored[kept]
    ranking = Ranking(images, np.full(len(kept), -1, np.int32), right, ignored, places[outcomes.target_images])
    follows = (scores[1:] == scores[:-1]) & (images[1:] == images[:-1])
    mixed = follows & ((right[1:] != right[:-1]) | (ignored[1:] != ignored[:-1]))
    if not mixed.any():
        return ranking, None
    runs = np.append(0, np.cumsum(~follows))
    return ranking, np.where(np.isin(runs, runs[1:][mixed]), runs, -1)


def _with_copies(ranking: Ranking, runs: Integers | None, most: int) -> Ranking:
    """An image that is drawn twice ranks its equal scores as a, b, a, b. So such a run is laid out for each copy."""
    if runs is None:
        return ranking
    times = np.where(runs < 0, 1, most)
    rows = np.arange(len(runs)).repeat(times)
    copies = np.arange(len(rows)) - (times.cumsum() - times)[rows]
    firsts = np.maximum.accumulate(np.where((runs < 0) | (np.diff(runs, prepend=-1) != 0), np.arange(len(runs)), 0))
    order = np.argsort(firsts[rows] * most + copies, kind="stable")
    rows, copies = rows[order], np.where(runs[rows] < 0, -1, copies)[order].astype(np.int32)
    return Ranking(ranking.images[rows], copies, ranking.right[rows], ranking.ignored[rows], ranking.target_images)
