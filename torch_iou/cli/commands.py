"""Running a command: score, then write."""

from __future__ import annotations

import os
from argparse import Namespace

from ..files.report import FilesReport
from . import exports
from .outputs import Outputs, opened

_KINDS = ("json", "csv", "html", "png", "matches")
_INPUTS = ("target", "pred", "classes", "pred_classes", "info", "image_sizes", "image")
_DRAWN_BY_DEFAULT = 5


def run(arguments: Namespace) -> None:
    if arguments.command == "demo":
        from .demo import demo_commands

        for step in demo_commands(getattr(arguments, "output", None)):
            run(step)
        return
    flags = vars(arguments)
    paths = {kind: flags.pop(kind) for kind in _KINDS if kind in flags}
    with opened(paths, {name: flags[name] for name in _INPUTS if name in flags}) as outputs:
        if (command := flags.pop("command")) == "pair":
            from .pair import compare_rows

            compare_rows(outputs, **flags)
        else:
            _score_and_write(command, outputs, arguments)


def _score_and_write(command: str, outputs: Outputs, arguments: Namespace) -> None:
    flags = vars(arguments)
    preds, target, worst, photos = flags.pop("pred"), flags.pop("target"), flags.pop("worst", None), flags.get("images")
    if photos and not os.path.isdir(photos):
        raise ValueError(f"--images {photos} is not a folder.")
    ranking = {"by": flags.pop("worst_by")} if "worst_by" in flags else {}
    drawn = _DRAWN_BY_DEFAULT if worst is None else worst
    report: FilesReport
    if command == "box":
        from ..files.boxes.scoring import score_boxes

        report = score_boxes(preds, target, **flags)
        if "matches" in outputs.paths:
            outputs.contents["matches"] = exports.matches_as_csv(report.diagnosis)
    else:
        from ..files.masks.scoring import score_masks

        if flags.pop("images", None) and "html" not in outputs.paths:
            raise ValueError("--images are drawn on the page, so pass --html too.")
        report = score_masks(preds, target, progress=True, **flags)
    outputs.protect([*report.inputs(), *flags.get("groups", ())])
    listed = report.worst_images(drawn, **ranking) if drawn and (worst or ranking) else None
    if "json" in outputs.paths:
        outputs.contents["json"] = exports.as_json(report, listed)
    if "csv" in outputs.paths:
        outputs.contents["csv"] = exports.as_csv(report)
    if "html" in outputs.paths:
        from .page import as_html

        outputs.contents["html"] = as_html(report, f"{preds} against {target}", drawn, ranking, photos)
    outputs.notes = report.notes()
    if outputs.prints_text:
        outputs.text = f"{report}\n\nThe worst images:\n{listed}" if listed is not None else str(report)
