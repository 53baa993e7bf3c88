"""The same counts on any number of processes, and in forked workers."""

import os

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from torch_iou import EvalSampler, SegmentationMIoU

from .support.installed import declare_entry_points
from .support.places import ROOT, TORCHRUN, run_python


def run_installed(folder, *arguments):
    path = os.pathsep.join(map(str, [ROOT, declare_entry_points(folder)]))
    return run_python(*arguments, timeout=400, CUDA_VISIBLE_DEVICES="", PYTHONPATH=path)


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [2, 3])
def test_gloo_ranks(ranks, tmp_path):
    output = run_installed(
        tmp_path, *TORCHRUN, f"--nproc-per-node={ranks}", "-m", "tests.support.rank_checks", tmp_path
    )
    assert output.count("all checks passed") == ranks


@pytest.mark.slow
def test_the_entry_point_and_a_notebook(tmp_path):
    assert "all checks passed" in run_installed(tmp_path, "-m", "tests.support.notebook", tmp_path, "ddp_notebook")


def test_eval_sampler_deals_each_sample_once():
    assert [list(EvalSampler(range(4), 3, rank)) for rank in range(3)] == [[0, 3], [1], [2]]
    assert [len(EvalSampler(range(1), 3, rank)) for rank in range(3)] == [1, 0, 0]
    assert list(EvalSampler(range(3))) == [0, 1, 2]


def _score_many_pixels(_):
    torch.set_num_threads(2)
    labels = np.ones(1 << 22, np.int64)
    return SegmentationMIoU(2)(labels, labels).item()


def test_a_forked_worker_after_the_parent():
    assert _score_many_pixels(None) == 1
    loader = DataLoader(
        [0, 1], collate_fn=_score_many_pixels, num_workers=1, multiprocessing_context="fork", timeout=60
    )
    assert list(loader) == [1, 1]
