"""The validation loop, exact on any number of processes."""

from .validation import Metrics, named_metrics, validate

__all__ = ["Metrics", "named_metrics", "validate"]
