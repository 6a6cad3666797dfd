"""What is read off a host. `None` means unknown, never zero."""

from __future__ import annotations

from typing import Any, TypedDict


class PcieLink(TypedDict):
    """The narrowest link between a device and its CPU."""

    at: str
    speed_gts: float
    width: int


class _LaterOfGpu(TypedDict, total=False):
    pcie_own_width: int | None  # of the link that ends at the GPU


class Gpu(_LaterOfGpu):
    pci: str
    pci_path: list[str]
    pcie_width: int | None  # of the narrowest link on that path; an idle GPU lowers its speed, but not its width
    pcie_max_width: int | None
    vendor: str
    device_id: str | None
    model: str | None
    driver: str | None


class GpuProcess(TypedDict):
    pid: int
    program: str
    computes: bool


class GpuHealth(TypedDict, total=False):
    """What a GPU's driver says of it. What it does not say is absent."""

    pci: str
    serial: str
    firmware: str
    uncorrected_errors: int  # since its last reset
    remap_pending: bool
    remap_failed: bool
    deferred_errors: int  # uncorrectable, and found before any program read them
    repairs_pending: list[str]  # the spare parts that a reset would put to use
    beyond_repair: list[str]  # the signs on which the vendor takes it back
    banks_without_spares: int
    failed_readings: list[str]  # the fields that hold an error in place of a value
    recovery: str  # what the driver asks for
    throttled: list[str]
    links: int  # the NVLinks that are up, or the GPUs that it reaches by xGMI
    fabric: str
    fabric_faults: list[str]
    fabric_warnings: list[str]
    fabric_cluster: str  # the UUID of an NVLink domain that spans hosts; zeros where there is none
    fabric_clique: str  # GPUs reach each other by NVLink only within one
    partition: str  # only where it is split
    users: list[str]
    processes: list[GpuProcess]  # those users, and display servers
    memory_used_bytes: int  # only where nothing but processes can use it
    peers_reached: int  # the other GPUs whose memory it can use over NVLink


class _Recovery(TypedDict, total=False):
    recovered: bool  # a later line says that its faults are over


class Incident(_Recovery):
    """All that the kernel log says about one device."""

    device: str
    source: str  # gpu, nvswitch, nic, pcie, cpu or ram
    kind: str  # the worst of: fault, stuck, warning, application, passing
    events: list[str]
    lines: int
    age_s: float  # of the last line of that kind
    excerpt: str


class Route(TypedDict):
    interface: str
    network: str
    metric: int


class Gid(TypedDict):
    index: int
    gid: str
    type: str | None
    netdev: str | None


class RdmaPort(TypedDict):
    device: str
    port: int
    vendor: str | None
    vendor_id: str | None
    device_id: str | None
    driver: str | None
    driver_version: str | None
    firmware: str | None
    pci: str | None
    pci_path: list[str]
    state: str | None
    phys_state: str | None
    rate_gbps: float | None
    link_layer: str | None
    netdev: str | None
    gids: list[Gid]
    verbs_device: str | None
    guid: str | None
    pcie: PcieLink | None
    manages_switch: bool  # an NVSwitch's management function, which poses as a NIC
    counters: dict[str, int] | None  # error counters; None where the device refuses to be read


class Interface(TypedDict):
    name: str
    index: int | None
    up: bool
    state: str | None
    mtu: int | None
    rate_gbps: float | None
    addresses: list[str]
    carrier_changes: int | None
    pci: str | None
    pci_path: list[str]


class Management(TypedDict):
    interface: str
    address: str


class _LaterOfNotRun(TypedDict, total=False):
    tool_failed: bool  # its tool ran, and reported a failure


class NotRun(_LaterOfNotRun):
    probe: str
    reason: str
    hung: bool


class Limits(TypedDict):
    """Each is a number, or `unlimited`."""

    memlock_bytes: int | str
    open_files: int | str


class Versions(TypedDict, total=False):
    kernel: str
    machine: str
    python: str
    nvidia_driver: str | None
    amdgpu_driver: str | None
    rocm: str | None
    torch_rocm: str | None


class System(TypedDict, total=False):
    instance: str | None  # the same for all sessions that share one boot of a kernel and one network stack
    cpus: int
    serial: str | None
    product: str | None
    free_bytes: dict[str, int]  # by folder
    hostname_address: str | None
    firewall: str | None
    numa_balancing: int | None
    time_s: float  # until it reaches the controller, which puts `clock_offset_s` in its place
    clock_offset_s: float
    uptime_s: float | None
    pod: bool  # only in one
    # Only on a host with GPUs:
    gpus_withheld: bool
    gpu_tool: bool  # whether the vendor's tool is installed
    virtual: bool
    iommu: str | None
    peer_memory: bool
    dma_buf: bool
    nvswitches: int
    fabric_manager: bool | None
    imex_channel: bool  # whether this user can open one


class NcclSettings(TypedDict):
    source: str
    env: dict[str, str]


class Qos(TypedDict, total=False):
    """How a RoCE port sorts its traffic into priorities."""

    pfc: list[int]  # the lossless priorities
    trust: str  # dscp or pcp
    priorities: str  # a digit for each of the 64 DSCPs, or - where it has no entry
    strict: list[int]  # the priorities that go first
    ecn: bool  # whether DCQCN is on
    forced_class: int  # the traffic class that the driver puts in place of a program's


