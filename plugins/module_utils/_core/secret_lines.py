"""The lines of a value that is written below its name: a YAML block, a list, or a key that is wrapped."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .secret_names import ONE_WORD

Span = tuple[int, int]

_END_OF_A_LINE = re.compile(
    r"""(?:[ \t]* (?: (?:[!&][!\w-]{1,40}[ ]+){0,2} (?P<literal>[|>][0-9+-]{0,2})  # after YAML's tag and anchor
                   | [\[(] ))?
        (?:[ \t]+\#.* | [ \t]*\r?) (?:\n|\Z)""",
    re.VERBOSE,
)
_LINE = re.compile(r".+")
_ENTRY = re.compile(r"""\{|[\w.-]+["']?:(?:\s|$)""")
_PYTHON_STATEMENT = re.compile(r"[ \t]*(?:if|elif|while|for|class|def|except|with .* as) ")
_ANY_DIGIT = str.maketrans("123456789", "0" * 9)  # a log's prefix holds the time
_LONGEST_PREFIX = 200
_EDGE_OF_A_KEY = re.compile(r"(?P<footer>END [A-Z0-9 ]{0,20})?PRIVATE KEY(?: BLOCK)?-----")
_BODY_OF_A_KEY = re.compile(r"""\s*(?!\s)(?P<body>(?:(?!-----)[^'"])*(?!-----)[^\s'"])""")
_LINE_OF_A_KEY = re.compile(r"\s*[A-Za-z0-9+/=]+\s*")


def lines_below(text: str, name_start: int, name_end: int) -> list[Span]:
    """Empty for a mapping, whose entries have names of their own."""
    ending = _END_OF_A_LINE.match(text, name_end)
    before = text[max(0, name_start - _LONGEST_PREFIX) : name_start].rpartition("\n")[2].rstrip("'\"")
    if not ending or _PYTHON_STATEMENT.match(before):
        return []
    lines: list[Span] = []
    for line in _indented_lines(text, ending.end(), before):
        value = line if ending["literal"] else _without_punctuation(text, *line)
        if not lines and not ending["literal"] and _ENTRY.match(text, *value):
            return []
        lines.append(value)
    return lines or list(_lines_of_one_word(text, ending.end()))


def _indented_lines(text: str, place: int, before: str) -> Iterator[Span]:
    """`before` stands before the name on its line. A log may repeat it on every line."""
    depth, prefix = len(before) - len(before.lstrip(" \t-")), before.translate(_ANY_DIGIT)
    for found in _LINE.finditer(text, place):
        line = found[0].rstrip()
        end = found.start() + len(line)
        if not line:
            continue
        if line.translate(_ANY_DIGIT).startswith((f"{prefix} ", f"{prefix}- ")):
            line = line[len(prefix) :]
        elif len(line) - len(line.lstrip()) <= depth:
            return
        yield end - len(line.lstrip()), end


def _without_punctuation(text: str, start: int, end: int) -> Span:
    """An item of a list has a dash, or quotes and a comma."""
    item = text[start:end].removeprefix("- ").lstrip(" '\"")
    start = end - len(item)
    return start, start + len(item.rstrip("'\",]})"))


def _lines_of_one_word(text: str, place: int) -> Iterator[Span]:
    while word := ONE_WORD.match(text, place):
        ending = _END_OF_A_LINE.match(text, word.end())
        if not ending:
            return
        yield word.span()
        place = ending.end()


def private_keys(text: str) -> Iterator[Span]:
    """The text may be the end of a longer one, and so begin within a key's header or its body."""
    if "PRIVATE KEY" not in text:
        return
    for number, edge in enumerate(_EDGE_OF_A_KEY.finditer(text)):
        if not edge["footer"]:
            if key := _BODY_OF_A_KEY.match(text, edge.end()):
                yield key.span("body")
        elif number == 0:
            yield _key_at_the_end_of(text[: edge.start()].rstrip("-").rstrip())


def _key_at_the_end_of(text: str) -> Span:
    start = len(text)
    for line in reversed(text.splitlines(keepends=True)):
        if not _LINE_OF_A_KEY.fullmatch(line):
            break
        start -= len(line)
    return start, len(text)
