"""The compiled Triton kernels in the PTX simulator: a short set that executes each of them."""

import dataclasses
import importlib
import pkgutil
import re
import shutil

import numpy as np
import pytest
import torch

from torch_iou import BoxIoU, MultilabelIoU, SegmentationMIoU, box_iou, mask_iou

from .support import real_data, scenes, shapes
from .support.places import HAS_TRITON, ROOT, needs_shared, run_python

if not HAS_TRITON:
    pytest.skip("needs Triton 3.6 or newer", allow_module_level=True)

from torch_iou.kernels import triton_backend
from torch_iou.kernels.triton_backend import launching

from .support.simulation import simulated_card, spilled_bytes

pytestmark = pytest.mark.slow
RNG = np.random.default_rng(0)
SHAPE = (2, 32, 128)
TARGET = scenes.labels(RNG, SHAPE, [*range(19), 255], 9)
LOGITS = torch.from_numpy(RNG.integers(9, size=(2, 19, 32, 128))).float()  # with ties
IMAGES = scenes.detections(RNG, 3, most_preds=90, most_targets=90)
PAIRS = list(torch.from_numpy(RNG.integers(9, size=(2, 700, 4))).float())


def segment(preds, target=TARGET, classes=19, **options):
    return SegmentationMIoU, {"num_classes": classes, "ignore_index": 255} | options, (preds, target)


def match(preds, target, **options):
    return BoxIoU, {"num_classes": 3, "box_format": "xywh"} | options, (preds, target)


JOBS = {
    "int64": segment(TARGET.roll(5)),
    "uint8": segment(TARGET.roll(5).byte(), TARGET.byte()),
    "binary": segment(LOGITS[:, 0].bfloat16(), TARGET > 9, 2, threshold=3),
    "logits": segment(LOGITS),
    "channels_last": segment(LOGITS.half().contiguous(memory_format=torch.channels_last)),
    "bilinear": segment(LOGITS[:, :, :8, :32], resize="bilinear"),
    "by image": segment(TARGET.roll(5), per_image=True, groups={"low": range(9)}, boundary=2),
    "trilinear": segment(LOGITS[:, :, None, :4, :32], TARGET.reshape(2, 2, 16, 128), resize="bilinear", per_image=True),
    "one-hot": segment(LOGITS, TARGET[:, None] == torch.arange(19)[:, None, None], one_hot=True),
    "channels": (MultilabelIoU, {"num_classes": 2, "threshold": 3}, (LOGITS[:, :2], LOGITS[:, 2:4] > 3)),
    "lists": match(*IMAGES),
    "padded": match(*map(scenes.padded, IMAGES)),
    "aligned": match(*PAIRS),
}

MASKS = torch.from_numpy(shapes.blobs(RNG, 12, 120, 144))
SHAPE_JOBS = [
    (mask_iou, (MASKS[:9], MASKS[9:].half()), {}),
    (mask_iou, (MASKS[:3].byte() * 255, MASKS[3:5]), {}),
    (box_iou, torch.from_numpy(shapes.rectangles(RNG, 40)).float().split(20), {"box_format": "obb"}),
    (box_iou, torch.from_numpy(shapes.quads(RNG, 40)).split(20), {"box_format": "xyxyxyxy"}),
]


def scored(job, backend):
    metric_type, options, batch = job
    metric = metric_type(**options, backend=backend)
    return metric(*batch).item(), dataclasses.asdict(metric.report())


def test_every_kernel_runs_and_equals_numpy(card):
    for card.order in (None, 1):
        for name, job in JOBS.items():
            np.testing.assert_equal(scored(job, "triton"), scored(job, "numpy"), name)
    for kind in ("iou", "ciou"):
        ours, plain = (box_iou(PAIRS[0][:40], PAIRS[1], kind=kind, backend=name) for name in ("triton", "numpy"))
        torch.testing.assert_close(ours, plain, rtol=0, atol=1e-6 * (kind == "ciou"))
    for measure, sides, options in SHAPE_JOBS:
        ours, plain = (measure(*sides, **options, backend=name) for name in ("triton", "numpy"))
        torch.testing.assert_close(ours, plain, rtol=0, atol=1e-6 * (measure is box_iou))
    modules = pkgutil.iter_modules(triton_backend.__path__, f"{triton_backend.__name__}.")
    values = [value for module in modules for value in vars(importlib.import_module(module.name)).values()]
    assert set(card.launch_counts) == {value.__name__ for value in values if isinstance(value, launching.Kernel)}


def test_images_in_several_copies_and_launches(card, monkeypatch):
    from torch_iou.kernels.triton_backend import images

    monkeypatch.setattr(images, "_PIXELS_PER_COPY", 1)
    monkeypatch.setattr(images, "_MOST_SLOTS", 300)  # two images of two copies
    target = TARGET.repeat(2, 1, 1)[:3] % 5
    job = segment(target.roll(5), target, 5, per_image=True, groups={"low": [0, 1]})
    np.testing.assert_equal(scored(job, "triton"), scored(job, "numpy"))
    assert card.launch_counts["_sum_images"] == 2


