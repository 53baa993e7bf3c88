"""Choices that the command line lists without loading any reader."""

ENCODINGS = ("train", "raw", "colour", "binary")
# After the class. The first three are normalised, the others in pixels. A confidence is last, or with "conf-", first.
TEXT_LAYOUTS = ("yolo", "polygon", "conf-cxcywh", "xyxy", "xywh", "conf-xyxy", "conf-xywh")
