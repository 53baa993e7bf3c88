"""The results of `SegmentationMIoU` and `MultilabelIoU`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np

from ...kernels.arrays import Floats, HostArray, Integers
from ..checks import as_list, one_of
from ..messages import counted
from ..public import public
from .base import Frozen, Report, Table
from .pixel_figures import Empty, ImageFigures, PixelFigures

OVERALL = ("mean_iou", "mean_dice", "mean_accuracy", "pixel_accuracy", "frequency_weighted_iou")
MULTILABEL_OVERALL = ("mean_iou", "mean_dice", "micro_iou", "mean_accuracy", "pixel_accuracy", "frequency_weighted_iou")
BY_CLASS = ("iou", "dice", "precision", "recall")
GROUP_MEANS = ("mean_iou", "mean_dice")
IMAGE_MEANS = ("mean_iou", "mean_class_iou", "mean_dice", "mean_class_dice")
_EMPTY_RULES = {
    "skip": "is left out if it is not predicted either, and otherwise scores 0",
    "skip_target": "is left out",
    "perfect": "scores 1 if it is not predicted either, and otherwise 0",
}


@public()
@dataclass(frozen=True, eq=False)
class PerImageScores(Frozen):
    """Each image's own figures, and their means. The columns are the report's classes, or its groups."""

    mean_iou: float  # of `image_iou`
    mean_class_iou: float  # of `class_iou`
    mean_dice: float
    mean_class_dice: float
    iou: Floats  # [N, C]
    dice: Floats
    class_iou: Floats  # [C]: the mean over images
    class_dice: Floats
    image_iou: Floats  # [N]: the mean over classes
    image_dice: Floats
    right: Integers  # [N, C]: pixels of the class on both sides
    support: Integers  # [N, C]: in the target
    predicted: Integers  # [N, C]: in the prediction, where the target counts
    empty: Empty
    indices: Integers | None  # [N]: of the images in their data set, where a training loop knew them
    names: tuple[str, ...] | None  # of the images, where they are files

    @classmethod
    def from_figures(
        cls, figures: ImageFigures[HostArray], indices: Integers | None = None, names: tuple[str, ...] | None = None
    ) -> Self:
        arrays = (f"{kind}{name}" for kind in ("", "class_", "image_") for name in ("iou", "dice"))
        return cls(
            **{name: getattr(figures, name).item() for name in IMAGE_MEANS},
            **{name: getattr(figures, name) for name in arrays},
            **{name: getattr(figures.counts, name) for name in ("right", "support", "predicted")},
            empty=figures.empty,
            indices=indices,
            names=names,
        )


@public()
@dataclass(frozen=True, eq=False)
class GroupScores(Frozen):
    """A pixel is right for a group if both sides lie in it."""

    mean_iou: float
    mean_dice: float
    iou: Floats  # [G]
    dice: Floats
    precision: Floats
    recall: Floats
    support: Integers
    names: tuple[str, ...]
    classes: tuple[tuple[int, ...], ...]  # of each group
    per_image: PerImageScores | None

    @classmethod
    def from_figures(
        cls, figures: PixelFigures[HostArray], groups: Mapping[str, Sequence[int]], per_image: PerImageScores | None
    ) -> Self:
        return cls(
            **{name: getattr(figures, name).item() for name in GROUP_MEANS},
            **{name: getattr(figures, name) for name in (*BY_CLASS, "support")},
            names=tuple(groups),
            classes=tuple(map(tuple, groups.values())),
            per_image=per_image,
        )


def _means(scores: PixelReport | GroupScores, names: Iterable[str]) -> dict[str, float]:
    by_image = {f"per_image/{name}": getattr(scores.per_image, name) for name in IMAGE_MEANS if scores.per_image}
    return {name: getattr(scores, name) for name in names} | by_image


def _vectors(scores: PixelReport | GroupScores, names: Iterable[str]) -> dict[str, Floats]:
    """Those figures for each class or group, pooled and as means over images."""
    pooled = {name: getattr(scores, name) for name in names}
    means = [f"class_{name}" for name in pooled if scores.per_image and name in ("iou", "dice")]
    return pooled | {f"per_image/{name}": getattr(scores.per_image, name) for name in means}


def _keyed(vectors: Mapping[str, Floats], names: Sequence[str], prefix: str = "") -> dict[str, float]:
    return {
        f"{prefix}{figure}/{name}": value
        for figure, values in vectors.items()
        for name, value in zip(names, values.tolist(), strict=True)
    }


def _table(kind: str, names: Sequence[str], scores: PixelReport | GroupScores, **more: Floats) -> Table:
    columns = {name.replace("/class_", "_"): values for name, values in _vectors(scores, BY_CLASS).items()}
    pooled = {name: columns.pop(name) for name in BY_CLASS}
    return Table.from_columns({kind: names, **pooled, "support": scores.support, **columns, **more})


@dataclass(frozen=True, eq=False, repr=False)
class PixelReport(Report):
    """Counts are pooled over all pixels. Undefined values are NaN, and stay out of the means."""

    _plot = "plot_iou"
    _overall: ClassVar[tuple[str, ...]]

    mean_iou: float
    mean_dice: float
    mean_accuracy: float
    pixel_accuracy: float
    frequency_weighted_iou: float
    iou: Floats  # [C]
    dice: Floats
    precision: Floats
    recall: Floats
    support: Integers  # [C]: pixels of each true class
    ignored_pixels: int
    class_names: tuple[str, ...]
    excluded: tuple[int, ...]
    per_image: PerImageScores | None = field(default=None, kw_only=True)

    @classmethod
    def from_figures(cls, figures: PixelFigures[HostArray], **others: object) -> Self:
        fields = (
            {name: getattr(figures, name).item() for name in cls._overall}
            | {name: getattr(figures, name) for name in (*BY_CLASS, "support")}
            | {"excluded": tuple(np.flatnonzero(~figures.in_means).tolist())}
        )
        return cls(**fields, **others)  # type: ignore[arg-type]

    def summary(self) -> dict[str, float]:
        return _means(self, self._overall)

    def class_table(self) -> Table:
        return _table("class", self.class_names, self)

    def _by_class(self, figures: Sequence[str] = ("iou",)) -> dict[str, float]:
        return _keyed(_vectors(self, figures), self.class_names)

    def to_dict(self, prefix: str = "", by_class: str | Iterable[str] = "iou") -> dict[str, float]:
        """Flat floats for a logger: the overall figures, and for each class "iou", "dice", "precision" or "recall"."""
        figures = self.summary() | self._by_class(checked_by_class(by_class))
        return {prefix + key: float(value) for key, value in figures.items()}

    def notes(self) -> list[str]:
        notes = []
        if self.excluded:
            notes.append(f"Left out of the means: {', '.join(self.class_names[index] for index in self.excluded)}.")
        if self.ignored_pixels:
            notes.append(f"Ignored pixels: {self.ignored_pixels:,}.")
        if self.per_image:
            images, rule = counted(len(self.per_image.iou), "image"), _EMPTY_RULES[self.per_image.empty]
            notes.append(f"The per_image means are over {images}. A class that an image's target lacks {rule}.")
        return notes


def checked_by_class(by_class: str | Iterable[str]) -> list[str]:
    return [one_of("by_class", name, BY_CLASS) for name in as_list(by_class)]


@public()
@dataclass(frozen=True, eq=False, repr=False)
class MultilabelReport(PixelReport):
    """Each channel is a class. `pixel_accuracy` and `ignored_pixels` count a pixel once for each channel."""

    _overall = MULTILABEL_OVERALL

    micro_iou: float


@public()
@dataclass(frozen=True, eq=False, repr=False)
class SegmentationReport(PixelReport):
    """Counts are pooled over all pixels. Undefined values are NaN, and stay out of the means."""

    _overall = OVERALL

    unassigned: Integers  # [C]: the pixels of each true class that were predicted as no class
    confusion: Integers  # [C, C]: rows are targets
    groups: GroupScores | None = field(default=None, kw_only=True)
    boundary_iou: Floats | None = field(default=None, kw_only=True)  # [C]
    mean_boundary_iou: float | None = field(default=None, kw_only=True)
    _band_width: float | None = field(default=None, kw_only=True)  # the option `boundary`, for `compare`

    def _boundary(self) -> dict[str, Floats]:
        return {} if self.boundary_iou is None else {"boundary_iou": self.boundary_iou}

    def summary(self) -> dict[str, float]:
        means = _means(self, (*OVERALL, *(f"mean_{name}" for name in self._boundary())))
        of_groups = _means(self.groups, GROUP_MEANS) if self.groups else {}
        return means | {f"groups/{name}": value for name, value in of_groups.items()}

    def class_table(self) -> Table:
        return _table("class", self.class_names, self, **self._boundary())

    def tables(self) -> list[Table]:
        *by_class, overall = super().tables()
        return [*by_class, *([_table("group", self.groups.names, self.groups)] if self.groups else []), overall]

    def _by_class(self, figures: Sequence[str] = ("iou",)) -> dict[str, float]:
        found = super()._by_class(figures) | _keyed(self._boundary() if "iou" in figures else {}, self.class_names)
        return found | (_keyed(_vectors(self.groups, figures), self.groups.names, "groups/") if self.groups else {})

    def notes(self) -> list[str]:
        notes = super().notes()
        if self.unassigned.any():
            notes.append(f"Pixels predicted as no class, counted as misses: {self.unassigned.sum():,}.")
        return notes
