"""`box_iou` on rotated boxes, and their overlaps by image."""

import math
import warnings

import numpy as np
import pytest
import torch
from torchvision import ops, tv_tensors

from torch_iou import box_iou
from torch_iou.core.detection import rotated
from torch_iou.core.detection.shape_overlaps import overlap_ratios
from torch_iou.core.workspace import array_workspace
from torch_iou.kernels.arrays import Rows, starts_of

from .support.shapes import corners, quads, rectangles, shapely_areas, shapely_iou
from .test_box_overlaps import TRANSFORMS, Overlaps

BOWTIE, SQUARE = [0.0, 0, 4, 4, 4, 0, 0, 4], [0.0, 0, 4, 0, 4, 4, 0, 4]


def overlaps(place, first, second, box_format, **options):
    sides = place.put([torch.as_tensor(first), torch.as_tensor(second)])
    return box_iou(*sides, box_format=box_format, backend=place.backend, **options).cpu().numpy()


def hard_pairs(name, rng, count=150):
    first = rectangles(rng, count)
    first[::3, 4] = rng.integers(-4, 5, len(first[::3])) * math.pi / 2
    if "thin" in name:
        first[:, 2:4] = first[:, 2:4] * [1, 0] + [20, 0.01]
    second = first.copy()
    along = np.column_stack([np.cos(first[:, 4]), np.sin(first[:, 4])]) * first[:, [2]]
    if "nearly" in name:
        second += rng.normal(size=first.shape) * 10.0 ** rng.integers(-14, -2, (count, 1)) * [1, 1, 1, 0.1, 1]
    elif name == "touching":
        second[:, :2] += along
    elif name == "sliding":
        second[:, :2] += along * rng.random((count, 1))
    elif name == "nested":
        second[:, 2:] = np.column_stack([first[:, 2:4].min(1, keepdims=True) * [0.6, 0.3], rng.random(count)])
    elif name == "turned":
        second[:, 2:] = first[:, [3, 2, 4]] + [0, 0, math.pi / 2]
    elif name == "thin, crossing":
        second[:, 4] += rng.random(count) ** 4
    return first, second


EXACT = {"identical": 1, "thin, identical": 1, "touching": 0, "turned": 1}


@pytest.mark.parametrize("name", [*EXACT, "nearly", "thin, nearly", "sliding", "nested", "thin, crossing"])
def test_hard_pairs_equal_shapely(place, name):
    sides = hard_pairs(name, np.random.default_rng(0))
    expected = shapely_iou(*map(corners, sides))
    for box_format, (first, second) in {"obb": sides, "xyxyxyxy": map(corners, sides)}.items():
        found = overlaps(place, first, second, box_format, aligned=True)
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9)
        assert ((found >= 0) & (found <= 1)).all()
        if "identical" in name:
            assert (found == 1).all()
            assert (overlaps(place, *[first.astype("float32")] * 2, box_format, aligned=True) == 1).all()
        elif name in EXACT:
            np.testing.assert_allclose(found, EXACT[name], rtol=0, atol=1e-12)


@pytest.mark.parametrize(("rows", "columns", "extent"), [(1, 1, 1), (70, 3, 100), (2, 1030, 400), (33, 18, 60)])
def test_all_pairs_equal_shapely(place, rows, columns, extent):
    rng = np.random.default_rng(rows)
    for box_format, make, outline in (("obb", rectangles, corners), ("xyxyxyxy", quads, np.array)):
        first, second = make(rng, rows, extent), make(rng, columns, extent)
        expected = shapely_iou(outline(first)[:, None], outline(second))
        np.testing.assert_allclose(overlaps(place, first, second, box_format), expected, rtol=0, atol=1e-9)
        narrow = overlaps(place, first.astype("float32"), second.astype("float32"), box_format)
        np.testing.assert_allclose(narrow, expected, rtol=0, atol=1e-5)
        assert narrow.dtype == np.float32 and expected.any()


def test_quadrilaterals_on_a_grid_share_corners_and_edges(place):
    shapely = pytest.importorskip("shapely")
    shapes = np.random.default_rng(0).integers(4, size=(150, 8)).astype(float)
    shapes = shapes[shapely.is_valid(shapely.polygons(shapes.reshape(-1, 4, 2)))]  # with triangles among them
    expected = shapely_iou(shapes[:, None], shapes)
    for offset in (0, 5e7):
        np.testing.assert_allclose(overlaps(place, *[shapes + offset] * 2, "xyxyxyxy"), expected, rtol=0, atol=1e-9)


