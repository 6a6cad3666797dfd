"""The steps of a recheck around its run: choose the hosts, take them from their scheduler, and give them back."""

from __future__ import annotations

import json
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.records import Json
from ....module_utils._core.retest import Retest
from ....module_utils._core.text import listing, natural
from ..._schedulers.cluster import Activity, Cluster, Loan
from ..._schedulers.policy import Mark, Standing, no_such_node, node_named
from .loans import borrow
from .recheck import PARTNERS, Records, Seen, lack_of_partners, likeness
from .recheck_settings import inherited_settings


class Recheck:
    def __init__(self, records: Records, cluster: Cluster | None, inventory: Collection[str]) -> None:
        """`cluster` is None where there is no scheduler to ask. `inventory` has the hosts that SSH can reach."""
        self.records, self._cluster, self._inventory = records, cluster, inventory
        self.nodes: Mapping[str, Standing] = cluster.standings() if cluster else {}
        self._activities: Mapping[str, Activity] = cluster.activities() if cluster else {}
        self.by_group: dict[str, tuple[list[Seen], list[Seen]]] = {}  # targets and partners
        self.not_tested: dict[str, str] = {}  # by node, or by host where it is none, the reason
        self.notes: list[str] = []

    def choose(self, named: Sequence[str]) -> None:
        """A host that cannot be tested now does not keep the others waiting."""
        groups: dict[str, dict[str, Seen]] = defaultdict(dict)
        for name in named or [node for node, standing in self.nodes.items() if standing.mark]:
            seen = self._seen(name)
            if why := self._why_out_of_reach(seen):
                self._leave_out([seen], why)
            else:
                groups[seen.group][seen.name] = seen
        for group, targets in groups.items():
            self._add_group(group, list(targets.values()))

    def _seen(self, name: str) -> Seen:
        if seen := self.records.of(name, self.nodes):
            return seen
        if not node_named([name], self.nodes) and name not in self._inventory:
            unknown = no_such_node(name, self._cluster, self.nodes) if self._cluster else "The inventory lacks it too."
            raise PreflightError(f"No stored run in preflight_report_dir has tested {name}. {unknown}")
        seen = self.records.like_its_neighbour(name)
        source = "those of a host with a similar name" if seen.group else "the defaults"
        self.notes.append(f"No stored run in preflight_report_dir has tested {name}, so its settings are {source}.")
        if not seen.group and self._marks([seen]) and not self._retest(seen).tests:
            seen.settings["level"] = "inspect"
        return seen

    def _leave_out(self, hosts: Sequence[Seen], why: str) -> None:
        for seen in hosts:
            self.not_tested[seen.node_in(self.nodes) or seen.name] = why

    def _goes_by_ssh(self, seen: Seen) -> bool:
        return seen.name in self._inventory and (not self._cluster or self._cluster.allows_ssh(seen.scheduler))

    def _why_out_of_reach(self, seen: Seen) -> str | None:
        node = seen.node_in(self.nodes)
        if self._goes_by_ssh(seen):
            return None
        if not node:
            return "neither the inventory nor a scheduler has it. Give an inventory with -i"
        if self.nodes[node].held:
            return "somebody else keeps jobs off it, and we do not lift that"
        if self._activities[node].trouble:
            return self._activities[node].trouble
        return "it runs a job" if self._activities[node].is_busy else None

    def _add_group(self, group: str, targets: list[Seen]) -> None:
        retests = [self._retest(seen) for seen in targets]
        needs_peers = any(retest.needs_peers for retest in retests)
        levels = {seen.settings.get("level") for seen in targets}
        only_inspects = levels == {"inspect"} and not any(retest.tests for retest in retests)
        if group:
            is_free = partial(self._is_free, target=targets[0])
            alike = Counter(check for retest in retests for check in retest.checks_by_majority)
            to_outvote_them = max(alike.values(), default=0) + 1
            partners = self.records.partners(
                targets, is_free, to_inspect=only_inspects and needs_peers, at_least=to_outvote_them
            )
        else:
            partners = self._unknown_partners(targets)
        lack = lack_of_partners(targets, partners)
        if lack and (needs_peers or (self.records.had_peers(targets) and not only_inspects)):
            if not partners:
                self._leave_out(targets, f"{lack}. Try again when two are idle")
                return
            self.notes.append(f"A fault may not be pinned on its host: {lack}.")
        targets = self._minority_of(targets, partners)
        self.by_group[group] = targets, partners
        self.notes.append(f"Testing {_names(targets)} beside {_names(partners) or 'no other host'}.")

    def _minority_of(self, targets: Sequence[Seen], partners: Sequence[Seen]) -> list[Seen]:
        """Hosts that are still wrong alike must not be the majority, or they would pass and their partners fail."""
        most = max(1, len(partners) - 1)
        kept = []
        why = "too few good hosts are idle to outnumber those with its fault. Recheck it afterwards by its name"
        alike: Counter[str] = Counter()
        for seen in targets:
            checks = self._retest(seen).checks_by_majority
            if any(alike[check] >= most for check in checks):
                self._leave_out([seen], why)
            else:
                alike.update(checks)
                kept.append(seen)
        return kept

    def _unknown_partners(self, targets: Sequence[Seen]) -> list[Seen]:
        """Where no stored run has a good host: the idle ones with the most similar names."""
        names = sorted(set(self.nodes or self._inventory) - {seen.name for seen in targets}, key=natural)
        names.sort(key=lambda name: -likeness(name, targets[0].name))
        hosts = [Seen(name, name) for name in names]
        return [seen for seen in hosts if self._is_free(seen, targets[0])][:PARTNERS]

    def _is_free(self, seen: Seen, target: Seen) -> bool:
        if self._goes_by_ssh(target) and seen.name not in self._inventory:
            return False
        if not self._cluster:
            return True
        node = seen.node_in(self.nodes)
        return bool(node and self.nodes[node].is_idle and not self._activities[node].is_busy)

    @property
    def targets(self) -> list[Seen]:
        return [seen for targets, __ in self.by_group.values() for seen in targets]

    def _marks(self, hosts: Sequence[Seen]) -> dict[str, Mark]:
        nodes = filter(None, (seen.node_in(self.nodes) for seen in hosts))
        return {node: mark for node in nodes if (mark := self.nodes[node].mark)}

    def _retest(self, seen: Seen) -> Retest:
        """Our mark may come from an earlier run than the last that found it bad."""
        marks = self._marks([seen]).values()
        return next((mark.retest.and_also(seen.retest) for mark in marks), seen.retest)

    def take_hosts(self, controller_pid: int, seconds: float, reports: Path) -> tuple[list[Json], list[Json]]:
        """Returns each host's variables, and what `give_back` needs."""
        inherited = inherited_settings(self.by_group, {seen.name: self._retest(seen) for seen in self.targets})
        seconds += max(seen.settings.get("soak", 0) for seen in self.targets)
        held, reached_by = [], {}
        if self._cluster:
            for loan in self._loans(self._cluster.blocks()):
                variables, receipt = borrow(self._cluster, loan, seconds, controller_pid, reports)
                reached_by.update(variables)
                held.append(receipt)
        hosts = []
        for targets, partners in self.by_group.values():
            for seen in (*targets, *partners):
                variables = reached_by.get(seen.node_in(self.nodes) or "", {})
                hosts.append({**variables, "name": seen.name, "inherited": json.dumps(inherited[seen.name])})
        return hosts, held

    def _loans(self, blocks: Mapping[str, str]) -> Iterator[Loan]:
        """Over SSH a drained node is not borrowed, but its partners must still be kept from other jobs."""
        for targets, partners in self.by_group.values():
            over_ssh = all(map(self._goes_by_ssh, targets))
            by_block = defaultdict(list)
            for seen in (*targets, *partners):
                node = seen.node_in(self.nodes)
                if node and (self.nodes[node].is_idle or not over_ssh):
                    by_block[blocks.get(node)].append(node)
            marks = self._marks(targets)
            for nodes in by_block.values():
                drained = {node: marks[node] for node in nodes if node in marks}
                others = tuple(node for node in nodes if node not in marks)
                yield Loan(f"preflight-recheck-{os.urandom(3).hex()}", drained, others, over_ssh)


def _names(hosts: Sequence[Seen]) -> str:
    return listing(seen.name for seen in hosts)
