"""Joining images and classes, and Ultralytics' data sets and runs."""

import json
import os
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from torch_iou import score_boxes

from .support import scenes
from .support.command import followed, notes, refusal, run, scored
from .support.places import run_python
from .support.references import coco_documents, matched

NAMES = ["hen", "duck", "goose"]
JSON = {"target": "t.json", "pred": "p.json"}
IMAGES = range(1, 13)


def box(number):
    return [number * 20, 10, 16, 30]


def data_set(categories, category_of, id_of=int):
    """Image `number` is the file `number`.jpg, and has one box."""
    return json.dumps(
        {
            "images": [{"id": id_of(n), "file_name": f"{n}.jpg", "width": 400, "height": 100} for n in IMAGES],
            "categories": [{"id": key, "name": name} for key, name in categories.items()],
            "annotations": [{"image_id": id_of(n), "category_id": category_of(n), "bbox": box(n)} for n in IMAGES],
        }
    )


def results(category_of, named=False, more=()):
    rows = [{"image_id": n, "category_id": category_of(n), "bbox": box(n), "score": 0.9} for n in IMAGES]
    return json.dumps([row | ({"file_name": f"{row['image_id']}.jpg"} if named else {}) for row in [*rows, *more]])


def is_perfect(result):
    return (result["mean_iou"], result["mean_ap"]) == pytest.approx((1, 1), abs=1e-4)


def test_a_file_name_beats_a_numeric_id(files):
    files({"t.json": data_set({0: "hen"}, lambda n: 0, lambda n: 13 - n), "p.json": results(lambda n: 0, named=True)})
    assert is_perfect(result := scored("box", **JSON)) and result["image_key"] == "name"
    files({"p.json": results(lambda n: 0)})
    assert is_perfect(followed("--image-key name", "box", **JSON))
    assert scored("box", **JSON, image_key="id")["mean_iou"] == 0


def test_ids_join_only_on_request_where_file_names_differ(files):
    files({"t.json": data_set({0: "hen"}, lambda n: 0), "p.json": results(lambda n: 0, True).replace(".jpg", "x.jpg")})
    assert is_perfect(followed("--image-key id", "box", **JSON))


@pytest.mark.parametrize("root", ["hen", "duck"])
def test_an_empty_twin_category(root, files):
    files({"t.json": data_set({0: root, 1: "hen", 2: "duck"}, lambda n: n % 2 + 1), "p.json": results(lambda n: n % 2)})
    result = score_boxes("p.json", "t.json", classes=np.array(NAMES[:2]))
    assert (result.class_names, result.mean_iou) == (("hen", "duck"), 1)
    assert is_perfect(followed("--pred-class-offset 1", "box", **JSON))


@pytest.mark.parametrize("used", [2, 3])
@pytest.mark.parametrize("flag", ["classes", "pred_classes"])
def test_the_shift_check_with_named_classes(flag, used, files):
    files({"t.json": data_set({7: "hen", 5: "duck", 9: "goose"}, lambda n: [7, 5, 9][n % used])})
    files({"p.json": results(lambda n: n % used + 1), "names.txt": "\n".join(NAMES)})
    assert is_perfect(followed("--pred-class-offset -1", "box", **JSON, **{flag: "names.txt"}))


def test_classes_names_json_results_or_is_refused(files):
    files({"t.json": data_set({0: "goose", 1: "hen", 2: "duck"}, lambda n: (n + 1) % 3), "names.txt": "\n".join(NAMES)})
    files({"p.json": results(lambda n: n % 3), "other.txt": "x\ny"})
    assert is_perfect(scored("box", **JSON, classes="names.txt"))
    assert "Both sides name their classes" in refusal("box", target="t.json", pred="t.json", classes="other.txt")
    files({"p.json": results(lambda n: (n + 1) % 3)})
    assert "Leave that out" in refusal("box", **JSON, classes="names.txt")
    assert is_perfect(scored("box", **JSON))


def test_a_target_with_fewer_classes_than_the_model(files):
    car = {"image_id": 1, "category_id": 3, "bbox": [0, 0, 5, 5], "score": 1}
    files({"t.json": data_set({1: "person"}, lambda n: 1), "p.json": results(lambda n: 1, more=[car])})
    result = followed("--pred-class-offset 0", "box", **JSON)
    assert is_perfect(result) and result["precision_at_50"] == 12 / 13 and "target lacks" in notes(result)
    with pytest.raises(ValueError, match="pass pred_class_offset=0"):
        score_boxes("p.json", "t.json")


def test_no_offset_is_advised_or_taken_for_ids_with_gaps_or_in_another_order(files):
    files({"t.json": data_set({1: "hen", 2: "duck", 4: "goose"}, lambda n: [1, 2, 4][n % 3])})
    files({"p.json": results(lambda n: n % 3), "names.txt": "\n".join(NAMES)})
    for flags in ([], ["--pred-class-offset", 1]):
        assert "have gaps. Pass --pred-classes" in refusal("box", *flags, **JSON)
    assert is_perfect(scored("box", **JSON, pred_classes="names.txt"))
    files({"t.json": data_set(dict(enumerate("abcd")), lambda n: n % 4), "p.json": results(lambda n: (n + 2) % 4)})
    assert followed("--pred-class-offset 0", "box", **JSON)["mean_iou"] == 0
    files({"p.json": results(lambda n: [1, 3, 0, 1][n % 4])})  # an offset would put a quarter of them right
    assert "in another order" in refusal("box", **JSON)


