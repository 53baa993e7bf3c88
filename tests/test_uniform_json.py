"""The kernels that scan JSON give what a parser gives, or leave the file to it."""

import json
import os
import pickle
import random
import re
from pathlib import Path

import numpy as np
import pytest

from torch_iou import score_boxes
from torch_iou.core.workspace import array_workspace
from torch_iou.files.boxes import coco, coco_entries, uniform_json

HOST, ROUNDS = array_workspace("numba"), int(os.environ.get("FUZZ_ROUNDS", 200))
RLES = [{"size": [9, 5], "counts": counts} for counts in ("1\\1", "0]1", "4320N2l0")]


def scanned_numbers(texts):
    found = HOST.kernels.scan_polygons(np.frombuffer(f"[[{', '.join(texts)}]]".encode(), np.uint8))
    return found and found[0].tolist()


def test_numbers_are_rounded_as_python_rounds_them():
    rng = np.random.default_rng(0)
    values = rng.uniform(-1, 1, 100 * ROUNDS) * 10.0 ** rng.integers(-60, 12, 100 * ROUNDS)
    texts = [*map(repr, values.tolist()), *map(repr, values.astype(np.float32).tolist()), "0", "-0.0", "1.5E+1", "7e0"]
    texts += [f"{value:.17e}" for value in values]
    assert scanned_numbers(texts) == list(map(float, texts))


@pytest.mark.parametrize(
    "text", ["01", "1.", ".5", "-", "+1", "1e", "NaN", "1e400", "1e-400", str(2**53 + 1), f"{2**52}.5", "0." + "1" * 30]
)
def test_faulty_and_doubtful_numbers_are_left_to_the_parser(text):
    assert scanned_numbers(["1", text]) is None


def results(count, **more):
    rng = random.Random(0)
    return [
        {
            "image_id": rng.choice([1, 1, 2]),
            "category_id": rng.choice([1, 2]),
            "bbox": [rng.random(), 1, 3.5, 4 + rng.random()],
            "score": rng.random() ** 30,
            "segmentation": rng.choice(RLES),
            "poly": [0, 0, 4, rng.random(), 4, 4, 0, 4],
        }
        | {key: rng.choice(values) for key, values in more.items()}
        for _ in range(count)
    ]


def outcome(backend, iou_type):
    try:
        found = coco.read_coco(Path("p.json"), False, iou_type, backend)
    except ValueError as error:
        return str(error)
    columns = found.rows.columns
    images, labels = (
        [found.images[image] for image in found.rows.images],
        [found.labels[at] for at in columns["labels"]],
    )
    numbers = [columns[key].tolist() for key in ("boxes", "scores", "area", "corners") if key in columns]
    if "text" in columns:
        rows = zip(columns["text"], columns["masks"].tolist(), strict=True)
        masks = [{"size": size, "counts": bytes(text[a:b]).decode(errors="replace")} for text, (a, b, *size) in rows]
    else:
        masks = [json.loads(bytes(mask)) if not isinstance(mask, list) else mask for mask in columns.get("masks", ())]
    rows = zip(columns["places"].tolist(), images, labels, *numbers, *[masks] * bool(masks), strict=True)
    return found.has_file_names, found.box_format, sorted(rows)


@pytest.mark.parametrize("iou_type", [None, "segm", "obb"])
@pytest.mark.parametrize(
    ("style", "more"),
    [
        ({}, {}),
        ({"indent": 8, "sort_keys": True}, {"image_id": ["a", "b 1"], "file_name": ["x\\a.jpg", "b.png"]}),
        ({"separators": (",", ":"), "ensure_ascii": False}, {"category_name": ["é", "cat", ""], "iscrowd": [False]}),
    ],
)
def test_results_written_alike_need_no_parser(files, monkeypatch, iou_type, style, more):
    monkeypatch.setattr(uniform_json, "_PIECE_BYTES", 1500)
    files({"p.json": json.dumps(results(40, **more), **style) + "\n"})
    expected = outcome("numpy", iou_type)
    monkeypatch.delattr(coco, "_parse")
    assert outcome("numba", iou_type) == expected and len(expected[2]) == 40


@pytest.mark.parametrize(
    "more",
    [
        {"image_id": [2**53, 2**53 + 1]},
        {"image_id": [1, "1"]},
        {"score": ["0.5", "0.25"]},
        {"score": [0.5, None]},
        {"file_name": ["é.jpg", 'a".jpg']},
        {"bbox": [[1, 2, 3]]},
        {"segmentation": [[[0, 0, 4, 0, 0, 4]]]},
        {"segmentation": [RLES[0], RLES[0] | {"size": [9.5, 5]}]},
        {"segmentation": [{"size": [9, 5], "counts": [45]}]},
        {"parts": [[{"a": 1}, {"a": 2}]]},
    ],
)
def test_other_results_are_left_to_the_parser(files, more):
    files({"p.json": json.dumps(results(9, **more))})
    assert coco_entries.scanned_results(HOST, Path("p.json"), coco_entries.Outlined, "segm") is None
    assert repr(outcome("numba", "segm")) == repr(outcome("numpy", "segm"))


def test_fuzzed_results_are_read_alike(files, monkeypatch):
    monkeypatch.setattr(uniform_json, "_PIECE_BYTES", 300)
    rng, sound, kinds = random.Random(0), json.dumps(results(5, file_name=["a.jpg"])), set()
    for _ in range(ROUNDS):
        at, iou_type = rng.randrange(len(sound)), rng.choice([None, "segm", "obb"])
        new = rng.choice([*'0159.-e,"\\[]{}: ', "", "\1", "\2", "\n"])
        if new < " " and re.search(r'"counts": "[^"]*$', sound[:at]):
            continue  # that is refused later, as a damaged RLE
        files({"p.json": sound[:at] + new + sound[at + rng.randrange(2) :]})
        expected = outcome("numpy", iou_type)
        assert repr(outcome("numba", iou_type)) == repr(expected), Path("p.json").read_text()
        kinds.add(type(expected))
    assert kinds == {str, tuple}


@pytest.mark.parametrize("as_data_set", [False, True])
def test_scanned_masks_are_scored_shown_and_pickled(files, as_data_set):
    guessed, tables = results(30), {"images": [{"id": image, "width": 5, "height": 9} for image in (1, 2, 3)]}
    true = [each | {"segmentation": [[0, 0, 5, 0, 5, 9, 0, 8]]} for each in guessed[:4]]
    document = tables | {"annotations": guessed} if as_data_set else guessed
    files({"t.json": json.dumps(tables | {"annotations": true}), "p.json": json.dumps(document)})
    plain, tuned = (score_boxes("p.json", "t.json", iou_type="segm", backend=each) for each in ("numpy", "numba"))
    assert "text" in tuned._data.preds.columns and plain.mean_ap > 0
    tuned = pickle.loads(pickle.dumps(tuned))
    np.testing.assert_equal((tuned.to_dict(), tuned.diagnosis.errors), (plain.to_dict(), plain.diagnosis.errors))
    np.testing.assert_equal(*([report.boxes(image) for image in range(3)] for report in (tuned, plain)))
    guessed[20]["segmentation"] = RLES[0] | {"counts": "1\\2"}
    files({"p.json": json.dumps(document)})
    with pytest.raises(ValueError, match=r"of the image . in p.json is an RLE that does not add up"):
        score_boxes("p.json", "t.json", iou_type="segm", backend="numba")
