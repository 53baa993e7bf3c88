"""`score_masks`."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

from ...core.atomic import PathLike
from ...core.backends import HOST_BACKENDS, BackendName
from ...core.checks import as_list, one_of, real_number, whole_number
from ...core.messages import counted
from ...core.reports.pixel_figures import Empty
from ...core.segmentation import SegmentationOptions
from ...core.segmentation.labels import LabelMap, LabelRules
from ...core.segmentation.options import Resize
from ...kernels.threads import available_cores
from ..classes import ClassSource
from ..folders import Paths, one_or_many
from ..options import option, options_as_flags
from ..report import Model, for_one_model, naming
from ..workers import results_of
from .candidates import Candidates, candidates_for, encoding_words
from .choosing import choose_both
from .counting import PairCounter, count_images
from .decoding import read_mask
from .encodings import Colours, Threshold
from .given import given_classes, parsed_map, with_ignored_colours
from .groups import GroupSource, find_dataset_file, named_classes, read_groups
from .metrics import Scoring
from .report import MaskFilesReport
from .sources import Pairing, Source, on_shared_targets, pair_masks
from .totals import reports_of, with_progress

_PIXELS_PER_TASK = 1 << 24
_PIXELS_IN_MEMORY = 1 << 30  # on all workers together
_PIXELS_TO_REPAY_NUMBA = 1 << 31  # on each worker: it takes 0.4 s to load, and saves 0.2 ms a megapixel
_BOUNDARY_COST = 100  # times as much is saved with boundaries


def score_mask_models(
    models: Sequence[Model],
    target: Paths,
    *,
    num_classes: int | None = None,
    classes: ClassSource | None = None,
    preset: str | None = None,
    info: PathLike | None = None,
    ignore_index: int | str | Iterable[int | str] | None = None,
    exclude: int | str | Iterable[int | str] = (),
    target_map: LabelMap | str | None = None,
    pred_map: LabelMap | str | None = None,
    target_encoding: str | None = None,
    pred_encoding: str | None = None,
    unknown: Literal["error", "ignore"] = "error",
    threshold: float | None = None,
    target_threshold: float | None = None,
    resize: Resize | None = None,
    empty: Empty = "skip",
    groups: GroupSource | None = None,
    boundary: float | None = None,
    target_root: PathLike | None = None,
    pred_root: PathLike | None = None,
    target_suffix: str | None = None,
    pred_suffix: str | None = None,
    skip_bad: bool = False,
    workers: int | None = None,
    backend: BackendName = "auto",
    progress: bool = False,
) -> list[MaskFilesReport]:
    """A report for each model's predictions. Each target is read once, and all models have the same images."""
    pred_paths = [one_or_many(model.preds, "pred") for model in models]
    target_paths, found = one_or_many(target, "target"), None
    if all(source is None for source in (num_classes, classes, preset, info)):
        classes = found = find_dataset_file(pred_paths[0], target_paths)
    known = given_classes(num_classes, classes, preset, info)
    known = replace(known, notes=[*known.notes, f"The classes are those of {found}."]) if found else known
    known, colours = with_ignored_colours(known, ignore_index)
    ignored = [item for item in as_list(ignore_index) if item not in colours]
    members = known.groups if groups is None else read_groups(groups, known)
    true_map = parsed_map("target_map", target_map)
    maps = [parsed_map("pred_map", model.options.get("pred_map", pred_map)) for model in models]
    with options_as_flags():  # bad options fail before any mask is read
        each_rules = [LabelRules.from_options(len(known.names), ignored, true_map, own, unknown) for own in maps]
        options = SegmentationOptions(
            len(known.names),
            class_names=known.names,
            exclude=named_classes(exclude, known.names),
            unknown=unknown,
            resize=resize,
            per_image=True,
            empty=empty,
            groups=members,
            boundary=boundary,
            backend=one_of("backend", backend, HOST_BACKENDS),
        )
        threshold = None if threshold is None else real_number("threshold", threshold)
        own_threshold = threshold if target_threshold is None else real_number("target_threshold", target_threshold)
        workers = available_cores() if workers is None else whole_number("workers", workers, 1, 1024)
    rules, words, for_preds = each_rules[0], encoding_words("target", target_encoding), []
    for position, model in enumerate(models):
        with naming(position, models):
            declared = encoding_words("pred", model.options.get("pred_encoding", pred_encoding))
            for_preds.append(candidates_for("pred", known, each_rules[position], declared, threshold))
    for_target = candidates_for("target", known, rules, words, own_threshold)
    _check_thresholds(threshold, target_threshold, for_preds, for_target)

    tables = {"train"} if words == {"index"} else words - {"index", "grey"}
    suffixes = {suffix: name for suffix, name in known.suffixes.items() if not (name and tables) or name in tables}
    true_source = Source("target", target_paths, Path(target_root) if target_root else None, target_suffix)
    pairings = []
    for position, model in enumerate(models):
        root, ending = model.options.get("pred_root", pred_root), model.options.get("pred_suffix", pred_suffix)
        with naming(position, models):
            source = Source("pred", pred_paths[position], Path(root) if root else None, ending)
            pairings.append(pair_masks(source, true_source, suffixes))
        _check_unpaired(pairings[-1], skip_bad)
    pairings = on_shared_targets(pairings)
    images, pixels = list(zip(*(pairing.pairs for pairing in pairings), strict=True)), 1 << 20
    with suppress(ValueError, OSError):
        pixels = max(1 << 16, math.prod(read_mask(images[0][0].target).shape))
    workers = max(1, min(workers, _PIXELS_IN_MEMORY // pixels))
    pixels *= len(models)
    is_small = pixels * len(images) * (_BOUNDARY_COST if boundary else 1) < _PIXELS_TO_REPAY_NUMBA * workers
    are_labels, counters = bool(words or rules.target_map), list[PairCounter]()
    for position, pairing in enumerate(pairings):
        with naming(position, models):
            guessed, true = choose_both(
                for_preds[position], for_target, pairing, workers, counters[0].target if counters else None
            )
            with options_as_flags():
                own = replace(
                    options,
                    pred_map=guessed.encoding.table,
                    target_map=true.encoding.table,
                    # Beside raw ids, an ignored value that is also a class is ambiguous. The options' check says so.
                    ignore_index=rules.ignored if "raw" in (guessed.encoding.name, true.encoding.name) else (),
                    backend="numpy" if backend == "auto" and is_small else backend,
                )
        counters.append(PairCounter(Scoring(own), guessed, true, skip_bad, are_labels, threshold is not None))
    sides = [true, *(counter.preds for counter in counters)]
    if colours and not any(isinstance(each.encoding, Colours) or each.palette for each in sides):
        raise ValueError(f"{option('ignore_index', colours[0])} is a colour, but no side is read by colour.")
    step = max(1, _PIXELS_PER_TASK // pixels)
    tasks = [images[start : start + step] for start in range(0, len(images), step)]
    with results_of(partial(count_images, counters), tasks, workers) as tallies:
        if progress and sys.stderr and sys.stderr.isatty():
            tallies = with_progress(tallies, counters[0].scoring, len(images))
        reports = reports_of(counters, pairings, tallies, known, [str(found)] if found else [])
    may_be_binary = len(known.names) == 2 and 255 in rules.ignored and not are_labels
    if may_be_binary and reports[0].ignored_pixels and not reports[0].support[1]:
        raise ValueError(
            f"The targets hold no class 1, so the ignored 255 may be their foreground. If so, leave out "
            f"{option('ignore_index')}; otherwise pass {option('target_encoding', 'index')}."
        )
    return reports


def _check_thresholds(
    threshold: float | None, target_threshold: float | None, preds: Sequence[Candidates], target: Candidates
) -> None:
    *soft_preds, soft_target = (isinstance(each.encodings[0], Threshold) for each in (*preds, target))
    if target_threshold is not None and not soft_target:
        raise ValueError(f"{option('target_threshold')} does not apply beside a map or an encoding for the targets.")
    if threshold is not None and not any(soft_preds) and (not soft_target or target_threshold is not None):
        raise ValueError(f"{option('threshold')} applies to neither side, since each has a map or an encoding.")


def _check_unpaired(pairing: Pairing, skip_bad: bool) -> None:
    if pairing.unpaired and not (skip_bad and pairing.pairs):
        total = counted(len(pairing.unpaired), "target has", "targets have")
        advice = f" To score the rest, pass {option('skip_bad', True)}." if pairing.pairs else ""
        raise ValueError(f"{pairing.unpaired[0].reason} In all, {total} no single prediction.{advice}")


score_masks = for_one_model(
    "score_masks",
    score_mask_models,
    "Score two folders of masks, two masks, or two lists of them. The options are those of `torch-iou seg`.",
)
