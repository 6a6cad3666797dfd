"""What each of a host's facts can hold, from the annotations that describe them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache

from ....module_utils._core import facts
from ....module_utils._core.vendors.known import VENDORS


@dataclass(frozen=True)
class Shape:
    kind: str  # as a message says it
    fields: Mapping[str, Shape] = field(default_factory=dict)  # of a record
    each: Shape | None = None  # what a list holds, or a mapping with any keys


RECORD, MAPPING, LIST = "a record", "a mapping", "a list"
ANY, TEXT, NUMBER, FLAG = Shape("anything"), Shape("text"), Shape("a number"), Shape("true or false")
_SCALARS = {"str": TEXT, "int": NUMBER, "float": NUMBER, "bool": FLAG}


@cache
def facts_shape() -> Shape:
    libraries = {"rdma_core": NUMBER, "perftest": FLAG}
    for vendor in VENDORS:
        libraries.update(dict.fromkeys(vendor.libraries, TEXT))
        libraries.update(dict.fromkeys(vendor.symbols, FLAG))
    return Shape(RECORD, {**_shape_of("Facts").fields, "libraries": Shape(RECORD, libraries)})


def _shape_of(annotation: str) -> Shape:
    """From the annotation's text, because Python 3.9 cannot evaluate `X | None`."""
    annotation = annotation.removesuffix(" | None")
    if inner := re.fullmatch(r"list\[(.+)\]", annotation):
        return Shape(LIST, each=_shape_of(inner[1]))
    if inner := re.fullmatch(r"dict\[str, (.+)\]", annotation):
        return Shape(MAPPING, each=_shape_of(inner[1]))
    if annotation != "Any" and (record := getattr(facts, annotation, None)):
        return Shape(RECORD, {name: _shape_of(hint.__forward_arg__) for name, hint in record.__annotations__.items()})
    return _SCALARS.get(annotation, ANY)
