"""Evaluating with the real `Trainer`."""

import torch
from transformers import Trainer, TrainingArguments

from .models import Passthrough

MODES = [{}, {"batch_eval_metrics": True}, {"eval_do_concat_batches": False}]


class Model(Passthrough):
    def forward(self, pixel_values, labels):
        return {"loss": torch.zeros(()), "logits": super().forward(pixel_values), "hidden": pixel_values[:, 0]}


def evaluate(folder, dataset, scores, mode):
    settings = {"use_cpu": True, "report_to": "none", "disable_tqdm": True, "per_device_eval_batch_size": 2}
    arguments = TrainingArguments(str(folder), **mode, **settings)
    samples = [{"pixel_values": image, "labels": mask} for image, mask in dataset]
    return Trainer(Model(), arguments, compute_metrics=scores).evaluate(samples)
