"""Take the user's own text out of a report: commands, output, variables' values, groups, and all that is not listed.

Equal texts get equal placeholders, so the judge can still compare them, and tie a payload to its measurements.
"""

from __future__ import annotations

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from ....module_utils._core.checks import CHECKS
from ....module_utils._core.expectations import VERSIONS
from ....module_utils._core.records import Json
from ....module_utils._core.secrecy import HIDDEN, secret_values, without_secrets
from ....module_utils._core.secret_names import SHORTEST
from ....module_utils._core.text import natural
from .fields import REPORT, Field, Holds
from .own_words import known_variables, own_words

_SMALL_NUMBER = re.compile(r"-?[0-9]{1,5}|0x[0-9a-f]{1,4}|[*:]")
# Our own start of a payload's error. What follows it is the payload's.
_HOW_A_PAYLOAD_ENDED = re.compile(
    r"\S+: (?:exit code [0-9]+|signal [0-9]+|it (?:was still running|printed more|counted|could not be ended).*"
    r"|its output (?:holds no (?:figure|measurement)|could not be read))"
)
_PROBLEMS_THAT_QUOTE_NO_COMMAND = (
    *("host.unreachable", "host.lost", "host.busy", "host.not_started"),
    *("setup.inspect", "setup.launch", "setup.layout", "setup.network", "setup.rails"),
)


def _copied(value: Any, field: Field, text_for: Callable[[str, Holds], str]) -> Any:
    """`text_for` is asked about each text, and each key."""
    if isinstance(value, str):
        return text_for(value, field.holds) if value else value
    if isinstance(value, (list, tuple)):
        return [_copied(item, field, text_for) for item in value]
    if not isinstance(value, dict):
        return value
    copy = {}
    for key, entry in value.items():
        if field.holds is Holds.VARIABLES:
            copy[key] = entry and text_for(entry, Holds.READING if key in known_variables() else Holds.VARIABLES)
            text_for(key, Holds.READING)
        else:
            child = field.child(key)
            copy[key and text_for(key, child.key_holds)] = _copied(entry, child, text_for)
    return copy


class Withholding:
    def __init__(self, report: Json) -> None:
        """It takes the quotations out of `report` itself."""
        _drop_quotations(report)
        self._report = report
        self._found: dict[Holds, set[str]] = defaultdict(set)
        _copied(report, REPORT, self._note)
        settings = [report["run"]["settings"], *(host["settings"] for host in report["hosts"].values())]
        declared = {*(each.get("group") for each in settings), *report["run"].get("groups_left_out", ())}
        in_order = sorted(filter(None, declared), key=natural)
        self.groups = {name: f"group{number}" for number, name in enumerate(in_order, 1)}
        self._public = own_words() | self._found[Holds.READING]
        every_facts = filter(None, (host["facts"] for host in report["hosts"].values()))
        self._short_hostnames = {facts["hostname"].partition(".")[0] for facts in every_facts}
        self._secrets = secret_values([*settings, *(host["env"] for host in report["hosts"].values())])
        self._not_to_be_quoted = self._secrets | (self._private_texts(settings) - self._public)
        self._placeholders: dict[tuple[str, str], str] = {}
        self._done: dict[tuple[str, Holds], str] = {}

    def copy(self) -> Json:
        return dict(_copied(self._report, REPORT, self._text_for))

    def payloads(self) -> dict[str, str]:
        """From old name to new."""
        names = {item["test"] for item in self._report["measurements"] if item.get("launch")}
        return {name: self._text_for(name, Holds.UNKNOWN) for name in sorted(names)}

    def _note(self, text: str, holds: Holds) -> str:
        self._found[holds].add(text)
        return text

    def _private_texts(self, settings: list[Json]) -> set[str]:
        texts = self._found[Holds.COMMAND] | self._found[Holds.VARIABLES]
        texts |= {shlex.join(each["launcher"]) for each in settings if each.get("launcher")}
        return {text for text in texts if len(text) >= SHORTEST} | {name for name in self.groups if len(name) > 2}

    def _text_for(self, text: str, holds: Holds) -> str:
        if (text, holds) not in self._done:
            self._done[text, holds] = self._decide(text, holds)
        return self._done[text, holds]

    def _decide(self, text: str, holds: Holds) -> str:
        if holds is Holds.READING:
            return str(without_secrets(text))
        if holds is Holds.LOG:
            return str(without_secrets(text, self._not_to_be_quoted))
        if holds is Holds.GROUP:
            return self.groups.get(text, text)  # the others are named after their hardware
        if holds is Holds.PATH:
            server, colon, path = text.rpartition(":/")
            parts = (part and self._placeholder(part, holds) for part in path.split("/"))
            return f"{server and self._server(server)}{colon}{'/'.join(parts)}"
        if holds is Holds.UNKNOWN and (text in self._public or _SMALL_NUMBER.fullmatch(text)):
            return text
        return self._placeholder(text, holds)

    def _server(self, server: str) -> str:
        """A host of the run stays one, under its new name or address."""
        short = server.partition(".")[0]
        if server.strip("[]") in self._found[Holds.READING]:
            return server
        return short if short in self._short_hostnames else self._placeholder(server, Holds.PATH)

    def _placeholder(self, text: str, holds: Holds) -> str:
        return self._placeholders.setdefault((holds.name, text), f"withheld{len(self._placeholders) + 1}")


def _measurements(report: Json) -> Iterator[Json]:
    yield from report["measurements"]
    for soak in report.get("soak", {}).values():
        for episode in soak["episodes"]:
            yield from episode["measurements"]


def _drop_quotations(report: Json) -> None:
    """From the fields whose text is ours in some records, and the user's in others."""
    for item in _measurements(report):
        item.pop("output", None)
        if item.get("launch") and item.get("error"):
            ours = _HOW_A_PAYLOAD_ENDED.match(item["error"])
            item["error"] = ours[0] if ours else None
    for host in report["hosts"].values():
        for problem in host["recorded"]["problems"]:
            if problem["check"] not in _PROBLEMS_THAT_QUOTE_NO_COMMAND:
                problem["message"] = meaning_of_check(problem["check"])
    for change in report["baseline"]["changes"] if report["baseline"] else ():
        if change["what"] not in VERSIONS.values() and change["what"] not in known_variables():
            change.update(before=HIDDEN, now=HIDDEN)


def meaning_of_check(check: str) -> str:
    """In place of a message that the copy cannot have."""
    return CHECKS[check].meaning if check in CHECKS else "Its message is withheld."
