"""The examples in the manual and in docstrings run, and its links lead somewhere."""

import doctest
import importlib
import re
import shlex
from pathlib import Path

import pytest

import fastintrinsic as fi

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted(ROOT.glob("fastintrinsic/**/*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_examples_run(page, cli):
    names = {"__name__": "example"}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), names)
    for line in "".join(blocks(page, "console")).splitlines():
        if line.startswith("$ fastintrinsic "):
            cli(*shlex.split(line)[2:])


@pytest.mark.parametrize("module", MODULES_WITH_EXAMPLES)
def test_docstring_examples_print_what_they_show(module):
    outcome = doctest.testmod(importlib.import_module(module), extraglobs={"fi": fi})
    assert outcome.attempted and not outcome.failed


def test_links_lead_to_files():
    for page in PAGES:
        prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.S)
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_api_page_lists_every_public_name():
    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs/api.md").read_text(encoding="utf-8")))
    assert listed >= set(fi.__all__)
    assert all(getattr(fi, name) is not None for name in fi.__all__)
