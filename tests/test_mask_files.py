"""`torch-iou seg`: encodings, classes and pairing."""

import json
import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.metrics import jaccard_score

from torch_iou import score_masks
from torch_iou.core.presets import load_preset, preset_names
from torch_iou.files.classes import read_classes

from .support.command import followed, notes, refusal, scored
from .support.references import confusion

TARGET = np.array([[0, 0, 1, 1], [2, 2, 2, 1]], np.uint8)
PREDS = np.array([[0, 1, 1, 1], [2, 2, 0, 1]], np.uint8)
CONFUSION = [[1, 1, 0], [0, 3, 0], [1, 0, 2]]
COLOURS = np.array([[0, 0, 0], [255, 0, 0], [0, 0, 255]], np.uint8)
FOLDERS = {"target": "t", "pred": "p"}


def paletted(values, colours):
    image = Image.fromarray(values)
    image.putpalette(np.asarray(colours, np.uint8).tobytes())
    return image


ENCODED = {
    "grey.png": lambda v: v,
    "16-bit.png": lambda v: v.astype(np.uint16),
    "2-bit palette.png": lambda v: paletted(v, 255 - COLOURS // 2),
    "8-bit palette.PNG": lambda v: paletted(v, np.arange(768)[::-1] % 256),
    "alpha.png": lambda v: np.dstack([v, v * 50]),
    "repeated.png": lambda v: np.dstack([v] * 3),
    "colour.png": lambda v: COLOURS[v],
    "rgba.png": lambda v: np.dstack([COLOURS[v], v * 9]),
    "colour.tif": lambda v: COLOURS[v],
    "colour.npy": lambda v: COLOURS[v],
    "32-bit.tiff": lambda v: v.astype(np.int32),
    "palette.bmp": lambda v: paletted(v, COLOURS),
    "palette.gif": lambda v: paletted(v, 255 - COLOURS // 2),
    "array.npy": lambda v: np.asfortranarray(v.astype(">i4")[None]),
    "float.npy": lambda v: v.astype(np.float32),
}


@pytest.mark.parametrize("backend", ["auto", "numba"])
@pytest.mark.parametrize("name", ENCODED)
def test_encodings(name, backend, files):
    files({name: ENCODED[name](TARGET), "p.png": PREDS, "c.txt": "a #000000\nb 255 0 0\nc #0000ff #00ff00"})
    assert score_masks("p.png", name, classes="c.txt", backend=backend).confusion.tolist() == CONFUSION
    assert score_masks(name, "p.png", classes="c.txt", backend=backend).confusion.T.tolist() == CONFUSION


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (37, 53)])
@pytest.mark.parametrize("name", ["colour.png", "rgba.png", "repeated.png"])
def test_colours_on_both_sides(shape, name, files):
    preds, target = np.random.default_rng(0).integers(3, size=(2, *shape), dtype=np.uint8).repeat(3, 2)[..., 1:]
    files(
        {"p/a.png": ENCODED[name](preds), "t/a.png": ENCODED[name](target), "c.txt": "a #000000\nb #ff0000\nc #0000ff"}
    )
    report = score_masks("p", "t", classes="c.txt")
    np.testing.assert_array_equal(report.confusion, confusion(preds, target, 3)[:3, :3])
    np.testing.assert_array_equal(report.labels(0), [preds, target])


def test_volumes_scores_and_resizing(files):
    pages = [Image.fromarray(TARGET)] * 3
    files({"p.npy": np.stack([PREDS] * 3), "t.png": TARGET, "s.npy": np.eye(3, dtype=np.float32)[:, PREDS] * 0.9})
    pages[0].save("t.tif", save_all=True, append_images=pages[1:])
    assert score_masks("p.npy", "t.tif", num_classes=3).confusion.tolist() == (3 * np.array(CONFUSION)).tolist()
    assert scored("seg", target="t.png", pred="s.npy", num_classes=3)["confusion"] == CONFUSION
    small = np.random.default_rng(0).integers(3, size=(5, 7), dtype=np.uint8)
    large = torch.nn.functional.interpolate(torch.from_numpy(small)[None, None], (13, 9))[0, 0].numpy()
    files({"small.png": small, "large.png": large})
    assert "small.png is 7x5 and large.png is 9x13" in refusal(
        "seg", target="large.png", pred="small.png", num_classes=3
    )
    assert scored("seg", target="large.png", pred="small.png", num_classes=3, resize="nearest")["mean_iou"] == 1


