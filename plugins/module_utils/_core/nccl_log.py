"""Read NCCL's and RCCL's log, in the wordings of releases 2.18 to 2.30."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from .facts import NcclWarning
from .nccl_errors import why_no_rdma
from .nccl_warnings import harmful

_NETWORK = re.compile(r"NCCL INFO Using network (.+?)\s*$")
_NICS = re.compile(r"NET/\S+ ?: Using (\[0\].*)")
_CHANNEL = re.compile(r"\[(?:send|receive)\] via NET/(?:([\w -]+)/[0-9])?")
# Every rank logs this for every communicator. With multi-node NVLink, NCCL counts a whole NVLink domain as one node.
_COMMUNICATOR = re.compile(r" nNodes (?P<nodes>[0-9]+) localRanks [0-9]+ localRank [0-9]+ MNNVL (?P<mnnvl>[01])")
_MNNVL_TURNED_OFF = re.compile(r"NCCL_MNNVL_ENABLE set by environment to 0\b")
_CHANNELS_PER_PEER = re.compile(r"p2p channels per peer:([0-9]{1,4})|\b([0-9]{1,4}) p2p channels per peer")
_MOST_WARNINGS = 8
# NCCL's and RCCL's own. Any other network comes from a plugin.
BUILT_IN_NETWORKS = ("Socket", "IB", "ROCM-IB", "IB-CAST")
RAIL_CHANNELS = 8  # what a rail trial asks for


def channels_per_peer(log: str) -> int | None:
    """How many channels a send may use. With too few, it cannot fill a fast NIC."""
    found = _CHANNELS_PER_PEER.search(log)
    return int(found[1] or found[2]) if found else None


@dataclass
class LogDigest:
    networks: list[str] = field(default_factory=list)
    nics: list[str] = field(default_factory=list)
    channels: int = 0  # those between hosts
    gpudirect_channels: int = 0
    warnings: list[NcclWarning] = field(default_factory=list)
    rail_channels: int | None = None  # the fewest for each peer in any rail trial
    # Communicators of several hosts with and without multi-node NVLink, counted once for each of this host's ranks.
    mnnvl_on: int = 0
    mnnvl_off: int = 0
    domain_fallbacks: int = 0  # logs of test runs within one NVLink domain that have a channel over a NIC
    sockets_reason: str | None = None  # the line that says why NCCL found no RDMA NIC

    def read(self, log: str, *, between_hosts: bool, in_one_domain: bool = False) -> None:
        """Within one host NCCL names a network too, but does not use it."""
        if between_hosts:
            self._count_mnnvl(log)
        if between_hosts and in_one_domain and _CHANNEL.search(log):
            self.domain_fallbacks += 1
        if between_hosts and "Using network Socket" in log:
            self.sockets_reason = self.sockets_reason or why_no_rdma(log, plugin_wanted=False)
        for line in log.splitlines():
            warning = harmful(line)
            known = [(item["meaning"], item["nic"], item["peer"]) for item in self.warnings]
            if warning and (warning["meaning"], warning["nic"], warning["peer"]) not in known:
                self.warnings = [*self.warnings, warning][:_MOST_WARNINGS]
            elif nics := _NICS.search(line):
                self.nics = sorted({*self.nics, *re.findall(r"\[[0-9]+\]([\w.-]+):[0-9]+/", nics[1])})
            elif between_hosts and (network := _NETWORK.search(line)):
                self.networks = sorted({*self.networks, network[1]})
            elif between_hosts and (channel := _CHANNEL.search(line)):
                # AMD's plugin opens the log anew, and can write over the line that names the network.
                self.networks = sorted({*self.networks, *filter(None, [channel[1]])})
                self.channels += 1
                self.gpudirect_channels += "/GDRDMA" in line

    def _count_mnnvl(self, log: str) -> None:
        if _MNNVL_TURNED_OFF.search(log):  # on purpose, by a rail trial or by the user
            return
        for communicator in _COMMUNICATOR.finditer(log):
            if communicator["mnnvl"] == "1":
                self.mnnvl_on += 1
            elif int(communicator["nodes"]) > 1:  # a trial of several hosts may also make groups within each
                self.mnnvl_off += 1
