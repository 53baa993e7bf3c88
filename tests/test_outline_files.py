"""`torch-iou box --iou-type segm` and `obb`."""

import json
import pickle
from pathlib import Path

import msgspec
import numpy as np
import pytest

from torch_iou import MaskMAP, score_boxes

from .support.command import followed, notes, refusal, run, scored
from .support.places import DATA, needs_shared
from .support.shapes import mask_images
from .test_mask_map import as_coco, pycocotools_stats

JSON, FOLDERS = {"target": "t.json", "pred": "p.json"}, {"target": "t", "pred": "p"}
SQUARE, DIAMOND = [0, 0, 40, 0, 40, 40, 0, 40], [20, 0, 40, 20, 20, 40, 0, 20]


def row(*cells):
    return " ".join(map(str, cells)) + "\n"


def coco(true, guessed):
    common, image = {"image_id": 1, "category_id": 1}, {"id": 1, "file_name": "a.jpg", "width": 80, "height": 50}
    dataset = {"images": [image], "annotations": [common | each for each in true]}
    return {"t.json": json.dumps(dataset), "p.json": json.dumps([common | {"score": 0.9} | each for each in guessed])}


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_coco_files_score_as_in_pycocotools(files, backend):
    sides = mask_images(np.random.default_rng(0), 6, 70, 61)
    dataset, results = as_coco(*sides)
    stats = []
    for more in ({}, {"bbox": [0, 0, 40, 40]}):  # a result's box decides its size range
        given = [each | more for each in results]
        given[0] |= {key: [0, 0, 0, 0] for key in more}
        files({"t.json": json.dumps(dataset), "p.json": json.dumps(given)})
        report = score_boxes("p.json", "t.json", iou_type="segm", backend=backend)
        np.testing.assert_allclose(report.stats, pycocotools_stats(dataset, given), atol=1e-12)
        stats.append(report.stats[3])
    assert stats[0] != stats[1]
    (metric := MaskMAP()).update(*sides)
    assert pickle.loads(pickle.dumps(report)).diagnosis.errors == metric.diagnose().errors
    assert np.average(np.nan_to_num(report.images["mean_iou"]), weights=report.images["num_targets"]) == pytest.approx(
        report.mean_iou
    )


def test_results_with_no_box_ask_for_the_type_and_get_the_boxes_around_them(files):
    to_boxes = pytest.importorskip("pycocotools.mask").toBbox
    dataset, results = as_coco(*mask_images(np.random.default_rng(1), 4))
    files({"t.json": json.dumps(dataset), "p.json": json.dumps(results)})
    assert followed("--iou-type segm", "box", **JSON)["iou_type"] == "segm"
    assert followed("--iou-type bbox", "box", **JSON)["iou_type"] == "bbox"
    for iou_type in ("bbox", "segm"):
        report = score_boxes("p.json", "t.json", iou_type=iou_type)
        boxes = np.vstack([report.boxes(image)[0]["boxes"] for image in range(4)])
        np.testing.assert_equal(boxes, to_boxes([each["segmentation"] for each in results]))


def test_shifted_classes_are_noticed_among_masks_with_no_box(files):
    dataset, results = as_coco(*mask_images(np.random.default_rng(2), 20))
    files(
        {
            "t.json": json.dumps(dataset),
            "p.json": json.dumps([each | {"category_id": each["category_id"] + 1} for each in results]),
        }
    )
    result = followed("--pred-class-offset -1", "box", **JSON, iou_type="segm")
    assert result["mean_ap"] == pytest.approx(pycocotools_stats(dataset, results)[0])


@pytest.mark.slow
def test_yolo_polygons_are_scaled_by_the_image_and_drawn_as_coco_does(files):
    masks = pytest.importorskip("pycocotools.mask")
    rings = [3.3, 2, 70, 9.5, 41, 47, 30, 20, 8, 40], [5, 5, 75, 5, 40, 45]
    true, guessed = (np.array(ring) / np.resize([80, 50], len(ring)) for ring in rings)
    files(
        {
            "t/a.txt": row(0, *true),
            "p/a.txt": row(0, *guessed, 0.8),
            "p/b.txt": "",
            "t/b.txt": "",
            "photos/a.png": np.zeros((50, 80), np.uint8),
        }
    )
    assert "--iou-type segm" in refusal("box", **FOLDERS, target_format="polygon")
    assert "--images" in refusal("box", **FOLDERS, iou_type="segm")
    result = scored("box", **FOLDERS, iou_type="segm", images="photos", html="page.html")
    first, second = masks.frPyObjects(list(rings), 50, 80)
    assert result["mean_iou"] == pytest.approx(masks.iou([first], [second], [0]).item(), abs=1e-9)
    assert "data:image/jpeg" in Path("page.html").read_text("utf-8")


