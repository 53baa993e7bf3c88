"""Whole processes: the command line, and starting up."""

import compileall
import json
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

import torch_iou
from torch_iou.core.presets import load_preset

from .inputs import coco_inputs, detections, real_masks
from .timing import FASTEST, Contender, Contest

PAIRS = 500
BIN = Path(sys.executable).parent

PLAIN_SCRIPT = """
import os, numpy as np
from PIL import Image
matrix = 0
for name in os.listdir("target"):
    target, preds = (np.array(Image.open(f"{side}/{name}")).ravel() for side in ("target", "pred"))
    counted = target < 11
    matrix += np.bincount(11 * target[counted].astype(int) + preds[counted], minlength=121).reshape(11, 11)
print(np.nanmean(matrix.diagonal() / (matrix.sum(0) + matrix.sum(1) - matrix.diagonal())))
"""
VERNIER_SCRIPT = """
import os
from vernier.semantic import Evaluator
target, preds = ({n: f"{side}/{name}" for n, name in enumerate(os.listdir("target"))} for side in ("target", "pred"))
cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
print(Evaluator().evaluate_from_pngs(target, preds, n_classes=11, ignore_label=11, num_threads=cores).miou)
"""
COCO_SCRIPT = """
from {package} import COCO, COCOeval
target = COCO("target.json")
scores = COCOeval(target, target.loadRes("pred.json"), "bbox")
scores.evaluate(), scores.accumulate(), scores.summarize()
print(scores.stats[0])
"""
DECODING = """
import glob, multiprocessing, sys, kornia_rs, numpy
from PIL import Image
def decode(path):
    if sys.argv[1] == "Pillow":
        numpy.asarray(Image.open(path))
    else:
        kornia_rs.io.decode_image_png_u8(open(path, "rb").read(), (1024, 2048), sys.argv[1])
with multiprocessing.get_context("fork").Pool() as pool:
    pool.map(decode, glob.glob("*/*.png"))
"""


@cache
def _scratch():
    compileall.compile_dir(Path(torch_iou.__file__).parent, quiet=1)  # as pip has done for the peers
    return tempfile.TemporaryDirectory()


def _folder(name):
    folder = Path(_scratch().name) / name
    folder.mkdir()
    return folder


def _process(folder, *command, read=lambda output: output, **environment):
    settings = {"cwd": folder, "env": os.environ | environment, "check": True, "capture_output": True, "text": True}
    return lambda: read(subprocess.run(command, **settings).stdout)


def _ours(folder, *flags, key="mean_iou"):
    return Contender(
        _process(folder, BIN / "torch-iou", *flags, "--json", "-", read=lambda output: json.loads(output)[key])
    )


def _script(folder, code):
    """Its answer is the last thing that it prints."""
    return Contender(_process(folder, sys.executable, "-c", code, read=lambda output: float(output.split()[-1])))


def masks(kind):
    folder, colours = _folder(kind), np.zeros((256, 3), np.uint8)
    colours[:11] = [list(bytes.fromhex(group[0][1:])) for group in load_preset("camvid").colours]
    for side, stack in zip(("pred", "target"), real_masks(50), strict=True):
        (folder / side).mkdir()
        for number, mask in enumerate(stack.numpy()):
            image = Image.fromarray(colours[mask] if kind == "rgb" else mask).resize(
                (2048, 1024), Image.Resampling.NEAREST
            )
            image.save(first := folder / side / f"{number}.png")
            for copy in range(number + len(stack), PAIRS, len(stack)):
                os.link(first, folder / side / f"{copy}.png")
    floors = {
        "decoding alone": _process(folder, sys.executable, "-c", DECODING, kind),
        "decoding alone, Pillow": _process(folder, sys.executable, "-c", DECODING, "Pillow"),
    }
    ours = _ours(folder, "seg", "--target", "target", "--pred", "pred", "--preset", "camvid")
    if kind == "rgb":
        return Contest(ours, floors=floors, goals={"decoding alone": 1 / 1.5}, in_process=False)
    flags = ["semantic", "eval", "--gt", "target", "--pred", "pred", "--classes", "11", "--json"]
    peers = {
        "Pillow + bincount script": _script(folder, PLAIN_SCRIPT),
        "vernier script": _script(folder, VERNIER_SCRIPT),
        "hotcoco": Contender(_process(folder, BIN / "coco", *flags, read=lambda output: json.loads(output)["mIoU"])),
    }
    goals = {"Pillow + bincount script": 3, "vernier script": 1, "decoding alone": 1 / 1.2}
    return Contest(ours, peers, floors, goals, tolerance=1e-9, in_process=False)


@cache
def _coco_folder():
    folder = _folder("coco")
    dataset, rows = coco_inputs(*detections(5000), 80)
    results = [
        {"image_id": int(image), "category_id": int(label), "bbox": box, "score": score}
        for image, *box, score, label in rows.round(3).tolist()
    ]
    (folder / "target.json").write_text(json.dumps(dataset))
    (folder / "pred.json").write_text(json.dumps(results))
    return folder


def _ours_on_coco():
    return _ours(_coco_folder(), "box", "--target", "target.json", "--pred", "pred.json", key="mean_ap")


def coco_files():
    peers = {
        f"{name} script": _script(_coco_folder(), COCO_SCRIPT.format(package=name.replace("-", "_")))
        for name in ("hotcoco", "ultrafast-pycocotools")
    }
    return Contest(_ours_on_coco(), peers, goals={FASTEST: 0.6}, tolerance=1e-9, in_process=False)


def yolo_files():
    folder = _folder("yolo")
    for side, images in zip(("pred", "target"), detections(5000), strict=True):
        (folder / side).mkdir()
        for number, image in enumerate(images):
            low, high = image["boxes"].numpy()[:, :2] / 820, image["boxes"].numpy()[:, 2:] / 820
            columns = [image["labels"], (low + high) / 2, high - low, *([image["scores"]] if side == "pred" else [])]
            np.savetxt(folder / side / f"{number}.txt", np.column_stack(columns), "%g")
    ours, floors = _ours(folder, "box", "--target", "target", "--pred", "pred"), {"as JSON": _ours_on_coco().run}
    return Contest(ours, floors=floors, goals={"as JSON": 1}, in_process=False)


def start_up(warm):
    first_update = (
        "import torch, torch_iou; x = torch.zeros(1, 8, 8).long(); torch_iou.SegmentationMIoU(2).update(x, x)"
    )

    def run():
        with tempfile.TemporaryDirectory() as empty:
            _process(".", sys.executable, "-c", first_update, **({} if warm else {"NUMBA_CACHE_DIR": empty}))()

    floors = {"import torch": _process(".", sys.executable, "-c", "import torch")}
    return Contest(Contender(run), floors=floors, most_seconds=1 if warm else 5, in_process=False)


CASES = {
    "seg, 500 pairs of 2048x1024 PNGs": lambda: masks("mono"),
    "seg, the same in colour": lambda: masks("rgb"),
    "box, COCO JSON, 5000 images of 100 detections": coco_files,
    "box, YOLO text, the same": yolo_files,
    "--help": lambda: Contest(
        Contender(_process(".", BIN / "torch-iou", "--help")), most_seconds=0.3, in_process=False
    ),
    "import and first update, warm cache": lambda: start_up(True),
    "import and first update, cold cache": lambda: start_up(False),
}
