"""The steps of a recheck around its run: take the hosts from their scheduler, and give them back."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.records import Json
from ....module_utils._core.retest import Retest
from ....module_utils._core.text import listing
from ..._schedulers import SLURM
from ..._schedulers.kubernetes.nodes import host_variables, select
from ..._schedulers.kubernetes.taints import Kubernetes, nodes_with_gpus_in_use
from ..._schedulers.policy import Mark, Scheduler, Standing
from ..._schedulers.slurm.allocation import allocate, release
from ..run.janitor import start_janitor
from .recheck import Records, Seen, lack_of_partners
from .recheck_settings import inherited_settings

SRUN = "gpufleet.preflight.srun"


@dataclass
class Recheck:
    """`scheduler` is None where there is none to ask. `inventory` has the hosts that SSH can reach."""

    records: Records
    scheduler: Scheduler | None
    inventory: Collection[str]
    nodes: Mapping[str, Standing]
    by_group: dict[str, tuple[list[Seen], list[Seen]]] = field(default_factory=dict)  # targets and partners
    notes: list[str] = field(default_factory=list)

    def choose(self, named: Sequence[str]) -> None:
        groups = defaultdict(list)
        for name in named or [node for node, standing in self.nodes.items() if standing.mark]:
            try:
                seen = self.records.of(name)
            except PreflightError as error:
                if named:
                    raise
                self.notes.append(str(error))
            else:
                groups[seen.group].append(seen)
        in_use = nodes_with_gpus_in_use() if groups and isinstance(self.scheduler, Kubernetes) else set()
        for group, targets in groups.items():
            self._check_reach(targets)
            partners = self.records.partners(targets, partial(self._is_free, target=targets[0], in_use=in_use))
            self._check_partners(targets, partners)
            self.by_group[group] = targets, partners
            self.notes.append(f"Testing {_names(targets)} beside {_names(partners) or 'no other host'}.")

    def _only_inspects(self, targets: Sequence[Seen]) -> bool:
        return all(seen.settings.get("level") == "inspect" for seen in targets)

    def _is_free(self, seen: Seen, target: Seen, in_use: Collection[str]) -> bool:
        if self._goes_by_ssh(target) and seen.name not in self.inventory:
            return False
        node = seen.node_in(self.nodes)
        return not self.scheduler or bool(node and self.nodes[node].is_idle and node not in in_use)

    def _goes_by_ssh(self, seen: Seen) -> bool:
        return seen.name in self.inventory and seen.scheduler != SLURM and not isinstance(self.scheduler, Kubernetes)

    def _check_reach(self, targets: Sequence[Seen]) -> None:
        for seen in targets:
            node = seen.node_in(self.nodes)
            if self._goes_by_ssh(seen):
                continue
            if not node or not self.scheduler:
                raise PreflightError(f"Neither the inventory nor a scheduler has {seen.name}. Give one with -i.")
            if held := self.nodes[node].held:
                raise PreflightError(f"{seen.name} is {held}. That is not our doing, so we do not lift it.")

    def _check_partners(self, targets: Sequence[Seen], partners: Sequence[Seen]) -> None:
        has_peers = self.records.had_peers(targets)
        if (lack := lack_of_partners(targets, partners)) and has_peers and not self._only_inspects(targets):
            if not partners:
                raise PreflightError(f"Nothing was tested: {lack}. Try again when two are idle.")
            self.notes.append(f"A fault may not be pinned on its host: {lack}.")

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

    def take_hosts(self, controller_pid: int, seconds: float) -> tuple[list[Json], list[Json]]:
        """Returns each host's variables, and what `give_back` needs."""
        inherited = inherited_settings(self.by_group, {seen.name: self._retest(seen) for seen in self.targets})
        hosts = {name: {"name": name, "inherited": json.dumps(settings)} for name, settings in inherited.items()}
        held = []
        if isinstance(self.scheduler, Kubernetes):
            for name, node in select([""]).items():
                hosts.get(name, {}).update(host_variables(node))
        elif self.scheduler:
            seconds += max(seen.settings.get("soak", 0) for seen in self.targets)
            for targets, partners in self.by_group.values():
                held += self._allocate(targets, partners, hosts, controller_pid, seconds)
        return list(hosts.values()), held

    def _allocate(
        self, targets: list[Seen], partners: list[Seen], hosts: dict[str, Json], controller_pid: int, seconds: float
    ) -> list[Json]:
        """Over SSH a drained node needs no job, but its partners must still be kept from other jobs."""
        by_ssh = self._goes_by_ssh(targets[0])
        drained = {} if by_ssh else self._marks(targets)
        nodes = {seen.name: seen.node_in(self.nodes) for seen in (*targets, *partners)}
        idle = [node for node in nodes.values() if node and (self.nodes[node].is_idle or not by_ssh)]
        if not idle:
            return []
        job_name = f"preflight-recheck-{os.urandom(3).hex()}"
        janitor = start_janitor(controller_pid, partial(release, job_name, drained))
        job = allocate(job_name, drained, [node for node in idle if node not in drained], seconds)
        for name, node in nodes.items():
            hosts[name].update(slurm_job_id=job, **({} if by_ssh else {"ansible_connection": SRUN, "slurm_node": node}))
        marks = {node: mark.to_json() for node, mark in drained.items()}
        return [{"name": job_name, "janitor": janitor, "drained": marks}]


def _names(hosts: Sequence[Seen]) -> str:
    return listing(seen.name for seen in hosts)


def give_back(held: Sequence[Json]) -> None:
    """The drained nodes stay so."""
    for each in held:
        release(each["name"], {node: Mark.load(mark) for node, mark in each["drained"].items()})
        os.unlink(each["janitor"])
