"""The agreed figures: each one met, missed or not measured, and the findings that follow."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from ....module_utils._core.checks import finding
from ....module_utils._core.expectations import EVERY_SIZE, VERSIONS, figures_by_size, meets
from ....module_utils._core.facts import Facts
from ....module_utils._core.records import Finding, HostRecord, Measurement, Rail
from ....module_utils._core.report import Criterion, Reading, Run
from ....module_utils._core.settings import Settings
from ....module_utils._core.soak import SOAK, PartRecord, SoakedHost
from ....module_utils._core.spec import Kind, Spec
from ....module_utils._core.suite import SPECS
from ....module_utils._core.text import counted, duration, figure, listing, natural
from ..cluster.layout import Layout
from ..inspection.waivers import excused
from ..versions import versions_of
from .bests import best_speeds
from .cabling import cables, place

MET, MISSED, NOT_RUN = "met", "missed", "not run"
_OF_THE_INSPECTION = {"gpus": "GPUs", "gpu_model": "a GPU's model", "rails": "rails", "rail_gbps": "a port's rate"}
_DEVICE_TESTS = {spec.expectation: spec for spec in SPECS.values() if spec.expectation and spec.kind is Kind.DEVICE}
_OF_A_GPU = (*_DEVICE_TESTS, "max_temp_c")
_AS_PLANNED = "as planned"
_NEAR_THE_LARGEST = 0.75


class _Seen(NamedTuple):
    name: str
    wanted: str
    reading: Reading
    misses: tuple[Finding, ...] = ()
    is_partial: bool = False  # it was measured, but not on these hosts
    has_a_sound_part: bool = False  # although the host as a whole does not meet it
    of_all_hosts: bool = False


def _wanted(key: str, value: Any) -> str:
    if key in _DEVICE_TESTS:
        return f"at least {_DEVICE_TESTS[key].figure.text(value)}"
    if key == "max_temp_c":
        return f"at most {figure(value)} °C"
    return figure(value) if key == "rail_gbps" else str(value)


def _the_criterion(key: str, wanted: str) -> str:
    return f"the criterion is {wanted} ({key})"


def _device(name: str) -> str:
    return "the CPU" if name == "cpu" else f"GPU {name}"


def _not_run(name: str, wanted: str, host: str, why: str) -> _Seen:
    return _Seen(name, wanted, Reading((host,), NOT_RUN, why))


def _judged(name: str, wanted: str, host: str, text: str, margin: float, misses: Sequence[Finding]) -> _Seen:
    return _Seen(name, wanted, Reading((host,), MISSED if misses else MET, text, margin), tuple(misses))


def _as_inspected(key: str, facts: Facts, nics: Sequence[Rail]) -> tuple[str, list[str]]:
    """What the host has, which is empty if no part shows it, and the parts that do not show it."""
    if key == "gpus":
        return str(len(facts["gpus"])), []
    if key == "rails":
        return str(sum(nic.up for nic in nics)), []
    if key == "gpu_model":
        models = listing(gpu["model"] for gpu in facts["gpus"] if gpu["model"])
        return models, [gpu["pci"] for gpu in facts["gpus"] if not gpu["model"]]
    rates, unread = [], []
    for nic in nics:
        if nic.up and nic.rate_gbps:
            rates.append(nic.rate_gbps)
        else:
            unread.append(nic.name)
    return figure(min(rates)) if rates else "", unread


def _too_hot(pci: str, gpu: PartRecord, most_c: float) -> str:
    limit = f"the limit of {figure(most_c)} °C (max_temp_c)"
    peak = f"{gpu['temp_c']:.0f} °C after {duration(gpu['temp_at_s'])}"
    for at_s, temp_c in gpu.get("temp_rises", ()):
        if temp_c > most_c:
            return f"After {duration(at_s)} of the soak, GPU {pci} first exceeded {limit}. Its peak was {peak}."
    return f"GPU {pci} exceeded {limit}. Its peak was {peak} of the soak."


class Criteria:
    def __init__(
        self,
        run: Run,
        hosts: Mapping[str, HostRecord],
        settings: Mapping[str, Settings],
        layout: Layout,
        measurements: Sequence[Measurement],
        verdicts: Mapping[str, str],
    ) -> None:
        """`verdicts` has the hosts that are not good so far."""
        self._run, self._hosts, self._settings, self._layout = run, hosts, settings, layout
        self._measurements, self._verdicts = measurements, verdicts

    @cached_property
    def _seen(self) -> dict[tuple[str, str], list[_Seen]]:
        found = defaultdict(list)
        for name in sorted(self._hosts, key=natural):
            for item in self._of_host(name):
                found[item.name, item.wanted].append(item)
        for item in self._of_sets():
            found[item.name, item.wanted].append(item)
        return found

    def results(self) -> tuple[Criterion, ...]:
        return tuple(
            Criterion(*key, tuple(item.reading for item in seen), of_all_hosts=seen[0].of_all_hosts)
            for key, seen in self._seen.items()
        )

    def findings(self) -> Iterator[Finding]:
        for (name, wanted), seen in self._seen.items():
            for item in (*_misses(name, seen), *self._unmeasured(name, wanted, seen)):
                yield from excused(item, self._settings)

    def _unmeasured(self, name: str, wanted: str, seen: Sequence[_Seen]) -> Iterator[Finding]:
        readings = [item.reading for item in seen if item.reading.status == NOT_RUN and not item.is_partial]
        readings = [item for item in readings if not self._verdicts.keys() >= set(item.hosts)]
        if readings and self._run.shared.accept:
            hosts = [host for item in readings for host in item.hosts]
            yield finding("expect.not_measured", hosts, f"{name} ({wanted}): {readings[0].text}.", name)

    def _of_host(self, name: str) -> Iterator[_Seen]:
        expect, facts = self._settings[name].expect, self._hosts[name].facts
        if not facts or name not in self._layout.rails:
            yield from self._of_an_absent_host(name)
            return
        for key in _OF_THE_INSPECTION:
            if key in expect:
                yield self._inspected(name, facts, key)
        for key, spec in _DEVICE_TESTS.items():
            if key in expect:
                yield self._device_figure(name, facts, spec, key)
        if "max_temp_c" in expect:
            yield self._heat(name, expect["max_temp_c"])
        for key, conditions in expect.get("versions", {}).items():
            yield self._version(name, facts, key, conditions)
        if self._run.shared.cabling:
            yield self._cabling(name, facts)
        if self._run.shared.soak:
            yield self._soak(name)

    def _of_an_absent_host(self, name: str) -> Iterator[_Seen]:
        expect = self._settings[name].expect
        agreed = [(key, _wanted(key, expect[key])) for key in (*_OF_THE_INSPECTION, *_OF_A_GPU) if key in expect]
        agreed += expect.get("versions", {}).items()
        if self._run.shared.cabling:
            agreed.append(("cabling", _AS_PLANNED))
        if self._run.shared.soak:
            agreed.append((SOAK, duration(self._run.shared.soak)))
        for key, wanted in agreed:
            yield _not_run(key, wanted, name, "the host was not inspected")

    @cached_property
    def _failed_in_the_inspection(self) -> set[tuple[str, str]]:
        return {(item.check, host) for item in self._layout.findings for host in item.hosts}

    def _inspected(self, name: str, facts: Facts, key: str) -> _Seen:
        """The inspection has made the finding."""
        settings, check = self._settings[name], f"expect.{key}"
        wanted = _wanted(key, settings.expect[key])
        text, unread = _as_inspected(key, facts, self._layout.nics[name])
        if not text:
            return _not_run(key, wanted, name, f"no driver shows {_OF_THE_INSPECTION[key]}")
        if check in settings.skip_checks:
            return _not_run(key, wanted, name, "its check is skipped")
        has_another_count = key == "gpus" and len(facts["gpus"]) != settings.expect[key]
        if has_another_count or (check, name) in self._failed_in_the_inspection:
            return _Seen(key, wanted, Reading((name,), MISSED, text))
        if unread:
            return _not_run(key, wanted, name, f"no driver shows {_OF_THE_INSPECTION[key]} for {listing(unread)}")
        return _Seen(key, wanted, Reading((name,), MET, text))

    @cached_property
    def _device_speeds(self) -> dict[tuple[str, str], dict[str, float]]:
        speeds: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
        for part, speed in best_speeds(item for item in self._measurements if not item.rail).items():
            if part.spec.variant(part.way or None).has_model_limit:
                speeds[part.host, part.test][part.name] = speed
        return speeds

    def _device_figure(self, name: str, facts: Facts, spec: Spec, key: str) -> _Seen:
        least, speeds = self._settings[name].expect[key], self._device_speeds.get((name, spec.name))
        wanted = _wanted(key, least)
        if not speeds:
            return _not_run(key, wanted, name, f"{spec.name} did not run")
        does = next(variant.does for variant in spec.variants if variant.has_model_limit)
        misses = []
        for part, speed in speeds.items():
            if speed < least:
                message = f"{_device(part)} {does} {spec.figure.text(speed)}; {_the_criterion(key, wanted)}."
                misses.append(finding("expect.figure", name, message, part))
        if not misses and len(speeds) < len(facts["gpus"]):
            return _not_run(key, wanted, name, f"{spec.name} measured {len(speeds)} of its {len(facts['gpus'])} GPUs")
        worst = min(speeds, key=speeds.__getitem__)
        text = f"{spec.figure.text(speeds[worst])} on {_device(worst)}"
        return _judged(key, wanted, name, text, speeds[worst], misses)

    def _soaked(self, name: str) -> SoakedHost | None:
        soak = self._run.soaks.get(self._layout.group_of[name])
        return soak["hosts"].get(name) if soak else None

    def _heat(self, name: str, most_c: float) -> _Seen:
        soaked, wanted = self._soaked(name), _wanted("max_temp_c", most_c)
        if not soaked or not soaked["gpus"]:
            return _not_run("max_temp_c", wanted, name, "only a soak measures it")
        misses = []
        for pci, gpu in soaked["gpus"].items():
            if gpu.get("temp_c", 0) > most_c:
                misses.append(finding("expect.max_temp_c", name, _too_hot(pci, gpu, most_c), pci))
        if not misses and not all("temp_c" in gpu for gpu in soaked["gpus"].values()):
            return _not_run("max_temp_c", wanted, name, "no driver showed the temperature")
        temp_c, pci = max((gpu.get("temp_c", 0), pci) for pci, gpu in soaked["gpus"].items())
        return _judged("max_temp_c", wanted, name, f"{temp_c:.0f} °C on {_device(pci)}", -temp_c, misses)

    def _versions_by_part(self, name: str, facts: Facts, what: str) -> dict[str, str]:
        torch = self._hosts[name].torch or {}
        known = [*versions_of(facts, self._layout.rails[name])]
        known += [("torch", "torch", torch.get("version") or ""), ("NCCL", "NCCL", torch.get("nccl") or "")]
        return {part: version for kind, part, version in known if kind == what and version}

    def _parts_with_firmware(self, name: str, facts: Facts, key: str) -> list[str]:
        if key == "gpu_firmware":
            return [gpu["pci"] for gpu in facts["gpus"]]
        if key == "nic_firmware":
            return [rail.name for rail in self._layout.rails[name]]
        return []

    def _version(self, name: str, facts: Facts, key: str, conditions: str) -> _Seen:
        what = VERSIONS[key]
        by_part = self._versions_by_part(name, facts, what)
        if not by_part:
            return _not_run(key, conditions, name, "its version could not be read")
        wrong = {part: version for part, version in by_part.items() if not meets(version, conditions)}
        unread = [part for part in self._parts_with_firmware(name, facts, key) if part not in by_part]
        if wrong:
            versions = listing(wrong.values())
            whose = what if what in wrong else f"{what} of {listing(wrong)}"
            message = f"The {whose} is {versions}; {_the_criterion(key, conditions)}."
            miss = finding("expect.versions", name, message, what)
            seen = _judged(key, conditions, name, versions, 0, [miss])
        elif unread:
            seen = _not_run(key, conditions, name, f"the version of {listing(unread)} could not be read")
        else:
            seen = _judged(key, conditions, name, listing(by_part.values()), 0, [])
        return seen._replace(has_a_sound_part=len(wrong) < len(by_part))

    def _cabling(self, name: str, facts: Facts) -> _Seen:
        own, wanted = list(cables(facts, self._layout.nics[name], self._hosts[name].cabling)), _AS_PLANNED
        misses = []
        for cable in own:
            if cable.seen and cable.is_wrong:
                message = f"{cable.nic} is cabled to {place(cable.seen)}; the plan says {place(cable.planned)}."
                misses.append(finding("cabling.wrong", name, message, cable.nic))
        if misses:
            return _judged("cabling", wanted, name, misses[0].message[:-1], -len(misses), misses)
        if not own:
            return _not_run("cabling", wanted, name, "the plan does not have this host")
        if absent := [cable.nic for cable in own if not cable.exists]:
            return _not_run("cabling", wanted, name, f"the plan has {listing(absent)}, and the host has not")
        if unplanned := {nic.name for nic in self._layout.nics[name]} - {cable.nic for cable in own}:
            return _not_run("cabling", wanted, name, f"the plan has no row for {listing(unplanned)}")
        if unheard := [cable.nic for cable in own if not cable.seen]:
            return _not_run("cabling", wanted, name, f"neither lldpd nor smpquery shows a switch on {listing(unheard)}")
        return _judged("cabling", wanted, name, counted(len(own), "cable"), len(own), [])

    def _soak(self, name: str) -> _Seen:
        """Its findings, or the lack of a result, have given the verdict."""
        soaked, wanted = self._soaked(name), duration(self._run.shared.soak)
        if not soaked:
            return _not_run(SOAK, wanted, name, "the host was left out before the soak")
        has_held = not soaked["is_set_aside"] and soaked["held_s"] >= self._run.shared.soak - 1
        status = MET if has_held else MISSED
        return _Seen(SOAK, wanted, Reading((name,), status, f"held {duration(soaked['held_s'])}", soaked["held_s"]))

    def _of_sets(self) -> Iterator[_Seen]:
        for group in self._layout.groups.values():
            for test, expected in group.expected.items():
                if SPECS[test].kind is not Kind.DEVICE:
                    speeds = self._speeds_of_sets(group.name, SPECS[test])
                    everyone = tuple(member.name for member in group.members)
                    for size, least in figures_by_size(expected).items():
                        telling = self._sets_that_tell(speeds, size, least, everyone)
                        seen = list(_set_figure(SPECS[test], size, least, telling, everyone))
                        yield from (item._replace(of_all_hosts=size == "all") for item in seen)
                        yield from self._left_out_of(seen, group.name, size)

    def _left_out_of(self, seen: Sequence[_Seen], group: str, size: str) -> Iterator[_Seen]:
        """The hosts that were in no set. A figure for all hosts is then open for the others too."""
        key, wanted = seen[0].name, seen[0].wanted
        due = []
        for name, own in self._layout.group_of.items():
            if own == group or (not own and key in self._settings[name].expect):
                due.append(name)
        covered = {host for item in seen for host in item.reading.hosts}
        left_out = [name for name in due if name not in covered]
        if not left_out:
            return
        if size == "all":
            reading = Reading(tuple(due), NOT_RUN, f"it was not measured with {listing(left_out, most=4)}")
        else:
            reading = Reading(tuple(left_out), NOT_RUN, "it was in no such set")
        yield _Seen(key, wanted, reading, is_partial=True)

    def _sets_that_tell(
        self, speeds: Mapping[tuple[str, ...], float], size: str, least: float, everyone: Sequence[str]
    ) -> dict[tuple[str, ...], float]:
        """A miss beside a bad host says nothing of the others."""
        faulty = {host for host, verdict in self._verdicts.items() if verdict in ("bad", "unreachable")}
        sound = {host for hosts in speeds for host in hosts} - faulty
        telling = {}
        for hosts, speed in speeds.items():
            is_across_hosts = len(hosts) > 1 or len(everyone) == 1
            if size == "all":
                fits = is_across_hosts and sound <= set(hosts)
            else:
                fits = is_across_hosts if size == EVERY_SIZE else len(hosts) == int(size)
            if fits and (speed >= least or faulty.isdisjoint(hosts)):
                telling[hosts] = speed
        return telling

    def _speeds_of_sets(self, group: str, spec: Spec) -> dict[tuple[str, ...], float]:
        """Each set's best, at the largest message."""
        own = [m for m in self._measurements if (m.group, m.test) == (group, spec.name) and m.environment is None]
        largest = max((item.nominal_bytes for item in own if item.ran), default=0)
        speeds: dict[tuple[str, ...], float] = {}
        for item in own:
            speed = spec.figure.speed(item)
            if speed and item.nominal_bytes >= _NEAR_THE_LARGEST * largest:
                speeds[item.hosts] = max(speed, speeds.get(item.hosts, 0))
        return speeds


