"""`box_iou`."""

import math
import warnings

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torchvision import ops, tv_tensors

from torch_iou import box_iou

KINDS = {
    "iou": ops.box_iou,
    "giou": ops.generalized_box_iou,
    "diou": ops.distance_box_iou,
    "ciou": ops.complete_box_iou,
}


def boxes(*shape, seed=0):
    values = torch.rand(*shape, 4, generator=torch.Generator().manual_seed(seed), dtype=torch.float64) * 50 + 1
    return torch.cat([values[..., :2], values[..., :2] + values[..., 2:]], -1)


def overlaps(place, *sides, **options):
    return box_iou(*place.put(sides), backend=place.backend, **options).cpu()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sizes", [(1, 1), (67, 3), (3, 1030), (33, 130)])
def test_equals_torchvision(place, kind, sizes):
    first, second = boxes(sizes[0]), boxes(sizes[1], seed=1)
    expected = KINDS[kind](first, second)
    torch.testing.assert_close(overlaps(place, first, second, kind=kind), expected, atol=1e-6, rtol=0)
    torch.testing.assert_close(overlaps(place, first.float(), second.float(), kind=kind), expected.float())


@pytest.mark.parametrize("box_format", ["xyxy", "xywh", "cxcywh"])
def test_formats_batches_and_aligned_rows(place, box_format):
    first, second = boxes(2, 3, 21), boxes(3, 21, seed=1)
    expected = torch.stack([torch.stack(list(map(ops.generalized_box_iou, part, second))) for part in first])
    sides = [ops.box_convert(side, "xyxy", box_format) for side in (first, second)]
    torch.testing.assert_close(overlaps(place, *sides, box_format=box_format, kind="giou"), expected)
    aligned = overlaps(place, *sides, box_format=box_format, kind="giou", aligned=True)
    torch.testing.assert_close(aligned, expected.diagonal(0, -2, -1))


@pytest.mark.parametrize("size", [1, 5, 1500])
def test_aligned_views(place, size):
    first, second = boxes(2 * size)[::2], boxes(size, seed=1).T.contiguous().T
    torch.testing.assert_close(overlaps(place, first, second, aligned=True), ops.box_iou(first, second).diagonal())


@pytest.mark.parametrize(
    ("first", "second", "dtype", "expected"),
    [
        ([3, 3, 3, 3], [3, 3, 3, 3], "float32", 0),
        ([4, 0, 0, 4], [0, 0, 4, 4], "float32", 0),
        ([4, 4, 0, 0], [0, 0, 4, 4], "float32", 0),
        ([0.1, 0.2, 0.7, 0.9], [0.1, 0.2, 0.7, 0.9], "float32", 1),
        ([0, 0, 2**-14, 2**-14], [0, 0, 2**-14, 2**-15], "float32", 0.5),
        ([0, 0, 512, 512], [0, 0, 512, 256], "float16", 0.5),
        ([1, 1, 512, 512], [1, 1, 512, 512], "bfloat16", 1),
        ([0, 0, 60000, 60000], [0, 0, 60000, 30000], "int32", 0.5),
        ([0, 0, 10, 10], [20, 20, 30, 30], "uint8", 0),
        ([5e7, 0, 5e7 + 3, 1], [5e7 + 1, 0, 5e7 + 4, 1], "float64", 0.5),
    ],
)
def test_exact_answers(place, first, second, dtype, expected):
    result = overlaps(place, *(torch.tensor([box], dtype=getattr(torch, dtype)) for box in (first, second)))
    assert result.item() == expected
    assert result.dtype == (torch.float64 if dtype == "float64" else torch.float32)


@pytest.mark.parametrize("kind", KINDS)
def test_nan_stays_in_its_own_row_and_column(place, kind):
    sides = boxes(5)
    sides[range(4), range(4)] = math.nan
    assert (~overlaps(place, sides, sides, kind=kind).isnan()).nonzero().tolist() == [[4, 4]]


