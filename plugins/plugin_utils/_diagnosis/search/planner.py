"""What a group's measurements show so far, and what to measure next. Any leader can resume from them alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from ....module_utils._core import perftest
from ....module_utils._core.payloads import with_zeros_failed
from ....module_utils._core.records import Group, Measurement, Member, Trial, without_collecting
from ....module_utils._core.report import References
from ....module_utils._core.settings import RunSettings
from ....module_utils._core.spec import Kind
from ....module_utils._core.topology import Level
from .collective_bars import RailSpeeds
from .collective_search import CollectiveSearch
from .device_search import DeviceSearch
from .noise import MOST_SLOW_TRIALS
from .outcomes import REPEATS, Outcome, Results, is_timed
from .payload_search import PayloadOnSets
from .rail_search import RailSearch
from .rounds import Round

NO_RDMA = "its rails are not RDMA devices"
NO_RDMA_WRITE = "its NICs cannot do RDMA writes"


def _why_no_perftest(member: Member) -> str | None:
    if not member.rails or not all(rail.device for rail in member.rails):
        return NO_RDMA
    if not member.rdma_write:
        return NO_RDMA_WRITE
    return None if member.perftest else perftest.MISSING


class Investigation:
    """A search for each test and variant. Each takes the hosts that the earlier ones have left."""

    def __init__(self, group: Group, settings: RunSettings) -> None:
        self.group, self._settings = group, settings
        self.hosts: list[str] = []
        self.devices: list[DeviceSearch] = []
        self.rails: list[RailSearch] = []
        self.collectives: list[CollectiveSearch] = []
        self.payloads: list[DeviceSearch | CollectiveSearch] = []
        self.survivors: list[str] = []  # the hosts that no test has blamed
        self._results = {spec.name: Results(spec, gpus=group.gpus) for spec in settings.specs}
        # By host, the reason: what inspection found, and then what its runner did.
        self.without_perftest = {member.name: why for member in group.members if (why := _why_no_perftest(member))}
        self._taken_in = 0
        self._times_planned: Counter[int] = Counter()
        # A search is kept while its test has no new measurement, and the same hosts.
        self._kept_devices: dict[str, DeviceSearch] = {}
        self._kept_rails: dict[tuple[str, str | None], RailSearch] = {}

    @without_collecting()
    def update(self, present: Collection[str], measurements: Sequence[Measurement]) -> Investigation:
        """`measurements` is all so far, and begins with those of the call before."""
        new = with_zeros_failed(measurements[self._taken_in :])
        for item in new:
            # What ran under another environment says nothing of the job's own.
            if item.test in self._results and item.environment is None:
                self._take_in(item)
        self._taken_in = len(measurements)
        stale = {item.test for item in new}
        self._kept_devices = {test: kept for test, kept in self._kept_devices.items() if test not in stale}
        self._kept_rails = {key: kept for key, kept in self._kept_rails.items() if key[0] not in stale}
        self.hosts = [member.name for member in self.group.members if member.name in present]
        self.devices, self.rails, self.collectives, self.payloads = [], [], [], []
        left = self.hosts
        for results in self._results.values():
            if results.spec.launch:
                left = self._search_payload(results, left)
            elif results.spec.kind is Kind.DEVICE:
                left = self._search_devices(results, left)
            elif results.spec.kind is Kind.RAIL:
                left = self._search_rails(results, left)
            else:
                left = self._search_sets(results, left)
        self.survivors = left
        return self

    def _take_in(self, item: Measurement) -> None:
        results = self._results[item.test]
        if item.status == "skipped" and results.spec.by_perftest:
            self.without_perftest[item.hosts[0]] = item.error or ""
        else:
            results.add(item)

    def _search_payload(self, results: Results, hosts: list[str]) -> list[str]:
        """One that fails everywhere says nothing of the hosts, so the next one still gets them."""
        spec = results.spec
        if spec.kind is Kind.DEVICE:
            on_each = DeviceSearch(spec, self.group, self._settings, hosts, results.in_order())
            self.payloads.append(on_each)
            return on_each.survivors or hosts
        on_sets = PayloadOnSets(results, self.group, self._settings, hosts, self._scopes(results, hosts)[0])
        self.payloads.append(on_sets)
        return on_sets.evidence.survivors or hosts

    def _search_devices(self, results: Results, hosts: list[str]) -> list[str]:
        search = self._kept_devices.get(results.spec.name)
        if search is None or search.hosts != hosts:
            search = DeviceSearch(results.spec, self.group, self._settings, hosts, results.in_order())
            self._kept_devices[results.spec.name] = search
        self.devices.append(search)
        return search.survivors

    def _search_rails(self, results: Results, hosts: list[str]) -> list[str]:
        unable = self.without_perftest if results.spec.by_perftest else {}
        for variant in results.judged_variants():
            able = [host for host in hosts if host not in unable]
            search = self._kept_rails.get((results.spec.name, variant))
            if search is None or search.hosts != able:
                search = RailSearch(results.spec, self.group, self._settings, able, results.outcomes(variant))
                self._kept_rails[results.spec.name, variant] = search
            self.rails.append(search)
            blamed = search.blamed()
            hosts = [host for host in hosts if host not in blamed]
        return hosts

    def _search_sets(self, results: Results, hosts: list[str]) -> list[str]:
        rails = self.job_rails.speeds() if self.job_rails else RailSpeeds()
        for variant in results.judged_variants():
            outcomes = results.outcomes(variant).get(None, [])
            for in_one_rack in self._scopes(results, hosts):
                able = self._with_a_rack_mate(hosts) if in_one_rack else hosts
                search = CollectiveSearch(results.spec, self.group, self._settings, able, outcomes, rails, in_one_rack)
                self.collectives.append(search)
                blamed = set(able).difference(search.evidence.survivors)
                hosts = [host for host in hosts if host not in blamed]
        return hosts

    def _with_a_rack_mate(self, hosts: list[str]) -> list[str]:
        racks = self.group.topology.domains
        sizes = Counter(map(racks.get, hosts))
        return [host for host in hosts if host in racks and sizes[racks[host]] > 1]

    def _scopes(self, results: Results, hosts: list[str]) -> tuple[bool | None, ...]:
        """Within NVLink racks, and then across them. A test whose speed does not count needs no such parting."""
        spec, gpus = results.spec, self.group.gpus
        if not self._with_a_rack_mate(hosts) or not is_timed(
            spec, self._settings.sizes_bytes(spec, gpus=gpus)[-1], gpus=gpus
        ):
            return (None,)
        if self.group.topology.level_crossed(hosts) is Level.NVLINK:
            return (True,)
        return (False,) if spec.launch else (True, False)

    @property
    def job_rails(self) -> RailSearch | None:
        """The search that takes the job's own way over the rails."""
        return next((search for search in self.rails if not search.spec.by_perftest), None)

    @property
    def perftest_rails(self) -> RailSearch | None:
        return next((search for search in self.rails if search.spec.by_perftest), None)

    def passed(self) -> dict[str, set[str]]:
        """By test, the hosts that have passed every variant. `good` rests on this, not on the absence of findings."""
        passed: dict[str, set[str]] = {}
        searches: list[DeviceSearch | RailSearch | CollectiveSearch] = [*self.devices, *self.rails, *self.collectives]
        for search in (*searches, *self.payloads):
            hosts = search.passed()
            if isinstance(search, CollectiveSearch) and search.lane.in_one_rack:  # it asks nothing of the other hosts
                hosts.update(set(self.hosts).difference(search.hosts))
            passed[search.spec.name] = passed.get(search.spec.name, hosts) & hosts
        return passed

    def references(self) -> References:
        found: References = {search.spec.name: {"hosts": search.bars.rails_allow} for search in self.collectives}
        for devices in (*self.devices, *(each for each in self.payloads if isinstance(each, DeviceSearch))):
            value_at = devices.spec.figure.value_at
            found[devices.spec.name] = {name or "": value_at(speed) for name, speed in devices.references.items()}
        for rails in self.rails:
            found.setdefault(rails.spec.name, {label: rails.expected(rail) for label, rail in rails.rails.items()})
        return found

    @without_collecting()
    def next_round(self) -> list[Trial]:
        """Empty once there is nothing more to learn."""
        round_ = Round(self.group)
        for devices in self.devices:
            if not round_.trials:
                devices.plan(round_)
        self._follow_device_surveys(round_)
        for rails in self.rails:
            if not round_.trials:
                rails.plan(round_)
        for search in self.collectives:
            if not round_.trials and self.job_rails:
                self.job_rails.try_again(round_, search.evidence.in_the_first_hang())
            if not round_.trials:
                self._return_to_rails(search, round_)
            if not round_.trials:
                search.plan(round_)
            if not round_.trials and self.job_rails:
                self.job_rails.try_again(round_, search.evidence.in_lost_traffic())
        for payload in self.payloads:
            if not round_.trials:
                payload.plan(round_)
        # No rule asks for one round so often. Should one ever, the run ends unfinished and does not hang.
        plan = hash(tuple((trial.test, trial.rail, trial.hosts) for trial in round_.trials))
        self._times_planned[plan] += 1
        return round_.trials if self._times_planned[plan] <= REPEATS * MOST_SLOW_TRIALS else []

    def _follow_device_surveys(self, round_: Round) -> None:
        """All that a host does by itself is one round."""
        surveys = [trial for trial in round_.trials if not trial.is_retry]
        if not surveys:
            return
        searches: list[DeviceSearch | CollectiveSearch] = [*self.devices, *self.collectives]
        planned = {(trial.test, trial.hosts[0]) for trial in surveys}
        for search in searches:
            due = search.not_tried_alone()
            for (host,) in (trial.hosts for trial in surveys):
                if host in due and (search.spec.name, host) not in planned:
                    planned.add((search.spec.name, host))
                    round_.follow_up(search.lane, host)

    def _return_to_rails(self, search: CollectiveSearch, round_: Round) -> None:
        """Where a collective has found a culprit, see whether one rail is the cause, so that the part can be named."""
        if not self.job_rails:
            return
        failures = list(_decisive_failures(search))
        for rail in self.job_rails.rails.values():
            for failure in failures:
                seen = rail.evidence.trials.of_host[min(failure.hosts)]
                if not any(item.hosts == failure.hosts and item.round > failure.round for item in seen):
                    round_.add(rail.search.lane, failure.hosts, is_retest=True)


def _decisive_failures(search: CollectiveSearch) -> Iterator[Outcome]:
    for proof in search.evidence.pairs.convicted.values():
        yield proof[-1]
    paths = search.evidence.pairs.paths
    for failures in paths.broken.values():
        if not paths.needs_repeating(failures):
            yield failures[0]
