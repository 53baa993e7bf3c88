"""`score_masks`."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import HOST
from ...core.atomic import PathLike
from ...core.backends import HOST_BACKENDS, BackendName
from ...core.faults import counted
from ...core.labels import LabelMap, LabelRules
from ...core.limits import MAX_SEGMENTATION_CLASSES
from ...core.options import as_list, one_of, real_number, whole_number
from ...core.reports import SegmentationReport
from ...core.reports.base import Table
from ...core.segmentation import SegmentationScorer
from ...kernels.layout import Array, add_counts
from ...kernels.threads import available_cores
from ..classes import Classes, preset_classes, read_classes, read_info
from ..report import ImageScores, fields_of
from ..workers import results_of
from .counting import PairCounter, Tally
from .decoding import own_pixel_limit, read_mask
from .settling import Settled, possible_encodings, settle
from .sources import Pair, Pairing, Skipped, Source, pair_masks

_PIXELS_PER_TASK = 1 << 24
_PIXELS_IN_MEMORY = 1 << 30  # on all workers together
_PIXELS_TO_REPAY_NUMBA = 1 << 31  # on each worker: it takes 0.4 s to load, and saves 0.2 ms a megapixel


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class MaskFilesReport(ImageScores, SegmentationReport):
    """A `SegmentationReport`, with each image's own scores."""

    target_encoding: str
    pred_encoding: str
    skipped: tuple[Skipped, ...]
    _pairs: Sequence[Pair]
    _counter: PairCounter

    def labels(self, row: int) -> tuple[Array, Array]:
        """Read the predicted and true classes of a row of `images` again, with -1 for none."""
        return self._counter.labels(self._pairs[row])

    def notes(self) -> list[str]:
        return [*super().notes(), *self.remarks, *(f"Skipped {name}: {reason}" for name, reason in self.skipped)]


def score_masks(
    preds: PathLike,
    target: PathLike,
    *,
    num_classes: int | None = None,
    classes: PathLike | Sequence[str] | None = None,
    preset: str | None = None,
    info: PathLike | None = None,
    ignore_index: int | str | Iterable[int | str] | None = None,
    exclude: int | str | Iterable[int | str] = (),
    target_map: LabelMap | str | None = None,
    pred_map: LabelMap | str | None = None,
    target_encoding: str | None = None,
    pred_encoding: str | None = None,
    unknown: str = "error",
    threshold: float | None = None,
    resize: str | None = None,
    target_root: PathLike | None = None,
    pred_root: PathLike | None = None,
    target_suffix: str | None = None,
    pred_suffix: str | None = None,
    skip_bad: bool = False,
    workers: int | None = None,
    backend: BackendName = "auto",
    progress: bool = False,
) -> MaskFilesReport:
    """Score two folders of masks, two masks, or two list files. The options are those of `torch-iou seg`."""
    known = _classes(num_classes, classes, preset, info)
    ignored_colours = [item for item in as_list(ignore_index) if re.fullmatch("#[0-9a-fA-F]{6}", str(item))]
    if known.colours:
        known = dataclasses.replace(
            known, colours=known.colours | {int(item[1:], 16): None for item in ignored_colours}
        )
    ignored = [item for item in as_list(ignore_index) if item not in ignored_colours]
    rules = LabelRules.from_options(len(known.names), ignored, _parse_map(target_map), _parse_map(pred_map), unknown)
    threshold = None if threshold is None else real_number("threshold", threshold)
    pred_options = possible_encodings("pred", known, rules, threshold, pred_encoding)
    target_options = possible_encodings("target", known, rules, threshold, target_encoding)
    excluded = [int(item) if item not in known.names and str(item).isdecimal() else item for item in as_list(exclude)]
    options = {"unknown": unknown, "exclude": excluded, "class_names": known.names, "resize": resize}
    SegmentationScorer(len(known.names), **options)  # type: ignore[arg-type]  # bad options fail before any file is read
    one_of("backend", backend, HOST_BACKENDS)

    pairing = pair_masks(
        Source(Path(preds), Path(pred_root) if pred_root else None, pred_suffix),
        Source(Path(target), Path(target_root) if target_root else None, target_suffix),
        {suffix: name for suffix, name in known.suffixes.items() if target_encoding in (None, name) or not name},
    )
    if pairing.unpaired and not skip_bad:
        total = counted(len(pairing.unpaired), "target has", "targets have")
        raise ValueError(
            f"{pairing.unpaired[0].reason} In all, {total} no single prediction. To score the rest, pass --skip-bad."
        )
    pairs = pairing.pairs
    with own_pixel_limit():
        pred_side, target_side = _both(
            lambda: settle("pred", pred_options, [pair.pred for pair in pairs]),
            lambda: settle("target", target_options, [pair.target for pair in pairs], pairing.named_encoding),
        )
        # Beside raw ids, an ignored value that is also a class is ambiguous. The scorer then says so.
        is_raw = "raw" in (pred_side.encoding.name, target_side.encoding.name)
        maps = {"pred_map": pred_side.encoding.table, "target_map": target_side.encoding.table}
        scorer = SegmentationScorer(len(known.names), ignore_index=rules.ignored if is_raw else (), **maps, **options)  # type: ignore[arg-type]
        counter = PairCounter(scorer, pred_side, target_side, backend, skip_bad)
        tally = _count_all(
            counter,
            pairs,
            available_cores() if workers is None else whole_number("workers", workers, 1, 1024),
            progress,
        )
    return _report(counter, pairing, tally)


