"""The step that `validate` takes when it is given none."""

from __future__ import annotations

from collections.abc import Mapping
from os import PathLike
from typing import Any

from torch import Tensor, nn

from .detr import Frames, detr_boxes
from .mask2former import mask2former_masks

_ADVICE = "Pass step=, a function of (model, batch) that returns (preds, target)."


class DefaultStep:
    """For one run.

    Args:
        instances: Whether a metric takes instance masks. A Mask2Former may also be scored by pixel.
        detr_padded: Whether a DETR predicts within the padded canvas, whatever its type.
    """

    def __init__(self, instances: bool = False, detr_padded: bool = False) -> None:
        self._instances, self._frames = instances, None if detr_padded else Frames()

    def __call__(self, model: Any, batch: object) -> tuple[object, object]:
        if isinstance(batch, Mapping) and "labels" in batch:
            output, target = model(**_without(batch, "labels")), batch["labels"]
            if hasattr(output, "pred_boxes"):
                return detr_boxes(_config(model), batch, output, self._frames, _ADVICE)
        elif self._instances and isinstance(batch, Mapping) and {"mask_labels", "class_labels"} <= batch.keys():
            output = model(**_without(batch, "mask_labels", "class_labels"))
            return mask2former_masks(_config(model), batch, output, _ADVICE)
        elif isinstance(batch, Mapping) and "image" in batch and ("mask" in batch) != ("label" in batch):
            output, target = model(batch["image"]), batch["mask" if "mask" in batch else "label"]
        elif isinstance(batch, list | tuple) and len(batch) >= 2 and all(map(_names_samples, batch[2:])):
            output, target = model(batch[0]), batch[1]
        else:
            raise ValueError(
                "A batch is not (inputs, target), (inputs, target, names), a dict with 'labels', or a dict with "
                f"'image' and one of 'mask' and 'label'. {_ADVICE}"
            )
        if isinstance(output, Mapping) and "out" in output:
            return output["out"], target
        if hasattr(output, "logits") and not hasattr(output, "pred_boxes"):
            return output.logits, target
        if isinstance(output, Tensor | list) or (isinstance(output, Mapping) and "boxes" in output):
            return output, target
        raise ValueError(f"The model returned a {type(output).__name__}, with no one place for predictions. {_ADVICE}")


def _without(batch: Mapping[str, object], *keys: str) -> dict[str, object]:
    return {key: value for key, value in batch.items() if key not in keys}


def _config(model: object) -> object:
    """Of a model of transformers, inside any wrappers."""
    modules = model.modules() if isinstance(model, nn.Module) else [model]
    configs = (getattr(module, "config", None) for module in modules)
    return next((config for config in configs if hasattr(config, "model_type")), None)


def _names_samples(part: object) -> bool:
    """Names or numbers can be passed over. Anything else may be the true target, or a mask for it."""
    if isinstance(part, Tensor):
        return part.ndim <= 1
    return all(isinstance(name, str | PathLike | int) for name in (part if isinstance(part, list | tuple) else [part]))
