"""From label text to each row's class and numbers. `layouts` says what the numbers mean."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import msgspec
import numpy as np

from ...kernels.arrays import starts_of
from ..folders import PHOTO_EXTENSIONS, Entry, Name, extension, passed_over
from ..options import option
from ..text import decoded, numbered_lines, read_bytes
from .annotations import Annotations, Image, Label, label_of
from .layouts import Numbers, TextRules, apply_layout
from .rows import Column, Numbering, Rows, floats_of, stacked

_BATCH_BYTES = 1 << 17  # a batch's numbers stay in the cache until they are columns
_PLAIN_NAME = re.compile(rb"\n([A-Za-z][\w-]*(?: (?!(?i:nan|inf))[A-Za-z][\w-]*)*) ")
_NUMBER_LIST = msgspec.json.Decoder(list[float])


def read_text_rows(
    source: str, files: Sequence[Entry], rules: TextRules, read: Callable[[str], bytes] = read_bytes
) -> Annotations:
    parser = _Parser(rules)
    parts = (parser.parse(batch) for batch in _batches(files, read))
    dtypes = {"sizes": np.int32, "places": np.int32, "labels": np.int32, "widths": np.int32, "difficult": np.uint8}
    columns = stacked(parts, values=float, **dtypes)
    numbers, sizes = Numbers(columns.pop("values"), columns.pop("widths")), columns.pop("sizes")
    is_labels = np.array([entry.path not in parser.image_lists for entry in files], bool)
    images = [Image(entry.name, path=entry.path) for entry in files if entry.path not in parser.image_lists]
    if not images:
        raise ValueError(f"{source} holds only lists of images, such as {files[0].path}, and no labels.")
    found = Annotations(source, "yolo", images, Rows(starts_of(sizes[is_labels]), columns), list(parser.labels))
    found.notes += passed_over(sorted(parser.image_lists), source)
    apply_layout(found, numbers, rules)
    return found


def read_row(text: str, rules: TextRules) -> Annotations:
    """One row, or the file that holds it. Four numbers alone are a box of class 0."""
    if os.path.isfile(text) or extension(text) == ".txt":
        source, data = text, read_bytes(text)
    else:
        text = text.strip("[]() ")
        cells, numbers, _ = _split(f"0 {text}")
        source, data = option(rules.side), os.fsencode(f"0 {text}" if len(cells) - 1 == len(numbers) == 4 else text)
    found = read_text_rows(source, [Entry(Name((), ""), source)], rules, lambda _: data)
    found.check(rules.side == "target")
    if found.rows.starts[-1] != 1:
        raise ValueError(f"{source} must hold one row, not {found.rows.starts[-1]:,}. For more, use `torch-iou box`.")
    return found


def is_prose(path: str) -> bool:
    """Whether a file is a README, and not the labels of an image that happens to have such a name."""
    if not os.path.basename(path).lower().startswith("readme") or extension(path) != ".txt":
        return False
    lines = [line for _, line in numbered_lines(read_bytes(path).decode(errors="replace"))]
    return bool(lines) and all(len(_split(line)[1]) < 4 for line in lines)


def _batches(files: Sequence[Entry], read: Callable[[str], bytes]) -> Iterator[list[tuple[str, bytes]]]:
    batch, size = [], 0
    for _, path in files:
        batch.append((path, data := read(path)))
        size += len(data)
        if size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


@dataclass
class _Parser:
    rules: TextRules
    labels: Numbering[Label] = field(default_factory=Numbering)
    image_lists: set[str] = field(default_factory=set)  # darknet's train.txt and its like

    def parse(self, batch: list[tuple[str, bytes]]) -> dict[str, Column]:
        return self._as_numbers([data for _, data in batch]) or self._row_by_row(batch)

    @cached_property
    def _has_numbered_names(self) -> bool:
        return any(re.search(r"\s[\d.+-]", name) for name in self.rules.names)

    def _as_numbers(self, files: list[bytes]) -> dict[str, Column] | None:
        """All rows at once, if they are plain names and numbers: with a comma after each, numbers are a JSON list."""
        joined = b"\n".join([b"", *files, b"0]"])
        pieces = _PLAIN_NAME.split(joined) if joined.lstrip()[:1].isalpha() else [joined]
        names, text = pieces[1::2], bytearray(b"\n0 ").join(pieces[::2])
        if b"\r" in text and text.count(b"\r") != text.count(b"\r\n"):
            return None
        chars = np.frombuffer(text, np.uint8)
        line_ends, gaps = np.flatnonzero(chars == ord("\n")), chars <= ord(" ")
        number_ends = np.flatnonzero(gaps[1:] > gaps[:-1]) + 1
        chars[0], chars[number_ends] = ord("["), ord(",")
        try:
            listed = _NUMBER_LIST.decode(text)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return None
        firsts = np.searchsorted(number_ends, line_ends, "right")  # of each line, among the numbers
        widths = np.diff(firsts) - 1
        lines = np.flatnonzero(widths >= 0)
        if len(listed) != len(number_ends) + 1 or (widths[lines] < 4).any():
            return None
        values = floats_of(listed)[:-1]
        labels: list[Label]
        positions: Column
        if names:
            # A number that the layout has no place for may end the name: "limit 30".
            is_plain = widths[lines] == 5 if (self.rules.layout or "").startswith("conf-") else np.True_
            if self.rules.layout in ("xyxy", "xywh"):
                is_plain = (widths[lines] == 4) | (values[firsts[lines + 1] - 1] <= 1)
            if len(names) != len(lines) or self._has_numbered_names or not is_plain.all():
                return None
            positions = (distinct := Numbering[bytes]()).of(names)
            labels = [name.decode() for name in distinct]
        else:
            ids, positions = np.unique(values[firsts[lines]], return_inverse=True)
            if (ids % 1).any() or (np.abs(ids) >= 2**53).any():
                return None
            labels = ids.astype(np.int64).tolist()
        first_lines = starts_of([data.count(b"\n") + 1 for data in files])
        sizes = np.diff(np.searchsorted(lines, first_lines))
        return {
            "sizes": sizes,
            "places": lines + 1 - first_lines[:-1].repeat(sizes),
            "labels": self.labels.of(labels).take(positions),
            "widths": widths[lines],
            "values": np.delete(values, firsts[lines]),
            "difficult": np.zeros(len(lines), np.uint8),
        }

    def _row_by_row(self, batch: list[tuple[str, bytes]]) -> dict[str, Column]:
        sizes, places, rows = [], [], []
        for path, data in batch:
            lines = list(numbered_lines(decoded(data, path)))
            if lines and all(extension(line) in PHOTO_EXTENSIONS for _, line in lines):
                self.image_lists.add(path)
                lines = []
            sizes.append(len(lines))
            for number, line in lines:
                try:
                    rows.append(_parse_row(line, self.rules))
                except ValueError as error:
                    raise ValueError(f"{path}, line {number}: {error}. The line is {line[:100]!r}.") from None
                places.append(number)
        return {
            "sizes": np.array(sizes),
            "places": np.array(places),
            "labels": self.labels.of([label for label, _, _ in rows]),
            "widths": np.array([len(numbers) for _, numbers, _ in rows]),
            "values": np.array([value for _, numbers, _ in rows for value in numbers]),
            "difficult": np.array([difficult for _, _, difficult in rows]),
        }


def _split(line: str) -> tuple[list[str], list[float], bool]:
    """A row's cells, the numbers that end it, and whether it is marked difficult. The first cell is never a number."""
    line = line.strip(",;\t \x1a")
    cells = line.replace(";", " ").split()
    if "," in line and (len(cells) < 5 or any(cell.endswith(",") or cell.count(",") > 1 for cell in cells)):
        cells = re.split(r"[\s;,]+", line)
    cells = [cell.strip("\"'") for cell in cells]
    if difficult := len(cells) > 1 and cells[-1].lower() == "difficult":
        cells.pop()
    numbers = []
    with suppress(ValueError):
        for cell in cells[:0:-1]:
            numbers.append(float(cell.replace(",", ".").replace("_", "?")))  # any comma left is a decimal one
    return cells, numbers[::-1], difficult


