"""`BoxMAP`'s protocols, best threshold and diagnosis."""

import json
import pickle
from collections import Counter

import numpy as np
import pytest
import torch

from torch_iou import BoxIoU, BoxMAP, score_boxes
from torch_iou.core.detection import BoxMAPOptions, BoxMAPScorer
from torch_iou.core.detection import scenes as shapes
from torch_iou.core.detection.protocols import PROTOCOLS
from torch_iou.core.workspace import array_workspace
from torch_iou.files.options import PROTOCOL_NAMES
from torch_iou.kernels.numba_backend import pairs as numba_pairs

from .support import scenes
from .support.diagnosis_references import diagnose_image, voc_ap
from .support.places import DATA


def scene(seed, images=25, **options):
    rng = np.random.default_rng(seed)
    preds, target = scenes.detections(rng, images, **{"grid": (1.0, 3.0, 0.75)[seed % 3], "extent": 8} | options)
    for guessed, true in zip(preds, target, strict=True):
        true["difficult"] = torch.from_numpy(rng.random(len(true["boxes"])) < 0.2)
        guessed["labels"][::4] = (guessed["labels"][::4] + 1) % options.get("classes", 3)
        guessed["boxes"][-1:], guessed["labels"][-1:] = guessed["boxes"][:1].clone(), guessed["labels"][:1].clone()
    return preds, target


def fed(preds, target, place=None, **options):
    metric = BoxMAP(**{"box_format": "xywh", "backend": place.backend if place else "auto"} | options)
    for batch in ([preds[:2], target[:2]], [scenes.padded(side[2:]) for side in (preds, target) if side[2:]]):
        if batch:
            metric.update(*(place.put(batch) if place else batch))
    return metric


def row_of_boxes(count, **columns):
    return {"boxes": [[10 * step, 0, 8, 8] for step in range(count)], "labels": [0] * count, **columns}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("protocol", ["voc07", "voc12"])
def test_voc_equals_a_plain_reference(place, protocol, seed):
    preds, target = scene(seed)
    metric = fed(preds, target, place, num_classes=4, protocol=protocol, iou_thresholds=(0.25, 0.5))
    wanted = [[voc_ap(preds, target, label, t, protocol == "voc07") for t in (0.25, 0.5)] for label in range(4)]
    np.testing.assert_allclose(metric.report().ap, np.mean(wanted, 1), rtol=0, atol=1e-12)
    np.testing.assert_allclose(metric.report().ap50, np.array(wanted)[:, 1], rtol=0, atol=1e-12)
    assert metric.compute().item() == pytest.approx(np.nanmean(wanted))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("protocol", ["coco", "voc12"])
def test_the_diagnosis_equals_a_plain_reference(place, protocol, seed):
    preds, target = scene(seed, 40) if seed else scene(seed, 3, most_preds=90, most_targets=40)
    thresholds = (0.25, 0.5) if seed % 2 else (0.125, 0.25)
    found = fed(preds, target, place, protocol=protocol).diagnose(*thresholds)
    rows, matrix = [], np.zeros((4, 4), int)
    for number, image in enumerate(zip(preds, target, strict=True)):
        own, cells = diagnose_image(*image, *thresholds, voc=protocol != "coco")
        rows += [(number, *row) for row in own]
        for cell, count in cells.items():
            matrix[cell] += count
    assert [tuple(row[key] for key in ("image", "side", "box", "partner", "outcome")) for row in found.matches] == rows
    assert found.confusion.tolist() == matrix.tolist()
    kinds = Counter(outcome for _, side, _, _, outcome in rows if side == "pred" or outcome == "missed")
    assert found.errors == {kind: kinds[kind] for kind in found.errors} and len(found.errors) == 6
    wrong = Counter((image, side) for image, side, *_, outcome in rows if outcome not in ("right", "ignored"))
    assert [(row["extra"], row["missed"]) for row in found.images] == [
        (wrong[image, "pred"], wrong[image, "target"]) for image in range(len(preds))
    ]


def test_one_error_of_each_kind():
    target = {"boxes": [[100 * step, 0, 10, 10] for step in range(5)], "labels": [7, 7, 7, 7, 9]}
    boxes = [[0, 0, 10, 10], [0, 0, 10, 9], [100, 0, 10, 3], [200, 0, 10, 10], [300, 0, 10, 3], [900, 0, 5, 5]]
    preds = {"boxes": boxes, "labels": [7, 7, 7, 9, 9, 9], "scores": torch.tensor([0.9, 0.8] + [0.7] * 4)}
    found = fed([preds], [target]).diagnose(score_threshold=0.7)  # which float32 rounds down
    assert found.errors == {"class": 1, "location": 1, "both": 1, "duplicate": 1, "background": 1, "missed": 2}
    assert found.confusion.tolist() == [[1, 1, 2], [0, 0, 1], [2, 2, 0]] and found.labels.tolist() == [7, 9]
    assert list(found.images) == [{"image": 0, "right": 1, "extra": 5, "missed": 4}]
    assert list(found.confusions) == [{"target": "7", "pred": "9", "count": 1}]
    np.testing.assert_allclose(found.matches["iou"][:6], [1, 0.9, 0.3, 1, 0.3, np.nan])
    assert pickle.loads(pickle.dumps(found)).matches == found.matches and "background" in str(found)
    assert b"torch_iou.core" not in pickle.dumps(found)


