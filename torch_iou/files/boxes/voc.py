"""PASCAL VOC XML, a file for each image."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from ...core.faults import counted
from ..folders import Entry
from ..text import read_text
from .annotations import Annotations, Image, Label, known_size

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read_voc(source: Path, files: Sequence[Entry]) -> Annotations:
    images, places, numbers = [], [], []
    labels: list[Label] = []
    difficult = 0
    for position, (name, path) in enumerate(files):
        root = _parse(path)
        images.append(Image(name, size=known_size(root.findtext("size/width"), root.findtext("size/height"))))
        for number, item in enumerate(root.findall("object"), 1):  # not the parts nested in an object
            label = (item.findtext("name") or "").strip()
            score = item.findtext("score") or item.findtext("confidence") or "nan"
            try:
                numbers.append([float(item.findtext(f"bndbox/{corner}") or "") for corner in _CORNERS] + [float(score)])
            except ValueError:
                label = ""
            if not label:
                raise ValueError(
                    f"{path}, object {number}: it needs a name, and a bndbox with the numbers {', '.join(_CORNERS)}."
                )
            labels.append(label)
            places.append((position, number))
            difficult += (item.findtext("difficult") or "").strip().lower() in ("1", "true")
    table = np.array(numbers, np.float64).reshape(-1, 5)
    table[:, 2:4] -= table[:, :2]
    return Annotations(
        source,
        "voc",
        images,
        np.array([position for position, _ in places], np.int64),
        labels,
        table[:, :4],
        lambda row: f"{files[places[row][0]].path}, object {places[row][1]}",
        scores=None if np.isnan(table[:, 4]).all() else table[:, 4],
        remarks=[f"{counted(difficult, 'object')} marked difficult count like the others."] if difficult else [],
    )


def _parse(path: Path) -> Element:
    try:
        root = ElementTree.fromstring(read_text(path).lstrip())
    except ElementTree.ParseError as error:
        raise ValueError(f"{path} is not valid XML: {error}.") from None
    except DefusedXmlException:
        raise ValueError(
            f"{path} declares XML entities, which are refused since they can expand without end."
        ) from None
    if root.tag != "annotation":
        raise ValueError(f"{path} is not VOC XML: its root is <{root.tag[:50]}>, not <annotation>.")
    return root
