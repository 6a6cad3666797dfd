"""The few hosts of a stored run that one node is compared with.

A run of thousands of hosts takes seconds to parse, so only the lines of those few are parsed.
"""

from __future__ import annotations

import json
import re
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.records import Json
from ...module_utils._core.report import SCHEMA

_PEERS_ON_EACH_SIDE = 2  # in the order of the names, so that they most likely share its rack and its leaves
_EXCERPT = "excerpt_of"
_HOSTS_BEGIN, _HOSTS_END = b' "hosts": {\n', b" },\n"
_STRING = rb'"(?:[^"\\]|\\.)*"'
_HOST = re.compile(rb'  (%s): \{"verdict": "(\w+)", "group": (null|%s)' % (_STRING, _STRING))
_BUFFER_BYTES = 1024 * 1024


class _Host(NamedTuple):
    name: str
    is_good: bool
    group: str | None
    text: bytes  # its JSON, not yet parsed


def read_excerpt(given: str, names: Collection[str]) -> Json:
    """For the node of these names, from a run or from an excerpt that was made before.

    `own` is the node as the run saw it, or None. `peers` are good hosts: of its group, or else of every group.
    """
    path = Path(given).expanduser()
    if path.is_dir():
        path /= "report.json"
    try:
        with path.open("rb", buffering=_BUFFER_BYTES) as stream:
            head, hosts = _open(stream)
            if _EXCERPT in head:
                return head
            if head["schema"] > SCHEMA:
                raise PreflightError(f"the baseline {path} is of a later release. Upgrade to open it.")
            own, peers = _choose(hosts, names)
        return {
            _EXCERPT: head["run"]["id"],
            "settings": head["run"]["settings"],
            "own": own and _parsed(own),
            "peers": [_parsed(peer) for peer in peers],
        }
    except OSError as error:
        raise PreflightError(f"cannot read the baseline {path}: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise PreflightError(f"the baseline {path} is truncated, or is not a report.json.") from None


def _open(stream: BinaryIO) -> tuple[Json, Iterator[_Host]]:
    """We write each host on one line. A report that another program has laid out anew is parsed whole."""
    lines: list[bytes] = []
    for line in stream:
        if line == _HOSTS_BEGIN and _HOST.match(first := stream.readline()):
            return json.loads(b"".join([*lines, b'"hosts": {}}'])), _hosts_by_line(first, stream)
        lines.append(line)
    stream.seek(0)
    whole = json.load(stream)
    hosts = (
        _Host(name, host["verdict"] == "good", host["group"], json.dumps(host).encode())
        for name, host in whole.get("hosts", {}).items()
    )
    return whole, hosts


def _hosts_by_line(line: bytes, stream: BinaryIO) -> Iterator[_Host]:
    while start := _HOST.match(line):
        yield _Host(json.loads(start[1]), start[2] == b"good", json.loads(start[3]), line[start.end(1) + 1 :])
        line = stream.readline()
    if line != _HOSTS_END:
        raise ValueError("the hosts do not end")


def _choose(hosts: Iterable[_Host], names: Collection[str]) -> tuple[_Host | None, list[_Host]]:
    wanted = 2 * _PEERS_ON_EACH_SIDE
    by_group: dict[str | None, deque[_Host]] = defaultdict(lambda: deque(maxlen=wanted))
    own, after_it = None, 0
    for host in hosts:
        if not own and host.group and _is_one_of(host, names):
            own = host
        elif host.is_good:
            by_group[host.group].append(host)
            if own and host.group == own.group:
                after_it += 1
        if own and after_it >= _PEERS_ON_EACH_SIDE and len(by_group[own.group]) == wanted:
            break
    if own:
        return own, list(by_group[own.group])
    return None, [peer for peers in by_group.values() for peer in peers]


def _is_one_of(host: _Host, names: Collection[str]) -> bool:
    """An inventory may know a node by its full name, or by an alias."""
    if host.name in names or host.name.partition(".")[0] in names:
        return True
    at = host.text.find(b'"facts": {"hostname": ')
    return at >= 0 and any(host.text.startswith(f'"facts": {{"hostname": "{name}"'.encode(), at) for name in names)


def _parsed(host: _Host) -> Json:
    data = json.loads(host.text.rstrip(b",\n"))
    return {"name": host.name, **{key: data[key] for key in ("verdict", "group", "settings", "facts")}}
