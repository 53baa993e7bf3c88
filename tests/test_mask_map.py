"""`MaskMAP` against pycocotools, and with what real models give."""

import contextlib
import io
import json

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from torch_iou import BoxMAP, MaskMAP, validate

from .support import scenes
from .support.places import DATA, needs_shared
from .support.shapes import mask_images, uncompressed

SQUARE = torch.ones(1, 4, 4, dtype=torch.bool)


def image(masks=SQUARE, **more):
    return {"masks": masks, "labels": [0] * len(masks), "scores": [0.9] * len(masks)} | more


def fed(preds, target, **options):
    metric = MaskMAP(**options)
    metric.update(preds, target)
    return metric


def as_coco(preds, target):
    """A data set and its results, with compressed RLEs."""
    encode = pytest.importorskip("pycocotools.mask").encode

    def rows(side, name, key):
        for number, each in enumerate(side):
            for mask, label, value in zip(each["masks"], each["labels"].tolist(), each[key].tolist(), strict=True):
                rle = encode(np.asfortranarray(mask, np.uint8))
                rle["counts"] = rle["counts"].decode()
                yield {
                    "image_id": number,
                    "category_id": label,
                    name: value + 0,
                    "segmentation": rle,
                    "area": int(mask.sum()),
                }

    sizes = [each["masks"].shape[1:] for each in target]
    return {
        "images": [{"id": number, "height": size[0], "width": size[1]} for number, size in enumerate(sizes)],
        "categories": [{"id": label} for label in range(3)],
        "annotations": [row | {"id": at} for at, row in enumerate(rows(target, "iscrowd", "iscrowd"), 1)],
    }, list(rows(preds, "score", "scores"))


def pycocotools_stats(dataset, results):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = {"info": {}} | json.loads(json.dumps(dataset))
        truth.createIndex()
        evaluation = COCOeval(truth, truth.loadRes(json.loads(json.dumps(results))), "segm")
        evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    return np.where(evaluation.stats < 0, np.nan, evaluation.stats)


def test_every_form_of_mask_gives_the_figures_of_pycocotools(place):
    preds, target = mask_images(np.random.default_rng(0), 6, 70, 61)
    expected = pycocotools_stats(*as_coco(preds, target))
    assert 0.1 < expected[0] < 0.9 and expected[3] != expected[4]

    def changed(side, change):
        return [place.put(each) | {"masks": change(each["masks"])} for each in side]

    def rles(masks):
        return [uncompressed(mask.numpy()) for mask in masks]

    for guessed, true, threshold in (
        (place.put, lambda masks: place.put(masks.byte() * 255), None),
        (lambda masks: place.put(masks[:, None] * 0.4 + 0.3), rles, 0.5),
        (rles, lambda masks: masks.numpy(), None),
        (rles, rles, None),
    ):
        metric = MaskMAP(threshold=threshold, backend=place.backend)
        for part in (slice(4), slice(4, None)):
            metric.update(changed(preds[part], guessed), changed(target[part], true))
        np.testing.assert_allclose(metric.report().stats, expected, atol=1e-12)


def test_masks_that_fill_boxes_are_diagnosed_as_the_boxes_are(place):
    sides = scenes.detections(np.random.default_rng(1), 5)
    for each in (*sides[0], *sides[1]):
        each["boxes"] = (each["boxes"] / 8).floor().clamp(0, 40) + torch.tensor([0, 0, 1, 1])
        x, y, width, height = each["boxes"].T[..., None, None]
        columns, rows = torch.arange(82), torch.arange(82)[:, None]
        each["masks"] = (x <= columns) & (columns < x + width) & (y <= rows) & (rows < y + height)
    boxes, masks = BoxMAP(box_format="xywh"), fed(*place.put(sides), backend=place.backend)
    boxes.update(*sides)
    assert len(set(boxes.diagnose().matches["outcome"])) > 3
    assert masks.diagnose().matches == boxes.diagnose().matches
    assert masks.diagnose(0, 0.05).matches == boxes.diagnose(0, 0.05).matches


