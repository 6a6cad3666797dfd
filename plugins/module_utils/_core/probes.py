"""What goes unchecked when a probe cannot run."""

from __future__ import annotations

_UNCHECKED = {
    "gpus": "the GPUs on the PCI bus",
    "rdma": "the RDMA ports",
    "interfaces": "the network interfaces",
    "jobs": "whether a job is running",
    "processes": "the node's other jobs and services",
    "system": "the system's settings",
    "nccl_settings": "the host's own NCCL settings",
    "gpu_health": "the GPUs' health",
    "gpu_errors": "the GPUs' memory errors",
    "gpu_repairs": "the GPUs' retired memory",
    "gpu_throttling": "the GPUs' heat and throttling",
    "gpu_links": "the links between the GPUs",
    "gpu_fabric": "the NVLink fabric",
    "amd_smi": "the GPUs' throttling and live xGMI state",
    "torch_rocm": "the ROCm release of torch",
    "verbs": "whether the verbs library sees the NICs",
    "libraries": "the RDMA libraries",
    "counters": "the NICs' error counters",
    "kernel_log": "the kernel log",
    "acs": "PCIe ACS between the GPUs and NICs",
    "nicctl": "PFC, the DSCP map and DCQCN",
    "qos": "PFC and the DSCP map",
    "ecn": "ECN",
    "wires": "FEC errors and pause frames",
    "lldp": "the switch port of each NIC",
    "smpquery": "the switch port of each NIC",
    "mounts": "the mounts",
    "stuck_processes": "processes that are stuck in the kernel",
    "held_gpus": "GPUs that a dead job still holds",
    "gpu_p2p": "whether the GPUs reach each other over NVLink",
    "capacity": "the main memory and the cores",
    "memory_errors": "the main memory's error counters",
    "disks": "the NVMe drives",
    "disk_warnings": "the NVMe drives' critical warnings",
    "pkeys": "InfiniBand's partition keys",
    "optics": "the optics' light levels",
    "hop_counts": "each NIC's leaf and its spines, by hop counts",
    "spines": "how many spines each leaf reaches",
}


def unchecked(probe: str) -> str:
    return _UNCHECKED.get(probe, probe)
