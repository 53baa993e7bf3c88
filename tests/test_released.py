"""What release 0.1.0 saved or pickled still opens, and its manual still runs. Only public names are used."""

import dataclasses
import json
import pickle
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import torch_iou
from torch_iou.core import presets
from torch_iou.core.presets import load_preset

from .support.command import run
from .support.snippets import run_snippets

FOLDER = Path(__file__).parent / "released" / "0.1.0"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
METRICS = EXPECTED["metrics"]  # by "class-case"
KINDS = {"SegmentationMIoU": "SegmentationReport", "BoxIoU": "BoxIoUReport", "BoxMAP": "BoxMAPReport"}
PAGES = ["README", "api", "command-line", "definitions", "migrating", "training-loops"]


@pytest.fixture(autouse=True)
def numpy_2_names(monkeypatch):
    """These pickles were made with numpy 2, whose module names numpy knows from 1.26.1 on."""
    if np.__version__ == "1.26.0":
        for name in ("", ".multiarray", ".numeric"):
            monkeypatch.setitem(sys.modules, f"numpy._core{name}", sys.modules[f"numpy.core{name}"])


def tensors(value):
    if isinstance(value, dict):
        return {key: torch.tensor(item) for key, item in value.items()}
    return [tensors(image) for image in value] if isinstance(value[0], dict) else torch.tensor(value)


def batch(inputs, index):
    """Batch 0 is what the stored objects have seen."""
    return tuple(map(tensors, EXPECTED["batches"][inputs][index]))


def new(name, *indices):
    """Today's metric, made as the stored one was."""
    kind, case = name.split("-")
    metric_type = getattr(torch_iou, kind)
    metric = (metric_type.from_preset if case == "preset" else metric_type)(**METRICS[name]["arguments"])
    for index in indices:
        metric.update(*batch(METRICS[name]["input"], index))
    return metric


def unpickled(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


def opened(name, form):
    if form == "pickle":
        return unpickled(name)
    metric = new(name, 1)
    metric.load(FOLDER / f"{name}.npz")
    return metric


def assert_figures(figures, expected):
    """Later releases may add figures, but the headline stays first."""
    assert next(iter(figures)) == next(iter(expected))
    assert {key: figures[key] for key in expected} == pytest.approx(expected, abs=1e-12, nan_ok=True)


def assert_same(report, other):
    assert type(report) is type(other)
    np.testing.assert_equal(dataclasses.asdict(report), dataclasses.asdict(other))


def assert_opens_and_goes_on(metric, name, path):
    figures, seen = METRICS[name]["figures"], [] if name.endswith("empty") else [0]
    assert_figures(metric.report().to_dict(), figures)
    assert metric.compute().item() == pytest.approx(next(iter(figures.values())), nan_ok=True)
    assert_same(metric.report(), new(name, *seen).report())

    metric.update(*batch(METRICS[name]["input"], 1))
    metric.merge(new(name, 1))
    metric.save(path)
    loaded = new(name)
    loaded.load(path)
    for each in (metric, loaded, pickle.loads(pickle.dumps(metric))):
        assert_same(each.report(), new(name, *seen, 1, 1).report())
    metric.reset()
    assert metric(*batch(METRICS[name]["input"], 1)) == metric.compute() == new(name, 1).compute()


@pytest.mark.parametrize("form", ["npz", "pickle"])
@pytest.mark.parametrize("name", [name for name in METRICS if "figures" in METRICS[name]])
def test_metrics(name, form, tmp_path, monkeypatch):
    if form == "pickle":  # it keeps its own options, and presets had no groups
        monkeypatch.setattr(presets, "load_preset", lambda key: dataclasses.replace(load_preset(key), groups={}))
    metric, arguments, options = opened(name, form), METRICS[name]["arguments"], METRICS[name]["options"]
    assert type(metric) is type(new(name)) and metric.options == new(name).options
    assert {key: metric.options[key] for key in options} == options
    assert (metric.backend, metric.sync) == (arguments.get("backend", "auto"), arguments.get("sync", True))
    merged = new(name)
    merged.merge(metric)
    assert_same(merged.report(), metric.report())
    assert_opens_and_goes_on(metric, name, tmp_path / "state.npz")


@pytest.mark.parametrize("form", ["npz", "pickle"])
@pytest.mark.parametrize("kind", KINDS)
def test_bad_values_still_raise(kind, form):
    metric = opened(f"{kind}-bad", form)
    # The side, count and values of each fault. The advice that follows may be reworded.
    causes = re.findall(r"(?:preds|target) holds \d+ .*?\)", METRICS[f"{kind}-bad"]["error"])
    for each in (metric, pickle.loads(pickle.dumps(metric))):
        with pytest.raises(ValueError) as raised:
            each.compute()
        assert [cause in str(raised.value) for cause in causes] == [True, True]
    metric.reset()
    assert metric.compute().isnan()


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_still_refuses_other_options(kind):
    with pytest.raises(ValueError, match=r"num_classes|ignore_index|box_format"):
        new(f"{kind}-default").load(FOLDER / f"{kind}-named.npz")


def test_a_module_that_holds_metrics(tmp_path):
    module = torch.load(FOLDER / "module.pt", weights_only=False)
    assert list(module) == [f"{kind}-named" for kind in KINDS] and not module.state_dict()
    torch.save(module.half().eval(), tmp_path / "module.pt")
    for name, metric in torch.load(tmp_path / "module.pt", weights_only=False).items():
        assert_opens_and_goes_on(metric, name, tmp_path / "state.npz")


@pytest.mark.parametrize("kind", KINDS)
def test_reports(kind):
    report, today = unpickled(f"{kind}-report"), new(f"{kind}-named", 0).report()
    assert isinstance(report, getattr(torch_iou, KINDS[kind]))
    today = type(today)(**{name: getattr(today, name) for name in vars(report)})  # later fields have their defaults
    assert str(report) == str(today)
    assert_figures(report.to_dict(), METRICS[f"{kind}-named"]["figures"])
    assert_same(pickle.loads(pickle.dumps(report)), today)


@pytest.mark.parametrize("kind", KINDS)
def test_lightning_metrics(kind, tmp_path):
    pytest.importorskip("lightning")
    import torch_iou.lightning

    metric = unpickled(f"{kind}-lightning")
    assert type(metric) is getattr(torch_iou.lightning, kind)
    assert_opens_and_goes_on(metric, f"{kind}-named", tmp_path / "state.npz")


def test_the_lightning_callback(tmp_path):
    lightning = pytest.importorskip("lightning")

    class Echo(lightning.LightningModule):
        def validation_step(self, batch, index):
            return batch

    callback = pickle.loads(pickle.dumps(unpickled("IoUCallback")))
    ((key, figures),) = EXPECTED["IoUCallback"].items()
    assert list(callback.reports) == [key] and callback.prog_bar is False
    assert_figures(callback.reports[key].to_dict(), figures)

    trainer = lightning.Trainer(accelerator="cpu", callbacks=[callback], logger=False, default_root_dir=tmp_path)
    loader = torch.utils.data.DataLoader([batch("images", 1)], batch_size=None)
    (logged,), expected = trainer.validate(Echo(), loader, verbose=False), new("BoxIoU-named", 1).report()
    assert_same(callback.reports[key], expected)
    assert logged[key] == pytest.approx(expected.mean_iou)


def test_compute_metrics_goes_on_with_its_evaluation():
    from torch_iou.huggingface import compute_metrics

    stored, today = unpickled("compute_metrics"), compute_metrics(new("SegmentationMIoU-named"))
    assert_figures(stored.report.to_dict(), EXPECTED["compute_metrics"])
    today(batch("logits", 0), compute_result=False)
    expected = today(batch("logits", 1))
    for function in (pickle.loads(pickle.dumps(stored)), stored):
        assert_figures(function(batch("logits", 1)), expected)


@pytest.fixture(scope="module")
def demo_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    assert run("demo", output=folder / "torch-iou-demo")[0] == 0
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES)
def test_snippets(page, demo_folder, monkeypatch):
    monkeypatch.chdir(demo_folder)
    assert run_snippets((FOLDER / "manual" / f"{page}.txt").read_text("utf-8"), page)


