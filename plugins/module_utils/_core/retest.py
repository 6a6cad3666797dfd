"""What closes a fault: the same test passes on the same part, under settings that are at least as strict.

`resume`, `recheck` and an amended acceptance all go by this one rule.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from urllib.parse import quote, unquote

from .check_tables.check import Trait
from .checks import CHECKS, has_trait, verdict_of
from .gpu_vendors.known import gpu_vendor_of
from .probes import unchecked
from .records import Finding
from .report import HostReport, Report
from .retest_parts import ALL_GPUS, KINDS, parts_of_a_fault
from .settings import FIELDS, Settings, whole_settings
from .strictness import AT_LEAST, SAME, TRAFFIC, Term, including, key_of_rule
from .suite import SPECS
from .text import counted, listing

_FIRST_WITH_TORCH = next(spec.name for spec in SPECS.values() if not spec.by_perftest)
_OF_THE_RAILS = tuple(spec.name for spec in SPECS.values() if spec.duplex)
_FOUND_AS_TORCH_STARTS = ("gpu.unusable", "drift.nccl")
_OF_THE_GPU_TOOL = ("gpu.driver", "gpu.lost", "gpu.unreadable")
_TERM = re.compile(r"([^<>=~]+)(>=|<=|=|~)(.*)")
_PROBES, _PEERS = "probes", "peers"


@dataclass(frozen=True)
class Retest:
    """What a later run must do on one host."""

    tests: tuple[str, ...] = ()
    faults: tuple[
        tuple[str, str], ...
    ] = ()  # check and part, which is empty for any; none of them may be skipped or waived
    criteria: tuple[str, ...] = ()  # the agreed figures that it missed, and must meet
    terms: tuple[str, ...] | None = None  # but for those of default settings; None where they were not recorded

    def depends_on(self, term: Term) -> bool:
        if term.subject == TRAFFIC:
            return bool(self.tests)
        if term.subject in (*self.tests, *self.criteria):
            return True
        for check, part in self.faults:
            is_its_rule = check == "rule.fail" and term.subject == key_of_rule(part)
            if is_its_rule or term.subject == f"{check.partition('.')[0]}.":
                return True
        return False

    @property
    def demands(self) -> dict[str, Term]:
        """By key."""
        if self.terms is None:
            return {}
        demands = {term.key: term for term in _default_terms() if self.depends_on(term)}
        for found in filter(None, map(_TERM.fullmatch, self.terms)):
            demands[found[1]] = Term(*found.groups())
        return demands

    @property
    def needs_peers(self) -> bool:
        return _PEERS in self.demands

    @property
    def checks_by_majority(self) -> set[str]:
        return {check for check, __ in self.faults if check in CHECKS and has_trait(check, Trait.BY_MAJORITY)}

    def and_also(self, later: Retest) -> Retest:
        """For a host that has failed again. Of two terms the stricter stays, or else the earlier."""
        tests = tuple(dict.fromkeys((*self.tests, *later.tests)))
        if self.terms is None and later.terms is None:
            return Retest(tests)
        demands = later.demands
        for key, term in self.demands.items():
            if key in (*KINDS, _PROBES) and key in demands:
                demands[key] = including(key, sorted(term.names | demands[key].names))
            elif not term.is_met_by(demands.get(key)):
                demands[key] = term
        return Retest(
            tests=tests,
            faults=tuple(dict.fromkeys((*self.faults, *later.faults))),
            criteria=tuple(dict.fromkeys((*self.criteria, *later.criteria))),
            terms=_without_defaults(demands.values()),
        )

    def words(self) -> list[str] | None:
        """All but the tests, in a form that any scheduler's record can hold."""
        if self.terms is None:
            return None
        faults = [f"fault={check}:{quote(part, safe=':')}" for check, part in self.faults]
        return [*faults, *(f"meet={name}" for name in self.criteria), *self.terms]

    @classmethod
    def from_words(cls, tests: Iterable[str], words: Iterable[str] | None) -> Retest:
        if words is None:
            return cls(tuple(tests))
        faults, criteria, terms = [], [], []
        for word in words:
            key, __, value = word.partition("=")
            if key == "fault":
                check, __, part = value.partition(":")
                faults.append((check, unquote(part)))
            elif key == "meet":
                criteria.append(value)
            else:
                terms.append(word)
        return cls(tuple(tests), tuple(faults), tuple(criteria), tuple(terms))