@pytest.mark.parametrize("protocol", PROTOCOL_NAMES)
def test_the_best_threshold_is_the_best_that_diagnose_finds(place, protocol):
    caps = {"max_detections": (1, 2, 3)} if protocol == "coco" else {}
    preds, target = scene(1, classes=2)
    preds[0] = {"boxes": torch.ones(1, 4), "labels": torch.tensor([5]), "scores": torch.ones(1)}  # no such target
    metric, points, figures = fed(preds, target, place, protocol=protocol, **caps), np.arange(16)[::-1] / 16, []
    for threshold in points:
        right, extra, missed = (metric.diagnose(threshold).images[key].sum() for key in ("right", "extra", "missed"))
        figures.append(
            (threshold, right / (right + extra), right / (right + missed), 2 * right / (2 * right + extra + missed))
        )
    report = metric.report()
    best = report.best_threshold, report.precision_at_best, report.recall_at_best, report.f1_at_best
    assert best == max(figures, key=lambda each: each[3])
    by_class, together = report.f1_curves(points)
    assert together.tolist() == [each[3] for each in figures]
    np.testing.assert_equal(by_class.max(1), report.best_f1)
    assert fed(preds, target, protocol=protocol, headline="f1_at_best").compute() == np.float32(best[3])


def test_the_cap_is_noted_and_spoils_no_f1(place):
    preds, target = [row_of_boxes(300, scores=np.linspace(1, 0.01, 300))], [row_of_boxes(300)]
    report = fed(preds, target, backend=place.backend).report()
    assert report.mean_ap == pytest.approx(34 / 101) and report.num_capped == 200
    assert (report.best_f1.item(), report.best_score_threshold.item(), report.f1_at_best) == (1, 0.01, 1)
    assert fed(preds, target, backend=place.backend, num_classes=1, headline="best_f1").compute() == 1
    assert fed(preds, target, backend=place.backend).compute() == np.float32(report.mean_ap)
    assert "keeps 200 predictions out" in str(report) and str(report).endswith("max_detections=300.")
    for options in ({"max_detections": 300}, {"protocol": "voc12"}):
        report = fed(preds, target, backend=place.backend, **options).report()
        assert report.mean_ap == 1 and "cap" not in str(report)


@pytest.mark.parametrize(("lowest", "noted"), [(0.25, True), (0.05, False), (1, False)])
def test_scores_that_look_cut_off(lowest, noted):
    report = fed([row_of_boxes(30, scores=np.linspace(lowest, 1, 30))], [row_of_boxes(30)]).report()
    assert ("No score is below 0.25," in str(report)) == bool(report.notes()) == noted


def test_a_reports_outcomes_give_its_ap_again():
    report = fed(*scene(2, most_preds=30), max_detections=(1, 2, 4)).report()
    for own, ap75 in zip(report.class_outcomes(), report.ap75, strict=True):
        right, judged = own.flags(5)
        hits = right[judged & ~own.capped].cumsum()
        precision, recall = hits / np.arange(1, len(hits) + 1), hits / len(own.target_images)
        assert np.mean([precision[recall >= at].max(initial=0) for at in report.recall_points]) == pytest.approx(ap75)


@pytest.mark.parametrize("backend", ["numpy", "numba"])
@pytest.mark.parametrize("protocol", PROTOCOL_NAMES)
def test_known_overlaps_score_as_their_boxes_do(backend, protocol, monkeypatch):
    monkeypatch.setattr(numba_pairs, "_TRIALS_PER_THREAD", 10)
    workspace, metric = array_workspace(backend), fed(*scene(4, grid=9.0), protocol=protocol, backend="numpy")

    class FromPairs(BoxMAPScorer):
        def shapes(self, host, rows, across_classes):
            boxes, every = super().shapes(host, rows, True), np.arange(rows["preds"].starts[-1])
            pairs = boxes.pairs(workspace.kernels, every, 1e-9)
            return shapes.KnownOverlaps(boxes.for_sweep(every, every[:0])[0], boxes.target_areas(), pairs)

    scorer, state = FromPairs(BoxMAPOptions(protocol=protocol)), metric._snapshot()
    np.testing.assert_equal(scorer.report(workspace, state).to_dict(), metric.report().to_dict())
    assert scorer.diagnose(workspace, state, 0.25, 0.5).matches == metric.diagnose().matches


@pytest.mark.parametrize("count", [0, 1, 64, 1000])
def test_scores_of_any_sign_and_nearness_sort_stably(count):
    values = [0.0, -0.0, 0.5, np.nextafter(0.5, 1), -3, np.nextafter(-3, 0), 5e-324, np.inf, -np.inf]
    for choices in (values, values[::2]):
        scores = np.random.default_rng(count).choice(choices, count)
        assert shapes.best_first(scores)[0].tolist() == np.argsort(-scores, kind="stable").tolist()


