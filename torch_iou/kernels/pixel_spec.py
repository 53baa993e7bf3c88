"""The arguments of `count_pixels` and `count_images`."""

from __future__ import annotations

from typing import Generic, NamedTuple

from .arrays import ArrayT

LARGEST_SCORE = 2.0**126  # infinite scores are clamped to this before blending, since 0 * inf would make NaN of them
NO_CHANNEL, SEVERAL_CHANNELS, NOT_BINARY = -1, -2, -3  # what `hot_channels` gives for a pixel that is not one-hot


class Lookup(NamedTuple, Generic[ArrayT]):
    """Stored value -> code, as `table[value - low]`. The first and last entries also serve values outside the table.

    The `span` values from `span_value` on have the codes from `span_code` on, so a kernel may add instead of looking.
    """

    table: ArrayT  # int16
    low: int
    span: int
    span_value: int
    span_code: int


class LabelTables(NamedTuple, Generic[ArrayT]):
    """Codes below `num_classes` are classes, `num_classes` is "ignored" and the next is "unknown".

    After the extremes, the counts are the square matrix of (target code, predicted code).
    """

    preds: Lookup[ArrayT]
    target: Lookup[ArrayT]
    num_classes: int


class PredictionRule(NamedTuple):
    """How a pixel's predicted value is found."""

    scores: bool = False  # preds have a channel axis 1: take the argmax, or NaN if any score is NaN
    threshold: float | None = None  # with one channel: 1 above this, else 0
    resize: str | None = None  # all axes after the batch and channel axes are resized to the target's
    align_corners: bool = False


class ImageRules(NamedTuple, Generic[ArrayT]):
    """`count_images` returns an int64 row for each image, of 3 * C + G entries.

    They are each class's pixels that are right, that are its own and that are given to it, and then each group's pixels
    that are right. With a `band_width`, the counts end in the same 3 * C figures for the pixels near an edge.
    """

    members: ArrayT  # bool [G, C]
    band_width: int = 0