@pytest.mark.parametrize("name", EXPECTED["files"])
def test_reports_on_files(name, monkeypatch):
    monkeypatch.chdir(FOLDER / "files")
    stored, expected = unpickled(name), EXPECTED["files"][name]
    for report in (stored, pickle.loads(pickle.dumps(stored))):
        assert_figures(report.to_dict(), expected["figures"])
        for table, (headers, rows) in zip([*report.tables(), report.images], expected["tables"], strict=True):
            assert table.take(slice(len(rows))) == torch_iou.Table(headers, rows)
        assert set(expected["notes"]) <= set(report.notes()) and report.worst(2) == expected["worst"]
        assert report.worst_images(1)["image"][0] in str(report.image_details()) and "mean_iou" in str(report)
        second = report.labels(1) if "masks" in name else report.boxes(1)
        assert json.loads(json.dumps(second, default=np.ndarray.tolist)) == expected["second"]


def test_old_reports_on_files_beside_new_ones(monkeypatch):
    monkeypatch.chdir(FOLDER / "files")
    masks, boxes = unpickled("score_masks-binary"), unpickled("score_boxes-scored")
    new_masks = torch_iou.score_masks("bits", "bits", num_classes=2)
    new_boxes = torch_iou.score_boxes("scored", "boxes", classes=boxes.class_names, image_sizes="sizes.json")
    assert masks.inputs() == new_masks.inputs() and masks.per_image is None
    assert boxes.diagnosis.matches == new_boxes.diagnosis.matches and boxes.photo(0) is None
    for old, today in ((masks, new_masks), (boxes, new_boxes)):
        comparison = torch_iou.compare({"old": old, "new": today})
        assert comparison.differences[1] == pytest.approx(0) and np.isnan(comparison.intervals).all()
        assert re.search(r"no intervals: old .* 0\.1\.0", str(comparison))
    for lost in (boxes.inputs, boxes.average_precision.class_outcomes):
        with pytest.raises(ValueError, match=r"0\.1\.0"):
            lost()
