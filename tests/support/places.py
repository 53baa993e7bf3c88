"""Where tests run, and where they find things."""

import os
import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
from packaging.version import Version

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
DATA = SHARED / "data"
TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
SIMULATED = int(os.environ.get("PTXSIM", 0))  # a capability, such as 90, on which to run the tests that take `place`
HAS_TRITON = bool(find_spec("triton")) and Version(version("triton")) >= Version("3.6")

needs_shared = pytest.mark.skipif(not DATA.is_dir(), reason="the shared data sets are absent")
needs_triton = pytest.mark.skipif(not HAS_TRITON, reason="needs Triton 3.6 or newer")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


class Place(NamedTuple):
    backend: str
    device: str

    def put(self, value):
        """Move a tensor with its strides, or the tensors in lists and dicts."""
        if isinstance(value, dict):
            return {key: self.put(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.put(item) for item in value]
        if value is None or self.device == "cpu":
            return value
        storage = value.untyped_storage().cuda()
        moved = torch.empty(0, dtype=value.dtype, device="cuda")
        return moved.set_(storage, value.storage_offset(), value.shape, value.stride())

    def fed(self, metric_type, *batch, **options):
        metric = metric_type(backend=self.backend, **options)
        metric.update(*self.put(batch))
        return metric


def run_python(*arguments, cwd=ROOT, timeout=900, **environment):
    """Run Python in a process of its own, and return what it printed."""
    environment = (
        os.environ
        | {"PYTHONPATH": os.pathsep.join([str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])])}
        | environment
    )
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=timeout)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-6000:]
    return done.stdout
