"""`mask_iou`, and the overlaps of dense masks, RLEs and polygons by image."""

import copy
import json
import math
import os
import random
from collections import namedtuple

import numpy as np
import pytest
import torch
from torchvision import tv_tensors

from torch_iou import mask_iou
from torch_iou.core.detection import coco_masks
from torch_iou.core.detection.coco_overlaps import coco_overlaps
from torch_iou.core.detection.mask_outlines import mask_outlines
from torch_iou.core.detection.masks import mask_overlaps
from torch_iou.core.detection.shape_overlaps import overlap_ratios
from torch_iou.core.workspace import array_workspace
from torch_iou.kernels.axes import blocks
from torch_iou.metrics.workspaces import workspace_for

from .support.places import DATA, needs_shared
from .support.shapes import blobs, common_pixels, uncompressed

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")  # pycocotools' own
TRIANGLE = [[0, 0, 4, 0, 0, 4]]
RLE = {"size": [4, 5], "counts": [3, 7, 10]}
Rle = namedtuple("Rle", ["size", "counts"])


@pytest.fixture(params=["numpy", "numba"])
def host(request):
    return array_workspace(request.param)


@pytest.fixture
def coco():
    return pytest.importorskip("pycocotools.mask")


def overlaps(place, *sides, **options):
    return mask_iou(*place.put(list(map(torch.as_tensor, sides))), backend=place.backend, **options).cpu().numpy()


def plain_iou(first, second):
    shared = common_pixels(first, second)
    return (shared / np.maximum(first.sum((1, 2))[:, None] + second.sum((1, 2)) - shared, 1)).astype(np.float32)


def by_image(place, preds, target, **options):
    sides = [
        [each if isinstance(each, list) else place.put(torch.as_tensor(each)) for each in side]
        for side in (preds, target)
    ]
    found = mask_overlaps(workspace_for(place.backend, torch.device(place.device)), *sides, **options)
    parts = *found[:2], *(found.pairs.columns[key] for key in ("pred", "target", "shared"))
    *areas, left, right, shared = (torch.as_tensor(part).cpu().numpy() for part in parts)
    left, right = (
        places + np.cumsum([0, *map(len, side)])[found.pairs.images]
        for places, side in ((left, preds), (right, target))
    )
    return *areas, left[shared > 0], right[shared > 0], shared[shared > 0]


def expected_by_image(preds, target):
    shared = torch.block_diag(*(torch.from_numpy(common_pixels(*pair)) for pair in zip(preds, target, strict=True)))
    areas = [np.concatenate([each.sum((1, 2)) for each in side]) for side in (preds, target)]
    return *areas, *shared.numpy().nonzero(), shared.numpy()[shared > 0]


@pytest.mark.parametrize("shape", [(3, 3, 1, 1), (4, 9, 7, 9), (17, 3, 8, 8), (5, 4, 65, 63), (4, 3, 130, 160)])
def test_equals_counting_pixels(place, shape):
    rng = np.random.default_rng(0)
    first, second = blobs(rng, shape[0], *shape[2:]), blobs(rng, shape[1], *shape[2:])
    expected = plain_iou(first, second)
    np.testing.assert_equal(overlaps(place, first, second), expected)
    np.testing.assert_array_equal(
        overlaps(place, first[-3:], second[:3], aligned=True), expected[-3:, :3].diagonal().copy(), strict=True
    )


def test_masks_large_enough_for_threads_and_blocks(place):
    if place.backend == "triton" and place.device == "cpu":
        pytest.skip("too large for the simulator")
    small = blobs(np.random.default_rng(0), 9, 41, 50)
    large = small.repeat(25, 1).repeat(21, 2)
    np.testing.assert_equal(overlaps(place, large[:4], large[4:]), plain_iou(small[:4], small[4:]))


@pytest.mark.parametrize("dtype", ["uint8", "int64", "bfloat16", "float16", "float32"])
def test_dtypes_and_views(place, dtype):
    plain = blobs(np.random.default_rng(0), 6, 20, 30)
    given = torch.from_numpy(plain * {"uint8": 255, "int64": 1 << 40}.get(dtype, 1)).to(getattr(torch, dtype))
    first, second = given[::2, None, 1:, :-3], given.mT.contiguous().mT[:, 1:, :-3]
    np.testing.assert_equal(overlaps(place, first, second), plain_iou(plain[::2, 1:, :-3], plain[:, 1:, :-3]))


