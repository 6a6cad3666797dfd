"""RDMA error counters: InfiniBand's, which every NIC has, and each vendor's own."""

from __future__ import annotations

from collections.abc import Mapping

from .vendors.known import VENDORS

# The port's own link or PCIe slot is at fault. The figure is the growth at which it stops being chance.
LINK_ERRORS = {
    **dict.fromkeys(("link_downed", "link_error_recovery", "local_link_integrity_errors"), 1),
    "excessive_buffer_overrun_errors": 1,
    **dict.fromkeys(("symbol_error", "port_rcv_errors"), 10),
    **{name: least for vendor in VENDORS for name, least in vendor.link_errors.items()},
}
# Packets were lost, or a peer did not answer. The fault may lie anywhere on the path.
PATH_ERRORS = (
    "port_xmit_discards",
    "port_xmit_constraint_errors",  # a partition key that the port may not use
    "port_rcv_constraint_errors",
    "port_rcv_remote_physical_errors",
    "port_rcv_switch_relay_errors",
    "retry_exceeded_err",  # Soft-RoCE
    *(name for vendor in VENDORS for name in vendor.path_errors),
)
# InfiniBand's counters stop at the top of their width.
CEILINGS = {
    "link_downed": 255,
    "link_error_recovery": 255,
    "symbol_error": 65535,
    "port_rcv_errors": 65535,
    "local_link_integrity_errors": 15,
    "excessive_buffer_overrun_errors": 15,
}


def growth(before: Mapping[str, int] | None, after: Mapping[str, int] | None) -> dict[str, int]:
    if not before or not after:
        return {}
    return {name: after[name] - count for name, count in before.items() if after.get(name, count) > count}


def is_beyond_chance(name: str, rise: int, hours: float) -> bool:
    """Of the link's own errors. Those that a healthy link has now and then are allowed for each hour."""
    least = LINK_ERRORS.get(name)
    return least is not None and rise >= (1 if least == 1 else least * max(1, hours))
