"""Running the package's Triton kernels on CPU tensors, in the PTX simulator."""

import re
import subprocess
import tempfile
from contextlib import contextmanager
from unittest import mock

import triton

from torch_iou.kernels.triton_backend import launching

from .ptxsim.driver import Card


@contextmanager
def simulated_card(capability=90, **options):
    with mock.patch.object(launching, "DEVICE_TYPE", "cpu"), Card(capability, **options) as card:
        yield card


def spilled_bytes(cubin):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True)
    return int(re.search(r"STACK:(\d+)", usage)[1])
