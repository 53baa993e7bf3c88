"""Writes this folder. Run it from a checkout of commit d52a1de: PYTHONPATH=. python path/to/make.py"""

import contextlib
import json
import pickle
import re
from pathlib import Path

import lightning
import numpy as np
import torch
from PIL import Image

import torch_iou
import torch_iou.huggingface
import torch_iou.lightning

FOLDER, RELEASE = Path(__file__).resolve().parent, Path(torch_iou.__file__).parents[1]
NAMES, XYWH = ["road", "café", "sky"], {"box_format": "xywh"}
rng = np.random.default_rng(0)


def labels(values):
    return rng.choice(values, (1, 4, 6)).tolist()


def scores(*shape):
    return (rng.integers(-8, 9, shape) / 8).tolist()


def images(sizes):
    """Boxes that are valid in every format, and near their targets."""
    preds, target = [], []
    for size in sizes:
        boxes = np.hstack([rng.integers(20, size=(size, 2)), rng.integers(25, 130, (size, 2))])
        classes = rng.integers(3, size=size)
        target.append({"boxes": boxes, "labels": classes, "iscrowd": np.arange(size) == 3, "area": boxes[:, 2] * 70})
        near, guesses = boxes + rng.integers(14, size=(size, 4)), np.where(rng.random(size) < 0.75, classes, 0)
        preds.append({"boxes": near, "labels": guesses, "scores": rng.integers(1, 16, size) / 16})
    return [[{key: value.tolist() for key, value in image.items()} for image in side] for side in (preds, target)]


def padded():
    sides = [{key: [image[key] for image in side] for key in side[0]} for side in images([3, 3])]
    sides[0]["labels"][0][2] = sides[1]["labels"][1][2] = -1
    return sides


def bad_boxes():
    preds, target = images([3])
    preds[0]["boxes"][0][1], target[0]["labels"][1] = float("inf"), 7
    return preds, target


INPUTS = {
    "labels": lambda: [labels([0, 1, 2]), labels([0, 1, 2])],
    "void": lambda: [labels([0, 1, 2, 255]), labels([0, 1, 2, 9, 255])],
    "raw": lambda: [labels([0, 1, 2, 3]), labels([0, 7, 8, 11])],
    "binary": lambda: [scores(1, 4, 6), labels([0, 1])],
    "logits": lambda: [scores(1, 3, 2, 3), labels([0, 1, 2])],
    "images": lambda: images([5, 3]),
    "padded": padded,
    "aligned": lambda: [side[0]["boxes"] for side in images([3])],
    "bad_boxes": bad_boxes,
}
BATCHES = {name: [make(), make()] for name, make in INPUTS.items()}  # the first is stored; tests add the second

MAPS = {"target_map": [[7, 0], [8, 1], [11, 2], [0, None]], "pred_map": [[0, 1], [1, 0], [2, 2], [3, None]]}
NAMED = {"class_names": NAMES, "exclude": ["sky"], "ignore_index": [255, -1], "unknown": "ignore"}
PAIR = {"box_format": ["cxcywh", "xywh"], "class_names": NAMES, "iou_thresholds": [0.1, 0.3]}
CASES = {  # name: its input, and the constructor's arguments
    "SegmentationMIoU": {
        "default": ("labels", {"num_classes": 3}),
        "empty": ("labels", {"num_classes": 3}),
        "bad": ("void", {"num_classes": 3}),
        "named": ("void", {"num_classes": 3, **NAMED, "backend": "numba", "sync": False}),
        "maps": ("raw", {"num_classes": 3, **MAPS, "backend": "torch"}),
        "preset": ("raw", {"name": "cityscapes", "target_encoding": "raw"}),
        "threshold": ("binary", {"num_classes": 2, "threshold": 0.25, "resize": "nearest", "backend": "numpy"}),
        "bilinear": ("logits", {"num_classes": 3, "resize": "bilinear", "align_corners": True}),
    },
    "BoxIoU": {
        "default": ("aligned", {"box_format": "xyxy"}),
        "empty": ("images", XYWH),
        "bad": ("bad_boxes", {"num_classes": 3, **XYWH}),
        "named": ("images", {**PAIR, "score_threshold": 0.4, "backend": "numpy", "sync": False}),
        "agnostic": ("padded", {"num_classes": 3, **XYWH, "class_agnostic": True, "backend": "torch"}),
    },
    "BoxMAP": {
        "default": ("images", XYWH),
        "empty": ("images", XYWH),
        "bad": ("bad_boxes", {"num_classes": 3, **XYWH}),
        "named": ("images", {**PAIR, "max_detections": [1, 2, 5], "backend": "numpy", "sync": False}),
        "padded": ("padded", {"num_classes": 3, "box_format": "xyxy", "backend": "torch"}),
    },
}


def tensors(value):
    if isinstance(value, dict):
        return {key: torch.tensor(item) for key, item in value.items()}
    return [tensors(image) for image in value] if isinstance(value[0], dict) else torch.tensor(value)


def batch(name):
    return tuple(map(tensors, BATCHES[name][0]))


def fed(name, module=torch_iou):
    kind, case = name.split("-")
    inputs, arguments = CASES[kind][case]
    metric = (getattr(module, kind).from_preset if case == "preset" else getattr(module, kind))(**arguments)
    if case != "empty":
        metric.update(*batch(inputs))
    return metric


def store(name, value):
    (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps(value))


