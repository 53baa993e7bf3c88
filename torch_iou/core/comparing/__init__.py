"""`compare`: several models' reports side by side, with the intervals of a paired bootstrap."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ...kernels.arrays import Floats, Integers
from ..backends import HOST_BACKENDS, BackendName
from ..checks import one_of, whole_number
from ..messages import counted
from ..reports import Comparison, Report
from ..reports.base import Table
from .entries import Entry, entries_of
from .pairing import pair_up
from .resampling import Plan, draws, percentile_intervals

MOST_RESAMPLES = 100_000
_FEW_IMAGES = 30


def compare(
    reports: Mapping[str, Report] | Iterable[Report] | Report,
    *,
    headline: str | None = None,
    resamples: int = 1000,
    seed: int = 0,
    backend: BackendName = "auto",
) -> Comparison:
    """Set reports of one kind, on the same images, side by side. Differences are from the first.

    Intervals are 95% percentile intervals. Each resample draws images with replacement, the same for all models, and
    works out the headline again. Reports with nothing by image give no intervals.

    Args:
        reports: By the name of each model.
        headline: A key of the reports' `to_dict`. By default "mean_ap" where there is AP, and otherwise "mean_iou".
        resamples: 0 leaves out the intervals.
    """
    resamples, seed = checked_draws(resamples, seed)
    one_of("backend", backend, HOST_BACKENDS)
    named = _named(reports)
    headline, by_name = entries_of(named, headline)
    entries, (images, positions) = list(by_name.values()), pair_up(by_name)
    classes = tuple(dict.fromkeys(name for entry in entries for name in entry.class_names))
    place = {name: column for column, name in enumerate(classes, 1)}  # column 0 is the headline
    columns = [np.array([0, *map(place.get, entry.class_names)]) for entry in entries]

    scores = np.full((len(entries), 1 + len(classes)), np.nan)
    image_scores = np.full((len(entries), len(images)), np.nan)
    for model, entry in enumerate(entries):
        scores[model, columns[model]] = [entry.score, *entry.class_scores]
        if images and entry.image_scores is not None:
            image_scores[model, positions[model]] = entry.image_scores

    remarks = [f"Differences are from {next(iter(named))}."] * (len(entries) > 1)
    lack = next((f"{name} {entry.lack}" for name, entry in by_name.items() if entry.resampler is None), "")
    if resamples and (lack or len(images) < 2):
        remarks.append(f"There are no intervals: {lack or 'they need two images or more'}.")
        resamples = 0
    samples = np.full((*scores.shape, max(1, resamples)), np.nan)
    if resamples:
        _resample(samples, entries, columns, positions, len(images), seed, backend)
        remarks += _on_intervals(samples[:, 0], len(images), seed)
    intervals, differences = percentile_intervals(samples), scores - scores[0]
    difference_intervals = percentile_intervals(samples - samples[0])
    if len(classes):
        remarks.append(f"The figure by class is {entries[0].class_figure}.")
    shared = [key for key in entries[0].summary if all(key in entry.summary for entry in entries)]
    return Comparison(
        names=tuple(named),
        headline=headline,
        scores=scores[:, 0],
        intervals=intervals[:, 0],
        differences=differences[:, 0],
        difference_intervals=difference_intervals[:, 0],
        class_figure=entries[0].class_figure,
        class_names=classes,
        class_scores=scores[:, 1:],
        class_intervals=intervals[:, 1:],
        class_differences=differences[:, 1:],
        class_difference_intervals=difference_intervals[:, 1:],
        image_names=tuple(images),
        image_scores=image_scores,
        figures=Table(
            ["model", *shared], [(name, *map(each.summary.__getitem__, shared)) for name, each in by_name.items()]
        ),
        resamples=resamples,
        seed=seed,
        remarks=(*remarks, *_notes(named, headline)),
    )


def checked_draws(resamples: int = 0, seed: int = 0) -> tuple[int, int]:
    return whole_number("resamples", resamples, 0, MOST_RESAMPLES), whole_number("seed", seed, 0, 2**64 - 1)


def _named(reports: Mapping[str, Report] | Iterable[Report] | Report) -> dict[str, Report]:
    if isinstance(reports, Mapping):
        given = list(reports.items())
    else:
        several = reports if isinstance(reports, Iterable) else [reports]
        given = [(f"model {number}", report) for number, report in enumerate(several, 1)]
    named = {str(name): report for name, report in given}
    if not named or len(named) < len(given):
        raise ValueError("compare needs one report or more, each under a name of its own.")
    for name, report in named.items():
        if not isinstance(report, Report):
            raise TypeError(
                f"{name} is a {type(report).__name__}. compare takes what a metric's report(), score_masks or "
                "score_boxes returns."
            )
    return named


def _resample(
    samples: Floats,
    entries: Sequence[Entry],
    columns: Sequence[Integers],
    positions: Sequence[Integers],
    images: int,
    seed: int,
    backend: BackendName,
) -> None:
    """Fill in [M, 1 + C, resamples]."""
    resamples = samples.shape[2]
    for entry, own, placed, rows in zip(entries, columns, positions, samples, strict=True):
        assert entry.resampler
        rescore = entry.resampler(Plan(placed, images, resamples, backend))
        for start, weights in draws(images, resamples, seed):
            rows[own, start : start + len(weights)] = rescore(weights).T


def _on_intervals(headlines: Floats, images: int, seed: int) -> list[str]:
    resamples = counted(headlines.shape[1], "paired resample")
    notes = [f"Intervals are from {resamples} of the {images:,} images, with seed {seed}."]
    if images < _FEW_IMAGES:
        notes.append(f"With fewer than {_FEW_IMAGES} images, such intervals tend to be too narrow.")
    if undefined := np.count_nonzero(np.isnan(headlines).any(0)):
        notes.append(f"Resamples in which the headline is undefined, left out: {undefined:,}.")
    return notes


def _notes(reports: Mapping[str, Report], headline: str) -> list[str]:
    """The reports' own, each once. Those that are not true of all models say of which."""
    unshown = ("Classes with no box on either side", *["The per_image means"] * ("per_image/" not in headline))
    owners: dict[str, list[str]] = {}
    for name, report in reports.items():
        for note in dict.fromkeys(report.notes()):
            if not note.startswith(unshown):
                owners.setdefault(note, []).append(name)
    shared = [note for note, names in owners.items() if len(names) == len(reports)]
    return shared + [f"For {', '.join(names)}: {note}" for note, names in owners.items() if len(names) < len(reports)]
