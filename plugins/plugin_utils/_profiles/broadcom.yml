---
description: Broadcom Thor and Thor 2, RoCE v2.
extends: rdma
match:
  vendor_id: "0x14e4"
settings:
  NCCL_CROSS_NIC:
    value: "0"
    reason: Keeps each ring on one rail from host to host, so that rails need no routes between them.
  NCCL_PXN_DISABLE:
    value: "0"
    reason: Relays other traffic through the GPU on the right rail, to the same end.
  LD_LIBRARY_PATH:
    value: "{{ libraries.broadcom_provider }}"
    when: libraries.get('broadcom_provider')
    prepend: true
    reason: The folder of Broadcom's own verbs provider, which fits its driver where the system's may not.