def _classes(num_classes: int | None, classes: Any, preset: str | None, info: PathLike | None) -> Classes:
    readers: dict[Callable[[Any], Classes], Any] = {read_classes: classes, preset_classes: preset, read_info: info}
    given = [read(value) for read, value in readers.items() if value]
    if len(given) > 1 or not (given or num_classes is not None):
        raise ValueError("Say what the classes are, with one of --num-classes, --classes, --preset and --info.")
    count = len(given[0].names) if num_classes is None else num_classes
    count = whole_number("The number of classes", count, 1, MAX_SEGMENTATION_CLASSES)
    if given and len(given[0].names) != count:
        raise ValueError(f"--num-classes is {count}, but {classes or preset or info} has {len(given[0].names)}.")
    return given[0] if given else Classes([str(index) for index in range(count)])


def _parse_map(label_map: Any) -> Any:
    """From "1:0,3:1,4:none"."""
    if not isinstance(label_map, str):
        return label_map
    pairs = [
        re.fullmatch(r"\s*(-?\d{1,18})\s*:\s*(?:(-?\d{1,18})|none|ignore)\s*", pair.lower())
        for pair in label_map.strip(" ,").split(",")
    ]
    if not all(pairs):
        raise ValueError(f"A map is written like 1:0,3:1,4:none, not {label_map!r}.")
    return [[int(pair[1]), pair[2] and int(pair[2])] for pair in pairs if pair]


def _both(*steps: Callable[[], Settled]) -> list[Settled]:
    """Run each step, so that one message can ask for both sides' flags."""
    results, problems = [], []
    for step in steps:
        try:
            results.append(step())
        except ValueError as error:
            problems.append(str(error))
    if problems:
        raise ValueError(" ".join(problems))
    return results


def _count_all(counter: PairCounter, pairs: Sequence[Pair], workers: int, progress: bool) -> Tally:
    pixels = 1 << 20
    with suppress(ValueError, OSError, IndexError):
        pixels = max(1 << 16, math.prod(read_mask(pairs[0].target).shape))
    workers = max(1, min(workers, _PIXELS_IN_MEMORY // pixels))
    if counter.backend == "auto" and pixels * len(pairs) < _PIXELS_TO_REPAY_NUMBA * workers:
        counter = dataclasses.replace(counter, backend="numpy")
    step = max(1, _PIXELS_PER_TASK // pixels)
    tasks = [pairs[start : start + step] for start in range(0, len(pairs), step)]
    total = Tally(np.zeros(counter.scorer.size, np.int64), [], [])
    with results_of(counter.count, tasks, workers) as tallies:
        from tqdm import tqdm  # once the workers have started

        with tqdm(total=len(pairs), unit=" images", leave=False, disable=None if progress else True) as bar:
            for tally in tallies:
                add_counts(total.counts, tally.counts)
                total.scored.extend(tally.scored)
                total.skipped.extend(tally.skipped)
                if not bar.disable:
                    bar.set_postfix_str(f"mIoU {counter.scorer.headline(total.counts, HOST):.4f}", refresh=False)
                    bar.update(len(tally.scored) + len(tally.skipped))
    return total


def _report(counter: PairCounter, pairing: Pairing, tally: Tally) -> MaskFilesReport:
    skipped = (*pairing.unpaired, *tally.skipped)
    if not tally.scored:
        raise ValueError(f"No pair could be scored. {skipped[0].reason}")
    target, pred = counter.target.encoding.name, counter.preds.encoding.name
    remarks = [f"Scored {counted(len(tally.scored), 'image')}. Target encoding: {target}. Prediction encoding: {pred}."]
    if pairing.spare_preds:
        remarks.append(f"Predictions with no target, left out: {pairing.spare_preds:,}.")
    return MaskFilesReport(
        **fields_of(counter.scorer.report(tally.counts)),
        images=Table(("image", "mean_iou", "pixel_accuracy"), [(pair.name, *scores) for pair, *scores in tally.scored]),
        remarks=tuple(remarks),
        target_encoding=target,
        pred_encoding=pred,
        skipped=skipped,
        _pairs=[pair for pair, _, _ in tally.scored],
        _counter=counter,
    )