def test_a_stated_area_decides_the_size_range_only():
    wrong = image(torch.cat([~SQUARE, SQUARE]), scores=[0.9, 0.5])
    assert fed([wrong], [image()]).report().stats[[0, 3]].tolist() == [0.5, 0.5]
    assert fed([wrong | {"area": [5000, 5000]}], [image()]).report().stats[[0, 3]].tolist() == [0.5, 1]


def test_polygons_take_their_size_from_the_other_side_or_from_size():
    polygon = image([[[0, 0, 4, 0, 4, 4, 0, 4]]])
    assert fed([image()], [polygon]).compute() == fed([polygon], [polygon | {"size": (4, 4)}]).compute() == 1
    assert fed([image(SQUARE[:0]), image()], [polygon, {"image_id": 3}]).compute() == 0


def test_nested_lists_of_pixels_are_not_taken_for_polygons():
    pixels = np.eye(6, dtype=int)[None] * 255
    with pytest.raises(ValueError, match="Dense masks go in one"):
        fed([image(pixels)], [image(pixels.tolist())])


def test_no_mask_is_kept():
    masks = torch.ones(10, 300, 300, dtype=torch.bool)
    assert sum(values.nbytes for values in fed([image(masks)], [image(masks)])._stored().arrays.values()) < 2000


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (image(torch.ones(1, 4, 5)), r"preds\[1\] and target\[1\] are of different sizes"),
        (image([{"size": [4, 4], "counts": [3, 3]}]), r"Mask 0 of preds\[1\] is an RLE that does not add up"),
        (image([[[0, 0, 3, 3]]]), r"Mask 0 of preds\[1\] has a polygon of 4 numbers"),
        (image({"size": [4, 4], "counts": [16]}), "one RLE"),
        (image(SQUARE[0]), r"preds\[1\] must have shape \[N, H, W\]"),
        (image(labels=[0, 1]), r"preds\[1\] has 1 masks, so its 'labels'"),
        (image(scores=None), r"preds\[1\] has no 'scores'"),
        (image([], labels=[1]), "labels but no masks"),
        ({"boxes": [[0, 0, 1, 1]], "labels": [0]}, r"preds\[1\] has no 'masks'"),
        ({"segmentation": [[1, 16]], "segments_info": [{"id": 0}]}, "return_coco_annotation"),
        (SQUARE, r"preds\[1\] must be a dict"),
        (
            {"segmentation": SQUARE[0], "segments_info": [{"id": at, "label_id": 0, "score": 1} for at in (0, 1)]},
            "return_binary_maps=True",
        ),
    ],
)
def test_a_refused_batch_names_its_image_and_leaves_the_state(bad, message):
    metric = fed([image()], [image()])
    with pytest.raises(ValueError, match=message):
        metric.update([image(~SQUARE), bad], [image(), image()])
    assert metric.compute() == 1 and metric.report().num_preds == 1


@pytest.mark.parametrize(
    ("bad", "threshold", "message"),
    [
        (image(SQUARE * 0.7), None, "Mask 0 of image 1 of preds .* threshold=0.5"),
        (image(SQUARE * torch.nan), 0.5, "Mask 0 of image 1 of preds .* NaN"),
        (image(labels=[7]), None, r"1 mask with an unknown label \(7\)"),
        (image(scores=[torch.nan]), None, "1 mask with a score of NaN"),
    ],
)
def test_bad_values_raise_from_compute(place, bad, threshold, message):
    metric = fed([image()], [image()], num_classes=2, threshold=threshold, backend=place.backend)
    assert metric([bad | {"masks": place.put(bad["masks"])}], [image()]).isnan()
    with pytest.raises(ValueError, match=message):
        metric.compute()


def test_a_file_whose_pairs_are_damaged_is_refused(tmp_path):
    (metric := fed([image()], [image()])).save(path := tmp_path / "state.npz")
    np.savez(path, **dict(np.load(path)) | {"pairs.target": np.array([9], np.int32)})
    metric.load(path)
    with pytest.raises(ValueError, match="damaged"):
        metric.compute()


@pytest.mark.slow
def test_under_torch_compile():
    batch, metric = mask_images(np.random.default_rng(2), 2), MaskMAP()
    assert torch.compile(metric, backend="aot_eager", fullgraph=True)(*batch) == fed(*batch).compute() > 0
    assert metric.diagnose().matches == fed(*batch).diagnose().matches


