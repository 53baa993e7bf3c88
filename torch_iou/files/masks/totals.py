"""From the workers' tallies to a progress bar, and to a report for each model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import cast

import numpy as np

from ...core.messages import counted
from ...core.reports import PerImageScores
from ...core.reports.base import Table, divide
from ...kernels import numpy_ops
from ...kernels.arrays import Integers
from ..classes import Classes
from ..report import extended
from .candidates import spelling
from .counting import PairCounter, Tally
from .decoding import read_palette
from .encodings import Encoding
from .metrics import Scoring
from .report import MaskFilesReport
from .runs import GREY
from .sources import Pairing


def with_progress(tallies: Iterable[list[Tally]], scoring: Scoring, total: int) -> Iterator[list[Tally]]:
    """It shows the first model's score."""
    from tqdm import tqdm  # once the workers have started

    margins = np.zeros(3 * scoring.options.num_classes + len(scoring.options.members), np.int64)
    with tqdm(total=total, unit=" images", leave=False) as bar:
        for tally, *others in tallies:
            margins += sum(row for _, row in tally.scored)
            bar.set_postfix_str(f"mIoU {scoring.mean_iou(margins):.4f}", refresh=False)
            bar.update(len(tally.scored) + len(tally.skipped))
            yield [tally, *others]


def reports_of(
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
