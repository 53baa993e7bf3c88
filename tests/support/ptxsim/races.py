"""Finding races, by remembering who read and who wrote each part of a memory."""

import numpy as np

from .faults import Fault

SEVERAL = (1 << 36) - 1  # in place of an owner


class Ledger:
    """Each cell's reader and writer, as `epoch + owner`. Entries below `epoch` are from before a barrier."""

    def __init__(self, between, cells):
        self.between, self.epoch = between, SEVERAL + 1
        self.readers, self.writers = np.zeros(cells, "i8"), np.zeros(cells, "i8")

    def is_anothers(self, table, cells, owners):
        entries = table[cells]
        return (entries >= self.epoch) & (entries != owners + self.epoch)

    def claim(self, table, cells, owners):
        """Enter the owners. Returns which cells were another's before, and which went to another just now."""
        earlier = self.is_anothers(table, cells, owners)
        table[cells] = owners + self.epoch
        lost = table[cells] != owners + self.epoch
        table[cells[earlier | lost]] = self.epoch + SEVERAL
        return earlier, lost


class Watch:
    """A byte that one owner writes is its own, though equal writes do no harm.

    `between` names the kinds of owner. Each access comes with an owner of each kind, as a list of [accesses] arrays.
    """

    def __init__(self, space, start, stop, between):
        self._space, self._start, self._stop, self._between = space, start & -8, stop, between
        self._cell, self._ledgers = 8, []  # a cell is as many bytes as the narrowest value so far

    def read(self, addresses, size, count, owners):
        cells = self._cells(addresses, size, count)
        for ledger, who in zip(self._ledgers, owners, strict=True):
            self._refuse(ledger.is_anothers(ledger.writers, cells, who[:, None]), ledger, "reads what another wrote")
            ledger.claim(ledger.readers, cells, who[:, None])

    def write(self, addresses, before, values, after, owners):
        cells = self._cells(addresses, values.itemsize, values.shape[1])
        before, values, after = (np.ascontiguousarray(part).view(f"u{self._cell}") for part in (before, values, after))
        for ledger, who in zip(self._ledgers, owners, strict=True):
            self._refuse(ledger.is_anothers(ledger.readers, cells, who[:, None]), ledger, "writes what another read")
            earlier, lost = ledger.claim(ledger.writers, cells, who[:, None])
            self._refuse(earlier & (before != values) | lost & (after != values), ledger, "overwrites another's value")

    def pass_barrier(self):
        for ledger in self._ledgers:
            if ledger.between != "programs":  # no barrier orders those
                ledger.epoch += SEVERAL + 1

    def _cells(self, addresses, size, count):
        """[accesses, cells of an access]"""
        if not self._ledgers:
            self._cell = size
            self._ledgers = [Ledger(between, (self._stop - self._start) // size + 1) for between in self._between]
        if size < self._cell:
            for ledger in self._ledgers:
                ledger.readers = ledger.readers.repeat(self._cell // size)
                ledger.writers = ledger.writers.repeat(self._cell // size)
            self._cell = size
        return ((addresses - self._start) // self._cell)[:, None] + np.arange(size * count // self._cell)

    def _refuse(self, clashes, ledger, what):
        if clashes.any():
            raise Fault(f"a race between {ledger.between} in {self._space} memory, where one {what}")
