"""The code shown in the README and in docs/ runs, and their links lead somewhere."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ (riata\b(?:.*\\\n)*.*)$", re.MULTILINE)


def examples(page):
    """A page's Python blocks, compiled, and its `$ riata` lines, in order."""
    text = page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(text):
        body = textwrap.dedent(block[2])
        if block[1] == "python":
            lines_above = "\n" * text.count("\n", 0, block.start(2))  # for true tracebacks
            yield compile(lines_above + body, str(page), "exec")
        elif block[1] == "console":
            yield from COMMAND.findall(body)


def name(page):
    return page.name


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    namespace = {"__name__": "example"}
    for example in examples(page):
        if isinstance(example, str):
            shell = ["bash", "-o", "pipefail", "-c", example]
            done = subprocess.run(shell, capture_output=True, text=True, check=False)
            assert done.returncode == 0, f"{example}\n{done.stderr}"
        else:
            exec(example, namespace)
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_to_files(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    targets = re.findall(r"\]\(([^)#:]+)[)#]", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [
        page.name for page in PAGES[1:] if page.relative_to(ROOT).as_posix() not in readme
    ] == []
