"""`SegmentationMIoU` on scores, and resizing."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from torch_iou import SegmentationMIoU

from .support import scenes
from .support.places import SIMULATED
from .support.references import confusion, counts_of


def channels_last(scores):
    return scores.movedim(1, -1).contiguous().movedim(-1, 1)


def tied_scores(rng, shape):
    return scenes.labels(
        rng, shape, [-math.inf, -2, -1, -0.0, 0, 0.5, 1, 2, 3, 4, 5, 6, math.inf][: 4 + shape[1]]
    ).float()


def assert_counts(place, scores, target, predicted, mask=None, **options):
    classes = max(2, scores.shape[1])
    report = place.fed(SegmentationMIoU, scores, target, mask, num_classes=classes, **options).report()
    assert np.array_equal(counts_of(report), confusion(predicted, target, classes, mask=mask))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("channels", [2, 5, 16, 19, 37])
def test_argmax_with_ties_and_infinities(place, channels, dtype):
    rng = np.random.default_rng(channels)
    scores = tied_scores(rng, (2, channels, 7, 19)).to(dtype)
    target = scenes.labels(rng, (2, 7, 19), range(channels), 5)
    for layout in (scores, channels_last(scores)):
        assert_counts(place, layout, target, scores.argmax(1))


@pytest.mark.parametrize("pixels", [(), (1,), (3, 4, 11), (2, 4100)])
def test_any_rank_with_crops_and_a_mask(place, pixels):
    rng = np.random.default_rng(0)
    scores = tied_scores(rng, (3, 9, *(size + 1 for size in pixels)))[
        (slice(None),) * 2 + (slice(1, None),) * len(pixels)
    ]
    target = scenes.labels(rng, (3, *pixels), range(9), 5)
    assert_counts(place, scores, target, scores.argmax(1), scenes.labels(rng, target.shape, [True, True, False]))


@pytest.mark.parametrize("channels", [2, 3, 7])
def test_a_nan_in_any_channel_spoils_its_own_pixel_only(place, channels):
    rng = np.random.default_rng(channels)
    scores = tied_scores(rng, (1, channels, 3, 37))
    spoiled = torch.from_numpy(rng.random(scores.shape) < 0.3 / channels)
    target = scores.argmax(1)
    scores[spoiled] = math.nan
    for layout in (scores, channels_last(scores)):
        report = place.fed(SegmentationMIoU, layout, target, num_classes=channels, unknown="ignore").report()
        assert report.confusion.trace() == report.confusion.sum() == (~spoiled.any(1)).sum()


def test_float64_scores_are_not_rounded(place):
    scores = torch.ones(1, 17, 1, 3, dtype=torch.float64)
    scores[:, 16] += 1e-12
    for layout in (scores, channels_last(scores)):
        assert place.fed(SegmentationMIoU, layout, torch.full((1, 1, 3), 16), num_classes=17).compute() == 1


@pytest.mark.parametrize("channel", [0, 9, 18])
@pytest.mark.parametrize("resize", [None, "bilinear", "nearest"])
def test_a_nan_score_is_unknown(place, channel, resize):
    scores = torch.rand(1, 19, 4, 4, generator=torch.Generator().manual_seed(0))
    scores[0, channel, 2, 1] = math.nan
    target = torch.zeros((1, 8, 8) if resize else (1, 4, 4), dtype=torch.int64)
    for layout in (scores, channels_last(scores)):
        with pytest.raises(ValueError, match=r"NaN.*diverged"):
            place.fed(SegmentationMIoU, layout, target, num_classes=19, resize=resize).compute()
        ignoring = place.fed(SegmentationMIoU, layout, target + 255, num_classes=19, resize=resize, ignore_index=255)
        assert ignoring.report().ignored_pixels == target.numel()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("threshold", [0.0, 0.3])
def test_threshold(place, threshold, dtype):
    rng = np.random.default_rng(1)
    scores = scenes.labels(rng, (2, 1, 9, 9), [-1, 0, 0.3, 0.31, 0.9, math.inf]).to(dtype)
    target = scenes.labels(rng, (2, 9, 9), [0, 1])
    assert_counts(place, scores, target, scores > threshold, threshold=threshold)
    plain = place.fed(SegmentationMIoU, scores[:, 0], target, num_classes=2, threshold=threshold)
    assert np.array_equal(counts_of(plain.report()), confusion(scores > threshold, target, 2))


def test_pred_map_maps_channels(place):
    scores, target = torch.eye(4)[None], torch.tensor([[1, 0, 1, 0]])
    metric = place.fed(SegmentationMIoU, scores, target, num_classes=2, pred_map={0: 1, 1: 0, 2: 1, 3: None})
    assert metric.report().iou.tolist() == [0.5, 1]


SIZES = [
    ((4, 5), (16, 20)),
    ((7, 9), (23, 50)),
    ((30, 70), (11, 17)),
    ((1, 1), (3, 4)),
    ((5, 6), (1, 1)),
    ((9, 3), (4, 40)),
]


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize(("source", "size"), SIZES + ([] if SIMULATED else [((33, 301), (130, 1203))]))
def test_bilinear_equals_interpolate(place, source, size, align_corners):
    generator = torch.Generator().manual_seed(2)
    noise = torch.randn(2, 5 if SIMULATED else 21, *source, generator=generator)
    smooth = F.avg_pool2d(noise, 9, 1, 4)
    for scores in (noise, smooth, channels_last(smooth), smooth.bfloat16()):
        resized = F.interpolate(scores.float(), size, mode="bilinear", align_corners=align_corners)
        best = resized.topk(2, 1).values
        clear = best[:, 0] - best[:, 1] > 1e-5 * best.abs().amax(1)
        target = resized.argmax(1)  # so that one wrong pixel cannot hide behind another
        assert_counts(place, scores, target, target, clear, resize="bilinear", align_corners=align_corners)


def test_bilinear_with_ties_infinities_and_a_threshold(place):
    scores = torch.zeros(1, 4, 3, 40)
    scores[:, 0], scores[:, 3, :, 20:] = -math.inf, math.inf
    predicted = torch.where(torch.arange(80) < 39, 1, 3).expand(1, 6, 80)
    assert_counts(place, scores, predicted, predicted, resize="bilinear")
    logits = torch.randn(2, 1, 6, 5, generator=torch.Generator().manual_seed(3))
    predicted = F.interpolate(logits, (17, 19), mode="bilinear")[:, 0] > 0.25
    assert_counts(place, logits, predicted.long(), predicted, resize="bilinear", threshold=0.25)


@pytest.mark.parametrize(("source", "size"), [*SIZES, ((14,), (46,)), ((2, 3, 4), (5, 7, 3)), ((2, 26), (3, 22))])
def test_nearest_equals_interpolate(place, source, size):
    scores = tied_scores(np.random.default_rng(4), (2, 9, *source))
    predicted = F.interpolate(scores, size, mode="nearest").argmax(1)
    assert_counts(place, scores, predicted, predicted, resize="nearest")
    if len(size) > 1:
        assert place.fed(SegmentationMIoU, scores.argmax(1), predicted, num_classes=9, resize="nearest").compute() == 1


def test_a_list_of_images_of_different_sizes(place):
    scores = list(torch.randn(2, 3, 4, 4, generator=torch.Generator().manual_seed(5)))
    sizes = [(8, 9), (5, 13)]
    target = [F.interpolate(s[None], size, mode="bilinear")[0].argmax(0) for s, size in zip(scores, sizes, strict=True)]
    report = place.fed(SegmentationMIoU, scores, target, num_classes=3, resize="bilinear").report()
    assert report.confusion.trace() == 8 * 9 + 5 * 13


@pytest.mark.parametrize(
    ("preds", "target", "options", "message"),
    [
        (torch.zeros(1, 2, 4, 4), (1, 8, 8), {}, "resize='bilinear'"),
        (torch.zeros(1, 2, 4, 4), (1, 2, 4, 4), {}, "one-hot"),
        (torch.zeros(1, 2, 4, 4), (1, 4, 4), {"threshold": 0.5}, "one score a pixel"),
        (torch.zeros(1, 4, 4).long(), (1, 4, 4), {"threshold": 0.5}, "threshold needs float"),
        (torch.zeros(1, 4, 4).long(), (1, 8, 8), {"resize": "bilinear"}, "resize='nearest'"),
        (torch.zeros(1, 2, 3), (1, 6), {"resize": "bilinear"}, "for images"),
        (torch.zeros(1, 2, 0, 3), (1, 6, 6), {"resize": "nearest"}, "empty"),
    ],
)
def test_refusals_say_what_to_do(preds, target, options, message):
    with pytest.raises(ValueError, match=message):
        SegmentationMIoU(2, **options).update(preds, torch.zeros(target, dtype=torch.int64))