def as_target(masks, labels):
    return {"masks": masks, "labels": labels, "iscrowd": torch.zeros(len(masks), dtype=torch.int64)}


@pytest.mark.slow
def test_mask_r_cnn_in_validate_and_lightning(tmp_path):
    lightning, models = pytest.importorskip("lightning"), pytest.importorskip("torchvision.models.detection")
    from torch_iou import lightning as twins

    from .support.models import trainer

    torch.manual_seed(0)
    backbone = torch.nn.Conv2d(3, 8, 8, 8)
    backbone.out_channels = 8
    anchors = models.rpn.AnchorGenerator(((16, 32),), ((1.0,),))
    model = models.MaskRCNN(backbone, 3, 48, 64, rpn_anchor_generator=anchors, rpn_post_nms_top_n_test=6).eval()
    photos = [torch.rand(3, 48, 64), torch.rand(3, 40, 40), torch.rand(3, 48, 64)]
    with torch.no_grad():
        model.roi_heads.mask_predictor.mask_fcn_logits.bias += 0.3
        outputs = [model([photo])[0] for photo in photos]
    target = [as_target((each["masks"][::2, 0] > 0.55).byte(), each["labels"][::2]) for each in outputs]
    cut = [each | {"masks": each["masks"][:, 0] > 0.5} for each in outputs]
    expected = pycocotools_stats(*as_coco(cut, target))
    assert 0 < expected[0] < 1
    loader = DataLoader(list(zip(photos, target, strict=True)), collate_fn=lambda rows: tuple(zip(*rows, strict=True)))
    np.testing.assert_allclose(validate(model, loader, MaskMAP(threshold=0.5), progress=False).stats, expected)

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.ap = twins.MaskMAP(threshold=0.5)

        def validation_step(self, batch):
            self.ap.update(preds := model(batch[0]), batch[1])
            self.log("ap", self.ap, batch_size=1)
            return preds, batch[1]

    run = trainer(tmp_path, callbacks=[twins.IoUCallback(MaskMAP(threshold=0.5))])
    run.validate(Module(), loader, verbose=False)
    assert run.callback_metrics["ap"] == run.callback_metrics["val/mean_ap"] == pytest.approx(expected[0])


@pytest.mark.slow
def test_the_post_processing_of_mask2former():
    processor = pytest.importorskip("transformers").Mask2FormerImageProcessor(do_resize=False, ignore_index=255)
    from transformers.models.mask2former.modeling_mask2former import Mask2FormerForUniversalSegmentationOutput

    ids = np.full((32, 64), 255, np.uint8)
    ids[:16, :32], ids[16:, 16:] = 1, 2
    inputs = processor(
        [np.zeros((32, 64, 3), np.uint8)] * 2, [ids] * 2, instance_id_to_semantic_id={1: 2, 2: 0}, return_tensors="pt"
    )
    logits = torch.stack(inputs["mask_labels"]) * 20 - 10
    classes = torch.nn.functional.one_hot(torch.stack(inputs["class_labels"]), 4) * 20.0
    classes[1] = torch.tensor([0, 0, 0, 20])  # the second image has no object
    output = Mask2FormerForUniversalSegmentationOutput(class_queries_logits=classes, masks_queries_logits=logits)

    def step(_, batch):
        pairs = zip(batch["mask_labels"], batch["class_labels"], strict=True)
        return preds, [{"mask_labels": masks, "class_labels": labels} for masks, labels in pairs]

    sizes = {"target_sizes": [(32, 64)] * 2}
    preds = processor.post_process_instance_segmentation(output, return_binary_maps=True, **sizes)
    report = validate(None, [inputs], MaskMAP(3), step, progress=False)
    np.testing.assert_allclose(report.ap, [51 / 101, np.nan, 51 / 101])
    preds = processor.post_process_instance_segmentation(output, **sizes)
    with pytest.raises(ValueError, match="return_binary_maps=True"):
        validate(None, [inputs], MaskMAP(3), step, progress=False)


