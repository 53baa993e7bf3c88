"""Choices that the command line lists without loading any reader, and how messages spell an option."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

ENCODINGS = ("index", "grey", "colour", "train", "raw", "binary")
# After the class. The first four are normalised, the others in pixels. A confidence is last, or with "conf-", first.
TEXT_LAYOUTS = ("yolo", "polygon", "pose", "conf-cxcywh", "xyxy", "xywh", "conf-xyxy", "conf-xywh")
IMAGE_KEYS = ("name", "id")
IOU_TYPES = ("bbox", "segm", "obb")
PROTOCOL_NAMES = ("coco", "voc07", "voc12", "dota")
WORST_BY = ("iou", "extra", "missed")

on_command_line = ContextVar("on_command_line", default=False)
AUTO = "auto"  # among a flag's values for several models: as if it were not given
# While one of several models is read: its position, and each one's own options.
among_models = ContextVar[tuple[int, Sequence[Mapping[str, object]]]]("among_models", default=(0, ()))

_CHECKED_OPTION = re.compile(
    r"(?<![\w'/])(num_classes|ignore_index|(?:target|pred)_(?:map|format|class_offset|threshold)|iou_thresholds"
    r"|score_threshold|max_detections|exclude|groups|(?:boundary|empty)(?= must)"
    r"|(?:threshold|workers|preset|resize|protocol)(?==| must))\b(?:='(\w+)')?"
)


def option(name: str, value: str | float | None = None) -> str:
    """`--pred-format yolo` for the command, and `pred_format='yolo'` for a Python caller."""
    if not on_command_line.get():
        return f"{name}={'' if value is None else repr(value)}"
    flag = "--" + name.replace("_", "-")
    if value is None or value is True:
        return flag
    position, models = among_models.get()
    values = [own.get(name, AUTO) for own in models] if name.startswith("pred_") else []
    return f"{flag} {shlex.join(map(str, [*values[:position], value, *values[position + 1 :]]))}"


@contextmanager
def options_as_flags() -> Iterator[None]:
    """Around the core's checks, whose messages name options: the command shows them as flags."""
    try:
        yield
    except ValueError as error:
        if not on_command_line.get():
            raise
        message = _CHECKED_OPTION.sub(lambda found: option(found[1], found[2]), str(error))
        raise ValueError(message.replace("in class_names", "a class").replace("to None", "to none")) from None
