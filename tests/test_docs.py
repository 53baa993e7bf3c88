"""The manual's snippets run, its links lead somewhere, and the code keeps the layers that it describes."""

import ast
import doctest
import importlib.util
import re
import shlex

import pytest

from benchmarks.publish import generated_texts
from torch_iou.metrics import boxes, functional, segmentation

from .support.command import run
from .support.places import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(scope="module")
def demo_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    assert run("demo", output=folder / "torch-iou-demo")[0] == 0
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_and_links(page, demo_folder, monkeypatch):
    monkeypatch.chdir(demo_folder)
    text, names = page.read_text("utf-8"), {"__name__": "__main__"}
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for program, *arguments in map(shlex.split, code.splitlines()):
            if program == "make":
                assert f"\n{arguments[0]}:" in (ROOT / "Makefile").read_text()
            else:
                assert program == "torch-iou" and run(*arguments)[0] == 0
    for path, anchor in re.findall(r"\]\(([\w./-]+)#?([\w-]*)\)", text):
        assert (page.parent / path).exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / path).read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace("`", "").replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("module", [boxes, functional, segmentation])
def test_docstrings(module):
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed


def test_the_published_figures_are_those_of_the_results_file():
    for name, text in generated_texts().items():
        assert text in (ROOT / name).read_text("utf-8")


def test_imports_point_down():
    layers = ["kernels", "core", "metrics", "plot", "files", "sampling", "loop", "huggingface", "lightning", "cli"]
    for path in (ROOT / "torch_iou").rglob("*.py"):
        parts = path.relative_to(ROOT).with_suffix("").parts
        if parts[1] not in layers:
            continue
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level and node.module:
                imported = importlib.util.resolve_name("." * node.level + node.module, ".".join(parts[:-1]))
                assert layers.index(imported.split(".")[1]) <= layers.index(parts[1]), f"{path} imports {imported}"
