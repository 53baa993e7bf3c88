"""`torch-iou box`: formats, and joining images and classes."""

import json

import numpy as np
import pytest
from PIL import Image

from torch_iou import score_boxes

from .support import scenes
from .support.command import refusal, scored
from .support.references import coco_documents, coco_scores, matched

FOLDERS = {"target": "t", "pred": "p"}
NAMES = ["class0", "class1", "class2"]
SIZE = 512  # a power of two, so that normalising loses nothing


def voc_xml(rows, size=SIZE):
    objects = "".join(
        f"<object><name>{name}</name><difficult>1</difficult><part><name>hand</name><bndbox><xmin>1</xmin></bndbox></part>"
        f"<bndbox><xmin>{x}</xmin><ymin>{y}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox></object>"
        for name, (x, y, w, h) in rows
    )
    return f"<annotation><size><width>{size}</width><height>{size}</height></size>{objects}</annotation>"


def text_files(folder, images, row):
    def rows(image):
        for index, (x, y, w, h) in enumerate(image["boxes"].tolist()):
            centred = " ".join(str(value / SIZE) for value in (x + w / 2, y + h / 2, w, h))
            score = image["scores"][index].item() if "scores" in image else ""
            yield row.format(
                id=image["labels"][index].item(), centred=centred, corners=f"{x} {y} {x + w} {y + h}", score=score
            )

    return {
        f"{folder}/{number:04}.txt": "\n".join(rows(image))
        for number, image in enumerate(images, 1)
        if len(image["boxes"])
    }


TARGETS = {"t.json": {}, "voc": {}, "yolo": {"classes": "names.txt"}}
PREDS = {
    "results.json": {"pred_classes": "names.txt"},
    "renumbered.json": {},
    "yolo_pred": {"pred_classes": "names.txt"},
    "second": {"pred_format": "conf-cxcywh", "pred_classes": "names.txt"},
    "pixels": {},
}


@pytest.mark.parametrize("pred_path", PREDS)
@pytest.mark.parametrize("target_path", TARGETS)
def test_every_mix_of_formats_agrees_with_the_references(target_path, pred_path, files):
    preds, target = scenes.detections(np.random.default_rng(0), 12, grid=16.0, crowds=0)
    dataset, results = coco_documents(preds, target, 3)
    for image in dataset["images"]:
        image.update(width=SIZE, height=SIZE)
    renumbered = {
        "images": [image | {"id": f"x{-image['id']}"} for image in dataset["images"]],
        "categories": [{"id": 9 - label, "name": name.upper()} for label, name in enumerate(NAMES)],
        "annotations": [
            row | {"image_id": f"x{-row['image_id']}", "category_id": 9 - row["category_id"]} for row in results
        ],
    }
    files(
        {"t.json": json.dumps(dataset), "results.json": json.dumps(results), "renumbered.json": json.dumps(renumbered)}
    )
    files(
        {
            "names.txt": "\n".join(NAMES),
            "sizes.csv": "name,width,height\n" + "".join(f"{n:04}.jpg,{SIZE},{SIZE}\n" for n in range(1, 13)),
        }
    )
    files(
        {
            f"voc/{n:04}.xml": voc_xml(zip([NAMES[i] for i in t["labels"]], t["boxes"].tolist(), strict=True))
            for n, t in enumerate(target, 1)
        }
    )
    files({f"yolo/{n:04}.txt": "" for n in range(1, 13)} | text_files("yolo", target, "{id} {centred}"))
    files(
        text_files("yolo_pred", preds, "{id} {centred} {score}") | text_files("second", preds, "{id} {score} {centred}")
    )
    files(text_files("pixels", preds, "class{id} {score} {corners}"))
    result = scored(
        "box", target=target_path, pred=pred_path, image_sizes="sizes.csv", **TARGETS[target_path], **PREDS[pred_path]
    )
    np.testing.assert_allclose(np.array(result["stats"], float), coco_scores(preds, target, 3)[0], rtol=0, atol=1e-9)
    for name, value in matched(preds, target).items():
        assert result[name] == pytest.approx(value, abs=1e-9)
    assert ("difficult" in " ".join(result["notes"])) == (target_path == "voc")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff1 0.5 0.5 0.5 0.25 0.9 \r\n\r\n",
        "1\t0.5\t0.5\t0.5\t0.25\t0.9",
        "1,0.5,0.5,0.5,0.25,0.9,",
        "1, 0.5, 0.5, 0.5, 0.25, 0.9",
        "1;0,5;0,5;0,5;0,25;0,9",
        "1.0 5e-1 .5 5.0E-01 0.25 0.9",
        "1 0.5 0.5 0.5 0.25 0.9 17",
        "1 0.25 0.375 0.75 0.375 0.5 0.625 0.9",
        "traffic light 0.5 0.5 0.5 0.25 0.9",
    ],
)
def test_rows_as_people_save_them(text, files):
    files(
        {
            "t/a.b.txt": "1 0.25 0.25 0.75 0.25 0.75 0.75 0.25 0.75",
            "t/classes.txt": "car\ntraffic light",
            "t/README.roboflow.txt": "Hello",
        }
    )
    files({"p/a.b.TXT": text, "p/._a.b.txt": b"\xff"})
    result = scored("box", **FOLDERS, iou_type="bbox")
    assert (result["per_class"]["mean_iou"], result["average_precision"]["best_score_threshold"]) == (
        [None, 0.5],
        [None, 0.9],
    )


