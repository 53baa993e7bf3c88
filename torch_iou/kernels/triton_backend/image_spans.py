"""Telling each program where its image lies. That travels in the arguments, since an upload costs more than a launch.

A span is one integer: its first row from bit 31, and its size from bit 1. Triton specialises the integers in a tuple by
their width and by whether 16 divides them, so bits 62 and 0 are set to make all alike.
"""

from itertools import pairwise
from operator import sub

import triton
import triton.language as tl
from torch import Tensor

from ..box_spec import Boxes

LISTED = 32  # images to a launch
_EMPTY = 1 << 62 | 1
_SPARE = (_EMPTY,) * LISTED
Share = tuple[int, tuple[int, ...], tuple[int, ...]]  # of one launch: its images, and their spans on each side


def spans_by_launch(preds: Boxes[Tensor], target: Boxes[Tensor]) -> tuple[list[Share], int, int]:
    """Also return the most boxes in an image, for each side."""
    images = len(preds.starts) - 1
    if preds.padded and target.padded:
        most_preds, most_targets = preds.starts.item(1), target.starts.item(1)
        return [(images, (_EMPTY | most_preds << 1,), (_EMPTY | most_targets << 1,))], most_preds, most_targets
    (first, most_preds), (second, most_targets) = _spans(preds.starts.tolist()), _spans(target.starts.tolist())
    shares = [
        (min(LISTED, images - image), first[image : image + LISTED], second[image : image + LISTED])
        for image in range(0, images, LISTED)
    ]
    return shares, most_preds, most_targets


def _spans(starts: list[int]) -> tuple[tuple[int, ...], int]:
    """With spare ones that fill the last launch. Also return the largest size."""
    spans = [_EMPTY | start << 31 | (stop - start) << 1 for start, stop in pairwise(starts)]
    return (*spans, *_SPARE), max(map(sub, starts[1:], starts))


@triton.jit
def own_span(spans: tl.tuple, offset: tl.tensor, scratch: tl.tensor) -> tl.tuple:
    """This program's first row and the one after its last, plus `offset`. `scratch` has a word for each span."""
    image = tl.program_id(0)
    if len(spans) == 1:  # padded images follow the first
        span, before = spans[0], image
    else:  # through memory, since selections at the root of every address take seconds to compile
        for index in tl.static_range(len(spans)):
            tl.store(scratch + index, spans[index], index == image)
        tl.debug_barrier()
        span, before = tl.load(scratch + image), 0
    size = (span >> 1 & 0x3FFFFFFF).to(tl.int32)
    start = offset + (span >> 31 & 0x7FFFFFFF).to(tl.int32) + before * size
    return start, start + size