def in_every_format(obb):
    pytest.importorskip("torchvision", "0.23", "older ones have no rotated formats")
    centred = torch.from_numpy(obb * [1, 1, 1, 1, -180 / math.pi])
    return {"obb": obb, "cxcywhr": centred} | {
        name: ops.box_convert(centred, "cxcywhr", name) for name in ("xywhr", "xyxyxyxy")
    }


def test_formats_mix_and_batches_broadcast(place):
    rng = np.random.default_rng(1)
    first, second = rectangles(rng, 30, 40), rectangles(rng, 15, 40)
    expected = shapely_iou(corners(first).reshape(2, 3, 5, 1, 8), corners(second).reshape(3, 1, 5, 8))
    for format1, a in in_every_format(first).items():
        np.testing.assert_allclose(rotated.as_corners(np.asarray(a), format1), corners(first), atol=1e-9)
        for format2, b in in_every_format(second).items():
            sides = a.reshape(2, 3, 5, -1), b.reshape(3, 5, -1)
            np.testing.assert_allclose(overlaps(place, *sides, (format1, format2)), expected, atol=1e-9)
            aligned = overlaps(place, *sides, [format1, format2], aligned=True)
            np.testing.assert_allclose(aligned, expected.diagonal(0, -2, -1), atol=1e-9)


@pytest.mark.parametrize(
    ("first", "second", "formats", "expected"),
    [
        ([0, 0, 4, 2], [2, 2, 4, 4, 0], ("xyxy", "obb"), 0.5),
        ([2, 1, 4, 2], SQUARE, ("cxcywh", "xyxyxyxy"), 0.5),
        ([0, 0, 4, 2], [2, 2, 4, 4], ("xywh", "cxcywh"), 0.5),
        ([0, 4, 4, 2, 90], [0, 0, 2, 4], ("xywhr", "xywh"), 1),
        ([2, 2, -4, -4, 0], [2, 2, 4, 4, 0], "obb", 0),
        ([2, 2, 0, 0, 0], [2, 2, 0, 0, 0], "obb", 0),
        ([0, 0, 1, 1, 3, 3, 2, 2], SQUARE, "xyxyxyxy", 0),
    ],
)
def test_exact_answers(place, first, second, formats, expected):
    for dtype in (torch.float16, torch.int32):
        assert overlaps(place, torch.tensor([first]).to(dtype), torch.tensor([second]).to(dtype), formats) == expected


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_nan_stays_in_its_own_row_and_column(place, bad):
    for box_format, make in (("obb", rectangles), ("xyxyxyxy", quads)):
        shapes = make(np.random.default_rng(0), 9, extent=300)
        width = shapes.shape[1]
        shapes[range(width), range(width)] = bad
        sound = np.arange(9) >= width
        assert (np.isnan(overlaps(place, shapes, shapes, box_format)) != sound[:, None] & sound).all()


def test_no_boxes(place):
    assert overlaps(place, [], [SQUARE], ("obb", "xyxyxyxy")).shape == (0, 1)
    assert overlaps(place, np.ones((3, 2, 5)), np.ones((3, 0, 5)), "obb").shape == (3, 2, 0)
    assert overlaps(place, [], [], "obb", aligned=True).shape == (0,)


def test_bounding_boxes_bring_their_format():
    sides = in_every_format(rectangles(np.random.default_rng(0), 4, 20))
    first, second = (
        tv_tensors.BoundingBoxes(sides[name], format=name.upper(), canvas_size=(9, 9)) for name in ("xywhr", "xyxyxyxy")
    )
    expected = torch.from_numpy(box_iou(sides["obb"], sides["obb"], box_format="obb"))
    torch.testing.assert_close(box_iou(first, second), expected)
    torch.testing.assert_close(box_iou(first.requires_grad_(), second), expected)


@pytest.mark.parametrize("gradients", [False, True])
@pytest.mark.parametrize(
    ("first", "options", "message"),
    [
        ([[SQUARE, SQUARE], [SQUARE, BOWTIE]], {}, r"boxes1\[1, 1\] .* crosses itself: \(0, 0\), \(4, 4\)"),
        ([BOWTIE[2:] + BOWTIE[:2]], {}, "crosses itself"),
        ([SQUARE], {"kind": "giou"}, "only defined for upright"),
        ([[1.0] * 5], {}, r"\[..., 8\] for box_format='xyxyxyxy'"),
        ([[[0.0, 0]] * 4], {}, "Join the corners"),
    ],
)
def test_refusals(place, first, options, message, gradients):
    with pytest.raises(ValueError, match=message):
        overlaps(place, torch.tensor(first, requires_grad=gradients), [SQUARE], "xyxyxyxy", **options)


