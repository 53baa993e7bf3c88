"""A made-up data set: photos of shapes, with true and predicted masks and YOLO labels."""

from __future__ import annotations

import os
import shlex
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from ..kernels.arrays import Floats, Integers
from .arguments import build_parser

_SIZE = (320, 240)
_SHAPES = {"disc": (214, 90, 70), "block": (70, 130, 200), "wedge": (235, 190, 70)}
_IMAGES = 12


def demo_commands(output: str | None) -> Iterator[Namespace]:
    """Write the data, then announce and yield each command that scores it."""
    if output is None:
        output = "torch-iou-demo" if os.access(".", os.W_OK) else tempfile.mkdtemp(prefix="torch-iou-demo-")
    folder = Path(output)
    marker = folder / "made-by-torch-iou-demo"
    if folder.is_dir() and any(folder.iterdir()) and not marker.exists():
        raise ValueError(
            f"{folder} holds other files, which the demo might overwrite. Pass --output with a new folder."
        )
    folder.mkdir(parents=True, exist_ok=True)
    marker.touch()
    _write_data(folder)
    for command, kind in (("seg", "masks"), ("box", "boxes")):
        paths = {
            "target": f"{kind}/target",
            "pred": f"{kind}/pred",
            "classes": f"{kind}/classes.txt",
            "images": "photos",
        }
        paths["html"] = f"{kind}.html"
        arguments = [command, *(part for flag, path in paths.items() for part in (f"--{flag}", str(folder / path)))]
        print(f"$ torch-iou {shlex.join(arguments)}\n", flush=True)
        yield build_parser().parse_args(arguments)
        print()
    print(f"Open {folder / 'masks.html'} and {folder / 'boxes.html'} in a browser.")


def _write_data(folder: Path) -> None:
    for name in ("photos", "masks/target", "masks/pred", "boxes/target", "boxes/pred"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / "masks/classes.txt").write_text("\n".join(["background", *_SHAPES, ""]))
    (folder / "boxes/classes.txt").write_text("\n".join([*_SHAPES, ""]))
    rng = np.random.default_rng(0)
    for number in range(_IMAGES):
        labels = rng.integers(len(_SHAPES), size=4)
        boxes = np.column_stack([rng.uniform(0.2, 0.8, (4, 2)), rng.uniform(0.12, 0.36, (4, 2))])  # cxcywh
        guesses = np.where(rng.random(4) < 0.1, (labels + 1) % len(_SHAPES), labels)
        sides = {"target": (labels, boxes), "pred": (guesses, boxes + rng.normal(0, 0.012, boxes.shape))}
        for side, (classes, shapes) in sides.items():
            _paint(classes, shapes).save(folder / f"masks/{side}/{number:02}.png")
            scores = [rng.uniform(0.3, 1, 4)] if side == "pred" else []
            np.savetxt(folder / f"boxes/{side}/{number:02}.txt", np.column_stack([classes, shapes, *scores]), "%.6g")
        colours = np.array([(205, 210, 200), *_SHAPES.values()])[np.asarray(_paint(labels, boxes))]
        photo = (colours + rng.normal(0, 8, colours.shape)).clip(0, 255).astype(np.uint8)
        Image.fromarray(photo).save(folder / f"photos/{number:02}.jpg")


def _paint(labels: Integers, boxes: Floats) -> Image.Image:
    mask = Image.new("L", _SIZE)
    pen = ImageDraw.Draw(mask)
    for label, (x, y, width, height) in zip(labels.tolist(), boxes * (_SIZE * 2), strict=True):
        left, top, right, bottom = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        if label == 2:
            pen.polygon([(left, bottom), (x, top), (right, bottom)], label + 1)
        else:
            (pen.ellipse, pen.rectangle)[label]((left, top, right, bottom), fill=label + 1)
    return mask
