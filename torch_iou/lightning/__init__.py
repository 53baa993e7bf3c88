"""Lightning: a callback that is exact on any number of devices, and metric objects for `self.log`."""

try:
    from .callback import IoUCallback
    from .metrics import BoxIoU, BoxMAP, SegmentationMIoU
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"torch_iou.lightning needs {error.name}. Run: pip install lightning torchmetrics "
        '(or, in a clone of torch_iou, pip install ".[lightning]")',
        name=error.name,
    ) from None

__all__ = ["BoxIoU", "BoxMAP", "IoUCallback", "SegmentationMIoU"]
