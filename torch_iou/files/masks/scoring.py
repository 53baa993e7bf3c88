"""`score_masks`."""

from __future__ import annotations

import math
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal, cast

import numpy as np

from ...core.atomic import PathLike
from ...core.backends import HOST_BACKENDS, BackendName
from ...core.checks import as_list, one_of, real_number, whole_number
from ...core.limits import MAX_SEGMENTATION_CLASSES
from ...core.messages import counted
from ...core.reports import PerImageScores
from ...core.reports.base import Table, divide
from ...core.reports.pixel_figures import Empty
from ...core.segmentation import SegmentationOptions
from ...core.segmentation.labels import LabelMap, LabelRules
from ...core.segmentation.options import Resize
from ...kernels import numpy_ops
from ...kernels.arrays import Integers
from ...kernels.threads import available_cores
from ..classes import Classes, ClassSource, preset_classes, read_classes, read_info
from ..folders import Paths, one_or_many
from ..options import option, options_as_flags
from ..report import Model, extended, for_one_model, naming
from ..workers import results_of
from .candidates import candidates_for, encoding_words, spelling
from .choosing import choose_both
from .counting import PairCounter, Tally, count_images
from .decoding import read_mask, read_palette
from .encodings import Colours, Encoding, Threshold
from .groups import GroupSource, find_dataset_file, named_classes, read_groups
from .metrics import Scoring
from .report import MaskFilesReport
from .runs import GREY
from .sources import Pairing, Source, on_shared_targets, pair_masks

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
    known = _classes(num_classes, classes, preset, info)
    known = replace(known, notes=[*known.notes, f"The classes are those of {found}."]) if found else known
    colours = {item: int(item[1:], 16) for item in as_list(ignore_index) if re.fullmatch("#[0-9a-fA-F]{6}", str(item))}
    if colours and not known.colours:
        raise ValueError(f"{option('ignore_index', next(iter(colours)))} is a colour, but the classes have none.")
    known = replace(known, colours=known.colours | dict.fromkeys(colours.values()))
    ignored = [item for item in as_list(ignore_index) if item not in colours]
    members = known.groups if groups is None else read_groups(groups, known)
    true_map = _parse_map("target_map", target_map)
    maps = [_parse_map("pred_map", model.options.get("pred_map", pred_map)) for model in models]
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
    *soft_preds, soft_target = (isinstance(each.encodings[0], Threshold) for each in (*for_preds, for_target))
    if target_threshold is not None and not soft_target:
        raise ValueError(f"{option('target_threshold')} does not apply beside a map or an encoding for the targets.")
    if threshold is not None and not any(soft_preds) and (not soft_target or target_threshold is not None):
        raise ValueError(f"{option('threshold')} applies to neither side, since each has a map or an encoding.")

    tables = {"train"} if words == {"index"} else words - {"index", "grey"}
    pairings = []
    for position, model in enumerate(models):
        root, ending = model.options.get("pred_root", pred_root), model.options.get("pred_suffix", pred_suffix)
        with naming(position, models):
            pairing = pair_masks(
                Source("pred", pred_paths[position], Path(root) if root else None, ending),
                Source("target", target_paths, Path(target_root) if target_root else None, target_suffix),
                {suffix: name for suffix, name in known.suffixes.items() if not (name and tables) or name in tables},
            )
        if pairing.unpaired and not (skip_bad and pairing.pairs):
            total = counted(len(pairing.unpaired), "target has", "targets have")
            advice = f" To score the rest, pass {option('skip_bad', True)}." if pairing.pairs else ""
            raise ValueError(f"{pairing.unpaired[0].reason} In all, {total} no single prediction.{advice}")
        pairings.append(pairing)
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
        raise ValueError(f"{option('ignore_index', next(iter(colours)))} is a colour, but no side is read by colour.")
    step = max(1, _PIXELS_PER_TASK // pixels)
    tasks = [images[start : start + step] for start in range(0, len(images), step)]
    with results_of(partial(count_images, counters), tasks, workers) as tallies:
        if progress and sys.stderr and sys.stderr.isatty():
            tallies = _with_progress(tallies, counters[0].scoring, len(images))
        reports = _reports(counters, pairings, tallies, known, [str(found)] if found else [])
    may_be_binary = len(known.names) == 2 and 255 in rules.ignored and not are_labels
    if may_be_binary and reports[0].ignored_pixels and not reports[0].support[1]:
        raise ValueError(
            f"The targets hold no class 1, so the ignored 255 may be their foreground. If so, leave out "
            f"{option('ignore_index')}; otherwise pass {option('target_encoding', 'index')}."
        )
    return reports


score_masks = for_one_model(
    "score_masks",
    score_mask_models,
    "Score two folders of masks, two masks, or two lists of them. The options are those of `torch-iou seg`.",
)


def _classes(
    num_classes: int | None, classes: ClassSource | None, preset: str | None, info: PathLike | None
) -> Classes:
    sources = {"classes": classes, "preset": preset, "info": info}
    given = [name for name, source in sources.items() if source is not None]
    if len(given) > 1 or not (given or num_classes is not None):
        *first, last = map(option, ("num_classes", *sources))
        raise ValueError(f"Say what the classes are, with one of {', '.join(first)} and {last}.")
    known = read_classes(classes) if classes is not None else read_info(info) if info is not None else None
    with options_as_flags():
        known = known or (None if preset is None else preset_classes(preset))
    count = len(known.names) if known and num_classes is None else num_classes
    count = whole_number("The number of classes", count, 1, MAX_SEGMENTATION_CLASSES)
    if known and len(known.names) != count:
        raise ValueError(
            f"{option('num_classes', count)} does not agree with {option(given[0])}, which has {len(known.names)}."
        )
    return known or Classes([str(index) for index in range(count)])


def _parse_map(name: str, label_map: LabelMap | str | None) -> LabelMap | None:
    """From "1:0,3:1,4:none", "[[1, 0], [3, 1], [4, null]]" or "{1: 0, 3: 1, 4: None}"."""
    if not isinstance(label_map, str):
        return label_map
    text = re.sub(r"""[\s"']""", "", label_map.lower())
    pair = r"(-?\d{1,18})%s(?:(-?\d{1,18})|none|null|ignore)"
    if re.fullmatch(r"[\[(].*[\])]", text):
        pattern, text = r"[\[(]" + pair % "," + r"[\])]", text[1:-1]
    else:
        pattern, text = pair % ":", re.sub(r"^\{(.*)\}$", r"\1", text)
    if not re.fullmatch(rf"{pattern}(,{pattern})*,?", text) or re.search(r"\d\s+\d", label_map):
        raise ValueError(f"{option(name)} is written like 1:0,3:1,4:none or [[1,0],[3,1],[4,255]], not {label_map!r}.")
    return [[int(stored), int(code) if code else None] for stored, code in re.findall(pattern, text)]


def _with_progress(tallies: Iterable[list[Tally]], scoring: Scoring, total: int) -> Iterator[list[Tally]]:
    """It shows the first model's score."""
    from tqdm import tqdm  # once the workers have started

    margins = np.zeros(3 * scoring.options.num_classes + len(scoring.options.members), np.int64)
    with tqdm(total=total, unit=" images", leave=False) as bar:
        for tally, *others in tallies:
            margins += sum(row for _, row in tally.scored)
            bar.set_postfix_str(f"mIoU {scoring.mean_iou(margins):.4f}", refresh=False)
            bar.update(len(tally.scored) + len(tally.skipped))
            yield [tally, *others]


def _reports(
    counters: Sequence[PairCounter],
    pairings: Sequence[Pairing],
    tallies: Iterable[list[Tally]],
    known: Classes,
    more_inputs: list[str],
) -> list[MaskFilesReport]:
    side = len(known.names) + 2
    matrices = [np.zeros((side, side), np.int64) for _ in counters]
    totals = [
        Tally(counter.scoring.added([]), [], [], list(pairing.unpaired), Counter())
        for counter, pairing in zip(counters, pairings, strict=True)
    ]
    for by_model in tallies:
        for matrix, total, tally in zip(matrices, totals, by_model, strict=True):
            matrix[tally.cells.true, tally.cells.predicted] += tally.cells.counts
            total.bands[:] = [np.sum([*total.bands, *tally.bands], 0)] if tally.bands else total.bands
            total.scored.extend(tally.scored)
            total.skipped.extend(tally.skipped)
            total.notes.update(tally.notes)
    return [_report(*own, known, more_inputs) for own in zip(counters, pairings, matrices, totals, strict=True)]


def _class_colours(known: Classes, target: Encoding, path: str) -> list[str] | None:
    """A class's first colour; or the palette's, unless it is grey or gives two classes one colour."""
    if target.name == "binary" and not known.colours:
        return ["#000000", "#ffffff"]
    found = {index: colour for colour, index in reversed(list(known.colours.items()))}
    if not found and target.palette == "index" and (palette := read_palette(path)):
        padded = dict(enumerate((*palette, *[0] * 256)))
        found = {index: padded[value] for value, index in reversed(list(target.table.items())) if value in padded}
        found.pop(None, None)
        if len(set(found.values())) < len(found) or not any(colour % GREY for colour in found.values()):
            return None
    indices = range(len(known.names))
    return [f"#{found[index]:06x}" for index in indices] if all(index in found for index in indices) else None


def _report(
    counter: PairCounter, pairing: Pairing, matrix: Integers, total: Tally, known: Classes, more_inputs: list[str]
) -> MaskFilesReport:
    _, scored, bands, skipped, facts = total
    if not scored:
        raise ValueError(f"No pair could be scored. {skipped[0].reason}")
    target, pred = spelling(counter.target.encoding), spelling(counter.preds.encoding)
    remarks = (
        f"Scored {counted(len(scored), 'image')}. Target encoding: {target}. Prediction encoding: {pred}.",
        *pairing.notes,
        *known.notes,
        *(f"{fact}: {count:,}." for fact, count in facts.items()),
    )
    names = tuple(pair.name for pair, _ in scored)
    report = counter.scoring.report(matrix, np.array([row for _, row in scored]), bands[0] if bands else None, names)
    each = cast(PerImageScores, report.per_image)
    accuracy = divide(numpy_ops, each.right.sum(1), each.support.sum(1))
    return extended(
        MaskFilesReport,
        report,
        images=Table.from_columns({"image": names, "mean_iou": each.image_iou, "pixel_accuracy": accuracy}),
        remarks=remarks,
        target_encoding=target,
        pred_encoding=pred,
        skipped=tuple(skipped),
        _inputs=[path for pair in pairing.pairs for path in (pair.target, pair.pred)] + more_inputs,
        _pairs=[pair for pair, _ in scored],
        _counter=counter,
        _colours=_class_colours(known, counter.target.encoding, scored[0][0].target),
    )
