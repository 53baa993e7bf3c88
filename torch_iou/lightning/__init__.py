"""Lightning: a callback, and metric objects for `self.log`. Both are exact on any number of devices."""

try:
    from .callback import IoUCallback
    from .metrics import BoxIoU, BoxMAP, MaskMAP, MultilabelIoU, SegmentationMIoU
    from .repeats import SkipRepeats
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"torch_iou.lightning needs {error.name}. Run: pip install lightning torchmetrics "
        '(or, in a clone of torch_iou, pip install ".[lightning]")',
        name=error.name,
    ) from None

__all__ = ["BoxIoU", "BoxMAP", "IoUCallback", "MaskMAP", "MultilabelIoU", "SegmentationMIoU", "SkipRepeats"]
