"""Sharing a data set among ranks so that each sample counts once, where samplers and Accelerate repeat some."""

from .samplers import EvalSampler

__all__ = ["EvalSampler"]
