"""The encodings that the options allow for one side."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ...core.segmentation.labels import Destinations, LabelRules
from ..classes import Classes
from ..options import ENCODINGS, option
from .encodings import Colours, Encoding, Threshold


class Candidates(NamedTuple):
    side: str  # "target" or "pred"
    encodings: list[Encoding]  # after a `Threshold`: those for a side that holds labels
    trusts_indices: bool = False  # whatever colours a palette gives them


def encoding_words(side: str, declared: str | None) -> set[str]:
    """From "raw", or "raw,grey"."""
    words = {
        {"color": "colour", "gray": "grey"}.get(word.strip(), word.strip()) for word in (declared or "").split(",")
    }
    tables, palettes = words - {"", "index", "grey"}, words & {"index", "grey"}
    if not tables <= set(ENCODINGS) or len(tables) > 1 or len(palettes) > 1 or (palettes and "colour" in tables):
        raise ValueError(f"{option(f'{side}_encoding')} must be one of {', '.join(ENCODINGS)}, not {declared!r}.")
    return tables | palettes


def candidates_for(
    side: str, classes: Classes, rules: LabelRules, words: set[str], threshold: float | None
) -> Candidates:
    """`words` are those of the side's declared encoding. It, or a map, takes the place of the `threshold`."""
    ignored = dict.fromkeys(rules.ignored)

    def table(destinations: Destinations) -> Destinations:
        return {value: None if code in ignored else code for value, code in destinations.items()}

    indices = table({index: index for index in range(rules.num_classes)}) | dict.fromkeys(classes.ignored) | ignored
    train = Encoding("train" if classes.raw else "index", indices)
    binary = Encoding("binary", ignored | table({0: 0, 255: 1}), palette="either")
    allowed = {"train": train} | ({"raw": Encoding("raw", ignored | classes.raw)} if classes.raw else {})
    if classes.colours:
        allowed["colour"] = Colours.of(table(classes.colours))
    if rules.num_classes == 2 and ("binary" in words or not (ignored or classes.ignored)):
        allowed["binary"] = binary
    declared = next(iter(words - {"index", "grey"}), None)

    if own_map := rules.target_map if side == "target" else rules.pred_map:
        if declared:
            raise ValueError(f"Pass {option(f'{side}_map')} or {option(f'{side}_encoding', declared)}, not both.")
        encodings = [Encoding("map", ignored | own_map)]
    elif declared or "index" in words:
        if not (chosen := ({"raw": train} | allowed).get(declared or "train")):
            names = " or ".join(encoding.name for encoding in allowed.values())
            raise ValueError(
                f"{option(f'{side}_encoding', declared)} does not suit these classes, which allow {names}."
            )
        encodings = [chosen]
    elif threshold is not None and not words:
        if rules.num_classes != 2:
            raise ValueError(f"{option('threshold')} separates two classes, but there are {rules.num_classes}.")
        advice = "target_threshold" if side == "target" else "threshold"
        soft = Threshold(
            f"threshold {threshold:g}", {0: 0, 1: 1, 2: None}, threshold, rules.ignored, advice, palette="either"
        )
        return Candidates(side, [soft, replace(train, palette="either"), replace(binary, table=binary.table | {1: 1})])
    else:
        if classes.raw_targets_only and classes.raw:
            del allowed["train" if side == "target" else "raw"]
        encodings = list(allowed.values())
    if "index" in words:
        return Candidates(side, [replace(encoding, palette="index") for encoding in encodings], True)
    by_level = [replace(encoding, palette="grey") for encoding in encodings if encoding.palette == "index"]
    others = [
        each for each in encodings if not ("grey" in words and (each.palette == "index" or each.name == "colour"))
    ]
    return Candidates(side, [*by_level, *others] if "grey" in words else [*others, *by_level])


def spelling(encoding: Encoding, rivals: Sequence[Encoding] = ()) -> str:
    """What to declare, for this encoding and none of its `rivals`."""
    twins = [rival for rival in rivals if rival.name == encoding.name and rival.palette != encoding.palette]
    if (
        encoding.name in ("colour", "binary")
        or encoding.palette == "either"
        or not (twins or encoding.palette == "grey")
    ):
        return encoding.name
    is_implied = encoding.name in ("index", "map") or (encoding.name, encoding.palette) == ("train", "index")
    return encoding.palette if is_implied else f"{encoding.name},{encoding.palette}"
