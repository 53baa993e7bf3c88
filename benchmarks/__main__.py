"""python -m benchmarks {run,gpu,publish}"""

import argparse
import contextlib
import importlib.metadata
import json
import os
import platform
import re
import subprocess
import sys
import traceback
import warnings
from pathlib import Path

import torch

from . import boxes, commands, comparing, diagnosis, gpu, instances, label_maps, loops, regions, scores, shapes
from .inputs import mask_source
from .publish import RESULTS, ROOT, duration, publish
from .timing import measure, verdicts

GROUPS = {
    "Label maps": label_maps,
    "Scores": scores,
    "Images, groups, channels and boundaries": regions,
    "Boxes": boxes,
    "Diagnosis": diagnosis,
    "Masks and rotated boxes": shapes,
    "Mask AP and rotated AP": instances,
    "Loops": loops,
    "Processes": commands,
}
GROUPS["Comparing"] = comparing
PACKAGES = ["torch", "numpy", "numba", "triton", "torchvision", "torchmetrics", "hotcoco", "opencv-python-headless"]
PACKAGES += ["powerboxes", "fastbbox", "vernier", "ultrafast-pycocotools", "faster-coco-eval", "pillow", "kornia-rs"]
PACKAGES += ["monai"]
CUDA_TESTS = "torch_cuda or triton_cuda or on_cuda or compiled_step or more_than_32_bits"
# Only these are collected, since the others import libraries that a GPU machine need not have.
TEST_FILES = [path for path in sorted(ROOT.glob("tests/test_*.py")) if re.search(r"place[,)]|cuda", path.read_text())]
TEST_FILES += ["tests/test_mask_overlaps.py", "tests/test_rotated_overlaps.py"]


def machine(device):
    versions, processor = {"Python": platform.python_version()}, platform.processor()
    for name in PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    with contextlib.suppress(OSError, TypeError):
        processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    processor = f"{processor}, {torch.get_num_threads()} threads, {torch.backends.cpu.get_cpu_capability()}"
    hardware = torch.cuda.get_device_name() if device == "cuda" else processor
    return {"device": device, "hardware": hardware, "host": processor, "versions": versions, "masks": mask_source()}


def run_cases(groups, device, pattern, budget, output):
    """Return whether every case ran. The file is rewritten after each, so an interrupted run keeps its rows."""
    results, complete = machine(device) | {"rows": []}, True
    for group, cases in groups.items():
        for name, build in cases.items():
            if not re.search(pattern, f"{group}: {name}"):
                continue
            try:
                row = {"group": group, "name": name} | measure(build(), device, budget)
            except Exception:
                print(f"{name} failed:\n{traceback.format_exc(-1)}", flush=True)
                complete = False
                continue
            times = ", ".join(f"{key} {duration(quartiles[1])}" for key, quartiles in row["times"].items())
            print(f"{name}: {times}", *(f"| MISSED {text}" for text, met in verdicts(row) if not met), flush=True)
            results["rows"].append(row)
            if output:
                Path(output).write_text(json.dumps(results, indent=1) + "\n")
    return complete


def run_gpu(device, options):
    """The table, and then the CUDA tests."""
    name = re.sub(r"\W+", "-", machine(device)["hardware"]).lower()
    output = options.output or (RESULTS / f"{name}.json" if device == "cuda" and not options.only else None)
    complete = run_cases({"GPU": gpu.cases(device)}, device, options.only, 0.5, output)
    if options.only:
        return complete
    workers = f"--numprocesses={min(16, torch.get_num_threads())}"  # most of their time goes to compiling, on the host
    command = [sys.executable, "-m", "pytest", "-q", workers, "-k", CUDA_TESTS, *TEST_FILES]
    tests = subprocess.run(command, stdout=subprocess.PIPE, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    print(tests.stdout)
    if output and Path(output).exists():
        summary = ", ".join(re.findall(r"\d+ (?:passed|failed|errors?)", tests.stdout.splitlines()[-1]))
        Path(output).write_text(json.dumps(json.loads(Path(output).read_text()) | {"tests": summary}, indent=1) + "\n")
    return complete and not tests.returncode


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("task", choices=["run", "gpu", "publish"], help="all tables; the GPU table and tests; the docs")
    parser.add_argument("--only", default="", help="a regular expression for the cases to run; nothing is then saved")
    parser.add_argument("--output", help="the results file (default: in benchmarks/results)")
    parser.add_argument("--rehearse", action="store_true", help="with gpu: small inputs on the CPU")
    options = parser.parse_args()
    warnings.filterwarnings("error", "torch_iou cannot use")  # a fallback must not be timed in its place
    if options.task == "publish":
        publish()
        return True
    if options.task == "gpu":
        if not (options.rehearse or torch.cuda.is_available()):
            parser.error("there is no CUDA device; pass --rehearse to try the command on the CPU")
        return run_gpu("cpu" if options.rehearse else "cuda", options)
    groups = {name: module.CASES for name, module in GROUPS.items()}
    complete = run_cases(groups, "cpu", options.only, 2, options.output or (not options.only and RESULTS / "cpu.json"))
    options.output = None
    return (not torch.cuda.is_available() or run_gpu("cuda", options)) and complete


sys.exit(0 if main() else 1)
