"""What a report on files adds to a metric's own."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, TypeVar

from ..core.reports.base import Report, Table

if TYPE_CHECKING:
    from _typeshed import DataclassInstance


@dataclass(frozen=True, eq=False, repr=False)
class FilesReport(Report):
    images: Table  # a name, then that image's own mean IoU, then more figures
    remarks: tuple[str, ...]  # on how the files were read
    _inputs: Sequence[str]

    def inputs(self) -> Sequence[str]:
        """The paths of the label files that were read."""
        return self._inputs

    def image_details(self) -> Table:
        """`images`, with any figures by class."""
        return self.images

    def worst(self, count: int) -> list[int]:
        """The rows of `images` with the lowest mean IoU, the lowest first."""
        scores = [(float(row[1]), index) for index, row in enumerate(self.images.rows)]
        return [index for _, index in sorted(pair for pair in scores if not math.isnan(pair[0]))[:count]]

    def worst_images(self, count: int) -> Table:
        return self.images.take(self.worst(count))


Extended = TypeVar("Extended", bound=FilesReport)


def fields_of(report: DataclassInstance) -> dict[str, object]:
    return {field.name: getattr(report, field.name) for field in fields(report)}


def extended(kind: type[Extended], report: Report, **more: object) -> Extended:
    """A metric's report as its subclass `kind`."""
    return kind(**fields_of(report), **more)  # type: ignore[arg-type]