def test_images_of_boxes_in_several_launches(card):
    """One launch serves ordinary images. A large one brings rounds, between the reading and the chains."""
    many = scenes.detections(np.random.default_rng(1), 65, most_preds=5, most_targets=3)
    for sides, launches in ((many, 3), ([few + large for few, large in zip(many, IMAGES, strict=True)], 6)):
        card.launch_counts.clear()
        np.testing.assert_equal(scored(match(*sides), "triton"), scored(match(*sides), "numpy"))
        assert card.launch_counts["_match_images"] == launches


def test_twins_are_matched_together(card):
    """Pair by pair, 300 of them would pass thousands of barriers."""
    rng = np.random.default_rng(0)
    for kinds in (5, 1):
        image = scenes.twins(rng, 300, kinds)
        sides = [image | {"boxes": image["boxes"].flip(0) + 1, "scores": torch.ones(300).double()}], [image]
        job = match(*sides, num_classes=99, class_agnostic=True)
        np.testing.assert_equal(scored(job, "triton"), scored(job, "numpy"))
    chains = next(launch for launch in reversed(card.launches) if launch.name == "_match_images")
    assert 0 < chains.tally["bar.sync"] / chains.metadata.num_warps < 500


@pytest.mark.parametrize("launched", [False, True])
def test_counts_and_rows_stay_together_when_interrupted(card, monkeypatch, launched):
    metric, add_counts = (
        SegmentationMIoU(19, ignore_index=255, per_image=True, backend="triton"),
        triton_backend.add_counts,
    )

    def interrupted(*arguments):
        monkeypatch.setattr(triton_backend, "add_counts", add_counts)
        if launched:
            add_counts(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(triton_backend, "add_counts", interrupted)
    with pytest.raises(KeyboardInterrupt):
        metric.update(TARGET, TARGET)
    assert metric.report().support.sum() == metric.report().per_image.support.sum() == (TARGET != 255).sum()


@needs_shared
def test_real_data_equals_numpy(card):
    masks = SegmentationMIoU, {"num_classes": 11, "ignore_index": 11}, real_data.camvid_masks(4)
    boxes = BoxIoU, {"num_classes": 91, "box_format": "xywh"}, real_data.coco_images("coco-val2014-100")
    for job in (masks, boxes):
        np.testing.assert_equal(scored(job, "triton"), scored(job, "numpy"))


@pytest.mark.parametrize("capability", [75, 90])
def test_no_spills_and_wide_loads(capability):
    with simulated_card(capability, execute=False) as card:
        for name, (metric_type, options, batch) in JOBS.items():
            metric_type(**options, backend="triton").update(*batch)
            if name in ("int64", "uint8", "logits"):
                assert re.search(r"ld\.global\S*\.(v4\.b32|v2\.b64)", card.launches[-1].ptx), name
        for measure, sides, options in SHAPE_JOBS:
            measure(*sides, **options, backend="triton")
            if measure is mask_iou:
                assert re.search(r"ld\.global\S*\.(v4\.b32|v2\.b64)", card.launches[-3].ptx)
    assert [kernel.name for kernel in card.kernels.values() if spilled_bytes(kernel.cubin)] == []


def test_new_options_and_sizes_compile_nothing():
    preds, target = IMAGES
    with simulated_card(execute=False) as card:
        for classes, thresholds, cut, size in ((3, [0.5, 0.75], 0.25, 32), (1, [0.1], 0, 1), (16, [1, 0.3, 0.2], 1, 7)):
            options = {"iou_thresholds": thresholds, "score_threshold": cut, "class_agnostic": size == 1}
            metric = BoxIoU(classes, box_format="xywh", backend="triton", **options)
            metric(preds[: 1 + size % 3], target[: 1 + size % 3])
            metric.update(PAIRS[0][:size], PAIRS[1][:size])
            resizing = SegmentationMIoU(19, ignore_index=255, resize="bilinear", backend="triton")
            resizing.update(LOGITS[:, :, : 8 - size % 3, :size].clone(), TARGET[:, : 32 - 4 * (size % 3), : 4 * size])
    assert sorted(kernel.name for kernel in card.kernels.values()) == sorted(card.launch_counts)


def test_the_disk_cache_notices_a_changed_constant(tmp_path):
    program = """
import torch, torch_iou
from tests.support.simulation import simulated_card
with simulated_card():
    metric = torch_iou.BoxIoU(box_format="xyxy", backend="triton")
    metric.update(torch.tensor([[0.0, 0, 4, 2]]), torch.tensor([[0.0, 0, 4, 4]]))
print(metric.compute().item(), torch_iou.__file__)
"""
    package = shutil.copytree(ROOT / "torch_iou", tmp_path / "torch_iou", ignore=shutil.ignore_patterns("__pycache__"))
    (layout,) = (path for path in package.rglob("*.py") if "IOU_UNIT = 2.0**32" in path.read_text())
    settings = {"TRITON_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    for _ in range(2):
        assert run_python("-c", program, cwd=tmp_path, **settings).split() == ["0.5", str(package / "__init__.py")]
        layout.write_text(layout.read_text().replace("IOU_UNIT = 2.0**32", "IOU_UNIT = 2.0**30"))
