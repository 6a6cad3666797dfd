"""Every check id: how serious it is, what it does to the hosts it names, and what to do about it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from .records import Finding
from .text import natural


@dataclass(frozen=True)
class Check:
    severity: str
    verdict: str | None  # for the hosts that it names
    meaning: str
    remedy: str
    shared: bool = False  # about a link, switch, rail or setting rather than one host
    skippable: bool = False


# fmt: off
CHECKS = {
    # Reaching a host and setting it up
    "host.unreachable": Check(
        "fail", "unreachable", "Ansible cannot connect, or a step on the host never returns.",
        "Check that the host is up and that you can log in to it with SSH."),
    "host.lost": Check(
        "fail", "unreachable", "The host stopped answering during the measurements.",
        "Check its power, its console and its management link, then test it again."),
    "host.busy": Check(
        "warn", "untested", "Somebody's job or another preflight run is using the host.",
        "Test it when it is idle, or set preflight_allow_busy=true if this use is harmless."),
    "setup.inspect": Check(
        "fail", "untested", "The host could not be inspected.",
        "The host needs Linux and Python 3.9 or later; see ansible_python_interpreter."),
    "setup.profile": Check(
        "fail", "untested", "The profile could not be rendered or written.",
        "Correct preflight_profile, preflight_rails or preflight_env_dir for this host."),
    "setup.venv": Check(
        "fail", "untested", "The venv could not be built, or cannot import torch.",
        "Mend the cause above, or set preflight_python to an interpreter that has torch."),
    "setup.python": Check(
        "fail", "untested", "The interpreter does not start, or lacks a torch that fits the GPUs.",
        "Point preflight_python at an interpreter whose torch fits this host, or unset it to have a venv built."),
    "setup.launch": Check(
        "fail", "untested", "The runner could not be started.",
        "Mend the cause above, and test again."),
    "setup.network": Check(
        "fail", "untested", "Runners cannot reach each other over the management network.",
        "Allow TCP between the hosts, or set preflight_management_interface to a network that they share."),
    "setup.rails": Check(
        "fail", "untested", "A rail exists on no host, or cannot carry the test's traffic.",
        "Set preflight_rails to NICs that these hosts have and that can carry traffic.", shared=True),
    # Inspection
    "probe.hung": Check(
        "fail", "suspect", "Reading the GPUs or NICs never returned.",
        "Look for driver errors in the kernel log; a reboot usually clears a stuck driver."),
    "expect.gpus": Check(
        "fail", "bad", "The number of GPUs is not `preflight_expect.gpus`, or is below the group's.",
        "Look for the GPU in lspci and the kernel log. Power-cycle the host; reseat the GPU if it stays away.",
        skippable=True),
    "expect.gpu_model": Check(
        "fail", "bad", "A GPU's model does not contain `preflight_expect.gpu_model`.",
        "Move the host to the right inventory group, or correct preflight_expect.", skippable=True),
    "expect.rails": Check(
        "fail", "bad", "The number of working rails is below `preflight_expect.rails`.",
        "Look for the NIC in lspci and the kernel log, and check its driver and cable.", skippable=True),
    "expect.rail_gbps": Check(
        "fail", "bad", "A port's rate is below `preflight_expect.rail_gbps`.",
        "Check the cable, the transceiver and the speed set on the switch port.", skippable=True),
    "rail.missing": Check(
        "fail", "bad", "A rail's NIC is absent from this host.",
        "Look for the NIC in lspci and the kernel log, and check that its driver is loaded.", skippable=True),
    "rail.down": Check(
        "fail", "bad", "A rail's port is not up, or an interface has no address.",
        "Check the cable, the switch port and the interface's configuration.", skippable=True),
    "rail.uneven": Check(
        "warn", None, "A few hosts have more working ports than their group; the extra ones are not tested.",
        "If these ports are rails, name them in preflight_rails so that the other hosts are held to them.",
        shared=True, skippable=True),
    "host.memlock": Check(
        "warn", None, "Locked memory is limited on a host with RDMA rails.",
        "Set memlock to unlimited for this user, in limits.conf and in the job launcher's service.", skippable=True),
    "rdma.verbs": Check(
        "warn", None, "An RDMA rail has no verbs device under `/dev/infiniband`.",
        "Load ib_uverbs, and pass /dev/infiniband into the container if there is one.", skippable=True),
    # Measurements
    "gpu.unusable": Check(
        "fail", "bad", "A fitting torch cannot use a GPU that is on the PCI bus.",
        "Check the driver with nvidia-smi or amd-smi, and the kernel log. Reset the GPU or reboot."),
    "rail.slow": Check(
        "fail", "bad", "A NIC is slow with two partners that are fast with others.",
        "Reseat or replace the cable and transceiver, check the switch port, then test this host again."),
    "rail.dead": Check(
        "fail", "bad", "A NIC passes no traffic with two partners that do with others.",
        "Check the switch port (VLAN, ACL, errors), the NIC's address and the cable, then test this host again."),
    "rail.lossy": Check(
        "fail", "bad", "A NIC loses packets with two partners that do not with others.",
        "Look for CRC errors and drops on the NIC and its switch port. Clean or replace the cable and transceiver."),
    "rail.mtu": Check(
        "fail", "bad", "A NIC passes small messages but not large ones.",
        "Set the same MTU on this NIC, its switch port and its peers."),
    "rail.misrouted": Check(
        "fail", "suspect", "Traffic meant for a NIC left by another one, so the NIC is unproven.",
        "Give each rail its own subnet, or add source-based routes.", shared=True),
    "rail.failed": Check(
        "fail", "suspect", "A whole rail is down, dead or far below its rate.",
        "Check this rail's switches and their configuration before any host.", shared=True),
    "rail.below_rate": Check(
        "warn", None, "A whole rail is somewhat below its rate.",
        "Check this rail's switches, MTU and congestion settings.", shared=True),
    "rail.retransmits": Check(
        "warn", None, "Even the best pairs of every rail lose packets.",
        "Check the switches' buffers and rate limits. Where some loss is normal, raise preflight_loss_ratio.",
        shared=True),
    "rail.unresolved": Check(
        "fail", "suspect", "Transfers fail, and too few healthy partners remain to say whose fault it is.",
        "Test these hosts again together with two hosts that are known to be good.", shared=True),
    "rail.path": Check(
        "fail", "suspect", "The path between healthy NICs is broken or slow.",
        "Check the switches, uplinks and routes between these hosts.", shared=True),
    "switch.failed": Check(
        "fail", "suspect", "Traffic through one switch is slow or lost.",
        "Check this switch's uplinks and error counters before any host.", shared=True),
    "worker.failed": Check(
        "fail", "bad", "Workers crash, or cannot open their device, whenever this host takes part.",
        "Read the worker logs in this host's work folder, and its kernel log for GPU errors and out-of-memory kills."),
    "collective.host": Check(
        "fail", "bad", "A collective is slow or fails on one host, or whenever that host takes part.",
        "Check this host's GPUs, their links, its CPU load and its NCCL settings, then test it again."),
    "collective.group": Check(
        "fail", "suspect", "A collective is slow or fails on a set of hosts, and on no smaller set.",
        "Check the switches and routes between these hosts, and the NCCL settings.", shared=True),
    "values.wrong": Check(
        "fail", "bad", "Data arrives or adds up wrong whenever this host takes part.",
        "Take the host out of service: it corrupts data. Run the vendor's GPU, NIC and memory diagnostics."),
    "values.unexplained": Check(
        "fail", "suspect", "Data arrived wrong, and the fault could not be isolated.",
        "Do not train on these hosts yet. Run preflight_level=full and the vendor's diagnostics.", shared=True),
    "trial.transient": Check(
        "warn", None, "A trial was slow or failed once, and passed when repeated.",
        "Nothing, unless it recurs on the same hosts.", shared=True),
    "host.implicated": Check(
        "info", None, "A top-level finding is the reason for this host's verdict.",
        "See the top-level finding."),
    "run.incomplete": Check(
        "warn", "untested", "A requested test has no result for the host.",
        "Mend what stopped the run, and test again."),
}
# fmt: on


def finding(check: str, hosts: str | Iterable[str], message: str, component: str | None = None) -> Finding:
    names = (hosts,) if isinstance(hosts, str) else tuple(sorted(set(hosts), key=natural))
    return Finding(check, CHECKS[check].severity, names, component, message, CHECKS[check].remedy)
