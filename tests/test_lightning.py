"""Lightning's own trainer, on one device. `rank_checks` has several."""

import copy
import pickle

import lightning
import numpy as np
import pytest
import torch
import torchmetrics
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader

import torch_iou
from torch_iou.lightning import BoxIoU, BoxMAP, IoUCallback, SegmentationMIoU

from .support import scenes
from .support.models import Segmenter, pixel_set, trainer, whole_report


@pytest.mark.parametrize("precision", ["32-true", "bf16-true"])
@pytest.mark.parametrize("monitor", ["object", "val/mean_iou"])
def test_exact_after_the_sanity_check_and_after_resuming(precision, monitor, tmp_path):
    dataset, resume_from = pixel_set(7), None
    expected = whole_report(dataset)
    for epochs in (1, 2):
        callback = IoUCallback(torch_iou.SegmentationMIoU(3, class_names=["sky", "car", "road"]))
        best = ModelCheckpoint(tmp_path, monitor=monitor, mode="max")
        run = trainer(tmp_path, max_epochs=epochs, precision=precision, callbacks=[callback, best])
        run.fit(Segmenter(), DataLoader(dataset, 4), DataLoader(dataset, 2), ckpt_path=resume_from)
        resume_from = best.best_model_path
        assert np.array_equal(callback.reports["val/mean_iou"].confusion, expected.confusion)
        assert best.best_model_score == run.callback_metrics[monitor] == np.float32(expected.mean_iou)
        assert run.callback_metrics["val/iou/road"] == np.float32(expected.iou[2])


def test_loaders_and_named_metrics_stay_apart(tmp_path):
    scenes_by_loader = [scenes.detections(np.random.default_rng(seed), 4) for seed in range(2)]

    class Detector(lightning.LightningModule):
        def test_step(self, batch, batch_idx, dataloader_idx):
            return batch

    loaders = {
        str(index): DataLoader(
            list(zip(*scene, strict=True)), 3, collate_fn=lambda rows: tuple(zip(*rows, strict=True))
        )
        for index, scene in enumerate(scenes_by_loader)
    }
    callback = IoUCallback({"iou": BoxIoU(box_format="xywh"), "ap": torch_iou.BoxMAP(box_format="xywh")})
    run = trainer(tmp_path, callbacks=[callback])
    run.test(Detector(), loaders, verbose=False)
    for index, scene in enumerate(scenes_by_loader):
        assert run.callback_metrics[f"test/iou/mean_iou/dataloader_idx_{index}"] == BoxIoU(box_format="xywh")(*scene)
        assert run.callback_metrics[f"test/ap/mean_ap/dataloader_idx_{index}"] == BoxMAP(box_format="xywh")(*scene)


@pytest.mark.parametrize("output", [torch.ones(()), None])
def test_a_step_that_returns_something_else_is_told_what_to_return(output, tmp_path):
    class ReturnsLoss(Segmenter):
        def test_step(self, batch):
            return output

    with pytest.raises(ValueError, match=r"return \(preds, target\)"):
        trainer(tmp_path, callbacks=[IoUCallback(SegmentationMIoU(3))]).test(ReturnsLoss(), DataLoader(pixel_set(1)))


def test_a_collection_never_merges_metrics():
    both = torchmetrics.MetricCollection({"all": SegmentationMIoU(2), "some": SegmentationMIoU(2, ignore_index=0)})
    both = pickle.loads(pickle.dumps(copy.deepcopy(both)))
    both.update(torch.tensor([1]), torch.tensor([1]))
    assert (
        both(preds=torch.tensor([1, 1]), target=torch.tensor([0, 1]), mask=torch.tensor([True, False]), other=1)["all"]
        == 0
    )
    assert both.compute() == {"all": 0.25, "some": 1}
    both.reset()
    assert both.compute()["all"].isnan()
    assert not both.state_dict()


def test_the_inherited_calls_that_work():
    metric, other = SegmentationMIoU(2, headline="iou"), SegmentationMIoU(2)
    other.update([0, 1], [1, 1])
    metric.merge_state(other)
    assert metric.compute().tolist() == [0, 0.5] and metric.metric_state["matrix"].sum() == 2
    assert metric.options == metric.core.options
    assert other.plot()[1].lines[0].get_ydata() == [0.25]
    wrapped = torchmetrics.wrappers.ClasswiseWrapper(metric, ["sky", "car"], prefix="iou/")
    wrapped.update([0], [0])
    assert wrapped.compute() == {"iou/sky": 0.5, "iou/car": 0.5}
    metric.sync_on_compute, metric.backend = False, "numpy"
    for each in (metric, metric.clone(), pickle.loads(pickle.dumps(metric))):
        assert not each.sync and each.core.sync is False and each.core.backend == "numpy"


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (torchmetrics.wrappers.Running, "merge"),
        (torchmetrics.wrappers.ClasswiseWrapper, "headline='iou'"),
        (lambda metric: metric.persistent(True), "save and load"),
        (lambda metric: metric.sync(), "cover all ranks"),
        (lambda metric: metric.sync_context(), "cover all ranks"),
        (lambda metric: metric.merge_state(metric.metric_state), "Only a SegmentationMIoU"),
    ],
)
def test_the_other_inherited_calls_say_what_to_use(call, advice):
    with pytest.raises((NotImplementedError, ValueError), match=advice):
        call(SegmentationMIoU(2))


def test_a_top_level_metric_names_the_import(tmp_path):
    module, advice = Segmenter(), r"from torch_iou\.lightning import SegmentationMIoU"
    module.miou = torch_iou.SegmentationMIoU(3)
    with pytest.raises(ValueError, match=advice):
        trainer(tmp_path).validate(module, DataLoader(pixel_set(1)))
    with pytest.raises(ValueError, match=advice):
        torchmetrics.MetricCollection({"miou": module.miou})
    assert f"{module.miou}" == repr(module.miou)