def test_0_and_255_are_chosen_for_a_whole_side(files):
    files({"t/a.png": [[0, 0]], "t/b.png": [[0, 255]], "t/c.png": np.array([[True, True]])})
    files({"p/a.png": [[0, 0]], "p/b.png": [[1, 1]], "p/c.png": np.array([[True, False]])})
    result = scored("seg", **FOLDERS, num_classes=2)
    assert (result["confusion"], result["target_encoding"], result["pred_encoding"]) == (
        [[2, 1], [1, 2]],
        "binary",
        "index",
    )
    either = {"num_classes": 2, "ignore_index": 255, "pred_encoding": "index"}  # is c's white the class, or ignored?
    assert followed("--target-encoding index", "seg", **FOLDERS, **either)["ignored_pixels"] == 1
    files({"t/c.png": [[1, 255]]})
    message = refusal("seg", **FOLDERS, num_classes=2)
    assert "c.png has 1 pixel of unknown value 1" in message and "b.png" in message and "--ignore-index" in message


def test_thresholds(files):
    files({"soft.png": [[0, 127, 128, 250]], "hard.png": [[0, 1, 1, 1]], "p.npy": np.array([[0.1, 0.5, 0.6, 0.9]])})
    wanted = [[1, 0], [1, 2]]
    assert scored("seg", target="hard.png", pred="soft.png", num_classes=2, threshold=127)["confusion"] == wanted
    assert scored("seg", target="hard.png", pred="p.npy", num_classes=2, threshold=0.5)["confusion"] == wanted
    assert "127.5" in refusal("seg", target="hard.png", pred="soft.png", num_classes=2, threshold=0.5)
    assert "--threshold" in refusal("seg", target="hard.png", pred="soft.png", num_classes=2)
    assert "unknown value (from 0.1" in refusal("seg", target="soft.png", pred="p.npy", num_classes=2, threshold=127)


def test_maps_ignored_colours_and_exclusion(files):
    files(
        {
            "t.png": np.array([1, 3, 5], np.uint8)[TARGET],
            "p.png": PREDS,
            "rgb.png": COLOURS[TARGET],
            "c.txt": "a #000000\nb #ff0000",
        }
    )
    result = scored(
        "seg", target="t.png", pred="p.png", num_classes=3, target_map="1:0, 3:1,4:255,5:2,7:none", exclude=0
    )
    assert (result["confusion"], result["excluded"]) == (CONFUSION, [0])
    assert scored("seg", target="p.png", pred="p.png", num_classes=3, target_map="1:255")["iou"] == [1, None, 1]
    assert "unknown colour #0000ff" in refusal("seg", target="rgb.png", pred="rgb.png", classes="c.txt")
    assert scored("seg", "--ignore-index", "#0000ff", 0, target="rgb.png", pred="rgb.png", classes="c.txt")["iou"] == [
        None,
        1,
    ]
    for spelt in ("[[1,0],[3,1],[4,255],[5,2]]", "[(1, 0), (3, 1), (5, 2), (7, None)]", '{"1": 0, "3": 1, "5": 2}'):
        assert scored("seg", target="t.png", pred="p.png", num_classes=3, target_map=spelt)["confusion"] == CONFUSION
    assert "1:0,3:1" in refusal("seg", target="t.png", pred="p.png", num_classes=3, target_map="1=0")


def test_cityscapes_as_it_is_shipped(files):
    frame = "t/val/ulm/ulm_000001_000019_gtFine"
    files(
        {
            f"{frame}_labelIds.png": [[7, 8, 0, 11]],
            f"{frame}_color.png": COLOURS[PREDS],
            f"{frame}_instanceIds.png": TARGET,
        }
    )
    files({"p/ulm_000001_000019_leftImg8bit.png": [[0, 2, 5, 2]]})
    assert "Pass --pred-encoding train or raw" in refusal("seg", **FOLDERS, preset="cityscapes")
    result = scored("seg", **FOLDERS, preset="cityscapes", pred_encoding="train")
    assert (result["iou"][:4], result["target_encoding"]) == ([1, 0, 0.5, None], "raw")
    files({"p/ulm_000001_000019_leftImg8bit.png": [[7, 11, 33, 11]]})
    assert scored("seg", **FOLDERS, preset="cityscapes")["iou"] == result["iou"]


