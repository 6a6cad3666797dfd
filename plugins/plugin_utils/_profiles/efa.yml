---
description: AWS Elastic Fabric Adapter, through the aws-ofi-nccl plugin.
extends: base
match:
  vendor_id: "0x1d0f"
transport: Libfabric
# The plugin was renamed in release 1.12, so no name can be forced.
force_transport: false
settings:
  FI_PROVIDER:
    value: efa
    reason: Keeps libfabric from choosing its TCP provider.
  FI_EFA_USE_HUGE_PAGE:
    value: "0"
    reason: With huge pages, a data loader's fork can run out of memory.
