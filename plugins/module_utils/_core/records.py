"""The records that pass between hosts, planner, judge and report."""

from __future__ import annotations

import gc
import json
import sys
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import MISSING, dataclass, field, fields, replace
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple, TypeVar, cast

from .facts import Afterwards, Facts, Torch
from .routes import RailRoute
from .topology import Place, Topology

T = TypeVar("T")
Json = dict[str, Any]


@contextmanager
def without_collecting() -> Iterator[None]:
    """A large run is millions of records with no cycles, which the garbage collector would walk again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.freeze()  # together, these two make all that is new old, without walking it
            gc.unfreeze()
            gc.enable()


def from_json(kind: type[T], data: Mapping[str, Any]) -> T:
    """Rebuild a flat record. JSON has no tuples, and a later release may have added fields."""
    blank = _blank(cast(Hashable, kind))
    if blank is None or not blank.required <= data.keys() <= blank.values.keys():
        known = _names(cast(Hashable, kind))
        return kind(
            **{key: tuple(item) if isinstance(item, list) else item for key, item in data.items() if key in known}
        )
    # A frozen record's constructor takes several times as long, and a run has a million of them.
    record = object.__new__(kind)
    values = vars(record)
    values.update(blank.values)
    values.update(data)
    for key in blank.tuples:
        if values[key] is not None:
            values[key] = tuple(values[key])
    return record


class _Blank(NamedTuple):
    values: Json
    required: set[str]
    tuples: list[str]


@cache
def _names(kind: Any) -> set[str]:
    return {item.name for item in fields(kind)}


@cache
def _blank(kind: Any) -> _Blank | None:
    """None for a record whose defaults must be made anew each time."""
    if any(item.default_factory is not MISSING for item in fields(kind)):
        return None
    return _Blank(
        values={item.name: item.default for item in fields(kind)},
        required={item.name for item in fields(kind) if item.default is MISSING},
        tuples=[item.name for item in fields(kind) if str(item.type).startswith("tuple")],
    )


def without_nones(record: Any) -> Json:
    """For a record whose optional fields all default to None, and are mostly that."""
    return {key: value for key, value in vars(record).items() if value is not None}


def to_text(value: Any) -> str:
    """JSON, from records at any depth."""
    return json.dumps(value, default=_own_fields, check_circular=False)


def _own_fields(record: Any) -> Json:
    return record.to_json() if isinstance(record, Group) else cast(Json, vars(record))


@dataclass(frozen=True)
class Finding:
    check: str
    severity: str
    hosts: tuple[str, ...]
    component: str | None
    message: str
    remedy: str
    waived: str | None = None  # the waiver's reason; a waived finding changes no verdict
    # Only of a finding for the network's owner:
    leaf: str | None = None
    pairs: tuple[tuple[str, str], ...] = ()  # those that show it, each a sender and a receiver


@dataclass(frozen=True)
class Rail:
    """One host's NIC on one rail."""

    label: str  # the rail's name across the group
    name: str  # the NIC's name on this host
    present: bool = True
    up: bool = True
    state: str | None = None
    netdev: str | None = None  # set only where it has an address, and so can carry sockets
    device: str | None = None  # the RDMA device, if it is one
    port: int = 1
    rate_gbps: float | None = None
    pci: str | None = None
    gpu: str | None = None  # PCI address of the nearest GPU
    bundled: tuple[str, ...] = ()  # further RDMA devices that its GPU uses together with it; the rate is their sum
    switch: str | None = None  # what it is cabled to, where that is known
    switch_port: str | None = None
    root_port: str | None = None  # the PCIe root port through which it reaches the host's memory

    @property
    def devices(self) -> tuple[str, ...]:
        return (self.device, *self.bundled) if self.device else ()

    @property
    def needs(self) -> tuple[str, ...]:
        """The parts of its host that a trial of this NIC must have to itself."""
        return _needs(self.label, self.pci, self.gpu)


@lru_cache(maxsize=1024)  # most hosts have the same
def _needs(label: str, pci: str | None, gpu: str | None) -> tuple[str, ...]:
    needs = [f"rail {label}"]
    if pci:
        needs.append(f"slot {pci.rpartition('.')[0]}")
    if gpu:
        needs.append(f"gpu {gpu}")
    return tuple(needs)


@dataclass(frozen=True)
class Member:
    """A host that takes part in its node group's traffic."""

    name: str
    ranks: int = 1
    rails: tuple[Rail, ...] = ()
    switch: str | None = None
    perftest: bool = False  # whether it has ib_write_bw
    rdma_write: bool = True  # whether its NICs can do what ib_write_bw measures
    nvlink_domain: str | None = None  # only one that spans hosts, and that NCCL will use
    block: str | None = None  # what the scheduler declares above the leaf
    traced_leaves: Mapping[str, str] | None = None  # by rail, as hop counts have shown them
    may_be_narrow: bool = False  # the user accepts that its leaves have fewer uplinks than the others

    @classmethod
    def load(cls, data: Mapping[str, Any]) -> Member:
        return from_json(cls, {**data, "rails": [from_json(Rail, rail) for rail in data["rails"]]})

    def rail(self, label: str) -> Rail:
        for rail in self.rails:
            if rail.label == label:
                return rail
        raise KeyError(label)

    @property
    def place(self) -> Place:
        heard = {rail.label: rail.switch for rail in self.rails if rail.switch}
        return Place(heard, self.switch, self.nvlink_domain, self.block, self.traced_leaves)