@pytest.mark.parametrize("box_format", ["obb", "xywhr", "xyxyxyxy"])
def test_gradients_equal_finite_differences(box_format):
    obb = rectangles(np.random.default_rng(0), 8, 30)
    obb[:4, 4] = 0, 0, math.pi / 2, 0  # level edges, and parallel ones
    shapes = torch.as_tensor(in_every_format(obb)[box_format])
    sides = shapes[::2].clone().requires_grad_(), shapes[1::2].clone().requires_grad_()
    measure = Overlaps(box_format=box_format)
    torch.testing.assert_close(measure(*sides), measure(shapes[::2], shapes[1::2]))
    assert torch.autograd.gradcheck(measure, sides, fast_mode=True)
    awkward = torch.cat([shapes, shapes * 0]).float().requires_grad_()
    assert torch.autograd.grad(measure(awkward, awkward).sum(), awkward)[0].isfinite().all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("transform", "box_format"), [*((name, "obb") for name in TRANSFORMS), ("vmap", "xyxyxyxy"), ("trace", "xyxyxyxy")]
)
def test_transforms_follow_new_boxes_in_silence(transform, box_format):
    rng, make = np.random.default_rng(0), rectangles if box_format == "obb" else quads

    def sides(size):
        return tuple(torch.from_numpy(make(rng, 2 * size, 40)).reshape(2, size, -1) for _ in range(2))

    module = Overlaps(box_format=box_format)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        transformed, new = TRANSFORMS[transform](module, sides(6)), sides(9)
        torch.testing.assert_close(transformed(*new), module(*new))
    assert [str(each.message) for each in caught if each.category not in (DeprecationWarning, FutureWarning)] == []
    if box_format == "xyxyxyxy":
        new[0][1, 2] = torch.tensor(BOWTIE)
        assert transformed(*new).isnan().all(2).nonzero().tolist() == [[1, 2]]


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_overlaps_by_image(backend, monkeypatch):
    monkeypatch.setattr(rotated, "_SHAPES_AT_ONCE", 40)
    monkeypatch.setattr(rotated, "_PAIRS_AT_ONCE", 50)
    rng, host = np.random.default_rng(0), array_workspace(backend)
    preds = Rows(starts_of([20, 0, 5, 30, 0]), {"boxes": rectangles(rng, 55)})
    target = Rows(starts_of([18, 3, 0, 9, 0]), {"boxes": quads(rng, 30)})
    *areas, shared = shapely_areas(corners(preds.columns["boxes"])[:, None], target.columns["boxes"])
    shared *= preds.images[:, None] == target.images
    labels, crowd = (rng.integers(3, size=55), rng.integers(3, size=30)), rng.random(30) < 0.3
    for given, expected in ((None, shared), (labels, shared * (labels[0][:, None] == labels[1]))):
        found = rotated.rotated_overlaps(host, preds, target, ("obb", "xyxyxyxy"), labels=given)
        np.testing.assert_equal((found.preds, found.targets), expected.nonzero())
        np.testing.assert_allclose(np.concatenate(found[:2]), np.concatenate(areas, None))
        ratios = shared / np.where(crowd, areas[0], areas[0] + areas[1] - shared)
        np.testing.assert_allclose(overlap_ratios(found, crowd), ratios[expected > 0], atol=1e-9)

    preds.columns["boxes"][0, 2] = math.inf
    found = rotated.rotated_overlaps(host, preds, target, ("obb", "xyxyxyxy"))
    assert math.isnan(found.pred_areas[0]) and 0 not in found.preds
    target.columns["boxes"][23] = BOWTIE
    with pytest.raises(ValueError, match=r"Box 2 of target\[3\] is a quadrilateral that crosses itself"):
        rotated.rotated_overlaps(host, preds, target, ("obb", "xyxyxyxy"))
    nothing = Rows(starts_of([]), {"boxes": np.empty((0, 4))})
    assert [len(part) for part in rotated.rotated_overlaps(host, nothing, nothing, ("obb", "obb"))] == [0] * 5