@pytest.mark.slow
def test_the_results_of_ultralytics_and_supervision(place):
    results = pytest.importorskip("ultralytics.engine.results")
    from ultralytics.data.augment import LetterBox

    true = np.zeros((2, 70, 192), np.uint8)
    true[0, 4:30, 10:80], true[1, 50:, 150:] = 1, 1
    photo, names, boxes = (
        np.zeros((70, 192, 3), np.uint8),
        {0: "a", 1: "b"},
        torch.tensor([[0, 0, 9, 9, 0.9, 0], [0, 0, 9, 9, 0.8, 1]]),
    )
    padded = np.stack([LetterBox((96, 96), auto=True, padding_value=0)(image=mask[..., None])[..., 0] for mask in true])
    assert padded.shape == (2, 64, 96)
    nothing, target = results.Results(photo, "", names, boxes[:0]), {"masks": true, "labels": [0, 1]}
    for masks in (padded, true):
        found = results.Results(photo, "", names, place.put(boxes), place.put(torch.from_numpy(masks)))
        metric = fed([found, nothing], [target] * 2, backend=place.backend)
        assert metric.diagnose().matches["iou"][:2].tolist() == [1, 1]
    with pytest.raises(ValueError, match=r"preds\[0\] has no 'masks'"):
        fed([results.Results(photo, "", names, boxes)], [target])
    detections = pytest.importorskip("supervision").Detections
    assert fed([detections.from_ultralytics(found), detections.empty()], [target] * 2).compute() == metric.compute()


@pytest.mark.slow
def test_a_yolo_model_in_validate():
    torch.manual_seed(0)
    model = pytest.importorskip("ultralytics").YOLO("yolo11n-seg.yaml")
    head, photos = model.model.model[-1], [np.zeros((70, 190, 3), np.uint8)]
    for layer in (*(branch[-1] for branch in head.cv4), head.proto.cv3.bn):
        layer.bias.data += 2  # so that its masks are not empty

    def predict(photos, **options):
        return model(photos, conf=1e-7, imgsz=96, max_det=1, verbose=False, **options)

    (fine,) = predict(photos, retina_masks=True)
    batch = photos, [{"masks": fine.masks.data, "labels": fine.boxes.cls}]
    model.model.train()
    report = validate(
        model, [batch], MaskMAP(), lambda _, batch: (predict(batch[0], retina_masks=False), batch[1]), progress=False
    )
    assert report.ap50 == 1 and model.model.training


@needs_shared
def test_real_coco_masks():
    dataset, results, expected = (
        json.loads((DATA / "coco-segm-100" / f"{name}.json").read_text()) for name in ("target", "pred", "expected")
    )
    metric = MaskMAP()
    for each in sorted(dataset["images"], key=lambda each: each["id"]):

        def side(rows, each=each, **keys):
            own = [row for row in rows if row["image_id"] == each["id"]]
            keys |= {"masks": "segmentation", "labels": "category_id"}
            return [
                {key: [row[name] for row in own] for key, name in keys.items()}
                | {"size": (each["height"], each["width"])}
            ]

        metric.update(side(results, scores="score"), side(dataset["annotations"], iscrowd="iscrowd", area="area"))
    np.testing.assert_allclose(metric.report().stats, list(expected["cases"][0]["stats"].values()), rtol=0, atol=1e-9)


def test_a_list_of_dense_masks_is_stacked_and_soft_integers_are_refused():
    preds, target = mask_images(np.random.default_rng(0), 3)
    listed = [[each | {"masks": list(each["masks"])} for each in side] for side in (preds, target)]
    assert MaskMAP()(*listed) == MaskMAP()(preds, target) > 0
    metric = fed([image()], [image(torch.arange(16, dtype=torch.uint8).reshape(1, 4, 4))])
    with pytest.raises(ValueError, match=r"Mask 0 of image 0 of target .* several integers"):
        metric.compute()


def test_a_map_of_segments_that_compete_for_pixels():
    ids, segments = torch.tensor([[0, 1], [2, 2]]), [{"id": at, "label_id": at, "score": 0.9} for at in (1, 2)]
    target = {"masks": torch.stack([ids == 1, ids == 2]), "labels": [1, 2]}
    assert MaskMAP()([{"segmentation": ids, "segments_info": segments}], [target]) == 1
