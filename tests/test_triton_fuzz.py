"""Random batches on the triton backend, against the numpy one. Nearly every batch compiles a kernel of its own."""

import numpy as np
import pytest
import torch

from torch_iou import BoxIoU, SegmentationMIoU

from .support import scenes

LABELS = [torch.int64, torch.int64, torch.uint8, torch.uint8, torch.int32, torch.int16, torch.float32, torch.bfloat16]
SCORES = [torch.float32, torch.float32, torch.bfloat16, torch.float16]


def assert_same_state(place, path, metric_type, batch, **options):
    """Saved states hold the counts of bad values too."""
    if place.backend != "triton":
        pytest.skip("other tests cover the other backends")
    states = []
    for each in (place, place._replace(backend="numpy")):
        each.fed(metric_type, *batch, **options).save(path)
        states.append(dict(np.load(path)))
    np.testing.assert_equal(*states)


@pytest.mark.parametrize("seed", range(40))
def test_random_pixels(place, seed, tmp_path):
    """Most sizes are multiples of 16, as in real use, since Triton compiles other code for those."""
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def view(values):
        margin = pick(0, 0, 0, 16, 16, 4, 1)
        return torch.cat([values[..., :1].expand(*values.shape[:-1], margin), values], -1)[..., margin:]

    def labels(values, dtype):
        return view(scenes.labels(rng, shape, values, pick(1, 15, 400)).to(dtype))

    kind = ("labels", "planes", "channels_last", "bilinear", "nearest")[seed % 5]
    classes = pick(2, 6, 7, 19, 150) if kind == "labels" else pick(2, 3, 8, 16, 19, 21, 32, 70)
    shape = (pick(1, 2, 3), *pick((16, 32), (32, 144), (5, 48), (2, 4112), (33, 35), (1, 64), (131, 9)))
    values = [*range(classes), 255, *pick([], [], [200, 254])]
    options = {"ignore_index": 255, "resize": kind if kind in ("bilinear", "nearest") else None}
    if kind == "labels":
        preds = labels(values, pick(*LABELS))
    else:
        size = pick((4, 16), (8, 36), (7, 9), (1, 2)) if options["resize"] else shape[1:]
        scores = rng.normal(size=(shape[0], classes, *size)).round(pick(0, 6))
        scores.flat[rng.integers(scores.size, size=4)] = [np.inf, -np.inf, -0.0, pick(0, 0, np.nan)]
        preds = view(torch.from_numpy(scores).to(pick(*SCORES)))
        if kind == "channels_last" or (options["resize"] and pick(0, 0, 1)):
            preds = preds.contiguous(memory_format=torch.channels_last)
    batch = preds, labels(values, pick(*LABELS)), labels([0, 1, 1], torch.bool) if pick(0, 0, 1) else None
    options["align_corners"] = kind == "bilinear" and pick(False, True)
    assert_same_state(place, tmp_path / "state", SegmentationMIoU, batch, num_classes=classes, **options)


@pytest.mark.parametrize("seed", range(6))
def test_random_twins(place, seed, tmp_path):
    """Copies of a few boxes, in any order. Boxes of other kinds tie with them, and must keep their turn."""
    rng = np.random.default_rng(seed)
    batch = [[scenes.twins(rng, rng.integers(20, 150), kinds=2 + seed) for _ in range(3)] for _ in range(2)]
    assert_same_state(place, tmp_path / "state", BoxIoU, batch, num_classes=99, box_format="xywh", class_agnostic=True)


@pytest.mark.parametrize("seed", range(8))
def test_random_boxes(place, seed, tmp_path):
    """Far from the origin, float32 cannot tell these boxes apart."""
    rng = np.random.default_rng(seed)
    most = (5, 40, 400, 2500 if place.device == "cuda" else 300)[seed % 4]
    batch = scenes.detections(rng, 2, classes=1 + seed % 3, most_preds=most, most_targets=most, extent=4 + most // 9)
    for image in (image for side in batch for image in side if len(image["boxes"])):
        image["boxes"][:, :2] += 1e9 * (seed >= 4)
        image["boxes"][0, 2] = rng.choice([np.nan, np.inf, -1, 3])
    assert_same_state(place, tmp_path / "state", BoxIoU, batch, num_classes=2 + seed % 2, box_format="xywh")
