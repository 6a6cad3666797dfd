"""Which pairs of one lane to measure next."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from .crowded_search import CrowdedSearch
from .intermittence import is_on_probation
from .pair_evidence import PairEvidence
from .rounds import Lane, Round, tournament
from .scatter import MOST_SLOW_TRIALS
from .small_leaves import joined_by_passes, next_crossing
from .weakness import Weakness

EXHAUSTIVE_HOSTS = 10  # up to this many, every pair is tried in search of a healthy one
SEARCH_PARTNERS = 4  # beyond it, each host tries this many
EVERY_PAIR_HOSTS = 16  # level `full` measures every pair of a rail up to this many hosts
SAMPLE_PARTNERS = 8  # and this many partners a host beyond it
_MOST_SLOW_CROSSINGS = 30
_FAILED_CROSSINGS = 3  # and as many switches among them, before one is left as cut off


class _Partners:
    """The cleared hosts that can still serve as a partner in this round, least used first."""

    def __init__(self, search: PairSearch, round_: Round, *, last: Collection[str] = ()) -> None:
        self._lane, self._evidence, self._round = search.lane, search.evidence, round_
        usable = sorted(search.healthy, key=lambda host: (host in last, len(search.evidence.trials[host])))
        self._anywhere = dict.fromkeys(usable)
        self._by_switch: dict[str | None, dict[str, None]] = defaultdict(dict)
        for host in usable:
            self._by_switch[self._evidence.switches.get(host)][host] = None

    def find(self, host: str, avoid: Collection[str]) -> str | None:
        """On the host's own switch where possible, which keeps the uplinks out of the question."""
        for pool in (self._by_switch[self._evidence.switches.get(host)], self._anywhere):
            taken, found = [], None
            for other in pool:
                if not self._round.is_free(self._lane, other):
                    taken.append(other)
                elif other != host and other not in avoid and not self._evidence.is_cut(host, other):
                    found = other
                    break
            for other in taken:
                del pool[other]
            if found:
                return found
        return None


