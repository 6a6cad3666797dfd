"""The real planner and judge on a model of a network that knows nothing of them, in a `quick` run on GPU hosts.

The model has `hosts`, `rails`, `switch(host, rail)`, `connect(flows)` for a round and `speeds(transfers)` for a turn.
"""

from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import Group, Measurement, Member, Rail
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.settings import Settings
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.planner import Investigation
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.verdict.judge import (
    judge_group,
    verdicts_from,
)

from .fabric import HEALTHY_GB_PER_S, Fabric, replace, ring
from .turns import run_round


def run(cluster):
    group, settings = _group_of(cluster), Settings()
    specs = {spec.name: spec for spec in settings.specs}
    investigation, measurements, number = Investigation(group, settings), [], 0
    while trials := investigation.update(set(cluster.hosts), measurements).next_round():
        number += 1
        assert number < 300, "the planner does not come to an end"
        round_ = _Round(cluster, group, number)
        cluster.connect([flow for trial in trials for flow in round_.flows(trial)])
        measurements += run_round(trials, specs, alone=round_.alone, turn=round_.turn)
    findings = judge_group(group, settings, set(cluster.hosts), measurements).findings
    return {
        "verdicts": {**dict.fromkeys(cluster.hosts, "good"), **verdicts_from(findings)},
        "findings": [{**vars(item), "hosts": list(item.hosts)} for item in findings],
    }


def _group_of(cluster):
    members = []
    for host in cluster.hosts:
        nics = [Rail(name, name, device=name, rate_gbps=400, gpu=f"g{name}") for name in cluster.rails]
        nics = tuple(replace(nic, switch=cluster.switch(host, nic.label)) for nic in nics)
        members.append(Member(host, len(nics), nics))
    return Group("g", tuple(members), gpus=True, rdma=True)


class _Round:
    def __init__(self, cluster, group, number):
        self._cluster, self._group, self._number = cluster, group, number

    def flows(self, trial):
        return [
            (*hop, rail) for hop in ring(trial.hosts) for rail in ([trial.rail] if trial.rail else self._cluster.rails)
        ]

    def alone(self, trial):
        return Fabric().measure(trial, self._number, self._group, {})

    def turn(self, transfers):
        sends = [self._sends(transfer) for transfer in transfers]
        shares = iter(self._cluster.speeds([flows for own in sends for flows in own]))
        return [
            self._records(each.trial, [(flows, next(shares)) for flows in own]) for each, own in zip(transfers, sends)
        ]

    def _sends(self, transfer):
        """Each is a list of flows that goes at the pace of its slowest."""
        flows = self.flows(transfer.trial)
        return [[flow] for flow in flows if flow[0] in transfer.senders] or [flows]

    def _records(self, trial, sent):
        blank = Measurement(trial.test, trial.hosts, trial.rail, trial.sizes_bytes[-1], group="g", round=self._number)
        if min(share for _, share in sent) <= 0:
            return [replace(blank, status="timeout", phase="measure")]
        if trial.rail:
            return [replace(blank, hosts=flow[:2], busbw_gb_per_s=share * HEALTHY_GB_PER_S) for (flow,), share in sent]
        return [replace(blank, busbw_gb_per_s=sent[0][1] * HEALTHY_GB_PER_S * len(self._cluster.rails))]
