"""Refuse a rule that cannot mean what it says.

JMESPath gives null for a misspelt field, and for a number compared with text. The rule would then fire on no host, or
on all. So the expression is followed through the shape of the facts, before any host is touched.
"""

from __future__ import annotations

import re
from typing import Any

from ....module_utils._core import values
from ....module_utils._core.errors import PreflightError, nearest
from ....module_utils._core.records import Json
from .fact_shapes import ANY, FLAG, LIST, MAPPING, NUMBER, RECORD, TEXT, Shape, facts_shape

_RESULTS = {
    **dict.fromkeys(("abs", "avg", "ceil", "floor", "length", "sum", "to_number"), NUMBER),
    **dict.fromkeys(("join", "to_string", "type"), TEXT),
    **dict.fromkeys(("contains", "starts_with", "ends_with"), FLAG),
}
_LITERALS = {str: TEXT, int: NUMBER, float: NUMBER, bool: FLAG}
_SPELLING = "Write a number as `8`, true as `true`, and text as 'text'."


def checked_expression(value: Any) -> str:
    try:
        import jmespath
    except ImportError:
        raise PreflightError("rules need the jmespath package on the controller: pip install jmespath.") from None
    try:
        _follow(jmespath.compile(values.text(value)).parsed, facts_shape(), "the facts")
    except (jmespath.exceptions.JMESPathError, RecursionError) as error:
        raise PreflightError(f"this is not JMESPath: {' '.join(str(error).split())}") from None
    return values.text(value)


def _follow(node: Json, given: Shape, name: str) -> Shape:
    """The shape of the node's result. `name` is what a message calls its input."""
    kind, children = node["type"], node["children"]
    if kind in ("current", "identity"):
        return given
    if kind == "literal":
        return _LITERALS.get(type(node["value"]), ANY)
    if kind == "field":
        return _field(node["value"], given, name)
    if kind == "index":
        return _items(given, name)
    if kind == "slice":
        return _slice(children, given, name)
    if kind in ("subexpression", "index_expression", "pipe"):
        for child in children:
            given, name = _follow(child, given, name), _name_of(child) or name
        return given
    if kind in ("flatten", "projection", "filter_projection", "value_projection"):
        return _projection(node, given, name)
    if kind == "comparator":
        return _comparison(children, given, name)
    if kind == "function_expression":
        return _call(node["value"], children, given, name)
    if kind == "multi_select_dict":
        return Shape(RECORD, {pair["value"]: _follow(pair["children"][0], given, name) for pair in children})
    for child in children:
        _follow(child, given, name)
    return ANY


def _name_of(node: Json) -> str | None:
    """The last field that it names."""
    if node["type"] == "field":
        return str(node["value"])
    children = node["children"][:2] if node["type"] == "filter_projection" else node["children"]
    names = [_name_of(child) for child in reversed(children) if isinstance(child, dict)]
    return next(filter(None, names), None)


def _field(wanted: str, given: Shape, name: str) -> Shape:
    if given.kind == RECORD:
        if wanted not in given.fields:
            raise PreflightError(f"'{wanted}' is not a field of {name}. {nearest(wanted, given.fields)}")
        return given.fields[wanted]
    if given.kind == LIST:
        raise PreflightError(f"{name} is a list, so write {name}[].{wanted}.")
    if given.kind != MAPPING and given != ANY:
        raise PreflightError(f"{name} is {given.kind}, and has no field '{wanted}'.")
    return given.each or ANY


def _items(given: Shape, name: str) -> Shape:
    if given.kind != LIST and given != ANY:
        raise PreflightError(f"{name} is not a list, but {given.kind}.")
    return given.each or ANY


def _slice(bounds: list[int | None], given: Shape, name: str) -> Shape:
    if bounds[2] == 0:
        raise PreflightError("a slice cannot have a step of 0.")
    return Shape(LIST, each=_items(given, name))


def _projection(node: Json, given: Shape, name: str) -> Shape:
    source, *rest = node["children"]
    whole, name = _follow(source, given, name), _name_of(source) or name
    is_over_values = node["type"] == "value_projection"
    each = (whole.each or ANY) if is_over_values else _items(whole, name)
    if node["type"] == "flatten":
        return each if each.kind == LIST else Shape(LIST, each=each)
    if node["type"] == "filter_projection":
        _follow(rest[1], each, name)
    return Shape(LIST, each=_follow(rest[0], each, name))


def _comparison(sides: list[Json], given: Shape, name: str) -> Shape:
    left, right = sides
    first = _follow(left, given, name)
    try:
        second = _follow(right, given, name)
    except PreflightError as error:
        if right["type"] != "field":
            raise
        word = right["value"]
        spelt = f"`{word}`" if re.fullmatch(r"true|false|null|[0-9]+", word) and first != TEXT else f"'{word}'"
        quotes = "backticks" if spelt.startswith("`") else "single quotes"
        raise PreflightError(f"{error} For a value, write {spelt}, in {quotes}.") from None
    if ANY not in (first, second) and first.kind != second.kind and {first.kind, second.kind} != {RECORD, MAPPING}:
        subject = f"{left['value']}(...)" if left["type"] == "function_expression" else _name_of(left) or "one side"
        raise PreflightError(f"{subject} is {first.kind}, and is compared with {second.kind}. {_SPELLING}")
    return FLAG


def _call(function: str, arguments: list[Json], given: Shape, name: str) -> Shape:
    from jmespath.functions import Functions

    known = Functions.FUNCTION_TABLE
    if function not in known:
        raise PreflightError(f"JMESPath has no function '{function}'. {nearest(function, known)}")
    plain = [node for node in arguments if node["type"] != "expref"]
    shapes = [_follow(node, given, name) for node in plain]
    if not shapes:
        raise PreflightError(f"{function} needs something to work on.")
    subject = _name_of(plain[0]) or name
    for node in arguments:
        if node["type"] == "expref":
            _follow(node["children"][0], _items(shapes[0], subject), subject)
    if function in ("sort", "sort_by", "reverse"):
        return shapes[0]
    if function in ("min", "max", "min_by", "max_by"):
        return _items(shapes[0], subject)
    return _RESULTS.get(function, ANY)
