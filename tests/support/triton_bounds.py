"""Makes Triton's interpreter fail on any access outside the tensors that a kernel was given."""

import numpy as np
import torch
from triton.runtime import interpreter


def check_every_access():
    spans = []
    launch = interpreter.GridExecutor.__call__

    def recording_launch(self, *arguments, **constants):
        spans[:] = [_span(value) for value in arguments if isinstance(value, torch.Tensor) and value.numel()]
        with np.errstate(all="ignore"):
            return launch(self, *arguments, **constants)

    def guard(name, pointers_at, mask_at):
        access = getattr(interpreter.InterpreterBuilder, name)

        def guarded(self, *arguments, **options):
            addresses = arguments[pointers_at].data
            used = addresses[np.broadcast_to(arguments[mask_at].data, addresses.shape).astype(bool)]
            inside = np.zeros(used.shape, bool)
            for start, stop in spans:
                inside |= (used >= start) & (used < stop)
            assert inside.all(), f"{name} went outside the kernel's tensors"
            return access(self, *arguments, **options)

        setattr(interpreter.InterpreterBuilder, name, guarded)

    interpreter.GridExecutor.__call__ = recording_launch
    guard("create_masked_load", 0, 1)
    guard("create_masked_store", 0, 2)
    guard("create_atomic_rmw", 1, 3)


def _span(tensor):
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.itemsize