def test_yolo_obb_rows_need_sizes_only_against_pixels(files):
    true, guessed = (np.divide(points, [80, 50] * 4) for points in (SQUARE, DIAMOND))
    files(
        {"t/a.txt": row(1, *true), "p/a.txt": row(1, *guessed, 0.8)}
        | coco([{"segmentation": [SQUARE]}], [{"poly": DIAMOND}])
    )
    for sides in (FOLDERS, JSON, JSON | {"pred": "p"}):
        assert scored("box", **sides, iou_type="obb")["mean_iou"] == pytest.approx(0.5)
        assert scored("box", **sides, iou_type="bbox")["mean_iou"] == pytest.approx(1)
    assert followed("--iou-type obb", "box", **FOLDERS)["mean_iou"] == pytest.approx(0.5)


def test_targets_with_no_polygon_are_left_out_and_counted(files):
    box = {"bbox": [0, 0, 9, 9]}
    files(coco([box | {"segmentation": []}, {"segmentation": [SQUARE]}, box], [{"segmentation": [SQUARE]}]))
    result = scored("box", **JSON, iou_type="segm")
    assert (result["mean_iou"], result["num_targets"]) == (1, 1) and "left out: 2" in notes(result)


@pytest.mark.parametrize(
    ("iou_type", "pred", "message"),
    [
        ("segm", {"segmentation": {"size": [50, 80], "counts": [9, 9]}}, "does not add up"),
        ("segm", {"segmentation": {"size": [80, 50], "counts": [4000]}}, "a in p.json has size [80, 50]"),
        ("segm", {"segmentation": {"size": [10**6, 10**6], "counts": "0"}}, "at most 1,000,000,000 pixels"),
        ("segm", {"segmentation": [[1, 2, 3, 4]], "bbox": [1, 2, 3, 4]}, "a in p.json has a polygon of 4 numbers"),
        ("segm", {"bbox": [1, 2, 3, 4]}, "result 1: it has no 'segmentation'"),
        ("segm", {"segmentation": [SQUARE], "bbox": [1, 2, 3]}, "result 1: its bbox must be"),
        ("obb", {"poly": [0, 0, 4, 4, 4, 0, 0, 4]}, "result 1: the quadrilateral crosses itself"),
        ("obb", {"poly": [0, 0, 4, 4]}, "result 1: it needs four corners"),
        ("obb", {"bbox": [1, 2, 3, 4, 0.5]}, "result 1: it needs four corners"),
    ],
)
def test_bad_shapes_in_json(files, iou_type, pred, message):
    files(coco([{"segmentation": [SQUARE]}], [pred]))
    assert message in refusal("box", **JSON, iou_type=iou_type)


@pytest.mark.parametrize("iou_type", ["segm", "obb"])
def test_the_type_is_refused_for_upright_boxes(files, iou_type):
    outline = row(0, *np.divide(SQUARE, 80))
    files({"t/a.txt": outline, "p/a.txt": "0 .5 .5 .2 .2 .9"})
    assert "p is read as upright boxes" in refusal("box", **FOLDERS, iou_type=iou_type)
    files({"t/a.txt": outline + "0 .5 .5 .2 .2"})
    assert "a.txt, line 2" in refusal("box", **FOLDERS, iou_type=iou_type)


