"""Which pairs of one lane to measure next. Each step adds what fits into the round, and leaves the rest for later."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from .intermittence import is_on_probation
from .noise import MOST_SLOW_TRIALS
from .outcomes import REPEATS, is_lost_traffic
from .pair_evidence import PairEvidence
from .pair_trials import partners_in
from .rounds import Lane, Round, tournament
from .weakness import Weakness

EXHAUSTIVE_HOSTS = 10  # up to this many, every pair is tried in search of a healthy one
_SEARCH_PARTNERS = 4  # beyond it, each host tries this many
EVERY_PAIR_HOSTS = 16  # level `full` measures every pair up to this many hosts, and half as many partners beyond
_HOSTS_WITH_SMALL_LEAVES = 128  # in larger groups, a leaf has enough hosts for one round to show its bad paths


class _Partners:
    """The healthy hosts that are still free in this round. Those in `last` are taken last, and the least used first."""

    def __init__(self, search: PairSearch, round_: Round, last: Mapping[str, int]) -> None:
        self._lane, self._evidence, self._round = search.lane, search.evidence, round_
        trials = search.evidence.trials
        usable = sorted(self._evidence.healthy, key=lambda host: (last.get(host, 0), len(trials.of_host[host])))
        self._anywhere = dict.fromkeys(usable)
        self._by_leaf: dict[str | None, dict[str, None]] = defaultdict(dict)
        for host in usable:
            self._by_leaf[trials.leaves.get(host)][host] = None

    def pair(self, host: str, avoid: Collection[str]) -> bool:
        """On the host's own leaf where possible, which keeps the uplinks out of the question."""
        if not self._round.is_free(self._lane, host):
            return False
        pools = self._by_leaf[self._evidence.trials.leaves.get(host)], self._anywhere
        return any(self._pair_within(pool, host, avoid) for pool in pools)

    def _pair_within(self, pool: dict[str, None], host: str, avoid: Collection[str]) -> bool:
        taken, is_paired = [], False
        for other in pool:
            pair = frozenset((host, other))
            if not self._round.is_free(self._lane, other):
                taken.append(other)
            elif other != host and other not in avoid and not self._evidence.paths.crosses_a_failed_leaf(pair):
                is_paired = self._round.add(self._lane, pair, is_retest=True)
                if is_paired:
                    break
        for other in taken:
            del pool[other]
        return is_paired


