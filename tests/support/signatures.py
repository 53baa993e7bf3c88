"""The API page's list of signatures. `python -m tests.support.signatures` rewrites it."""

import dataclasses
import importlib
import inspect
import re
import textwrap

from .places import ROOT

PAGE = ROOT / "docs/api.md"
_METHODS = {
    "SegmentationMIoU": ["update", "from_preset"],
    "BoxMAP": ["update", "diagnose"],
    "SegmentationReport": ["to_dict", "to_text", "to_markdown", "to_latex"],
    "BoxMAPReport": ["to_dict", "f1_curves"],
    "BoxFilesReport": ["worst", "worst_images"],
}


def _line(name, function):
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"]
    text = f"{name}{signature.replace(parameters=bare, return_annotation=signature.empty)}".replace("'", '"')
    return textwrap.fill(text, 116, initial_indent="    ", subsequent_indent=" " * 8)


def signatures():
    import torch_iou

    sections = []
    for module in map(
        importlib.import_module, (f"torch_iou{end}" for end in ("", ".plot", ".lightning", ".huggingface"))
    ):
        lines = []
        for name in module.__all__:
            value = getattr(module, name)
            if module is torch_iou or name not in torch_iou.__all__:
                lines += [] if dataclasses.is_dataclass(value) else [_line(name, value)]
                lines += [_line(f"{name}.{method}", getattr(value, method)) for method in _METHODS.get(name, [])]
        sections.append(f"`{module.__name__}`:\n\n" + "\n".join(lines))
    return "\n\n".join(sections)


if __name__ == "__main__":
    before, _, after = re.split(r"<!-- /?signatures -->", PAGE.read_text("utf-8"))
    PAGE.write_text(f"{before}<!-- signatures -->\n{signatures()}\n<!-- /signatures -->{after}", "utf-8")
