"""Rotated boxes in `BoxIoU`, `BoxMAP`, the diagnosis and `plot_boxes`."""

import numpy as np
import pytest
import torch

from torch_iou import BoxIoU, BoxMAP, box_iou

from .support.shapes import corners, quads, rectangles, rotated_images, shapely_iou

SQUARE, DIAMOND, BOWTIE = [0, 0, 4, 0, 4, 4, 0, 4], [2, 0, 4, 2, 2, 4, 0, 2], [0, 0, 4, 4, 4, 0, 0, 4]


def image(*boxes, **more):
    return {"boxes": boxes, "labels": [0] * len(boxes), "scores": [0.9] * len(boxes)} | more


def turned(side, box_format, angle=0.7):
    """An xywh scene, turned as a whole, which changes no overlap."""
    images = []
    for each in side:
        x, y, width, height = each["boxes"].double().numpy().T
        centres = (x + width / 2 + 1j * (y + height / 2)) * np.exp(1j * angle)
        boxes = np.column_stack([centres.real, centres.imag, width, height, np.full(len(x), angle)])
        points = corners(boxes)
        if box_format != "obb":
            boxes[:, 4] = -np.degrees(angle)
            boxes[:, :2] = points[:, :2] if box_format == "xywhr" else boxes[:, :2]
        images.append(each | {"boxes": torch.from_numpy(points if box_format == "xyxyxyxy" else boxes)})
    return images


def scene():
    """Upright, as xywh. No overlap lies on a threshold, or equals another."""
    preds, target = rotated_images(np.random.default_rng(0), 8)
    for each in target:
        points = each["boxes"].reshape(-1, 4, 2)
        each["boxes"] = torch.cat([points.mean(1), points.diff(dim=1)[:, :2].norm(dim=2)], 1)
    return [[each | {"boxes": each["boxes"][:, :4]} for each in side] for side in (preds, target)]


@pytest.mark.parametrize("formats", [("obb", "xywhr"), ("cxcywhr", "xyxyxyxy")])
def test_a_turned_scene_scores_as_the_upright_one(place, formats):
    upright = scene()
    rotated = place.put([turned(side, name) for side, name in zip(upright, formats, strict=True)])
    for kind, options in (
        (BoxIoU, {}),
        (BoxIoU, {"class_agnostic": True}),
        (BoxMAP, {"protocol": "dota"}),
        (BoxMAP, {}),
    ):
        plain, metric = (
            kind(3, box_format="xywh", **options),
            kind(3, box_format=formats, backend=place.backend, **options),
        )
        assert metric(*rotated).item() == pytest.approx(plain(*upright).item()) and plain.compute() > 0.05
        assert metric.report().to_dict() == pytest.approx(plain.report().to_dict(), nan_ok=True)
    assert metric.diagnose().errors == plain.diagnose().errors
    np.testing.assert_allclose(metric.diagnose().matches["iou"], plain.diagnose().matches["iou"], atol=1e-9)


def test_padded_batches_and_aligned_rows(place):
    batch, pad = rotated_images(np.random.default_rng(3), 4), torch.nn.utils.rnn.pad_sequence
    padded = [{key: pad([each[key] for each in side], True, -(key == "labels")) for key in side[0]} for side in batch]
    for kind in (BoxIoU, BoxMAP):
        metric = kind(box_format=("obb", "xyxyxyxy"), backend=place.backend)
        assert metric(*place.put(padded)) == metric(*place.put(batch)) > 0
    first, second = rectangles(rng := np.random.default_rng(4), 50), quads(rng, 50)
    metric = BoxIoU(box_format=("obb", "xyxyxyxy"), backend=place.backend)
    metric.update(*place.put([torch.from_numpy(first), torch.from_numpy(second)]))
    assert metric.report().mean_iou == pytest.approx(shapely_iou(corners(first), second).mean(), abs=1e-9)


