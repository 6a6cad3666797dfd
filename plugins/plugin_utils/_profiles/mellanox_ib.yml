---
description: NVIDIA ConnectX on InfiniBand.
extends: rdma
match:
  vendor_id: "0x15b3"
  link_layer: InfiniBand
settings:
  NCCL_IB_GID_INDEX:
    value: ""
    when: "false"
    reason: InfiniBand routes by LID, so the index does not matter.
