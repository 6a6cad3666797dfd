---
# The lossless traffic class is the site's own: set NCCL_IB_TC in preflight_env.
description: NVIDIA ConnectX on Ethernet, RoCE v2.
extends: rdma
match:
  vendor_id: "0x15b3"
  link_layer: Ethernet
settings:
  NCCL_IB_ROCE_VERSION_NUM:
    value: "2"
    reason: RoCE v1 does not cross routers.