@dataclass(frozen=True)
class Group:
    """Hosts that are measured together and compared with each other."""

    name: str
    members: tuple[Member, ...]
    gpus: bool = False
    rdma: bool = False  # whether traffic goes by RDMA rather than sockets
    rail_gbps: float | None = None  # as the user declared it
    gpu_limits: Mapping[str, float] = field(default_factory=dict)  # what this GPU model reaches, by device test
    alone: bool = False  # the inventory holds no other host that could belong here
    alltoall_hosts: int | None = None  # the most that the profile allows in an all-to-all
    alltoall_reason: str = ""
    variants: Mapping[str, Json] = field(default_factory=dict)  # the profile's candidates for tuning
    expected: Json = field(default_factory=dict)  # by test, the figure of preflight_expect

    @classmethod
    def load(cls, data: Mapping[str, Any]) -> Group:
        members: list[Member] = []
        for member in data["members"]:
            if "rails" in member:
                members.append(Member.load(member))
            else:
                members.append(from_json(Member, {**member, "rails": members[-1].rails}))
        return from_json(cls, {**data, "members": members})

    def to_json(self) -> Json:
        """Without the topology, and without a member's rails where they equal those of the member before it."""
        members, last_rails = [], None
        for member in self.members:
            members.append(dict(vars(member)))
            if member.rails == last_rails:
                del members[-1]["rails"]
            last_rails = member.rails
        return {**{item.name: getattr(self, item.name) for item in fields(self)}, "members": members}

    def with_routes(self, routes: Mapping[str, Mapping[str, RailRoute] | None]) -> Group:
        """With the leaves that were traced. `routes` is by host and rail."""
        members = []
        for member in self.members:
            own = routes.get(member.name) or {}
            leaves = {label: route["switch"] for label, route in own.items() if "switch" in route}
            members.append(replace(member, traced_leaves=leaves) if leaves else member)
        return replace(self, members=tuple(members))

    @cached_property
    def topology(self) -> Topology:
        return Topology({member.name: member.place for member in self.members}, self.labels)

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(rail.label for rail in self.members[0].rails) if self.members else ()


@dataclass(frozen=True)
class Trial:
    """One test on one set of hosts, in a process group of its own."""

    test: str
    hosts: tuple[str, ...]
    sizes_bytes: tuple[int, ...]
    rail: str | None = None
    purpose: str = "survey"  # or retest, or soak. The judge never reads it
    environment: str | None = None  # the name of one of the job's; None is the host's own
    hold_s: float = 0  # in a soak, for how long it keeps its rail loaded
    # What earlier rounds showed that healthy parts reach, or 0. Without it, no slow transfer gets another turn.
    expected: float | None = None
    duplex_share: float = 1.0  # of that, each way, while both directions run

    @property
    def is_retry(self) -> bool:
        return self.purpose not in ("survey", "soak")


@dataclass(frozen=True)
class Measurement:
    """One size of one trial. On a rail or a hop it is one direction, and `hosts` is sender, receiver."""

    test: str
    hosts: tuple[str, ...]
    rail: str | None = None
    size_bytes: int = 0
    status: str = "ok"  # or timeout, error, crashed, wrong, invalid, lost, skipped
    busbw_gb_per_s: float | None = None
    algbw_gb_per_s: float | None = None
    time_s: float | None = None
    ranks: int = 0
    group: str = ""
    round: int = 0
    purpose: str = "survey"
    phase: str | None = None
    error: str | None = None
    retransmitted: float | None = None  # the share of the sender's TCP segments that were lost, on a rail of sockets
    component: str | None = None  # the device, in a device test
    variant: str | None = None  # a kind of copy, a ring's direction, a mesh's axis, or a gradient strategy
    latency_s: float | None = None  # of the same collective with the smallest message
    tflops: float | None = None
    bytes_sent: int | None = None  # by a rank in one training step, on average
    detail: str | None = None  # a product's digest, a mesh's layout, or the speed of each NIC of a bundle
    planned_bytes: int | None = None  # the size that it stands for, where that would have taken too long
    environment: str | None = None  # that of its trial
    figures: Mapping[str, float] | None = None  # what its benchmark gave beyond the fields above
    settings_read: tuple[str, ...] | None = None  # those of its environment's variables that NCCL logged
    # Only of a trial that took turns. Its speed is then that of its best turns.
    load: int | None = None  # the fewest transfers that shared its network or one of its hosts in a turn, itself too
    turns: int | None = None
    loaded_gb_per_s: float | None = None  # on a rail: each way, while all pairs of the round sent
    # Only of a payload:
    launch: str | None = None
    unit: str | None = None
    better: str | None = None
    output: str | None = None  # the end of it, where it failed or was a repeat

    def __post_init__(self) -> None:
        """A field that is None is left to the class, which halves the memory of a large run. `vars` lacks it."""
        object.__setattr__(self, "__dict__", without_nones(self))

    @property
    def marks(self) -> tuple[str | None, ...]:
        return (self.launch, self.unit, self.better) if self.launch else ()

    @property
    def ran(self) -> bool:
        return self.status not in ("lost", "skipped")

    @property
    def failed(self) -> bool:
        return self.status not in ("ok", "skipped")

    @property
    def nominal_bytes(self) -> int:
        """The size by which it is compared with others."""
        return self.planned_bytes or self.size_bytes


