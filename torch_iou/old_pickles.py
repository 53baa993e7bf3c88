"""Opening the pickles of release 0.1.0, which name its inner classes. Stand-ins for those only hold their data."""

from __future__ import annotations

import sys
from types import ModuleType, SimpleNamespace
from typing import Any


class _Tuple(tuple[object, ...]):
    def __new__(cls, *fields: object) -> _Tuple:
        return super().__new__(cls, fields)


def register_old_modules() -> None:
    modules: dict[str, dict[str, object]] = {
        "core.scorer": {"_rebuild": lambda kind, options: options},
        "core.box_iou": {"BoxIoUScorer": None},
        "core.box_map": {"BoxMAPScorer": None},
        "core.box_records": {"Records": _Tuple, "SideRecords": _Tuple},
        "files.masks.settling": {"Settled": _Tuple},
        "metrics.ranks": {"Ranks": SimpleNamespace},
        "metrics.recording": {"RecordLog": SimpleNamespace},
    }
    for name, members in modules.items():
        module = sys.modules[f"{__package__}.{name}"] = ModuleType(f"{__package__}.{name}")
        vars(module).update(members)


def upgraded(state: dict[str, Any], metric: str, lost_group: str) -> dict[str, Any]:
    """A pickled metric's attributes in today's form. Its state is as in a file of format 1."""
    state = dict(state)
    if "_pickled" in state:
        return state
    ranks = state.pop("_ranks")
    if "_log" in state:
        ((preds, target),) = state.pop("_log").batches
        arrays = {"preds": preds[0], "target": target[0], "sizes": [preds[1], target[1]]}
    else:
        arrays = {"counts": state.pop("_counts")[None]}
    pickled = 1, metric, state.pop("_scorer"), arrays
    return state | {"sync": ranks.sync, "_group": lost_group if ranks._group_lost else None, "_pickled": pickled}
