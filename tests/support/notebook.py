"""Programs that start their own ranks, or use Lightning's other name. Run by `test_distributed`."""

import sys

import pytorch_lightning

if __name__ == "__main__":
    assert not [each for each in pytorch_lightning.Trainer().callbacks if "Repeats" in type(each).__name__]
    assert not {"numba", "torch_iou.metrics", "torch_iou.lightning"} & set(sys.modules)

    import lightning  # noqa: F401
    from torch.utils.data import DataLoader

    from torch_iou.lightning import IoUCallback, SegmentationMIoU

    from .models import Segmenter, assert_whole, pixel_set, trainer

    assert [each for each in pytorch_lightning.Trainer().callbacks if "Repeats" in type(each).__name__]
    for strategy in sys.argv[2:]:
        dataset, callback = pixel_set(5), IoUCallback(SegmentationMIoU(3))
        run = trainer(sys.argv[1], devices=2, strategy=strategy, callbacks=[callback], max_epochs=1)
        run.fit(Segmenter(), DataLoader(dataset), DataLoader(dataset, 2))
        assert_whole(callback.reports["val/mean_iou"], dataset)
        assert run.callback_metrics["object"] == run.callback_metrics["val/mean_iou"]
    print("all checks passed")