def test_the_devkit_s_info_and_list_files(files):
    info = {
        "classes": 3,
        "label": ["a", "b", "c"],
        "label2train": [[-1, 255], [7, 0], [8, 1], [1, 2]],
        "palette": [*COLOURS.tolist(), [9] * 3],
    }
    files(
        {
            "info.json": json.dumps(info),
            "gt/城 市/x_gtFine_labelIds.png": np.array([7, 8, 1], np.uint8)[TARGET],
            "gt/unlisted.png": TARGET,
        }
    )
    files(
        {
            "out/x_leftImg8bit.png": PREDS,
            "label.txt": "\ufeff城 市\\x_gtFine_labelIds.png \r\n\r\n",
            "val.txt": "城 市/x_leftImg8bit.png",
        }
    )
    roots = {"target_root": "gt", "pred_root": "out", "info": "info.json"}
    assert scored("seg", target="label.txt", pred="val.txt", **roots)["confusion"] == CONFUSION
    files({"out/other.png": PREDS, "val.txt": "other"})
    assert scored("seg", target="label.txt", pred="val.txt", **roots)["confusion"] == CONFUSION


@pytest.mark.parametrize(
    ("targets", "preds"),
    [
        ("val/one/0.png val/two/0.png", "one/0.png two/0.png"),
        ("train/one/0.png val/two/0.png", "one/0.png two/0.png"),
        ("a.png b.png", "one/a.png two/b.png"),
        ("readme.png readme_2.png", "readme.png readme_2.png"),
        ("a.png b.png", "a.bmp b.TIF"),
        ("1_L.png 10_L.png", "1_P.png 10_P.png"),
        ("x_1.png x_1_2.png", "x_1_pred.png x_1_2_pred.png"),
        ("one/0.png two/0.png", "val/one/0.png val/two/0.png"),
        ("one/a.png two/b.png", "a.png b.png"),
        ("one/gt/a.png two/gt/b.png", "one/out/a.png two/out/b.png"),
        ("a.rf.1f_mask.png a.rf.2e_mask.png", "a.rf.1f.png a.rf.2e.png"),
        ("cafe\u0301.png 图.png", "café.png 图.png"),
    ],
)
def test_pairs_by_name(targets, preds, files):
    for folder, names in (("t", targets), ("p", preds)):
        files({f"{folder}/{name}": [[index]] for index, name in enumerate(names.split())})
        files({f"{folder}/{junk}": "junk" for junk in (".DS_Store", "._a.png", "Thumbs.db", "__MACOSX/a.png")})
    files({"p/0 spare.png": [[2]], f"t/{targets.split()[0][:-4]}.jpg": [[99]]})
    assert scored("seg", **FOLDERS, num_classes=2)["confusion"] == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({}, "b_1.png has no prediction"),
        ({"p/b_1_2.png": PREDS, "p/b_10.png": PREDS}, "b_1.png has no prediction"),
        ({"p/b_1.png": PREDS, "p/b_1.bmp": PREDS}, "b_1.png fits several predictions"),
        ({"p/b_1.png": "not an image"}, "b_1.png cannot be read"),
        ({"p/b_1.png": PREDS.T}, "sizes differ: p/b_1.png"),
        ({"p/b_1.png": PREDS + 7}, "b_1.png has 8 pixels of unknown value 7, 8, 9"),
        ({"p/b_1.png": COLOURS[PREDS]}, "b_1.png cannot be scored: it holds colours"),
        ({"p/b_1.jpg": PREDS}, "b_1.jpg cannot be scored: it is a JPEG"),
        ({"p/b_1.png": np.dstack([PREDS * 0, PREDS])}, "only its transparency varies"),
        ({"p/b_1.npy": np.array([{}])}, "b_1.npy cannot be read"),
    ],
)
def test_bad_files_are_errors_or_listed(more, message, files):
    files({"t/a.png": TARGET, "p/a.png": PREDS, "t/b_1.png": TARGET} | more)
    assert message in refusal("seg", **FOLDERS, num_classes=3)
    result = scored("seg", "--skip-bad", **FOLDERS, num_classes=3)
    assert (result["confusion"], result["skipped"][0]["name"]) == (CONFUSION, "b_1")
    assert message in result["skipped"][0]["reason"]


