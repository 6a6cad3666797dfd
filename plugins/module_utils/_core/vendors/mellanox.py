"""NVIDIA ConnectX, under the driver mlx5."""

from __future__ import annotations

from .vendor import KernelLine, Vendor

_MELLANOX_IB = """
description: NVIDIA ConnectX on InfiniBand.
extends: rdma
match:
  link_layer: InfiniBand
settings:
  NCCL_IB_GID_INDEX:
    value: ""
    when: "false"
    reason: InfiniBand routes by LID, so the index does not matter.
"""
_MELLANOX_ROCE = """
# The lossless traffic class is the site's own: set NCCL_IB_TC in preflight_env.
description: NVIDIA ConnectX on Ethernet, RoCE v2.
extends: rdma
match:
  link_layer: Ethernet
settings:
  NCCL_IB_ROCE_VERSION_NUM:
    value: "2"
    reason: RoCE v1 does not cross routers.
"""

VENDOR = Vendor(
    name="mellanox",
    pci_id="0x15b3",
    profiles={"mellanox_ib": _MELLANOX_IB, "mellanox_roce": _MELLANOX_ROCE},
    link_errors={"rx_icrc_encapsulated": 10},
    path_errors=(
        "local_ack_timeout_err",
        "req_cqe_error",
        "resp_cqe_error",
        "packet_seq_err",
        "out_of_sequence",
        "out_of_buffer",
        "roce_adp_retrans",
    ),
    kernel_lines=(KernelLine("fault", "mlx5", "device's health compromised|High Temperature"),),
    not_a_nic_mark="SW_MNG",  # an NVSwitch's management function
)