class PairSearch:
    def __init__(self, lane: Lane, evidence: PairEvidence, offset: int = 0) -> None:
        self.lane, self.evidence, self._trials, self._paths = lane, evidence, evidence.trials, evidence.paths
        self._offset = offset  # rails start at different pairings, and so cover more paths between them
        self._partners_to_try = len(evidence.hosts) if len(evidence.hosts) <= EXHAUSTIVE_HOSTS else _SEARCH_PARTNERS
        # By host, how many of its failures were with hosts that pass with others.
        self._failures = {host: len(own) for host, own in self._paths.intermittence.failures.items()}

    def search(self, round_: Round) -> None:
        """Pair each host that has not passed yet with one that has, and the rest with each other."""
        due = [host for host in self.evidence.open if len(self._trials.of_host[host]) < 2 * MOST_SLOW_TRIALS]
        for host in due:
            for other in self.evidence.suspects_to_try(host):
                if not round_.is_free(self.lane, host) or round_.add(self.lane, (host, other), is_retest=True):
                    break
        # The hosts with the most slow paths are the likeliest to share a leaf with one that has not passed.
        likely = Counter(self._failures) + Counter(self.evidence.behind_failed_leaves)
        partners = _Partners(self, round_, {host: -count for host, count in likely.items()}) if due else None
        rest = [host for host in due if partners and not partners.pair(host, self._spent_partners(host))]
        by_leaf = defaultdict(list)
        for host in rest:
            by_leaf[self._trials.leaves.get(host)].append(host)
        for hosts in (*by_leaf.values(), rest):
            self._explore(round_, hosts, self._partners_to_try)
        self._repeat_the_only_pair(round_, rest)
        if not self._trials.cleared and not round_.has(self.lane):
            self._repeat_the_fastest_pair(round_)

    def _spent_partners(self, host: str) -> Collection[str]:
        """Those it has tried. When none is left, and only the noise keeps it from a verdict, any will do again."""
        tried, against = self._trials.partners(host), self.evidence.against(host)
        is_in_the_noise = len(partners_in(against, host)) > 1 and not self._trials.is_beyond_noise(against)
        if len(against) >= MOST_SLOW_TRIALS and is_in_the_noise:
            return set(self.evidence.hosts)
        if is_in_the_noise and tried.issuperset(self.evidence.healthy):
            return ()
        return {item.partner(host) for item in self._trials.of_host[host] if not self._trials.was_crowded(item)}

    def _repeat_the_only_pair(self, round_: Round, hosts: Sequence[str]) -> None:
        """Two hosts have only each other, so only a repeat tells a passing slowdown from a fault."""
        if len(self.evidence.hosts) == len(hosts) == 2 and self._paths.needs_repeating(self._trials.of_host[hosts[0]]):
            round_.add(self.lane, hosts, is_retest=True)

    def _repeat_the_fastest_pair(self, round_: Round) -> None:
        """It may be the only healthy one, and then one poor trial of it would fail the whole lane."""
        fast = [
            item for item in self._trials.failures if item.speeds and item.reaches(self._trials.yardstick.threshold)
        ]
        if fast:
            pair = max(fast, key=lambda item: min(item.speeds)).hosts
            if self._paths.needs_repeating([item for item in self._trials.failures if item.hosts == pair]):
                round_.add(self.lane, pair, is_retest=True)

    def check_paths(self, round_: Round) -> None:
        """A path is blamed once it has failed again, and each of its ends has passed with another host since."""
        if self._paths.are_widespread or not self._paths.failing:
            return
        partners = _Partners(self, round_, self._failures)
        for pair, failures in self._paths.failing.items():
            if self.lane.rail and is_lost_traffic(failures[-1]) and not all(map(self._has_been_steady, pair)):
                continue  # new partners find an intermittent NIC sooner
            runs = sum(item.hosts == pair for item in self._trials.of_host[min(pair)])
            if self._paths.needs_repeating(failures) and runs < MOST_SLOW_TRIALS:
                round_.add(self.lane, pair, is_retest=True)
                continue
            for host in sorted(pair):
                later = [item for item in self._trials.of_host[host] if item.round > failures[0].round]
                if not any(map(self._trials.yardstick.passes, later)) and len(partners_in(later, host)) < REPEATS:
                    partners.pair(host, pair | partners_in(later, host))

    def _has_been_steady(self, host: str) -> bool:
        return not any(item.failure for item in self._trials.of_host[host][-REPEATS:])

    def try_those_on_probation(self, round_: Round) -> bool:
        """Returns whether any of them has lost traffic."""
        intermittence = self._paths.intermittence
        due = intermittence.on_probation()
        if not due:
            return False
        self._pair_up(round_, [host for host in due if host in intermittence.candidates])
        partners = _Partners(self, round_, self._failures)
        for host, failures in sorted(due.items(), key=lambda entry: (-len(entry[1]), entry[0])):
            broken = partners_in((item for item in failures if item.hosts in self._paths.broken), host)
            if not partners.pair(host, partners_in(failures, host)):
                partners.pair(host, broken)
        return any(item.failure for failures in due.values() for item in failures)

    def try_again(self, round_: Round, failed_in: Mapping[str, int]) -> None:
        """The hosts of a collective that failed, by its round. An intermittent NIC may be why."""
        due = [host for host in self.evidence.healthy if host in failed_in]
        due = [host for host in due if is_on_probation(self._trials.of_host[host], failed_in[host], failed_in[host])]
        if due:
            self._pair_up(round_, due)
            partners = _Partners(self, round_, self._failures)
            for host in due:
                partners.pair(host, ())

    def keep_all_busy(self, round_: Round) -> None:
        """A round that waits for one intermittent NIC costs no more if it also looks for others."""
        self._pair_up(round_, self.evidence.healthy)

    def retest_the_weak(self, round_: Round, weakness: Weakness) -> None:
        if due := weakness.to_retest():
            partners = _Partners(self, round_, dict.fromkeys(weakness.doubted, 1))
            for host in due:
                partners.pair(host, self._trials.partners(host))

    def look_for_bad_paths(self, round_: Round) -> None:
        """Without leaves, only other pairs can show whether paths fail as well as NICs."""
        if self._trials.leaves or self._paths.are_widespread:
            return
        if self._paths.by_design or any(item.failure is None for item in self._paths.unexplained):
            self._explore(round_, self.evidence.healthy, self._partners_to_try, is_retest=False)
        elif self.evidence.unresolved and len(self.evidence.hosts) <= _HOSTS_WITH_SMALL_LEAVES:
            self._explore(round_, self.evidence.healthy, _SEARCH_PARTNERS, is_retest=False)

    def cross_leaves(self, round_: Round, *, is_in_doubt: bool = False) -> None:
        """All hosts cross at once, and each leaf's hosts go to different leaves. A doubt makes them do it again."""
        trials = self._trials
        seats: dict[str, list[str]] = defaultdict(list)
        for host in self.evidence.healthy:
            if host in trials.leaves and trials.leaves[host] not in self.evidence.failed_leaves:
                seats[trials.leaves[host]].append(host)
        if len(seats) < 2 or not all(round_.is_free(self.lane, host) for own in seats.values() for host in own):
            return
        crossings = Counter(item.round for item in trials.yardstick.outcomes if trials.leaves_crossed(item.hosts))
        earlier = iter(crossings.values())  # each round can stand for one crossing
        is_in_doubt |= any(trials.leaves_crossed(item.hosts) for item in self._paths.unexplained)
        for number in range(_SEARCH_PARTNERS if is_in_doubt else 1):
            pairs = [pair for pair in _across(seats, self._offset + number) if round_.admits(self.lane, pair)]
            if pairs and not any(count > len(pairs) / 2 for count in earlier):
                for pair in pairs:
                    round_.add(self.lane, pair)
                return

    def look_for_faster_pair(self, round_: Round, expected: float = 0.0) -> None:
        """Every pair so far may have held a slow end, and then they all look healthy."""
        search = PairSearch(replace(self.lane, expected=expected), self.evidence, self._offset)
        search._explore(round_, self.evidence.healthy, EVERY_PAIR_HOSTS if expected else self._partners_to_try)
        search._repeat_the_only_pair(round_, self.evidence.healthy)

    def survey_paths(self, round_: Round) -> None:
        hosts = [
            host for host in self.evidence.healthy if self._trials.leaves.get(host) not in self.evidence.failed_leaves
        ]
        is_small = len(self.evidence.hosts) <= EVERY_PAIR_HOSTS
        self._explore(round_, hosts, len(hosts) if is_small else EVERY_PAIR_HOSTS // 2, is_retest=False)

    def _explore(self, round_: Round, hosts: Iterable[str], most_partners: int, *, is_retest: bool = True) -> None:
        """Pairs that have not been tried yet."""
        tried = {host: self._trials.partners(host) for host in hosts if round_.is_free(self.lane, host)}
        eager = [host for host, partners in tried.items() if len(partners) < most_partners]
        unpaired = len(eager)
        for one, other in tournament(eager, start=self._offset, rounds=2 * most_partners):
            if other not in tried[one] and round_.add(
                self.lane, (one, other), is_retest=is_retest and bool(tried[one])
            ):
                unpaired -= 2
                if unpaired < 2:
                    return

    def _pair_up(self, round_: Round, hosts: Iterable[str]) -> None:
        """Other pairs in each round, whether or not they have been tried."""
        free = [host for host in hosts if round_.is_free(self.lane, host)]
        rounds = len({item.round for item in self._trials.yardstick.outcomes})
        for pair in map(frozenset, tournament(free, start=self._offset + rounds, rounds=1)):
            if pair not in self._paths.broken and not self._paths.crosses_a_failed_leaf(pair):
                round_.add(self.lane, pair, is_retest=True)


def _across(seats: Mapping[str, Sequence[str]], start: int) -> list[tuple[str, str]]:
    """Each row holds one host of each leaf, and pairs them in its own way. What a row leaves over joins the next."""
    pairs: list[tuple[str, str]] = []
    waiting: dict[str, str] = {}  # by host, its leaf
    for row in range(max(map(len, seats.values()))):
        leaves = {own[(row + start) % len(own)]: leaf for leaf, own in seats.items() if row < len(own)}
        for pair in tournament(list(leaves), start=start + row, rounds=1):
            pairs.append(pair)
            del leaves[pair[0]], leaves[pair[1]]
        for host, leaf in leaves.items():
            if partner := next((other for other in waiting if waiting[other] != leaf), None):
                pairs.append((partner, host))
                del waiting[partner]
            else:
                waiting[host] = leaf
    return pairs
