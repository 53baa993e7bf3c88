"""Markdown, LaTeX and notebook output, read back by the programs that they are for."""

import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest

from torch_iou import BoxIoU, BoxMAP, SegmentationMIoU, Table, compare

NAMES = [
    "a|b",
    "*x* _y_ a_b",
    "<i>&amp;",
    r"$\frac{1}$ 5% #1",
    "[1](x) `c` ~~d~~",
    "a--b^2",
    "www.x.org :a:",
    "*",
    "x\ny",
]
SHOWN = [*NAMES[:-1], r"x\ny"]


def report(wrong, names=NAMES):
    target = np.tile(np.arange(len(names)), (4, 1, 1))
    preds = target.copy()
    preds[:wrong, 0, 1] = 0
    metric = SegmentationMIoU(len(names), class_names=names, per_image=True, exclude=[2], backend="numpy")
    metric.update(preds, target)
    return metric.report()


def comparison():
    return compare({name: report(1 + (position != 1)) for position, name in enumerate(NAMES)}, resamples=10)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.rows, self.bold, self.text, self.open = set(), [], set(), "", []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.open.append(tag)
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")
        elif tag == "strong":
            self.bold.add((len(self.rows) - 1, len(self.rows[-1]) - 1))

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.text += data
        if {"td", "th"} & set(self.open):
            self.rows[-1][-1] += data


def rendered(markdown):
    parser = pytest.importorskip("markdown_it").MarkdownIt("commonmark").enable(["table", "strikethrough"])
    return Page(parser.render(markdown))


@pytest.mark.parametrize("show", [lambda each: rendered(each.to_markdown()), lambda each: Page(each._repr_html_())])
def test_names_stay_text_and_the_best_is_bold(show):
    page = show(comparison())
    assert page.tags <= {"div", "table", "thead", "tbody", "tr", "th", "td", "strong", "ul", "li", "p"}
    assert page.rows[0] == ["model", "mean_iou", "95% interval", "difference", "95% interval", *SHOWN]
    assert [row[0] for row in page.rows[1:]] == SHOWN and "Left out of the means: <i>&amp;." in page.text
    assert page.rows[2][3] == f"+{report(1).mean_iou - report(2).mean_iou:.4f}"
    assert {cell for cell in page.bold if cell[1] < 7} == {(2, 1), (2, 5), (2, 6)}
    assert {(row, 7) for row in range(1, 10)} <= page.bold  # a tie
    page = show(report(1))
    assert [row[0] for row in page.rows[1:10]] == SHOWN and not page.bold


@pytest.mark.slow
@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX and Poppler")
def test_latex_sets_the_names_as_they_are(tmp_path):
    tables = "\n\n".join(each.to_latex(percent=True) for each in (comparison(), report(1)))
    start = r"\documentclass{article}\usepackage{booktabs}\pdfpagewidth=90cm\begin{document}"
    (tmp_path / "t.tex").write_text(f"{start}\n{tables}\n\\end{{document}}")
    subprocess.run(["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, check=True, capture_output=True, input=b"")
    text = subprocess.run(["pdftotext", "-layout", "t.pdf", "-"], cwd=tmp_path, capture_output=True, text=True).stdout
    assert all(text.count(name) >= 3 for name in ("a|b", "<i>&amp;", "5% #1", "[1](x)", "a--b", "*x*")), text


def test_latex_text():
    lines = compare({"[a]_1": report(1, list("abc")), "*b": report(2, list("abc"))}, resamples=0).to_latex(percent=True)
    assert lines.splitlines()[2:8] == [
        r"model & mean\_iou & difference & a & b & c \\",
        r"\midrule",
        r"{[}a]\_1 & \textbf{77.50} &  & \textbf{80.00} & \textbf{75.00} & \textbf{100.00} \\",
        r"{*}b & 58.33 & $-$19.17 & 66.67 & 50.00 & \textbf{100.00} \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_percent_leaves_counts_and_thresholds():
    preds, target = (
        [{"boxes": [[0, 0, 4, 3]], "labels": [0], "scores": [0.8]}],
        [{"boxes": [[0, 0, 4, 4]], "labels": [0]}],
    )
    ap, iou = BoxMAP(box_format="xywh", backend="numpy"), BoxIoU(box_format="xywh", backend="numpy")
    for metric in (ap, iou):
        metric.update(preds, target)
    rows = {row[0]: row[1:] for row in rendered(ap.report().to_markdown(percent=True)).rows}
    assert (rows["mean_ap"], rows["best_threshold"], rows["ap_large"]) == (["60.00"], ["0.8000"], ["-"])
    assert rows["0"] == ["60.00", "100.00", "100.00", "100.00", "0.8000", "1", "1"]
    assert ["num_targets", "1"] in rendered(iou.report().to_markdown(percent=True)).rows
    assert rendered(ap.diagnose().matches.to_markdown(percent=True)).rows[1][4:7] == ["0.8000", "0", "75.00"]
    assert ["right", "1"] in Page(ap.diagnose()._repr_html_()).rows


def test_many_classes_get_a_row_each():
    names = [f"c{index}" for index in range(150)]
    page = rendered(compare({"a": report(2, names), "b": report(1, names)}).to_markdown())
    assert len(page.rows[0]) == 5 and page.rows[3] == ["class", "a", "b"] and len(page.rows) == 154
    assert page.rows[5] == ["c1", "0.5000", "0.7500"] and (5, 2) in page.bold and (5, 1) not in page.bold


def test_tables_in_pandas_and_notebooks():
    found = comparison()
    assert all(repr(each) == str(each) == each.to_text() for each in (found, report(1), BoxMAP().diagnose()))
    frame = pytest.importorskip("pandas").DataFrame(found.table).set_index("model")
    assert frame.shape == (9, 15) and frame.loc[NAMES[1], "iou/a|b"] == 0.8
    assert frame[["difference_low", "difference_high"]].to_numpy().tolist() == found.difference_intervals.tolist()
    page = Page(Table(["n"], [[row] for row in range(5000)])._repr_html_())
    assert len(page.rows) == 31 and "5,000 rows in all" in page.text