def test_dota_s_files(files):
    far = np.add(SQUARE, 99)
    files(
        {
            "t/a.txt": "imagesource:x\r\ngsd:null\r\n" + row(*SQUARE, "ship", 0) + row(*far, "ship", 2),
            "t/b.txt": row(*SQUARE, "small-car"),
            "p/Task1_ship.txt": row("b", 0.5, *SQUARE) + row("a", 0.5, *SQUARE) + row("a", 0.9, *far),
            "p/Task1_small-car.txt": row("b", 0.9, *DIAMOND),
            "p/Task1_plane.txt": "",
        }
    )
    result = followed("--iou-type obb", "box", **FOLDERS, protocol="dota")
    assert result["average_precision"]["ap"] == [0.5, 0, None]  # equal scores go in the order of their file
    assert scored("box", **FOLDERS, protocol="dota", iou_type="bbox")["average_precision"]["ap"] == [0.5, 1, None]
    assert scored("box", target="t", pred="t/", iou_type="obb")["mean_iou"] == 1
    assert run("box", **FOLDERS, iou_type="obb", csv="p/Task1_ship.txt")[0] == 2
    for name, text, message in (
        ("p/Task1_plane.txt", "\n" + row("c", 0.5, *SQUARE), "Task1_plane.txt, line 2: its image is not in t"),
        ("p/Task1_plane.txt", row("a", 0.5, 0, 0, 4, 4, 4, 0, 0, 4), "Task1_plane.txt, line 1: the quadrilateral"),
        ("p/Task1_plane.txt", row("a", *SQUARE), "Task1_plane.txt, line 1: in DOTA's files"),
        ("t/b.txt", row(*SQUARE, "ship", 0.7), "b.txt, line 1: in DOTA's files"),
    ):
        files({name: text})
        assert message in refusal("box", **FOLDERS, iou_type="obb")


@pytest.mark.slow
@pytest.mark.parametrize("task", ["seg", "obb"])
def test_what_ultralytics_writes(files, task, tmp_path):
    ultralytics, torch = pytest.importorskip("ultralytics"), pytest.importorskip("torch")
    from ultralytics.engine.results import Results
    from ultralytics.models import yolo

    photo, true = np.zeros((50, 80, 3), np.uint8), np.divide(SQUARE, [80, 50] * 4)
    files({"images/val/a.png": photo, "labels/val/a.txt": row(1, *true), "data.yaml": "val: images/val\nnames: [x, y]"})
    masks, found = torch.zeros(1, 50, 80, dtype=torch.uint8), {"conf": torch.tensor([0.9]), "cls": torch.ones(1)}
    masks[:, :40, :20] = 1
    boxes = torch.tensor([[0.0, 0, 20, 40]] if task == "seg" else [[20, 20, 800**0.5, 800**0.5, np.pi / 4]])
    kind = yolo.segment.SegmentationValidator if task == "seg" else yolo.obb.OBBValidator
    writer = kind.__new__(kind)
    writer.jdict, writer.class_map = [], [1, 2]
    writer.pred_to_json(found | {"bboxes": boxes, "masks": masks}, {"im_file": "a.png"})
    files({"run/predictions.json": json.dumps(writer.jdict)})
    rows = torch.column_stack([boxes, *found.values()])
    shapes = {"boxes": rows, "masks": masks} if task == "seg" else {"obb": rows}
    Results(photo, "a.png", {0: "x", 1: "y"}, **shapes).save_txt(tmp_path / "text/labels/a.txt", save_conf=True)
    options = {"target": "data.yaml", "iou_type": "segm" if task == "seg" else "obb"}
    assert scored("box", pred="run", **options)["mean_iou"] == pytest.approx(0.5, abs=1e-4), ultralytics.__version__
    # Its text has a mask's outline through the corners of the last pixels, one short of their far edges.
    assert scored("box", pred="text", **options)["mean_iou"] == pytest.approx(
        19 * 39 / 1600 if task == "seg" else 0.5, abs=1e-4
    )


def cases(name):
    return {case["name"]: case for case in json.loads((DATA / name / "expected.json").read_text())["cases"]}


@needs_shared
def test_real_coco_masks():
    report = score_boxes(DATA / "coco-segm-100/pred.json", DATA / "coco-segm-100/target.json", iou_type="segm")
    np.testing.assert_allclose(report.stats, list(cases("coco-segm-100")["segm"]["stats"].values()), rtol=0, atol=1e-9)


