"""The real data beside the repository, through the command line."""

import json

import numpy as np
import pytest

from torch_iou.files.masks.decoding import read_mask
from torch_iou.files.masks.runs import distinct

from .support.command import refusal, run, scored
from .support.places import DATA, SHARED, needs_shared

pytestmark = needs_shared


def expected(name):
    return json.loads((DATA / name / "expected.json").read_text())


MASK_FLAGS = {
    "camvid-unet": ["--num-classes 11 --ignore-index 11", "--preset camvid --resize nearest"],
    "camvid-colour": ["--classes colours.txt", "--preset camvid"],
    "voc-rgb": ["--preset voc"],
    "voc-palette": ["--preset voc --resize nearest"],
    "ade20k-sample": ["--preset ade20k --target-encoding raw --pred-encoding raw"],
    "davis-car-shadow": ["--num-classes 2"],
    "levir-change": ["--num-classes 2"] * 6,
    "saliency-soft": ["--num-classes 2 --threshold 127.5"],
}


@pytest.mark.parametrize("name", MASK_FLAGS)
def test_masks(name, files):
    for case, flags in zip(expected(name)["cases"], MASK_FLAGS[name], strict=True):
        if "colours.txt" in flags:
            files(
                {
                    "colours.txt": "".join(
                        f"{case['class_names'][v]} {k}\n" for k, v in case["target_map"]["table"].items()
                    )
                }
            )
        folders = {side: (DATA / name / case["pairs"][0][side]).parent for side in ("target", "pred")}
        result = scored("seg", *flags.split(), **folders)
        assert result["confusion"] == case["confusion_matrix"]
        assert result["unassigned"] == case["pred_outside_classes"]
        assert result["mean_iou"] == pytest.approx(case["miou"], abs=1e-12)
        assert sorted(image["mean_iou"] for image in result["images"]) == pytest.approx(
            sorted(p["miou"] for p in case["pairs"])
        )


@pytest.mark.slow
def test_every_encoding_is_read_or_refused_with_the_cause():
    for name, facts in expected("mask-encodings")["files"].items():
        if "pixel_counts" not in facts:
            continue
        path = DATA / "mask-encodings" / name
        mask = read_mask(str(path))
        first = mask._replace(values=mask.values[0]) if mask.is_volume else mask
        values = [
            key[1:][: 6 if mask.coloured else 2] if key[0] == "#" else hex(int(key)) for key in facts["pixel_counts"]
        ]
        assert distinct(first).tolist() == sorted(int(value, 16) for value in values)
        status, out, err = run("seg", target=path, pred=path, num_classes=2000, ignore_index=-1, json="-")
        if mask.coloured and "equal_channels" not in name:
            assert status == 2 and name in err and "holds colours" in err
        else:
            assert json.loads(out)["mean_iou"] == 1


VOC_TEXT = "--pred-format conf-cxcywh --pred-classes pred_txt.names"
BOX_FLAGS = {
    "coco-val2014-100": [""],
    "visdrone-dense": [""],
    "cats-toy": ["", ""],
    "voc-100-formats": [VOC_TEXT, f"{VOC_TEXT} --classes target_yolo.names --image-sizes target_voc", "", ""],
    "blood-cells-yolo": [
        "--classes classes.txt --image-sizes image_sizes.json --pred-class-offset -1",
        "--classes classes.txt --image-sizes image_sizes.json",
    ],
}


@pytest.mark.parametrize("name", BOX_FLAGS)
def test_average_precision(name, monkeypatch):
    monkeypatch.chdir(DATA / name)
    cases = [case for case in expected(name)["cases"] if case["name"] != "box-area"]
    for case, flags in zip(cases, BOX_FLAGS[name], strict=True):
        result = scored("box", *flags.split(), target=case["target"], pred=case["pred"])
        assert [-1 if v is None else v for v in result["stats"]] == pytest.approx(
            list(case["stats"].values()), abs=1e-9
        )
        by_class = dict(zip(result["class_names"], result["average_precision"]["ap"], strict=True))
        wanted = {name: ap for name, ap in case["per_class_ap"].items() if ap not in (None, -1)}
        assert {name: ap for name, ap in by_class.items() if ap is not None} == pytest.approx(wanted, abs=1e-9)


def test_box_iou():
    for case in json.loads((SHARED / "box_iou_expected.json").read_text())["cases"]:
        paths = {side: DATA / case["set"] / case[side] for side in ("target", "pred")}
        result = scored("box", score_threshold=case["score_threshold"], **paths)
        for key in ("num_targets", "mean_iou", "matched_iou", "recall_at_50"):
            assert result[key] == pytest.approx(case[key], abs=1e-6)


def test_wrong_readings_are_refused(monkeypatch):
    monkeypatch.chdir(DATA / "blood-cells-yolo")
    assert "--pred-class-offset -1" in refusal(
        "box", target="target", pred="pred_ultralytics.json", image_sizes="image_sizes.json"
    )
    assert "--pred-format yolo" in refusal("box", target="target", pred="pred_yolo", pred_format="conf-cxcywh")
    plain = scored("box", target="target", pred="pred_without_confidence")
    assert plain["stats"] is None and "no detections: 139" in " ".join(plain["notes"])
    sizeless = scored("box", target="target", pred="pred_yolo")
    assert sizeless["mean_ap"] == pytest.approx(expected("blood-cells-yolo")["cases"][1]["stats"]["AP"], abs=1e-6)
    assert np.array(sizeless["stats"])[[3, 4, 5, 9, 10, 11]].tolist() == [None] * 6
    monkeypatch.chdir(DATA / "voc-100-formats")
    assert "--pred-format conf-cxcywh" in refusal(
        "box", target="target_voc", pred="pred_txt", pred_classes="pred_txt.names"
    )
    assert "--pred-classes" in refusal("box", target="target_voc", pred="pred_txt", pred_format="conf-cxcywh")


@pytest.mark.parametrize("folder", sorted(SHARED.glob("file_cases/*")), ids=lambda folder: folder.name)
def test_file_cases(folder, monkeypatch):
    monkeypatch.chdir(folder)
    case = json.loads((folder / "case.json").read_text())
    status, out, err = run(*case["command"], json="-")
    if status or "expect" not in case:
        assert status == 2 and all(word in err for word in case["expect_error"]), err
    else:
        for key, value in case["expect"].items():
            assert json.loads(out)[key] == (pytest.approx(value, abs=1e-6) if isinstance(value, float) else value)