def test_no_boxes(place):
    assert overlaps(place, boxes(0), boxes(2)).shape == (0, 2)
    assert overlaps(place, boxes(3, 2), boxes(3, 0)).shape == (3, 2, 0)
    assert overlaps(place, boxes(0), boxes(0), aligned=True).shape == (0,)


def test_arrays_give_an_array_and_bounding_boxes_bring_their_format():
    result = box_iou(
        [[0.653302, 0.643799, 0.693396, 0.712402]],
        np.array([[0.658956, 0.658806, 0.682088, 0.673066]]),
        box_format="cxcywh",
    )
    assert isinstance(result, np.ndarray)
    assert result.item() == pytest.approx(0.929376, abs=1e-6)
    centred = tv_tensors.BoundingBoxes([[2.0, 2, 4, 4]], format="CXCYWH", canvas_size=(9, 9))
    result = box_iou(centred, torch.tensor([[0.0, 0, 4, 2]]))
    assert (type(result), result.item()) == (torch.Tensor, 0.5)


@pytest.mark.parametrize("kind", KINDS)
def test_gradients_equal_torchvision(place, kind):
    first, second = place.put([boxes(5), boxes(7, seed=1)])
    first.requires_grad_()
    (ours,) = torch.autograd.grad(box_iou(first, second, kind=kind, backend=place.backend).sum(), first)
    torch.testing.assert_close(ours, torch.autograd.grad(KINDS[kind](first, second).sum(), first)[0])
    point = torch.ones(1, 4, requires_grad=True)
    assert torch.autograd.grad(box_iou(point, point, kind=kind).sum(), point)[0].isfinite().all()


@pytest.mark.parametrize(
    ("first", "options", "message"),
    [
        (torch.zeros(2, 5), {}, r"\[..., 4\]"),
        (torch.zeros(4), {}, "aligned=True"),
        (torch.zeros(3, 4), {"aligned": True}, "row i"),
        (torch.zeros(3, 2, 4), {}, "broadcast"),
        (torch.zeros(2, 4), {"box_format": "yolo"}, "cxcywh"),
        (torch.zeros(2, 4), {"kind": "dice"}, "giou"),
    ],
)
def test_refusals(first, options, message):
    with pytest.raises(ValueError, match=message):
        box_iou(first, torch.zeros(2, 2, 4), **options)


class Overlaps(torch.nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.options = options

    def forward(self, first, second):
        return box_iou(first, second, **self.options)


def _exported(module, example):
    size = torch.export.Dim("size")
    return torch.export.export(module, example, dynamic_shapes=[{1: size}, {1: size}]).module()


TRANSFORMS = {
    "vmap": lambda module, _: torch.vmap(module),
    "export": _exported,
    "trace": torch.jit.trace,
    "make_fx": lambda module, example: make_fx(module, tracing_mode="symbolic")(*example),
    "compile": lambda module, _: torch.compile(module, fullgraph=True, backend="aot_eager"),
}


@pytest.mark.parametrize("options", [{}, {"aligned": True, "kind": "ciou", "box_format": "xywh"}])
@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.slow
def test_transforms_follow_new_boxes_in_silence(transform, options):
    module, example = Overlaps(**options), (boxes(2, 5).float(), boxes(2, 5, seed=1).float())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        transformed = TRANSFORMS[transform](module, example)
        for size in (5, 9):
            sides = boxes(2, size, seed=2).float(), boxes(2, size, seed=3).float()
            torch.testing.assert_close(transformed(*sides), module(*sides))
    about_torch = DeprecationWarning, FutureWarning
    assert [str(each.message) for each in caught if not issubclass(each.category, about_torch)] == []


def test_forward_mode_gradients():
    first, second, direction = boxes(3), boxes(4, seed=1), boxes(3, seed=2)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(first, direction)
        ours, theirs = (forward_ad.unpack_dual(run(dual, second)).tangent for run in (box_iou, ops.box_iou))
    torch.testing.assert_close(ours, theirs)
