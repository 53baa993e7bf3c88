"""Scoring each channel on its own. To the kernels, a channel is an image of two classes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from functools import cache, lru_cache, partial
from typing import Literal

from ...kernels.arrays import ArrayT, HostArray, Rows, Shape
from ...kernels.bad_values import EXTREMES
from ..checks import ClassNames, as_list
from ..dtypes import dtype_name
from ..messages import BadValues, counted
from ..order import known_indices
from ..parts import BAD_VALUE_RANGES, Part, Parts, Snapshot
from ..reports.base import divide, names_or_numbers
from ..reports.pixel_figures import ImageFigures, PixelFigures
from ..reports.segmentation import BY_CLASS, MULTILABEL_OVERALL, MultilabelReport, PerImageScores
from ..scoring import Scorer
from ..workspace import HostWorkspace, Workspace
from . import by_image
from .inputs import is_image_list, single_images
from .messages import if_one_image
from .options import PixelOptions, Resize, SegmentationOptions
from .scorer import SegmentationScorer, bad_sides


@dataclass(frozen=True)
class MultilabelOptions(PixelOptions):
    metric = "MultilabelIoU"

    num_classes: int
    _: KW_ONLY
    threshold: float | None = None
    ignore_index: int | Iterable[int] | None = None
    exclude: int | str | Iterable[int | str] = ()
    class_names: ClassNames | None = None
    resize: Resize | None = None
    align_corners: bool = False
    per_image: bool = False
    empty: Literal["skip", "skip_target", "perfect"] = "skip"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._keep(ignore_index=self.of_channel().ignore_index)
        if {0, 1} & set(as_list(self.ignore_index)):
            raise ValueError(
                "ignore_index is a value in a channel, so it cannot be 0 or 1. To leave a channel out, pass exclude."
            )

    def of_channel(self) -> SegmentationOptions:
        shared = {key: getattr(self, key) for key in ("threshold", "ignore_index", "resize", "align_corners")}
        return SegmentationOptions(2, one_hot=False, **shared)


class _ChannelFigures(PixelFigures[ArrayT]):
    matrix: ArrayT  # of all channels together

    @property
    def pixel_accuracy(self) -> ArrayT:
        return divide(self.xp, self.matrix.diagonal()[:2].sum(), self.matrix[:2].sum())


class MultilabelScorer(Scorer[MultilabelOptions, MultilabelReport]):
    by_class = BY_CLASS
    scores_on_device = True

    def __init__(self, options: MultilabelOptions) -> None:
        classes = options.num_classes
        self.names = names_or_numbers(as_list(options.class_names), range(classes))
        self._keeps_negatives = options.empty == "perfect"  # they tell an empty channel from an ignored one
        parts = Parts(
            bad_value_ranges=BAD_VALUE_RANGES,
            matrix=Part("add", (4, 4)),
            channels=Part("add", (3 * classes,)),
            **(by_image.image_parts((3 + self._keeps_negatives) * classes) if options.per_image else {}),
        )
        overall = MULTILABEL_OVERALL + by_image.MEANS * options.per_image
        vectors = dict.fromkeys(by_image.VECTORS * options.per_image, self.names)
        super().__init__(options, parts, overall, self.names, vectors)
        self._channel = SegmentationScorer(options.of_channel())
        self._shapes = lru_cache(256)(partial(_with_channels, options))
        self._in_means = cache(lambda workspace: workspace.constant(options.in_means()))

    def add(self, workspace: Workspace[ArrayT], counts: ArrayT, *batch: object) -> dict[str, Rows[ArrayT]] | None:
        """`batch` is preds, target and perhaps a mask."""
        is_list = is_image_list(batch[0]) or is_image_list(batch[1])
        parts = single_images(workspace, *batch) if is_list else [batch]
        self._in_means(workspace)  # its upload waits for a GPU, so it belongs in the first call
        own = workspace.new_counts(self.parts.size, lasting=False, copies=1)
        rows = [self._count(workspace, own, *part) for part in parts]
        appended = by_image.image_rows(workspace, rows) if self.options.per_image else None
        workspace.kernels.add_counts(counts, own, EXTREMES)
        return appended

    def _count(
        self,
        workspace: Workspace[ArrayT],
        counts: ArrayT,
        given_preds: object,
        given_target: object,
        given: object = None,
    ) -> ArrayT:
        """Return a row for each image; without `per_image`, any rows that add up to the batch's."""
        preds, target, classes = workspace.convert(given_preds), workspace.convert(given_target), len(self.names)
        preds_shape, shape = self._shapes(preds.shape, preds.dtype, target.shape)
        sides = [preds.reshape(preds_shape), target.reshape(shape)]
        if given is not None:
            mask = workspace.convert(given)
            sides.append(workspace.xp.broadcast_to(mask.reshape(_mask_shape(mask.shape, shape)), shape))
        if not self.options.per_image and preds_shape == shape:
            sides = [side.swapaxes(0, 1)[:, None] for side in sides]  # a channel of the whole batch is one image
        else:
            sides = [side.reshape(shape[0] * classes, 1, *side.shape[2:]) for side in sides]
        binary = self._channel.count_images(workspace, counts, self._channel.viewed(workspace, *sides))
        rows = binary.reshape(-1, classes, 3, 2)[..., 1].swapaxes(1, 2).reshape(-1, 3 * classes)
        counts[..., -3 * classes :] += rows.sum(0)
        if not self._keeps_negatives:
            return rows
        negatives = binary.reshape(-1, classes, 3, 2)[:, :, 1, 0]
        return workspace.xp.concatenate([rows.swapaxes(0, 1), negatives.swapaxes(0, 1)]).swapaxes(0, 1)

    def _pooled(self, workspace: Workspace[ArrayT], state: Snapshot[ArrayT]) -> PixelFigures[ArrayT]:
        counts = by_image.class_counts(workspace, self.parts.view(state.counts, "channels") + 0, len(self.names))
        figures = _ChannelFigures(workspace.xp, *counts, self._in_means(workspace))
        figures.matrix = self.parts.view(state.counts, "matrix")
        return figures

    def _by_image(self, workspace: Workspace[ArrayT], state: Snapshot[ArrayT]) -> ImageFigures[ArrayT]:
        rows = workspace.convert(state.rows["images"].columns["counts"])
        counts = by_image.class_counts(workspace, rows, len(self.names))
        figures = PixelFigures(workspace.xp, *counts, self._in_means(workspace))
        labelled = rows[:, 3 * len(self.names) :] > 0 if self._keeps_negatives else None
        return ImageFigures(figures, self.options.empty, labelled)

    def figure(self, workspace: Workspace[ArrayT], state: Snapshot[ArrayT], name: str) -> ArrayT:
        scope, _, figure = name.rpartition("/")
        values: ArrayT = getattr((self._by_image if scope else self._pooled)(workspace, state), figure)
        return values

    def describe(self, workspace: HostWorkspace, state: Snapshot[HostArray]) -> MultilabelReport:
        images = None
        if self.options.per_image:
            images = PerImageScores.from_figures(self._by_image(workspace, state), known_indices(state))
        ignored = int(self.parts.view(state.counts, "matrix")[2].sum())
        return MultilabelReport.from_figures(
            self._pooled(workspace, state), class_names=self.names, ignored_pixels=ignored, per_image=images
        )

    def check(self, state: Snapshot[HostArray]) -> None:
        if found := bad_sides(state.counts, self.parts.view(state.counts, "matrix")):
            raise ValueError(" ".join(_explain(*each) for each in found))