BOX = "0.5 0.5 0.2 0.2"


@pytest.mark.parametrize(
    ("target", "preds", "message"),
    [
        (f"0 {BOX}\n\n0 0.5 0.5", f"0 {BOX}", "t/a.txt, line 3: a row is a class and then at least four"),
        (f"0 {BOX}", f"0 {BOX} x", "p/a.txt, line 1"),
        (f"0 {BOX}", f"0.5 {BOX}", "whole number"),
        (f"0 {BOX}", "0 0.5 nan 0.2 0.2", "p/a.txt, line 1"),
        ("0 0.5 0.5 -0.2 0.2", f"0 {BOX}", "t/a.txt, line 1: the box has a negative"),
        ("0 10 10 50 50", f"0 {BOX}", "--target-format"),
        (f"0 {BOX} 0.9", f"0 {BOX}", "swapped"),
        (f"0 {BOX}", f"0 {BOX} 0.9\n0 {BOX}", "p/a.txt, line 2: the score is missing"),
        (f"0 {BOX}", f"1 {BOX}", "--pred-class-offset -1"),
        (f"0 {BOX}", "0 0.9 0.3 0.8 0.4 0.4", "--pred-format conf-cxcywh"),
        (f"0 {BOX}", "0 0.9 10 10 50 50", "--image-sizes"),
        (f"0 {BOX} 0.45 0.45 0 0", f"0 {BOX}", "--iou-type bbox"),
        (f"cat {BOX}", f"dog {BOX}", "no class names in common"),
        (f"cat {BOX}", f"0 {BOX}", "--pred-classes"),
    ],
)
def test_errors_give_the_file_the_line_and_the_fix(target, preds, message, files):
    files({"t/a.txt": target, "p/a.txt": preds})
    assert message in refusal("box", **FOLDERS)


def test_ids_that_look_shifted_inside_the_classes(files):
    files(
        {"names.txt": "a\nb\nc"}
        | {f"{side}/{n}.txt": f"{n % 2 + shift} {BOX}" for side, shift in (("t", 0), ("p", 1)) for n in range(4)}
    )
    assert "4 with --pred-class-offset -1" in refusal("box", **FOLDERS, classes="names.txt")
    assert [score_boxes("p", "t", classes="names.txt", pred_class_offset=offset).mean_iou for offset in (-1, 0)] == [
        1,
        0,
    ]


def test_missing_files_on_either_side(files):
    files(
        {
            "t/a.txt": f"0 {BOX}",
            "t/b.txt": f"0 {BOX}",
            "p/a.txt": f"0 {BOX}",
            "p/c.txt": f"0 {BOX}",
            "q/z.txt": "",
            "none.json": "[]",
        }
    )
    report = score_boxes("p", "t")
    assert (report.mean_iou, report.precision[0], report.stats) == (0.5, 0.5, None)
    assert "no detections: 1" in str(report) and "no objects: 1" in str(report)
    assert "no image names in common" in refusal("box", target="t", pred="q")
    assert score_boxes("none.json", "t").mean_ap == 0
    assert score_boxes("p/a.txt", "q/z.txt").precision[0] == 0
    files({"v/a.xml": voc_xml([("0", (1, 1, 2, 2))])})
    assert "c.txt, line 1: its image is not in v" in refusal("box", target="v", pred="p")


def test_sizes_come_from_photos_as_they_are_shown(files):
    photo = Image.new("RGB", (20, 40))
    photo.getexif()[0x0112] = 6
    files(
        {
            "t/000139.txt": "0 0.25 0.5 0.5 1",
            "photos/other.png": [[0]],
            "p.json": '[{"image_id": 139, "category_id": 0, "bbox": [0, 0, 20, 20], "score": 1}]',
        }
    )
    photo.save("photos/000139.JPG", exif=photo.getexif())
    assert scored("box", target="t", pred="p.json", images="photos")["mean_iou"] == 1


def test_coco_crowds_areas_and_annotation_id_0(files):
    preds, target = scenes.detections(np.random.default_rng(1), 9, grid=16.0)
    for image in target:
        image["area"] = image["boxes"][:, 2] * 50
    dataset, results = coco_documents(preds, target, 3)
    dataset["annotations"][0]["id"] = 0
    files({"t.json": json.dumps(dataset), "p.json": json.dumps(results)})
    for backend in ("numpy", "numba"):
        np.testing.assert_allclose(
            score_boxes("p.json", "t.json", backend=backend).stats, coco_scores(preds, target, 3)[0], atol=1e-9
        )
    assert "swapped" in refusal("box", target="p.json", pred="t.json")
    del results[3]["bbox"]
    files({"p.json": json.dumps(results)})
    assert "p.json, result 4: it has no 'bbox'" in refusal("box", target="t.json", pred="p.json")
