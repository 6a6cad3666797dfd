---
description: AMD Pensando Pollara (AINIC), RoCE v2.
extends: rdma
match:
  vendor_id: "0x1dd8"
# The network's name depends on the ROCm release and its plugin, so none can be forced.
force_transport: false
settings:
  RCCL_AINIC_ROCE:
    value: "1"
    reason: Selects RCCL's own AINIC transport, from ROCm 7.2.1.
  NCCL_IB_ROCE_VERSION_NUM:
    value: "2"
    reason: The NIC speaks only RoCE v2.
  NCCL_IB_TC:
    value: "104"
    reason: Data goes as DSCP 26, the usual lossless class. It must match the switches.
  NCCL_IB_FIFO_TC:
    value: "192"
    reason: Control messages go as DSCP 48, the usual strict-priority class.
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
