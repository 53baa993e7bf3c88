"""A stand-in for Triton's CUDA driver."""

from collections import Counter, deque
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import triton
from triton.backends.compiler import GPUTarget

from . import machine
from .arguments import pack
from .faults import Fault
from .ptx import Code

KEPT_LAUNCHES = 256


class Kernel:
    """One compiled variant, read from the files of Triton's `CompiledKernel`."""

    def __init__(self, name, files):
        paths = {Path(path).suffix: Path(path) for path in files}
        self.name, self.path = name, paths[".ptx"]
        self.ptx, self.cubin = self.path.read_text(), paths[".cubin"].read_bytes()

    @cached_property
    def code(self):
        return Code(self.ptx, self.path)


_read_kernel = cache(Kernel)


class Launch(NamedTuple):
    kernel: Kernel
    grid: tuple[int, int, int]
    metadata: tuple  # Triton's: num_warps, shared and so on
    tally: Counter  # "programs", executions by a warp of each opcode, and "ld lanes", "atom lanes" and the like

    @property
    def name(self):
        return self.kernel.name

    @property
    def ptx(self):
        return self.kernel.ptx

    @property
    def cubin(self):
        return self.kernel.cubin


class Card:
    """Inside `with`, Triton compiles for this card and launches on it, even beside a real one.

    Args:
        capability: The target, such as 90 for sm_90.
        execute: Whether a launch runs, or is only compiled, checked for its arguments and recorded.
        order: How warps take turns between barriers: None for lock step, "forward", "backward", or a shuffle's seed.
        sectors: Whether to tally "ld sectors", "ld lines" and the like: for each request, so before any cache.

    Attributes:
        launches: The latest launches.
        launch_counts: All launches, by the kernel's name.
        kernels: Every variant that was loaded, by Triton's hash.
    """

    def __init__(self, capability=90, execute=True, *, order=None, sectors=False):
        self.capability, self.execute, self.order, self.sectors = capability, execute, order, sectors
        self.launches, self.launch_counts, self.kernels = deque(maxlen=KEPT_LAUNCHES), Counter(), {}
        self._previous = []

    def __enter__(self):
        if triton.knobs.runtime.interpret:
            raise RuntimeError("Triton compiles nothing under TRITON_INTERPRET=1, so there is no PTX to run.")
        self._previous.append(triton.runtime.driver._active)  # `active` would look for a real card
        triton.runtime.driver.set_active(_Driver(self))
        triton.knobs.runtime.kernel_load_end_hook.add(self._loaded)
        return self

    def __exit__(self, *error):
        triton.runtime.driver.set_active(self._previous.pop())
        if not self._previous:
            triton.knobs.runtime.kernel_load_end_hook.remove(self._loaded)

    def _loaded(self, module, function, name, files, digest):
        if _active_card() is self:
            self.kernels[digest] = _read_kernel(name, tuple(files.values()))

    def _launch(self, kernel, source, metadata, grid, arguments):
        values, spans = pack(source, arguments)
        tally = Counter(programs=grid[0] * grid[1] * grid[2])
        if min(grid) < 0 or grid[0] >= 1 << 31 or max(grid[1:]) >= 1 << 16:
            raise Fault(f"CUDA refuses a grid of {grid}")
        if metadata.global_scratch_size or metadata.profile_scratch_size or metadata.num_ctas > 1:
            raise Fault("scratch memory and clusters are not simulated")
        if self.execute:
            shape = machine.Shape(grid, metadata.num_warps, metadata.shared)
            tally += machine.run(kernel.code, shape, values, spans, self.order, self.sectors)
        self.launches.append(Launch(kernel, grid, metadata, tally))
        self.launch_counts[kernel.name] += 1


def _active_card():
    return getattr(triton.runtime.driver._active, "card", None)


class _Launcher:
    def __init__(self, source, metadata):
        self.source, self.metadata = source, metadata

    def __call__(self, x, y, z, stream, function, packed_metadata, details, enter_hook, exit_hook, *arguments):
        card = _active_card()
        if card is None:
            raise RuntimeError(f"{self.metadata.name} was loaded on a simulated card: launch it inside `with Card()`.")
        if enter_hook is not None:
            enter_hook(details)
        card._launch(card.kernels[self.metadata.hash], self.source, self.metadata, (x, y, z), arguments)
        if exit_hook is not None:
            exit_hook(details)


class _Driver:
    """What Triton asks of `triton.runtime.driver.active` and of its `utils`."""

    launcher_cls = _Launcher

    def __init__(self, card):
        self.card, self.utils = card, self

    def get_current_device(self):
        return -self.card.capability  # Triton keeps variants by device, so each target needs a number of its own

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", self.card.capability, 32)

    def get_device_properties(self, device):
        return {"max_shared_mem": 48 << 10}  # what every card has

    def load_binary(self, name, cubin, shared_bytes, device):
        """The module, function, registers, spills and most threads.

        With no module, Triton loads a kernel anew on the card of each launch, and never asks a real one to unload it.
        """
        return None, 0, 0, 0, 1024

    def unload_module(self, module):
        """A real card's kernel may be collected while this one is active."""