@pytest.mark.parametrize(
    ("targets", "preds", "lacking"),
    [
        ("one/0 two/1", "two/0 two/1", "one/0.png"),
        ("bear/1 bear/2", "bear/1 dog/2", "bear/2.png"),
        ("bear/1 bear/2", "val/bear/1 val/dog/2", "bear/2.png"),
        ("a b", "a old/b", "b.png"),
        ("one/gt/a two/gt/b", "one/out/a one/out/b", "gt/b.png"),
    ],
)
def test_a_prediction_is_never_taken_from_another_folder(targets, preds, lacking, files):
    files({f"t/{name}.png": TARGET for name in targets.split()} | {f"p/{name}.png": PREDS for name in preds.split()})
    assert f"{lacking} has no prediction" in refusal("seg", **FOLDERS, num_classes=3)
    assert scored("seg", "--skip-bad", **FOLDERS, num_classes=3)["confusion"] == CONFUSION


def test_two_models_folders_are_not_mixed(files):
    files({"t/s/a.png": TARGET, "t/s/b.png": TARGET, "p/one/s/a.png": PREDS, "p/two/s/b.png": PREDS})
    assert "Give the one folder" in refusal("seg", "--skip-bad", **FOLDERS, num_classes=3)


@pytest.mark.parametrize("copies", ["c_gt", "a_gt b_gt c_gt", "a b c"])
def test_a_prediction_is_never_replaced_by_one_with_another_suffix(copies, files):
    files({f"t/{name}.png": TARGET for name in "abc"} | {f"p/{name}.png": TARGET for name in copies.split()})
    files({"p/a_pred.png": PREDS, "p/b_pred.png": PREDS})
    assert "leaves t/c.png with no prediction" in refusal("seg", **FOLDERS, num_classes=3)
    result = followed("--pred-suffix _pred", "seg", "--skip-bad", **FOLDERS, num_classes=3)
    assert (result["confusion"], result["skipped"][0]["name"]) == ((2 * np.array(CONFUSION)).tolist(), "c")


def test_an_extension_chooses_the_files_with_no_suffix(files):
    files({"t/a.png": TARGET, "p/a.png": PREDS, "p/a_overlay.png": TARGET, "p/a.bmp": TARGET})
    assert scored("seg", **FOLDERS, num_classes=3, pred_suffix=".png")["confusion"] == CONFUSION


def test_links_hide_no_folder_and_loops_end(files):
    files({"t/real/a.png": TARGET, "p/real/a.png": PREDS, "p/alias/a.png": PREDS})
    os.symlink("real", "t/alias")
    os.symlink("..", "t/real/up")
    assert [row["image"] for row in scored("seg", **FOLDERS, num_classes=3)["images"]] == ["alias/a", "real/a"]


def test_the_notes_count_what_is_passed_over(files):
    files({"t/a_L.png": TARGET, "t/a.jpg": TARGET, "t/b_L.exr": "?", "p/a_P.png": PREDS, "p/z_P.png": PREDS})
    text = notes(scored("seg", **FOLDERS, num_classes=3))
    assert "passed over in t: 2 (a.jpg, b_L.exr)" in text and "left out: 1 (z_P)" in text and "'_L' and '_P'" in text


def test_lists_and_arrays_from_python(files):
    files({"t/a.png": TARGET, "t/b.png": TARGET * 0, "p/a.png": PREDS, "p/b.png": PREDS * 0, "p/x.png": PREDS})
    names = np.array(["a", "b", "c"])
    report = score_masks(np.array(["p/b.png", "p/a.png"]), sorted(Path("t").iterdir()), classes=names)
    assert (report.class_names, report.confusion[0].tolist()) == (("a", "b", "c"), [9, 1, 0])
    assert score_masks(["p/x.png"], ["t/a.png"], classes=dict(enumerate(names))).confusion.tolist() == CONFUSION


