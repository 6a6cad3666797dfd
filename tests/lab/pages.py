"""The code blocks of the pages in docs/, so that a test runs what the page prints and never a copy of it.

    lab.shell(block("slurm.md", "srun -N4"))

Call `block` with two literal strings, in the test that runs the block. tests/unit/test_docs_are_run.py finds these
calls, and fails when a page that any test reads has a block that no test takes.
"""

import re
import textwrap

from .mounts import ROOT

_FENCED = re.compile(r"^ *```\w*\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)


def blocks(page):
    """The text of each block, in the page's order, without the indentation of the list that it is in."""
    return [textwrap.dedent(text) for text in _FENCED.findall((ROOT / "docs" / page).read_text())]


def block(page, words):
    """The text of the one block that holds these words."""
    found = [text for text in blocks(page) if words in text]
    assert len(found) == 1, f"{len(found)} blocks of docs/{page} hold {words!r}; the words must name exactly one."
    return found[0]


def command(text, words):
    """The one command of a block that holds these words, with the lines that continue it."""
    found = [line for line in re.split(r"(?<!\\)\n", text) if words in line]
    assert len(found) == 1, f"{len(found)} commands hold {words!r} in:\n{text}"
    return found[0]
