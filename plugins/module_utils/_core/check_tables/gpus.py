"""Inspection of the GPUs."""

from __future__ import annotations

from .check import Check, Trait, bad, shared, warn

# fmt: off
CHECKS = {
    "probe.hung": Check(
        "fail", "suspect", "Reading the GPUs or NICs never returned.",
        "Look for driver errors in the kernel log; a reboot usually clears a stuck driver.", reboot=True,
        traits=Trait.NEEDS_NO_PEER),
    "gpu.unreadable": Check(
        "fail", "suspect", "The vendor's GPU tool fails, or gives an error in place of a reading.",
        "Run the tool on the host. In a container, start the container again; otherwise reset the GPU or reboot.",
        skippable=True, on_all_hosts="Run the tool on a host in the same way, and check its version and its access.",
        reboot=True, traits=Trait.NEEDS_NO_PEER | Trait.FROM_GPU_DRIVER, probes=("gpu_health",)),
    "gpu.driver": bad(
        "A GPU on the PCI bus has no driver, or its driver does not list it.",
        "Look for the cause in the kernel log. Reload the driver or reboot; reseat the GPU if it is still missing.",
        "Give the job or the container all of the host's GPUs, for example with --gpus-per-node in Slurm. If it has "
        "them, load a GPU driver that matches the vendor's libraries.", reboot=True,
        traits=Trait.NEEDS_NO_PEER | Trait.FROM_GPU_DRIVER, probes=("gpu_health",)),
    "gpu.lost": bad(
        "The driver has lost a GPU, or answers that it requires a reset.",
        "Look for the cause in the kernel log. Reboot; reseat the GPU if it is still missing.", reboot=True,
        traits=Trait.OWN_EVIDENCE | Trait.NEEDS_NO_PEER, probes=("gpu_health",)),
    "gpu.ecc": bad(
        "A GPU has had uncorrectable errors since its last reset.",
        "Reset an NVIDIA GPU; on AMD, reboot, as a reset keeps the counts. Replace the GPU if the errors return.",
        reboot=True, traits=Trait.OWN_EVIDENCE | Trait.NEEDS_NO_PEER, probes=("gpu_health", "gpu_errors")),
    "gpu.wear": warn(
        "A GPU has had deferred errors, or has a memory bank with no spare row.",
        "After deferred errors, reboot when the host is next idle. Replace the GPU if more follow."),
    "gpu.remap": bad(
        "A GPU could not retire or repair faulty memory, or is over its threshold of SRAM errors.", "Replace the GPU.",
        traits=Trait.OWN_EVIDENCE | Trait.NEEDS_NO_PEER, probes=("gpu_health", "gpu_repairs")),
    "gpu.reset": bad(
        "A GPU needs a reset, for example to finish a row remapping or a repair.",
        "Reset the GPU, or reboot the host. Where the driver asks for a reboot, a reset is not enough.", reboot=True,
        traits=Trait.OWN_EVIDENCE | Trait.NEEDS_NO_PEER, probes=("gpu_health",)),
    "gpu.throttled": bad(
        "A GPU is slowed by the power brake, or by heat while idle.",
        "For the power brake, check the power supplies and their cables. For heat, check the fans and the heat sink.",
        traits=Trait.OWN_EVIDENCE | Trait.NEEDS_NO_PEER, probes=("gpu_health", "gpu_throttling", "amd_smi")),
    "gpu.hot": warn(
        "A GPU is slowed by heat while a job runs.", "Check the fans, the air flow and the heat sink."),
    "gpu.pcie": bad(
        "A GPU's PCIe link is narrower than its peers'.",
        "Power-cycle the host. If the link is still narrow, reseat the GPU.",
        traits=Trait.NEEDS_NO_PEER | Trait.VARIES_BY_BUILD, probes=("gpu_health",)),
    "gpu.pcie_limit": warn(
        "A GPU's PCIe link is narrower than its maximum, on its peers too.",
        "No action is needed if the slots have this width by design."),
    "gpu.links": bad(
        "A GPU has fewer NVLinks or xGMI links up than its peers.", "Reboot. If the link stays down, reseat the GPU.",
        "Check that the fabric manager runs, and that the driver's settings do not turn the links off.", reboot=True,
        traits=Trait.FROM_GPU_DRIVER | Trait.VARIES_BY_BUILD, probes=("gpu_health", "gpu_links", "amd_smi")),
    "gpu.few_links": warn(
        "A GPU has fewer NVLinks or xGMI links up than some others, but as many as most of its peers.",
        "Unless the hosts have this design, check the bridges and the driver's settings, and reboot."),
    "gpu.peer_access": bad(
        "A GPU's NVLinks are up, but it reaches fewer GPUs over them than its peers do.",
        "See `nvidia-smi topo -p2p n`. Stop nvidia-fabricmanager, reset the GPUs and start it again, or reboot.",
        reboot=True, traits=Trait.FROM_GPU_DRIVER, probes=("gpu_health", "gpu_p2p")),
    "gpu.no_peer_access": warn(
        "A GPU's NVLinks are up, but it reaches no GPU over them, and no peer does better.",
        "See `nvidia-smi topo -p2p n`. Check the fabric manager, and that no setting of the driver turns P2P off."),
    "gpu.held": bad(
        "A GPU is still held by a process that is dead or whose Slurm job has ended, or by no process.",
        "End the process if it still runs. Otherwise reset the GPU, or reboot.",
        "End what the last job has left on these hosts, and have the scheduler's epilog do so after every job.",
        reboot=True, traits=Trait.NEEDS_NO_PEER | Trait.LEFT_BY_A_JOB, probes=("gpu_health", "held_gpus")),
    "gpu.fabric": bad(
        "A GPU has not joined its NVLink fabric or reports it as unhealthy, or no fabric manager runs.",
        "Stop nvidia-fabricmanager, reset the GPUs, and start it again; enable it at boot. "
        "In an NVL72 rack, check the switch trays and their NMX controller.", reboot=True,
        traits=Trait.NEEDS_NO_PEER | Trait.FROM_GPU_DRIVER, probes=("gpu_health", "gpu_fabric")),
    "gpu.domain_unused": shared(
        "fail", "suspect", "Hosts share an NVLink domain, but NCCL sent their collectives over the NICs.",
        "Check that NCCL_CUMEM_ENABLE is not 0, and that every GPU has joined the fabric. If the NICs are meant to "
        "carry them, set NCCL_MNNVL_ENABLE to 0 in preflight_env."),
    "gpu.fabric_warning": warn(
        "A GPU's NVLink fabric is recovering, or the GPU has no partition, or its clique differs from the host's.",
        "Test again in a minute. If it stays, see the fabric manager's log."),
    "gpu.partition": warn(
        "GPUs are split by MIG or a compute partition mode.", "For training, turn MIG off or set the mode to SPX."),
}
# fmt: on
