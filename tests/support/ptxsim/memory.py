"""Global and shared memory that refuse stray and misaligned accesses."""

import ctypes

import numpy as np

from .faults import Fault
from .races import Watch

_JUNK = np.random.default_rng(0).integers(256, size=4099, dtype="u1")


class Region:
    def __init__(self, start, data):
        self.start, self.stop, self.data, self.watch = start, start + len(data), data, None

    def locate(self, addresses, dtype, count):
        """The region as `dtype`, and the indices in it of `count` values at each address, [accesses, count]."""
        size = dtype.itemsize
        skipped = -self.start % size
        array = self.data[skipped : skipped + (len(self.data) - skipped) // size * size].view(dtype)
        first = ((addresses - (self.start + skipped)) >> size.bit_length() - 1)[:, None]
        return array, first if count == 1 else first + np.arange(count)


class Memory:
    """Addresses are [accesses], and values [accesses, count]. `owners` is as in `Watch`, or None for no race check."""

    def __init__(self, name, regions):
        self.name, self.regions = name, regions

    def load(self, addresses, dtype, count, owners):
        values = np.empty((len(addresses), count), dtype)
        for region, chosen in self._split(addresses, values):
            array, index = region.locate(addresses[chosen], dtype, count)
            values[chosen] = array[index]
            if region.watch and owners:
                region.watch.read(addresses[chosen], dtype.itemsize, count, [who[chosen] for who in owners()])
        return values

    def store(self, addresses, values, owners):
        for region, chosen in self._split(addresses, values):
            array, index = region.locate(addresses[chosen], values.dtype, values.shape[1])
            before = array[index]
            if owners:
                self._about_to_write(region)
            array[index] = values[chosen]
            if region.watch and owners:
                whose = [who[chosen] for who in owners()]
                region.watch.write(addresses[chosen], before, values[chosen], array[index], whose)

    def accumulate(self, addresses, ufunc, values):
        for region, chosen in self._split(addresses, values):
            array, index = region.locate(addresses[chosen], values.dtype, values.shape[1])
            ufunc.at(array, index.ravel(), values[chosen].ravel())

    def exchange(self, addresses, update, operands):
        """Apply an atomic update, and return the old values. Accesses to one address take turns."""
        order = np.argsort(addresses, kind="stable")
        turns = np.arange(len(order)) - np.searchsorted(addresses[order], addresses[order])
        old = np.empty_like(operands[0])
        for chosen in np.split(order[np.argsort(turns, kind="stable")], np.bincount(turns).cumsum()[:-1]):
            old[chosen] = self.load(addresses[chosen], old.dtype, old.shape[1], None)
            self.store(addresses[chosen], update(old[chosen], *(operand[chosen] for operand in operands)), None)
        return old

    def pass_barrier(self):
        for region in self.regions:
            if region.watch:
                region.watch.pass_barrier()

    def _about_to_write(self, region):
        """Called before each store that is not atomic."""

    def _split(self, addresses, values):
        """Each region that is accessed, and which of the accesses fall in it."""
        width = values.shape[1] * values.itemsize
        if np.bitwise_or.reduce(addresses) & width - 1:
            raise Fault(f"a misaligned {self.name} access")
        low, high = int(addresses.min()), int(addresses.max()) + width
        for region in self.regions:
            if region.start <= low and high <= region.stop:
                return [(region, slice(None))]
        found = [(region, (addresses >= region.start) & (addresses <= region.stop - width)) for region in self.regions]
        if sum(chosen.sum() for _, chosen in found) < len(addresses):
            raise Fault(f"a {self.name} access out of bounds")
        return [(region, chosen) for region, chosen in found if chosen.any()]


class GlobalMemory(Memory):
    """The tensors of a launch. One is watched for races if it holds a `written` address, or once it is stored to."""

    def __init__(self, spans, written):
        merged = []  # views that overlap are one region, so that a race between them is seen
        for start, stop in sorted(span for span in spans if span[0] < span[1]):
            if merged and start < merged[-1][1]:
                merged[-1][1] = max(merged[-1][1], stop)
            else:
                merged.append([start, stop])
        super().__init__("global", [Region(start, _bytes_at(start, stop)) for start, stop in merged])
        for region in self.regions:
            if any(region.start <= address < region.stop for address in written):
                self._about_to_write(region)

    def watches(self, addresses):
        """Whether any of these addresses is watched."""
        watched = (region for region in self.regions if region.watch)
        return any(((addresses >= region.start) & (addresses < region.stop)).any() for region in watched)

    def _about_to_write(self, region):
        region.watch = region.watch or Watch("global", region.start, region.stop, ["programs", "threads"])


class SharedMemory(Memory):
    """That of each program of a wave, `step` bytes apart. It starts as junk, and is trusted within a warp."""

    def __init__(self, programs, size, watched):
        self.size, self.step = size, -(-size // 16) * 16
        region = Region(0, np.resize(_JUNK, programs * self.step))
        region.watch = Watch("shared", 0, region.stop, ["warps"]) if watched else None
        super().__init__("shared", [region])

    def check_bounds(self, addresses, width):
        if addresses.min() < 0 or addresses.max() + width > self.size:
            raise Fault("a shared access out of bounds")


def _bytes_at(start, stop):
    # ctypes keeps a type for each length, so one long type serves all.
    return np.frombuffer((ctypes.c_uint8 * (1 << 40)).from_address(start), "u1", stop - start)
