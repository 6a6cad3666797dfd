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


def _bad(meaning: str, remedy: str) -> Check:
    return Check("fail", "bad", meaning, remedy, skippable=True)


def _warn(meaning: str, remedy: str) -> Check:
    return Check("warn", None, meaning, remedy, skippable=True)


def _shared(severity: str, verdict: str | None, meaning: str, remedy: str) -> Check:
    return Check(severity, verdict, meaning, remedy, shared=True, skippable=True)


def _setting(severity: str, meaning: str) -> Check:
    remedy = "Correct the setting where it comes from, or override it in preflight_env."
    return _shared(severity, "untested" if severity == "fail" else None, meaning, remedy)


_LOAD_THE_PLUGIN = (
    "Install the plugin, built for the NCCL or RCCL that torch loads, and put its folder in LD_LIBRARY_PATH. "
    "To run without it, set NCCL_NET_PLUGIN to none in preflight_env."
)

# fmt: off
CHECKS = {
    # Reaching a host and setting it up
    "host.unreachable": Check(
        "fail", "unreachable", "Ansible cannot connect, or a step on the host never returns.",
        "Check that the host is up and that you can reach it, with SSH, srun or kubectl exec."),
    "host.lost": Check(
        "fail", "unreachable", "The host stopped answering during the measurements.",
        "Check its power, its console and its management link, then test it again."),
    "host.not_started": Check(
        "fail", "unreachable", "In a direct launch, the host's task never checked in.",
        "See the launcher's output for this host. It needs Python, the payload and the shared report folder."),
    "host.unavailable": Check(
        "fail", "untested", "The scheduler has the node down, drained or cordoned, or `preflight_unavailable` is set.",
        "Mend it and return it to service, or leave it out of the inventory."),
    "host.busy": Check(
        "warn", "untested", "Somebody's job or another preflight run is using the host.",
        "Test it when it is idle, or set preflight_allow_busy=true if this use is harmless."),
    "setup.inspect": Check(
        "fail", "untested", "The host could not be inspected.",
        "The host needs Linux and Python 3.9 or later; see ansible_python_interpreter."),
    "setup.duplicate": Check(
        "fail", "untested", "The inventory has the same machine under another name too.",
        "Keep one of the names in the inventory, or correct its ansible_host."),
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
    "setup.pod": Check(
        "fail", "untested", "The node's pod did not start, or lacks what RDMA needs.",
        "Mend the cause above in the pod's template or its namespace, or wait for the node's GPUs, and test again."),
    "setup.network": Check(
        "fail", "untested", "Runners cannot reach each other over the management network.",
        "Allow TCP between the hosts, on preflight_ports if it is set, or set preflight_management_interface to a "
        "network that they share."),
    "setup.rails": Check(
        "fail", "untested", "A rail exists on no host, or cannot carry the test's traffic.",
        "Set preflight_rails to NICs that these hosts have and that can carry traffic.", shared=True),
    "setup.gpus": Check(
        "fail", "untested", "The launcher lets us use only some of the host's GPUs.",
        "Give the job or the pod all of the node's GPUs, and unset CUDA_VISIBLE_DEVICES and its like."),
    "setup.layout": Check(
        "fail", "untested", "The mesh or the options of `gradsync` do not fit the group's ranks.",
        "Correct preflight_mesh, preflight_gradsync or preflight_ranks_per_host."),
    "setup.rule": Check(
        "fail", "untested", "A rule of `preflight_rules` cannot be applied to the host's facts.",
        "Correct the rule; the host's facts are in report.json."),
    # Inspection
    "probe.hung": Check(
        "fail", "suspect", "Reading the GPUs or NICs never returned.",
        "Look for driver errors in the kernel log; a reboot usually clears a stuck driver."),
    "expect.gpus": Check(
        "fail", "bad", "The number of GPUs is not `preflight_expect.gpus`, or is below the group's.",
        "Look for the GPU in lspci and the kernel log. Power-cycle the host; reseat the GPU if it stays away.",
        skippable=True),
    "expect.gpu_model": Check(
        "fail", "bad", "A GPU's model lacks a word of `preflight_expect.gpu_model`.",
        "Move the host to the right inventory group, or correct preflight_expect.", skippable=True),
    "expect.rails": Check(
        "fail", "bad", "The number of working rails is below `preflight_expect.rails`.",
        "Look for the NIC in lspci and the kernel log, and check its driver and cable.", skippable=True),
    "expect.rail_gbps": Check(
        "fail", "bad", "A port's rate is below `preflight_expect.rail_gbps`.",
        "Check the cable, the transceiver and the speed set on the switch port.", skippable=True),
    "expect.figure": _bad(
        "A GPU misses `preflight_expect.gemm_tflops` or `memory_gb_per_s`, three times over.",
        "Check its clocks, power limit and cooling, then test this host again."),
    "expect.max_temp_c": _bad(
        "In the soak, a GPU was hotter than `preflight_expect.max_temp_c`.",
        "Check the fans or the coolant, the air flow and the heat sink, then soak this host again."),
    "expect.versions": _bad(
        "A version is not that of `preflight_expect.versions`.", "Install the agreed version, then test again."),
    "expect.group": _shared(
        "fail", "suspect", "A set of hosts misses an agreed figure together, or every host does.",
        "Check what these hosts share: the fabric, NCCL's settings, the image, power and cooling, or the figure."),
    "expect.not_measured": _shared(
        "fail", None, "In an acceptance, an agreed figure was not measured.",
        "Mend the reason above and test again, or take the figure out."),
    "cabling.wrong": _bad(
        "A NIC is not on the switch port that `preflight_cabling` gives it.", "Move the cable, or correct the plan."),
    "cabling.leaf": _warn(
        "A NIC is on another leaf than its peers' NICs of that rail.", "Check its cable against the plan."),
    "rail.swapped": Check(
        "fail", "bad", "A NIC is cabled to another rail than its own.",
        "Move the cable to its own rail, then test this host again."),
    "rail.missing": Check(
        "fail", "bad", "A rail's NIC is absent from this host.",
        "Look for the NIC in lspci and the kernel log, and check that its driver is loaded.", skippable=True),
    "rail.down": Check(
        "fail", "bad", "A rail's port is not up, or an interface has no address.",
        "Check the cable, the switch port and the interface's configuration.", skippable=True),
    "rail.flapped": _bad(
        "A rail's link dropped during the run, and not together with other hosts' links.",
        "Clean or replace the cable and transceiver, check the switch port, then test this host again."),
    "rail.uneven": Check(
        "warn", None, "Some ports that look like rails are not tested: the group lacks them, or all are down.",
        "If these ports are rails, name them in preflight_rails so that the other hosts are held to them.",
        shared=True, skippable=True),
    # RDMA rails
    "rdma.rate": _bad(
        "A port links at a lower rate than its peers.",
        "Check the cable, the transceiver and the speed set on the switch port."),
    "rdma.pcie": _bad(
        "A NIC's PCIe link, or one above it, is slower or narrower than its peers'.",
        "Power-cycle the host. If the link stays so, reseat the NIC or its riser."),
    "rdma.pcie_limit": _warn(
        "A NIC's PCIe link cannot carry its port's rate.", "Move the NIC to a faster slot, or expect less of it."),
    "rdma.mtu": _bad(
        "A RoCE rail's MTU gives another verbs MTU than its peers'.", "Set the MTU that its peers have."),
    "rdma.mtu_split": _shared(
        "fail", "suspect", "A RoCE rail's MTU differs, with no majority.", "Set one MTU on all hosts and switches."),
    "rdma.gid": _bad(
        "A RoCE rail has no routable RoCE v2 GID, as its peers have.", "Give the rail's interface its IP address."),
    "rdma.link_local": _shared(
        "warn", None, "A RoCE rail has a routable RoCE v2 GID on no host.",
        "Give the rail IP addresses, unless all hosts share one layer-2 network."),
    "rdma.subnet": _bad(
        "Some of a host's rails are in other subnets than most of its peers'.",
        "Correct the address, and check that no two cables are swapped."),
    "rdma.verbs": _bad(
        "The verbs library cannot see or drive an RDMA rail.",
        "Load ib_uverbs, pass /dev/infiniband into any container, and install the provider that fits the driver."),
    "rdma.old_provider": _warn(
        "Thor 2 NICs use the provider of rdma-core 50 or older.",
        "Install Broadcom's libbnxt_re, or a newer rdma-core."),
    "rdma.errors": _bad(
        "A port's link or PCIe error counters are rising.",
        "Clean or replace the cable and transceiver, check the switch port, then test this host again."),
    "rdma.retries": _warn(
        "A port's counters of lost packets and timeouts are rising.",
        "Check that the traffic class is lossless on the NICs and switches, and look for drops along the path."),
    "rdma.history": _warn(
        "An error counter is saturated, or the link has often been down.",
        "Reset the counters (perfquery -R on InfiniBand), and watch whether they rise."),
    "rdma.qos": _warn(
        "A RoCE port's PFC, trust mode, DSCP map or ECN differs from its peers'.",
        "Apply the site's lossless settings to this NIC, and make them last through a reboot."),
    "rdma.lossy_class": _shared(
        "warn", None, "NCCL's traffic lands in a priority that has no PFC.",
        "Set NCCL_IB_TC in preflight_env to four times the lossless DSCP, or correct the NICs' settings."),
    "rdma.congestion": _warn(
        "A NIC sent or received ten times its peers' pause frames or congestion notices.",
        "Check its PCIe link and its lossless settings, and the buffers and ECN thresholds of its switch port."),
    "rdma.no_ecn": _shared(
        "warn", None, "Most NICs were paused, and none was sent a congestion notice.",
        "Turn ECN marking on in the switches, with thresholds below those of PFC."),
    "rail.fec": _warn(
        "A rail received blocks that FEC could not correct, or needed a hundred times its peers' corrections.",
        "Clean the fibre's ends. If it goes on, replace the transceiver or the cable."),
    "rail.optics": _warn(
        "A module's light is beyond its own warning or alarm level.",
        "For weak light coming in, clean the fibre and check the module at the far end. Otherwise replace this one."),
    # GPUs
    "gpu.unreadable": Check(
        "fail", "suspect", "The vendor's GPU tool fails, or gives an error in place of a reading.",
        "Run the tool on the host. In a container, start the container again; otherwise reset the GPU or reboot.",
        skippable=True),
    "gpu.driver": _bad(
        "A GPU on the PCI bus has no driver, or its driver does not list it.",
        "Look for the cause in the kernel log. Reload the driver or reboot; reseat the GPU if it stays away."),
    "gpu.ecc": _bad(
        "A GPU has had uncorrectable errors since its last reset.",
        "Reset an NVIDIA GPU; for AMD, whose counts outlast a reset, reboot. Replace the GPU if they come back."),
    "gpu.wear": _warn(
        "A GPU has had deferred errors, or has a memory bank with no spare row.",
        "After deferred errors, reboot when the host is next idle. Replace the GPU if more follow."),
    "gpu.remap": _bad(
        "A GPU could not retire or repair faulty memory, or is over its threshold of SRAM errors.", "Replace the GPU."),
    "gpu.reset": _bad(
        "A GPU waits for a reset, as for a row remapping or a repair.",
        "Reset the GPU, or reboot the host. Where the driver asks for a reboot, a reset is not enough."),
    "gpu.throttled": _bad(
        "A GPU is slowed by the power brake, or by heat while idle.",
        "For the power brake, check the power supplies and their cables. For heat, check the fans and the heat sink."),
    "gpu.hot": _warn(
        "A GPU is slowed by heat under somebody's job.", "Check the fans, the air flow and the heat sink."),
    "gpu.pcie": _bad(
        "A GPU's PCIe link is narrower than its peers'.",
        "Power-cycle the host. If the link stays so, reseat the GPU."),
    "gpu.pcie_limit": _warn(
        "A GPU's PCIe link is narrower than it could be, as its peers' are.", "Nothing, if the slots are built so."),
    "gpu.links": _bad(
        "A GPU has fewer NVLinks or xGMI links up than its peers.", "Reboot. If the link stays down, reseat the GPU."),
    "gpu.few_links": _warn(
        "A GPU has fewer NVLinks or xGMI links up than some others, as most of its peers have.",
        "Nothing, if the hosts are built so. Otherwise check the bridges and the driver's settings, and reboot."),
    "gpu.fabric": _bad(
        "A GPU has not joined its NVLink fabric or calls it unhealthy, or no fabric manager runs.",
        "Stop nvidia-fabricmanager, reset the GPUs, and start it again; enable it at boot. "
        "In an NVL72 rack, check the switch trays and their NMX controller."),
    "gpu.fabric_warning": _warn(
        "A GPU's NVLink fabric is recovering, or gives it no partition or another clique than its siblings'.",
        "Test again in a minute. If it stays, see the fabric manager's log."),
    "gpu.partition": _warn(
        "GPUs are split by MIG or a compute partition mode.", "For training, turn MIG off or set the mode to SPX."),
    # The host
    "host.memlock": _bad(
        "Locked memory is limited to under 16 GiB on a host with RDMA rails.",
        "Set memlock to unlimited for this user, in limits.conf and in the job launcher's service."),
    "host.peer_memory": _bad(
        "A host has neither a peer-memory module nor dma-buf, as its peers have.",
        "Load nvidia_peermem, or on AMD the ib_peer_mem module of the NIC's driver."),
    "host.acs": _bad(
        "On bare metal, ACS redirects traffic between a GPU and its NIC.",
        "Turn ACS off in the firmware, or with setpci at every boot."),
    "host.iommu": _warn("The IOMMU translates for AMD GPUs.", "Boot with iommu=pt."),
    "host.numa_balancing": _warn("NUMA balancing is on, with AMD GPUs.", "Set kernel.numa_balancing=0."),
    "host.shm": _warn(
        "`/dev/shm` has under 1 GiB free on a host with GPUs.", "Clear it, or give the container --shm-size=16g."),
    "host.disk": _warn("`/` or `/tmp` has under 1 GiB free.", "Free some space before a job fills it."),
    "host.clock": _warn("The clock is over 10 s off its peers'.", "Check that chrony or another time service runs."),
    "host.affinity": _warn(
        "The process may use fewer CPUs than there are GPUs.",
        "Change the launcher's binding: --cpus-per-task for srun, --bind-to none for mpirun."),
    "host.hostname": _warn(
        "The hostname resolves to loopback, which breaks gloo and torchrun's rendezvous.",
        "Give the name the host's real address in /etc/hosts."),
    "host.firewall": _warn("ufw or firewalld is active.", "Allow all TCP ports between the hosts: NCCL picks any."),
    "host.routes": _warn(
        "Two interfaces have equal routes to one subnet.", "Give each its own subnet, or add source-based routes."),
    # The kernel log
    "kernel.gpu": _bad(
        "A fatal Xid, SXid or amdgpu error, with no sign of a reset since.",
        "Reboot. A reset is enough for amdgpu, and where nvidia-smi then shows the recovery action None, "
        "but not for an SXid, or for Xid 54, 79 or 151. If it recurs, send the log to the vendor."),
    "kernel.nic": _bad(
        "A rail's firmware stalled or overheated in the last 24 hours.",
        "Reboot, and check the NIC's cooling and firmware. Replace it if it recurs."),
    "kernel.pcie": _bad(
        "A fatal PCIe error on the way to a GPU or rail in the last 24 hours.", "Reseat the device and its riser."),
    "kernel.stuck": _warn(
        "A rail's queue or firmware command timed out, or a CPU was stuck in the kernel, in the last 24 hours.",
        "Reboot, as a stuck driver can leave its port looking active. If it recurs, update the driver and firmware."),
    "kernel.warning": _warn(
        "An error that was contained, has passed, or is older than 24 hours.", "Nothing, unless it recurs."),
    "kernel.application": _warn(
        "A GPU error of the kind that programs cause, such as Xid 13, 31, 43 or 45.",
        "Nothing, unless it follows this GPU from job to job."),
    # Drift
    "drift.version": _warn(
        "A kernel, driver, firmware or torch differs from the majority's.", "Install the version that its peers have."),
    "drift.split": _shared("warn", None, "Such versions differ, with no majority.", "Install one version everywhere."),
    "drift.nccl": Check(
        "fail", "bad", "The NCCL that torch really loads differs from the majority's.",
        "Install the same torch, and look for another libnccl in LD_LIBRARY_PATH and LD_PRELOAD."),
    "drift.nccl_split": _shared(
        "fail", None, "NCCL versions differ, with no majority.", "Use one torch and one NCCL on all hosts."),
    # Settings
    "env.hca": _setting("fail", "`NCCL_IB_HCA` matches nothing, or a port on another network."),
    "env.hca_inexact": _setting("warn", "`NCCL_IB_HCA` matches more or less than the rails."),
    "env.gid_index": _setting("fail", "`NCCL_IB_GID_INDEX` is not a routable RoCE v2 GID on every rail."),
    "env.socket_interface": _setting("fail", "NCCL or gloo would use an interface that reaches no other host."),
    "env.stray_interface": _setting("warn", "`NCCL_SOCKET_IFNAME` also matches loopback or a container's interface."),
    "env.number": _setting("fail", "A variable that NCCL reads as a number holds something else, such as `True`."),
    "env.unknown": _setting("warn", "A variable's name is close to one of NCCL's, but is not one."),
    "env.transport": _setting("fail", "A variable turns RDMA off under an RDMA profile."),
    "env.ib_timeout": _setting("warn", "`NCCL_IB_TIMEOUT` would turn a dead link into a hang."),
    "env.cross_rail": _setting("warn", "PXN is off, and the rails have no routes to each other."),
    "env.overridden": _setting("warn", "The host's own NCCL setting is wrong, and only the profile hides it."),
    "communicator.not_applied": _shared(
        "warn", None, "`preflight_communicator` has no effect on gloo, or on an NCCL older than 2.17.",
        "Use a newer NCCL, or unset preflight_communicator."),
    "communicator.overridden": _shared(
        "warn", None, "An `NCCL_*` variable overrides a communicator setting.", "Remove one of the two."),
    "mesh.tensor_parallel": _shared(
        "warn", None, "A tensor-parallel group crosses hosts.",
        "Make tp the last axis, and no larger than a host's ranks."),
    # The user's rules
    "rule.fail": _bad("A rule of `preflight_rules` applies; the component is its name.", "See the rule."),
    "rule.warn": _warn("The same, for a rule that warns.", "See the rule."),
    "rule.info": Check("info", None, "The same, for a rule that informs.", "See the rule.", skippable=True),
    "waiver.unused": _shared(
        "warn", None, "A waiver's `host` matches no host of the run.", "Correct the waiver, or remove it."),
    # NCCL's log
    "nccl.fallback": _bad(
        "On one host NCCL fell back to sockets under an RDMA profile.",
        "See why NCCL finds no NIC, in the workers' logs in this host's work folder."),
    "nccl.all_sockets": _shared(
        "fail", "suspect", "On every host NCCL fell back to sockets under an RDMA profile.",
        "Check that the job's environment has libibverbs, the NIC's provider and any network plugin."),
    "nccl.plugin": _bad(
        "On one host NCCL did not use the network plugin that the profile asks for.", _LOAD_THE_PLUGIN),
    "nccl.no_plugin": _shared(
        "fail", "suspect", "On no host did NCCL use the network plugin that the profile asks for.", _LOAD_THE_PLUGIN),
    "nccl.transport": _shared(
        "warn", None, "`RCCL_AINIC_ROCE` is set, but RCCL used its generic IB transport.",
        "Unset NCCL_NET_PLUGIN, and use a torch whose RCCL has the AINIC transport, or else AMD's ANP plugin."),
    "nccl.channels": _shared(
        "warn", None, "A rail's trials got fewer channels than we asked for, and may not have filled the NIC.",
        "Look for NCCL_MAX_NCHANNELS, NCCL_MAX_P2P_NCHANNELS or max_ctas. Rails are still compared with each other."),
    "nccl.gpudirect": _bad(
        "NCCL used no GPUDirect RDMA on a host, as it did on its peers.", "Load the peer-memory module on this host."),
    "nccl.no_gpudirect": _shared(
        "warn", None, "No host has GPUDirect RDMA, so traffic goes through the CPU's memory.",
        "Load the peer-memory module, or set NCCL_DMABUF_ENABLE=1 where the drivers support it."),
    "nccl.warning": _warn(
        "NCCL logged a harmful warning. The host that logs it is often innocent.",
        "Read it beside the other findings; it convicts nobody by itself."),
    # Measurements
    "gpu.unusable": Check(
        "fail", "bad", "A fitting torch cannot use a GPU that is on the PCI bus.",
        "Check the driver with nvidia-smi or amd-smi, and the kernel log. Reset the GPU or reboot."),
    "gpu.slow": Check(
        "fail", "bad", "A GPU computes or copies more slowly than its peers, three times over.",
        "Check its clocks, power limit and temperature under load, and for copies from the host its PCIe link."),
    "gpu.group": Check(
        "fail", "suspect", "A device test fails on every host, or all GPUs multiply at under 40% of the model's rate.",
        "Check the power limits, clocks and the torch build before any hardware.", shared=True),
    "gpu.below_model": Check(
        "warn", None, "All GPUs are under 60% of what their model reaches.",
        "Check the power limits, clocks and the torch build.", shared=True),
    "rail.slow": Check(
        "fail", "bad", "A NIC is slow with two partners that are fast with others.",
        "Reseat or replace the cable and transceiver, check the switch port, then test this host again."),
    "rail.weak": Check(
        "warn", None, "A NIC passes, but is at least 6% slower than its peers with two partners.",
        "Watch it. Check its cable, its PCIe link and its switch port's error counters when the host is next idle."),
    "rail.dead": Check(
        "fail", "bad", "A NIC passes no traffic with two partners that do with others.",
        "Check the switch port (VLAN, ACL, errors), the NIC's address and the cable, then test this host again."),
    "nccl.failed": Check(
        "fail", "bad", "On one host NCCL cannot start on a rail, for a reason that lies in the host and not the link.",
        "Act on NCCL's reason above. Its whole log is in this host's work folder."),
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
        "fail", "suspect",
        "A whole rail is down, dead, slower than the others or far below its rate, or its links drop together.",
        "Check this rail's switches and their configuration before any host.", shared=True),
    "rail.below_rate": Check(
        "warn", None, "A whole rail is somewhat below its rate, or only a send between two GPUs is.",
        "Check this rail's switches, MTU and congestion settings.", shared=True),
    "rail.oversubscribed": Check(
        "info", None, "Pairs side by side slow each other on the uplinks. Such trials count against nobody.",
        "Nothing, if the fabric is built so. Otherwise look for uplinks that are down.", shared=True),
    "rail.noisy": Check(
        "warn", None, "Healthy figures scatter by more than 5%, so that only a clearly slow NIC can be named.",
        "Look for other jobs' traffic on the switches, and for load on the hosts.", shared=True),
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
        "fail", "suspect", "Traffic through one switch is slow or lost, or its links drop together.",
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
    "collective.within_hosts": Check(
        "warn", None, "On every host, an all-reduce between its own GPUs is far slower than its rails.",
        "Expected where GPUs share only PCIe. With NVLink or xGMI, check NCCL_P2P_DISABLE, ACS and the fabric manager.",
        shared=True),
    "collective.uplinks": Check(
        "warn", None, "Oversubscribed uplinks hold the all-reduce of many hosts back.",
        "Order the job's ranks by leaf switch, or keep a job within one leaf.", shared=True),
    "payload.host": Check(
        "fail", "bad", "A payload fails, lags or misses its limit on this host again and again, and not on others.",
        "Read the end of its output in the host's evidence file. Mend what it shows, then test this host again."),
    "payload.group": Check(
        "fail", "suspect", "A payload fails or misses its limit on every host, or on a set that no host explains.",
        "Check the payload itself first: its command, files, figure and limit. Then check what these hosts share.",
        shared=True),
    "setup.payload": Check(
        "fail", "untested", "A payload's program cannot be started on the host.",
        "Install the program, or list it under push. For the launch mpi, mpirun must be able to reach this host."),
    "tuning.failed": Check(
        "fail", None, "Tuning has no figure for the current settings to compare the variants with.",
        "Mend the cause above, and tune again.", shared=True),
    "soak.slow": Check(
        "fail", "bad", "Under load, a GPU is slower than its peers or its own start for three cycles in a row.",
        "Check its cooling, clocks and power supply, then soak this host again."),
    "soak.throttled": Check(
        "fail", "bad", "Under load, a GPU is slowed by heat or the power brake, or nears its shutdown temperature.",
        "Check the fans or the coolant, the heat sink and the power supplies, then soak this host again."),
    "soak.failed": Check(
        "fail", "bad", "The load on a GPU crashed or hung.",
        "Read the kernel log and the worker logs in this host's work folder, and run the vendor's diagnostics."),
    "soak.hot": _warn(
        "Under load, a GPU is at least 15 °C hotter than its peers.", "Check the air flow and the heat sink."),
    "soak.errors": _warn(
        "Under load, a GPU counts corrected memory errors or PCIe replays.",
        "Soak this host again. If they come back, reseat the GPU, or ask the vendor about its memory."),
    "soak.unsteady": Check(
        "fail", "suspect", "A NIC dips under load far more often than its peers, and passes when tested alone.",
        "Check its transceiver's temperature, its switch port's counters and its leaf's uplinks, then soak it again."),
    "soak.dips": Check(
        "warn", None, "Parts were slow for a cycle or two of the soak.",
        "Nothing, unless the plots show a pattern.", shared=True),
    "soak.group": Check(
        "fail", "suspect", "In the soak, every host shows the same fault, or all slow down together.",
        "Check the room's cooling and power, the switches and the torch build before any host.", shared=True),
    "values.wrong": Check(
        "fail", "bad", "Data arrives or adds up wrong whenever this host takes part.",
        "Take the host out of service: it corrupts data. Run the vendor's GPU, NIC and memory diagnostics."),
    "values.unexplained": Check(
        "fail", "suspect", "Data arrived wrong, and the fault could not be isolated.",
        "Do not train on these hosts yet. Run preflight_level=full and the vendor's diagnostics.", shared=True),
    "baseline.group": _shared(
        "fail", "suspect", "A whole rail, or all GPUs, have slowed evenly since the baseline.",
        "Look at what changed since then, and at the switches. If this speed is the new normal, take a new baseline."),
    "baseline.part": _warn(
        "A NIC or GPU has slowed since the baseline.", "Watch it, and check its cable or cooling if it slows further."),
    "baseline.collective": _shared(
        "warn", None, "A collective has slowed since the baseline.",
        "Look at what changed since then, and for other jobs' traffic on the switches."),
    "baseline.unlike": _shared(
        "warn", None, "The baseline has no figure of the same test, size, group and hardware.",
        "Take a baseline from this cluster, with the same level and group names."),
    "trial.transient": Check(
        "warn", None, "A trial was slow or failed once, and passed when repeated.",
        "Nothing, unless it recurs on the same hosts.", shared=True),
    "trial.too_noisy": Check(
        "fail", "suspect", "A part is slow in every trial, but so are healthy ones too often to convict it.",
        "Test again when the fabric and the hosts are quiet.", shared=True),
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


def verdict_of(item: Finding) -> str | None:
    return None if item.waived else CHECKS[item.check].verdict