def test_rotated_results_and_names_in_another_unicode_form(files):
    rows = [{"image_id": n, "category_id": 0, "category_name": "cafe\u0301", "score": 1} for n in IMAGES]
    for n, row in zip(IMAGES, rows, strict=True):
        row["poly"] = [n * 20, 25, n * 20 + 8, 10, n * 20 + 16, 25, n * 20 + 8, 40]
    files({"t.json": data_set({5: "caf\xe9"}, lambda n: 5), "p.json": json.dumps(rows)})
    assert is_perfect(followed("--iou-type bbox", "box", **JSON))
    files({"p.json": results(lambda n: 5).replace("0.9", "NaN")})
    assert "score is missing or not finite" in refusal("box", **JSON)


@pytest.mark.parametrize("class_agnostic", [False, True])
def test_long_results_read_in_pieces_and_alongside(class_agnostic, files, monkeypatch):
    monkeypatch.setattr("torch_iou.files.boxes.coco_entries._PIECE_BYTES", 300)
    monkeypatch.setattr("torch_iou.files.boxes.scoring._BYTES_TO_READ_ALONGSIDE", range(1 << 30))
    monkeypatch.setattr("torch_iou.files.boxes.scoring.has_numba", lambda: False)
    monkeypatch.setattr("torch_iou.files.boxes.metrics._BLOCK_ROWS", 20)
    preds, target = scenes.detections(np.random.default_rng(2), 9, grid=16.0)
    document, rows = coco_documents(preds, target, 3)
    wanted = [
        matched([one], [other], class_agnostic=class_agnostic)["mean_iou"]
        for one, other in zip(preds, target, strict=True)
    ]
    rows.sort(key=lambda row: -row["image_id"])
    for more in ({}, {"note": "}, {" * 99}, {"parts": [{}] * 99}, {"area": float("nan")}):
        files({"t.json": json.dumps(document), "p.json": json.dumps([row | more for row in rows])})
        report = score_boxes("p.json", "t.json", class_agnostic=class_agnostic)
        np.testing.assert_allclose([row[1] for row in report.images.rows], wanted, atol=1e-9)
        for name, value in matched(preds, target, class_agnostic=class_agnostic).items():
            assert getattr(report, name) == pytest.approx(value, abs=1e-9)
    rows[-1]["bbox"][2] = float("inf")
    files({"p.json": json.dumps(rows)})
    assert f"result {len(rows)}: a coordinate" in refusal("box", **JSON)


def yolo_row(number, *more):
    x, y, width, height = box(number)
    return " ".join(
        map(str, [number % 2, (x + width / 2) / 400, (y + height / 2) / 100, width / 400, height / 100, *more])
    )


@pytest.fixture
def yolo_set(files):
    """Image 13 has no objects. The last class is never used, so a run's JSON fits counting from 0 or 1."""
    files({f"set/images/val/{n}.jpg": np.zeros((100, 400), np.uint8) for n in range(1, 14)})
    files({f"set/labels/val/{n}.txt": yolo_row(n) for n in IMAGES})
    files({"set/images/train/x.jpg": [[0]], "set/labels/train/x.txt": ""})
    files({"set/data.yaml": f"train: images/train\nval: images/val\nnames: {NAMES}"})
    files({"run/predictions.json": results(lambda n: n % 2 + 1, named=True), "run/F1_curve.png": [[0]]})
    return {"target": "set/data.yaml", "pred": "run"}


@pytest.mark.parametrize(
    "places",
    [
        "val: images/val",
        "path: set\nval: [images/val]",
        "path: ../set\nval: images\\val",
        "path: /content/gone\nval: images/val",
        "val: ../images/val",
        "val: val.txt",
    ],
)
def test_a_data_set_and_a_run_as_they_lie(places, yolo_set, files):
    files(
        {
            "set/data.yaml": f"{places}\nnames: {NAMES}",
            "set/val.txt": "".join(f"./images/val/{n}.jpg\n" for n in range(1, 14)),
        }
    )
    result = scored("box", **yolo_set)
    assert is_perfect(result) and (result["class_names"], len(result["images"])) == (NAMES, 13)
    assert result["stats"][3] == pytest.approx(1)
    os.remove("run/predictions.json")
    files({f"run/labels/{n}.txt": yolo_row(n, 0.9) for n in IMAGES})
    assert is_perfect(scored("box", **yolo_set))


