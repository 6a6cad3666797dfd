"""Broadcom Thor, under the driver bnxt_re."""

from __future__ import annotations

from collections.abc import Iterator

from .vendor import Complaint, KernelLine, Software, Vendor

_BROADCOM = """
description: Broadcom Thor and Thor 2, RoCE v2.
extends: rdma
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
"""
_THOR_2 = "0x1760"
_LAST_BROKEN_RDMA_CORE = 50


def _old_provider(host: Software) -> Iterator[Complaint]:
    release = host.libraries.get("rdma_core")
    is_broken = release and release <= _LAST_BROKEN_RDMA_CORE and not host.libraries["broadcom_provider"]
    if is_broken and _THOR_2 in host.device_ids:
        message = f"The provider of rdma-core {release} fails on Thor 2 when threads make queue pairs."
        yield Complaint("rdma.old_provider", message, "libbnxt_re")


VENDOR = Vendor(
    name="broadcom",
    pci_id="0x14e4",
    profiles={"broadcom": _BROADCOM},
    link_errors={"unrecoverable_err": 1, "res_tx_pci_err": 1, "res_rx_pci_err": 1, "rx_roce_errors": 10},
    path_errors=("max_retry_exceeded", "to_retransmits", "seq_err_naks_rcvd", "rx_roce_discards"),
    kernel_lines=(KernelLine("fault", "bnxt", "FW STALL Detected"), KernelLine("passing", "bnxt", "NIC Link is Down")),
    libraries={"broadcom_provider": "libbnxt_re*.so"},  # Broadcom's own; rdma-core's is in a subfolder
    checks_before_traffic=(_old_provider,),
)
