"""What a report on files adds to a metric's own."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from typing import Any

from ..core.reports.base import Frozen, Table


@dataclass(frozen=True, eq=False, repr=False)
class ImageScores(Frozen):
    images: Table  # a name, then that image's own mean IoU, then more figures
    remarks: tuple[str, ...]  # on how the files were read

    def worst(self, count: int) -> list[int]:
        """The rows of `images` with the lowest mean IoU, the lowest first."""
        scores = [(float(row[1]), index) for index, row in enumerate(self.images.rows)]
        return [index for _, index in sorted(pair for pair in scores if not math.isnan(pair[0]))[:count]]

    def worst_images(self, count: int) -> Table:
        return Table(self.images.headers, [self.images.rows[row] for row in self.worst(count)])


def fields_of(report: Any) -> dict[str, Any]:
    return {field.name: getattr(report, field.name) for field in fields(report)}
