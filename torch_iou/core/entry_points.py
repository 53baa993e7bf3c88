"""What Lightning loads for every `Trainer`, even in programs that do not use torch_iou. So it imports nothing."""

import importlib
import sys


def lightning_callbacks(package: str = "lightning.pytorch") -> list[object]:
    if "torch_iou.metrics.base" not in sys.modules:
        return []
    kind, base = importlib.import_module("torch_iou.lightning").SkipRepeats, sys.modules[package].Callback
    return [kind() if issubclass(kind, base) else type(kind.__name__, (kind, base), {})()]


def pytorch_lightning_callbacks() -> list[object]:
    return lightning_callbacks("pytorch_lightning")
