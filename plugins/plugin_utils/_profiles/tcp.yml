---
description: Plain sockets over the rails' interfaces.
extends: base
transport: Socket
settings:
  NCCL_SOCKET_IFNAME:
    value: "={{ rail_interfaces | join(',') or management_interface }}"
    reason: Data goes over exactly these interfaces.
  NCCL_IB_DISABLE:
    value: "1"
    reason: Leaves any RDMA device alone.
  NCCL_NET:
    value: Socket
    reason: Keeps a network plugin from taking over.
