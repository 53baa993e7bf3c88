"""Comparing reports on files, and several models in one command."""

import csv
import inspect
import json
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import torch_iou
from torch_iou import compare, score_boxes, score_masks
from torch_iou.files.boxes import scoring as box_scoring
from torch_iou.files.masks import counting

from .support.command import followed, notes, refusal, run, scored
from .support.places import DATA, run_python

MASKS = ["--target", "t", "--num-classes", 3, "--pred", "runs/a/out", "runs/b/out"]
BOXES = ["--target", "labels", "--pred", "first", "--pred", "second"]


@pytest.fixture
def models(files):
    """The second model stores its masks as arrays, and sees a box in an image that has no label file."""
    rng = np.random.default_rng(0)
    for name in "vwxyz":
        true, first, second = rng.integers(3, size=(3, 4, 6), dtype=np.uint8)
        files({f"t/{name}.png": true, f"runs/a/out/{name}.png": first, f"runs/b/out/{name}.npy": second})
        rows = np.column_stack([[0, 1], rng.uniform(0.3, 0.7, (2, 2)), np.full((2, 2), 0.3)])
        for folder in ("labels", "first", "second"):
            near = np.c_[rows + np.pad(rng.normal(0, 0.02, (2, 4)), ((0, 0), (1, 0))), rng.uniform(0.3, 1, 2)]
            table = rows if folder == "labels" else near
            files({f"{folder}/{name}.txt": "\n".join(" ".join(f"{cell:g}" for cell in row) for row in table)})
    files({"second/background.txt": "0 0.5 0.5 0.2 0.2 0.99"})


def mask_reports():
    return {name: score_masks(f"runs/{name}/out", "t", num_classes=3) for name in "ab"}


def test_the_command_gives_what_separate_runs_do(models):
    result, expected = scored("seg", *MASKS, "--boundary", 1, seed=4, worst=2), compare(mask_reports(), seed=4)
    assert result["names"] == ["a", "b"] and result["difference_intervals"] == expected.difference_intervals.tolist()
    assert result["reports"] == [scored("seg", *MASKS[:5], f"runs/{name}/out", "--boundary", 1) for name in "ab"]
    spreads = abs(np.subtract(*(report.images["mean_iou"] for report in mask_reports().values())))
    assert [row["image"] for row in result["worst"]] == ["vwxyz"[row] for row in np.argsort(-spreads)[:2]]
    result = scored("box", *BOXES)
    assert result["headline"] == "mean_ap" and result["scores"] == [each["mean_ap"] for each in result["reports"]]
    assert result["reports"] == [scored("box", *BOXES[:3], name) for name in ("first", "second")]


def test_targets_are_read_once(models, monkeypatch):
    reads = []
    for module, name in ((counting, "read_mask"), (box_scoring, "read_target")):
        read = getattr(module, name)
        monkeypatch.setattr(module, name, lambda path, *more, read=read: reads.append(str(path)) or read(path, *more))
    assert run("seg", *MASKS, workers=1)[0] == run("box", *BOXES)[0] == 0
    assert len(reads) == len(set(reads)) == 3 * 5 + 1


def test_files_pair_by_name(models):
    reports = mask_reports()
    backwards = [f"t/{name}.png" for name in "zyxwv"]
    turned = score_masks(sorted(Path("runs/b/out").iterdir()), backwards, num_classes=3)
    assert turned.images["image"][0] == "z"
    for headline in ("mean_iou", "per_image/mean_iou"):
        found, expected = (compare(each, headline=headline) for each in ({"a": reports["a"], "b": turned}, reports))
        assert (found.difference_intervals == expected.difference_intervals).all()
        assert (found.image_scores == expected.image_scores).all()
    with pytest.raises(ValueError, match="model 2 lacks 1 of the images that model 1 has, such as z"):
        compare([turned, score_masks("runs/a/out", backwards[1:], num_classes=3)])
    with pytest.raises(ValueError, match="different targets"):
        compare([turned, score_masks("runs/a/out", "runs/a/out", num_classes=3)])


