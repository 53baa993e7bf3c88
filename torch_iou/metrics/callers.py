"""Errors for misuse within Lightning and torchmetrics. They offer no hook for it, so these read the call stack."""

from __future__ import annotations

import sys
import traceback

from .distributed import find_distributed_sampler

_FRAMEWORKS = ("lightning", "pytorch_lightning", "torchmetrics")


def calling_module() -> str:
    """The module that called the caller."""
    return str(sys._getframe(2).f_globals.get("__name__"))


def import_advice(metric: str, module: str) -> str:
    """For the errors of those frameworks, which print the object that they refuse."""
    if module.partition(".")[0] not in _FRAMEWORKS:
        return ""
    return f" [for self.log and torchmetrics, write: from torch_iou.lightning import {metric}]"


def refuse_counted_repeats() -> None:
    """In a Lightning evaluation that pads its samples, and that the entry point has not reached."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if not str(frame.f_globals.get("__name__")).endswith(".loops.evaluation_loop") or frame.f_code.co_name != "run":
            continue
        loop = frame.f_locals["self"]
        if any(hasattr(callback, "current_repeats") for callback in loop.trainer.callbacks):
            return
        for loader in loop._combined_loader.flattened:
            sampler = find_distributed_sampler(loader)
            if sampler is not None and sampler.total_size > len(sampler.dataset):  # type: ignore[arg-type]
                raise RuntimeError(
                    "Lightning's sampler repeats samples, and this Trainer did not tell the metric which. It does so "
                    "if torch_iou is installed, and the metric's class is imported before the Trainer is made. "
                    "Otherwise pass Trainer(callbacks=[torch_iou.lightning.SkipRepeats()])."
                )