def test_batches_may_bring_formats_of_their_own(tmp_path):
    tensors = pytest.importorskip("torchvision.tv_tensors")
    if not hasattr(tensors.BoundingBoxFormat, "XYWHR"):
        pytest.skip("needs a torchvision with rotated boxes")
    upright, metric, plain = scene(), BoxMAP(), BoxMAP(box_format="xywh")
    for start, name in zip(range(0, 8, 2), ("xywh", "xywhr", "xyxyxyxy", "cxcywhr"), strict=True):
        sides = [
            side[start : start + 2] if name == "xywh" else turned(side[start : start + 2], name) for side in upright
        ]
        options = {"format": name.upper(), "canvas_size": (9, 9)}
        metric.update(
            *([each | {"boxes": tensors.BoundingBoxes(each["boxes"], **options)} for each in side] for side in sides)
        )
        metric.save(tmp_path / "state")
        metric.load(tmp_path / "state")
    plain.update(*upright)
    np.testing.assert_allclose(metric.report().stats, plain.report().stats)


def test_dota_adds_no_pixel_and_ignores_difficult_targets():
    def ap(protocol, *batch, box_format="xyxyxyxy"):
        return BoxMAP(box_format=box_format, protocol=protocol)(*batch)

    batch = [image([0, 0, 2, 4])], [image([0, 0, 4, 4])]
    assert (ap("dota", *batch, box_format="xyxy"), ap("voc07", *batch, box_format="xyxy")) == (0, 1)
    assert (ap("dota", [image(DIAMOND)], [image(SQUARE)]), ap("coco", [image(DIAMOND)], [image(SQUARE)])) == (0, 0.1)
    assert ap("dota", [image(SQUARE)], [image(SQUARE, np.add(SQUARE, 9).tolist(), difficult=[0, 1])]) == 1


@pytest.mark.parametrize("kind", [BoxIoU, BoxMAP])
def test_degrees_are_not_taken_for_radians(place, kind):
    batch = [image([50, 50, 40, 10, 30])], [image([50, 50, 40, 10, 32])]
    with pytest.raises(ValueError, match=r"angle of 32.*radians.*cxcywhr"):
        metric = kind(box_format="obb", backend=place.backend)
        metric.update(*batch)
        metric.compute()
    assert kind(box_format="cxcywhr", backend=place.backend)(*batch) > 0.85
    wound_up = [image([50, 50, 40, 10, 0.5 + 4 * np.pi])], [image([50, 50, 40, 10, 0.5])]
    assert kind(box_format="obb", backend=place.backend)(*wound_up) > 0.999


def scored(kind, preds, target, **options):
    metric = kind(**options)
    metric.update([preds], [target])
    return metric.compute()


@pytest.mark.parametrize("kind", [BoxIoU, BoxMAP])
def test_other_units_are_refused_and_the_advice_works(kind):
    from torchvision.tv_tensors import BoundingBoxes, BoundingBoxFormat

    radians = torch.tensor([[50, 50, 40, 10, 0.6], [152, 50, 40, 10, 1.4], [50, 155, 30, 10, 0.2]])
    degrees, normalised = radians * torch.tensor([1, 1, 1, 1, 57.3]), radians / torch.tensor([640, 480, 640, 480, 1])
    for preds, target, box_format, cause in (
        (radians, radians, "xywhr", "look like radians.*'obb'"),
        (radians.repeat(17, 1), radians.repeat(17, 1), "cxcywhr", "look like radians"),
        (degrees, radians, "obb", "preds has a box at an angle of 34"),
        (normalised, normalised, "obb", "normalised.*same unit"),
    ):
        with pytest.raises(ValueError, match=cause):
            scored(kind, image(*preds.tolist()), image(*target.tolist()), box_format=box_format)
    few = image(*radians.tolist())
    assert scored(kind, few, few, box_format="obb") == scored(kind, few, few, box_format="cxcywhr") == 1
    if hasattr(BoundingBoxFormat, "XYWHR"):  # old torchvision has no rotated boxes
        declared = few | {"boxes": BoundingBoxes(radians, format="XYWHR", canvas_size=(480, 640))}
        assert scored(kind, declared, declared) == 1


def test_box_iou_refuses_angles_only_if_both_sides_look_wrong():
    radians = np.array([[50, 50, 40, 10, 0.6], [152, 50, 40, 10, 1.4]])
    degrees, wound_up = radians * [1, 1, 1, 1, 57.3], radians + np.array([0, 0, 0, 0, 4 * np.pi])
    with pytest.raises(ValueError, match="look like radians"):
        box_iou(radians, radians, box_format="xywhr")
    with pytest.raises(ValueError, match="takes radians"):
        box_iou(degrees, degrees, box_format=("obb", "obb"))
    for sides in ((wound_up, radians), (radians, wound_up)):
        assert box_iou(*sides, box_format="obb", aligned=True) == pytest.approx(1)


