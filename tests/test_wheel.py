"""The built wheel holds all that the package needs."""

import subprocess
import sys

import pytest

from .support.places import ROOT, run_python

pytestmark = pytest.mark.slow


def test_the_wheel_installs_and_runs(tmp_path):
    site = tmp_path / "site"
    offline = ["--no-deps", "--no-index", "--quiet"]
    run_python("-m", "pip", "wheel", *offline, "--no-build-isolation", "--wheel-dir", tmp_path, ROOT)
    run_python("-m", "pip", "install", *offline, "--no-compile", "--target", site, *tmp_path.glob("*.whl"))

    def contents(root):
        files = (path for path in (root / "torch_iou").rglob("*") if path.is_file() and "__pycache__" not in path.parts)
        return {path.relative_to(root) for path in files}

    assert contents(site) == contents(ROOT)
    program = """
import torch_iou
print(torch_iou.__file__, torch_iou.SegmentationMIoU.from_preset("voc", backend="numpy")([1, 2], [1, 255]).item())
"""
    assert run_python("-c", program, cwd=tmp_path, PYTHONPATH=str(site)).split() == [
        str(site / "torch_iou/__init__.py"),
        "1.0",
    ]
    command = [sys.executable, site / "bin/torch-iou", "demo"]
    demo = subprocess.run(command, cwd=tmp_path, env={"PYTHONPATH": str(site)}, capture_output=True, text=True)
    assert demo.returncode == 0 and "mean_iou" in demo.stdout, demo.stderr
