"""The classes, ignored colours and maps, in the forms that `score_masks` takes them."""

from __future__ import annotations

import re
from dataclasses import replace

from ...core.atomic import PathLike
from ...core.checks import as_list, whole_number
from ...core.limits import MAX_SEGMENTATION_CLASSES
from ...core.segmentation.labels import LabelMap
from ..classes import Classes, ClassSource, preset_classes, read_classes, read_info
from ..options import option, options_as_flags


def given_classes(
    num_classes: int | None, classes: ClassSource | None, preset: str | None, info: PathLike | None
) -> Classes:
    sources = {"classes": classes, "preset": preset, "info": info}
    given = [name for name, source in sources.items() if source is not None]
    if len(given) > 1 or not (given or num_classes is not None):
        *first, last = map(option, ("num_classes", *sources))
        raise ValueError(f"Say what the classes are, with one of {', '.join(first)} and {last}.")
    known = read_classes(classes) if classes is not None else read_info(info) if info is not None else None
    with options_as_flags():
        known = known or (None if preset is None else preset_classes(preset))
    count = len(known.names) if known and num_classes is None else num_classes
    count = whole_number("The number of classes", count, 1, MAX_SEGMENTATION_CLASSES)
    if known and len(known.names) != count:
        raise ValueError(
            f"{option('num_classes', count)} does not agree with {option(given[0])}, which has {len(known.names)}."
        )
    return known or Classes([str(index) for index in range(count)])


def with_ignored_colours(known: Classes, ignore_index: object) -> tuple[Classes, list[str]]:
    """Also those of the ignored values that are colours."""
    colours = [item for item in as_list(ignore_index) if re.fullmatch("#[0-9a-fA-F]{6}", str(item))]
    if colours and not known.colours:
        raise ValueError(f"{option('ignore_index', colours[0])} is a colour, but the classes have none.")
    return replace(known, colours=known.colours | {int(colour[1:], 16): None for colour in colours}), colours


def parsed_map(name: str, label_map: LabelMap | str | None) -> LabelMap | None:
    """From "1:0,3:1,4:none", "[[1, 0], [3, 1], [4, null]]" or "{1: 0, 3: 1, 4: None}"."""
    if not isinstance(label_map, str):
        return label_map
    text = re.sub(r"""[\s"']""", "", label_map.lower())
    pair = r"(-?\d{1,18})%s(?:(-?\d{1,18})|none|null|ignore)"
    if re.fullmatch(r"[\[(].*[\])]", text):
        pattern, text = r"[\[(]" + pair % "," + r"[\])]", text[1:-1]
    else:
        pattern, text = pair % ":", re.sub(r"^\{(.*)\}$", r"\1", text)
    if not re.fullmatch(rf"{pattern}(,{pattern})*,?", text) or re.search(r"\d\s+\d", label_map):
        raise ValueError(f"{option(name)} is written like 1:0,3:1,4:none or [[1,0],[3,1],[4,255]], not {label_map!r}.")
    return [[int(stored), int(code) if code else None] for stored, code in re.findall(pattern, text)]