@pytest.mark.parametrize(
    ("options", "in_python", "in_command"),
    [
        ({}, "num_classes=", "--num-classes"),
        ({"num_classes": 2}, "skip_bad=True", "--skip-bad"),
        ({"num_classes": 3, "target_map": "0:7"}, "target_map sends", "--target-map sends"),
        ({"num_classes": 3, "target_root": "."}, "target_root= is for a list", "--target-root is for a list"),
        ({"num_classes": 3, "ignore_index": "#ff0000"}, "ignore_index='#ff0000'", "--ignore-index '#ff0000'"),
    ],
)
def test_python_hears_of_options_and_the_command_of_flags(options, in_python, in_command, files):
    files({"t/a.png": TARGET, "p/a.png": PREDS})
    assert in_command in refusal("seg", **FOLDERS, **options)
    with pytest.raises(ValueError, match=in_python) as raised:
        score_masks("p", "t", **options)
    assert "--" not in str(raised.value)


@pytest.mark.parametrize("resize", [None, "nearest"])
def test_thousands_of_classes_need_no_matrix_for_each_image(resize, files):
    masks = np.random.default_rng(0).integers(3000, size=(2, 3, 20, 30), dtype=np.uint16)
    masks[0, :, :10] = masks[1, :, :10]
    true = masks[1].repeat(2, 2) if resize else masks[1]
    files({f"{side}/{n}.png": mask for side, part in (("p", masks[0]), ("t", true)) for n, mask in enumerate(part)})
    tracemalloc.start()
    report = score_masks("p", "t", num_classes=3000, resize=resize, workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * report.confusion.nbytes
    assert np.array_equal(report.confusion, confusion(*masks, 3000)[:, :3000] * (2 if resize else 1))
    assert report.images.rows[1][1] == pytest.approx(
        jaccard_score(masks[1, 1].ravel(), masks[0, 1].ravel(), average="macro")
    )
    assert "unknown value 29" in refusal("seg", **FOLDERS, num_classes=2900, resize="nearest")


def test_suffix_flags_choose_among_files(files):
    files({"all/a_gt.png": TARGET, "all/a_out.png": PREDS, "all/a_out_overlay.png": COLOURS[PREDS]})
    assert (
        scored("seg", target="all", pred="all", target_suffix="_gt.png", pred_suffix="_out", num_classes=3)["confusion"]
        == CONFUSION
    )


@pytest.mark.parametrize("platform", ["linux", "darwin"])
def test_many_workers_count_as_one(platform, files, monkeypatch):
    monkeypatch.setattr("torch_iou.files.masks.scoring._PIXELS_PER_TASK", 1)
    monkeypatch.setattr("torch_iou.files.workers.sys", type("sys", (), {"platform": platform}))
    masks = np.random.default_rng(0).integers(5, size=(2, 9, 20, 30), dtype=np.uint8)
    files(
        {f"{side}/{index}.png": mask for side, part in zip("pt", masks, strict=True) for index, mask in enumerate(part)}
    )
    report = score_masks("p", "t", num_classes=5, workers=3)
    assert np.array_equal(report.confusion, confusion(*masks, 5)[:, :5])
    assert np.array_equal(report.labels(4), masks[:, 4])
    files({"p/7.png": "broken"})
    with pytest.raises(ValueError, match=r"7\.png cannot be read"):
        score_masks("p", "t", num_classes=5, workers=3)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.txt", "\ufeffsky \r\n\r\ntraffic light\r\n道路\t\r\n"),
        ("c.txt", "sky, traffic light, 道路"),
        ("c.names", "# classes\n0 sky\n2: 道路\n1\ttraffic light"),
        ("c.txt", "sky,0\ntraffic light,1\n道路,2"),
        ("c.txt", "1 2 3\tsky\n4 5 6\ttraffic light\n7 8 9\t道路\n9 9 9 sky"),
        ("c.txt", "# label:color_rgb:parts:actions\nsky:1,2,3::\ntraffic light:4,5,6::\n道路:7,8,9::"),
        ("c.csv", 'id;name;r;g;b\n0;sky;1;2;3\n1;"traffic light";4;5;6\n2;道路;7;8;9\n;;;;'),
        ("c.csv", "sep=,\nnotes,Name,ID\n,sky,0.0\n,traffic light,1.0\n,道路,2.0"),
        ("c.csv", "name, color\nsky, #010203\ntraffic light, #040506\n道路, #070809"),
        ("c.txt", "__ignore__\nsky\ntraffic light\n道路"),
        ("c.csv", "Class ID,Class Name\n2,道路\n0,sky\n1,traffic light"),
        ("c.csv", "class,name\n2,道路\n0,sky\n1,traffic light"),
        ("c.csv", "Name\nsky\ntraffic light\n道路"),
        ("dataset.json", '{"labels": {"sky": 0, "道路": 2, "traffic light": 1, "ignore": 3}, "name": "x"}'),
        ("dataset.json", '{"labels": {"0": "sky", "1": "traffic light", "2": "道路"}}'),
        ("data.YAML", "nc: 3\nnames: [sky, 'traffic light', 道路]"),
        ("data.yml", "names:\n  0: sky\n  2: 道路\n  1: traffic light"),
        ("config.json", '{"id2label": {"0": "sky", "1": "traffic light", "2": "道路"}}'),
    ],
)
def test_class_files(name, text, files):
    files({name: text})
    classes = read_classes(name)
    assert (classes.names, classes.raw) == (["sky", "traffic light", "道路"], {})
    assert not classes.colours or classes.colours[0x040506] == 1


