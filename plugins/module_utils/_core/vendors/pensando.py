"""AMD Pensando Pollara (AINIC), under the driver ionic."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..errors import PreflightError
from .vendor import Complaint, KernelLine, QosTool, Software, Vendor

_AINIC = """
description: AMD Pensando Pollara (AINIC), RoCE v2.
extends: rdma
# The network's name depends on the ROCm release and its plugin, so none can be forced.
force_transport: false
plugin:
  value: AMD's ANP plugin
  when: rocm and rocm < [7, 2, 1]
alltoall:
  hosts: 8
  reason: >-
    This NIC's CTS offload is known to hang an all-to-all that keeps about 256 receives waiting on one NIC.
    Lower preflight_group_sizes to see if that is it; RCCL's own transport avoids it with RCCL_IB_P2P_DISABLE_CTS=1.
settings:
  RCCL_AINIC_ROCE:
    value: "1"
    when: not rocm or rocm >= [7, 2, 1]
    reason: Selects RCCL's own AINIC transport, from ROCm 7.2.1. Any NCCL_NET_PLUGIN, even 'none', may undo that.
  NCCL_NET_PLUGIN:
    value: librccl-anp.so
    when: "[7] <= rocm < [7, 2, 1]"
    reason: AMD's network plugin, as it is named from ROCm 7.0. Before that it is librccl-net.so, which loads by itself.
  LD_LIBRARY_PATH:
    value: "{{ libraries.anp_plugin if rocm >= [7] else libraries.rccl_net_plugin }}"
    when: rocm and rocm < [7, 2, 1] and libraries.get('anp_plugin' if rocm >= [7] else 'rccl_net_plugin')
    prepend: true
    reason: The folder in which the plugin was found.
  NCCL_IB_ROCE_VERSION_NUM:
    value: "2"
    reason: The NIC speaks only RoCE v2.
  NCCL_IB_TC:
    value: "{{ traffic_classes.data | default(104) }}"
    reason: >-
      Four times the DSCP of the NIC's lossless class, from nicctl, or else the usual 26. It must match the switches.
  NCCL_IB_FIFO_TC:
    value: "{{ traffic_classes.control | default(192) }}"
    reason: Control messages go in the NIC's strict-priority class, from nicctl, or else as the usual DSCP 48.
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
"""


def parse_traffic_classes(qos: str) -> dict[str, int]:
    """From `nicctl show qos`: `data` is the lossless class, and `control` the one with strict priority."""
    # A range of DSCPs is the catch-all class. A traffic class is four times its DSCP.
    mappings = re.findall(
        r"^\s*DSCP\s*:\s*([1-5]?[0-9]|6[0-3])(?:, *[0-9]+)*\s*==>\s*priority\s*:\s*([0-7])\b", qos, re.M
    )
    classes = {priority: 4 * int(dscp) for dscp, priority in reversed(mappings)}
    lossless = re.search(r"PFC no-drop priorities\s*:\s*([0-7, ]+)", qos)
    data = [
        classes[priority] for priority in re.findall("[0-7]", lossless[1] if lossless else "") if priority in classes
    ]
    if not data:
        raise PreflightError("nicctl shows no DSCP with a no-drop priority")
    strict = re.search(r"^\s*([0-7])\s.*strict", qos, re.M | re.I)
    return {"data": data[0], "control": classes.get(strict[1], data[0]) if strict else data[0]}


def _asks_for_rccls_own_transport(host: Software) -> bool:
    return host.env.get("RCCL_AINIC_ROCE") == "1"


def _old_provider(host: Software) -> Iterator[Complaint]:
    if _asks_for_rccls_own_transport(host) and host.gpu_vendor and host.libraries.get("ionic_has_gda") is False:
        message = "libionic lacks ionic_dv_qp_set_gda, which RCCL's AINIC transport calls."
        yield Complaint("rdma.verbs", message, "libionic")


def _generic_transport(host: Software) -> Iterator[Complaint]:
    if _asks_for_rccls_own_transport(host) and host.gpu_vendor == "amd" and "IB" in host.networks:
        message = "RCCL used its generic network IB between hosts, although RCCL_AINIC_ROCE is 1."
        yield Complaint("nccl.transport", message, "RCCL")


VENDOR = Vendor(
    name="pensando",
    pci_id="0x1dd8",
    profiles={"ainic": _AINIC},
    path_errors=(
        "req_tx_retry_excd_err",
        "tx_rdma_ack_timeout",
        "req_rx_cqe_err",
        "tx_rdma_retx_pkts",
        "req_rx_pkt_seq_err",
        "resp_rx_outouf_seq",  # spelt so
    ),
    kernel_lines=(
        KernelLine("fault", "ionic", "FW heartbeat stalled"),
        KernelLine("warning", "ionic", "FW heartbeat restored", recovers=True),
    ),
    qos_tool=QosTool(("nicctl", "show", "qos"), parse_traffic_classes),
    library_folders=("opt/amd-anp/build", "workspace/amd-anp/build"),
    libraries={"anp_plugin": "librccl-anp.so", "rccl_net_plugin": "librccl-net.so"},
    symbols={"ionic_has_gda": ("libionic.so*", b"ionic_dv_qp_set_gda")},
    checks_before_traffic=(_old_provider,),
    checks_after_traffic=(_generic_transport,),
)
