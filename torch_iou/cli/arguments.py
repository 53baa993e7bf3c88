"""The flags. Those that are not about output are the options of `score_masks` and `score_boxes`."""

from __future__ import annotations

from argparse import SUPPRESS, Action, ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

from .. import __version__
from ..files.options import AUTO, ENCODINGS, IMAGE_KEYS, IOU_TYPES, PROTOCOL_NAMES, TEXT_LAYOUTS, WORST_BY

_SEVERAL: dict[str, Any] = {"action": "extend", "nargs": "+"}


class _Once(Action):
    """Stores a flag's value, and refuses a second."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, values: object, flag: str | None = None) -> None:
        if getattr(namespace, self.dest, values) != values:
            parser.exit(2, f"torch-iou: error: {self.option_strings[0]} is given twice. Pass it once.\n")
        setattr(namespace, self.dest, values)


def _per_model(side: str) -> dict[str, Any]:
    """A flag about predictions takes one value, or one for each model."""
    return {"nargs": "+"} if side == "pred" else {}


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="torch-iou", description="Exact IoU scores for folders of masks and boxes.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str) -> ArgumentParser:
        own = commands.add_parser(name, help=purpose, description=purpose, argument_default=SUPPRESS)
        own.register("action", None, _Once)
        return own

    _add_mask_flags(command("seg", "Score predicted masks against true ones."))
    _add_box_flags(command("box", "Score predicted boxes against true ones."))
    _add_pair_flags(command("pair", "Print the IoU of two label rows, and draw them on their photo."))
    demo = command("demo", "Make a small data set, score it with both commands, and write their pages.")
    demo.add_argument("--output", metavar="DIR", help="where to write (default: torch-iou-demo)")
    return parser


def _ignored_value(text: str) -> int | str:
    try:
        return text if text.startswith("#") else int(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is neither an integer nor a colour such as '#e0e0c0'") from None


def _offset(text: str) -> int | str:
    try:
        return text if text == AUTO else int(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not an integer") from None


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a count")
    return int(text)


def _add_mask_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("files").add_argument
    for side, noun in (("target", "true"), ("pred", "predicted")):
        several = _SEVERAL if side == "pred" else {}
        kinds = f"a folder of {noun} masks, one mask, or a list file{'; several are compared' * bool(several)}"
        add(f"--{side}", required=True, metavar="PATH", help=kinds, **several)
        add(
            f"--{side}-root",
            metavar="DIR",
            help="the folder of a list file's entries (default: its own)",
            **_per_model(side),
        )
        add(
            f"--{side}-suffix",
            metavar="TEXT",
            help="take only the names that end so, and pair them without it",
            **_per_model(side),
        )
    add("--skip-bad", action="store_true", help="score the other files if some cannot be, and list those")
    add("--workers", type=int, metavar="N", help="files decoded at once (default: one for each core)")

    add = parser.add_argument_group(
        "classes (one of the first four, unless nnU-Net's dataset.json is beside the masks)"
    ).add_argument
    add("--num-classes", type=int, metavar="N", help="the classes are 0 to N-1")
    add("--classes", metavar="FILE", help="a name on each line, with colours for colour masks; CSV, YAML or JSON")
    add("--preset", metavar="NAME", help="cityscapes, voc, ade20k, isprs, camvid or loveda")
    add("--info", metavar="FILE", help="the info.json of the Cityscapes devkit")
    add("--ignore-index", **_SEVERAL, type=_ignored_value, metavar="V", help="a target value or '#rrggbb' to drop")
    add("--exclude", **_SEVERAL, metavar="CLASS", help="a name or index to leave out of the means")
    add("--unknown", choices=("error", "ignore"), help="for values that are neither a class nor ignored")

    add = parser.add_argument_group("scoring").add_argument
    rules = "skip (the default; nnU-Net), skip_target (MONAI) or perfect (Kaggle)"
    add(
        "--empty",
        choices=("skip", "skip_target", "perfect"),
        metavar="RULE",
        help=f"for a class that a target lacks: {rules}",
    )
    add("--groups", **_SEVERAL, metavar="GROUP", help="core=2,3, or a JSON or YAML file of groups, or a dataset.json")
    add("--boundary", type=float, metavar="W", help="add boundary IoU: 0.02 of the diagonal, or so many pixels")

    add = parser.add_argument_group("reading values").add_argument
    for side in ("target", "pred"):
        add(
            f"--{side}-map",
            metavar="MAP",
            help="stored value to class, for every value: 1:0,3:none or [[1,0],[3,255]]",
            **_per_model(side),
        )
        add(
            f"--{side}-encoding",
            metavar="NAME",
            help=f"{', '.join(ENCODINGS)} (default: the one that fits)",
            **_per_model(side),
        )
    add("--threshold", type=float, metavar="V", help="soft masks: stored values above V are class 1, on both sides")
    add("--target-threshold", type=float, metavar="V", help="the targets' own threshold, if their range differs")
    add(
        "--resize",
        choices=("nearest", "bilinear", "trilinear"),
        help="scale predictions to their targets (linear: of scores)",
    )
    _add_output_flags(parser, "photos to draw on the page")


def _add_box_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("files").add_argument
    kinds = "COCO JSON, CSV, or a folder of text, VOC XML or labelme JSON"
    add("--target", required=True, metavar="PATH", help=f"true boxes: an Ultralytics data.yaml, {kinds}")
    runs = f"predicted boxes: an Ultralytics run's folder, {kinds}; several are compared"
    add("--pred", required=True, metavar="PATH", help=runs, **_SEVERAL)
    _add_format_flags(parser, several=True)
    add("--split", metavar="NAME", help="the split of a data.yaml (default: val)")
    add("--iou-type", choices=IOU_TYPES, help="score upright boxes (the default), masks or rotated boxes")
    add("--image-key", choices=IMAGE_KEYS, help="what joins the images of two COCO files (default: the one that fits)")
    add("--image-sizes", metavar="FILE", help="JSON of name: [width, height], or rows of name, width, height")

    add = parser.add_argument_group("classes").add_argument
    add("--classes", metavar="FILE", help="the names of the class ids: text, data.yaml or JSON")
    add(
        "--pred-classes", nargs="+", metavar="FILE", help="the same for predictions, if they number classes differently"
    )
    add(
        "--pred-class-offset",
        nargs="+",
        type=_offset,
        metavar="N",
        help="add N to predicted ids: -1 if they count from 1",
    )

    add = parser.add_argument_group("scoring").add_argument
    add("--score-threshold", type=float, metavar="S", help="leave out lower scores, but not from AP (default: 0.25)")
    add("--iou-thresholds", type=float, nargs="+", metavar="T", help="for precision and recall (default: 0.5 0.75)")
    add("--class-agnostic", action="store_true", help="let boxes of different classes match, but not in AP")
    add("--max-detections", type=int, nargs="+", metavar="N", help="AP's cap, or all three (default: 1 10 100)")
    add("--protocol", choices=PROTOCOL_NAMES, help="whose rules AP follows (default: coco)")
    add("--matches", metavar="FILE", help="write a CSV row for each box, with its partner and its outcome")
    add("--worst-by", choices=WORST_BY, help="list images by mean IoU, or by their extra or missed boxes")
    _add_output_flags(parser, "photos, for their sizes and to draw on the page")


def _add_pair_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    for side, noun in (("target", "true"), ("pred", "predicted")):
        add(f"--{side}", required=True, metavar="ROW", help=f"the {noun} row, such as '0 0.5 0.5 0.2 0.3', or its file")
    _add_format_flags(parser)
    add("--image", metavar="FILE", help="the photo")
    add("--png", metavar="FILE", help="write the photo with both boxes and their IoU")
    add("--json", metavar="FILE", help="write the IoU; - is standard output")


def _add_format_flags(parser: ArgumentParser, several: bool = False) -> None:
    add = parser.add_argument_group("layout of text rows (default: the one that fits)").add_argument
    for side in ("target", "pred"):
        more = _per_model(side) if several else {}
        choices = (*TEXT_LAYOUTS, AUTO) if more else TEXT_LAYOUTS
        add(f"--{side}-format", choices=choices, metavar="LAYOUT", help=", ".join(TEXT_LAYOUTS), **more)


def _add_output_flags(parser: ArgumentParser, images: str) -> None:
    rules = (
        "With one --pred, any of these gives its interval. With several, a flag that starts with --pred- takes one "
        f"value for all, or one for each, where {AUTO} leaves it out."
    )
    add = parser.add_argument_group("comparing", rules).add_argument
    add("--names", metavar="NAME", help="of the models (default: where their paths differ)", **_SEVERAL)
    add("--headline", metavar="KEY", help="the score to compare, such as mean_dice, iou/NAME or ap50")
    add("--resamples", type=_count, metavar="N", help="for the intervals (default: 1000); 0 leaves them out")
    add("--seed", type=_count, metavar="N", help="of the resamples (default: 0)")

    add = parser.add_argument_group("output").add_argument
    add("--format", choices=("text", "markdown", "latex"), help="of the printed tables (default: text)")
    add("--percent", action="store_true", help="print scores from 0 to 100, on the page too")
    add("--json", metavar="FILE", help="write the report's fields; - is standard output")
    add("--csv", metavar="FILE", help="write scores by class and by image")
    add("--html", metavar="FILE", help="write one page with tables, charts and the worst images")
    add(
        "--worst",
        type=_count,
        metavar="K",
        help="list the K images that are worst, or where models differ most (page: 5)",
    )
    add("--images", metavar="DIR", help=images)
