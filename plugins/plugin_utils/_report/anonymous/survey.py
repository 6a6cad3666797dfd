"""Read through a report for what must be replaced, and for what must not."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from ....module_utils._core.records import Json
from .addresses import IPV4, hex_digits

# Fields are known by their names, wherever they are, so that those of a later release are covered too.
HOST_FIELD = re.compile(r"(\w+_)?host(s|name)?")
SWITCH_FIELD = re.compile(r"(\w+_)?switch(es)?|block")
SERIAL_FIELD = re.compile(r"(\w+_)?(serial(_number)?|uuid)s?")
VERSION_FIELD = re.compile(r"(\w+_)?(version|firmware|driver)|kernel|rocm|cuda|hip|nccl")
_ADDRESS_FIELD = re.compile(r"(\w+_)?address(es)?|peer")
_VOCABULARY_FIELD = re.compile(
    r"(skip(ped)?_)?checks?|severity|verdict|status|tests?|level|purpose|phase|variant|exports|probe|kind|type|transport"
    r"|library|backends?|vendor|driver|model|state|phys_state|link_layer|label|netdev|device|interface|rails?"
)


@dataclass
class Survey:
    """The strings of one report, by what they are."""

    hostnames: set[str] = field(default_factory=set)
    switches: set[str] = field(default_factory=set)
    serials: set[str] = field(default_factory=set)
    guids: set[str] = field(default_factory=set)
    addresses: set[str] = field(default_factory=set)
    versions: set[str] = field(default_factory=set)  # those that look like IPv4 addresses
    vocabulary: set[str] = field(default_factory=set)  # the report's own terms, and its names for hardware
    texts: set[str] = field(default_factory=set)

    def read(self, value: Any, name: str, hosts: Json) -> None:
        if isinstance(value, dict):
            self._read_record(value, name, hosts)
        elif isinstance(value, list):
            for item in value:
                self.read(item, name, hosts)
        elif isinstance(value, str) and value:
            self._read_text(value, name)

    def _read_record(self, record: Json, name: str, hosts: Json) -> None:
        self.texts.update(record)
        keyed_by_the_user = name == "references" or record.keys() <= hosts.keys()
        if not keyed_by_the_user:
            self.vocabulary.update(key for key in record if key.isalpha() or "_" in key)
        for key, value in record.items():
            self.read(value, meaning_of(key, record, name), hosts)

    def _read_text(self, text: str, name: str) -> None:
        if VERSION_FIELD.fullmatch(name):
            self.versions.update(match[1] for match in IPV4.finditer(text))
        else:
            self.texts.add(text)
        if HOST_FIELD.fullmatch(name):
            self.hostnames.add(text)
        elif SWITCH_FIELD.fullmatch(name):
            self.switches.add(text)
        elif SERIAL_FIELD.fullmatch(name):
            self.serials.add(text)
        elif name.endswith("guid"):
            self.guids.add(hex_digits(text.removeprefix("0x")))
        elif _ADDRESS_FIELD.fullmatch(name):
            self.addresses.add(text)
        elif _VOCABULARY_FIELD.fullmatch(name) or (name == "component" and text.isalpha()):
            self.vocabulary.add(text)


def meaning_of(key: str, record: Json, parent: str) -> str:
    """A field's name, or where that says too little, the name of a field that holds the same kind of thing."""
    if key == "component" and _is_about_a_switch(record):
        return "switch"
    if key == "name" and parent in ("interfaces", "rails", "profile"):
        return "label"
    changed_software = key in ("before", "now") and not str(record.get("what", "")).isupper()
    if parent == "versions" or (parent == "changes" and changed_software):
        return "version"
    return key


def _is_about_a_switch(finding: Json) -> bool:
    if finding.get("check") == "host.implicated":  # its message names the shared finding
        return " switch." in finding["message"]
    return str(finding.get("check")).startswith("switch.")


def survey_of(report: Json) -> Survey:
    survey = Survey()
    survey.read(report, "", report["hosts"])
    return survey