@pytest.mark.parametrize(("dtype", "values"), [("uint8", (1, 255)), ("int64", (-3, 7))])
@pytest.mark.parametrize("places", [(5, 6), (0, 69 * 70), (69 * 70, 0)])
def test_a_mask_of_integers_holds_one_value_besides_0(place, dtype, values, places, monkeypatch):
    monkeypatch.setattr("torch_iou.kernels.portable.masks.blocks", lambda shape, _: blocks(shape, 700))
    given = np.zeros((3, 70, 70), dtype)
    given[0, 1:], given[2, :9] = values
    given[1].flat[list(places)] = values
    assert (by_image(place, [given], [given[:1]])[0] < 0).tolist() == [False, True, False]
    if place.device == "cpu":
        with pytest.raises(ValueError, match=r"masks2\[1\] holds .* several integers"):
            overlaps(place, given[::2], given)
    else:
        assert np.isnan(overlaps(place, given[::2], given)).tolist() == [[False, True, False]] * 2


def test_threads_share_out_many_small_masks():
    small = blobs(np.random.default_rng(0), 7, 28, 28)
    picks = np.random.default_rng(1).integers(7, size=6000)
    found = mask_iou(small[picks[:200]], small[picks], backend="numba")
    np.testing.assert_equal(found, plain_iou(small, small)[picks[:200]][:, picks])


def test_no_masks(place):
    assert overlaps(place, torch.zeros(0, 1, 28, 28), torch.ones(2, 4, 4)).shape == (0, 2)
    assert overlaps(place, torch.ones(2, 4, 4), []).shape == (2, 0)
    assert overlaps(place, [], [], aligned=True).shape == (0,)
    assert overlaps(place, torch.ones(1, 0, 4), torch.ones(2, 0, 4)).tolist() == [[0, 0]]


def test_arrays_give_an_array_and_transforms_work():
    plain = blobs(np.random.default_rng(0), 4, 6, 7)
    tensor, expected = torch.from_numpy(plain), plain_iou(plain, plain)
    np.testing.assert_array_equal(mask_iou(plain, plain.tolist()), expected, strict=True)
    assert type(mask_iou(tv_tensors.Mask(tensor), plain)) is torch.Tensor
    batch = torch.stack([tensor, tensor * 0.5])
    found = torch.vmap(mask_iou)(batch, batch)
    np.testing.assert_equal(found[0].numpy(), expected)
    assert found[1, 1].isnan().all()
    soft = torch.stack([tensor * 255, tensor * torch.arange(7)]).byte()
    assert torch.vmap(mask_iou)(soft, soft)[:, 1, 1].isnan().tolist() == [False, True]


@pytest.mark.slow
def test_it_compiles():
    tensor = torch.from_numpy(blobs(np.random.default_rng(0), 4, 6, 7))
    compiled = torch.compile(mask_iou, fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(tensor, tensor.flip(0), aligned=True), mask_iou(tensor, tensor.flip(0), aligned=True))


@pytest.mark.parametrize(
    ("second", "options", "message"),
    [
        (torch.ones(4, 5), {}, r"masks2 must have shape \[N, H, W\]"),
        (torch.ones(2, 3, 4, 5), {}, r"\[N, 1, H, W\], not \[2, 3, 4, 5\]"),
        (torch.ones(2, 5, 4), {}, "of one size"),
        (torch.ones(3, 4, 5), {"aligned": True}, "mask i"),
        (torch.tensor([1, 0.7])[:, None, None].expand(2, 4, 5), {}, r"masks2\[1\] holds floats .* masks2 > 0.5"),
        (torch.full((1, 4, 5), math.nan), {}, "other than 0 and 1"),
        (torch.ones(1, 1, 1).expand(1, 40_000, 40_000), {}, "the limit is 1,000,000,000"),
    ],
)
def test_refusals(place, second, options, message):
    with pytest.raises(ValueError, match=message):
        overlaps(place, torch.ones(2, 4, 5), second, **options)


def test_dense_and_listed_images_mix(place):
    rng, counts = np.random.default_rng(0), [(5, 4), (0, 3), (3, 0), (0, 0), (4, 6), (3, 3)]
    preds, target = ([blobs(rng, each[side], 9 + at, 14) for at, each in enumerate(counts)] for side in (0, 1))
    listed = [[list(map(uncompressed, image)) for image in side] for side in (preds, target)]
    expected = expected_by_image(preds, target)
    for sides in ((preds, target), (preds, listed[1]), (listed[0][:5] + preds[5:], target[:4] + listed[1][4:]), listed):
        np.testing.assert_equal(by_image(place, *sides), expected)
    np.testing.assert_equal(by_image(place, [], []), [[]] * 5)