def _with_channels(options: MultilabelOptions, preds: Shape, dtype: object, target: Shape) -> tuple[Shape, Shape]:
    """Both sides as [B, C, ...], with at least one more axis."""
    given, classes = f"preds has shape {list(preds)} and target has shape {list(target)}", options.num_classes
    if preds == target == (0,):
        return (0, classes, 1), (0, classes, 1)
    if classes == 1:  # the channel axis may be left out
        has_axis = preds[1:2] == target[1:2] == (1,)
        if options.per_image and len(preds) == len(target) and not has_axis:
            by_image.check_batch_axis(target, given)
        preds, target = (
            own if len(own) > len(other) or (has_axis and len(own) == len(other)) else (*own[:1], 1, *own[1:])
            for own, other in ((preds, target), (target, preds))
        )
    if len(preds) != len(target) or not preds[1:2] == target[1:2] == (classes,):
        raise ValueError(
            f"{given}. Both must be [B, C, ...], with num_classes={classes} channels on axis 1. For a target of class "
            f"labels, use SegmentationMIoU.{if_one_image(classes, target)}"
        )
    if preds[0] != target[0]:
        raise ValueError(f"{given}: the batch sizes differ.")
    if preds != target and options.resize is None:
        advice = "resize='bilinear' or 'nearest'" if options.threshold is not None else "resize='nearest'"
        raise ValueError(f"{given}: the sizes differ. To scale predictions to the target's size, pass {advice}.")
    if preds != target and options.resize == "bilinear" and (options.threshold is None or len(target) not in (4, 5)):
        raise ValueError(
            f"{given}. resize='bilinear' blends the scores of images or volumes, and needs threshold; otherwise pass "
            "resize='nearest'."
        )
    if options.threshold is not None and "float" not in dtype_name(dtype):
        raise ValueError(f"threshold needs float scores, but preds is {dtype_name(dtype)}. For 0 and 1, leave it out.")
    if options.per_image:
        by_image.check_image_size(target[2:])
    return ((*preds, 1), (*target, 1)) if len(target) == 2 else (tuple(preds), tuple(target))


def _mask_shape(mask: Shape, target: Shape) -> Shape:
    """A mask without the channel axis serves every channel."""
    shape = (*mask, 1) if target[2:] == (1,) and mask in (target[:1], target[:2]) else tuple(mask)
    if len(shape) == len(target) - 1:
        shape = (shape[0], 1, *shape[1:])
    if not 1 < len(shape) <= len(target) or any(
        size not in (1, full) for size, full in zip(shape[::-1], target[::-1], strict=False)
    ):
        raise ValueError(f"mask has shape {list(mask)}, but target has shape {list(target)}.")
    return shape


def _explain(side: str, values: BadValues) -> str:
    if values.has_nan and side == "preds":
        advice = "Check whether the model has diverged."
    elif side == "preds":
        advice = "For scores, pass threshold=0.5 for probabilities or threshold=0 for logits."
    elif not values.are_whole:
        advice = "Resize masks with nearest-neighbour sampling, and do not smooth or scale them."
    elif values.low == values.high:
        advice = f"If it marks unlabelled pixels, pass ignore_index={values}. If it is the foreground, pass target > 0."
    else:
        advice = "For a target of class labels, use SegmentationMIoU."
    return f"{side} holds {counted(values.total, 'value')} other than 0 and 1 ({values}). {advice}"
