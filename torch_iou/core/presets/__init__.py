"""Data sets' classes and encodings. Each TOML file here is a preset, with the fields of `Preset`."""

from __future__ import annotations

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

from ..checks import as_list, one_of
from ..segmentation.labels import Destinations

Encoding: TypeAlias = Literal["raw", "train"]
_FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class Preset:
    names: Sequence[str]
    ignored: Sequence[int] = ()  # in the "train" encoding, where class i is stored as i
    raw_ids: Sequence[int] = ()  # of each class in the data set's own files, where they differ
    raw_ignored: Sequence[int] = ()
    colours: Sequence[Sequence[str]] = ()  # "#rrggbb", any number for each class
    ignored_colours: Sequence[str] = ()
    groups: Mapping[str, Sequence[int]] = field(default_factory=dict)
    # The endings of target files, and the encoding that each names, if any. Of several kinds, the first is taken.
    suffixes: Mapping[str, str] = field(default_factory=dict)

    def train_map(self) -> Destinations:
        return {index: index for index in range(len(self.names))} | dict.fromkeys(self.ignored)

    def raw_map(self) -> Destinations:
        return {value: index for index, value in enumerate(self.raw_ids)} | dict.fromkeys(self.raw_ignored)

    def colour_map(self) -> Destinations:
        """Keyed by 0xRRGGBB."""
        groups = [*enumerate(self.colours), (None, self.ignored_colours)]
        return {int(colour[1:], 16): index for index, colours in groups for colour in colours}


def preset_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


def load_preset(name: str) -> Preset:
    path = _FOLDER / f"{one_of('preset', name, preset_names())}.toml"
    return Preset(**tomllib.loads(path.read_text("utf-8")))


def preset_options(
    name: str, target_encoding: str | None, pred_encoding: str, options: dict[str, object]
) -> dict[str, Any]:
    """The options of `SegmentationMIoU` for a preset. The caller's own `options` win, but `ignore_index` adds."""
    preset = load_preset(name)
    if target_encoding is None and preset.raw_ids:
        raise ValueError(
            f"Pass target_encoding: 'raw' if the targets hold the ids of {name}'s files ({preset.names[0]} is "
            f"{preset.raw_ids[0]}), or 'train' if they are converted already ({preset.names[0]} is 0)."
        )
    raw_target, raw_preds = (
        one_of(option, encoding, ("raw", "train")) == "raw" and bool(preset.raw_ids)
        for option, encoding in (("target_encoding", target_encoding or "train"), ("pred_encoding", pred_encoding))
    )
    # A raw target must not ignore 255, which is what gives train ids away. Predictions may hold it all the same.
    chosen = {
        "num_classes": len(preset.names),
        "class_names": preset.names,
        "groups": preset.groups if options.get("num_classes", len(preset.names)) == len(preset.names) else None,
        "target_map": preset.raw_map() if raw_target else None,
        "pred_map": preset.raw_map() if raw_preds else preset.train_map() if raw_target else None,
    }
    ignored = [*(() if raw_target else preset.ignored), *as_list(options.get("ignore_index"))]
    return chosen | options | {"ignore_index": ignored}
