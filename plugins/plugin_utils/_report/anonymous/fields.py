"""Which text of a report its copy may keep. Text in a field that is not listed here is withheld.

A field is a path of keys, in which `*` stands for any one key and lists do not count. Where a path ends in `*`, those
keys are kept too. Messages, criteria and the like are not listed, because the judge makes them anew for the copy.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum


class Holds(Enum):
    UNKNOWN = "withheld, unless it is a word of our own code or is kept in another field"
    READING = "a name or a reading of the hardware or the software, which is kept"
    LOG = "a line of the kernel, NCCL or ours, which is kept without whatever it quotes of the user's"
    VARIABLES = "an environment: its names are kept, and the values of the variables that we know"
    PATH = "a path, perhaps on a server: each part is withheld by itself, so that one path stays within another"
    COMMAND = "always withheld"
    GROUP = "a node group's name, which is withheld where the user chose it"


def _under(parents: str, names: str) -> list[str]:
    return [f"{parent}.{name}" for parent in parents.split() for name in names.split()]


_SETTINGS = "run.settings hosts.*.settings"
_MEASUREMENTS = "measurements soak.*.episodes.measurements"
_KERNEL_LOGS = "hosts.*.facts.kernel_log hosts.*.after.kernel_log"
_PROBES = "hosts.*.facts.not_run hosts.*.after.not_run"
_PROFILE = "hosts.*.recorded.profile"
_STARTUP = "hosts.*.recorded.startup"

_PATHS = {
    Holds.READING: [
        "hosts.*",
        *_under("findings hosts.*.findings", "check"),
        *_under("run", "id started rejudged_from"),
        *_under("baseline", "id started changes.what changes.hosts"),
        *_under(_SETTINGS, "rails switch management_interface skip_checks mesh mesh_axes variants.* payloads.unit"),
        *_under(_SETTINGS, "block"),
        *_under(_SETTINGS, "expect.gpu_model expect.versions.* communicator.net_name"),
        *_under(_SETTINGS, "waivers.check waivers.component waivers.expires"),
        *_under(_MEASUREMENTS, "rail component variant detail environment settings_read unit figures.*"),
        *_under("hosts.*.facts", "hostname versions.* verbs acs libraries.* counter_growth.* counter_growth.*.*"),
        *_under("hosts.*.facts", "nccl_settings.source management.interface management.address"),
        *_under("hosts.*.facts.gpus", "pci pci_path vendor device_id model driver"),
        *_under("hosts.*.facts.gpu_health", "pci serial firmware repairs_pending beyond_repair failed_readings"),
        *_under("hosts.*.facts.gpu_health", "recovery throttled partition fabric fabric_faults fabric_warnings"),
        *_under("hosts.*.facts.gpu_health", "fabric_clique fabric_cluster"),
        *_under("hosts.*.facts.rdma", "device vendor vendor_id device_id driver driver_version firmware pci pci_path"),
        *_under("hosts.*.facts.rdma", "state phys_state link_layer netdev verbs_device guid pcie.at counters.*"),
        *_under("hosts.*.facts.rdma.gids", "gid type netdev"),
        *_under("hosts.*.facts.interfaces", "name state addresses pci pci_path"),
        *_under("hosts.*.facts.routes hosts.*.facts.source_routes", "interface network"),
        *_under("hosts.*.facts.system", "serial product hostname_address firewall iommu"),
        *_under(
            "hosts.*.facts", "qos.* qos.*.trust qos.*.priorities neighbours.* neighbours.*.switch neighbours.*.port"
        ),
        *_under("hosts.*.facts.wires.*", "counters.* fec optics.vendor optics.part optics.serial optics.limits_mw.*"),
        *_under("hosts.*.facts", "mounts.type disks.device disks.model disks.serial disks.state pkeys.*"),
        *_under("hosts.*.facts", "stuck_processes.waits_in capacity.cpu_model capacity.uncorrected_errors.*"),
        *_under("hosts.*.facts", "driver_complaints.wording driver_complaints.devices"),
        *_under(_KERNEL_LOGS, "device events"),
        *_under(_PROBES, "probe"),
        *_under("hosts.*.after", "counters.* counters.*.* wire_counters.*.* nccl.networks nccl.nics"),
        *_under("hosts.*.after.nccl.warnings", "meaning nic peer"),
        *_under("hosts.*.rails", "label name"),
        *_under(f"hosts.*.torch {_STARTUP}.torch", "version cuda hip rocm backends nccl backend gpus"),
        *_under(_STARTUP, "unseen_devices gpus_on_bus gpus_seen"),
        *_under(_STARTUP, "routes.* routes.*.address routes.*.network routes.*.switch routes.*.missing_addresses"),
        *_under(_PROFILE, "plugin transport unset prepend variants.*"),
        *_under("hosts.*.recorded", "cabling.nic cabling.switch cabling.port problems.check"),
    ],
    Holds.LOG: [
        "output_errors",
        "run.stopped",
        "soak.*.hosts.*.events.text",
        *_under("baseline.changes", "before now"),
        *_under(_SETTINGS, "rules.when"),
        *_under(_MEASUREMENTS, "error"),
        *_under(_KERNEL_LOGS, "excerpt"),
        *_under("hosts.*.facts", "driver_complaints.excerpt mounts.error"),
        *_under(_PROBES, "reason"),
        *_under(_STARTUP, "crash import_error unreached gpu_errors.*"),
        *_under(_PROFILE, "alltoall.reason variants.*.reason"),
        *_under("hosts.*", "after.nccl.warnings.line after.nccl.sockets_reason"),
        *_under("hosts.*", "recorded.problems.message recorded.problems.remedy"),
    ],
    Holds.VARIABLES: [
        *_under(_SETTINGS, "env variants.*"),
        *_under("hosts.*", "env rails.overlay facts.nccl_settings.env"),
        *_under(_PROFILE, "variants.*.env"),
        *_under(_STARTUP, "masks"),
    ],
    Holds.PATH: _under("hosts.*.facts.mounts", "mount_point mount_source"),
    Holds.COMMAND: _under(_SETTINGS, "payloads.run launcher"),
    Holds.GROUP: [*_under(f"{_SETTINGS} {_MEASUREMENTS} hosts.*", "group"), "run.groups_left_out", "soak.*"],
}


@dataclass
class Field:
    """One key of a report, with those below it."""

    holds: Holds = Holds.UNKNOWN
    key_holds: Holds = Holds.UNKNOWN
    below: dict[str, Field] = field(default_factory=dict)

    def child(self, key: str) -> Field:
        return self.below.get(key) or self.below.get("*") or _UNLISTED


_UNLISTED = Field()


def _tree() -> Field:
    root = Field()
    for holds, paths in _PATHS.items():
        for path in paths:
            node = root
            for key in path.split("."):
                node = node.below.setdefault(key, Field(key_holds=Holds.UNKNOWN if key == "*" else Holds.READING))
            node.holds = holds
            if path.endswith("*"):
                node.key_holds = Holds.GROUP if holds is Holds.GROUP else Holds.READING
    return root


REPORT = _tree()
