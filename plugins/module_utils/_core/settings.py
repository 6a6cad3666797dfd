"""The `preflight_*` variables: one field each, with its reader, default and description."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from enum import Enum
from functools import cached_property, lru_cache
from typing import Any

from . import communicator, parallelism
from . import strictness as strict
from . import values as read
from .checks import CHECKS
from .errors import PreflightError
from .expectations import EXPECT
from .payloads import Payload
from .records import Json, from_json
from .soak import SOAK
from .spec import Kind, Sets, Sizes, Spec
from .suite import FILLS_THE_RAILS, LEVELS, MOST_IN_AN_ALLTOALL, SPECS, TESTS
from .text import MIB

PREFIX = "preflight_"
CURRENT = "current"  # the variant that changes nothing
MAX_SIZE_MB = 16384
_FEWEST_PORTS = 10  # one for each of eight rails, the runner's and the leader's
_TO_PROVE_ROUTES = Sizes(gpus_mb=(8,), cpus_mb=(0.125,))
PHASES = ("device", "init", "small message", "large message", "groups", "first operation", "measure")
_CONNECTING = ("init", "small message", "large message", "groups", "first operation")


def _group_size(value: Any) -> int | str:
    size: int | str = "all" if read.text(value).lower() == "all" else read.whole(2)(value)
    return size


def _size_mb(value: Any) -> float:
    if read.number(value) > MAX_SIZE_MB:
        raise PreflightError(f"sizes are in MiB, and at most {MAX_SIZE_MB}; {value} is too large.")
    return read.number(value)


def _port_range(value: Any) -> tuple[int, ...]:
    ends = value if isinstance(value, (list, tuple)) else re.split(r"\s*[-:]\s*|\s+", read.text(value))
    if len(ends) != 2:
        raise PreflightError(f"expected the first and the last port, such as 29400-29499, not {value!r}.")
    first, last = map(read.whole(1024, 65535), ends)
    if last - first + 1 < _FEWEST_PORTS:
        raise PreflightError(
            f"{first}-{last} holds fewer than {_FEWEST_PORTS} ports, and the rails are tested at once."
        )
    return first, last


def _skippable(value: Any) -> str:
    name: str = read.choice(CHECKS)(value)
    if not CHECKS[name].skippable:
        raise PreflightError(f"'{name}' cannot be skipped. Leave its test out of preflight_tests instead.")
    return name


def _in_bytes(sizes_mb: tuple[float, ...]) -> tuple[int, ...]:
    return tuple(sorted({max(16, int(size * MIB) // 16 * 16) for size in sizes_mb}))


def variant_name(name: str) -> str:
    if name == CURRENT or not re.fullmatch(r"\w[\w.-]{0,39}", name):
        raise PreflightError(f"a variant's name is up to 40 letters and digits, and is not {CURRENT}.")
    return name


def _variant(entry: Any) -> dict[str, str | None]:
    for name, value in read.mapping(entry).items():
        if isinstance(value, (list, tuple)) and len(value) > 1:
            raise PreflightError(
                f"{name} is a list, but a variant has one value for each variable. Write a variant for each value, "
                f'or "{",".join(map(str, value))}" if that is one value.'
            )
    return read.environment(entry)


def _variants(value: Any) -> dict[str, dict[str, str | None]]:
    variants = {}
    for name, entry in read.mapping(value).items():
        try:
            variants[variant_name(name)] = _variant(entry or {})
        except PreflightError as error:
            raise PreflightError(f"{name}: {error}") from None
    return variants


class Inherited(Enum):
    """Whether a recheck or an amended acceptance takes a setting over from the earlier run."""

    ALWAYS = "always"
    WHERE_NEEDED = "where needed"  # an amended acceptance does, and a recheck where the fault depends on it
    NEVER = "never"  # it belonged to that run's occasion, and not to its hosts


_NEVER, _WHERE_NEEDED = Inherited.NEVER, Inherited.WHERE_NEEDED


def _setting(
    reader: read.Reader,
    kind: str,
    doc: str,
    default: Any = None,
    *,
    by_group: bool = False,
    inherited: Inherited = Inherited.ALWAYS,
    strictness: strict.Strictness | None = None,
    rejudges: bool = False,
    ansible_only: bool = False,
) -> Any:
    """With `strictness`, a later run must demand as much to close a fault. With `rejudges`, a stored run takes it."""
    # pylint: disable=invalid-field-call
    about = {"reader": reader, "kind": kind, "doc": doc, "by_group": by_group}
    about.update(inherited=inherited, strictness=strictness, rejudges=rejudges, ansible_only=ansible_only)
    if kind == "dict":
        return field(default_factory=dict, metadata=about)
    return field(default=default, metadata=about)


def _group_setting(reader: read.Reader, kind: str, doc: str, default: Any = None, **properties: Any) -> Any:
    """One that may differ from node group to node group."""
    return _setting(reader, kind, doc, default, by_group=True, **properties)


# fmt: off
@dataclass(frozen=True)
class RunSettings:
    """Those that hold for a whole node group, and most of them for the whole run."""

    # What to run
    level: str = _setting(
        read.choice(LEVELS), "str", "How much is tested: `inspect` (no torch, no traffic), `quick` or `full`.",
        "quick", strictness=strict.higher)
    tests: tuple[str, ...] = _group_setting(
        read.list_of(read.text), "list",
        f"Tests to run instead of the level's: {', '.join(f'`{test}`' for test in TESTS)}. If it names payloads, "
        "the other payloads do not run.", ())
    payloads: tuple[dict[str, Any], ...] = _group_setting(
        read.file_or_records, "raw", "Your own test programs, each with `name` and `run`. They run after the level's "
        "tests. Give a list, or a YAML file on the controller.", (), strictness=strict.of_payloads)
    group_sizes: tuple[int | str, ...] = _group_setting(
        read.list_of(_group_size), "list", "The numbers of hosts in a collective. Unset: `all`, or `2,4,all` at level "
        "`full`. An all-to-all then takes at most 16.", (), inherited=_NEVER)
    sizes_mb: tuple[float, ...] = _group_setting(
        read.list_of(_size_mb), "list", "The collectives' message sizes in MiB. Unset: 256 on GPUs, where an "
        "all-reduce also runs 1024, and 2 without; "
        "at level `full`, 2 to 1024 on GPUs and 1 to 4 without. On GPUs, unset sizes stop growing once an operation "
        "takes 0.1 s.", (), strictness=strict.unchanged)
    mesh: tuple[tuple[str, int], ...] = _group_setting(
        parallelism.read_mesh, "raw", "The job's parallel layout, outermost axis first, such as `pp=2,dp=auto,tp=8`. "
        "Unset: `tp` within hosts, `dp` across them, and `pp=2` on an even number from four.", (), inherited=_NEVER)
    mesh_axes: tuple[str, ...] = _group_setting(
        read.list_of(read.text), "list", "The mesh's axes to measure, by name or position. Unset: all.", (),
        inherited=_NEVER)
    gradsync: dict[str, Any] = _group_setting(
        parallelism.read_gradsync, "dict", "Options of `gradsync`: `strategies`, `ranks`, `ranks_between`, "
        "`communicators`, `bucket_mb`, `density`, `fuse`.")
    communicator: dict[str, Any] = _group_setting(
        read.mapping_of(communicator.OPTIONS), "dict", "NCCL's `cga_cluster_size`, `min_ctas`, `max_ctas`, "
        "`net_name` and `blocking`, for every communicator.", strictness=strict.unchanged)
    # Tuning
    tune: bool = _setting(
        read.flag, "bool", "After the tests, compare the variants, and write no environment file. The `tune` playbook "
        "sets it.", False, inherited=_NEVER)
    variants: dict[str, dict[str, str | None]] = _group_setting(
        _variants, "dict", "For `tune`: the variants by name, each with variables to add to `preflight_env`. "
        "Unset: the profile's variants.", inherited=_NEVER)
    tune_for: str = _group_setting(
        read.text, "str", "For `tune`: the test or payload whose speed decides.", FILLS_THE_RAILS.name,
        inherited=_NEVER)
    # Acceptance
    soak: float = _setting(
        read.duration_s, "raw", "How long to hold every GPU and rail under load after the tests, such as `90s`, "
        "`30m` or `72h`.", 0, inherited=_WHERE_NEEDED, strictness=strict.higher_for(SOAK))
    cabling: str | None = _setting(
        read.text, "str", "The cabling plan: a CSV file on the controller, with `host`, `nic`, `switch` and `port`.",
        inherited=_WHERE_NEEDED, strictness=strict.given, rejudges=True)
    accept: bool = _setting(
        read.flag, "bool", "Write `acceptance.html`, and fail if an acceptance criterion was not measured. The "
        "default level is then `full`, and the default soak `1h`. The `accept` playbook sets it.", False,
        inherited=_NEVER)
    amend: str | None = _setting(
        read.text, "str", "For `accept`: an earlier acceptance, whose report this run of some hosts amends.",
        inherited=_NEVER)
    # The cluster
    port: int = _setting(
        read.whole(0, 65535), "int", "The TCP port of the host that leads the run. With 0, any free port of "
        "`preflight_ports` is used.", 0)
    ports: tuple[int, ...] = _setting(
        _port_range, "raw", f"The TCP ports on which we listen, such as `29400-29499`; at least {_FEWEST_PORTS}. "
        "NCCL and gloo take theirs from the kernel's `ip_local_port_range`. Unset: any.", ())
    # Kubernetes
    pod_template: str | None = _setting(
        read.text, "str", "A YAML file on the controller with the job's Pod, or a workload that holds one.",
        ansible_only=True)
    selector: str | None = _setting(
        read.text, "str", "For the `kubernetes` playbook: a label selector for the nodes. Unset: the template's own, "
        "or else all nodes.", inherited=_NEVER, ansible_only=True)
    namespace: str | None = _setting(
        read.text, "str", "Where our pods go. Unset: the template's, or else kubectl's.", ansible_only=True)
    # Results
    fail: bool = _setting(
        read.flag, "bool", "Whether the role fails the hosts that keep the run from passing. Either way, each has "
        "`preflight_result`.", True, inherited=_NEVER, ansible_only=True)
    keep: int | None = _setting(
        read.whole(1), "int", "How many runs stay in `preflight_report_dir`; older ones are deleted. Unset: all.",
        inherited=_NEVER)
    report_dir: str = _setting(
        read.text, "str", "Where reports go on the controller.", "reports", inherited=_NEVER, rejudges=True)
    min_good: int | None = _setting(
        read.whole(1), "int", "Pass when this many hosts of one group are good, and list them in "
        "`selected_hosts.txt`.", inherited=_NEVER, rejudges=True)
    baseline: str | None = _setting(
        read.text, "str", "An earlier `report.json`, or its folder, to compare this run with; or `auto`, for the "
        "best speeds that lasted for several runs in `preflight_report_dir`.",
        inherited=_WHERE_NEEDED, strictness=strict.given, rejudges=True)
    exports: tuple[str, ...] = _setting(
        read.list_of(read.choice(("png", "pdf"))), "list", "More outputs: `png` (needs matplotlib) and `pdf` (needs "
        "matplotlib and reportlab).", (), inherited=_NEVER, rejudges=True)
    silent: bool = _setting(
        read.flag, "bool", "Print only the verdict line and the report's path.", False, inherited=_NEVER, rejudges=True)
    # Thresholds
    slow_ratio: float = _group_setting(
        read.ratio, "float", "A NIC is slow below this share of its peers' speed.", 0.85,
        strictness=strict.higher, rejudges=True)
    device_ratio: float = _group_setting(
        read.ratio, "float", "A GPU is slow below this share of its peers' speed.", 0.85,
        strictness=strict.higher, rejudges=True)
    collective_ratio: float = _group_setting(
        read.ratio, "float", "A collective is slow below this share of its speed on as many other hosts.", 0.75,
        strictness=strict.higher, rejudges=True)
    baseline_ratio: float = _setting(
        read.ratio, "float", "A NIC, GPU or group has slowed below this share of its speed in the baseline.", 0.85,
        strictness=strict.higher_for("baseline."), rejudges=True)
    drain_share: float = _setting(
        read.share, "float", "`drain`, `recheck` and a gate's `--drain` keep at most this share of the "
        "cluster's nodes out of service.", 0.25, inherited=_NEVER)
    reboot_timeout_s: float = _setting(
        read.number, "float", "How long `repair` waits for a host to come back from its reboot.", 1800,
        inherited=_NEVER, ansible_only=True)
    loss_ratio: float = _group_setting(
        read.ratio, "float", "A NIC is lossy when its share of TCP retransmissions is above this, and is four times "
        "that of the best rail.", 0.005, strictness=strict.lower, rejudges=True)
    rail_warn_ratio: float = _group_setting(
        read.ratio, "float", "A whole rail warns below this share of its port rate or `rail_gbps`.", 0.8, rejudges=True)
    rail_fail_ratio: float = _group_setting(
        read.ratio, "float", "A whole rail fails below this share of its port rate or `rail_gbps`.", 0.5,
        strictness=strict.higher, rejudges=True)
    # Deadlines
    timeout_s: float = _setting(
        read.number, "float", "The whole run, including a venv build. A soak's time is added to it.", 3600)
    probe_timeout_s: float = _setting(
        read.number, "float", "Reading a host's GPUs, NICs and processes.", 20)
    host_timeout_s: float = _setting(
        read.number, "float", "Silence during the measurements, after which a host counts as lost.", 10)
    join_timeout_s: float = _setting(
        read.number, "float", "In a direct launch, waiting for the next host to start.", 60, inherited=_NEVER)
    start_timeout_s: float = _setting(
        read.number, "float", "Importing torch and trying the GPUs; also the start of a pod.", 300)
    device_timeout_s: float = _setting(
        read.number, "float", "Starting a worker and opening its device.", 60, strictness=strict.lower)
    init_timeout_s: float | None = _setting(
        read.number, "float", "Connecting the ranks of a test, which NCCL also does in each first operation. "
        "Unset: 60 on GPUs, 2 without. On GPUs a retry gets twice as long.", strictness=strict.lower)
    transfer_timeout_s: float | None = _setting(
        read.number, "float", "A test's first small and first large message. Unset: the time for connecting on "
        "GPUs, 2 without.", strictness=strict.lower)
    measure_timeout_s: float | None = _setting(
        read.number, "float", "Each block of timed messages. Unset: 30 on GPUs, 4 per MiB without.",
        strictness=strict.lower)
    # fmt: on

    @property
    def leader_ports(self) -> tuple[int, ...]:
        return (self.port,) if self.port else self.ports

    @property
    def whole_timeout_s(self) -> float:
        return self.timeout_s + self.soak

    @property
    def chosen_tests(self) -> tuple[str, ...]:
        return tuple(spec.name for spec in self.specs)

    @cached_property
    def specs(self) -> list[Spec]:
        chosen = self.tests or LEVELS[self.level]
        ours = [spec for spec in SPECS.values() if spec.name in chosen or (self.soak and spec.in_soak)]
        named = [payload for payload in self.payloads_by_name.values() if payload.name in self.tests]
        unless_named = [] if self.level == "inspect" else self.payloads_by_name.values()
        return ours + [payload.spec for payload in named or unless_named]

    @cached_property
    def payloads_by_name(self) -> dict[str, Payload]:
        return {entry["name"]: from_json(Payload, entry) for entry in self.payloads}

    def variants_or(self, candidates: Mapping[str, Json]) -> dict[str, Mapping[str, str | None]]:
        """For tuning: the current settings, and then the user's variants or else the profile's."""
        return {CURRENT: {}, **(self.variants or {name: about["env"] for name, about in candidates.items()})}

    def with_only(self, tests: Collection[str]) -> RunSettings:
        """For a search within a soak."""
        payloads = tuple(entry for entry in self.payloads if entry["name"] in tests)
        return replace(self, level="quick", tests=tuple(tests), payloads=payloads, soak=0)

    def spec(self, test: str) -> Spec:
        return self.payloads_by_name[test].spec if test in self.payloads_by_name else SPECS[test]

    def least_speed(self, spec: Spec) -> float:
        """A payload's `limit`, which holds even where all hosts agree."""
        limit = self.payloads_by_name[spec.name].limit if spec.launch else None
        return spec.figure.value_at(limit) if limit else 0.0

    @cached_property
    def plan(self) -> str:
        """What the hosts of one node group must agree on. Each may have its own commands and variants' values."""
        payloads = [(each.name, each.hosts, each.limit, each.marks) for each in self.payloads_by_name.values()]
        others = [getattr(self, name) for name in PER_GROUP if name not in ("payloads", "variants")]
        return repr((payloads, list(self.variants), others))

    @property
    def needs_torch(self) -> bool:
        return any(not spec.by_perftest for spec in self.specs)

    @property
    def rail_test(self) -> Spec | None:
        """The chosen test that sends over each rail in the way that a job does."""
        return next((spec for spec in self.specs if spec.kind is Kind.RAIL and not spec.by_perftest), None)

    def only_proves_routes(self, spec: Spec) -> bool:
        """The all-to-all of `quick` shows that the rails reach each other. It is too small for its speed to count."""
        return spec.connects_every_pair and self.level != "full" and not self.tests

    def hosts_per_trial(self, spec: Spec, *, alltoall_hosts: int | None = None) -> tuple[int | str, ...]:
        if spec.launch:
            return self.payloads_by_name[spec.name].hosts
        if spec.sets is Sets.PAIRS:
            return (2,)
        if spec.sets is Sets.EVERYONE:
            return ("all",)
        if self.group_sizes:
            return self.group_sizes
        most = self._most_hosts(spec, alltoall_hosts)
        if self.level == "full":
            return (2, 4, most)
        if self.rail_test and spec.rails:
            return (most,)
        return (2, most)  # without the rails' figures, only pairs give it something to be compared with

    def _most_hosts(self, spec: Spec, alltoall_hosts: int | None) -> int | str:
        if not spec.connects_every_pair:
            return "all"
        if not alltoall_hosts:
            return MOST_IN_AN_ALLTOALL
        if self.only_proves_routes(spec):
            return alltoall_hosts
        return max(2, alltoall_hosts // 2)  # large messages keep more receives waiting

    def sizes_bytes(self, spec: Spec, *, gpus: bool) -> tuple[int, ...]:
        return (0,) if spec.launch else _in_bytes(self._sizes_mb(spec, gpus=gpus))

    def tuning_sizes_bytes(self, spec: Spec, *, gpus: bool) -> tuple[int, ...]:
        if spec.sweep and not self.sizes_mb:
            return _in_bytes(spec.sweep.on(gpus=gpus))
        return self.sizes_bytes(spec, gpus=gpus)

    def _sizes_mb(self, spec: Spec, *, gpus: bool) -> tuple[float, ...]:
        if self.has_chosen_sizes(spec):
            return self.sizes_mb if spec.sweep else (max(self.sizes_mb),)
        if spec.sweep and self.level == "full":
            return spec.sweep.on(gpus=gpus)
        if self.only_proves_routes(spec):
            return _TO_PROVE_ROUTES.on(gpus=gpus)
        return spec.sizes.on(gpus=gpus)

    def has_chosen_sizes(self, spec: Spec) -> bool:
        """Those run as they are, and never shrink."""
        return bool(self.sizes_mb) and spec.kind in (Kind.HOP, Kind.SET)

    def phase_timeout_s(self, phase: str, *, gpus: bool, ranks: int, size_bytes: int, retry: bool = False) -> float:
        """A phase's deadline. The defaults are for a pair, and grow with the number of ranks."""
        if not gpus:
            return self._gloo_timeout_s(phase, ranks, size_bytes)
        # A cold start from a shared venv can be slow without any fault, and would be as slow a second time.
        patience = 2 if retry and phase in _CONNECTING else 1
        return patience * self._nccl_timeout_s(phase, ranks)

    def _nccl_timeout_s(self, phase: str, ranks: int) -> float:
        """NCCL connects on first use, so every first message gets as long as connecting does."""
        more_s = 0.05 * max(0, ranks - 2)
        connect_s = self.init_timeout_s or 60 + more_s
        measure_s = self.measure_timeout_s or 30 + more_s
        return {
            "device": self.device_timeout_s,
            "init": connect_s,
            "groups": self.init_timeout_s or 120 + more_s,
            "small message": self.transfer_timeout_s or connect_s,
            "large message": self.transfer_timeout_s or connect_s,
            "first operation": max(connect_s, measure_s),
            "measure": measure_s,
        }[phase]

    def _gloo_timeout_s(self, phase: str, ranks: int, size_bytes: int) -> float:
        more_s = 0.5 * max(0, ranks - 2)
        measure_s = self.measure_timeout_s or 4 * max(2, size_bytes / MIB) + more_s
        return {
            "device": self.device_timeout_s,
            "init": self.init_timeout_s or 2 + more_s,
            "groups": self.init_timeout_s or 6 + more_s,
            "small message": self.transfer_timeout_s or 2 + more_s,
            "large message": self.transfer_timeout_s or 2 + more_s,
            "first operation": measure_s,
            "measure": measure_s,
        }[phase]


# fmt: off
@dataclass(frozen=True)
class Settings(RunSettings):
    """All of one host's: those of the run, and those that may differ from host to host."""

    # What to run
    skip_checks: tuple[str, ...] = _setting(
        read.list_of(_skippable), "list", "Ids of inspection checks to leave out.", (), rejudges=True)
    waivers: tuple[dict[str, Any], ...] = _setting(
        read.file_or_records, "raw", "Findings to accept, each with `check`, `reason` and optionally `host`, "
        "`component` and `expires`: a list, or a YAML file on the controller.", (), rejudges=True)
    rules: tuple[dict[str, Any], ...] = _setting(
        read.file_or_records, "raw", "Your own checks, each with `name`, `when` (JMESPath over the facts), `message` "
        "and optionally `severity` and `remedy`: a list, or a YAML file on the controller.", (),
        strictness=strict.of_rules, rejudges=True)
    allow_busy: bool = _setting(
        read.flag, "bool", "Test a host although a job is running on it.", False)
    unavailable: str | None = _setting(
        read.text, "str", "Why the host is out of service; it is then reported, and not contacted. Our "
        "inventories set it.", inherited=_NEVER, ansible_only=True)
    # The cluster
    group: str | None = _setting(
        read.text, "str", "The host's node group. Unset: hosts are grouped by GPU model, NIC vendor and link layer. "
        "Another NIC model at another rate, or another model of server with fewer GPUs or rails, forms its own group.")
    switch: str | None = _setting(
        read.text, "str", "The host's leaf switch, so that a slow switch is not mistaken for slow hosts. A leaf that "
        "LLDP or route tracing finds has priority.")
    block: str | None = _setting(
        read.text, "str", "The part of the fabric that holds the host, other than its leaf: a Slurm block, or the "
        "leaves below one spine. Rings and `preflight_min_good` keep the hosts of a block together.")
    rails: tuple[str, ...] = _setting(
        read.list_of(read.text), "list", "RDMA devices (`mlx5_0`, `mlx5_0:2`) or interfaces to test, in rail order. "
        "Unset: discovered.", ())
    ranks_per_host: int | None = _setting(
        read.whole(1, 256), "int", "Each host's ranks in a collective. Unset: one per GPU, or 1 without GPUs.",
        strictness=strict.unchanged)
    expect: dict[str, Any] = _setting(
        read.mapping_of(EXPECT), "dict", "What the host should have and reach: "
        f"{', '.join(f'`{key}`' for key in EXPECT)}.", strictness=strict.of_expectations, rejudges=True)
    management_interface: str | None = _setting(
        read.text, "str", "The interface on which hosts find each other. Unset: the one that SSH arrives on, "
        "or else the default route's.")
    # The environment
    profile: str = _setting(
        read.text, "str", "The NCCL settings for the fabric: `auto`, `broadcom`, `ainic`, `mellanox_ib`, "
        "`mellanox_roce`, `efa`, `tcp`, or a YAML file on the controller.", "auto", strictness=strict.unchanged)
    env: dict[str, str | None] = _setting(
        read.environment, "dict", "Environment variables that override the profile. `null` removes one.",
        strictness=strict.of_environment)
    env_dir: str | None = _setting(
        read.text, "str", "Where the environment files go on the host. Unset: the work folder.", inherited=_NEVER)
    # Torch
    python: str | None = _setting(
        read.text, "str", "A Python that has torch, preferably the job's own. Unset: a venv is built.")
    launcher: tuple[str, ...] = _setting(
        read.command, "raw", "A command that runs the tests in the job's container, such as "
        "`apptainer exec --nv job.sif`.", ())
    venv: str | None = _setting(
        read.text, "str", "The venv to build or reuse. Unset: a folder under `~/.cache/gpufleet-preflight`.",
        ansible_only=True)
    requirements: tuple[str, ...] = _setting(
        read.list_of(read.text, separator=r",(?!\s*[<>=!~])(?![^\[]*\])"), "raw", "What to install instead of the "
        "torch build that fits the GPUs: pip requirements, or a `.txt` file on the controller.", (), ansible_only=True)
    index_url: str | None = _setting(
        read.text, "str", "The package index to install from.", ansible_only=True)
    wheel_dir: str | None = _setting(
        read.text, "str", "A folder of wheels on the host to install from, with no network.", ansible_only=True)
    # Results
    work_dir: str | None = _setting(
        read.text, "str", "The private work folder on the host. Unset: `/tmp/gpufleet-preflight-UID`.")
    # fmt: on

    @property
    def needs_venv(self) -> bool:
        return self.needs_torch and not self.python and not self.launcher


FIELDS = {item.name: item for item in fields(Settings)}
PER_GROUP = tuple(name for name, item in FIELDS.items() if item.metadata["by_group"])
PER_HOST = FIELDS.keys() - {item.name for item in fields(RunSettings)}


def run_settings(shared: Mapping[str, Any]) -> RunSettings:
    return from_json(RunSettings, shared)


def whole_settings(shared: Mapping[str, Any], own: Mapping[str, Any]) -> Settings:
    """From the values given for the run and for the host. There is no other way to a host's settings."""
    return _whole_settings(json.dumps({**shared, **own}))


@lru_cache(maxsize=1024)  # most hosts have the same
def _whole_settings(values: str) -> Settings:
    return from_json(Settings, json.loads(values))


def split_settings(values: Mapping[str, Any]) -> tuple[Json, Json]:
    """The values of the whole run, and those of one host."""
    shared = {name: value for name, value in values.items() if name not in PER_HOST}
    own = {name: value for name, value in values.items() if name in PER_HOST}
    return shared, own
