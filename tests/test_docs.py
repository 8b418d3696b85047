"""The code in the README, the docs and the docstrings runs, and the reference is complete."""

import doctest
import importlib
import re
import textwrap
from pathlib import Path

import pytest
from matplotlib import pyplot

import tercet

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^( *)```python\b.*\n((?:.*\n)*?)\1```$", re.MULTILINE)


def read(path):
    return path.read_text(encoding="utf-8")


PAGES = [
    page.relative_to(ROOT).as_posix()
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if "```python" in read(page)
]
MODULES = [
    ".".join(path.relative_to(ROOT / "src").with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("src/**/*.py"))
    if ">>> " in read(path)
]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


@pytest.mark.parametrize("page", PAGES)
def test_a_page_runs_from_top_to_bottom(page):
    text, namespace = read(ROOT / page), {"__name__": "__main__"}
    blocks = list(BLOCK.finditer(text))
    assert len(blocks) == len(re.findall(r"^ *```python\b", text, re.MULTILINE))
    for block in blocks:
        # Blank lines in front make a traceback point at the page's own line.
        source = "\n" * text.count("\n", 0, block.start(2)) + textwrap.dedent(block[2])
        exec(compile(source, ROOT / page, "exec"), namespace)


@pytest.mark.parametrize("module", MODULES)
def test_docstring_examples_print_what_they_show(module):
    result = doctest.testmod(importlib.import_module(module))
    assert result.attempted and not result.failed


def test_the_reference_has_every_public_name():
    reference = "".join(read(page) for page in ROOT.glob("docs/api/*.md"))
    assert set(re.findall(r"^::: tercet\.(\w+)$", reference, re.MULTILINE)) == set(tercet.__all__)