def store_metrics():
    for kind, cases in CASES.items():
        for case, (inputs, arguments) in cases.items():
            metric = fed(name := f"{kind}-{case}")
            metric.save(FOLDER / f"{name}.npz")
            store(name, metric)
            try:
                outcome = {"figures": metric.report().to_dict()}
            except ValueError as error:
                outcome = {"error": str(error)}
            yield name, {"input": inputs, "arguments": arguments, "options": metric.options, **outcome}
        store(f"{kind}-lightning", fed(f"{kind}-named", torch_iou.lightning))
        store(f"{kind}-report", fed(f"{kind}-named").report())
    torch.save(torch.nn.ModuleDict({f"{kind}-named": fed(f"{kind}-named") for kind in CASES}), FOLDER / "module.pt")


class Echo(lightning.LightningModule):
    def validation_step(self, batch, index):
        return batch


def store_callback():
    callback = torch_iou.lightning.IoUCallback({"boxes": fed("BoxIoU-named")}, prog_bar=False)
    trainer = lightning.Trainer(accelerator="cpu", callbacks=[callback], logger=False, enable_checkpointing=False)
    trainer.validate(Echo(), torch.utils.data.DataLoader([batch("images")], batch_size=None), verbose=False)
    del callback.log, callback.log_dict  # Lightning has bound these to the model
    store("IoUCallback", callback)
    return {key: report.to_dict() for key, report in callback.reports.items()}


def store_compute_metrics():
    """With one evaluation finished, and another under way."""
    function = torch_iou.huggingface.compute_metrics(fed("SegmentationMIoU-named"))
    figures = function(batch("logits"))
    function(batch("logits"), compute_result=False)
    store("compute_metrics", function)
    return figures


MASK_CASES = {  # name: its two folders, and the options
    "index": ("pred", "target", {"classes": NAMES, "ignore_index": 255, "exclude": "sky", "skip_bad": True}),
    "colour": ("colour", "colour", {"preset": "voc"}),
    "threshold": ("soft", "bits", {"num_classes": 2, "threshold": 127.5}),
    "binary": ("bits", "bits", {"num_classes": 2}),
}


def write_files():
    """With a generator of its own, so that the batches stay as they are."""
    random = np.random.default_rng(1)
    colours = np.array([[0, 0, 0], [128, 0, 0], [0, 128, 0], [224, 224, 192]], np.uint8)
    for folder in ("pred", "target", "colour", "soft", "bits", "boxes", "scored", "unscored"):
        Path(folder).mkdir(exist_ok=True)
    for name in "abc":
        masks = {
            "pred": random.integers(3, size=(4, 6), dtype=np.uint8),
            "target": random.choice(np.array([0, 1, 2, 255], np.uint8), (4, 6)),
            "colour": colours[random.integers(4, size=(4, 6))],
            "soft": random.integers(256, size=(4, 6), dtype=np.uint8),
            "bits": random.random((4, 6)) < 0.5,
        }
        for folder, mask in masks.items():
            if (folder, name) != ("pred", "c"):
                Image.fromarray(mask).save(f"{folder}/{name}.png")
        rows = np.column_stack([[0, 1, 2], random.uniform(0.3, 0.7, (3, 2)), random.uniform(0.2, 0.4, (3, 2))])
        near = rows + np.pad(random.normal(0, 0.03, (3, 4)), ((0, 0), (1, 0)))
        for folder, table in {"boxes": rows, "unscored": near, "scored": np.c_[near, random.random(3)]}.items():
            np.savetxt(f"{folder}/{name}.txt", table, "%.3g")
    Path("sizes.json").write_text(json.dumps({name: [200, 100] for name in "abc"}))


def store_file_reports():
    """From within `files`, so that every path is relative."""
    (FOLDER / "files").mkdir(exist_ok=True)
    with contextlib.chdir(FOLDER / "files"):
        write_files()
        reports = {
            f"score_masks-{name}": torch_iou.score_masks(preds, target, **options)
            for name, (preds, target, options) in MASK_CASES.items()
        }
        reports["score_boxes-scored"] = torch_iou.score_boxes(
            "scored", "boxes", classes=NAMES, image_sizes="sizes.json"
        )
        reports["score_boxes-unscored"] = torch_iou.score_boxes("unscored", "boxes", iou_thresholds=[0.6])
        for name, report in reports.items():
            store(name, report)
            second = report.labels(1) if "masks" in name else report.boxes(1)
            found = {"figures": report.to_dict(), "tables": [*report.tables(), report.images], "second": second}
            found |= {"notes": report.notes(), "worst": report.worst(2)}
            yield name, json.loads(json.dumps(found, default=np.ndarray.tolist))


def store_snippets():
    (FOLDER / "manual").mkdir(exist_ok=True)
    for page in [RELEASE / "README.md", *(RELEASE / "docs").glob("*.md")]:
        if snippets := re.findall(r"^```(?:python|sh)\n.*?^```\n", page.read_text("utf-8"), re.MULTILINE | re.DOTALL):
            (FOLDER / "manual" / f"{page.stem}.txt").write_text("\n".join(snippets), "utf-8")


def lines(entries):
    return "{\n" + ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items()) + "\n}"


if __name__ == "__main__":
    store_snippets()
    sections = {
        "batches": BATCHES,
        "metrics": dict(store_metrics()),
        "IoUCallback": store_callback(),
        "compute_metrics": store_compute_metrics(),
        "files": dict(store_file_reports()),
    }
    text = ",\n".join(f'"{name}": {lines(entries)}' for name, entries in sections.items())
    (FOLDER / "expected.json").write_text(f"{{\n{text}\n}}\n")