def test_nothing_to_diagnose(place):
    metric = BoxMAP(box_format="xyxy", backend=place.backend, protocol="voc07")
    assert metric.diagnose().confusion.tolist() == [[0]] and not len(metric.diagnose().matches)
    metric.update([{"boxes": [], "labels": [], "scores": []}], [row_of_boxes(1)])
    assert metric.diagnose().errors["missed"] == 1 and metric.report().f1_at_best == 0


def test_refusals(monkeypatch, tmp_path):
    assert tuple(PROTOCOLS) == PROTOCOL_NAMES
    for options, message in (({"protocol": "voc"}, "voc07"), ({"protocol": "voc07", "max_detections": 300}, "no cap")):
        with pytest.raises(ValueError, match=message):
            BoxMAP(**options)
    image = {"boxes": [[0.1, 0.1, 0.3, 0.3]], "labels": [0], "scores": [1]}
    for metric, arguments, message in (
        (fed([image], [image], protocol="voc07"), (), "look normalised"),
        (fed([image | {"scores": [np.nan]}], [image]), (), "score of"),
        (fed([image], [image]), (0.25, 50), "iou_threshold must"),
        (fed([image], [image]), (np.nan,), "score_threshold must"),
        (fed([image], [image], num_classes=20_000), (), "Use confusions"),
    ):
        with pytest.raises(ValueError, match=message):
            metric.diagnose(*arguments).confusion.sum()
    monkeypatch.setattr(shapes, "MAX_OVERLAPPING_PAIRS", 5)
    for backend in ("numpy", "numba"):
        with pytest.raises(ValueError, match="More than 5 pairs"):
            fed(*scene(0), backend=backend).diagnose()


def test_difficult_survives_saving_and_lightning(tmp_path):
    twin = pytest.importorskip("torch_iou.lightning").BoxMAP(box_format="xywh", protocol="voc07")
    (metric := fed(*scene(0), protocol="voc07")).save(tmp_path / "state.npz")
    twin.load(tmp_path / "state.npz")
    assert twin.diagnose().matches == metric.diagnose().matches and twin.compute() == metric.compute()
    with pytest.raises(ValueError, match="protocol='voc07'"):
        BoxMAP(box_format="xywh", protocol="voc12").load(tmp_path / "state.npz")


def test_pandas_takes_a_table():
    pandas = pytest.importorskip("pandas")
    table = fed(*scene(0)).diagnose().matches
    for frame in (pandas.DataFrame(table), pandas.DataFrame(table.columns)):
        assert frame.shape == (len(table), 8) and list(frame) == table.headers
        assert frame["score"].sum() == np.nansum(table["score"]) and frame["box"].dtype == np.int64


def test_without_scores_boxes_match_as_in_box_iou(files):
    preds, target = scene(3, most_preds=25, classes=2)
    for name, side in (("p", preds), ("t", target)):
        rows = (np.column_stack([image["labels"], image["boxes"]]).astype(int).tolist() for image in side)
        files({f"{name}/{n:02}.txt": "\n".join(" ".join(map(str, row)) for row in own) for n, own in enumerate(rows)})
    for agnostic in (False, True):
        metric = BoxIoU(box_format="xywh", class_agnostic=agnostic)
        metric.update(
            *([{key: image[key] for key in ("boxes", "labels")} for image in side] for side in (preds, target))
        )
        read = score_boxes("p", "t", pred_format="xywh", target_format="xywh", class_agnostic=agnostic)
        assert read.diagnosis.images["right"].sum() / read.num_targets == metric.report().recall[0]


@pytest.mark.skipif(not DATA.exists(), reason="needs ../shared")
@pytest.mark.parametrize("name", ["voc-100-formats", "cats-toy"])
def test_real_files(name):
    expected, folder = json.loads((DATA / "more_expected.json").read_text())[name], DATA / name
    options = {} if name == "cats-toy" else {"pred_format": "conf-cxcywh", "pred_classes": folder / "pred_txt.names"}
    for protocol, points in (("voc07", "11-point"), ("voc12", "all-point")):
        report = score_boxes(folder / "pred_txt", folder / "target_voc", protocol=protocol, **options)
        wanted = expected["voc"][f"iou 0.5, {points}, +1 pixel, difficult ignored"]["per_class"]
        assert dict(zip(report.class_names, report.average_precision.ap, strict=True)) == pytest.approx(
            wanted, abs=1e-12
        )
        metric = BoxMAP(box_format="xywh", protocol=protocol, iou_thresholds=0.75)
        metric.update(*zip(*(report.boxes(row)[:2] for row in range(len(report.images))), strict=True))
        wanted = expected["voc"][f"iou 0.75, {points}, +1 pixel, difficult ignored"]["mAP"]
        assert metric.report().mean_ap == pytest.approx(wanted, abs=1e-12)
    found = score_boxes(folder / "pred_txt", folder / "target_voc", iou_thresholds=[0.45], **options).diagnosis
    order = [*map(found.class_names.index, expected["confusion"]["classes"]), -1]
    assert found.confusion[np.ix_(order, order)].tolist() == expected["confusion"]["ultralytics_8_4_190"]
