"""What `score_masks` returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...core.public import public
from ...core.reports import PerImageScores, SegmentationReport
from ...core.reports.base import Table, printable
from ...core.segmentation import SegmentationOptions
from ..report import FilesReport
from .choosing import Choice
from .counting import PairCounter
from .encodings import Colours, Encoding, Threshold
from .mask import Pixels
from .metrics import Scoring
from .sources import Pair, Skipped


@public()
@dataclass(frozen=True, eq=False, repr=False)
class MaskFilesReport(FilesReport, SegmentationReport):
    """A `SegmentationReport`, with each image's own scores."""

    _inner_types = (Skipped, Pair, PairCounter, Scoring, SegmentationOptions, Choice, Encoding, Colours, Threshold)

    target_encoding: str
    pred_encoding: str
    skipped: tuple[Skipped, ...]
    _pairs: Sequence[Pair]
    _counter: PairCounter
    _colours: Sequence[str] | None

    def class_colours(self) -> Sequence[str] | None:
        """Each class's "#rrggbb", if the classes or the targets' palette have colours."""
        return self._colours

    def labels(self, row: int) -> tuple[Pixels, Pixels]:
        """Read the predicted and true classes of a row of `images` again, with -1 for none."""
        return self._counter.labels(self._pairs[row])

    def image_details(self) -> Table:
        if self.per_image is None:  # made by 0.1.0
            return self.images
        sets: list[tuple[str, Sequence[str], PerImageScores | None]] = [("", self.class_names, self.per_image)]
        sets += [("groups/", self.groups.names, self.groups.per_image)] if self.groups else []
        columns = dict(zip(self.images.headers, zip(*self.images.rows, strict=True), strict=True))
        columns["mean_dice"] = self.per_image.image_dice.tolist()
        for prefix, names, scores in sets:
            for figure in ("iou", "dice"):
                keys = (f"{prefix}{figure}/{printable(name)}" for name in names)
                columns.update(zip(keys, getattr(scores, figure).T, strict=True))
        return Table.from_columns(columns)

    def notes(self) -> list[str]:
        return [*super().notes(), *self.remarks, *(f"Skipped {name}: {reason}" for name, reason in self.skipped)]

    @staticmethod
    def _upgraded(state: dict[str, Any]) -> dict[str, Any]:
        old, pairs = vars(state["_counter"]), [Pair(*map(str, pair)) for pair in state["_pairs"]]
        sides = []
        for encoding, _ in (old["preds"], old["target"]):
            fields = vars(encoding) | {
                "palette": "index" if type(encoding) is Encoding and 1 in encoding.table else "either"
            }
            fields |= {"known": tuple(map(int, encoding.known))} if isinstance(encoding, Colours) else {}
            fields |= {"advice": "threshold"} if isinstance(encoding, Threshold) else {}
            sides.append(Choice(type(encoding)(**fields)))
        counter = PairCounter(Scoring(SegmentationOptions(**old["scorer"])), sides[0], sides[1], False, True, False)
        inputs = [path for pair in pairs for path in (pair.target, pair.pred)]
        return state | {"_pairs": pairs, "_counter": counter, "_inputs": inputs, "_colours": None}
