---
description: Broadcom Thor and Thor 2, RoCE v2.
extends: rdma
match:
  vendor_id: "0x14e4"
settings:
  NCCL_CROSS_NIC:
    value: "1"
    reason: Lets a ring leave a host by another NIC than it entered by.
  NCCL_PXN_DISABLE:
    value: "0"
    reason: Relays through the GPU on the right rail, so that rails need no routes between them.
