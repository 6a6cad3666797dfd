import random
from collections import Counter
from dataclasses import dataclass, field, replace

from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import Group, Measurement, Member, Rail
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.settings import Settings
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.planner import Investigation
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.rounds import chains
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.verdict.judge import (
    judge_group,
    verdicts_from,
)

DEVICE_TESTS, HOP_TESTS, JOB_TESTS = ("gemm", "memory"), ("p2p", "ring"), ("mesh", "gradsync")
HEALTHY_GB_PER_S = 46.0  # of a 400 Gb/s port


def make_group(hosts, rails=2, *, gpus=False, switches=None, **options):
    names = [f"h{number}" for number in range(1, hosts + 1)] if isinstance(hosts, int) else hosts
    nics = tuple(
        Rail(
            f"r{index}", f"r{index}", **({"device": f"r{index}", "rate_gbps": 400, "gpu": f"g{index}"} if gpus else {})
        )
        for index in range(rails)
    )
    members = tuple(Member(name, rails if gpus else 1, nics, (switches or {}).get(name), gpus) for name in names)
    return Group("g", members, gpus=gpus, rdma=gpus, **options)


@dataclass
class Fabric:
    """Speeds are shares of a healthy NIC's; 0 passes nothing."""

    sends: dict = field(default_factory=dict)  # by host and rail
    receives: dict = field(default_factory=dict)
    paths: dict = field(default_factory=dict)  # by a frozenset of two hosts, and rail
    losses: dict = field(default_factory=dict)  # by host and rail, the share of packets; speed does not suffer
    uplinks: dict = field(default_factory=dict)  # by switch
    collectives: dict = field(default_factory=dict)  # by host: a share, or a status such as "wrong"
    gpus: dict = field(default_factory=dict)  # by host and GPU: a share, "differs", or a status
    noise: float = 0.0  # the standard deviation of each figure
    dips: float = 0.0  # the share of trials that run at half speed
    dip_rounds: tuple = ()  # rounds in which every trial of the first host does
    seed: int = 0

    def __post_init__(self):
        self._random = random.Random(self.seed)

    def set_nic(self, host, rail, share):
        self.sends[host, rail] = self.receives[host, rail] = share
        return self

    def _share(self, sender, receiver, rail, switches):
        crossing = {switches[sender], switches[receiver]} if switches[sender] != switches[receiver] else ()
        return min(
            self.sends.get((sender, rail), 1),
            self.receives.get((receiver, rail), 1),
            self.paths.get((frozenset((sender, receiver)), rail), 1) if self.paths else 1,
            *(self.uplinks.get(name, 1) for name in crossing),
        )

    def measure(self, trial, number, group, switches):
        blank = Measurement(
            trial.test, trial.hosts, trial.rail, trial.sizes_bytes[-1], group="g", round=number, purpose=trial.purpose
        )
        if trial.test in DEVICE_TESTS:
            return self._devices(blank, group)
        if trial.test == "ring" and len(trial.hosts) > 2:
            hops = (replace(trial, hosts=hop) for hop in zip(trial.hosts, trial.hosts[1:] + trial.hosts[:1]))
            records = [item for hop in hops for item in self.measure(hop, number, group, switches)]
            broken = [replace(item, hosts=trial.hosts) for item in records if item.status != "ok"]
            return broken[:1] or [replace(blank, variant="forward", busbw_gb_per_s=1), *records]
        if trial.rail:
            shares = {hosts: self._share(*hosts, trial.rail, switches) for hosts in (trial.hosts, trial.hosts[::-1])}
        else:
            own = [self.collectives.get(host, 1) for host in trial.hosts]
            for status in (share for share in own if isinstance(share, str)):
                return [replace(blank, status=status, phase="measure", error="as simulated")]
            hops = zip(trial.hosts, trial.hosts[1:] + trial.hosts[:1]) if len(trial.hosts) > 1 else ()
            ring = [self._share(*hop, rail, switches) for hop in hops for rail in group.labels]
            # Connecting takes every path, and the data goes round a ring.
            mesh = [0 for (pair, _), share in self.paths.items() if not share and pair <= set(trial.hosts)]
            shares = {trial.hosts: min(own + ring + mesh) * (len(group.labels) if group.gpus else 1)}
            if trial.test in HOP_TESTS:
                shares = dict.fromkeys((trial.hosts, trial.hosts[::-1]), min(own + ring + mesh))
            blank = replace(blank, variant="dp", time_s=0.01) if trial.test in JOB_TESTS else blank
        if not min(shares.values()):
            return [replace(blank, status="timeout", phase="init")]
        dipped = self._random.random() < self.dips or (
            number in self.dip_rounds and group.members[0].name in trial.hosts
        )
        if trial.rail:
            blank = replace(blank, retransmitted=sum(self.losses.get((host, trial.rail), 0) for host in trial.hosts))
        if trial.test == "rdma":
            blank = replace(blank, size_bytes=65536)
        scale = HEALTHY_GB_PER_S * (0.5 if dipped else 1)
        return [
            replace(blank, hosts=hosts, busbw_gb_per_s=share * scale * self._random.gauss(1, self.noise))
            for hosts, share in shares.items()
        ]

    def _devices(self, blank, group):
        records = []
        for name in [rail.gpu for rail in group.members[0].rails] if group.gpus else ["cpu"]:
            fault, record = self.gpus.get((blank.hosts[0], name), 1), replace(blank, component=name)
            if isinstance(fault, str) and fault != "differs":
                return [replace(record, status=fault, phase="measure", error="as simulated")]
            share = (1 if fault == "differs" else fault) * self._random.gauss(1, self.noise)
            if blank.test == "gemm":
                records.append(replace(record, tflops=700 * share, detail="bad" if fault == "differs" else "c0de"))
            else:
                records.append(replace(record, busbw_gb_per_s=4000 * share, variant="device"))
        return records


@dataclass
class Simulated:
    rounds: list
    measurements: list
    findings: list

    @property
    def not_good(self):
        return verdicts_from(self.findings)

    @property
    def failures(self):
        return sorted((item.check, item.component, *item.hosts) for item in self.findings if item.severity == "fail")


def _nics_of(trial, group):
    return [(host, rail) for host in trial.hosts for rail in ([trial.rail] if trial.rail else group.labels)]


def simulate(group, fabric, **settings):
    """`tests=()` runs those of the level."""
    chosen, names = Settings(**{"tests": ("rail", "allreduce"), **settings}), {member.name for member in group.members}
    switches = {member.name: member.switch for member in group.members}
    rounds, measurements, investigation = [], [], Investigation(group, chosen)
    while trials := investigation.update(names, measurements).next_round():
        rounds.append(trials)
        assert len(rounds) < 300, "the planner does not come to an end"
        used = Counter()
        for chain in chains(trials):
            used.update({nic for trial in chain for nic in _nics_of(trial, group)})
            for trial in chain:
                measured = fabric.measure(trial, len(rounds), group, switches)
                measurements += measured
                if any(item.status != "ok" for item in measured):
                    break
        assert max(used.values()) == 1, "a NIC is in two trials at once"
    return Simulated(rounds, measurements, judge_group(group, chosen, names, measurements).findings)
