"""Running a command: score, then write."""

from __future__ import annotations

import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from ..core.atomic import replacing
from ..core.reports import printable
from . import exports

if TYPE_CHECKING:
    from ..files.boxes.scoring import BoxFilesReport
    from ..files.masks.scoring import MaskFilesReport

FilesReport: TypeAlias = "MaskFilesReport | BoxFilesReport"

_INPUTS = ("target", "pred", "classes", "pred_classes", "info", "image_sizes")
_DRAWN_BY_DEFAULT = 5


def run(command: str, options: dict[str, Any]) -> None:
    if command == "demo":
        from .demo import demo_commands

        for step in demo_commands(options.get("output")):
            run(*step)
        return
    paths: dict[str, str] = {kind: options.pop(kind) for kind in ("json", "csv", "html") if kind in options}
    _check_outputs(paths, options)
    worst, photos = options.pop("worst", None), options.get("images")
    if photos and not os.path.isdir(photos):
        raise ValueError(f"--images {photos} is not a folder.")
    title = f"{options['pred']} against {options['target']}"
    with ExitStack() as drafts:  # opened before the work, and put in place together after it
        files = {
            kind: sys.stdout.buffer if path == "-" else drafts.enter_context(replacing(path))
            for kind, path in paths.items()
        }
        report = _score(command, options)
        if "json" in files:
            files["json"].write(exports.as_json(report, worst))
        if "csv" in files:
            files["csv"].write(exports.as_csv(report))
        if "html" in files:
            from .page import as_html

            files["html"].write(as_html(report, title, _DRAWN_BY_DEFAULT if worst is None else worst, photos))
    if "-" in paths.values():
        print(*map(printable, report.notes()), sep="\n", file=sys.stderr)
        return
    print(report)
    if worst:
        print(f"\nThe worst images:\n{report.worst_images(worst)}")


def _score(command: str, options: dict[str, Any]) -> FilesReport:
    preds, target = options.pop("pred"), options.pop("target")
    if command == "box":
        from ..files.boxes.scoring import score_boxes

        return score_boxes(preds, target, **options)
    from ..files.masks.scoring import score_masks

    options.pop("images", None)
    return score_masks(preds, target, progress=True, **options)


def _check_outputs(paths: dict[str, str], options: dict[str, Any]) -> None:
    taken = {Path(options[name]).resolve(): name for name in _INPUTS if name in options}
    for kind, path in paths.items():
        if (other := taken.setdefault(Path(path).resolve(), kind)) != kind:
            raise ValueError(f"--{kind} {path} would overwrite --{other.replace('_', '-')}.")
