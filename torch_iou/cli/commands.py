"""Running a command: score, then write."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Sequence
from itertools import count
from pathlib import PurePath
from typing import Any, NamedTuple

from ..core.checks import as_list
from ..core.reports import Table
from ..core.reports.markup import Printable, written
from ..files.options import AUTO, option
from ..files.report import FilesReport, Model
from . import exports
from .outputs import Outputs, opened

_KINDS = ("json", "csv", "html", "png", "matches")
_INPUTS = ("target", "pred", "classes", "pred_classes", "info", "image_sizes", "image")
_COMPARING = ("names", "headline", "resamples", "seed")
_DRAWN_BY_DEFAULT = 5


def run(arguments: Namespace) -> None:
    if arguments.command == "demo":
        from .demo import demo_commands

        for step in demo_commands(getattr(arguments, "output", None)):
            run(step)
        return
    flags = vars(arguments)
    paths = {kind: flags.pop(kind) for kind in _KINDS if kind in flags}
    inputs = [(name, path) for name in _INPUTS if name in flags for path in as_list(flags[name])]
    with opened(paths, inputs) as outputs:
        if (command := flags.pop("command")) == "pair":
            from .pair import compare_rows

            compare_rows(outputs, **flags)
        else:
            _score_and_write(command, outputs, arguments)


class _View(NamedTuple):
    """The flags that say what to show."""

    style: str
    percent: bool
    worst: int | None
    ranking: dict[str, str]  # the options of a report's `worst`
    photos: str | None

    @property
    def drawn(self) -> int:
        return _DRAWN_BY_DEFAULT if self.worst is None else self.worst

    def text(self, result: Printable, heading: str, images: Table | None) -> str:
        text = written(self.style, result.sheets(self.percent), result.notes())
        if images is None:
            return text
        heading = {"text": heading, "markdown": f"{heading}\n", "latex": f"% {heading}"}[self.style]
        return f"{text}\n\n{heading}\n{written(self.style, images.sheets(self.percent))}"


def _view(outputs: Outputs, flags: dict[str, Any]) -> _View:
    if "format" in flags and not outputs.prints_text:
        raise ValueError("--format is for the printed tables, but another output takes their place.")
    if "percent" in flags and not outputs.prints_text and "html" not in outputs.paths:
        raise ValueError("--percent is for the printed tables and the page. JSON and CSV hold scores from 0 to 1.")
    if (photos := flags.get("images")) and not os.path.isdir(photos):
        raise ValueError(f"--images {photos} is not a folder.")
    ranking = {"by": flags.pop("worst_by")} if "worst_by" in flags else {}
    return _View(flags.pop("format", "text"), flags.pop("percent", False), flags.pop("worst", None), ranking, photos)


def _score_and_write(command: str, outputs: Outputs, arguments: Namespace) -> None:
    flags = vars(arguments)
    paths, target, view = flags.pop("pred"), flags.pop("target"), _view(outputs, flags)
    models = _models(paths, flags)
    comparing = {name: flags.pop(name) for name in _COMPARING if name in flags}
    names = _checked_names(paths, view, comparing) if comparing or len(models) > 1 else None
    reports: Sequence[FilesReport]
    if command == "box":
        from ..files.boxes.scoring import score_box_models

        reports = boxes = score_box_models(models, target, **flags)
        if "matches" in outputs.paths:
            outputs.contents["matches"] = exports.matches_as_csv([each.diagnosis for each in boxes], names)
    else:
        from ..files.masks.scoring import score_mask_models

        if flags.pop("images", None) and "html" not in outputs.paths:
            raise ValueError("--images are drawn on the page, so pass --html too.")
        reports = score_mask_models(models, target, progress=True, **flags)
    outputs.protect([*(path for report in reports for path in report.inputs()), *flags.get("groups", ())])
    if names:
        _write_comparison(outputs, dict(zip(names, reports, strict=True)), target, view, comparing)
    else:
        _write_report(outputs, reports[0], f"{paths[0]} against {target}", view)


def _models(paths: Sequence[str], flags: dict[str, Any]) -> list[Model]:
    """Take the flags about predictions out of `flags`."""
    options: list[dict[str, Any]] = [{} for _ in paths]
    for name in [name for name in flags if name.startswith("pred_")]:
        if len(values := flags.pop(name)) not in (1, len(paths)):
            raise ValueError(f"{option(name)} takes one value, or one for each --pred, but it has {len(values)}.")
        for own, value in zip(options, values * (len(paths) // len(values)), strict=True):
            own |= {name: value} if value != AUTO or len(values) == 1 else {}
    return list(map(Model, paths, options))


def _write_report(outputs: Outputs, report: FilesReport, title: str, view: _View) -> None:
    listed = report.worst_images(view.drawn, **view.ranking) if view.drawn and (view.worst or view.ranking) else None
    if "json" in outputs.paths:
        outputs.contents["json"] = exports.as_json(report, listed)
    if "csv" in outputs.paths:
        outputs.contents["csv"] = exports.as_csv(report)
    if "html" in outputs.paths:
        from .page import as_html

        outputs.contents["html"] = as_html(report, title, view.drawn, view.ranking, view.photos, view.percent)
    outputs.notes = report.notes()
    if outputs.prints_text:
        outputs.text = view.text(report, "The worst images:", listed)


def _write_comparison(
    outputs: Outputs, reports: dict[str, FilesReport], target: str, view: _View, options: dict[str, Any]
) -> None:
    from ..core.comparing import compare

    comparison = compare(reports, **options)
    listed = comparison.most_different_images(view.worst) if view.worst else None
    if "json" in outputs.paths:
        outputs.contents["json"] = exports.comparison_as_json(comparison, reports, listed)
    if "csv" in outputs.paths:
        outputs.contents["csv"] = exports.comparison_as_csv(comparison)
    if "html" in outputs.paths:
        from .comparison_page import as_html

        outputs.contents["html"] = as_html(comparison, reports, target, view.drawn, view.photos, view.percent)
    outputs.notes = comparison.notes()
    if outputs.prints_text:
        outputs.text = view.text(comparison, "The images where the models differ most:", listed)


def _checked_names(models: Sequence[str], view: _View, options: dict[str, Any]) -> list[str]:
    """Take the models' names out of `options`, and refuse what cannot be compared before any file is read."""
    from ..core.comparing import checked_draws

    checked_draws(options.get("resamples", 0), options.get("seed", 0))
    if view.ranking:
        raise ValueError("--worst-by ranks one model's images. A comparison lists those where mean IoU differs most.")
    if view.worst and len(models) == 1:
        raise ValueError(
            f"--worst lists where models differ, but there is one. Leave out {option(next(iter(options)))}."
        )
    names: list[str] = options.pop("names", None) or _names_of(models)
    if len(set(names)) != len(models) or len(names) != len(models):
        raise ValueError(f"--names needs a different name for each --pred, of which there are {len(models)}.")
    return names


def _names_of(paths: Sequence[str]) -> list[str]:
    """The shortest ends that differ, less the ending that all share: runs/a/pred and runs/b/pred are a and b."""
    parts = [PurePath(os.path.abspath(path)).parts for path in paths]
    while len(set(parts)) > 1 and min(map(len, parts)) > 1 and len({each[-1] for each in parts}) == 1:
        parts = [each[:-1] for each in parts]
    depth = next(size for size in count(1) if len({each[-size:] for each in parts}) == len(set(parts)))
    names = ["/".join(each[-depth:]) for each in parts]
    extensions = {os.path.splitext(name)[1] for name in names}
    if len(extensions) == 1 and all(map(os.path.isfile, paths)):
        names = [os.path.splitext(name)[0] for name in names]
    return names if len(set(names)) == len(names) else [f"{name} ({number})" for number, name in enumerate(names, 1)]
