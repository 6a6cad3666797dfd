---
description: Any InfiniBand or RoCE NIC. `auto` takes it for a vendor that has no profile.
extends: base
transport: IB
settings:
  NCCL_IB_HCA:
    value: "={{ hcas | join(',') }}"
    reason: Only the compute NICs, by exact name. Without '=', mlx5_1 would also match mlx5_10.
  NCCL_IB_GID_INDEX:
    value: "{{ gid_index }}"
    when: gid_index is not none
    reason: The slot that holds the routable RoCE v2 address on every rail of this host.
variants:
  qp2:
    env: {NCCL_IB_QPS_PER_CONNECTION: "2"}
    reason: More queue pairs give ECMP more flows to spread over the uplinks.
  qp4:
    env: {NCCL_IB_QPS_PER_CONNECTION: "4"}
    reason: As qp2, for fabrics with more uplinks.
  pxn:
    env: {NCCL_P2P_PXN_LEVEL: "1"}
    reason: Relays a send through another GPU only where it must, rather than whenever it can.
