"""RDMA error counters under each vendor's own names. Pause and congestion marks are normal, and are left out."""

from __future__ import annotations

from collections.abc import Mapping

# The port's own link or PCIe slot is at fault. The figure is the growth at which it stops being chance.
LINK_ERRORS = {
    **dict.fromkeys(("link_downed", "link_error_recovery", "local_link_integrity_errors"), 1),
    **dict.fromkeys(("symbol_error", "port_rcv_errors"), 10),
    "rx_icrc_encapsulated": 10,  # mlx5
    **dict.fromkeys(("unrecoverable_err", "res_tx_pci_err", "res_rx_pci_err"), 1),  # bnxt_re
    "rx_roce_errors": 10,
}
# Packets were lost, or a peer did not answer. The fault may lie anywhere on the path.
PATH_ERRORS = (
    "port_xmit_discards",
    *("local_ack_timeout_err", "req_cqe_error", "resp_cqe_error", "packet_seq_err", "out_of_sequence"),  # mlx5
    *("out_of_buffer", "roce_adp_retrans"),
    *("max_retry_exceeded", "to_retransmits", "seq_err_naks_rcvd", "rx_roce_discards"),  # bnxt_re
    *("req_tx_retry_excd_err", "tx_rdma_ack_timeout", "req_rx_cqe_err", "tx_rdma_retx_pkts"),  # ionic
    *("req_rx_pkt_seq_err", "resp_rx_outouf_seq"),  # spelt so
    *("unresponsive_remote_events", "impaired_remote_conn_events", "rx_drops", "retrans_timeout_events"),  # efa
    "retry_exceeded_err",  # Soft-RoCE
)
# InfiniBand's counters stop at the top of their width.
CEILINGS = {"link_downed": 255, "link_error_recovery": 255, "symbol_error": 65535, "port_rcv_errors": 65535}


def growth(before: Mapping[str, int] | None, after: Mapping[str, int] | None) -> dict[str, int]:
    both = [name for name in before or () if name in (after or ())]
    return {name: rise for name in both if before and after and (rise := after[name] - before[name]) > 0}
