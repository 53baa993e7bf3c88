"""Tests that take `place` run once for each backend and device that this process can use."""

import os

import pytest
import torch

from .support.command import write
from .support.places import INTERPRETED, Place


def _places():
    if INTERPRETED:
        return [Place("triton", "cpu")]
    places = [Place(backend, "cpu") for backend in ("numpy", "torch", "numba")]
    return places + [Place(backend, "cuda") for backend in ("torch", "triton") if torch.cuda.is_available()]


def pytest_configure():
    os.environ["MPLBACKEND"] = "Agg"
    if INTERPRETED:
        from .support.triton_bounds import check_every_access

        check_every_access()


@pytest.fixture(params=_places(), ids=lambda place: f"{place.backend}_{place.device}")
def place(request):
    return request.param


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Writes files into a new working directory."""
    monkeypatch.chdir(tmp_path)
    return lambda contents: write(tmp_path, contents)
