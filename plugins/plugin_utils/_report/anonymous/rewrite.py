"""A report without the user's own text, and with the names, addresses and serial numbers of its site replaced."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from ....module_utils._core.host_patterns import matches_host
from ....module_utils._core.records import Json
from ....module_utils._core.report import Report
from ....module_utils._core.text import natural
from ..content.document import build_report
from .addresses import IPV4, Addresses
from .names import Names, names_for
from .survey import HOST_FIELD, SERIAL_FIELD, SWITCH_FIELD, VERSION_FIELD, meaning_of, survey_of
from .withholding import Withholding, meaning_of_check


@dataclass(frozen=True)
class Anonymized:
    """The copy of a report, and what only its owner may see."""

    report: Json
    key: dict[str, dict[str, str]]  # by kind, from old to new
    ambiguous: list[str]  # names that may remain in quoted text


class _Rewriter:
    """Copies JSON, and replaces each string by what its field holds."""

    def __init__(self, hosts: Json, names: Names, addresses: Addresses) -> None:
        self._hosts, self._names, self._addresses = hosts, names, addresses
        self._done: dict[tuple[str, str], str] = {}  # most strings are the same on every host

    def copy(self, value: Any, field: str = "") -> Any:
        if isinstance(value, dict):
            return self._record(value, field)
        if isinstance(value, list):
            return [self.copy(item, field) for item in value]
        if isinstance(value, str) and value:
            return self._string(value, field)
        return value

    def _record(self, record: Json, field: str) -> Json:
        # One key alone may be a field that a host happens to be named after.
        by_host = record.keys() <= self._hosts.keys() and (len(record) > 1 or HOST_FIELD.fullmatch(field))
        result = {}
        for key, value in record.items():
            if by_host:
                result[self._names.new_name("hosts", key)] = self.copy(value)
            else:
                result[self._string(key, "")] = self.copy(value, meaning_of(key, record, field))
        return result

    def _string(self, text: str, field: str) -> str:
        if (text, field) not in self._done:
            self._done[text, field] = self._replaced(text, field)
        return self._done[text, field]

    def _replaced(self, text: str, field: str) -> str:
        if VERSION_FIELD.fullmatch(field):
            return text
        if HOST_FIELD.fullmatch(field) and text in self._names.key["hosts"]:
            return self._names.new_name("hosts", text)
        if SWITCH_FIELD.fullmatch(field):
            return self._names.new_name("switches", text)
        if SERIAL_FIELD.fullmatch(field):
            return self._names.new_name("serials", text)
        return self._free_text(text)

    def _free_text(self, text: str) -> str:
        """In one pass, so that nothing is replaced twice. Of two edits that overlap, the first and longest wins."""
        of_addresses = list(self._addresses.edits(text))
        parts, done = [], 0
        for edit in sorted([*of_addresses, *self._names.edits(text)], key=lambda edit: (edit.start, -edit.end)):
            if edit.start < done:
                continue
            if edit in of_addresses:
                self._addresses.note(text[edit.start : edit.end], edit.new)
            parts += [text[done : edit.start], edit.new]
            done = edit.end
        return "".join(parts) + text[done:]


def anonymized(original: Json) -> Anonymized:
    report = json.loads(json.dumps(original))
    report.pop("amends", None)  # it names hosts and serial numbers of another run
    report["run"]["settings"].pop("baseline", None)  # judging the copy again would look for that file
    _spell_out_waivers(report)
    survey = survey_of(report)  # a path that is withheld still tells a user's name, which a log may hold too
    names, addresses = names_for(report, survey), Addresses(survey.versions - survey.addresses, survey.guids)
    withholding = Withholding(report)
    renamed = _Rewriter(report["hosts"], names, addresses).copy(withholding.copy())
    renamed["run"].update(id=report["run"]["id"], started=report["run"]["started"], anonymized=True)
    kinds = {**names.key, "addresses": addresses.key, "groups": withholding.groups, "payloads": withholding.payloads()}
    key = {kind: pairs for kind, pairs in kinds.items() if pairs}
    remaining = [name for name in names.ambiguous if not IPV4.fullmatch(name)]  # those are replaced as addresses
    return Anonymized(_worded_anew(renamed), key, sorted(remaining, key=natural))


def _spell_out_waivers(report: Json) -> None:
    """A pattern such as gpu-0* fits no new name. Each host has its own waivers, so it is enough to keep its own."""
    report["findings"] = [item for item in report["findings"] if item["check"] != "waiver.unused"]  # it quotes one
    for name, host in report["hosts"].items():
        if "waivers" not in host["settings"]:
            continue
        own = []
        for waiver in host["settings"]["waivers"]:
            pattern = waiver.get("host", "*")
            if pattern == "*":
                own.append(waiver)
            elif matches_host(pattern, name):
                own.append({**waiver, "host": name})
        host["settings"]["waivers"] = own


def _worded_anew(renamed: Json) -> Json:
    """The judge writes every sentence again, from what is left. The verdicts stay those of the original."""
    report = Report.load(renamed)
    copy = build_report(report.run, report.records, report.measurements).to_json()
    copy.update({key: renamed[key] for key in ("passed", "counts", "selected_hosts", "baseline", "output_errors")})
    copy["findings"] = _same_findings(renamed["findings"], copy["findings"])
    for name, host in copy["hosts"].items():
        before = renamed["hosts"][name]
        host.update(verdict=before["verdict"], findings=_same_findings(before["findings"], host["findings"]))
    return copy


def _same_findings(original: list[Json], anew: list[Json]) -> list[Json]:
    """One that the judge cannot make again, such as a baseline's, says only what its check means."""
    findings = []
    for check in dict.fromkeys(item["check"] for item in original):
        before = [item for item in original if item["check"] == check]
        now = [item for item in anew if item["check"] == check]
        if len(now) == len(before):
            findings += now
        else:
            findings += ({**item, "message": meaning_of_check(check)} for item in before)
    return findings
