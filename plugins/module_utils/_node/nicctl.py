"""The traffic classes that a Pensando NIC is set up for."""

from __future__ import annotations

import re

from .._core.errors import PreflightError


def parse_traffic_classes(qos: str) -> dict[str, int]:
    """From `nicctl show qos`: `data` is the lossless class, and `control` the one with strict priority."""
    # A range of DSCPs is the catch-all class. A traffic class is four times its DSCP.
    mappings = re.findall(
        r"^\s*DSCP\s*:\s*([1-5]?[0-9]|6[0-3])(?:, *[0-9]+)*\s*==>\s*priority\s*:\s*([0-7])\b", qos, re.M
    )
    classes = {priority: 4 * int(dscp) for dscp, priority in reversed(mappings)}
    lossless = re.search(r"PFC no-drop priorities\s*:\s*([0-7, ]+)", qos)
    data = [
        classes[priority] for priority in re.findall("[0-7]", lossless[1] if lossless else "") if priority in classes
    ]
    if not data:
        raise PreflightError("nicctl shows no DSCP with a no-drop priority")
    strict = re.search(r"^\s*([0-7])\s.*strict", qos, re.M | re.I)
    return {"data": data[0], "control": classes.get(strict[1], data[0]) if strict else data[0]}
