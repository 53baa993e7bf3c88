"""SegFormer's quarter-size logits in Trainer: python examples/huggingface_trainer.py"""

import tempfile

from shapes import CLASS_NAMES, make_shapes
from transformers import SegformerConfig, SegformerForSemanticSegmentation, Trainer, TrainingArguments, set_seed

from torch_iou import SegmentationMIoU
from torch_iou.huggingface import compute_metrics

set_seed(0)
config = SegformerConfig(
    num_labels=3, hidden_sizes=[16] * 4, num_attention_heads=[1] * 4, depths=[1] * 4, decoder_hidden_size=64
)
train, val = ([{"pixel_values": x, "labels": y} for x, y in make_shapes(n, seed=n, size=64)] for n in (96, 21))
scores = compute_metrics(SegmentationMIoU(3, ignore_index=255, class_names=CLASS_NAMES))

with tempfile.TemporaryDirectory() as folder:
    # With batch_eval_metrics, Trainer never holds more than one batch of logits.
    arguments = TrainingArguments(
        folder, learning_rate=0.01, num_train_epochs=10, batch_eval_metrics=True, report_to="none"
    )
    trainer = Trainer(SegformerForSemanticSegmentation(config), arguments, train_dataset=train, compute_metrics=scores)
    trainer.train()
    trainer.evaluate(val)
print(scores.report)
