"""The diagnosis in the command, on its page and in pictures."""

import csv
import re
from collections import Counter
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

from torch_iou import BoxMAP
from torch_iou.cli import exports
from torch_iou.plot import plot_boxes, plot_confusion, plot_f1

from .support import scenes
from .support.command import notes, refusal, run, scored

FILES = {"target": "t", "pred": "p", "classes": "c.txt", "target_format": "xyxy", "pred_format": "xyxy"}
PHOTO = np.zeros((200, 200, 3), np.uint8)


@pytest.fixture(autouse=True)
def boxes(files):
    files({"c.txt": "=cat\n<b>道</b>\nunused", "t/good.txt": "0 0 0 10 10", "p/good.txt": "0 0 0 10 10 0.9"})
    files({"t/swapped.txt": "0 0 0 10 10\n1 50 0 60 10 difficult", "p/swapped.txt": "1 0 0 10 10 0.8"})
    files({"t/unlabelled.txt": "", "p/unlabelled.txt": "0 0 0 10 10 0.7\n0 30 0 40 10 0.6", "t/void.txt": ""})
    yield
    plt.close("all")


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ({"worst": 9}, ["swapped", "unlabelled", "good"]),
        ({"worst_by": "extra"}, ["unlabelled", "swapped"]),
        ({"worst_by": "extra", "worst": 1}, ["unlabelled"]),
        ({"worst_by": "missed"}, ["swapped"]),
    ],
)
def test_the_worst_images(flags, names):
    assert [row["image"] for row in scored("box", **FILES, **flags)["worst"]] == names
    assert [line.split()[0] for line in run("box", **FILES, **flags)[1].splitlines()[-len(names) :]] == names


def test_json_and_the_table_of_matches(monkeypatch):
    found = scored("box", **FILES, matches="m.csv")["diagnosis"]
    assert found["confusion"] == [[1, 1, 0, 0], [0, 0, 0, 1], [0, 0, 0, 0], [2, 0, 0, 0]]
    assert found["errors"] == {"class": 1, "location": 0, "both": 0, "duplicate": 0, "background": 2, "missed": 1}
    assert found["images"][2] == {"image": "unlabelled", "right": 0, "extra": 2, "missed": 0}
    assert list(found["matches"][2].values()) == ["swapped", "pred", 0, "<b>道</b>", 0.8, 0, 1.0, "class"]
    header, *rows = csv.reader(Path("m.csv").read_text("utf-8-sig").splitlines())
    assert header == list(found["matches"][0]) and len(rows) == len(found["matches"])
    assert rows[1] == ["good", "target", "0", "'=cat", "", "0", "1.0", "right"]
    monkeypatch.setattr(exports, "_MOST_MATCHES", 3)
    result = scored("box", **FILES)
    assert result["diagnosis"]["matches"] is None and "--matches" in notes(result)


def test_the_protocol_flag(files):
    coco, voc = scored("box", **FILES), scored("box", **FILES, protocol="voc07")
    assert (coco["mean_ap"], voc["mean_ap"]) == pytest.approx((51 / 101 / 2, 6 / 11))
    assert "Counted like the others: 1 object" in notes(coco) and "Ignored by AP" in notes(voc)
    assert "--protocol voc12 has no cap" in refusal("box", **FILES, protocol="voc12", max_detections=300)
    assert "have no scores" in refusal("box", **FILES | {"pred": "t"}, protocol="voc12")
    files({"yt/a.txt": "0 0.5 0.5 0.2 0.2", "yp/a.txt": "0 0.5 0.5 0.2 0.08 0.9", "sizes.txt": "a 500 500"})
    assert "--image-sizes" in refusal("box", target="yt", pred="yp", protocol="voc07")
    assert scored("box", target="yt", pred="yp", protocol="voc07", image_sizes="sizes.txt")["mean_ap"] == 0


def test_the_caps_advice_lifts_it(files):
    rows = [f"0 {10 * step} 0 {10 * step + 8} 8" for step in range(300)]
    files({"t1/a.txt": "\n".join(rows), "p1/a.txt": "\n".join(f"{row} 0.5" for row in rows)})
    options = FILES | {"target": "t1", "pred": "p1"}
    advice = re.search(r"pass (--max-detections \d+)\.", notes(scored("box", **options)))[1]
    assert scored("box", *advice.split(), **options)["mean_ap"] == 1


@pytest.mark.slow
def test_ap_leads_and_classes_with_no_box_are_folded():
    _, out, _ = run("box", **FILES, html="page.html", csv="scores.csv", worst_by="extra", worst=1)
    page = Path("page.html").read_text("utf-8")
    assert out.splitlines()[2].startswith("mean_ap") and "<h1>AP 0.2525" in page
    assert out.count("\nclass ") == page.count("<th>class</th>") == 1
    assert (
        "unused" not in out + page and "printed table: 1." in out and "unused" in Path("scores.csv").read_text("utf-8")
    )
    assert "<figcaption>unlabelled: no targets" in page and "<b>道" not in page and "What went wrong" in page
    _, out, _ = run("box", **FILES | {"pred": "t"}, html="page.html")
    assert "unused" not in out and "<h1>Mean IoU 1.0000" in Path("page.html").read_text("utf-8")


@pytest.mark.parametrize("protocol", ["coco", "voc07"])
def test_plot_boxes_makes_the_metrics_matches(protocol):
    (preds,), (target,) = scenes.detections(np.random.default_rng(4), 1, most_preds=200, most_targets=90, grid=8.0)
    metric = BoxMAP(box_format="xywh", protocol=protocol)
    metric.update([preds], [target])
    ax = plot_boxes(PHOTO, preds, target, box_format="xywh", protocol=protocol, score_threshold=0.4, iou_threshold=0.6)
    drawn = Counter({each.get_label().split()[0]: len(each.get_paths()) for each in ax.collections})
    (counts,) = metric.diagnose(0.4, 0.6).images
    assert all(0 < drawn[key] == counts[key] for key in ("right", "extra", "missed"))


def test_labels_give_class_and_score():
    preds = [[1, 20, 20, 60, 60, 0.6], [1, 20, 20, 60, 50, 0.9], [0, 120, 120, 150, 150, 0.1]]
    ax = plot_boxes(PHOTO, preds, [1, 20, 20, 60, 60], box_format="xyxy", class_names=["cat", "$dog"])
    assert [text.get_text() for text in ax.texts] == [r"\$dog 0.60 duplicate", r"\$dog 0.90 IoU 0.75"]
    pair = plot_boxes(PHOTO, [0, 0, 100, 5], [0, 0, 100, 100], box_format="xyxy")
    assert [text.get_text() for text in pair.texts] == ["IoU 0.05"]


def test_charts():
    metric = BoxMAP(5, box_format="xywh")
    metric.update(*scenes.detections(np.random.default_rng(0), 9))
    report, found = metric.report(), metric.diagnose()
    *_, together, best = plot_f1(report).lines
    assert together.get_ydata().max() == report.f1_at_best and best.get_xdata() == [report.best_threshold]
    ax = plot_confusion(found)
    assert [text.get_text() for text in ax.get_xticklabels()] == ["0", "1", "2", "(background)"]
    assert [int(text.get_text()) for text in ax.texts] == found.confusion[found.confusion > 0].tolist()
    plot_f1(BoxMAP().report()).figure.canvas.draw()
