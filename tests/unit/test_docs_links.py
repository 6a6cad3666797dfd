"""Every link, anchor and path that the manual names exists."""

import re
from functools import cache

import pytest

from lab.mounts import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
FENCED = re.compile(r"^ *```.*?^ *```$", re.DOTALL | re.MULTILINE)
LINK = re.compile(r"\]\(([^)\s]+)\)")
QUOTED_PATH = re.compile(r"`([\w.-]+(?:/[\w.-]+)*)`")
TOP_FOLDERS = ("docs/", "examples/", "inventories/", "playbooks/", "plugins/", "roles/", "tests/", "tools/")
SOURCE_SUFFIXES = (".py", ".j2")


def prose_of(page):
    return FENCED.sub("", page.read_text())


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)$", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    for link in LINK.findall(prose_of(page)):
        if "://" in link:
            continue
        path, _, anchor = link.partition("#")
        target = page.parent / (path or page.name)
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            yield link


@cache
def own_paths():
    return [path.as_posix() for folder in TOP_FOLDERS for path in (ROOT / folder).rglob("*")]


def missing_paths(page):
    """A path may leave out its first folders, as `search/noise.py` does."""
    for path in QUOTED_PATH.findall(prose_of(page)):
        is_in_a_package = path.startswith("_") and "/" in path
        is_ours = is_in_a_package or path.startswith(TOP_FOLDERS) or path.endswith(SOURCE_SUFFIXES)
        if is_ours and not any(own.endswith(f"/{path}") for own in own_paths()):
            yield path


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_and_anchor_resolves(page):
    assert list(broken_links(page)) == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_path_of_the_repository_exists(page):
    not_in_the_repository = {"version.py", "_payload/benchmarks/wakeup.py"}  # torch's file, and an example
    assert set(missing_paths(page)) - not_in_the_repository == set()


def test_the_readme_links_every_page():
    linked = {link.partition("#")[0] for link in LINK.findall(prose_of(ROOT / "README.md"))}
    assert {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")} - linked == set()


def test_a_wrong_link_anchor_or_path_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# It's `here`\n[a](#its-here) [b](#gone) [c](gone.md) `_core/gone.py` `_core/settings.py`\n")
    assert list(broken_links(page)) == ["#gone", "gone.md"]
    assert list(missing_paths(page)) == ["_core/gone.py"]