def test_normalised_boxes_are_not_scored_against_pixels():
    pixels = np.array([[10, 10, 100, 100], [300, 200, 500, 400]])
    normalised, junk = image(*pixels / 640), image(*pixels / 6400)
    for name, sides in (("target", (image(*pixels), normalised)), ("preds", (normalised, image(*pixels)))):
        with pytest.raises(ValueError, match=f"boxes of {name} look normalised"):
            scored(BoxMAP, *sides, box_format="xyxy")
    with pytest.raises(ValueError, match="boxes of target look normalised"):
        scored(BoxIoU, image(*pixels), normalised, box_format="xyxy")
    assert scored(BoxMAP, normalised, normalised, box_format="xyxy") == 1
    assert scored(BoxMAP, normalised, normalised, box_format="xyxy", headline="ap_small").isnan()
    assert scored(BoxMAP, junk, image(*pixels), box_format="xyxy") == 0  # as from a model that is not trained yet


def test_bad_boxes_are_named(place):
    options = {"box_format": "xyxyxyxy", "backend": place.backend}
    batch = [image(SQUARE)] * 2, [image(SQUARE), image(SQUARE, BOWTIE)]
    with pytest.raises(ValueError, match=r"Box 1 of target\[1\] is a quadrilateral that crosses itself"):
        (iou := BoxIoU(**options)).update(*batch)
    ap = BoxMAP(**options)
    assert iou.report().num_targets == 0 and ap(*batch).isnan()
    with pytest.raises(ValueError, match=r"Box 1 of image 1 of target .* crosses itself"):
        ap.compute()
    for kind in (BoxIoU, BoxMAP):
        with pytest.raises(ValueError, match=r"target\[1\]\['boxes'\] must have shape \[N, 8\] for box_format"):
            kind(**options).update(batch[0], [image(SQUARE), image(SQUARE[:4])])
        for box, message in (([2, 2, 4, 4, np.nan], "non-finite"), ([2, 2, -4, 4, 1], "inverted")):
            metric = kind(box_format="obb", backend=place.backend)
            assert metric([image([2, 2, 4, 4, 0])], [image(box)]).isnan()
            with pytest.raises(ValueError, match=f"target holds 1 box .*{message}"):
                metric.compute()


@pytest.mark.slow
def test_the_results_of_ultralytics_and_supervision():
    results = pytest.importorskip("ultralytics.engine.results")
    rows = torch.tensor([[20, 20, 30, 4, 0.6, 0.9, 0]])
    found = results.Results(np.zeros((50, 50, 3), np.uint8), "", {0: "a"}, obb=rows)
    target = [{"boxes": found.obb.xyxyxyxy.reshape(-1, 8), "labels": [0]}]
    for preds in (found, found.obb, pytest.importorskip("supervision").Detections.from_ultralytics(found)):
        assert BoxIoU(box_format="xyxyxyxy")([preds], target).item() == pytest.approx(1, abs=1e-5)


def test_plot_boxes_draws_their_outlines():
    plt = pytest.importorskip("matplotlib.pyplot")
    from torch_iou.plot import plot_boxes

    photo = np.zeros((8, 4, 3), np.uint8)
    for options, pred, target in (
        ({"box_format": ("xyxyxyxy", "obb")}, DIAMOND, [2, 2, 4, 4, 0]),
        ({"box_format": "xyxyxyxy", "normalized": True}, *(np.divide([box], [4, 8] * 4) for box in (DIAMOND, SQUARE))),
    ):
        ax = plot_boxes(photo, pred, target, **options)
        (lines,) = (each for each in ax.collections if each.get_label() == "prediction")
        assert lines.get_paths()[0].vertices[:4].ravel().tolist() == DIAMOND
        assert "IoU 0.50" in [text.get_text() for text in ax.texts]
    with pytest.raises(ValueError, match="cannot be normalised"):
        plot_boxes(photo, [0.5] * 5, [0.5] * 5, box_format="obb", normalized=True)
    plt.close("all")
