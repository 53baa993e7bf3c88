"""Shape arithmetic that lets kernels walk any strides without a copy."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from .arrays import Shape


class Folding(NamedTuple):
    order: Shape  # permute the axes so,
    shape: Shape  # and every array can be viewed in this shape,
    strides: tuple[Shape, ...]  # with these strides


@lru_cache(maxsize=256)
def fold_axes(shape: Shape, strides: tuple[Shape, ...], rank: int) -> Folding:
    """Merge the axes that several arrays of one shape all step through evenly, and pad to at least `rank` axes.

    The first array's memory order leads.
    """
    order = sorted(range(len(shape)), key=lambda axis: -abs(strides[0][axis]))
    sizes: list[int] = []
    inner: list[int] = []  # the innermost axis of each merged group
    for axis in order:
        if shape[axis] == 1:
            continue
        if inner and all(steps[inner[-1]] == steps[axis] * shape[axis] for steps in strides):
            sizes[-1], inner[-1] = sizes[-1] * shape[axis], axis
        else:
            sizes.append(shape[axis])
            inner.append(axis)
    gap = rank - len(sizes)
    folded = tuple((0,) * gap + tuple(steps[axis] for axis in inner) for steps in strides)
    return Folding(tuple(order), (1,) * gap + tuple(sizes), folded)


@lru_cache(maxsize=256)
def fold_images(shape: Shape, strides: tuple[Shape, ...], rank: int) -> Folding:
    """`fold_axes`, but axis 0 stays first and apart."""
    order, sizes, folded = fold_axes(shape[1:], tuple(steps[1:] for steps in strides), rank - 1)
    whole = tuple((steps[0], *rest) for steps, rest in zip(strides, folded, strict=True))
    return Folding((0, *(axis + 1 for axis in order)), (shape[0], *sizes), whole)


def channels_last(order: Shape) -> Shape:
    """Extend an order of pixel axes to scores, whose channel axis 1 goes to the end."""
    return (*(axis + (axis > 0) for axis in order), 1)


def blocks(shape: Sequence[int], limit: int) -> Iterator[tuple[slice, ...]]:
    """Cover `shape` with blocks of at most `limit` elements, whole along the last axes where they fit."""
    cuts: list[list[slice]] = []
    for size in reversed(shape):
        step = max(1, min(size, limit))
        cuts.insert(0, [slice(start, min(start + step, size)) for start in range(0, size, step)])
        limit //= step
    return itertools.product(*cuts)
