"""Whether a host is idle, and has the parts that the user or its group leads us to expect."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from ....module_utils._core.checks import finding
from ....module_utils._core.facts import Gpu
from ....module_utils._core.gpu_vendors.known import gpu_vendor_named
from ....module_utils._core.rails import every_nic, model_of
from ....module_utils._core.records import Finding, Rail
from ....module_utils._core.text import counted, figure, listing
from ..votes import most_common
from .subject import Inspected, Peers, each_host, is_another_build, of_the_setup
from .waivers import excused


@each_host
def busy(host: Inspected) -> Iterator[Finding]:
    if host.facts["busy"] and not host.settings.allow_busy:
        yield finding("host.busy", host.name, f"It is busy: {listing(host.facts['busy'], most=3)}.")


def _addresses(host: Inspected) -> set[str]:
    return {gpu["pci"] for gpu in host.facts["gpus"]}


def gpu_count(hosts: Peers) -> Iterator[Finding]:
    usual = most_common(len(host.facts["gpus"]) for host in hosts)
    typical = max(hosts, key=lambda host: len(host.facts["gpus"]) == usual)
    possible = _counts_that_the_hosts_bear_out(hosts)
    of_the_setting = []
    for host in hosts:
        own, declared = _addresses(host), host.settings.expect.get("gpus")
        if len(own) == declared:
            continue
        if declared is not None:
            item = _wrong_count(host, typical, f"preflight_expect says {declared}")
            is_borne_out = declared in possible or (len(hosts) == 1 and own)
            if len(own) < declared and is_borne_out:
                yield item
                continue
            of_the_setting += [kept for kept in excused(item, {host.name: host.settings}) if not kept.waived]
        if len(own) < usual:
            item = _wrong_count(host, typical, f"its group has {usual}")
            yield of_the_setup(item, 1) if _is_a_smaller_model(host, typical) else item
    if of_the_setting:
        names = tuple(item.hosts[0] for item in of_the_setting)
        yield replace(of_the_setup(of_the_setting[0], len(names)), hosts=names)


def _wrong_count(host: Inspected, typical: Inspected, expected: str) -> Finding:
    own, usual = _addresses(host), _addresses(typical)
    gone = f" Missing: {listing(usual - own)}." if own < usual else ""
    message = f"It has {counted(len(own), 'GPU')} on its PCI bus; {expected}.{gone}"
    return finding("expect.gpus", host.name, message, "gpus")


def _is_a_smaller_model(host: Inspected, typical: Inspected) -> bool:
    """Another model of server, with a half or a quarter of the GPUs."""
    own, usual = len(_addresses(host)), len(typical.facts["gpus"])
    return own > 0 and usual % own == 0 and is_another_build(host.facts, typical.facts)


def _counts_that_the_hosts_bear_out(hosts: Peers) -> set[int]:
    """Where each host has lost another GPU, only all of them together show the whole number."""
    each = [_addresses(host) for host in hosts]
    counts = set(map(len, each))
    if set.intersection(*each):
        counts.add(len(set.union(*each)))
    return counts


def _is_model(gpu: Gpu, wanted: str) -> bool:
    model = (gpu["model"] or "").lower()
    words = {*re.findall(r"[a-z0-9]+", model), gpu["vendor"], *gpu_vendor_named(gpu["vendor"]).brands}
    asked = set(re.findall(r"\w+", wanted.lower()))
    return wanted.lower() in model or (bool(asked) and asked <= words)


@each_host
def gpu_model(host: Inspected) -> Iterator[Finding]:
    wanted = host.settings.expect.get("gpu_model")
    for gpu in host.facts["gpus"]:
        if wanted and gpu["model"] and not _is_model(gpu, wanted):
            message = f"GPU {gpu['pci']} is a {gpu['model']}; preflight_expect says {wanted}."
            yield finding("expect.gpu_model", host.name, message, gpu["pci"])


@each_host
def rail_count(host: Inspected) -> Iterator[Finding]:
    working, wanted = [rail.name for rail in host.rails if rail.up], host.settings.expect.get("rails", 0)
    if len(working) < wanted:
        models = {model_of(host.facts, rail) for rail, __ in host.ports}
        ports = [nic for nic in every_nic(host.facts) if nic.device and not nic.up]
        down = [nic.name for nic in ports if not models or model_of(host.facts, nic) in models]
        message = f"It has {counted(len(working), 'working rail')} ({listing(working) or 'none'}); "
        message += f"preflight_expect says {wanted}." + (f" Down: {listing(down)}." if down else "")
        yield finding("expect.rails", host.name, message, down[0] if len(down) == 1 else "rails")


def rail_state(hosts: Peers) -> Iterator[Finding]:
    for across in zip(*(host.rails for host in hosts)):
        usual = next((rail for rail in across if rail.present), None)
        for host, rail in zip(hosts, across):
            if rail.present and not rail.up:
                yield finding("rail.down", host.name, f"{rail.name} is {rail.state}.", rail.name)
            elif not rail.present:
                yield _absent_rail(host, rail, usual)


def _absent_rail(host: Inspected, rail: Rail, of_a_peer: Rail | None) -> Finding:
    if host.settings.rails and of_a_peer and (name := _unlisted_twin(host, of_a_peer)):
        message = f"preflight_rails names {rail.name}, but {host.name} calls that NIC {name}."
        return finding("setup.rails", host.name, message, rail.label)
    place = f", which its peers have at {rail.pci}," if rail.pci else ""
    return finding("rail.missing", host.name, f"{rail.name}{place} does not exist on this host.", rail.name)


def _unlisted_twin(host: Inspected, of_a_peer: Rail) -> str | None:
    """The name of its NIC that is in the place of a peer's rail, although the setting leaves it out."""
    listed = {rail.name for rail in host.rails}
    for nic in every_nic(host.facts):
        is_in_its_place = nic.pci == of_a_peer.pci if of_a_peer.pci else nic.name == of_a_peer.name
        is_of_its_kind = (bool(nic.device), nic.port) == (bool(of_a_peer.device), of_a_peer.port)
        if is_in_its_place and is_of_its_kind and nic.name not in listed:
            return nic.name
    return None


@each_host
def rail_rate(host: Inspected) -> Iterator[Finding]:
    wanted = host.settings.expect.get("rail_gbps", 0)
    for rail in host.rails:
        if rail.up and rail.rate_gbps and rail.rate_gbps < wanted:
            message = f"{rail.name} links at {figure(rail.rate_gbps)} Gb/s; preflight_expect says {figure(wanted)}."
            yield finding("expect.rail_gbps", host.name, message, rail.name)


INSPECTIONS = (busy, gpu_count, gpu_model, rail_count, rail_state, rail_rate)
