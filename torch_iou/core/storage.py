"""Saved metric state: an `.npz` file of plain arrays, with a JSON header."""

from __future__ import annotations

import json

import numpy as np

from ..kernels.layout import Array
from .atomic import PathLike, replacing
from .scorer import Scorer

FORMAT_VERSION = 1


def write_state(path: PathLike, scorer: Scorer, arrays: dict[str, Array]) -> None:
    header = json.dumps({"format": FORMAT_VERSION, "metric": scorer.name, "options": scorer.options})
    with replacing(path) as file:
        np.savez(file, header=np.frombuffer(header.encode(), np.uint8), **arrays)


def read_state(path: PathLike, scorer: Scorer) -> dict[str, Array]:
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                # Members are stored as they are, so that a small file cannot unpack into a huge one.
                if any(member.compress_type for member in archive.zip.infolist()):  # type: ignore[union-attr]
                    raise ValueError("it is compressed")
                arrays = dict(archive)
            header = json.loads(arrays.pop("header").tobytes())
            version, metric, options = int(header["format"]), header["metric"], dict(header["options"])
        except Exception as error:  # zip, npy and JSON each fail in many ways
            raise ValueError(f"{path} is not a metric state saved by torch_iou, or is damaged: {error}") from None
    if version != FORMAT_VERSION:
        raise ValueError(f"{path} has format version {version}, and this torch_iou reads {FORMAT_VERSION}. Upgrade it.")
    scorer.require_options(metric, options, f"The state in {path}")
    return arrays
