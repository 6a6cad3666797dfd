"""Who is out of service, why, since when, and what comes next."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from ....module_utils._core.checks import CHECKS
from ....module_utils._core.errors import PreflightError
from ....module_utils._core.inheritance import with_inherited
from ....module_utils._core.text import counted, natural
from ..._schedulers import KUBERNETES
from ..._schedulers.cluster import Cluster
from ..._schedulers.policy import Mark
from ..run.janitor import Failure
from ..run.next_steps import Commands, local_time
from .reboots import RebootLog, awaits_its_recheck, own_faults, why_no_reboot
from .recheck import Records

OURS, OTHERS, AWAY, STILL_IN = "drained", "held", "unavailable", "bad"
_HEADLINES = {
    OURS: "is drained",
    OTHERS: "is out of service, but not by us",
    AWAY: "is unavailable",
    STILL_IN: "is bad, and still in service",
}


@dataclass(frozen=True)
class Entry:
    node: str
    state: str
    reason: str
    advice: str
    command: str | None = None
    since_s: float | None = None

    def lines(self) -> Iterator[str]:
        since = f", since {local_time(self.since_s)}" if self.since_s else ""
        yield f"{self.node} {_HEADLINES[self.state]}{since}: {self.reason}"
        yield f"  {self.advice}"
        if self.command:
            yield f"    {self.command}"


class Status:
    def __init__(
        self, cluster: Cluster, records: Records, log: RebootLog, commands: Commands, most_share: float
    ) -> None:
        self._cluster, self._records, self._log = cluster, records, log
        self._commands, self._most_share = commands, most_share
        self._nodes, self._activities = cluster.standings(), cluster.activities()
        self._held = sum(1 for standing in self._nodes.values() if standing.mark)

    def headline(self) -> str:
        return f"We have drained {self._held} of {counted(len(self._nodes), 'node')} in {self._cluster.name}."

    def entries(self) -> list[Entry]:
        found = {entry.node: entry for entry in self._bad_and_in_service()}
        for node, standing in self._nodes.items():
            trouble = self._activities[node].trouble
            if standing.mark:
                found[node] = self._of_ours(node, standing.mark)
            elif standing.held:
                advice = "Whoever took it out returns it. No playbook of ours does."
                found[node] = Entry(node, OTHERS, standing.held, advice, since_s=self._activities[node].since_s)
            elif trouble and node not in found:
                advice = "To have it tested before it gets jobs again, drain it:"
                command = self._drain(1, nodes=[node], reason=trouble)
                found[node] = Entry(node, AWAY, trouble, advice, command, self._activities[node].since_s)
        return sorted(found.values(), key=lambda entry: (list(_HEADLINES).index(entry.state), natural(entry.node)))

    def _drain(self, more: int, nodes: Collection[str] = (), **variables: str) -> str:
        held = self._held + more
        return self._commands.drain(
            held=held, of=len(self._nodes), most_share=self._most_share, nodes=nodes, **variables
        )

    def _bad_and_in_service(self) -> Iterator[Entry]:
        bad = {}
        for seen in self._records.newest():
            node = seen.node_in(self._nodes)
            if seen.verdict == "bad" and node and not self._nodes[node].is_out:
                bad[node] = seen
        for node, seen in bad.items():
            faults = ", ".join(f"{check} {part}".strip() for check, part in seen.retest.faults)
            command = self._drain(len(bad), report=str(seen.path))
            yield Entry(node, STILL_IN, faults, "The last run found that. Drain it:", command, seen.started_s)

    def _of_ours(self, node: str, mark: Mark) -> Entry:
        no_reboot = why_no_reboot(node, mark, self._log)
        if mark.reboot and awaits_its_recheck(mark):
            advice = [f"We rebooted it on {local_time(mark.reboot.asked_s)}, and it has not been rechecked yet."]
            playbook, step = "repair", "This waits for it, and rechecks it:"
        elif not no_reboot:
            advice = ["Its remedy is a reset or a reboot."]
            playbook, step = "repair", "This reboots it, and rechecks it:"
        else:
            advice = list(self._by_hand(mark, no_reboot))
            playbook, step = "recheck", "Once it is repaired, this tests it, and resumes it if it passes:"
        advice += self._obstacles(node, playbook)
        command = self._commands.line(playbook, [node])
        return Entry(node, OURS, mark.reason, " ".join([*advice, step]), command, mark.first_s or mark.since_s)

    def _by_hand(self, mark: Mark, no_reboot: str) -> Iterator[str]:
        checks = [CHECKS[check] for check, __ in own_faults(mark) if check in CHECKS]
        remedies = [check.remedy for check in checks if not check.reboot]
        if remedies:
            yield remedies[-1]
        elif checks:
            yield f"We do not reboot it: {no_reboot}."

    def _obstacles(self, node: str, playbook: str) -> Iterator[str]:
        """What the command needs that we cannot put into it."""
        activity, seen = self._activities[node], self._records.of(node, self._nodes)
        given = self._commands.variables
        if activity.trouble:
            yield f"{activity.trouble}, so it must come back first."
        elif activity.is_busy:
            yield "It still runs a job, which must end first."
        if playbook == "repair" and "-i" not in self._commands.flags and not self._cluster.rebooter():
            yield "Add -i with an inventory that reaches it by SSH."
        if seen and seen.scheduler == KUBERNETES and "pod_template" not in {*seen.settings, *given}:
            yield "Add -e preflight_pod_template with the job's manifest."
        try:
            with_inherited({}, seen.settings if seen else {})
        except PreflightError as error:
            yield str(error)


def about_a_failure(failure: Failure, commands: Commands) -> list[str]:
    if failure.duty.loan:
        advice = "  Until then, jobs may land on a bad node. This does it first, and then tests all that we drained:"
        return [failure.sentence(), advice, f"    {commands.line('recheck')}"]
    remove = shlex.join(["rm", str(failure.note)])
    return [failure.sentence(), "  Once that is done, remove this notice:", f"    {remove}"]
