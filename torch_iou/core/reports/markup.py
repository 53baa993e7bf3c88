"""Tables of text, written for a terminal, Markdown, LaTeX or a browser. Users' names stay text in each."""

from __future__ import annotations

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

# An underscore within a word is no emphasis. Colons, "@" and "www." would make links and emoji.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=[wW]{3})\.")
_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "{}$&#_%"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\textasciigrave{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)
_NUMBERS = re.compile(r"[-+]?[\d,.]+|\[[-+]?[\d.]+, [-+]?[\d.]+\]")


def printable(text: str) -> str:
    """Spell out characters that would steer a terminal or reorder its text."""
    if text.isprintable():
        return text
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cf", "Cs", "Zl", "Zp") else char for char in text
    )


def _in_markdown(text: str) -> str:
    return text if _NUMBERS.fullmatch(text) else _MARKDOWN.sub(r"\\\g<0>", text)


def _in_latex(text: str) -> str:
    if _NUMBERS.fullmatch(text):
        return text.replace("-", "$-$")
    return re.sub(r"([-',])(?=\1)", r"\1{}", text.translate(_LATEX))  # or "--" would be one dash


def _in_html(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


_STYLES: dict[str, tuple[Callable[[str], str], str]] = {  # how text is escaped, and made bold
    "text": (str, "{}"),
    "markdown": (_in_markdown, "**{}**"),
    "latex": (_in_latex, r"\textbf{{{}}}"),
    "html": (_in_html, "<strong>{}</strong>"),
}


class Sheet(NamedTuple):
    """A table as it is shown. Its first column holds names."""

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    bold: Collection[tuple[int, int]] = ()  # rows and columns

    def _cells(self, style: str) -> list[list[str]]:
        """The headers, then the rows."""
        escape, bold = _STYLES[style]
        cells = [[escape(printable(text)) for text in row] for row in (self.headers, *self.rows)]
        for row, column in self.bold:
            cells[row + 1][column] = bold.format(cells[row + 1][column])
        return cells

    def _aligned(self, style: str, layout: str) -> str:
        from tabulate import tabulate

        headers, *rows = self._cells(style)
        alignment = ["left"] + ["right"] * (len(headers) - 1)
        return tabulate(rows, headers, layout, disable_numparse=True, colalign=alignment if rows else None)

    def text(self) -> str:
        return self._aligned("text", "simple")

    def markdown(self) -> str:
        return self._aligned("markdown", "pipe")

    def latex(self) -> str:
        lines = (" & ".join(row) + r" \\" for row in self._cells("latex"))
        header, *rows = (re.sub(r"^\s*([\[*])", r"{\1}", line) for line in lines)  # no argument of the line above
        start = rf"\begin{{tabular}}{{l{'r' * (len(self.headers) - 1)}}}"
        return "\n".join([start, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"])

    def html(self) -> str:
        headers, *rows = self._cells("html")
        body = "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>\n" for row in rows)
        return f"<table><thead><tr><th>{'</th><th>'.join(headers)}</th></tr></thead><tbody>\n{body}</tbody></table>"


def written(style: str, sheets: Iterable[Sheet], notes: Iterable[str] = ()) -> str:
    """In "text", "markdown", "latex" or "html". In LaTeX the notes are comments."""
    note = {"text": "{}", "markdown": "- {}", "latex": "% {}", "html": "<p>{}</p>"}[style]
    escape = str if style == "latex" else _STYLES[style][0]
    lines = "\n".join(note.format(escape(printable(text))) for text in notes)
    return "\n\n".join(filter(None, [*(getattr(sheet, style)() for sheet in sheets), lines]))


class Printable(ABC):
    """What prints as tables."""

    @abstractmethod
    def sheets(self, percent: bool = False) -> list[Sheet]:
        """The tables as they are shown."""

    def notes(self) -> list[str]:
        """What a reader needs to know to interpret the figures."""
        return []

    def to_text(self, *, percent: bool = False) -> str:
        """What `print` shows. `percent` multiplies scores by 100, but not counts or thresholds."""
        return written("text", self.sheets(percent), self.notes())

    def to_markdown(self, *, percent: bool = False) -> str:
        """Pipe tables, then a list of the notes."""
        return written("markdown", self.sheets(percent), self.notes())

    def to_latex(self, *, percent: bool = False) -> str:
        """A `tabular` for each table, with the rules of the booktabs package. The notes are comments."""
        return written("latex", self.sheets(percent), self.notes())

    def _repr_html_(self) -> str:
        return in_notebook(self.sheets(), self.notes())

    def __str__(self) -> str:
        return self.to_text()

    __repr__ = __str__


def in_notebook(sheets: Iterable[Sheet], notes: Iterable[str]) -> str:
    """The classes keep Jupyter from reading "$" in a name as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{written("html", sheets, notes)}</div>'