class Optics(TypedDict, total=False):
    vendor: str
    part: str
    serial: str
    rx_mw: list[float]  # by lane
    tx_mw: list[float]
    limits_mw: dict[str, float]  # the module's own, such as `rx low alarm`


class Wire(TypedDict, total=False):
    """The physical side of an Ethernet port."""

    counters: dict[str, int]
    fec: str
    optics: Optics


class Neighbour(TypedDict):
    """The other end of a NIC's cable."""

    switch: str
    port: str


class _MountDetails(TypedDict, total=False):
    state: str  # answers, hung, broken, hidden (by a dead mount above it), or absent (but in /etc/fstab)
    error: str  # of a broken one
    automatic: bool  # it is mounted on use, and dropped when idle
    read_only: str  # only of a disk: forced (by the kernel), against fstab, unexplained, or by design


class Mount(_MountDetails):
    mount_point: str
    mount_source: str
    type: str
    kind: str  # network, disk or automounter


class Disk(TypedDict):
    """An NVMe drive."""

    device: str
    model: str | None
    serial: str | None
    state: str | None
    critical_warning: int | None  # the bits of its SMART log


class StuckProcess(TypedDict):
    pid: int
    program: str
    waits_in: str | None  # a function of the kernel
    killed: bool


class HeldGpu(TypedDict):
    pci: str | None  # None where the driver does not say which
    pid: int | None
    program: str | None
    why: str  # gone, dying, job ended, or no process


class Capacity(TypedDict, total=False):
    memory_bytes: int | None
    cores: int | None
    cpu_model: str | None
    uncorrected_errors: dict[str, int] | None  # of main memory since the boot, by DIMM
    retired_bytes: int | None


class Complaint(TypedDict):
    """Lines of a driver that we do not list, and that differ only in their numbers."""

    wording: str  # a checksum
    devices: list[str]  # PCI addresses, or `gpus`
    lines: int
    age_s: float
    excerpt: str


class _LaterFacts(TypedDict, total=False):
    """Those that the reports of earlier releases lack."""

    qos: dict[str, Qos]  # by device:port
    wires: dict[str, Wire]  # by interface
    neighbours: dict[str, Neighbour]  # by interface, or on InfiniBand by device:port
    source_routes: list[Route]  # of the tables that an interface's own address selects
    mounts: list[Mount] | None
    disks: list[Disk]
    stuck_processes: list[StuckProcess] | None
    held_gpus: list[HeldGpu]
    capacity: Capacity
    pkeys: dict[str, list[str]]  # by device:port, the table up to its last key
    driver_complaints: list[Complaint] | None


class Facts(_LaterFacts):
    hostname: str
    gpus: list[Gpu]
    rdma: list[RdmaPort]
    interfaces: list[Interface]
    management: Management | None
    limits: Limits
    versions: Versions
    busy: list[str]
    gpu_health: list[GpuHealth] | None
    verbs: list[str] | None  # the devices that the verbs library finds
    counter_growth: dict[str, dict[str, int]]  # by device:port, within a second
    acs: list[str] | None  # bridges above the GPUs and NICs that redirect traffic
    kernel_log: list[Incident] | None
    traffic_classes: dict[str, int] | None  # `data` and `control`, from the NICs' lossless settings
    routes: list[Route]
    system: System
    libraries: dict[str, Any]  # `rdma_core`, `perftest`, and what each NIC vendor names
    nccl_settings: list[NcclSettings]  # strongest first
    not_run: list[NotRun]


class Torch(TypedDict, total=False):
    version: str
    cuda: str | None
    hip: str | None
    rocm: str | None
    backends: list[str]
    nccl: str | None  # the one that it loads
    python: str
    backend: str  # the one in use
    gpus: list[str]  # their PCI addresses, in the order of torch's device numbers


class NcclWarning(TypedDict):
    meaning: str
    nic: str | None
    peer: str | None  # its name, or its bootstrap address
    line: str


class NcclLog(TypedDict, total=False):
    networks: list[str]
    nics: list[str]
    channels: int
    gpudirect_channels: int
    warnings: list[NcclWarning]
    rail_channels: int | None
    sockets_reason: str | None  # the line that says why NCCL found no RDMA NIC
    mnnvl_on: int  # communicators of several hosts that used NVLink between hosts, once for each rank here
    mnnvl_off: int  # those that did not, although nobody had turned it off
    domain_fallbacks: int  # test runs within one NVLink domain that used the NICs, once for each rank here


class LinkDrops(TypedDict):
    count: int  # since the inspection
    times_s: list[float | None]  # of the first few, by the host's clock; None before its runner started


class Afterwards(TypedDict, total=False):
    """What a host reads once the traffic has ended."""

    counters: dict[str, dict[str, int] | None]  # by device:port
    kernel_log: list[Incident]
    not_run: list[NotRun]
    nccl: NcclLog
    failed_trials: int
    link_drops: dict[str, LinkDrops]  # by interface
    wire_counters: dict[str, dict[str, int]]  # by interface
