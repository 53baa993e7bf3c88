"""What the command line prints and writes, and the pictures."""

import base64
import csv
import functools
import io
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
import tqdm
from PIL import Image
from wcwidth import wcswidth

from torch_iou import BoxIoU, BoxMAP, SegmentationMIoU, score_masks
from torch_iou.plot import plot_boxes, plot_confusion, plot_masks, plot_precision_recall

from .support import scenes
from .support.command import refusal, run, scored
from .support.places import ROOT, run_python

HOSTILE = ["=1+1", "<script>alert(1)</script>", "$\\frac$", "道路", "\x1b[2Jred"]
MASKS = {"target": "t", "pred": "p", "classes": "c.txt"}


@pytest.fixture
def masks(files):
    files({"c.txt": "\n".join(HOSTILE), "t/a.png": [[0, 1, 2, 3, 4]], "p/a.png": [[0, 1, 2, 3, 4]]})
    files({"t/@<b>.png": [[0, 1]], "p/@<b>.png": [[0, 0]]})


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


def test_names_stay_text_everywhere(masks):
    status, out, _ = run("seg", **MASKS, html="page.html", csv="scores.csv", worst=1)
    assert status == 0 and "\x1b" not in out and "\\x1b[2Jred" in out
    assert len({wcswidth(line) for line in out.splitlines()[:7]}) == 1
    assert out.splitlines()[-1].split() == ["@<b>", "0.2500", "0.5000"]
    rows = {
        (row["kind"], row["name"]): row
        for row in csv.DictReader(io.StringIO(Path("scores.csv").read_text("utf-8-sig")))
    }
    assert (rows["class", "道路"]["iou"], rows["image", "'@<b>"]["mean_iou"]) == ("1.0", "0.25")
    assert ("class", "'=1+1") in rows and rows["overall", "all"]["pixel_accuracy"] == str(6 / 7)
    page = Path("page.html").read_text("utf-8")
    assert page.count("<script") == 1 and "<script>alert" not in page
    assert "<b>" not in page and "&lt;script&gt;" in page
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(sources) == 3 and all(source.startswith("data:image/") for source in sources)
    chart = base64.b64decode(sources[0].split(",")[1]).decode()
    assert "<script" not in chart and ">$\\frac$<" in chart and "道路" in chart


def test_a_failure_leaves_the_old_output(masks, files):
    files({"old.json": "precious", "p/a.png": "broken"})
    assert "a.png" in refusal("seg", **MASKS, json="old.json", csv="new.csv")
    assert Path("old.json").read_text() == "precious"
    assert sorted(os.listdir()) == ["c.txt", "old.json", "p", "t"]
    assert "nowhere/x.html: No such file" in refusal("seg", **MASKS, html="nowhere/x.html")
    assert "would overwrite --classes" in refusal("seg", **MASKS, csv="./c.txt")


def in_shell(line):
    command = f"{shlex.quote(sys.executable)} -m torch_iou seg --target t --pred p --classes c.txt {line}"
    done = subprocess.run(
        command, shell=True, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True
    )
    assert "Traceback" not in done.stderr and "Exception" not in done.stderr
    return done.returncode


@pytest.mark.skipif(sys.platform != "linux", reason="uses /dev")
@pytest.mark.parametrize("line", ["--json /dev/stdout >> log", "--json /dev/fd/3 3>> log", "--json - >> log 2>&-"])
def test_a_log_is_appended_to(line, masks, files):
    files({"log": "earlier\n"})
    assert in_shell(line) == 0
    earlier, result = Path("log").read_text().splitlines()
    assert (earlier, json.loads(result)["pixel_accuracy"]) == ("earlier", 6 / 7)


@pytest.mark.skipif(sys.platform != "linux", reason="uses /dev")
@pytest.mark.parametrize("line", ["--json /dev/full", "--json - > /dev/full", "> /dev/full", "--json - >&-"])
def test_one_failed_output_replaces_no_other(line, masks, files):
    files({"old.csv": "precious"})
    assert in_shell(f"--csv old.csv {line}") == 2
    assert Path("old.csv").read_text() == "precious" and sorted(os.listdir()) == ["c.txt", "old.csv", "p", "t"]


@pytest.mark.skipif(sys.platform != "linux", reason="uses a shell")
@pytest.mark.parametrize("line", [">&-", "| true"])
def test_files_are_written_though_nobody_reads_standard_output(line, masks):
    assert in_shell(f"--json out.json {line}") == 0
    assert json.loads(Path("out.json").read_text())["class_names"] == HOSTILE


def test_no_flag_is_dropped_and_no_input_overwritten(masks):
    assert "--target is given twice" in refusal("seg", "--target", "other", **MASKS)
    assert "pass --html too" in refusal("seg", **MASKS, images="t")
    assert "would overwrite a file that is scored" in refusal("seg", **MASKS, csv="t/a.png")
    assert "cannot share standard output" in refusal("seg", **MASKS, csv="-", json="-")


def test_two_rows_and_a_photo(files):
    files({"photo.jpg": np.zeros((100, 200, 3), np.uint8), "row.txt": "0 0.5 0.5 0.5 0.25 0.9\n"})
    status, out, _ = run("pair", target="0 0.5 0.5 0.5 0.5", pred="row.txt", image="photo.jpg", png="iou.png")
    assert (status, out.splitlines()[0]) == (0, "IoU 0.5000")
    with Image.open("iou.png") as picture:
        assert picture.format == "PNG" and {(255, 0, 0), (0, 128, 0)} <= {
            rgba[:3] for _, rgba in picture.getcolors(1 << 20)
        }
    mixed = {"target": "0.5 0.5 0.5 0.5", "pred": "cat 50 25 100 75", "pred_format": "xyxy"}
    assert "pass --image" in refusal("pair", **mixed)
    result = scored("pair", **mixed, image="photo.jpg")
    assert result["iou"] == 0.5 and "classes differ" in result["notes"][1]
    assert "would overwrite --image" in refusal("pair", **mixed, image="photo.jpg", png="photo.jpg")
    assert "at least four numbers" in refusal("pair", target="0 1", pred="row.txt")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("whole_group", [True, False])
