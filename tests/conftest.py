"""Tests that take `place` run once for each backend and device that this process can use."""

import os

import pytest
import torch

from .support.command import write
from .support.places import HAS_TRITON, SIMULATED, Place


def _places():
    if SIMULATED:
        return [Place("triton", "cpu")]
    places = [Place(backend, "cpu") for backend in ("numpy", "torch", "numba")]
    if torch.cuda.is_available():
        places += [Place(backend, "cuda") for backend in ("torch", "triton")[: 1 + HAS_TRITON]]
    return places


def pytest_configure():
    os.environ.update(MPLBACKEND="Agg", YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")


@pytest.fixture(params=_places(), ids=lambda place: f"{place.backend}_{place.device}")
def place(request):
    if SIMULATED:
        request.getfixturevalue("card")
    return request.param


@pytest.fixture
def card():
    """A simulated GPU, on which the triton backend takes CPU tensors."""
    if not HAS_TRITON:
        pytest.skip("needs Triton 3.6 or newer")
    from .support.simulation import simulated_card

    with simulated_card(SIMULATED or 90) as card:
        yield card


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Writes files into a new working directory."""
    monkeypatch.chdir(tmp_path)
    return lambda contents: write(tmp_path, contents)