class PairSearch:
    """Each step adds what fits into the round, and leaves the rest to a later one."""

    def __init__(self, lane: Lane, evidence: PairEvidence, *, offset: int = 0) -> None:
        self.lane = lane
        self.evidence = evidence
        self._offset = offset  # rails start at different pairings, and so cover more paths between them
        self._partners_to_try = len(evidence.hosts) if len(evidence.hosts) <= EXHAUSTIVE_HOSTS else SEARCH_PARTNERS
        self.weakness = Weakness(evidence)
        self._crowded = CrowdedSearch(lane, evidence)

    @property
    def healthy(self) -> list[str]:
        return self.evidence.healthy

    def try_alone(self, round_: Round, *, may_all_be_slow: bool = False) -> None:
        """One pair with the lane to itself, where the reference or our own traffic is in question."""
        peak, congestion = self.evidence.yardstick.peak, self.evidence.congestion
        if peak and not peak.is_proven and peak.hosts.issubset(self.evidence.hosts):
            pair: frozenset[str] | None = peak.hosts
        else:
            pair = congestion.pair_to_try_alone()
        if not pair and may_all_be_slow:
            pair = congestion.pair_to_show_a_higher_speed()
        if pair:
            round_.add(self.lane, pair, "alone")

    def add_controls(self, round_: Round) -> None:
        if self.evidence.congestion.is_shown:
            self._crowded.add_controls(round_)

    def awaits_idle_host(self, host: str) -> bool:
        against = self.evidence.against(host)
        return bool(against) and not all(item.failure for item in against)

    def _spent_partners(self, host: str) -> set[str]:
        """Those it has tried; but with two witnesses and no third to be had, one of the two may confirm."""
        tried = self.evidence.partners(host)
        witnesses = {item.partner(host) for item in self.evidence.against(host)}
        fresh = (other for other in self.healthy if other not in tried and not self.evidence.is_cut(host, other))
        return set() if len(witnesses) > 1 and not any(fresh) else tried

    def search(self, round_: Round) -> None:
        """Pair each uncleared host with a cleared one, and the rest with each other."""
        if not self.evidence.open:
            return
        if self.evidence.congestion.is_shown:
            self._crowded.plan(round_)
            return
        partners, rest = _Partners(self, round_), []
        for host in self.evidence.open:
            if self.awaits_idle_host(host) or not round_.is_free(self.lane, host):
                continue
            partner = partners.find(host, self._spent_partners(host))
            if partner:
                round_.add(self.lane, (host, partner), "confirm" if self.evidence.against(host) else "retest")
            else:
                rest.append(host)
        by_switch = defaultdict(list)
        for host in rest:
            by_switch[self.evidence.switches.get(host)].append(host)
        for hosts in (*by_switch.values(), rest):
            self._explore(round_, hosts, self._partners_to_try)
        self._repeat(round_, rest)
        if not self.evidence.cleared and not round_.has(self.lane):
            self._repeat_the_fastest_pair(round_)

    def _repeat_the_fastest_pair(self, round_: Round) -> None:
        """It may be the only healthy one, and then one poor trial of it would fail the whole lane."""
        evidence = self.evidence
        failures = [item for own in evidence.failing.values() for item in own]
        fast = [item for item in failures if item.speeds and item.reaches(evidence.yardstick.threshold)]
        if fast:
            pair = max(fast, key=lambda item: min(item.speeds)).hosts
            if evidence.needs_repeating(evidence.failing[pair]):
                round_.add(self.lane, pair, "recheck")

    def confirm(self, round_: Round, waiting: Collection[str]) -> None:
        """The trials that need a host to themselves. Hosts in `waiting` have such a trial due on some lane."""
        if not self.evidence.open and not self.evidence.paths:
            return
        partners = _Partners(self, round_, last=waiting)
        if not self.evidence.congestion.is_shown:
            self._confirm_hosts(round_, partners)
        self._confirm_paths(round_, partners)

    def _confirm_hosts(self, round_: Round, partners: _Partners) -> None:
        due = {host for host in self.evidence.open if self.awaits_idle_host(host)}
        follows_one_in_this_round = False
        for host in self.evidence.hosts if due else ():
            # Hosts that are slow in a row may be one leaf, whose uplink they would fill again.
            if host not in due:
                follows_one_in_this_round = False
            elif not follows_one_in_this_round and len(self.evidence.against(host)) < MOST_SLOW_TRIALS:
                follows_one_in_this_round = self._confirm_host(round_, host, partners)

    def _confirm_host(self, round_: Round, host: str, partners: _Partners) -> bool:
        if not round_.is_free(self.lane, host, idle=True):
            return False
        partner = partners.find(host, self._spent_partners(host))
        return partner is not None and round_.add(self.lane, (host, partner), "confirm", idle=(host,))

    def _confirm_paths(self, round_: Round, partners: _Partners) -> None:
        for pair, failures in self.evidence.paths.items():
            if self.evidence.congestion.is_shown and round_.has(self.lane):
                return
            if self.evidence.needs_repeating(failures):
                round_.add(self.lane, pair, "recheck", idle=() if failures[-1].failure else pair)
                continue
            # An end may have broken since it was cleared: each must pass again before the path is blamed.
            for host in sorted(pair):
                later = [item for item in self.evidence.trials[host] if item.round > failures[0].round]
                if not any(map(self.evidence.passed, later)) and len({item.hosts for item in later}) < 3:
                    partner = partners.find(host, pair | {item.partner(host) for item in later})
                    if partner:
                        round_.add(self.lane, (host, partner), "recheck")

    def try_those_on_probation(self, round_: Round) -> None:
        intermittence = self.evidence.intermittence
        if not intermittence.on_probation or (self.evidence.congestion.is_shown and self.evidence.open):
            return
        partners = _Partners(self, round_, last={host for host, own in intermittence.failures.items() if own})
        for host, failures in sorted(intermittence.on_probation.items(), key=lambda entry: (-len(entry[1]), entry[0])):
            idle = () if any(item.failure for item in failures) else (host,)
            if not round_.is_free(self.lane, host, idle=bool(idle)):
                continue
            broken = {item.partner(host) for item in failures if item.hosts in self.evidence.paths}
            partner = partners.find(host, {item.partner(host) for item in failures}) or partners.find(host, broken)
            if partner:
                round_.add(self.lane, (host, partner), "confirm" if idle else "recheck", idle=idle)

    def try_again(self, round_: Round, failed_in: Mapping[str, int]) -> None:
        """The hosts of a collective that failed, by its round. A NIC that comes and goes may be why."""
        trials = self.evidence.trials
        due = [host for host in self.healthy if host in failed_in]
        due = [host for host in due if is_on_probation(trials[host], failed_in[host], failed_in[host])]
        if not due:
            return
        partners = _Partners(self, round_)
        for host in due:
            if round_.is_free(self.lane, host):
                last = trials[host][-1].partner(host)
                partner = partners.find(host, {last}) or partners.find(host, ())
                if partner:
                    round_.add(self.lane, (host, partner), "recheck")

    def retest_the_weak(self, round_: Round) -> None:
        due = self.weakness.to_retest()
        if not due:
            return
        partners = _Partners(self, round_, last=self.weakness.doubted)
        for host in due:
            if round_.is_free(self.lane, host):
                partner = partners.find(host, self.evidence.partners(host))
                if partner and not self.evidence.is_crossing(host, partner):
                    round_.add(self.lane, (host, partner), "recheck")

    def look_for_small_leaves(self, round_: Round) -> None:
        """Where a path stays slow, others may be so too. A few passes end this, by joining the leaves."""
        evidence, slow = self.evidence, self.evidence.congestion.slow_by_themselves
        stays_slow = len({item.hosts for item in slow}) < len(slow) <= _MOST_SLOW_CROSSINGS
        if not stays_slow or evidence.switches or evidence.congestion.are_uplinks_narrow or round_.has(self.lane):
            return
        if len(evidence.yardstick.outcomes) < len(evidence.hosts) ** 2 + _MOST_SLOW_CROSSINGS:
            pair = next_crossing(evidence.hosts, joined_by_passes(evidence.hosts, evidence.passes), slow)
            if pair and not any(item.failure for item in evidence.failing.get(frozenset(pair), ())):
                round_.add(self.lane, pair, "recheck")

    def load_uplinks(self, round_: Round) -> None:
        """Every host crosses at once. What passes proves its switches, and what is slow shows oversubscription."""
        evidence = self.evidence
        if not evidence.switches or any(item.purpose == "load" for item in evidence.yardstick.outcomes):
            return
        hosts = [host for host in self.healthy if host in evidence.switches and round_.is_free(self.lane, host)]
        hosts.sort(key=evidence.switches.__getitem__)
        if len(set(evidence.switches.values())) < len(hosts):
            for one, other in zip(hosts[: len(hosts) // 2], hosts[(len(hosts) + 1) // 2 :]):
                if evidence.is_crossing(one, other):
                    round_.add(self.lane, (one, other), "load")

    def cross_switches(self, round_: Round) -> None:
        """Show that each switch reaches another. One pair at a time, as an uplink may be oversubscribed."""
        evidence = self.evidence
        if not evidence.switches or evidence.congestion.are_uplinks_narrow:
            return
        envoys = self._least_used_host_of_each_switch(round_)
        proven = evidence.crossings.keys() - evidence.cut_off
        free = sorted(envoys.keys() - self._switches_being_crossed(round_))
        for name in sorted(envoys.keys() - proven):
            seen = evidence.crossings.get(name, [])
            tried = Counter(evidence.switches[host] for item in seen for host in item.hosts)
            others = [other for other in free if other != name]
            has_failed_enough = len(seen) >= _FAILED_CROSSINGS and len(tried) >= min(_FAILED_CROSSINGS, len(envoys))
            if name in free and others and not has_failed_enough:
                other = min(others, key=lambda other: (tried[other], other in evidence.cut_off, other in proven))
                round_.add(self.lane, (envoys[name], envoys[other]), "survey")
                free = [switch for switch in others if switch != other]

    def _least_used_host_of_each_switch(self, round_: Round) -> dict[str, str]:
        evidence = self.evidence
        hosts: dict[str, str] = {}
        for host in sorted(self.healthy, key=lambda host: len(evidence.trials[host])):
            if host in evidence.switches and round_.is_free(self.lane, host):
                hosts.setdefault(evidence.switches[host], host)
        return hosts

    def _switches_being_crossed(self, round_: Round) -> set[str]:
        in_use: set[str] = set()
        for trial in round_.trials:
            if trial.rail == self.lane.rail and self.evidence.is_crossing(*trial.hosts):
                in_use.update(self.evidence.switches[host] for host in trial.hosts)
        return in_use

    def look_for_faster_pair(self, round_: Round, *, thoroughly: bool = False) -> None:
        """Every pair so far may have held a slow end, and then they all look healthy."""
        self._explore(round_, self.healthy, EVERY_PAIR_HOSTS if thoroughly else self._partners_to_try)
        self._repeat(round_, self.healthy)

    def survey_paths(self, round_: Round) -> None:
        hosts = [host for host in self.healthy if self.evidence.switches.get(host) not in self.evidence.failed_switches]
        self._explore(round_, hosts, len(hosts) if len(self.evidence.hosts) <= EVERY_PAIR_HOSTS else SAMPLE_PARTNERS)

    def _explore(self, round_: Round, hosts: Iterable[str], most_partners: int) -> None:
        tried = {host: self.evidence.partners(host) for host in hosts if round_.is_free(self.lane, host)}
        eager = [host for host, partners in tried.items() if len(partners) < most_partners]
        unpaired = len(eager)
        for one, other in tournament(eager, start=self._offset, rounds=2 * most_partners):
            if other not in tried[one] and round_.add(self.lane, (one, other), "retest" if tried[one] else "survey"):
                unpaired -= 2
                if unpaired < 2:
                    return

    def _repeat(self, round_: Round, hosts: Sequence[str]) -> None:
        """Two hosts have only each other, so only a repeat tells a dip from a fault."""
        if len(self.evidence.hosts) == len(hosts) == 2:
            trials = self.evidence.trials[hosts[0]]
            if self.evidence.needs_repeating(trials):
                round_.add(self.lane, hosts, "recheck")
