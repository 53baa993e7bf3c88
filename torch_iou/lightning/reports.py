"""Bringing reports home from the processes that `ddp_notebook` and `ddp_spawn` start."""

from __future__ import annotations

import uuid
import weakref
from dataclasses import dataclass
from typing import Any, Protocol

from ..core.reports import Report


class Owner(Protocol):
    reports: dict[str, Report]


_owners: weakref.WeakValueDictionary[str, Owner] = weakref.WeakValueDictionary()


def register(owner: Owner, address: str | None = None) -> str:
    """A copy in another process keeps its original's address. One in this process gets its own."""
    if address is None or address in _owners:
        address = uuid.uuid4().hex
    _owners[address] = owner
    return address


def send_home(trainer: Any, address: str, reports: dict[str, Report]) -> None:
    """Lightning calls no hook in the first process, but it does pickle `trainer.state` back to it."""
    if hasattr(trainer.strategy.launcher, "get_extra_results"):
        setattr(trainer.state, f"torch_iou_{address}", _Parcel(address, dict(reports)))


@dataclass
class _Parcel:
    address: str
    reports: dict[str, Report]

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if (owner := _owners.get(self.address)) is not None:
            owner.reports.update(self.reports)
