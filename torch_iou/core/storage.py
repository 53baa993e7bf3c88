"""Stored state: options, and plain arrays by name. A file is their `.npz`, and a pickle holds them too."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from ..kernels.arrays import HostArray, Rows, Shape, starts_of
from .atomic import PathLike, replacing
from .options import Options
from .parts import Parts, Snapshot

FORMAT_VERSION = 2
Arrays: TypeAlias = dict[str, HostArray]


class Stored(NamedTuple):
    version: int
    metric: str
    options: Mapping[str, object]
    arrays: Arrays


def to_stored(options: Options, parts: Parts, state: Snapshot[HostArray]) -> Stored:
    arrays = {name: parts.view(state.counts, name).copy() for name in parts.shapes}
    for name, rows in state.rows.items():
        arrays |= {f"{name}.{key}": values for key, values in {"starts": rows.starts, **rows.columns}.items()}
    return Stored(FORMAT_VERSION, options.metric, options.stored(), arrays)


def stored_options(stored: Stored, options_type: type[Options], source: str) -> Options:
    """An option that is not stored takes its default."""
    if not 1 <= stored.version <= FORMAT_VERSION:
        raise ValueError(
            f"{source} has format version {stored.version}, and this torch_iou reads 1 to {FORMAT_VERSION}. Upgrade it."
        )
    if stored.metric != options_type.metric:
        raise ValueError(f"{source} is a {stored.metric}, not a {options_type.metric}.")
    try:
        return options_type(**stored.options)  # type: ignore[arg-type]
    except (TypeError, ValueError) as error:
        raise ValueError(f"{source} has options that this torch_iou does not take. Upgrade it. {error}") from None


def stored_state(stored: Stored, parts: Parts, source: str) -> Snapshot[HostArray]:
    try:
        arrays = _from_format_1(stored) if stored.version == 1 else dict(stored.arrays)
        counts = [_taken(arrays, name, "int64", shape).ravel() for name, shape in parts.shapes.items()]
        rows: dict[str, Rows[HostArray]] = {}
        for name, part in parts.appended.items():
            starts = _taken(arrays, f"{name}.starts", "int64", (arrays[f"{name}.starts"].size,))
            rows[name] = Rows(starts, {})
            for key, (dtype, shape, _, optional) in part.columns.items():
                if optional and f"{name}.{key}" not in arrays:
                    continue
                rows[name].columns[key] = _taken(arrays, f"{name}.{key}", dtype, (starts[-1], *shape))
        amounts = [*counts, *(each.sizes for each in rows.values())]
        is_laid_out = len({len(each.starts) for each in rows.values()}) <= 1 and not any(
            each.starts[0] for each in rows.values()
        )
        if arrays or not is_laid_out or any((values < 0).any() for values in amounts):
            raise ValueError
    except (LookupError, ValueError, TypeError, AttributeError):
        raise ValueError(f"{source} is damaged: its arrays do not fit its options.") from None
    return Snapshot(np.concatenate([np.empty(0, np.int64), *counts]), rows)


def _taken(arrays: Arrays, name: str, dtype: str, shape: Shape) -> HostArray:
    values = arrays.pop(name)
    if values.dtype != dtype or values.shape != shape:
        raise ValueError
    return values


def _from_format_1(stored: Stored) -> Arrays:
    """It had one vector of counts, or a table of [columns, boxes] for each side."""
    arrays = stored.arrays
    if stored.metric == "BoxMAP":
        named: Arrays = {}
        for side, sizes, keys in zip(
            ("preds", "target"), arrays["sizes"], (["labels", "scores"], ["labels", "iscrowd", "area"]), strict=True
        ):
            columns = {
                "starts": starts_of(sizes),
                "boxes": arrays[side][:4].T,
                **dict(zip(keys, arrays[side][4:], strict=True)),
            }
            named |= {f"{side}.{key}": values for key, values in columns.items()}
        return named
    ranges, rest = arrays["counts"][:16], arrays["counts"][16:]
    if stored.metric == "SegmentationMIoU":
        return {"bad_value_ranges": ranges, "matrix": rest.reshape(math.isqrt(len(rest)), -1)}
    width = 4 + 3 * len(np.asarray(stored.options.get("iou_thresholds", (0.5, 0.75))))
    return {"bad_value_ranges": ranges, "left_out": rest[:7], "classes": rest[7:].reshape(-1, width)}


def write_file(path: PathLike, stored: Stored) -> None:
    header = json.dumps({"format": stored.version, "metric": stored.metric, "options": stored.options})
    with replacing(path) as file:
        np.savez(file, header=np.frombuffer(header.encode(), np.uint8), **stored.arrays)  # type: ignore[arg-type]


def read_file(path: PathLike) -> Stored:
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                # Members are stored as they are, so that a small file cannot unpack into a huge one.
                if any(member.compress_type for member in archive.zip.infolist()):  # type: ignore[union-attr]
                    raise ValueError("it is compressed")
                arrays = dict(archive)
            header = json.loads(arrays.pop("header").tobytes())
            return Stored(int(header["format"]), header["metric"], dict(header["options"]), arrays)
        except Exception as error:  # zip, npy and JSON each fail in many ways
            raise ValueError(f"{path} is not a metric state saved by torch_iou, or is damaged: {error}") from None