def test_names_that_hold_numbers_stay_whole(files):
    files(
        {
            "a.txt": "class 0\nclass 1",
            "b.txt": "20 mph\n30 mph",
            "c.txt": "lane 1 0 0 128\nlane 2 0 128 0",
            "d.yaml": "names: [no, 007]",
        }
    )
    names = [read_classes(name).names for name in ("a.txt", "b.txt", "c.txt", "d.yaml")]
    assert names == [["class 0", "class 1"], ["20 mph", "30 mph"], ["lane 1", "lane 2"], ["no", "007"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("道路\n天空".encode("gbk"), "not UTF-8"),
        ("sky\nroad".encode("utf-16-le"), "not UTF-8"),
        ("a #000000\nb #000000", "#000000 to two classes"),
        ("a #000000\nb", "line 2"),
        ("a 0 0 300\nb 0 0 0", "line 1.*0 to 255"),
        ("\n", "no classes"),
        ("Nummer,Klasse\n1,car\n0,road", "header 'Nummer,Klasse' is not understood"),
        ("Klasse Farbe\ncar #000000\nroad #ffffff", "header 'Klasse Farbe' is not understood"),
        ("name,Nummer\ncar,1\nroad,0", "column 'Nummer' is not understood"),
        ("name\ncar\nroad", "could be a header or a class"),
        ("id,name\n0,car,lorry\n1,road", "line 2: it has 3 cells"),
        ("id,name,r,g,b", "no classes"),
        ("name,Farbe\ncar,#000000", "column 'Farbe' is not understood"),
        ("7,car\n3,road", "column of numbers"),
    ],
)
def test_bad_class_files(text, message, files):
    files({"c.txt": text})
    with pytest.raises(ValueError, match=f"c.txt.*{message}"):
        read_classes("c.txt")


@pytest.mark.parametrize("name", preset_names())
def test_presets_are_consistent(name):
    preset = load_preset(name)
    assert {len(preset.raw_ids), len(preset.colours)} <= {0, len(preset.names)}
    assert len(preset.colour_map()) == sum(map(len, [*preset.colours, preset.ignored_colours]))
    assert len(preset.raw_map()) == len(preset.raw_ids) + len(preset.raw_ignored)


def test_arrays_are_no_files():
    with pytest.raises(TypeError, match="For arrays, use a metric"):
        score_masks([PREDS], [TARGET], num_classes=3)
