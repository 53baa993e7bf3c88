"""`torch-iou seg` by image, by group and near boundaries."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

from torch_iou import SegmentationMIoU, score_masks

from .support.command import followed, notes, refusal, run, scored
from .support.places import DATA, needs_shared
from .test_per_image import blobs

PREDS, TARGET = blobs(np.random.default_rng(0), (6, 20, 30), range(4)).byte().numpy().reshape(2, 3, 20, 30)
TARGET[0, TARGET[0] == 3], PREDS[0, PREDS[0] == 3] = 0, 0
SIDES = {"target": "target", "pred": "pred", "classes": "classes.txt"}
REGIONS = {"whole tumor": [1, 2, 3], "tumor core": [2, 3], "enhancing": [3]}
DATASET = json.dumps({"labels": {"background": 0, **REGIONS, "enhancing": 3, "ignore": 4}})


@pytest.fixture
def masks(files):
    files({f"{side}/{row}.png": each[row] for side, each in (("pred", PREDS), ("target", TARGET)) for row in range(3)})
    files({"classes.txt": "background\noedema\n=core\nenhancing"})
    return files


def of_metric(preds=PREDS, target=TARGET, **options):
    metric = SegmentationMIoU(4, per_image=True, **options)
    metric.update(preds, target)
    return metric.report()


@pytest.mark.parametrize("backend", ["numpy", pytest.param("numba", marks=pytest.mark.slow)])
@pytest.mark.parametrize("options", [{}, {"boundary": 2, "empty": "perfect", "exclude": 0}])
def test_files_score_as_the_metric_does(masks, options, backend):
    report = score_masks("pred", "target", num_classes=4, groups=REGIONS, backend=backend, **options)
    expected = of_metric(groups=REGIONS, **options)
    assert report.to_dict() == expected.to_dict()
    assert report.per_image.names == report.groups.per_image.names == ("0", "1", "2")
    assert np.array_equal(report.groups.per_image.right, expected.groups.per_image.right)
    assert [row[1] for row in report.images.rows] == expected.per_image.image_iou.tolist()


def test_json_csv_and_page(masks):
    flags = ["--groups", "tumour=1,=core,enhancing", "core=2, 3", "--boundary", 0.05, "--empty", "skip_target"]
    expected = of_metric(groups={"tumour": [1, 2, 3], "core": [2, 3]}, boundary=0.05, empty="skip_target")
    result = scored("seg", *flags, csv="out.csv", **SIDES)
    assert {key: result[key] for key in expected.summary()} == expected.summary()
    np.testing.assert_equal(np.array(result["per_image"]["dice"], float), expected.per_image.dice)
    rows = {(row["kind"], row["name"]): row for row in csv.DictReader(Path("out.csv").read_text().splitlines())}
    assert float(rows["image", "1"]["dice/=core"]) == expected.per_image.dice[1, 2]
    assert float(rows["image", "2"]["groups/iou/core"]) == expected.groups.per_image.iou[2, 1]
    assert rows["image", "0"]["iou/enhancing"] == ""
    assert float(rows["group", "tumour"]["per_image_dice"]) == expected.groups.per_image.class_dice[0]
    assert float(rows["class", "oedema"]["boundary_iou"]) == expected.boundary_iou[1]
    assert "per_image/mean_class_dice" in run("seg", **SIDES)[1]


@pytest.mark.parametrize("file", ["groups.json", "groups.yaml", "other/dataset.json"])
def test_groups_from_a_file(masks, file):
    masks({file: DATASET if "dataset" in file else json.dumps(REGIONS)})
    assert scored("seg", groups=file, **SIDES)["groups"]["iou"] == of_metric(groups=REGIONS).groups.iou.tolist()
    assert "overwrite" in refusal("seg", groups=file, json=file, **SIDES)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--groups", "core"], "NAME=CLASS,CLASS"),
        (["--groups", "core="], "has no class"),
        (["--groups", "core=1", "core=2"], "names 'core' twice"),
        (["--groups", "core=9"], "from 0 to 3"),
        (["--groups", "core=liver"], "'liver', which is not a class"),
        (["--groups", "list.json"], "a mapping from names"),
        (["--groups", "nested.json"], "must be an integer"),
        (["--groups", "plain.json"], "no regions"),
        (["--groups", "larger.json"], "not the ids of these classes"),
        (["--groups", "missing.json"], "missing.json"),
        (["--boundary", "2.5"], "--boundary must be"),
    ],
)
def test_bad_flags(masks, flags, message):
    masks({"list.json": "[1]", "nested.json": '{"a": [[1]]}', "plain.json": '{"labels": {"background": 0, "a": 1}}'})
    masks({"larger.json": '{"labels": {"background": 0, "a": [1, 7]}}'})
    assert message in refusal("seg", *flags, **SIDES)


@pytest.mark.parametrize("home", ["results/fold_0/validation", "results", "data"])
def test_an_nnunet_results_folder(files, home):
    nibabel = pytest.importorskip("nibabel")
    sides = {"pred": "results/fold_0/validation", "target": "data/gt_segmentations"}
    files({f"{home}/dataset.json": DATASET, f"{sides['pred']}/summary.json": "{}", f"{sides['target']}/.keep": ""})
    preds, target = PREDS.reshape(3, 2, 10, 30), np.where(PREDS == 1, 4, TARGET).reshape(3, 2, 10, 30)
    for folder, volumes in zip(sides.values(), (preds, target), strict=True):
        for row, volume in enumerate(volumes):
            nibabel.save(nibabel.Nifti1Image(volume, np.eye(4)), f"{folder}/case_{row}.nii.gz")
    result, expected = scored("seg", **sides), of_metric(preds, target, ignore_index=4, groups=REGIONS).groups
    assert result["groups"]["names"] == list(REGIONS) and f"{home}/dataset.json" in notes(result)
    assert result["groups/per_image/mean_class_dice"] == expected.per_image.mean_class_dice
    assert "for images, not volumes" in refusal("seg", boundary=1, **sides)
    Path(sides["pred"], "case_0.nii.gz").unlink()  # as for a case of another fold
    assert followed("--skip-bad", "seg", **sides)["per_image"]["names"] == ["case_1", "case_2"]
    files({"data/dataset.json": DATASET, "results/dataset.json": DATASET.replace("2, 3]", "2]")})
    assert "list different labels" in refusal("seg", **sides)


@needs_shared
@pytest.mark.parametrize("model", ["pred_BIT", "pred_Unet"])
def test_levir_as_other_tools_score_it(model):
    expected = json.loads((DATA / "more_expected.json").read_text())["levir-change"][model]
    report = score_masks(DATA / "levir-change" / model, DATA / "levir-change/target", num_classes=2, boundary=0.02)
    assert report.boundary_iou == pytest.approx(expected["boundary_iou"]["0.02 plain"]["per_class"])
    assert report.per_image.class_dice == pytest.approx(expected["nnunet"]["Dice"]["per_class"])
