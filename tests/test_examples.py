"""The programs in examples/ run, and those that train learn."""

import re
import runpy
from types import SimpleNamespace

import pytest
import torch

from torch_iou import validate

from .support.places import ROOT, TORCHRUN, run_python

pytestmark = pytest.mark.slow
LEAST_MEAN_IOU = {
    "quick_start": 0.4,
    "plain_loop": 0.9,
    "lightning_callback": 0.9,
    "huggingface_trainer": 0.6,
}


@pytest.mark.parametrize("name", LEAST_MEAN_IOU)
def test_example(name, tmp_path):
    output = run_python(ROOT / "examples" / f"{name}.py", cwd=tmp_path, OMP_NUM_THREADS="1")
    assert float(re.search(r"^mean_iou +(\S+)", output, re.MULTILINE)[1]) >= LEAST_MEAN_IOU[name]


def test_detr_example_scores_a_known_model():
    """Its own model has random weights."""
    example = runpy.run_path(ROOT / "examples" / "detr.py")
    assert example["reports"]["iou"].num_targets == 5

    def shorter(pixel_values):
        boxes = example["label"]["boxes"] * torch.tensor([1, 1, 1, 0.82])
        logits = torch.tensor([[0.0, 9, 0]])
        return SimpleNamespace(
            logits=logits.expand(len(pixel_values), 1, 3), pred_boxes=boxes.expand(len(pixel_values), 1, 4)
        )

    reports = validate(shorter, [example["collate"](example["samples"])], example["metrics"], example["step"])
    assert reports["iou"].mean_iou == pytest.approx(0.82)
    assert reports["ap"].to_dict()["ap_large"] == pytest.approx(0.7)  # seven of the ten thresholds, and in pixels


def test_torchrun_example():
    output = run_python(*TORCHRUN, "--nproc-per-node=2", ROOT / "examples" / "distributed.py")
    assert re.search(rf"{7 * 31 * 32} pixels, mIoU (\S+) by validate and \1 by hand", output)