def _set_figure(
    spec: Spec, size: str, least: float, speeds: Mapping[tuple[str, ...], float], everyone: tuple[str, ...]
) -> Iterator[_Seen]:
    key, on = spec.expectation or "", "" if size == EVERY_SIZE else f" on {size} hosts"
    wanted = f"at least {spec.figure.text(least)}{on}"
    if not speeds:
        advice = "; see preflight_group_sizes" if on else ""
        yield _Seen(key, wanted, Reading(everyone, NOT_RUN, f"{spec.name} has no measurement{on}{advice}"))
    for hosts, speed in speeds.items():
        reached = f"{spec.name} reaches {spec.figure.text(speed)} on {listing(hosts, most=4)}"
        message = f"{reached}; {_the_criterion(key, wanted)}."
        misses = (finding("expect.group", hosts, message, key),) if speed < least else ()
        yield _Seen(key, wanted, Reading(hosts, MISSED if misses else MET, spec.figure.text(speed), speed), misses)


def _misses(name: str, seen: Sequence[_Seen]) -> list[Finding]:
    """What every host misses, or what sets miss, is one finding."""
    missed = sorted((item for item in seen if item.misses), key=lambda item: item.reading.margin)
    if not missed:
        return []
    worst, hosts = missed[0].misses[0], [host for item in missed for host in item.reading.hosts]
    if worst.check == "expect.group":
        more = f" {counted(len(missed) - 1, 'more set')} too." if len(missed) > 1 else ""
        return [finding("expect.group", hosts, worst.message + more, name)]
    is_met_somewhere = any(item.reading.status == MET or (item.has_a_sound_part and not item.misses) for item in seen)
    # A single host's GPUs are each other's peers, but its one version has none.
    has_no_peer = worst.check == "expect.versions" and not missed[0].has_a_sound_part
    if (len(missed) > 1 or has_no_peer) and worst.check != "cabling.wrong" and not is_met_somewhere:
        return [finding("expect.group", hosts, f"Every host misses it. On {worst.hosts[0]}: {worst.message}", name)]
    return [miss for item in missed for miss in item.misses]
