"""Once a test runs one code block of a page, every block of that page needs a test. See tests/lab/pages.py."""

import ast
from collections import defaultdict

import pytest

from lab.mounts import ROOT
from lab.pages import block, blocks, command


def words_by_page():
    """The arguments of every call of `block` in the tests. Most of those need the lab, so they are read, not run."""
    found = defaultdict(list)
    for path in (ROOT / "tests").rglob("*.py"):
        source = path.read_text()
        if "pages import" not in source:
            continue
        for node in ast.walk(ast.parse(source)):
            if not isinstance(node, ast.Call) or ast.unparse(node.func) != "block":
                continue
            page, words = node.args
            if isinstance(page, ast.Constant):
                found[page.value].append(ast.literal_eval(words))
    return found


WORDS_BY_PAGE = words_by_page()


@pytest.mark.parametrize("page", sorted(WORDS_BY_PAGE))
def test_every_block_of_the_page_is_taken_by_a_test(page):
    taken = [block(page, words) for words in WORDS_BY_PAGE[page]]
    assert [text for text in blocks(page) if text not in taken] == []


def test_a_block_in_a_list_is_read_as_it_is_shown(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("1. Run:\n\n   ```sh\n   one \\\n     --flag\n   two\n   ```\n\nThen:\n\n```\nthree\n```\n")
    assert blocks(page) == ["one \\\n  --flag\ntwo\n", "three\n"]
    assert command(block(page, "two"), "one") == "one \\\n  --flag"
    with pytest.raises(AssertionError, match="2 blocks"):
        block(page, "e")
