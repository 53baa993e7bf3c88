"""The pages, in a real browser."""

import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

from torch_iou import compare, score_masks
from torch_iou.plot import plot_differences, plot_iou, plot_masks

from .support.command import run

HOSTILE = "<img src=x onerror=document.title=1>$a$"
PHONE = {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def show(browser):
    """Opens page.html offline at a phone's width. It must ask for no other file, and log no error."""
    context, problems = browser.new_context(viewport=PHONE, offline=True), []

    def opened():
        page, address = context.new_page(), Path("page.html").resolve().as_uri()
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("request", lambda request: request.url.startswith((address, "data:")) or problems.append(request.url))
        page.goto(address)
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        return page

    yield opened
    context.close()
    assert not problems


def write_masks(files, classes):
    """Model b is wrong in the top rows, most of all in image 3. The last class is nowhere, unless there are two."""
    rng, names = np.random.default_rng(0), [HOSTILE, *(f"class {index}" for index in range(1, classes))]
    files({"c.txt": "\n".join(f"{name} #{index + 10:02x}80f0" for index, name in enumerate(names))})
    for image in range(6):
        true, noise = rng.integers(max(2, classes - 1), size=(2, 24, 32), dtype=np.uint8)
        first, second = (np.vstack([noise[:rows], true[rows:]]) for rows in (2, 20 if image == 3 else 3 + image))
        files({f"t/{image}.png": true, f"a/{image}.png": first, f"b/{image}.png": second})
        files({f"photos/{image}.jpg": np.zeros((24, 32, 3), np.uint8)})


def column(table, index):
    return table.locator(f"tbody td:nth-child({index + 1})").all_text_contents()


COLOURS = """image => {
    const canvas = new OffscreenCanvas(image.naturalWidth, image.naturalHeight).getContext("2d");
    canvas.drawImage(image, 0, 0);
    const pixels = canvas.getImageData(0, 0, image.naturalWidth, image.naturalHeight);
    return [...new Set(new Uint32Array(pixels.data.buffer))];
}"""


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 150])
def test_a_comparison_of_masks(classes, files, show):
    write_masks(files, classes)
    flags = ["--pred", "a", "b", "--names", "a", HOSTILE, "--percent"]
    assert run("seg", *flags, target="t", classes="c.txt", images="photos", html="page.html", worst=2)[0] == 0
    page, expected = show(), compare({name: score_masks(name, "t", classes="c.txt") for name in "ab"})
    scores, by_class = page.locator("#scores table"), page.locator("#gains table")
    assert column(scores, 0) == ["a", HOSTILE] and page.title().startswith("a, <img")
    assert column(scores, 4)[1] == "[{:+.2f}, {:+.2f}]".format(*100 * expected.difference_intervals[1])
    assert scores.locator("strong").all_text_contents() == [f"{100 * expected.scores[0]:.2f}"]
    assert page.get_by_text(f"Behind a, with an interval below 0: {HOSTILE}.").is_visible()

    assert page.locator("#classes tbody tr").count() == len(expected.scored_classes()) == max(2, classes - 1)
    gains = [float(f"{100 * gain:.2f}") for gain in expected.class_differences[1] if gain == gain]
    for descending in (True, False):
        by_class.locator("th").nth(1).click()
        assert list(map(float, column(by_class, 1))) == sorted(gains, reverse=descending)
    by_class.locator("th button").first.press("Enter")
    assert column(by_class, 0) == list(expected.class_names[: len(gains)])
    for _ in range(2):  # the first model has no difference, and stays last
        scores.locator("th").nth(3).click()
        assert column(scores, 0) == [HOSTILE, "a"]

    assert page.locator("#differences img").count() == 1 and page.locator("h3").all_text_contents() == ["3", "5"]
    panels = page.locator(".panels").first.locator("figure")
    assert [text.split(":")[0] for text in panels.all_inner_texts()] == ["image", "target", "a", HOSTILE]
    own_colours = {0xFFF08000 + 10 + index for index in range(classes)}
    assert set(panels.nth(1).locator("img").evaluate(COLOURS)) <= own_colours
    page.set_viewport_size({"width": 1200, "height": 800})
    assert len({panel.locator("img").first.bounding_box()["y"] for panel in panels.all()}) == 1


@pytest.mark.slow
def test_one_models_page_sorts(files, show):
    write_masks(files, 4)
    assert run("seg", target="t", pred="b", classes="c.txt", html="page.html", worst=1)[0] == 0
    table = show().locator("table", has_text="support")
    table.get_by_text("support").click()
    counts = score_masks("b", "t", classes="c.txt").support
    assert column(table, 5) == [f"{count:,}" for count in sorted(counts, reverse=True)]


@pytest.mark.slow
def test_a_comparison_of_boxes(files, show):
    box = "0 0.5 0.5 0.4 0.4"
    files({"t/x.txt": box, "t/y.txt": box, "a/x.txt": f"{box} 0.9", "b/y.txt": f"{box} 0.8", "b/z.txt": f"{box} 0.9"})
    assert run("box", "--pred", "a", "b", target="t", html="page.html")[0] == 0
    page = show()
    assert page.locator("h1").inner_text() == "2 models by mean_ap" and page.locator(".panels img").count() == 5
    assert column(page.locator("#images table"), 0) == ["x", "y", "z"]


def test_bars_are_sorted_and_masks_take_colours(files):
    write_masks(files, 6)
    reports = {name: score_masks(name, "t", classes="c.txt") for name in "ab"}
    ax, comparison = plot_iou(reports["b"], sort=True), compare(reports)
    assert [bar.get_width() for bar in ax.patches] == sorted(np.nan_to_num(reports["b"].iou), reverse=True)
    assert ax.get_yticklabels()[-1].get_text() == "class 5"
    bars, lines = plot_differences(comparison, "b").collections
    order = np.argsort(-comparison.class_differences[1, :5])
    assert [path.vertices[1, 0] for path in bars.get_paths()] == comparison.class_differences[1, order].tolist()
    assert [ends[:, 0].tolist() for ends in lines.get_segments()] == comparison.class_difference_intervals[
        1, order
    ].tolist()
    assert comparison.plot().lines[0].get_xdata().tolist() == comparison.scores.tolist()
    target = plot_masks(None, [[0, 1, 1]], [[0, 1, -1]], colours=["black", "#ff0000"]).child_axes[0]
    assert target.images[0].get_array().tolist() == [[[0, 0, 0], [1, 0, 0], [1, 1, 1]]]
    plt.close("all")
