"""The results of our own tests."""

from __future__ import annotations

from .check import Check, Trait, network, shared, warn

# fmt: off
CHECKS = {
    "gpu.unusable": Check(
        "fail", "bad", "A GPU is on the PCI bus, but the right build of torch cannot use it.",
        "Check the driver with nvidia-smi or amd-smi, and the kernel log. Reset the GPU or reboot.", reboot=True,
        traits=Trait.COMPARES | Trait.NEEDS_NO_PEER),
    "gpu.slow": Check(
        "fail", "bad", "A GPU computes or copies more slowly than its peers in three tests.",
        "Check its clocks, power limit and temperature under load, and for copies from the host its PCIe link.",
        on_all_hosts="Check the power limit, the clocks and the PCIe link of this slot, and what else uses it."),
    "gpu.group": Check(
        "fail", "suspect", "A device test fails on every host, or all GPUs multiply at under 40% of the model's rate.",
        "Check the power limits, clocks and the torch build before any hardware.", shared=True),
    "gpu.below_model": Check(
        "warn", None, "All GPUs are under 60% of what their model reaches.",
        "Check the power limits, clocks and the torch build.", shared=True),
    "rail.slow": Check(
        "fail", "bad", "A NIC is slow with at least two known-good peers.",
        "Reseat or replace the cable and transceiver, check the switch port, then test this host again.",
        traits=Trait.COMPARES),
    "rail.weak": Check(
        "warn", None, "A NIC passes, but is at least 6% slower than its peers with two partners.",
        "Watch it. Check its cable, its PCIe link and its switch port's error counters when the host is next idle."),
    "rail.dead": Check(
        "fail", "bad", "A NIC carries no traffic with at least two known-good peers.",
        "Check the switch port (VLAN, ACL, errors), the NIC's address and the cable, then test this host again.",
        traits=Trait.COMPARES),
    "nccl.failed": Check(
        "fail", "bad", "On one host NCCL cannot start on a rail, for a reason that lies in the host and not the link.",
        "Act on NCCL's reason above. Its whole log is in this host's work folder.", traits=Trait.COMPARES),
    "rail.lossy": Check(
        "fail", "bad", "A NIC has far more TCP retransmissions than the others, with two known-good peers.",
        "Look for CRC errors and drops on the NIC and its switch port. Clean or replace the cable and transceiver.",
        traits=Trait.COMPARES),
    "rail.mtu": Check(
        "fail", "bad", "A NIC passes small messages but not large ones.",
        "Set the same MTU on this NIC, its switch port and its peers.", traits=Trait.COMPARES),
    "rail.misrouted": Check(
        "fail", "suspect", "Traffic meant for a NIC left by another one, so the NIC was not tested.",
        "Give each rail its own subnet, or add source-based routes.", shared=True),
    "rail.failed": network(
        "fail", "suspect",
        "A whole rail is down, dead, slower than the others or far below its rate, or its links drop together.",
        "Check this rail's switches and their configuration before any host."),
    "rail.below_rate": network(
        "warn", None, "A whole rail is somewhat below its port rate, or only a send between two GPUs is below it.",
        "Check this rail's switches, MTU and congestion settings."),
    "rail.oversubscribed": network(
        "info", None, "The uplinks are full when all hosts cross them at once. Each pair is fast by itself.",
        "Unless the fabric is oversubscribed by design, look for uplinks that are down."),
    "rail.collisions": network(
        "info", None, "Some pairs slow down when all send at once, as flows that collide under ECMP do.",
        "If jobs are too slow, use more queue pairs for each connection, or adaptive routing."),
    "rail.congested": network(
        "warn", None, "When all pairs send at once, a part of a rail slows down far more than the rest of the fabric.",
        "Look for uplinks that are down at the leaves of these pairs. With preflight_switch, the leaf is named."),
    "rail.noisy": Check(
        "warn", None, "Healthy measurements vary by more than 4%, so only a clearly slow NIC can be identified.",
        "Look for other jobs' traffic on the switches, and for load on the hosts.", shared=True),
    "rail.retransmits": network(
        "warn", None, "Even the best pairs of every rail lose packets.",
        "Check the switches' buffers and rate limits. Where some loss is normal, raise preflight_loss_ratio."),
    "rail.unresolved": Check(
        "fail", "suspect", "Transfers fail, and the tests cannot tell which end or uplink is faulty.",
        "Test these hosts again together with two hosts that are known to be good.", shared=True),
    "rail.path": network(
        "fail", "suspect", "The path between healthy NICs is broken or slow.",
        "Check the switches, uplinks and routes between these hosts."),
    "switch.failed": network(
        "fail", "suspect", "Traffic through one switch is slow or lost, or its links drop together.",
        "Check this switch's uplinks and error counters before any host."),
    "switch.spines": Check(
        "warn", None, "On a routed rail, a leaf reaches fewer spines than the other leaves.",
        "Ask the network's owner to check this leaf's uplinks and their routing sessions.", shared=True,
        skippable=True, for_network_owner=True),
    "switch.narrow": Check(
        "fail", "suspect", "When all hosts send at once, a leaf's uplinks carry far less than those of other leaves.",
        "Look for uplinks of this leaf that are down or slow. If it is built so, add switch.narrow to "
        "preflight_skip_checks for its hosts.", shared=True, skippable=True, for_network_owner=True),
    "switch.paths": network(
        "fail", "suspect", "Some connections through a leaf are slow or lost even alone, and others are not.",
        "Under ECMP, one bad uplink does this. Check the error counters and rates of this leaf's uplinks."),
    "worker.failed": Check(
        "fail", "bad", "Workers crash, or cannot open their device, whenever this host takes part.",
        "Read the worker logs in this host's work folder, and its kernel log for GPU errors and out-of-memory kills.",
        traits=Trait.COMPARES),
    "collective.host": Check(
        "fail", "bad", "A collective is slow or fails on one host, or whenever that host takes part.",
        "Check this host's GPUs, their links, its CPU load and its NCCL settings, then test it again.",
        traits=Trait.COMPARES),
    "collective.group": Check(
        "fail", "suspect", "A collective is slow or fails on a set of hosts, and on no smaller set.",
        "Check the switches and routes between these hosts, and the NCCL settings.", shared=True),
    "collective.rack": Check(
        "fail", "suspect", "Within an NVLink rack, a collective is slow or fails between any two hosts.",
        "Check IMEX, the NVLink switches and NCCL_MNNVL_ENABLE before any host.", shared=True),
    "collective.within_hosts": Check(
        "warn", None, "On every host, an all-reduce between its own GPUs is far slower than its rails.",
        "Expected where GPUs share only PCIe. With NVLink or xGMI, check NCCL_P2P_DISABLE, ACS and the fabric manager.",
        shared=True),
    "collective.below_rails": Check(
        "warn", None, "An all-reduce of more than 8 hosts reaches under 45% of its rails, but smaller sets pass.",
        "Compare it with the vendor's result for so many hosts, and check the spines and the NCCL settings. To "
        "require a speed, set allreduce_gb_per_s in preflight_expect.", shared=True),
    "collective.uplinks": network(
        "warn", None, "The uplinks limit the speed of an all-reduce of many hosts.",
        "Order the job's ranks by leaf switch, or keep a job within one leaf."),
    "tuning.failed": Check(
        "fail", None, "Tuning did not finish, or could not measure the current settings.",
        "Correct the cause, and tune again.", shared=True),
    "soak.slow": Check(
        "fail", "bad", "Under load, a GPU is slower than its peers, or than at the start, for three cycles in a row.",
        "Check its cooling, clocks and power supply, then soak this host again.", traits=Trait.COMPARES),
    "soak.throttled": Check(
        "fail", "bad", "Under load, a GPU is slowed by heat or the power brake, or nears its shutdown temperature.",
        "Check the fans or the coolant, the heat sink and the power supplies, then soak this host again.",
        traits=Trait.COMPARES),
    "soak.failed": Check(
        "fail", "bad", "The load on a GPU crashed or hung.",
        "Read the kernel log and the worker logs in this host's work folder, and run the vendor's diagnostics.",
        traits=Trait.COMPARES),
    "soak.hot": warn(
        "Under load, a GPU is at least 15 °C hotter than its peers.", "Check the air flow and the heat sink."),
    "soak.errors": warn(
        "Under load, a GPU counts corrected memory errors or PCIe replays.",
        "Soak this host again. If they come back, reseat the GPU, or ask the vendor about its memory."),
    "soak.unsteady": Check(
        "fail", "suspect", "A NIC has far more transient slowdowns under load than its peers, but passes alone.",
        "Check its transceiver's temperature, its switch port's counters and its leaf's uplinks, then soak it again."),
    "soak.dips": Check(
        "warn", None, "Parts had transient slowdowns, of one or two cycles of the soak.",
        "No action is needed unless the plots show a pattern.", shared=True),
    "soak.group": Check(
        "fail", "suspect", "In the soak, every host shows the same fault, or all slow down together.",
        "Check the room's cooling and power, the switches and the torch build before any host.", shared=True),
    "values.wrong": Check(
        "fail", "bad", "Transferred or reduced data is wrong whenever this host takes part.",
        "Take the host out of service: it corrupts data. Run the vendor's GPU, NIC and memory diagnostics.",
        traits=Trait.COMPARES),
    "values.unexplained": Check(
        "fail", "suspect", "Data arrived wrong, and the fault could not be isolated.",
        "Do not train on these hosts yet. Run preflight_level=full and the vendor's diagnostics.", shared=True),
    "baseline.group": shared(
        "fail", "suspect", "A whole rail, or all GPUs, have slowed evenly since the baseline.",
        "Look at what changed since then, and at the switches. If this speed is the new normal, take a new baseline."),
    "baseline.part": warn(
        "A NIC or GPU has slowed since the baseline.", "Watch it, and check its cable or cooling if it slows further."),
    "baseline.collective": shared(
        "warn", None, "A collective has slowed since the baseline.",
        "Look at what changed since then, and for other jobs' traffic on the switches."),
    "baseline.unlike": shared(
        "warn", None, "The baseline has no measurement of the same test, size, group and hardware.",
        "Take a baseline from this cluster, with the same level and group names."),
    "trial.transient": Check(
        "warn", None, "A test was slow or failed once, and passed when repeated.",
        "No action is needed unless it happens again on the same hosts.", shared=True),
    "trial.too_noisy": Check(
        "fail", "suspect", "A part is always slow, but healthy ones are slow too often to mark it as bad.",
        "Test again when the fabric and the hosts are quiet.", shared=True),
    "host.implicated": Check(
        "info", None, "The reason for this host's verdict is a finding about something shared, such as a switch.",
        "See the finding about the shared part."),
    "run.incomplete": Check(
        "warn", "untested", "A requested test has no result for the host.",
        "Test the host again. If the message names a cause, correct that first."),
}
# fmt: on
