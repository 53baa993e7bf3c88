"""PASCAL VOC XML, a file for each image."""

from __future__ import annotations

from collections.abc import Sequence
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException, ElementTree

from ..folders import Entry
from ..text import read_bytes
from .annotations import Annotations, Box, Image, known_size, rows_of

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read_voc(source: str, files: Sequence[Entry]) -> Annotations:
    images, boxes = [], []
    for position, (name, path) in enumerate(files):
        root = _parse(path)
        images.append(Image(name, None, known_size(root.findtext("size/width"), root.findtext("size/height")), path))
        for number, item in enumerate(root.findall("object"), 1):  # not the parts nested in an object
            label = (item.findtext("name") or "").strip()
            try:
                corners = [float(item.findtext(f"bndbox/{corner}") or "") for corner in _CORNERS]
                score = float(item.findtext("score") or item.findtext("confidence") or "nan")
            except ValueError:
                label = ""
            if not label:
                raise ValueError(
                    f"{path}, object {number}: it needs a name, and a bndbox with the numbers {', '.join(_CORNERS)}."
                )
            difficult = (item.findtext("difficult") or "").strip().lower() in ("1", "true")
            boxes.append(Box(position, number, label, corners, score, difficult))
    rows, labels = rows_of(boxes, len(images))
    return Annotations(source, "voc", images, rows, labels, "object", box_format="xyxy", lists_all_images=True)


def _parse(path: str) -> Element:
    data = read_bytes(path).lstrip()
    try:
        root = ElementTree.fromstring(data)  # the parser reads the encoding that the file declares
    except DefusedXmlException:
        raise ValueError(
            f"{path} declares XML entities, which are refused since they can expand without end."
        ) from None
    except ElementTree.ParseError as error:
        raise ValueError(f"{path} is not valid XML in the encoding that it declares, or UTF-8: {error}.") from None
    except (ValueError, LookupError) as error:
        raise ValueError(f"{path} declares an encoding that cannot be read ({error}). Save it as UTF-8.") from None
    if root.tag != "annotation":
        raise ValueError(f"{path} is not VOC XML: its root is <{root.tag[:50]}>, not <annotation>.")
    return root