def _parse_row(line: str, rules: TextRules) -> tuple[Label, list[float], bool]:
    cells, numbers, difficult = _split(line)
    words = len(cells) - len(numbers)
    is_id = bool(re.fullmatch(r"[\d.,+-]+(e[+-]?\d+)?", cells[0]))
    if len(numbers) > 4 and not (is_id and words == 1):
        words = _name_length(cells, words, rules)
        numbers = numbers[words - len(cells) :]
    name = " ".join(cells[:words])
    has_stray_word = is_id and words > 1 and name not in rules.names and not re.fullmatch(r"\d+ \D+", name)
    if len(numbers) < 4 or math.isnan(sum(numbers)) or has_stray_word:
        raise ValueError("a row is a class and then at least four numbers")
    return label_of(re.sub(r"^(\d+),(0+)$", r"\1", name)), numbers, difficult


def _name_length(cells: list[str], words: int, rules: TextRules) -> int:
    """How many cells are the class's name, which may end in numbers: "limit 30"."""
    score_first = (rules.layout or "").startswith("conf-")
    if fitting := _known_lengths(cells, range(words, min(len(cells) - 3 - score_first, words + 4)), rules.names):
        return fitting[-1]
    if score_first:  # such a row has exactly five numbers
        return len(cells) - 5
    in_pixels = rules.layout in ("xyxy", "xywh")
    if in_pixels and cells[words].isdecimal() and float(cells[-1].replace(",", ".")) > 1:
        raise ValueError(
            f"the class could be {' '.join(cells[:words])!r} or {' '.join(cells[: words + 1])!r}. List the names in "
            f"{option('classes' if rules.side == 'target' else 'pred_classes')}"
        )
    return words


def _known_lengths(cells: list[str], lengths: range, names: Collection[str]) -> list[int]:
    return [length for length in lengths if " ".join(cells[:length]) in names]
