"""The manual's snippets run, and its links lead somewhere."""

import doctest
import importlib
import inspect
import re

import numpy as np
import pytest

import torch_iou
from benchmarks.publish import generated_texts

from .support.command import run
from .support.places import ROOT
from .support.signatures import PAGE, signatures
from .support.snippets import run_snippets

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(scope="module")
def demo_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    assert run("demo", output=folder / "torch-iou-demo")[0] == 0
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_and_links(page, demo_folder, monkeypatch):
    monkeypatch.chdir(demo_folder)
    text = page.read_text("utf-8")
    run_snippets(text, page.name)
    for path, anchor in re.findall(r"\]\(([\w./-]+)#?([\w-]*)\)", text):
        assert (page.parent / path).exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / path).read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace("`", "").replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("name", ["SegmentationMIoU", "MultilabelIoU", "BoxIoU", "MaskMAP", "box_iou", "mask_iou"])
def test_docstrings(name):
    value = getattr(torch_iou, name)
    examples = doctest.DocTestParser().get_doctest(value.__doc__, {name: value}, name, None, None)
    with np.printoptions(formatter=None):  # importing Ultralytics sets one
        failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted and not failed


@pytest.mark.parametrize("name", ["SegmentationMIoU", "MultilabelIoU", "BoxIoU", "BoxMAP", "MaskMAP"])
def test_signatures_show_every_option(name):
    metric_type = getattr(torch_iou, name)
    parameters = inspect.signature(metric_type).parameters
    assert set(parameters) == {*metric_type(2).options, "backend", "sync", "process_group"}
    assert [key for key, each in parameters.items() if each.kind != each.KEYWORD_ONLY] == ["num_classes"]
    assert inspect.signature(getattr(importlib.import_module("torch_iou.lightning"), name)).parameters == parameters


def test_the_published_figures_are_those_of_the_results_file():
    for name, text in generated_texts().items():
        assert text in (ROOT / name).read_text("utf-8")


@pytest.mark.slow
def test_the_api_page_has_every_signature():
    assert f"-->\n{signatures()}\n<!--" in PAGE.read_text("utf-8"), "run python -m tests.support.signatures"
