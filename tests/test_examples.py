"""The programs in examples/ run, and those that train learn."""

import re
import runpy

import pytest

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


def test_detr_example():
    """Its weights are random. `test_detr` checks the scores."""
    assert runpy.run_path(ROOT / "examples" / "detr.py")["reports"]["iou"].num_targets == 5


def test_torchrun_example():
    output = run_python(*TORCHRUN, "--nproc-per-node=2", ROOT / "examples" / "distributed.py")
    assert re.search(rf"{7 * 31 * 32} pixels, mIoU (\S+) by validate and \1 by hand", output)