def test_runs_that_need_more(yolo_set, files):
    assert run("box", **yolo_set, html="page.html")[0] == 0 and "image/jpeg" in Path("page.html").read_text()
    assert "another --split" in refusal("box", **yolo_set, split="train")
    assert "--split train or --split val" in refusal("box", **yolo_set, split="test")
    assert "needs a data.yaml" in refusal("box", target="set/labels/val", pred="run", split="val")
    files({"run/predictions.json": results(lambda n: n % 2)})
    assert is_perfect(scored("box", **yolo_set))
    files({"run/predictions.json": results(lambda n: n % 2 + 1)})
    assert is_perfect(followed("--pred-class-offset -1", "box", **yolo_set))
    os.remove("run/predictions.json")
    assert "save_json=True" in refusal("box", **yolo_set)


def test_a_run_on_coco_has_coco_s_own_ids(yolo_set, files):
    files({"set/val2017.txt": "".join(f"./images/val/{n}.jpg\n" for n in IMAGES)})
    files({"set/data.yaml": "val: val2017.txt\nnc: 80", "run/predictions.json": results(lambda n: 90, named=True)})
    files({f"set/labels/val/{n}.txt": "79" + yolo_row(n)[1:] for n in IMAGES})
    assert is_perfect(scored("box", **yolo_set))


ULTRALYTICS_WRITES = """
import json, pathlib, sys, numpy, torch
from ultralytics.engine.results import Results
from ultralytics.models.yolo.detect import DetectionValidator
writer = DetectionValidator(save_dir=pathlib.Path("val"))
writer.jdict, writer.class_map = [], [1, 2, 3]
for n in range(1, 13):
    row = torch.tensor([[n * 20, 10, n * 20 + 16, 40, 0.9, n % 2]])
    tracked = torch.cat([row[:, :4], torch.tensor([[n]]), row[:, 4:]], 1)
    points = torch.tensor([[[n * 20 + 5, 20, 0.9]] * 17])
    kinds = {"box": {"boxes": row}, "track": {"boxes": tracked}, "pose": {"boxes": row, "keypoints": points}}
    for kind, parts in kinds.items():
        Results(numpy.zeros((100, 400)), None, {}, **parts).save_txt(f"{kind}/labels/{n}.txt", save_conf=True)
    writer.pred_to_json({"bboxes": row[:, :4], "conf": row[:, 4], "cls": row[:, 5]}, {"im_file": f"{n}.jpg"})
pathlib.Path("val/predictions.json").write_text(json.dumps(writer.jdict))
"""


@pytest.mark.slow
def test_what_ultralytics_itself_writes(yolo_set, tmp_path):
    if not find_spec("ultralytics"):
        pytest.skip("needs ultralytics")
    quiet = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(tmp_path)}
    run_python("-c", ULTRALYTICS_WRITES, cwd=tmp_path, PYTHONPATH=os.pathsep.join(sys.path), **quiet)
    for kind in ("val", "box", "track"):
        assert is_perfect(scored("box", target="set/data.yaml", pred=kind))
    Path("set/data.yaml").write_text(f"val: images/val\nnames: {NAMES}\nkpt_shape: [17, 3]")
    assert is_perfect(result := scored("box", target="set/data.yaml", pred="pose")) and result["pred_format"] == "pose"


def written_as(box_format, count=300):
    """Boxes inside a 400x100 image."""
    rng = np.random.default_rng(0)
    low, high = np.sort(rng.random((2, count, 2)), 0) * [400, 100]
    return np.hstack(
        {"xywh": [low, high - low], "xyxy": [low, high], "cxcywh": [(low + high) / 2, high - low]}[box_format]
    )


@pytest.mark.parametrize(
    ("box_format", "size", "message"),
    [
        ("xyxy", (400, 100), "none would as (left, top, right, bottom)"),
        ("cxcywh", (400, 100), "none would as (centre x"),
        ("xyxy", (0, 0), "look like (left, top, right, bottom)"),
        ("xywh", (0, 0), None),
        ("xywh", (400, 100), None),
        ("xywh", (300, 70), None),  # they spill, as boxes around hidden parts do, in every reading
    ],
)
def test_json_with_both_sides_in_one_wrong_format(files, box_format, size, message):
    rows = [{"image_id": 1, "category_id": 1, "bbox": each} for each in written_as(box_format).tolist()]
    document = {"images": [{"id": 1, "width": size[0], "height": size[1]}], "annotations": rows}
    files({"t.json": json.dumps(document), "p.json": json.dumps(rows)})
    assert message in refusal("box", **JSON) if message else scored("box", **JSON)["mean_iou"] == pytest.approx(1)


def test_text_with_both_sides_in_one_wrong_format(files):
    def write(boxes):
        files(dict.fromkeys(("t/a.txt", "p/a.txt"), "".join(f"0 {' '.join(map(str, each))}\n" for each in boxes)))

    for box_format, message in (("xywh", "(left, top, width, height)"), ("xyxy", "(left, top, right, bottom)")):
        write(written_as(box_format) / [400, 100, 400, 100])
        assert f"none would as {message}" in refusal("box", target="t", pred="p")
    write(written_as("xyxy"))
    assert "--target-format xyxy" in refusal("box", target="t", pred="p", target_format="xywh", pred_format="xywh")
