"""NVIDIA ConnectX, under the driver mlx5."""

from __future__ import annotations

import re

from ..errors import PreflightError
from ..facts import Qos
from ..lossless import priorities_text
from .vendor import KernelLine, Port, Vendor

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


def _read_qos(port: Port) -> Qos:
    if port.has_tool("mlnx_qos"):
        qos = _parse_mlnx_qos(port.output("mlnx_qos", "-i", port.interface))
    else:
        qos = port.kernels_qos()
    # A DSCP without an entry has the priority of its upper three bits.
    qos["priorities"] = "".join(
        str(dscp // 8) if digit == "-" else digit for dscp, digit in enumerate(qos["priorities"])
    )
    ends = [f"sys/class/net/{port.interface}/ecn/{end}/enable" for end in ("roce_np", "roce_rp")]
    states = {port.file(f"{end}/{priority}") for end in ends for priority in qos["pfc"] or [0]}
    if states & {"0", "1"}:
        qos["ecn"] = "0" not in states
    rules = port.file(f"sys/class/infiniband/{port.facts['device']}/tc/{port.facts['port']}/traffic_class")
    if forced := re.search(r"Global tclass=([0-9]{1,3})", rules or ""):
        qos["forced_class"] = int(forced[1])
    return qos


def _parse_mlnx_qos(output: str) -> Qos:
    enabled = re.search(r"^\s*enabled((?:[ \t]+[01]){8})", output, re.M)
    if not enabled:
        raise PreflightError("mlnx_qos shows no PFC settings")
    by_dscp = {}
    for priority, dscps in re.findall(r"prio:([0-7]) dscp:([0-9,]+)", output):
        by_dscp.update({int(dscp): int(priority) for dscp in re.findall("[0-9]{1,2}", dscps)})
    return Qos(
        pfc=[priority for priority, state in enumerate(enabled[1].split()) if state == "1"],
        trust="dscp" if re.search(r"trust state: dscp", output, re.I) else "pcp",
        priorities=priorities_text(by_dscp),
    )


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
    wire_counters={
        "pauses_sent": "tx_pause_ctrl_phy",
        "pauses_received": "rx_pause_ctrl_phy",
        "notices_sent": "np_cnp_sent",
        "notices_received": "rp_cnp_handled",
    },
    kernel_lines=(
        KernelLine("fault", "mlx5", "device's health compromised|High Temperature|Fatal error [0-9]+ detected"),
        KernelLine("fault", "mlx5", "health recovery failed"),
        KernelLine("warning", "mlx5", "health recovery succeeded", recovers=True),
        KernelLine("stuck", "mlx5", "Will cause a leak of a command resource|No done completion"),
    ),
    read_qos=_read_qos,
    not_a_nic_mark="SW_MNG",  # an NVSwitch's management function
)
