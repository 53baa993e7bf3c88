"""From a launch's Python arguments to PTX parameters."""

import operator

import numpy as np

from .faults import Fault

FLOATS = {"fp16": "f2", "fp32": "f4", "fp64": "f8"}


def pack(source, arguments):
    """The bits of each parameter, and the (start, stop) address of each tensor."""
    values, spans = [], []
    for path, kind, value in _leaves((), tuple(source.signature.values()), arguments):
        parameter = source.fn.params[path[0]]
        if kind == "constexpr":
            # Triton folds in None and 1. A compiled kernel that is launched directly ignores any other value.
            constant = source.constants[path]
            folded = not parameter.is_constexpr and (constant is None or type(constant) is int)
            if folded and not (value is constant or (isinstance(value, int) and value == constant)):
                raise Fault(f"{parameter.name} was compiled as {constant}, but is {value}")
            continue
        if kind[0] == "*" and hasattr(value, "data_ptr"):
            spans.append(_span(parameter.name, value))
            value = value.data_ptr()
        values.append(_bits(parameter.name, kind, value))
        for attribute, factor in source.attrs.get(path, ()):
            if attribute == "tt.divisibility" and values[-1] % factor:
                raise Fault(f"{parameter.name} was compiled as a multiple of {factor}, but is {value}")
    return [*values, 0, 0], spans  # the pointers to global and profile scratch memory come last


def _leaves(path, kind, value):
    if not isinstance(kind, tuple):
        yield path, kind, value
        return
    if len(kind) != len(value):
        raise Fault(f"{len(value)} arguments were given for the signature {kind}")
    for index, pair in enumerate(zip(kind, value, strict=True)):
        yield from _leaves((*path, index), *pair)


def _bits(name, kind, value):
    if kind in FLOATS:
        return int.from_bytes(np.array(value, FLOATS[kind]).tobytes(), "little")
    if kind[0] == "*":
        return operator.index(value or 0)
    if kind[0] not in "iu":
        raise Fault(f"{name} is a {kind}, which is not simulated")
    bits, value = int(kind[1:]), operator.index(value)
    lowest = -(1 << bits - 1) if kind[0] == "i" and bits > 1 else 0
    if not lowest <= value < lowest + (1 << bits):
        raise Fault(f"{name} was compiled as {kind}, but is {value}")
    return value % (1 << 64)


def _span(name, tensor):
    tensor = getattr(tensor, "base", tensor)  # what `triton.reinterpret` wraps
    if not tensor.is_cpu:
        raise Fault(f"a simulated card takes CPU tensors, but {name} is on {tensor.device}")
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr(), tensor.data_ptr() + ((last + 1) * tensor.itemsize if tensor.numel() else 0)