@pytest.mark.slow
def test_ctrl_c_ends_the_command_and_its_workers(whole_group, files):
    files(
        {
            "one.png": np.random.default_rng(0).integers(9, size=(2000, 2000), dtype=np.uint8),
            "m/0.png": [[0]],
            "out.json": "precious",
        }
    )
    os.remove("m/0.png")
    for number in range(20_000):
        os.symlink("../one.png", f"m/{number}.png")
    flags = [
        "-m",
        "torch_iou",
        "seg",
        "--target",
        "m",
        "--pred",
        "m",
        "--num-classes",
        "9",
        "--workers",
        "2",
        "--json",
        "out.json",
    ]
    with subprocess.Popen(
        [sys.executable, *flags],
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            while (
                process.poll() is None
                and len(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()) < 2
            ):
                time.sleep(0.05)
            time.sleep(0.5)
            (os.killpg if whole_group else os.kill)(process.pid, signal.SIGINT)
            assert process.communicate(timeout=30) == (None, b"")  # a worker that lived on would hold the pipe
        finally:
            process.kill()
    assert (process.returncode, Path("out.json").read_text()) == (130, "precious")
    assert sorted(os.listdir()) == ["m", "one.png", "out.json"]


@pytest.mark.slow
def test_the_demo_writes_both_pages_without_torch(tmp_path):
    program = (
        "import sys; from torch_iou.cli import main; assert main(['demo']) == 0; assert 'torch' not in sys.modules"
    )
    assert "mean_ap" in run_python("-c", program, cwd=tmp_path)
    assert [
        (tmp_path / "torch-iou-demo" / name).read_text().count("<img") for name in ("masks.html", "boxes.html")
    ] == [7, 10]
    assert "might overwrite" in refusal("demo", output=tmp_path)


@pytest.mark.parametrize("image", [np.zeros((100, 200, 3), np.uint8), torch.randn(3, 100, 200).bfloat16(), "photo.png"])
def test_plot_boxes(image, files):
    files({"photo.png": np.zeros((100, 200), np.uint8)})
    given = plt.subplots()[1]
    preds, target = [[0, 0.5, 0.5, 0.5, 0.25], [1, 0.5, 0.5, 0.5, 0.5]], [0, 0.5, 0.5, 0.5, 0.5]
    ax = plot_boxes(image, preds, target, box_format="cxcywh", normalized=True, pred_color="blue", ax=given)
    assert ax is given and sorted(text.get_text() for text in ax.texts) == ["0 IoU 0.50", "1 wrong class"]
    drawn = {each.get_label(): each for each in ax.collections}
    bounds = [drawn[name].get_paths()[0].get_extents().bounds for name in ("found target (1)", "right (1)")]
    assert bounds == [(50, 25, 100, 50), (50, 37.5, 100, 25)]
    assert drawn["right (1)"].get_edgecolor().tolist() == [[0, 0, 1, 1]]
    alone = plot_boxes(image, [], {"boxes": torch.ones(1, 4), "labels": [3]}, box_format="xyxy", class_names={3: "cat"})
    assert [text.get_text() for text in (*alone.texts, *alone.get_legend().get_texts())] == ["cat", "missed (1)"]


def test_plot_masks():
    ax = plot_masks(
        np.zeros((1, 3)), torch.eye(3)[:, None], [[0, 2, 255]], ignore_index=255, class_names=["a", "b", "c"]
    )
    assert [panel.get_title() for panel in ax.child_axes] == ["image", "target", "prediction", "errors"]
    right, wrong, ignored = ax.child_axes[3].images[0].get_array()[0]
    assert right.min() > 0.9 and wrong[0] > 0.8 > wrong[1] and ignored.max() < 0.2
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["no class", "a", "b", "c"]


def test_charts_of_reports():
    pixels = SegmentationMIoU(3, ignore_index=9)
    pixels.update([0, 1, 9, 1], [0, 0, 1, 1])
    np.testing.assert_allclose([bar.get_width() for bar in pixels.report().plot().patches], [1 / 2, 1 / 3, 0])
    assert plot_confusion(pixels.report()).images[0].get_array().tolist() == [[0.5, 0.5, 0], [0, 0.5, 0.5]]
    batch = scenes.detections(np.random.default_rng(0), 9)
    for metric in (BoxIoU(box_format="xywh"), BoxIoU(3, box_format="xywh"), BoxMAP(box_format="xywh")):
        metric.report().plot().figure.canvas.draw()
        assert f"{metric(*batch):.4f}" in metric.report().plot().get_title()
    curves = plot_precision_recall(metric.report(), iou_threshold=0.75).lines
    assert curves[-1].get_ydata().mean() == pytest.approx(metric.report().stats[2])


def test_a_terminal_shows_the_running_mean_iou(masks, monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stderr", terminal)
    monkeypatch.setattr("tqdm.tqdm", functools.partial(tqdm.tqdm, mininterval=0))
    report = score_masks("p", "t", num_classes=5, progress=True)
    assert f"mIoU {report.mean_iou:.4f}" in terminal.getvalue()
