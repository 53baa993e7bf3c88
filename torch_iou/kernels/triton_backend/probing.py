"""Checking a Triton kernel against the torch one, on a small input, before `auto` relies on it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from .. import layout, torch_backend
from ..layout import Boxes, LabelTables, Lookup, MatchRules, OverlapRequest, Reading
from .matching import match_boxes
from .overlaps import box_overlaps
from .pixels import count_pixels

Draw = Callable[..., Tensor]


def probe(job: str, device: torch.device) -> None:
    """Raise if the kernel for `job` cannot be built on `device`, or disagrees with torch."""
    generator = torch.Generator().manual_seed(0)  # the user's random state stays as it was

    def draw(high: int, *shape: int) -> Tensor:  # small whole numbers: sums of them are exact, and ties are common
        return torch.randint(high, shape, generator=generator, device="cpu").to(device)

    kernel, cases = _PROBES[job]
    for size, arguments in cases(draw):
        results = []
        for run in (kernel, getattr(torch_backend, job)):
            if size:
                results.append(torch.zeros(1, size, dtype=torch.int64, device=device))
                run(results[-1], *arguments)
            else:
                results.append(run(*arguments))
        if not torch.allclose(results[0].double(), results[1].double(), rtol=0, atol=1e-6):
            raise RuntimeError(f"its {job} kernel disagrees with torch on this GPU")


def _pixel_cases(draw: Draw) -> Iterator[tuple[int, tuple[Any, ...]]]:
    target = draw(11, 2, 12, 11).repeat_interleave(4, 2)  # runs, with an ignored value and an unknown one
    for classes, preds, reading in (
        (2, draw(3, 2, 12, 44), Reading()),
        (9, draw(5, 2, 9, 12, 44).float(), Reading(scores=True)),
        (9, draw(5, 2, 12, 44, 9).float().movedim(-1, 1), Reading(scores=True)),
        (9, draw(5, 2, 9, 3, 11).float(), Reading(scores=True, resize="bilinear")),
    ):
        table = torch.tensor([classes + 1, *range(classes + 2)], dtype=torch.int16, device=target.device)
        lookup = Lookup(table, -1, classes, 0, 0)
        yield layout.EXTREMES + (classes + 2) ** 2, (preds, target, None, LabelTables(lookup, lookup, classes), reading)


def _overlap_cases(draw: Draw) -> Iterator[tuple[int, tuple[Any, ...]]]:
    request = OverlapRequest(layout.XYWH, layout.XYWH, layout.GIOU, aligned=False, float32_result=True)
    yield 0, (draw(20, 2, 37, 4).float(), draw(20, 2, 131, 4).float(), request)


def _matching_cases(draw: Draw) -> Iterator[tuple[int, tuple[Any, ...]]]:
    starts = torch.tensor([0, 70, 70, 100], device=draw(1, 1).device)
    preds = Boxes(draw(9, 100, 4).float(), draw(2, 100), draw(4, 100).float(), starts, layout.XYWH, False)
    target = Boxes(draw(9, 100, 4).float(), draw(2, 100), draw(8, 100) == 0, starts, layout.XYWH, False)
    rules = MatchRules(torch.tensor([0.5], dtype=torch.float64, device=starts.device), 1.0, 2.0, 2, False)
    yield layout.BOX_ROWS + 3 * (layout.FIXED_COLUMNS + layout.THRESHOLD_COLUMNS), (preds, target, rules)


_PROBES: dict[str, tuple[Callable[..., Any], Callable[[Draw], Iterator[tuple[int, tuple[Any, ...]]]]]] = {
    "count_pixels": (count_pixels, _pixel_cases),
    "box_overlaps": (box_overlaps, _overlap_cases),
    "match_boxes": (match_boxes, _matching_cases),
}
