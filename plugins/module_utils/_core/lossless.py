"""Which traffic class a RoCE port keeps lossless. A class is four times its DSCP, plus two bits of ECN."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping

from .facts import Facts, Qos, RdmaPort

_DSCPS = 64
_USUAL_DSCPS = (26, 48)  # for data and for control
_MOST_IN_A_CLASS = 8  # a priority with more DSCPs catches all the rest


def priorities_text(by_dscp: Mapping[int, int]) -> str:
    return "".join(str(by_dscp.get(dscp, "-")) for dscp in range(_DSCPS))


def qos_of(facts: Facts, port: RdmaPort) -> Qos:
    return facts.get("qos", {}).get(f"{port['device']}:{port['port']}", {})


def priority_of(qos: Qos, traffic_class: int) -> int:
    digit = qos.get("priorities", "")[traffic_class // 4 :][:1]
    return int(digit) if digit.isdecimal() else 0


def traffic_classes(facts: Facts, ports: Iterable[RdmaPort]) -> dict[str, int] | None:
    """What most of these ports have: `data` is the lossless class, and `control` the one with strict priority."""
    votes = Counter(classes for port in ports if (classes := _classes(qos_of(facts, port))))
    if not votes:
        return None
    data, control = votes.most_common(1)[0][0]
    return {"data": data, "control": control}


def _classes(qos: Qos) -> tuple[int, int] | None:
    data = _class_in(qos, qos.get("pfc", ()))
    if data is None:
        return None
    control = _class_in(qos, qos.get("strict", ()))
    return data, data if control is None else control


def _class_in(qos: Qos, priorities: Iterable[int]) -> int | None:
    for priority in priorities:
        dscps = [dscp for dscp, digit in enumerate(qos.get("priorities", "")) if digit == str(priority)]
        if 0 < len(dscps) <= _MOST_IN_A_CLASS:
            return 4 * next((dscp for dscp in _USUAL_DSCPS if dscp in dscps), dscps[0])
    return None
