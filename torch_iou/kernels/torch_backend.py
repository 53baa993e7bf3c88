"""The portable kernels on tensors of any device. On a device, `counts` is [copies, size]; these use the first copy."""

from typing import Any

from torch import Tensor

from . import torch_ops
from .portable import matching, overlaps, pixels


def count_pixels(counts: Tensor, *arguments: Any) -> None:
    pixels.count_pixels(torch_ops, counts[0], *arguments)


def box_overlaps(*arguments: Any) -> Any:
    return overlaps.box_overlaps(torch_ops, *arguments)


def match_boxes(counts: Tensor, *arguments: Any) -> None:
    matching.match_boxes(torch_ops, counts[0], *arguments)


def match_aligned(counts: Tensor, *arguments: Any) -> None:
    matching.match_aligned(torch_ops, counts[0], *arguments)
