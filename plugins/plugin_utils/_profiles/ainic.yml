---
description: AMD Pensando Pollara (AINIC), RoCE v2.
extends: rdma
match:
  vendor_id: "0x1dd8"
# The network's name depends on the ROCm release and its plugin, so none can be forced.
force_transport: false
plugin:
  value: AMD's ANP plugin
  when: rocm and rocm < [7, 2, 1]
alltoall:
  hosts: 8
  reason: >-
    This NIC's CTS offload is known to hang an all-to-all that keeps about 256 receives waiting on one NIC.
    Lower preflight_group_sizes to see if that is it; RCCL's own transport avoids it with RCCL_IB_P2P_DISABLE_CTS=1.
settings:
  RCCL_AINIC_ROCE:
    value: "1"
    when: not rocm or rocm >= [7, 2, 1]
    reason: Selects RCCL's own AINIC transport, from ROCm 7.2.1. Any NCCL_NET_PLUGIN, even 'none', may undo that.
  NCCL_NET_PLUGIN:
    value: librccl-anp.so
    when: "[7] <= rocm < [7, 2, 1]"
    reason: AMD's network plugin, as it is named from ROCm 7.0. Before that it is librccl-net.so, which loads by itself.
  LD_LIBRARY_PATH:
    value: "{{ libraries.anp_plugin if rocm >= [7] else libraries.rccl_net_plugin }}"
    when: rocm and rocm < [7, 2, 1] and libraries.get('anp_plugin' if rocm >= [7] else 'rccl_net_plugin')
    prepend: true
    reason: The folder in which the plugin was found.
  NCCL_IB_ROCE_VERSION_NUM:
    value: "2"
    reason: The NIC speaks only RoCE v2.
  NCCL_IB_TC:
    value: "{{ traffic_classes.data | default(104) }}"
    reason: Four times the DSCP of the NIC's lossless class, from nicctl, or else the usual 26. It must match the switches.
  NCCL_IB_FIFO_TC:
    value: "{{ traffic_classes.control | default(192) }}"
    reason: Control messages go in the NIC's strict-priority class, from nicctl, or else as the usual DSCP 48.
  NCCL_IB_SL:
    value: "0"
    reason: The traffic class alone chooses the priority.
  NCCL_IB_QPS_PER_CONNECTION:
    value: "1"
    reason: AMD's value for this NIC.
  NCCL_IB_USE_INLINE:
    value: "1"
    reason: Sends control messages inline, which saves a read over PCIe.
  NCCL_PXN_DISABLE:
    value: "0"
    reason: Relays through the GPU on the right rail, so that rails need no routes between them.
  NCCL_GDR_FLUSH_DISABLE:
    value: "1"
    reason: This NIC needs no flushing read after a receive.
  RCCL_GDR_FLUSH_GPU_MEM_NO_RELAXED_ORDERING:
    value: "0"
    reason: With no flush, no strictly ordered buffer is needed for it.
  NCCL_DMABUF_ENABLE:
    value: "0"
    reason: GPU memory is registered through the peer-memory driver.
  NCCL_IGNORE_CPU_AFFINITY:
    value: "1"
    reason: Places proxy threads near their GPU, whatever mask the launcher set.
