"""Inspection of the rest of the host, its kernel log and its versions."""

from __future__ import annotations

from .check import Check, Trait, bad, shared, warn

# fmt: off
CHECKS = {
    "host.memlock": bad(
        "Locked memory is limited to under 16 GiB on a host with RDMA rails.",
        "Set memlock to unlimited for this user, in limits.conf and in the job launcher's service.",
        traits=Trait.NEEDS_NO_PEER),
    "host.peer_memory": bad(
        "A host has neither a peer-memory module nor dma-buf, but its peers have one.",
        "Load nvidia_peermem, or on AMD the ib_peer_mem module of the NIC's driver.", traits=Trait.NEEDS_NO_PEER),
    "host.acs": bad(
        "On bare metal, ACS redirects traffic between a GPU and its NIC.",
        "Turn ACS off in the firmware, or with setpci at every boot.",
        "Turn ACS off in the firmware, or with setpci at every boot. If the vendor asks for it, skip host.acs.",
        traits=Trait.NEEDS_NO_PEER, probes=("acs",)),
    "host.iommu": warn("The IOMMU is not in passthrough mode, with AMD GPUs.", "Boot with iommu=pt."),
    "host.numa_balancing": warn("NUMA balancing is on, with AMD GPUs.", "Set kernel.numa_balancing=0."),
    "host.shm": warn(
        "`/dev/shm` has under 1 GiB free on a host with GPUs.", "Clear it, or give the container --shm-size=16g."),
    "host.disk": warn("`/` or `/tmp` has under 1 GiB free.", "Free some space before a job fills it."),
    "host.clock": warn(
        "The clock is more than 10 s from its peers'.", "Check that chrony or another time service runs."),
    "host.affinity": warn(
        "The process may use fewer CPUs than there are GPUs.",
        "Change the launcher's binding: --cpus-per-task for srun, --bind-to none for mpirun."),
    "host.hostname": warn(
        "The hostname resolves to loopback, which breaks gloo and torchrun's rendezvous.",
        "Give the name the host's real address in /etc/hosts."),
    "host.firewall": warn("ufw or firewalld is active.", "Allow all TCP ports between the hosts: NCCL picks any."),
    "host.routes": warn(
        "Two interfaces have equal routes to one subnet.", "Give each its own subnet, or add source-based routes."),
    "mount.dead": bad(
        "A network mount hangs, is stale or is disconnected, while its server answers most other hosts.",
        "Check this host's path to the file server. Then unmount with `umount -f -l` and mount again, or reboot.",
        "Check the file server and the network to it before you touch a host. Mount again where it stays stale.",
        reboot=True, traits=Trait.OF_ONE_MOUNT, probes=("mounts",)),
    "mount.missing": bad(
        "A network mount or an automounter is missing. Most peers have it, or one has it and it is in fstab.",
        "Mount it, or start the automounter, and see in the journal why that failed at the boot.",
        traits=Trait.BY_MAJORITY | Trait.OF_ONE_MOUNT, probes=("mounts",)),
    "disk.failed": bad(
        "The kernel has shut a local file system down or made it read-only, or an NVMe drive is dead or reports a "
        "critical warning.",
        "Save what the disk holds. Replace a drive that is dead or warns; otherwise see the kernel log, and run fsck.",
        traits=Trait.OWN_EVIDENCE, probes=("mounts", "disks", "disk_warnings")),
    "disk.read_only": bad(
        "A local file system is read-only, although fstab or its peers have it writable.",
        "See the kernel log for the cause, check the file system, and mount it writable again.",
        "If the image is meant to be read-only, add ro to its line in /etc/fstab, or waive disk.read_only.",
        traits=Trait.OF_ONE_MOUNT, probes=("mounts",)),
    "disk.hung": Check(
        "fail", "suspect", "A local file system does not answer.",
        "Look for I/O errors and timeouts in the kernel log, and reboot.", skippable=True, reboot=True,
        probes=("mounts",)),
    "disk.hot": warn("An NVMe drive is beyond its temperature limit.", "Check the fans and the air flow."),
    "process.stuck": Check(
        "fail", "suspect", "A process has been in state D for all of `preflight_probe_timeout_s`, and never woke.",
        "See what it waits for in /proc/PID/stack and the kernel log. Reboot if it stays.", skippable=True,
        reboot=True, traits=Trait.NEEDS_NO_PEER | Trait.LEFT_BY_A_JOB, probes=("stuck_processes",)),
    "process.unkillable": bad(
        "A process has been killed, but is stuck in the kernel and cannot exit.",
        "Note what it waits for in /proc/PID/stack and the kernel log, then reboot.", reboot=True,
        traits=Trait.NEEDS_NO_PEER | Trait.LEFT_BY_A_JOB, probes=("stuck_processes",)),
    "memory.errors": bad(
        "The main memory has had uncorrectable errors since the boot.",
        "Replace the DIMM. The BMC's event log names its slot.",
        traits=Trait.OWN_EVIDENCE | Trait.NEEDS_NO_PEER, probes=("capacity", "memory_errors")),
    "memory.retired": warn(
        "The kernel has retired pages of main memory after hardware errors.",
        "See the BMC's event log, and plan to replace the DIMM if the amount grows."),
    "memory.missing": bad(
        "A host has over 2% and over 6 GiB less main memory than most peers of its model.",
        "Look for a DIMM that the firmware has turned off, in the BMC's event log. Reseat or replace it.",
        probes=("capacity",)),
    "cpu.missing": bad(
        "A host has over 2% fewer cores online than most peers of its model. SMT threads do not count.",
        "Look for offline CPUs in lscpu, for maxcpus on the kernel's command line, and at the firmware's settings.",
        probes=("capacity",)),
    "host.smaller": warn(
        "A quarter or more of the hosts of one model have the same smaller amount of memory or cores.",
        "Unless they were bought with this amount, compare their firmware's settings with those of their peers."),
    "kernel.gpu": bad(
        "The kernel log has a fatal Xid, SXid or amdgpu error, and no reset after it.",
        "Reboot. A reset is enough for amdgpu, and where nvidia-smi then shows the recovery action None, "
        "but not for an SXid, or for Xid 54, 79 or 151. If it recurs, send the log to the vendor.", reboot=True,
        traits=Trait.OWN_EVIDENCE | Trait.NEEDS_NO_PEER, probes=("kernel_log",)),
    "kernel.nic": bad(
        "A rail's firmware stalled or overheated in the last 24 hours.",
        "Reboot, and check the NIC's cooling and firmware. Replace it if it recurs.", reboot=True,
        traits=Trait.OWN_EVIDENCE | Trait.NEEDS_NO_PEER, probes=("kernel_log",)),
    "kernel.pcie": bad(
        "The path to a GPU or NIC had a fatal PCIe error in the last 24 hours.", "Reseat the device and its riser.",
        traits=Trait.OWN_EVIDENCE | Trait.NEEDS_NO_PEER, probes=("kernel_log",)),
    "kernel.ram": bad(
        "A program hit an uncorrectable error of main memory in the last 24 hours.",
        "Replace the DIMM. The BMC's event log names its slot.",
        traits=Trait.OWN_EVIDENCE | Trait.NEEDS_NO_PEER, probes=("kernel_log",)),
    "kernel.unusual": warn(
        "A GPU's or a rail's driver logs errors that we do not list, and that most peers do not log.",
        "Compare the driver and firmware with its peers'. If the lines go on after a reboot, send them to the vendor."),
    "kernel.stuck": warn(
        "A rail's queue or firmware command timed out, or a CPU was stuck in the kernel, in the last 24 hours.",
        "Reboot, as a stuck driver can leave its port looking active. If it recurs, update the driver and firmware."),
    "kernel.warning": warn(
        "The kernel log has an error that was contained, has ended, or is older than 24 hours.",
        "No action is needed unless it happens again."),
    "kernel.application": warn(
        "The kernel log has a GPU error that programs usually cause, such as Xid 13, 31, 43 or 45.",
        "No action is needed unless different jobs get it on this GPU."),
    "drift.version": warn(
        "A kernel, driver, firmware or torch differs from the majority's.", "Install the version that its peers have."),
    "drift.split": shared(
        "warn", None, "Kernel, driver, firmware or torch versions differ, with no majority.",
        "Install one version everywhere."),
    "drift.nccl": Check(
        "fail", "bad", "The NCCL that torch really loads differs from the majority's.",
        "Install the same torch, and look for another libnccl in LD_LIBRARY_PATH and LD_PRELOAD.",
        traits=Trait.COMPARES | Trait.BY_MAJORITY),
    "drift.nccl_split": shared(
        "fail", None, "NCCL versions differ, with no majority.", "Use one torch and one NCCL on all hosts."),
}
# fmt: on
