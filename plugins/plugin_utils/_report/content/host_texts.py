"""Each host as JSON, which both report.json and the page hold."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ....module_utils._core.records import Json
from ....module_utils._core.report import HostReport

_encode = json.JSONEncoder(check_circular=False).encode


class HostTexts:
    """Most parts of a host equal those of the host before it. Each such part is encoded and kept only once."""

    def __init__(self, hosts: Mapping[str, HostReport]) -> None:
        of_a_host, of_its_facts = _Entries(), _Entries()
        self._entries: dict[str, tuple[list[str], list[str] | None]] = {}
        for name, host in hosts.items():
            data = host.to_json()
            facts = data.pop("facts")
            self._entries[name] = of_a_host.texts(data), None if facts is None else of_its_facts.texts(facts)

    def __getitem__(self, name: str) -> str:
        own, facts = self._entries[name]
        facts_text = "null" if facts is None else _joined(facts)
        return _joined([*own, f'"facts": {facts_text}'])


class _Entries:
    """Remembers the last value of each key, with its text."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[Any, str]] = {}

    def texts(self, data: Json) -> list[str]:
        texts = []
        for key, value in data.items():
            last = self._last.get(key)
            if last is None or (last[0] is not value and last[0] != value):
                last = self._last[key] = value, f"{_encode(key)}: {_encode(value)}"
            texts.append(last[1])
        return texts


def _joined(entries: list[str]) -> str:
    return "{" + ", ".join(entries) + "}"
