"""What the core of every metric does: add a batch to counts, and turn a snapshot into figures."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar, Generic, TypeVar

import numpy as np

from ..kernels.arrays import ArrayT, HostArray, Rows, Shape
from .options import Options
from .parts import Parts, Snapshot
from .reports import Report
from .workspace import HostWorkspace, Workspace

OptionsT = TypeVar("OptionsT", bound=Options)
ReportT = TypeVar("ReportT", bound=Report)
NO_MARK = -1


class Scorer(ABC, Generic[OptionsT, ReportT]):
    """The rules that follow from checked options. It holds no state."""

    by_class: ClassVar[tuple[str, ...]]  # the figures that have a value for each class
    scores_on_device: ClassVar[bool] = False  # whether `figure` takes appended rows that have not reached the host
    image_keys: ClassVar[tuple[str, ...]] = ()  # all that it reads of a dict
    last_mark = NO_MARK  # once a batch has this mark, those of later ones do not matter

    def __init__(
        self,
        options: OptionsT,
        parts: Parts,
        overall: Collection[str],
        names: Sequence[str] | None,
        vectors: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        """`overall` lists the figures of all classes together. `names` is None where the classes are not known.

        `vectors` are more figures like those of `by_class`, each with the names of its entries.
        """
        self.options, self.parts = options, parts
        self._figure = headline = str(options.headline)
        self._class: int | None = None
        self.headline_shape: Shape = ()
        if options.headline in overall:
            return
        entries = {**dict.fromkeys(self.by_class, names), **(vectors or {})}
        self._figure = next((figure for figure in entries if f"{headline}/".startswith(f"{figure}/")), "")
        if not self._figure:
            choices = ", ".join(map(repr, [*overall, *entries, f"{self.by_class[0]}/NAME"]))
            raise ValueError(f"headline must be one of {choices}, not {options.headline!r}.")
        names, (_, slash, name) = entries[self._figure], headline.removeprefix(self._figure).partition("/")
        if not names:
            raise ValueError(f"headline={options.headline!r} is by class, so it needs num_classes or class_names.")
        if slash and name not in names:
            raise ValueError(f"headline names the class {name!r}, but the classes are {list(names)!r:.200}.")
        self._class, self.headline_shape = (names.index(name), ()) if slash else (None, (len(names),))

    @abstractmethod
    def add(self, workspace: Workspace[ArrayT], counts: ArrayT, *batch: object) -> Mapping[str, Rows[ArrayT]] | None:
        """Count all of a batch or none of it, and return its rows for the parts that append."""

    @abstractmethod
    def check(self, state: Snapshot[HostArray]) -> None:
        """Raise `ValueError` if there were bad values."""

    @abstractmethod
    def describe(self, workspace: HostWorkspace, state: Snapshot[HostArray]) -> ReportT:
        """`report`, for a state that is checked already."""

    @abstractmethod
    def figure(self, workspace: Workspace[ArrayT], state: Snapshot[ArrayT], name: str) -> ArrayT:
        """One figure, where the counts are and with no wait for them."""

    def mark(self, *batch: object) -> int:
        """The slot of a "max" part that the shapes of a counted batch set to 1, for `check` to read."""
        return NO_MARK

    def merge_and_score(self, workspace: Workspace[ArrayT], counts: ArrayT, batch: ArrayT) -> ArrayT | None:
        """Add a batch's own counts to `counts` and return its mean IoU, if the workspace has a shortcut for that."""
        return None

    def report(self, workspace: HostWorkspace, state: Snapshot[HostArray]) -> ReportT:
        self.check(state)
        return self.describe(workspace, state)

    def headline(self, workspace: Workspace[ArrayT], state: Snapshot[ArrayT]) -> ArrayT:
        values = self.figure(workspace, state, self._figure)
        return values if self._class is None else values[self._class]

    def batch_headline(self, workspace: Workspace[ArrayT], state: Snapshot[ArrayT]) -> ArrayT:
        """NaN for bad values: raising here, on one rank, would leave the others waiting."""
        if not isinstance(state.counts, np.ndarray) and (self.scores_on_device or not state.rows):  # so do not wait
            ranges = self.parts.view(state.counts, "bad_value_ranges")
            return workspace.xp.where(workspace.xp.amax(ranges, 0) > 0, math.nan, self.headline(workspace, state))
        on_host = Snapshot(workspace.to_host([state.counts])[0], state.rows)
        try:
            self.check(on_host)
            return workspace.convert(self.headline(workspace.host, on_host))
        except ValueError:
            return workspace.convert(np.full(self.headline_shape, math.nan))