@pytest.mark.parametrize(
    ("dtype", "threshold"), [("float32", 0.3), ("float32", -1), ("bfloat16", 0.3), ("float64", 0.3)]
)
def test_thresholds(place, dtype, threshold):
    rng = np.random.default_rng(0)
    scores = torch.from_numpy(rng.choice([-2, 0.3, 0.31, math.inf], (3, 1, 9, 11))).to(getattr(torch, dtype))
    target = blobs(rng, 4, 9, 11)
    found = by_image(place, [scores], [target], threshold=threshold)
    np.testing.assert_equal(found, expected_by_image([(scores[:, 0] > threshold).numpy()], [target]))
    scores[1, 0, 8, 10] = math.nan
    assert (by_image(place, [scores], [target], threshold=threshold)[0] < 0).tolist() == [False, True, False]


def test_polygons_take_their_size_from_dense_masks(place):
    full, none = np.ones((1, 3, 2), bool), np.ones((0, 1, 3, 2), bool)
    np.testing.assert_equal(by_image(place, [full, none], [[TRIANGLE]] * 2), ([6], [5, 5], [0], [0], [5]))


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        (np.ones((1, 5, 4), bool), {}, r"preds\[1\] and target\[1\] are of different sizes: \[4, 6\] and \[5, 4\]"),
        ([RLE], {}, r"Mask 0 of target\[1\] has size \[4, 5\], but .* \[4, 6\]"),
        ([TRIANGLE], {"sizes": [None, (8, 12)]}, r"different sizes: \[4, 6\] and \[8, 12\]"),
        ([], {"threshold": 0.5}, r"needs float masks, but those of preds\[1\] are uint8"),
        (np.ones((4, 6), bool), {}, r"masks of target\[1\] must have shape"),
    ],
)
def test_refusals_name_the_image(place, target, options, message):
    with pytest.raises(ValueError, match=message):
        by_image(place, [[], np.ones((1, 4, 6), np.uint8)], [[], target], **options)


def random_polygons(rng, height, width):
    """Tangled, partly outside, and often on the steps where rounding decides."""
    step, rings = rng.choice([1e-9, 0.1, 0.5, 1, 4]), []
    for _ in range(rng.integers(1, 4)):
        points = np.round(rng.uniform(-0.3, 1.3, (rng.integers(3, 10), 2)) * [width, height] / step) * step
        points[rng.integers(len(points))] = points[0] * rng.choice([1, 1, 1, 30])
        rings.append(points.reshape(-1).tolist())
    return rings


def painted(host, listed, size):
    runs, places = (side := coco_masks.CocoMasks(host, [listed], str)).read(np.array([size]))
    canvas = host.kernels.paint_runs(runs, places, *size)
    assert len(canvas) == side.starts[-1] and runs.areas[places].tolist() == canvas.sum((1, 2)).tolist()
    return canvas


@pytest.mark.parametrize("size", [(1, 7), (6, 1), (13, 17), (90, 40), (30, 200)])
def test_polygons_are_drawn_as_pycocotools_draws_them(host, coco, size):
    rng = np.random.default_rng(size)
    polygons = [random_polygons(rng, *size) for _ in range(int(os.environ.get("FUZZ_ROUNDS", 150)))]
    expected = [coco.decode(coco.merge(coco.frPyObjects(rings, *size))) for rings in polygons]
    np.testing.assert_equal(painted(host, polygons, size), np.array(expected, bool))


def test_every_encoding_gives_the_same_overlaps(host, coco, monkeypatch):
    monkeypatch.setattr("torch_iou.core.detection.coco_overlaps._MASKS_AT_ONCE", 30)
    monkeypatch.setattr(coco_masks, "MAX_POLYGON_COLUMNS", 2500)  # so that blocks must split
    rng, sizes = np.random.default_rng(0), [(40, 50), (7, 300), (300, 40), (2, 3), (33, 31), (60, 60)]

    def image(size):
        dense = blobs(rng, 6, *size)
        rles = coco.encode(np.asfortranarray(dense.transpose(1, 2, 0), np.uint8))
        rings = [[np.reshape(ring, (-1, 2)) for ring in random_polygons(rng, *size)[:1]]]
        listed = [*rles[:3], Rle(np.array(size), rles[3]["counts"].decode()), *map(uncompressed, dense[4:]), *rings]
        order = rng.permutation(7)
        return [listed[index] for index in order], np.concatenate([dense, painted(host, rings, size)])[order]

    (preds, dense_preds), (target, dense_target) = (zip(*map(image, sizes), strict=True) for _ in range(2))
    expected = expected_by_image(dense_preds, dense_target)
    np.testing.assert_equal(tuple(coco_overlaps(host, preds, target)), expected)
    labels = rng.integers(2, size=42), rng.integers(2, size=42)
    alike = labels[0][expected[2]] == labels[1][expected[3]]
    found = coco_overlaps(host, preds, target, labels=labels, sizes=sizes)
    np.testing.assert_equal(found[2:], [part[alike] for part in expected[2:]])


