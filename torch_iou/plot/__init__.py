"""Pictures, in matplotlib. Each function draws on `ax`, or on a new figure, and returns the axes."""

from .boxes import plot_boxes
from .charts import plot_ap, plot_comparison, plot_confusion, plot_differences, plot_f1, plot_iou, plot_precision_recall
from .instances import plot_instances
from .masks import plot_masks

__all__ = [
    "plot_ap",
    "plot_boxes",
    "plot_comparison",
    "plot_confusion",
    "plot_differences",
    "plot_f1",
    "plot_instances",
    "plot_iou",
    "plot_masks",
    "plot_precision_recall",
]