@pytest.mark.parametrize("headline", ["mean_ap", "mean_iou"])
def test_boxes_are_as_if_each_resample_were_a_folder(headline, models, files):
    comparison = compare([score_boxes(name, "labels") for name in ("first", "second")], headline=headline, resamples=5)
    assert comparison.image_names == ("background", *"vwxyz")
    samples = []
    for number, rows in enumerate(np.random.default_rng(0).integers(6, size=(5, 6))):
        for folder in ("labels", "first", "second"):
            paths = [Path(folder, f"{comparison.image_names[row]}.txt") for row in rows]
            files({f"{number}/{folder}/{k}.txt": path.read_text() for k, path in enumerate(paths) if path.exists()})
        first, second = (score_boxes(f"{number}/{name}", f"{number}/labels") for name in ("first", "second"))
        samples.append(getattr(second, headline) - getattr(first, headline))
    np.testing.assert_allclose(comparison.difference_intervals[1], np.percentile(samples, [2.5, 97.5]), atol=1e-8)


def test_a_model_with_no_scores(models, files):
    files(
        {f"second/{name}.txt": Path(f"labels/{name}.txt").read_text() for name in "vwxyz"}
        | {"second/background.txt": ""}
    )
    assert "headline mean_iou" in refusal("box", *BOXES)
    assert scored("box", *BOXES, headline="mean_iou")["scores"][1] == pytest.approx(1)


def test_a_bad_file_is_skipped_for_every_model(models, files):
    Path("runs/a/out/v.png").unlink()
    files({"runs/b/out/w.npy": b"broken"})
    assert "no prediction in runs/a/out" in refusal("seg", *MASKS)
    result = scored("seg", *MASKS, "--skip-bad")
    assert result["image_names"] == list("xyz") and "Skipped v" in notes(result) and "Skipped w" in notes(result)
    assert result["scores"][0] == score_masks("runs/a/out", [f"t/{name}.png" for name in "xyz"], num_classes=3).mean_iou


def test_names_and_outputs(models):
    status, out, _ = run(
        "seg", *MASKS, "--names", "=old", "new|est", "--percent", format="markdown", csv="t.csv", worst=1
    )
    first, second = compare(mask_reports()).scores
    assert status == 0 and r"| new\|est " in out and f"**{100 * max(first, second):.2f}**" in out
    rows = list(csv.DictReader(Path("t.csv").read_text().splitlines()))
    assert [row["model"] for row in rows] == ["'=old", "new|est"] and float(rows[1]["difference"]) == second - first
    assert run("box", *BOXES, matches="m.csv")[0] == 0
    assert [row["model"] for row in csv.DictReader(Path("m.csv").read_text().splitlines())] == ["first"] * 20 + [
        "second"
    ] * 21
    twice = scored("seg", *MASKS[:-1], "runs/a/out")
    assert twice["names"] == ["out (1)", "out (2)"] and twice["difference_intervals"][1] == [0, 0]
    assert scored("box", *BOXES[:1], "labels/v.txt", "--pred", "first/v.txt", "second/v.txt")["names"] == [
        "first",
        "second",
    ]
    assert scored("seg", *MASKS[:-1], resamples=1000)["intervals"] == compare(mask_reports()).intervals[:1].tolist()


def test_each_model_has_its_own_options(models, files):
    expected = scored("box", *BOXES)["scores"]
    for path in Path("second").iterdir():
        path.write_text("\n".join(f"{int(row[0]) + 1}{row[1:]}" for row in path.read_text().splitlines()))
    assert followed("--pred-class-offset auto -1", "box", *BOXES)["scores"] == expected
    expected = scored("seg", *MASKS)["scores"]
    files({f"runs/b/out/{name}.npy": np.load(f"runs/b/out/{name}.npy") * 2 for name in "vwxyz"})
    assert scored("seg", *MASKS, "--pred-map", "auto", "0:0,2:1,4:2")["scores"] == expected
    assert "one for each --pred, but it has 3" in refusal("seg", *MASKS, "--pred-suffix", *"abc")


