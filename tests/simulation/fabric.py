import math
import random
from collections import Counter
from dataclasses import dataclass, field

from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import Group, Measurement, Member, Rail
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.settings import Settings
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.planner import Investigation
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.rounds import chains
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.verdict.judge import (
    judge_group,
    verdicts_from,
)

from .curves import share_of_the_rails
from .leaves import Uplinks
from .turns import run_round

DEVICE_TESTS, HOP_TESTS, JOB_TESTS = ("gemm", "memory"), ("p2p", "ring"), ("mesh", "gradsync")
HEALTHY_GB_PER_S = 46.0  # of a 400 Gb/s port
_BLANK = Measurement("", (), group="g")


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


def replace(record, **changes):
    """As that of dataclasses, and several times as fast."""
    copy = object.__new__(type(record))
    vars(copy).update(vars(record), **changes)
    return copy


def ring(hosts):
    return list(zip(hosts, hosts[1:] + hosts[:1])) if len(hosts) > 1 else []


def _hops(transfer):
    return [hop for hop in ring(transfer.trial.hosts) if not transfer.senders or hop[0] in transfer.senders]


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
    duplex: dict = field(default_factory=dict)  # by host and rail, each way while both run
    intermittent: dict = field(default_factory=dict)  # by host and rail, in half of the rounds
    leaves: dict = field(default_factory=dict)  # by host, whether or not the group is told
    oversubscription: float = 1.0  # of every leaf
    narrow: dict = field(default_factory=dict)  # by leaf, the share of its uplinks that it still has
    queue_pairs: int | None = None  # with a number, each is hashed onto one uplink; otherwise packets are sprayed
    noise: float = 0.0  # the standard deviation of each figure
    heavy_tails: bool = False  # then `noise` is the scale of Student's t with three degrees of freedom
    dips: float = 0.0  # the share of transfers that run at half speed
    dip_rounds: tuple = ()  # rounds in which every trial of the first host does
    seed: int = 0

    def __post_init__(self):
        self._random = random.Random(self.seed)
        self._failing_now, self._allowed = {}, {}

    def set_nic(self, host, rail, share):
        self.sends[host, rail] = self.receives[host, rail] = share
        return self

    def begin_round(self, trials, group, switches):
        self._failing_now = {nic: share for nic, share in self.intermittent.items() if self._random.random() < 0.5}
        self._uplinks = Uplinks(self.leaves, self.oversubscription, self.narrow, self.queue_pairs, self._random)

    def turn(self, transfers, number, group, switches):
        """The measurements of each transfer."""
        self.load(transfers, group, switches)
        return [self._transfer(transfer, number, group, switches) for transfer in transfers]

    def load(self, transfers, group, switches):
        """They run at once, and share the uplinks."""
        if self.leaves:
            flows = []
            for transfer in transfers:
                for rail in [transfer.trial.rail] if transfer.trial.rail else group.labels:
                    flows += [(*hop, rail, self._of_the_nics(*hop, rail, switches)) for hop in _hops(transfer)]
            self._allowed = self._uplinks.share(flows)

    def _transfer(self, transfer, number, group, switches):
        records = self.measure(transfer.trial, number, group, switches)
        if not transfer.senders or any(item.status != "ok" for item in records):
            return records
        if len(transfer.senders) == 1:
            return [item for item in records if item.hosts[0] in transfer.senders]
        return [replace(item, busbw_gb_per_s=item.figures["duplex_gb_per_s"]) for item in records]

    def _of_the_nics(self, sender, receiver, rail, switches, phase=None):
        limits = [self.sends.get((sender, rail), 1), self.receives.get((receiver, rail), 1)]
        for nics in (self._failing_now, self.duplex if phase == "both" else None):
            if nics:
                limits += (nics.get((sender, rail), 1), nics.get((receiver, rail), 1))
        if self.paths:
            limits.append(self.paths.get((frozenset((sender, receiver)), rail), 1))
        if self.uplinks and switches[sender] != switches[receiver]:
            limits += (self.uplinks.get(switches[host], 1) for host in (sender, receiver))
        return min(limits)

    def _share(self, sender, receiver, rail, switches, phase=None):
        return min(
            self._of_the_nics(sender, receiver, rail, switches, phase), self._allowed.get((sender, receiver, rail), 1)
        )

    def _scatter(self):
        deviation = self._random.gauss(0, self.noise)
        if self.heavy_tails:
            deviation /= math.sqrt(self._random.gammavariate(1.5, 2) / 3)
        return max(0.05, 1 + deviation)

    def _healthy_speed(self, trial, number, group):
        is_due = number in self.dip_rounds and group.members[0].name in trial.hosts
        return HEALTHY_GB_PER_S * (0.5 if self._random.random() < self.dips or is_due else 1)

    def measure(self, trial, number, group, switches):
        about = {"test": trial.test, "hosts": trial.hosts, "rail": trial.rail, "size_bytes": trial.sizes_bytes[-1]}
        blank = replace(_BLANK, **about, round=number, purpose=trial.purpose)
        if trial.test in DEVICE_TESTS:
            return self._devices(blank, group)
        if trial.rail:
            return self._one_rail(blank, self._healthy_speed(trial, number, group), switches)
        if trial.test == "ring" and len(trial.hosts) > 2:
            hops = (replace(trial, hosts=hop) for hop in ring(trial.hosts))
            records = [item for hop in hops for item in self.measure(hop, number, group, switches)]
            broken = [replace(item, hosts=trial.hosts) for item in records if item.status != "ok"]
            return broken[:1] or [replace(blank, variant="forward", busbw_gb_per_s=1), *records]
        return self._all_rails(blank, trial, self._healthy_speed(trial, number, group), group, switches)

    def _one_rail(self, blank, healthy, switches):
        loss, records = sum(self.losses.get((host, blank.rail), 0) for host in blank.hosts), []
        for hosts in (blank.hosts, blank.hosts[::-1]):
            one_way = self._share(*hosts, blank.rail, switches)
            if not one_way:
                return [replace(blank, status="timeout", phase="init")]
            record = replace(blank, hosts=hosts, busbw_gb_per_s=one_way * healthy * self._scatter(), retransmitted=loss)
            if blank.test == "rdma":
                records.append(replace(record, size_bytes=65536))
            else:
                both = self._share(*hosts, blank.rail, switches, "both") if self.duplex else one_way
                records.append(replace(record, figures={"duplex_gb_per_s": both * healthy * self._scatter()}))
        return records

    def _all_rails(self, blank, trial, healthy, group, switches):
        own = [self.collectives.get(host, 1) for host in trial.hosts]
        for status in (share for share in own if isinstance(share, str)):
            return [replace(blank, status=status, phase="measure", error="as simulated")]
        shares = [self._share(*hop, rail, switches, "both") for hop in ring(trial.hosts) for rail in group.labels]
        # Connecting takes every path, and the data goes round a ring.
        mesh = [0 for (pair, _), share in self.paths.items() if not share and pair <= set(trial.hosts)]
        speed = healthy * min(own + shares + mesh)
        if not speed:
            return [replace(blank, status="timeout", phase="init")]
        blank, records = replace(blank, variant="dp", time_s=0.01) if trial.test in JOB_TESTS else blank, []
        for size_bytes in trial.sizes_bytes:
            ways, factor = (trial.hosts,), 1
            if trial.test in HOP_TESTS:
                ways = (trial.hosts, trial.hosts[::-1])
            elif group.gpus:
                factor = len(group.labels) * share_of_the_rails(len(trial.hosts), size_bytes)
            for hosts in ways:
                figure = speed * factor * self._scatter()
                records.append(replace(blank, hosts=hosts, size_bytes=size_bytes, busbw_gb_per_s=figure))
        return records

    def _devices(self, blank, group):
        records = []
        for name in [rail.gpu for rail in group.members[0].rails] if group.gpus else ["cpu"]:
            fault, record = self.gpus.get((blank.hosts[0], name), 1), replace(blank, component=name)
            if isinstance(fault, str) and fault != "differs":
                return [replace(record, status=fault, phase="measure", error="as simulated")]
            share = (1 if fault == "differs" else fault) * self._scatter()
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
    turns: int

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
    rounds, measurements, turns = measure_all(group, chosen, fabric)
    return Simulated(rounds, measurements, judge_group(group, chosen, names, measurements).findings, turns)


def measure_round(trials, number, group, settings, fabric):
    """Its measurements, and how many turns it took."""
    switches, turns = {member.name: member.switch for member in group.members}, []

    def turn(transfers):
        turns.append(len(transfers))
        return fabric.turn(transfers, number, group, switches)

    fabric.begin_round(trials, group, switches)
    specs = {trial.test: settings.spec(trial.test) for trial in trials}
    measured = run_round(trials, specs, alone=lambda trial: fabric.measure(trial, number, group, switches), turn=turn)
    return measured, len(turns)


def measure_all(group, chosen, fabric):
    """The rounds that the planner asks for, their measurements, and how many turns they took."""
    names = {member.name for member in group.members}
    rounds, measurements, turns, investigation = [], [], 0, Investigation(group, chosen)
    while trials := investigation.update(names, measurements).next_round():
        rounds.append(trials)
        assert len(rounds) < 300, "the planner does not come to an end"
        used = Counter()
        for chain in chains(trials):
            used.update({nic for trial in chain for nic in _nics_of(trial, group)})
        assert max(used.values()) == 1, "a NIC is in two trials at once"
        measured, own_turns = measure_round(trials, len(rounds), group, chosen, fabric)
        measurements += measured
        turns += own_turns
    return rounds, measurements, turns
