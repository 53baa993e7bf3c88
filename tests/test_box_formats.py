"""Boxes as their writers store them: text layouts, CSV, labelme, XML encodings, sizes and photos."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from torch_iou import score_boxes

from .support.command import followed, notes, refusal, scored
from .test_box_files import BOX, FOLDERS, voc_xml
from .test_hostile_files import png

POINTS = " ".join(["0.45 0.45 0.9"] * 3 + ["0.9 0.9 0.02"] * 4)  # the unseen ones lie outside the box
FLAT_POINTS = " ".join(["0.45 0.55"] * 8)


def outcome(result):
    curves = result["average_precision"]
    return round(result["mean_iou"], 9), curves and curves["best_score_threshold"][0]


@pytest.mark.parametrize(
    ("preds", "advice", "score"),
    [
        (f"0 {BOX} 3\n0 0.1 0.1 0.1 0.1 41\n0 0.9 0.9 0.1 0.1", "", None),
        (f"0 {BOX} 0.9 7\n0 0.1 0.1 0.1 0.1 0.8", "", 0.9),
        (f"0 {BOX} 0.9 1\n" * 3, "", 0.9),
        (f"0 {BOX} 0.9 0", "--pred-format yolo", 0.9),
        (f"0 {BOX} {POINTS} 0.7", "--pred-format pose", 0.7),
        (f"0 {BOX} {POINTS} 0.7 12", "--pred-format pose", 0.7),
        (f"0 {BOX} {POINTS}", "--pred-format pose", None),
        ("0 0.4 0.4 0.6 0.4 0.5 0.6 0.7\n0 0 0 .1 0 .1 .1 0 .2 .1 .3 0.6", "--iou-type bbox", 0.7),
        ("0 0.4 0.4 0.6 0.4 0.5 0.6 0.7 5\n0 0 0 .1 0 .1 .1 0 .2 .1 .3 0.6 1", "--iou-type bbox", 0.7),
        ("0 0.4 0.4 0.6 0.4 0.5 0.6 5\n0 0 0 .1 0 .1 .1 0 .2 .1 .3 1", "--pred-format polygon", None),
        ("0 0.5 0.4 0.6 0.5 0.5 0.6 0.4 0.5 0.7", "--iou-type bbox", 0.7),
        ("0 0.5 0.4 0.6 0.5 0.5 0.6 0.4 0.5 0.7", "--pred-format polygon", 0.7),
    ],
)
def test_track_ids_poses_polygons_and_rotated_boxes(preds, advice, score, files):
    files({"t/a.txt": f"0 {BOX}", "p/a.txt": preds})
    assert outcome(followed(advice, "box", **FOLDERS) if advice else scored("box", **FOLDERS)) == (1, score)


def test_the_points_of_a_pose_are_counted_by_kpt_shape_or_the_target(files):
    files({"t/a.txt": f"0 {BOX}", "p/a.txt": f"0 {BOX} {FLAT_POINTS}", "d.yaml": "names: [a]\nkpt_shape: [8, 2]"})
    assert "kpt_shape" in refusal("box", **FOLDERS, pred_format="pose")
    assert outcome(scored("box", **FOLDERS, classes="d.yaml")) == (1, None)
    files({"t/a.txt": f"0 {BOX} {FLAT_POINTS}", "p/a.txt": f"0 {BOX} {FLAT_POINTS} 0.7"})
    assert outcome(followed("--target-format pose", "box", **FOLDERS)) == (1, 0.7)
    files({"t/a.txt": f"0 {BOX} 0.45 0.45 2 0 0 0", "p/a.txt": f"0 {BOX} 0.4 0.4 0.3 0.5 0.5 0.1 0.7"})
    assert outcome(scored("box", **FOLDERS)) == (1, 0.7)


def test_names_that_end_in_a_number_and_the_word_difficult(files):
    files({"t/a.txt": "limit 30 8 8 48 56 difficult\nlimit 0 0 9 9", "names.txt": "limit 30\nlimit"})
    files({"p/a.txt": "limit 30 0.9 8 8 48 56\nlimit 0.8 0 0 9 9"})
    assert "could be 'limit' or 'limit 30'" in refusal("box", **FOLDERS, target_format="xyxy")
    result = scored("box", **FOLDERS, target_format="xyxy", classes="names.txt")
    assert (result["class_names"], result["mean_ap"]) == (["limit 30", "limit"], pytest.approx(1))
    assert "1 object marked difficult" in notes(result)


def test_only_prose_and_lists_of_images_are_passed_over(files):
    files({f"{side}/{name}.txt": f"0 {BOX}" for side in "tp" for name in ("a", "readme_1")})
    files({"t/README.txt": b"Caf\xe9 data\n1 class", "t/train.txt": "data/a.jpg\n", "t/a.jpg": "photo"})
    result = scored("box", **FOLDERS)
    assert [row["image"] for row in result["images"]] == ["a", "readme_1"]
    assert "(train.txt)" in notes(result) and "(README.txt, a.jpg)" in notes(result)


def test_many_files_keep_their_rows_and_line_numbers(files, monkeypatch):
    monkeypatch.setattr("torch_iou.files.boxes.text_rows._BATCH_BYTES", 100)
    texts = [
        "",
        f"0 {BOX}",
        f"\r\n0  {BOX} \r\n\r\n1 {BOX}\r\n",
        "\n",
        f"1,{BOX.replace(' ', ',')}\n",
        f"0 {BOX}\r1 {BOX}",
    ] * 3
    files({f"t/{n:02}.txt": text for n, text in enumerate(texts)})
    assert [row[2] for row in score_boxes("t", sorted(Path("t").iterdir())).images.rows] == [0, 1, 2, 0, 1, 2] * 3
    files({"t/08.txt": f"\n0 {BOX}\n\n0 0.5 0.5 -0.1 0.1\n"})
    assert "t/08.txt, line 4: the box has a negative" in refusal("box", target="t", pred="t")


@pytest.mark.parametrize(
    ("rows", "delimiter", "advice"),
    [
        (["filename width height class xmin ymin xmax ymax score", "a.jpg 512 512 cat 128 0 384 128 0.9"], ",", ""),
        (["Export", "Image Label Conf X1 Y1 W H", "a.jpg cat 0,9 128,0 0 256 128"], ";", ""),
        ([" image_id name cx cy w h confidence", "0 a cat 0.5 0.125 0.5 0.25 0.9"], "\t", ""),
        (["image class x y width height score", "a cat 128 0 256 128 0.9"], ",", "--pred-format xywh"),
        (["image class x y width height score", "a cat 256 64 256 128 0.9"], ",", "--pred-format yolo"),
    ],
)
def test_csv(rows, delimiter, advice, files):
    files({"t/a.xml": voc_xml([("cat", (128, 0, 256, 256))])})
    with open("p.csv", "w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(row.split(" ") for row in rows)
    options = {"target": "t", "pred": "p.csv"}
    assert outcome(followed(advice, "box", **options) if advice else scored("box", **options)) == (0.5, 0.9)


def test_a_csv_target_gives_sizes_and_empty_images(files):
    header = "filename,width,height,class,xmin,ymin,xmax,ymax\n"
    files({"t.csv": f"{header}b.jpg,9,9,,,,,\na.jpg,100,200,0,40,80,60,120", "p/a.txt": f"0 {BOX}"})
    result = scored("box", target="t.csv", pred="p")
    assert [(row["image"], row["mean_iou"]) for row in result["images"]] == [("a", 1), ("b", None)]
    files({"t.csv": f"{header}a.jpg,2000,200,0,40,80,60,120\na.jpg,2000,200,0,40,80,1.280,120"})
    assert "line 3: 1.280 could hold a thousands separator" in refusal("box", target="t.csv", pred="p")
    files({"t.csv": header})
    assert "lists no images" in refusal("box", target="t.csv", pred="p")
    files({"t.csv": "image,class,links,oben,rechts,unten\na,0,1,1,2,2"})
    assert "not understood: links, oben" in refusal("box", target="t.csv", pred="p")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name;width;height\na.jpg;1.280;720", "1.280 is ambiguous"),
        ("a.jpg 1,000 720", "1,000 is ambiguous"),
        ("a.jpg 12.5 720", "whole pixels"),
        ("name,Hoehe,Breite\na.jpg,720,1280", "header is not understood"),
    ],
)
def test_sizes_that_are_refused(text, message, files):
    files({"t/a.txt": f"0 {BOX}", "sizes.csv": text})
    assert message in refusal("box", target="t", pred="t", image_sizes="sizes.csv")


def test_labelme(files):
    shapes = [
        {"label": "cat", "points": [[60, 120], [40, 80]], "shape_type": "rectangle"},
        {"label": "cat", "points": [[10, 10], [10, 20]], "shape_type": "circle"},
        {"label": "dog", "points": [[0, 0], [30, 5], [9, 40]], "shape_type": "polygon"},
        {"label": "nose", "points": [[1, 1]], "shape_type": "point"},
    ]
    document = {
        "version": "5.4.1",
        "flags": {},
        "shapes": shapes,
        "imageData": None,
        "imageHeight": 200,
        "imageWidth": 100,
    }
    files({"t/a.json": json.dumps(document), "p/a.txt": f"cat {BOX}\ncat .1 .05 .2 .1\ndog .15 .1 .3 .2"})
    for target in ("t", "t/a.json"):
        result = scored("box", target=target, pred="p")
        assert (result["mean_iou"], result["num_targets"]) == (pytest.approx(1), 3) and "1 point" in notes(result)
    assert "is for text rows" in refusal("box", **FOLDERS, target_format="xyxy")


@pytest.mark.parametrize("encoding", ["ISO-8859-1", "windows-1252", "UTF-16", "GBK"])
def test_xml_in_its_declared_encoding(encoding, files):
    xml = f'<?xml version="1.0" encoding="{encoding}"?>' + voc_xml([("café", (1, 1, 5, 5))])
    files({"t/a.xml": xml.encode(encoding), "p/a.txt": "café 0.9 1 1 6 6"})
    if encoding == "GBK":
        assert "Save it as UTF-8" in refusal("box", **FOLDERS)
    else:
        assert outcome(scored("box", **FOLDERS)) == (1, 0.9)


@pytest.mark.parametrize("kind", ["jpg", "png", "webp", "tif", "avif", "late.png", "bands.tif", "aerial.png"])
def test_photos_are_measured_as_they_are_shown(kind, files):
    files({"t/a.txt": f"0 {BOX}", "photos/.keep": ""})
    photo, path, size = Image.new("RGB", (20, 40)), Path(f"photos/a.{kind.split('.')[-1]}"), (40, 20)
    (exif := photo.getexif())[0x0112] = 6
    photo.save(path, exif=exif)
    if kind == "late.png":  # the EXIF chunk may follow the pixels
        data = path.read_bytes()
        start, stop = data.index(b"eXIf") - 4, data.index(b"IDAT") - 4
        path.write_bytes(data[:start] + data[stop:-12] + data[start:stop] + data[-12:])
    elif kind == "bands.tif":
        tifffile.imwrite(path, np.zeros((20, 40, 7), np.uint16), planarconfig="contig", photometric="minisblack")
    elif kind == "aerial.png":
        path.write_bytes(png(*(size := (30_000, 20_000))))
    assert score_boxes("t", "t", images="photos").boxes(0)[2] == size


CORNERS = np.random.default_rng(0).integers(20, 200, (30, 4)) @ (np.eye(4) + np.eye(4, k=2))
SIZES = CORNERS[:, 2:] - CORNERS[:, :2]
WRITTEN = {
    "left, top, right, bottom": CORNERS,
    "left, top, width, height": np.hstack([CORNERS[:, :2], SIZES]),
    "centre x, centre y, width, height": np.hstack([CORNERS[:, :2] + SIZES / 2, SIZES]),
    "top, left, bottom, right": CORNERS[:, [1, 0, 3, 2]],
}


def coco(boxes):
    entries = [{"image_id": n, "category_id": 0, "bbox": box, "score": 0.9} for n, box in enumerate(boxes.tolist())]
    images = [{"id": n, "file_name": f"{n}.jpg", "width": 400, "height": 400} for n in range(len(boxes))]
    return json.dumps({"images": images, "annotations": entries})


def text(boxes):
    return {f"p/{n}.txt": f"0 {' '.join(map(str, box))} 0.9" for n, box in enumerate(boxes)}


@pytest.mark.parametrize("meaning", [each for each in WRITTEN if each != "left, top, width, height"])
def test_boxes_that_are_written_another_way_are_refused(meaning, files):
    files({"right.json": coco(WRITTEN["left, top, width, height"]), "wrong.json": coco(WRITTEN[meaning])})
    for sides in ({"target": "right.json", "pred": "wrong.json"}, {"target": "wrong.json", "pred": "right.json"}):
        message = refusal("box", **sides)
        assert f"those of wrong.json were ({meaning}): if they are, save them as (left, top, width, height)." in message
    assert scored("box", target="right.json", pred="right.json")["mean_ap"] == 1


def test_a_declared_layout_that_does_not_fit_and_normalised_numbers_as_pixels(files):
    files({"t.json": coco(WRITTEN["left, top, width, height"])} | text(CORNERS))
    assert "pass --pred-format xyxy." in refusal("box", target="t.json", pred="p", pred_format="xywh")
    assert scored("box", target="t.json", pred="p", pred_format="xyxy")["mean_ap"] == 1
    files(text(CORNERS / 400))
    assert "look normalised" in refusal("box", target="t.json", pred="p", pred_format="xyxy")


def test_a_model_that_finds_little_is_still_scored(files):
    rng, target = np.random.default_rng(1), json.loads(coco(WRITTEN["left, top, width, height"]))
    boxes = rng.integers(20, 200, (9000, 4)).tolist()
    results = [{"image_id": n % 30, "category_id": 0, "bbox": box, "score": 0.5} for n, box in enumerate(boxes)]
    files({"t.json": json.dumps(target), "p.json": json.dumps(results)})
    assert 0 < scored("box", target="t.json", pred="p.json")["mean_ap"] < 0.05


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("Angle (deg)", "90", "rotated"),
        ("x3", "4", "rotated"),
        ("det_score", "0.75", "could hold the scores"),
        ("rotation", "0.0", ""),
        ("track", "7", ""),
    ],
)
def test_a_column_that_would_change_the_result_is_not_passed_over(column, value, message, files):
    files({"t.csv": "image,class,x1,y1,x2,y2,score\na,cat,0,0,8,8,1"})
    files({"p.csv": f"image,class,x1,y1,x2,y2,{column}\na,cat,0,0,8,4,{value}"})
    if message:
        assert message in refusal("box", target="t.csv", pred="p.csv")
    else:
        result = scored("box", target="t.csv", pred="p.csv")
        assert result["mean_iou"] == 0.5
        assert "The confidences in t.csv are passed over" in notes(result)


def test_a_target_s_names_that_differ_only_in_case_are_noted(files):
    files({"t.csv": "image,class,x1,y1,x2,y2\na,cat,0,0,8,8\na,Cat,9,9,20,20\na,dog,0,0,8,8"})
    assert "named alike, and scored apart: Cat, cat." in notes(scored("box", target="t.csv", pred="t.csv"))


def test_named_rows_are_read_at_once_with_their_line_numbers(files, monkeypatch):
    rows = f"\r\ntraffic light {BOX}{{0}}\r\n\r\nc-2 0.1 0.1 0.1 0.1{{0}}\r\n"
    files({"t/a.txt": rows.format(""), "t/b.txt": f"c-2 {BOX}", "p/a.txt": rows.format(" 0.9")})
    files({"nan/a.txt": f"c-2 nan {BOX}"})
    assert "at least four numbers" in refusal("box", target="t", pred="nan")
    monkeypatch.delattr("torch_iou.files.boxes.text_rows._parse_row")
    result = scored("box", **FOLDERS)
    assert (result["class_names"], result["mean_iou"]) == (["c-2", "traffic light"], pytest.approx(2 / 3))
    files({"t/b.txt": f"c-2 {BOX}\n\nc-2 0.5 0.5 -0.1 0.1"})
    assert "b.txt, line 3: the box has a negative" in refusal("box", **FOLDERS)


def test_a_data_set_of_boxes_does_not_make_predicted_poses_polygons(files):
    files({"images/a.png": np.zeros((8, 8), np.uint8), "labels/a.txt": f"0 {BOX}", "p/a.txt": f"0 {BOX} {POINTS} 0.7"})
    files({"d.yaml": "val: images\ntest: null\nnames: [person]"})
    assert outcome(followed("--pred-format pose", "box", target="d.yaml", pred="p")) == (1, 0.7)
    assert "Pass --split val" in refusal("box", target="d.yaml", pred="p", split="test")


def test_a_pair_as_python_prints_it():
    assert scored("pair", target="[0.5, 0.5, 0.5, 0.5]", pred="(0.5, 0.5, 0.5, 0.25)")["iou"] == 0.5


def test_a_report_does_not_keep_the_table_of_text_beside_its_boxes(files):
    files({"t/a.txt": f"0 {BOX}", "p/a.txt": f"0 {BOX} 0.9\n" * 3})
    assert score_boxes("p", "t").boxes(0)[0]["scores"].flags.c_contiguous