def terms_of(settings: Settings, names: Iterable[str] = FIELDS) -> Iterator[Term]:
    for name in names:
        if strictness := FIELDS[name].metadata["strictness"]:
            yield from strictness(name, getattr(settings, name))


@cache
def _default_terms() -> tuple[Term, ...]:
    return tuple(terms_of(whole_settings({}, {})))


def _without_defaults(terms: Iterable[Term]) -> tuple[str, ...]:
    defaults = set(map(str, _default_terms()))
    return tuple(word for word in map(str, terms) if word not in defaults)


def retest_of(report: Report, name: str, *, in_full: bool = False, more_tests: Iterable[str] = ()) -> Retest:
    """What a host's faults ask of a later run. `in_full` also asks for all else that this run was to do on it.

    `more_tests` are asked for under this run's settings, although it did not give them to the host.
    """
    host, faults, peers = report.hosts[name], _faults_of(report, name), _peers_of(report, name)
    settings = whole_settings(report.run.settings, host.record.settings)
    tests = [*host.tests, *_tests_that_show(faults), *more_tests]
    if in_full:
        tests += _tests_of_a_full_run(settings, has_peers=bool(peers))
    retest = Retest(
        tests=tuple(dict.fromkeys(tests)),
        faults=tuple(dict.fromkeys((item.check, item.component or "") for item in faults)),
        criteria=_criteria_that_are("missed", report, name) if faults else (),
    )
    terms = [term for term in terms_of(settings) if in_full or retest.depends_on(term)]
    terms += _parts_and_probes(host, peers, retest)
    if needed := _peers_needed(faults, len(peers), is_measured=in_full or bool(host.tests)):
        terms.append(Term(_PEERS, AT_LEAST, str(needed)))
    return replace(retest, terms=_without_defaults(terms))


def _tests_of_a_full_run(settings: Settings, *, has_peers: bool) -> Iterator[str]:
    for spec in settings.specs:
        if not spec.by_perftest and (has_peers or not spec.needs_two_hosts):
            yield spec.name


def _peers_needed(faults: Collection[Finding], peers: int, *, is_measured: bool) -> int:
    """A later run never needs more peers than this one had."""
    if any(has_trait(item.check, Trait.BY_MAJORITY) for item in faults) and peers >= 2:
        return 2
    if is_measured or not all(has_trait(item.check, Trait.NEEDS_NO_PEER) for item in faults):
        return min(1, peers)
    return 0


def retest_of_an_unknown_fault(last: Report | None, name: str) -> Retest:
    """For a host that was drained by name: the tests of the last run that reached it. An inspection is never enough."""
    if last is None:
        return Retest((_FIRST_WITH_TORCH, *_OF_THE_RAILS))
    return retest_of(last, name, more_tests=() if last.hosts[name].tests else (_FIRST_WITH_TORCH,))


def _faults_of(report: Report, name: str) -> list[Finding]:
    """That a host was unreachable or untested is no fault that a test has found."""
    shared = [item for item in report.findings if name in item.hosts or not item.hosts]
    failures = [item for item in (*report.hosts[name].findings, *shared) if item.severity == "fail"]
    faults = [item for item in failures if verdict_of(item) not in ("unreachable", "untested")]
    for item in failures:
        if item.check == "setup.all_hosts" and item.component:  # the check that every host failed, on any part
            faults.append(replace(item, check=item.component, component=None))
    return faults


def _tests_that_show(faults: Collection[Finding]) -> Iterator[str]:
    """For the faults that an inspection cannot show, and that keep a host out of the tests."""
    for item in faults:
        if item.check in _FOUND_AS_TORCH_STARTS:
            yield _FIRST_WITH_TORCH
        if item.check == "rail.swapped":
            yield from _OF_THE_RAILS


def _criteria_that_are(status: str, report: Report, name: str) -> tuple[str, ...]:
    found = []
    for criterion in report.criteria:
        if any(name in reading.hosts and reading.status == status for reading in criterion.readings):
            found.append(criterion.name)
    return tuple(dict.fromkeys(found))


def _peers_of(report: Report, name: str) -> list[HostReport]:
    group = report.hosts[name].group
    peers = []
    for other, host in report.hosts.items():
        if other != name and host.record.facts and group in (host.group, None):
            peers.append(host)
    return peers


