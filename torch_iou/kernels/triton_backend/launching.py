"""Starting a Triton kernel."""

from __future__ import annotations

from typing import Any

import torch
import triton


def launch(kernel: Any, programs: int, device: torch.device, *arguments: Any, **constants: Any) -> None:
    if device.type != "cuda" and not triton.knobs.runtime.interpret:
        raise ValueError(f"The triton backend takes CUDA tensors, but the input is on {device}. Use backend='auto'.")
    if programs:
        # Triton launches on the current device, not the tensor's. A fused multiply-add would round differently
        # from the other backends, and so could move a match that lies exactly at a threshold.
        with torch.cuda.device(device.index if device.type == "cuda" else -1):
            kernel[(programs,)](*arguments, **constants, enable_fp_fusion=False)