def test_the_largest_masks_stay_in_runs(host, coco):
    size, pixels = [25_000, 40_000], 10**9
    halves = [{"size": size, "counts": counts} for counts in ([0, pixels], [pixels // 2, 0, 0, pixels // 2])]
    found = coco_overlaps(host, [coco.frPyObjects(halves, *size)], [[halves[1], [[0, 0, 4e4, 0, 4e4, 1e7, 0, 1e7]]]])
    assert overlap_ratios(found).tolist() == [0.5, 1, 1, 0.5]


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (RLE | {"counts": [3, 7, 9]}, r"does not add up: its counts cover 19 pixels, but its size \[4, 5\] has 20"),
        (RLE | {"counts": "37;"}, "cover 21 pixels"),
        (RLE | {"counts": ""}, "cover 0 pixels"),
        (RLE | {"counts": [30, -10]}, "damaged"),
        (RLE | {"counts": [2**62] * 4 + [20]}, "damaged"),
        (RLE | {"counts": "37Z"}, "damaged"),
        (RLE | {"counts": "3 7:"}, "damaged"),
        (RLE | {"counts": "3é7:"}, "damaged"),
        (RLE | {"counts": "dPPPPPP0"}, "damaged"),
        (RLE | {"counts": [3.5, 6.5, 10]}, "whole numbers"),
        (RLE | {"counts": None}, "whole numbers"),
        (RLE | {"size": [5, 4]}, r"has size \[5, 4\], but .* \[4, 5\]"),
        (RLE | {"size": [40_000, 40_000]}, "at most 1,000,000,000 pixels"),
        (RLE | {"size": [2**62, 4]}, "impossible one"),
        (RLE | {"size": [20]}, "impossible one"),
        ({"counts": [20]}, "no size"),
        (np.ones((4, 5)), r"one \[N, H, W\] array"),
        (TRIANGLE[0], "list of polygons"),
        ([], "no polygon"),
        ([*TRIANGLE, [0, 0, 3, 3]], "polygon of 4 numbers.* at least 3 points"),
        ([[0, 0, 4, 0, 0, 4, 1]], "polygon of 7 numbers"),
        ([[0, 0, 4, 0, 0, math.nan]], "not finite"),
        ([[0, 0, 4, 0, 0, 1e8]], "limit of 10,000,000"),
        ([[0.1, 0.1, 0.9, 0.1, 0.5, 0.9]], "polygons are in pixels"),
        ([[2.0] * 200_002], "the limit is 100,000"),
    ],
)
def test_bad_masks_are_named(host, mask, message):
    with pytest.raises(ValueError, match=f"Mask 1 of b.jpg in preds .*{message}"):
        coco_overlaps(host, [[RLE], [RLE, mask]], [[], [RLE]], name=lambda side, image: f"{'ab'[image]}.jpg in {side}")


def test_polygons_need_a_sound_size_and_a_bounded_length(host):
    with pytest.raises(ValueError, match=r"Mask 0 of target\[0\] .* needs its image's size"):
        coco_overlaps(host, [[]], [[TRIANGLE]])
    with pytest.raises(ValueError, match=r"target\[0\] has size \[4.5, 9.0\]"):
        coco_overlaps(host, [[]], [[TRIANGLE]], sizes=[(4.5, 9)])
    with pytest.raises(ValueError, match=r"target\[1\] pass 20,000,000 columns .* limit is 10,000,000"):
        coco_overlaps(host, [[], []], [[TRIANGLE], [[[0, 0, 1e6, 5] * 10]]], sizes=[(9, 10**6)] * 2)


def test_fuzzed_masks_are_refused_or_read_alike():
    rng, oddities = random.Random(0), [None, -1, 0, 1, 2.5, 2**31, 10**30, 1e7, math.inf, "7", b"7", [], [1], {}, True]
    sound = [{"size": [9, 8], "counts": "4320N2j1"}, {"size": [9, 8], "counts": [4, 3, 65]}, [[1, 1, 7, 2, 3, 8.5]] * 2]

    def mutated(value):
        if not isinstance(value, dict | list | str) or not value or rng.random() < 0.1:
            return rng.choice(oddities)
        if isinstance(value, dict):
            return value | {(key := rng.choice(list(value))): mutated(value[key])}
        at = rng.randrange(len(value))
        new = chr(rng.randrange(40, 120)) if isinstance(value, str) else [mutated(value[at])]
        return value[:at] + new * rng.choice([0, 1, 1, 1, 2, 9]) + value[at + 1 :]

    def outcome(backend, mask):
        try:
            return [part.tolist() for part in coco_overlaps(array_workspace(backend), [[mask]], [sound[1:]])]
        except ValueError as error:
            assert "preds[0]" in str(error)
            return str(error)

    kinds = set()
    for _ in range(int(os.environ.get("FUZZ_ROUNDS", 300))):
        mask = mutated(copy.deepcopy(rng.choice(sound)))
        found = outcome("numpy", mask)
        assert found == outcome("numba", mask), mask
        kinds.add(type(found))
    assert kinds == {list, str}


def test_outlines_are_the_edges_between_pixels(host):
    dense = blobs(np.random.default_rng(0), 6, 9, 12)
    touching = {"size": [9, 12], "counts": [3, 2, 0, 2, 101]}
    *outlines, joined = mask_outlines(host, [*map(uncompressed, dense), touching])
    assert len(joined) == 5 and np.isnan(joined[-1]).all()
    for mask, points in zip(dense, outlines, strict=True):
        level, upright = np.zeros((10, 12), int), np.zeros((9, 13), int)
        rings = [ring[:-1].astype(int) for ring in np.split(points, np.flatnonzero(np.isnan(points[:, 0])) + 1)]
        for edge in (edge for ring in rings for edge in zip(ring, np.roll(ring, 1, 0), strict=True)):
            (x1, y1), (x2, y2) = np.sort(edge, 0)
            level[y1, x1:x2] += 1
            upright[y1:y2, x1 : x1 + 1] += 1
        np.testing.assert_equal(level, np.diff(mask, axis=0, prepend=False, append=False))
        np.testing.assert_equal(upright, np.diff(mask, axis=1, prepend=False, append=False))


@needs_shared
def test_real_coco_masks(host):
    dataset, results, expected = (
        json.loads((DATA / "coco-segm-100" / f"{name}.json").read_text()) for name in ("target", "pred", "expected")
    )
    rows = [
        [[row for row in side if row["image_id"] == image["id"]] for image in dataset["images"]]
        for side in (results, dataset["annotations"])
    ]
    preds, target = ([row for image in side for row in image] for side in rows)
    found = coco_overlaps(
        host,
        *([[row["segmentation"] for row in image] for image in side] for side in rows),
        sizes=[(image["height"], image["width"]) for image in dataset["images"]],
        labels=tuple(np.array([row["category_id"] for row in side]) for side in (preds, target)),
    )
    pixels = dict(zip((row["id"] for row in dataset["annotations"]), expected["target_rasters"]["pixels"], strict=True))
    assert found.target_areas.tolist() == [pixels[row["id"]] for row in target]
    ratios, case = overlap_ratios(found, np.array([row["iscrowd"] for row in target])), expected["cases"][0]
    assert (len(ratios), ratios.sum()) == (case["pairs_overlapping"], pytest.approx(case["iou_sum"], abs=1e-9))


def test_polygons_must_fit_a_size_that_only_the_predictions_give(place):
    wide, small = [[0, 0, 90, 0, 90, 4]], np.ones((1, 4, 5), bool)
    for preds in (small, [RLE]):
        with pytest.raises(ValueError, match=r"Mask 1 of target\[0\] .* far outside \[4, 5\]"):
            by_image(place, [preds], [[TRIANGLE, wide]])
        assert len(by_image(place, [preds], [[TRIANGLE, wide]], sizes=[(4, 5)])[1]) == 2
        assert len(by_image(place, [preds], [[RLE, wide]])[1]) == 2


def test_normalised_polygons_may_spill(host):
    with pytest.raises(ValueError, match="looks normalised"):
        coco_overlaps(host, [[]], [[[[0, 0, 1.01, 0, 0.5, 0.5]]]], sizes=[(40, 50)])