def _parts_and_probes(host: HostReport, peers: Collection[HostReport], retest: Retest) -> Iterator[Term]:
    wanted: dict[str, set[str]] = {key: set() for key in (*KINDS, _PROBES)}
    if retest.tests:
        wanted["rails"].update(KINDS["rails"].found_on(host))
    for check, part in retest.faults:
        for kind, name in parts_of_a_fault(check, part, host, peers):
            wanted[kind].add(name)
        wanted[_PROBES].update(set(CHECKS[check].probes) - _probes_not_run(host))
        wanted[_PROBES].update(_probes_that_failed(check, part, host))
    yield from (including(key, sorted(names)) for key, names in wanted.items() if names)


def _probes_that_failed(check: str, part: str, host: HostReport) -> Collection[str]:
    """Those whose failure was the fault."""
    facts = host.record.facts
    if not facts:
        return ()
    if check == "probe.hung":
        return [item["probe"] for item in facts["not_run"] if item["hung"] and part in (item["probe"], "")]
    if check in _OF_THE_GPU_TOOL and part in (ALL_GPUS, ""):
        tool_probes = gpu_vendor_of(facts["gpus"]).tool_probes
        return [item["probe"] for item in facts["not_run"] if item["probe"] in tool_probes]
    return ()


def _probes_not_run(host: HostReport) -> set[str]:
    facts = host.record.facts
    if not facts:
        return set()
    not_run = {item["probe"] for item in facts["not_run"]}
    if facts["system"].get("gpu_tool") is False:  # where the tool is optional, its probe is not even tried
        not_run.update(gpu_vendor_of(facts["gpus"]).tool_probes)
    return not_run


def why_still_open(retest: Retest, report: Report, name: str) -> str | None:
    """None if this run closes the host's faults."""
    host = report.hosts[name]
    settings = whole_settings(report.run.settings, host.record.settings)
    if host.verdict != "good":
        return f"it is {host.verdict} in this run"
    if missing := set(retest.tests) - set(host.tests):
        return f"this run did not give it {listing(missing)}"
    return (
        why_looser(retest, settings)
        or _why_not_covered(retest, report, name)
        or _why_waived(retest, report, name)
        or _why_not_met(retest, report, name)
    )


def why_looser(retest: Retest, settings: Settings) -> str | None:
    """As far as the settings show it, and so before any host is touched. They must be masked as in a report."""
    own = {term.key: term for term in terms_of(settings)}
    for key, term in retest.demands.items():
        if key in (*KINDS, _PROBES, _PEERS) or term.is_met_by(own.get(key)):
            continue
        if key not in own:
            return f"this run leaves out {term.title}"
        if term.relation == SAME:
            return f"this run changes {term.title}"
        return f"this run has {term.title} at {own[key].value}, and the earlier run had {term.value}"
    for check, __ in retest.faults:
        if check in settings.skip_checks:
            return f"this run skips the check {check}"
    return None


def _why_not_covered(retest: Retest, report: Report, name: str) -> str | None:
    host, demands = report.hosts[name], retest.demands
    if _PROBES in demands and (probes := demands[_PROBES].names & _probes_not_run(host)):
        return f"this run could not check {listing(map(unchecked, probes))}"
    for key, kind in KINDS.items():
        if key in demands and (lacking := demands[key].names - set(kind.found_on(host))):
            return f"this run {kind.lack.format(listing(lacking))}"
    if _PEERS not in demands:
        return None
    peers, needed = len(_peers_of(report, name)), int(demands[_PEERS].value)
    if not peers:
        return "this run had no other host of its group to compare it with"
    if peers < needed:
        return f"this run had only {counted(peers, 'other host')} of its group, and needs {needed} for a majority"
    return None


def _why_waived(retest: Retest, report: Report, name: str) -> str | None:
    shared = [item for item in report.findings if name in item.hosts or not item.hosts]
    for item in (*report.hosts[name].findings, *shared):
        if item.waived and {(item.check, item.component), (item.check, "")}.intersection(retest.faults):
            return f"this run still finds {item.check}, and only waives it"
        if item.check == "host.smaller" and item.component in {part for __, part in retest.faults}:
            return f"this run still finds {item.check}, which only warns because several hosts have as little"
    return None


def _why_not_met(retest: Retest, report: Report, name: str) -> str | None:
    for criterion in retest.criteria:
        is_measured = criterion in _criteria_that_are("met", report, name)
        if not is_measured or criterion in _criteria_that_are("missed", report, name):
            return f"this run does not show that it meets the criterion {criterion}"
    return None
