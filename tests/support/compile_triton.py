"""Compile the Triton kernels for a GPU that is not here, as public calls would launch them.

Run as `python -m tests.support.compile_triton 90`. Prints a JSON row for each variant.
"""

import json
import re
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from torch_iou import BoxIoU, SegmentationMIoU, box_iou
from torch_iou.kernels.triton_backend import matching, overlaps, pixels


def segment(classes, preds, target, mask=None, **options):
    return lambda: SegmentationMIoU(classes, backend="triton", **options).update(preds, target, mask)


def variants():
    labels = torch.zeros(2, 64, 256, dtype=torch.int64)
    logits = torch.zeros(2, 19, 64, 256)
    boxes = torch.zeros(2, 64, 4)
    padded = {"boxes": boxes, "labels": labels[:, 0, :64], "scores": boxes[..., 0], "iscrowd": boxes[..., 0] > 0}
    return {
        "int64": segment(19, labels, labels, ignore_index=255),
        "uint8": segment(19, labels.byte(), labels.byte(), ignore_index=255),
        "binary": segment(2, labels.bool(), labels.half(), labels.bool()),
        "cropped, mapped": segment(
            847, labels.to(torch.uint64)[:, 1:, 1:], labels.short()[:, 1:, 1:], target_map={-1: None, 9: 0}
        ),
        "logits": segment(19, logits, labels),
        "bfloat16": segment(19, logits.bfloat16(), labels),
        "channels_last": segment(19, logits.half().contiguous(memory_format=torch.channels_last), labels),
        "bilinear": segment(19, logits[:, :, :16, :64].contiguous(), labels, resize="bilinear"),
        "nearest, threshold": segment(2, logits[:, :1, :16, :64].double(), labels, resize="nearest", threshold=0.3),
        "one pixel": segment(3, labels[:1, :1, :1], labels[:1, :1, :1]),
        "iou": lambda: box_iou(boxes, boxes, backend="triton"),
        "aligned ciou": lambda: box_iou(
            boxes.double(), boxes, aligned=True, kind="ciou", box_format="cxcywh", backend="triton"
        ),
        "one giou": lambda: box_iou(boxes[0, :1], boxes[0, :1], kind="giou", box_format="xywh", backend="triton"),
        "matching": lambda: BoxIoU(80, box_format="xyxy", backend="triton").update(padded, padded),
        "aligned matching": lambda: BoxIoU(box_format="cxcywh", class_agnostic=True, backend="triton").update(
            boxes.bfloat16(), boxes.int()
        ),
    }


def dump(cubin, flag):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        return subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, flag, file.name], text=True)


def main(capability):
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: 0,
            get_current_stream=lambda device: 0,
            get_current_target=lambda: GPUTarget("cuda", capability, 32),
        )
    )
    built = []

    def warm_up(kernel, programs, device, *arguments, **constants):
        built.append(kernel.warmup(*arguments, **constants, grid=(programs,), enable_fp_fusion=False))

    matching.launch = overlaps.launch = pixels.launch = warm_up
    for name, call in variants().items():
        call()
        kernel = built.pop()
        usage = dict(re.findall(r"(REG|STACK):(\d+)", dump(kernel.asm["cubin"], "-res-usage")))
        ptx = kernel.asm["ptx"]
        row = {
            "name": name,
            "registers": int(usage["REG"]),
            "spilled_bytes": int(usage["STACK"]),
            "wide_loads": len(re.findall(r"ld\.global\S*\.(v4\.b32|v2\.b64|v2\.b32)", ptx)),
            "wide_stores": len(re.findall(r"st\.global\S*\.(v4\.b32|v2\.b64)", ptx)),
            "approximate_divisions": len(re.findall(r"div\.(full|approx)", ptx)),
            "barriers": len(re.findall(r"bar(rier)?\.sync", ptx)),
            "ptx_lines": len(re.findall(r"^\s+[@a-z].*;", ptx, re.MULTILINE)),
        }
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]))
