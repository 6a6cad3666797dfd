"""Inspection of the rails' NICs."""

from __future__ import annotations

from .check import Check, Trait, bad, shared, warn

# fmt: off
CHECKS = {
    "rail.swapped": Check(
        "fail", "bad", "A NIC is cabled to another rail than its own.",
        "Move the cable to its own rail, then test this host again.", traits=Trait.COMPARES),
    "rail.missing": Check(
        "fail", "bad", "A rail's NIC is absent from this host.",
        "Look for the NIC in lspci and the kernel log, and check that its driver is loaded.", skippable=True,
        traits=Trait.VARIES_BY_BUILD),
    "rail.down": Check(
        "fail", "bad", "A rail's port is not up, or an interface has no address.",
        "Check the cable, the switch port and the interface's configuration.", skippable=True,
        traits=Trait.NEEDS_NO_PEER | Trait.VARIES_BY_BUILD),
    "rail.flapped": bad(
        "A rail's link dropped during the run, and not together with other hosts' links.",
        "Clean or replace the cable and transceiver, check the switch port, then test this host again.",
        traits=Trait.OWN_EVIDENCE),
    "rail.uneven": Check(
        "warn", None, "Some ports that look like rails are not tested: the group lacks them, or all are down.",
        "If these ports are rails, name them in preflight_rails so that every host must have them.",
        shared=True, skippable=True),
    "rdma.rate": bad(
        "A port links at a lower rate than its peers.",
        "Check the cable, the transceiver and the speed set on the switch port.", traits=Trait.VARIES_BY_BUILD),
    "rdma.pcie": bad(
        "A NIC's PCIe link, or one above it, is slower or narrower than its peers'.",
        "Power-cycle the host. If the link is still degraded, reseat the NIC or its riser.",
        traits=Trait.NEEDS_NO_PEER | Trait.VARIES_BY_BUILD),
    "rdma.pcie_limit": warn(
        "A NIC's PCIe link cannot carry its port's rate.", "Move the NIC to a faster slot, or accept the lower speed."),
    "rdma.mtu": bad(
        "A RoCE rail's MTU gives another verbs MTU than its peers'.", "Set the MTU that its peers have.",
        traits=Trait.BY_MAJORITY),
    "rdma.mtu_split": shared(
        "fail", "suspect", "A RoCE rail's MTU differs, with no majority.", "Set one MTU on all hosts and switches."),
    "rdma.gid": bad(
        "A RoCE rail has no routable RoCE v2 GID, but its peers do.", "Give the rail's interface its IP address.",
        traits=Trait.NEEDS_NO_PEER),
    "rdma.link_local": shared(
        "warn", None, "No host has a routable RoCE v2 GID on this rail.",
        "Give the rail IP addresses, unless all hosts share one layer-2 network."),
    "rdma.subnet": bad(
        "Some of a host's rails are in other subnets than most of its peers'.",
        "Correct the address, and check that no two cables are swapped.", traits=Trait.BY_MAJORITY),
    "rdma.pkey": bad(
        "An InfiniBand rail lacks a partition that most peers have, or has another at the index that NCCL uses.",
        "Give the port's GUID the same partitions as its peers, in the same order, in the subnet manager or UFM.",
        traits=Trait.BY_MAJORITY, probes=("pkeys",)),
    "rdma.pkey_differs": warn(
        "An InfiniBand rail is in a partition that most peers lack, or is only a limited member of NCCL's.",
        "Unless that is meant, give the port's GUID the same partitions as its peers in the subnet manager or UFM."),
    "rdma.pkey_split": shared(
        "fail", "suspect", "The partition that NCCL uses on an InfiniBand rail differs, with no majority.",
        "Put all of these ports in one partition, at the same index, or test each tenant's hosts separately."),
    "rdma.verbs": bad(
        "The verbs library cannot see or drive an RDMA rail.",
        "Load ib_uverbs, pass /dev/infiniband into any container, and install the provider that fits the driver.",
        traits=Trait.NEEDS_NO_PEER, probes=("verbs",)),
    "rdma.old_provider": warn(
        "Thor 2 NICs use the provider of rdma-core 50 or older.",
        "Install Broadcom's libbnxt_re, or a newer rdma-core."),
    "rdma.errors": bad(
        "A port's link or PCIe error counters are rising.",
        "Clean or replace the cable and transceiver, check the switch port, then test this host again.",
        traits=Trait.OWN_EVIDENCE | Trait.NEEDS_NO_PEER, probes=("counters",)),
    "rdma.retries": warn(
        "A port's counters of lost packets and timeouts are rising.",
        "Check that the traffic class is lossless on the NICs and switches, and look for drops along the path."),
    "rdma.history": warn(
        "An error counter is saturated, or the link has often been down.",
        "Reset the counters (perfquery -R on InfiniBand), and watch whether they rise."),
    "rdma.qos": warn(
        "A RoCE port's PFC, trust mode, DSCP map or ECN differs from its peers'.",
        "Apply the site's lossless settings to this NIC, and make them last through a reboot."),
    "rdma.lossy_class": shared(
        "warn", None, "NCCL's traffic lands in a priority that has no PFC.",
        "Set NCCL_IB_TC in preflight_env to four times the lossless DSCP, or correct the NICs' settings."),
    "rdma.congestion": warn(
        "A NIC sent or received ten times its peers' pause frames or congestion notices.",
        "Check its PCIe link and its lossless settings, and the buffers and ECN thresholds of its switch port."),
    "rdma.no_ecn": shared(
        "warn", None, "Most NICs were paused, and none was sent a congestion notice.",
        "Turn ECN marking on in the switches, with thresholds below those of PFC."),
    "rail.fec": warn(
        "A rail received blocks that FEC could not correct, or needed a hundred times its peers' corrections.",
        "Clean the fibre's ends. If it goes on, replace the transceiver or the cable."),
    "rail.optics": warn(
        "A module's light is beyond its own warning or alarm level.",
        "For weak light coming in, clean the fibre and check the module at the far end. Otherwise replace this one."),
}
# fmt: on
