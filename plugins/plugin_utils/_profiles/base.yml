---
description: What every fabric needs. The other profiles extend it.
settings:
  NCCL_SOCKET_IFNAME:
    value: "={{ management_interface }}"
    reason: NCCL bootstraps over TCP; left to itself it may pick a container's interface.
  GLOO_SOCKET_IFNAME:
    value: "{{ rail_interfaces | join(',') if rail_interfaces and not gpu_vendor else management_interface }}"
    reason: Otherwise gloo uses whatever the hostname resolves to. Without GPUs it carries the data, so it gets the rails.
  HSA_NO_SCRATCH_RECLAIM:
    value: "1"
    when: gpu_vendor == 'amd'
    reason: Keeps scratch memory between kernels, which RCCL's latency depends on.
  RCCL_MSCCL_ENABLE:
    value: "0"
    when: gpu_vendor == 'amd'
    reason: Uses RCCL's own algorithms, as AMD's multi-host recipes do.
  RCCL_MSCCLPP_ENABLE:
    value: "0"
    when: gpu_vendor == 'amd'
    reason: MSCCL++ does not apply across hosts, and warns on every rank when it tries.
  NCCL_P2P_NET_CHUNKSIZE:
    value: "524288"
    when: gpu_vendor == 'amd'
    reason: Larger send and receive chunks, AMD's value for 400G NICs.
variants:
  channels:
    env: {NCCL_MIN_NCHANNELS: "32"}
    when: gpu_vendor != 'amd'
    reason: More channels keep more NICs and links busy, and take more of the GPU from the job.
  channels64:
    env: {NCCL_MIN_NCHANNELS: "64"}
    when: gpu_vendor == 'amd'
    reason: From ROCm 7.14, RCCL takes only 48 channels between MI350X or MI355X hosts. It used to take 64.
  channels112:
    env: {NCCL_MIN_NCHANNELS: "112"}
    when: gpu_vendor == 'amd'
    reason: The value in AMD's tuning guide for MI300X. RCCL refuses it where it allows fewer channels.
  ring:
    env: {NCCL_ALGO: Ring}
    reason: Rings have the best bandwidth for large messages. NCCL's own model may choose a tree too early.
  tree:
    env: {NCCL_ALGO: "allreduce:tree"}
    reason: Trees have the lower latency on many hosts. Only the all-reduce has one; naming it needs NCCL 2.24.