@needs_shared
def test_real_dota_boxes():
    expected, sides = cases("dota-devkit-9"), [DATA / "dota-devkit-9" / side for side in ("pred", "target")]
    stats = score_boxes(*sides, iou_type="obb").stats
    np.testing.assert_allclose(stats, list(expected["coco-protocol"]["stats"].values()), rtol=0, atol=1e-9)
    for protocol, name in (("dota", "dota-11-point-0.5"), ("voc12", "dota-all-point-0.5")):
        report = score_boxes(*sides, iou_type="obb", protocol=protocol)
        figures = {"mean_ap": expected[name]["mAP"]} | {
            f"ap/{k}": ap for k, ap in expected[name]["per_class_ap"].items()
        }
        assert {key: report.to_dict()[key] for key in figures} == pytest.approx(figures, abs=1e-9)


def test_masks_that_miss_what_their_own_boxes_find_are_refused(files):
    def written(true_scale, scale):
        rings = np.array([np.add(SQUARE, [80 * at, 100] * 4) for at in range(12)])
        true, guessed = (
            [{"bbox": [*ring[:2].tolist(), 40, 40], "segmentation": [(ring * by).tolist()]} for ring in rings]
            for by in (true_scale, scale)
        )
        files(
            {name: text.replace('80, "height": 50', '999, "height": 200') for name, text in coco(true, guessed).items()}
        )

    for scales, culprit in (((1, 0.5), "p.json"), ((0.5, 1), "t.json")):
        written(*scales)
        assert f"masks of {culprit} do not lie in their own boxes" in refusal("box", **JSON, iou_type="segm")
    written(1, 1)
    assert scored("box", **JSON, iou_type="segm", score_threshold=0.95)["mean_ap"] == 1


def test_no_predicted_masks(files):
    files(coco([{"segmentation": [SQUARE]}], []))
    assert scored("box", **JSON, iou_type="segm")["mean_iou"] == 0


def test_advice_on_sizes_sides_and_types(files):
    files({"t/a.txt": row(*SQUARE, "ship"), "p/Task1_ship.txt": row("a", 0.5, *SQUARE)})
    assert "--image-sizes" in refusal("box", **FOLDERS, iou_type="segm")
    assert "swapped" in refusal("box", target="p", pred="t", iou_type="obb")
    files({"y/a.txt": "0 .1 .1 .5 .1 .3 .5", "z/a.txt": "0 .3 .3 .4 .4 .9"})
    assert "For masks, pass --iou-type segm" in notes(scored("box", target="y", pred="z", target_format="polygon"))


@pytest.mark.parametrize("backend", ["numpy", "numba"])
@pytest.mark.parametrize("last", [None, [SQUARE], {"size": [50, 80], "counts": [4000]}])
def test_rles_kept_as_columns_are_scored_shown_and_pickled(files, monkeypatch, backend, last):
    monkeypatch.setattr("torch_iou.files.boxes.coco_entries._PIECE_BYTES", 300)
    dataset, results = as_coco(*mask_images(np.random.default_rng(3), 4, 50, 80))
    results = results[::2] + results[1::2] + [results[0] | {"segmentation": last}] * bool(last)
    reports = []
    for more in ({}, {"area": float("nan")}):  # with NaN, the standard parser reads it
        files({"t.json": json.dumps(dataset), "p.json": json.dumps([each | more for each in results])})
        reports.append(pickle.loads(pickle.dumps(score_boxes("p.json", "t.json", iou_type="segm", backend=backend))))
    assert ["text" in each._data.preds.columns for each in reports] == [not last, False]
    shown = [json.dumps([list(each.boxes(image)[0]["masks"]) for image in range(4)]) for each in reports]
    assert json.loads(shown[0]) == json.loads(shown[1])
    np.testing.assert_equal(*((each.to_dict(), each.diagnosis.errors) for each in reports))


def test_a_pickle_with_unparsed_masks_opens(files):
    files(coco([{"segmentation": [SQUARE]}], [{"segmentation": [SQUARE]}]))
    report = score_boxes("p.json", "t.json", iou_type="segm")
    report._data.preds.columns["masks"][0] = msgspec.Raw(json.dumps([SQUARE]))
    assert pickle.loads(pickle.dumps(report)).diagnosis.errors["missed"] == 0