_SET_BY_DEFAULT = {item.name: item.default for item in fields(Measurement) if item.default not in (None, MISSING)}
_REPEATED_NAMES = ("test", "rail", "status", "group", "purpose", "component", "variant")


def measurement_from_json(data: Mapping[str, Any]) -> Measurement:
    """As `from_json`, but as small as the constructor makes it, and with one copy of each name."""
    values, known = {**_SET_BY_DEFAULT, **data}, _names(Measurement)
    if None in data.values() or not known.issuperset(data):
        values = {key: value for key, value in values.items() if value is not None and key in known}
    for key in _REPEATED_NAMES:
        if key in values:
            values[key] = sys.intern(values[key])
    values["hosts"] = tuple(map(sys.intern, values["hosts"]))
    if "settings_read" in values:
        values["settings_read"] = tuple(values["settings_read"])
    record = object.__new__(Measurement)
    object.__setattr__(record, "__dict__", values)
    return record


@dataclass(frozen=True)
class RenderedProfile:
    """A profile, filled in for one host."""

    name: str
    transport: str | None
    env: Mapping[str, str]
    rail_env: Mapping[str, Mapping[str, str]]  # by rail, what holds a trial to its NIC
    unset: tuple[str, ...] = ()
    prepend: tuple[str, ...] = ()  # the variables of `env` that go before their inherited value
    library: str = "nccl"  # or rccl
    plugin: str | None = None  # the network plugin that must carry the traffic
    alltoall: Json = field(default_factory=dict)  # the most `hosts` in one, and the `reason`
    gpu_limits: Mapping[str, float] = field(default_factory=dict)
    reasons: Mapping[str, str] = field(default_factory=dict)  # by variable
    env_file: str | None = None  # once it is written
    conf_file: str | None = None
    variants: Mapping[str, Json] = field(default_factory=dict)  # candidates for tuning, each with `env` and `reason`


@dataclass(frozen=True)
class Startup:
    """What a host's runner found before its first trial."""

    python: str = ""
    crash: str | None = None  # of the runner itself
    memlock_bytes: int | str | None = None  # in a container, where it was asked
    open_files: int | None = None  # the hard limit
    connections: int = 0  # that its ranks make to the first rank, in a trial of all hosts
    unseen_devices: tuple[str, ...] = ()  # the rails' RDMA devices that a container's verbs library lacks
    import_error: str | None = None
    torch: Torch | None = None  # None where no test needs it
    gpu_vendor: str | None = None
    gpus_on_bus: tuple[str, ...] = ()
    gpus_seen: tuple[str | None, ...] = ()  # by torch, in its order; before 2.8, it does not tell their addresses
    gpus_given: int | None = None  # to its pod
    gpu_errors: Mapping[str, str] = field(default_factory=dict)
    masks: Mapping[str, str] = field(default_factory=dict)  # CUDA_VISIBLE_DEVICES and its like
    unreached: str | None = None  # how other hosts failed to connect to it
    # By NIC: how many hosts it heard on each rail, which goes by the name of this host's NIC for it.
    heard: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    routes: Mapping[str, RailRoute] | None = None  # by rail, of those on Ethernet; None where none was to be traced


@dataclass(frozen=True)
class HostRecord:
    """Everything but measurements that a run learnt about one host."""

    settings: Json = field(default_factory=dict)  # those that were given for it alone
    facts: Facts | None = None
    profile: RenderedProfile | None = None
    torch: Torch | None = None  # once it has been found fit for use
    after: Afterwards | None = None
    problems: tuple[Finding, ...] = ()  # what went wrong in reaching it or setting it up
    startup: Startup | None = None
    cabling: tuple[Json, ...] = ()  # its rows of the plan

    @property
    def routes(self) -> Mapping[str, RailRoute] | None:
        return self.startup.routes if self.startup else None