def test_no_flag_is_dropped(models, files):
    assert "--names needs" in refusal("seg", *MASKS, "--names", "a", "a")
    assert "--names needs" in refusal("seg", *MASKS, "--names", "a")
    assert "--worst-by" in refusal("box", *BOXES, worst_by="extra")
    assert "--format" in refusal("seg", *MASKS, format="latex", json="-")
    assert "--percent" in refusal("seg", *MASKS, "--percent", csv="-")
    assert "resamples must be" in refusal("seg", *MASKS, resamples=10**9)
    assert "would overwrite" in refusal("seg", *MASKS, csv="runs/b/out/v.npy")
    files({"second/v.txt": "0 0.5"})
    assert "With --pred second: " in refusal("box", *BOXES)


@pytest.mark.slow
def test_a_small_comparison_loads_neither_torch_nor_numba(models):
    code = f"""import sys; from torch_iou.cli import main
assert main(["box", *{BOXES}]) == main(["seg", *map(str, {MASKS})]) == 0
assert not {{"torch", "numba", "matplotlib", "pandas"}} & set(sys.modules)"""
    run_python("-c", code, cwd=Path.cwd())


def test_pickles_name_no_private_module(models, files):
    files({"classes.txt": "a #000000\nb #ff0000", "colour/v.png": np.array([[[255, 0, 0], [0, 0, 0]]], np.uint8)})
    skipping = score_masks(["runs/a/out/v.png"], "t", num_classes=3, skip_bad=True, groups={"g": [0, 1]})
    masks = [
        skipping,
        score_masks("colour", "colour", classes="classes.txt"),
        score_masks("t", "t", num_classes=2, threshold=1),
    ]
    boxes = score_boxes("second", "labels")
    assert boxes.diagnosis.matches and boxes.diagnosis.errors
    for value in (*masks, boxes, compare([boxes, boxes])):
        data = pickle.dumps(value)
        assert {text for _, text, _ in pickletools.genops(data) if "torch_iou" in str(text)} == {"torch_iou"}
        copy = pickle.loads(data)
        assert type(copy) is getattr(torch_iou, type(value).__name__) and str(copy) == str(value)
        for method in ("labels", "boxes"):
            if hasattr(value, method):
                np.testing.assert_equal(getattr(copy, method)(0), getattr(value, method)(0))
    assert pickle.loads(pickle.dumps(skipping)).skipped[0].name == "w"


def test_the_functions_for_one_model_show_their_options():
    for function in (score_masks, score_boxes):
        assert list(inspect.signature(function).parameters)[:2] == ["preds", "target"] and function.__doc__
        assert pickle.loads(pickle.dumps(function)) is function
        with pytest.raises(TypeError, match=f"{function.__name__}.*'clases'"):
            function(preds="a", target="b", clases="c")


def test_a_data_sets_own_colours(files):
    def with_palette(*colours):
        image = Image.fromarray(np.array([[0, 1]], np.uint8))
        image.putpalette([level for colour in colours for level in colour])
        return image

    files({"grey/a.png": [[0, 1]], "palette/a.png": with_palette((0, 0, 9), (200, 0, 0))})
    files({"ramp/a.png": with_palette((0, 0, 0), (1, 1, 1)), "c.txt": "a #102030 #ffffff\nb #405060"})
    for target, options, expected in [
        ("grey", {"classes": "c.txt"}, ["#102030", "#405060"]),
        ("palette", {"num_classes": 2}, ["#000009", "#c80000"]),
        ("ramp", {"num_classes": 2}, None),
        ("grey", {"num_classes": 2}, None),
    ]:
        assert score_masks("grey", target, **options).class_colours() == expected
    assert (
        score_masks(
            "grey", "grey", preset="cityscapes", target_encoding="train", pred_encoding="train"
        ).class_colours()[0]
        == "#804080"
    )


@pytest.mark.skipif(not DATA.exists(), reason="needs the shared data")
def test_six_real_models():
    folder = DATA / "levir-change"
    expected = {
        f"pred_{case['name']}": case["miou"] for case in json.loads((folder / "expected.json").read_text())["cases"]
    }
    result = scored("seg", "--pred", *(folder / name for name in expected), target=folder / "target", num_classes=2)
    assert dict(zip(result["names"], result["scores"], strict=True)) == pytest.approx(expected, abs=1e-12)
