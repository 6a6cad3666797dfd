"""What one warning of NCCL, RCCL or aws-ofi-nccl means, and whom it names.

Triage asks this of millions of lines, so a pattern is tried only on text that holds one of its words.
"""

from __future__ import annotations

import re

from .facts import NcclWarning

WARN, FATAL = "NCCL WARN ", "[FATAL ERROR]: "  # the second is RCCL's, which prints it even without NCCL_DEBUG

NO_ANSWER = "a peer that did not answer"
FLUSHED = "a transfer flushed after an error"
SOCKET_FAILED = "a socket that failed"
LIBFABRIC_FAILED = "a transfer that libfabric could not complete"
LINK_DOWN = "a link that went down"
_PROTECTION = "a protection error, often from ACS"
_LOCAL_ERROR = "a transfer that failed in its own NIC"
_FATAL_EVENT = "a fatal NIC event"
_NOT_REGISTERED = "memory that could not be registered (memlock or peer memory)"
OF_THE_OWN_NIC = (LINK_DOWN, _PROTECTION, _LOCAL_ERROR, _FATAL_EVENT)
_NOT_THE_PEERS_DOING = (_PROTECTION, _LOCAL_ERROR, FLUSHED)

_STATUS = re.compile(r"with (?:error |status=(?:\w+\()?)([0-9]+)\b")
_BY_STATUS = {  # of a work completion in libibverbs
    "12": NO_ANSWER,
    "4": _PROTECTION,
    "5": FLUSHED,
    **dict.fromkeys(("1", "2", "3", "6", "8", "14", "17", "19"), _LOCAL_ERROR),
}
_BY_EFAS_WORDS = {  # its numbers differ between releases of libfabric
    "Unresponsive re": NO_ANSWER,
    "Unreachable remote": NO_ANSWER,
    "Flushed during": FLUSHED,
    "(local)": _LOCAL_ERROR,
    "Local memory registration": _LOCAL_ERROR,
}
_OTHERS = {  # by a word that each holds
    "async ": (
        (re.compile(r"async (?:error )?event ?:.{0,200}(?:catastrophic|fatal error)"), _FATAL_EVENT),
        (re.compile(r"async fatal event"), _FATAL_EVENT),
        (re.compile(r"async (?:error )?event ?: port error"), LINK_DOWN),
        (re.compile(r"async (?:error )?event ?: GID table change"), "a change of the GID table"),
    ),
    "ibv_": (
        (re.compile(r"ibv_modify_qp failed"), "a queue pair that did not connect (GID or route)"),
        (re.compile(r"ibv_reg_(?:dmabuf_)?mr\w* failed"), _NOT_REGISTERED),
    ),
    "NET/": ((re.compile(r"NET/OFI (?:CM: )?(?:Unable to|Couldn't) register memory"), _NOT_REGISTERED),),
    "incompatible": ((re.compile(r"incompatible devices"), "InfiniBand mixed with RoCE"),),
}
_SOCKET_ERROR = re.compile(
    r"Connection (?:refused|reset)|No route to host|timed out|closed by remote|connection abort|Broken pipe"
    r"|is unreachable"
)
# What starts that succeed warn of. NCCL still keeps each as its last error.
_HARMLESS = re.compile(
    r"success with ret|loaded successfully|Missing \"iommu=pt\"|NUMA auto balancing|MSCCL\+\+"
    r"|set by environment is ignored"
    r"|async (?:error )?event ?: (?:port active|client reregistration|communication established)"
)

_PEER = re.compile(r"(?:peer|to|from) \[?(?:::ffff:)?(\w[\w:.-]*)(?:%\w+)?\]?<[0-9]+>")
_EFA_PEER = re.compile(r"Peer EFA addr: fi_addr_efa://\[([0-9a-f:]+)\]")
_NIC = re.compile(r"\bhca (\w+)|NET/IB ?: (\w+):[0-9]+ |\bon dev (\w+)")


def text_of(line: str) -> str:
    """What follows NCCL's mark. It is empty where the line is no warning."""
    return (line.partition(WARN)[2] or line.partition(FATAL)[2]).strip()


def meaning_of(text: str) -> str | None:
    """None for any other warning, such as 'port active': those also show in runs that succeed."""
    if "Got completion " in text:
        return _meaning_of_a_completion(text.partition("Got completion ")[2])
    if "NET/OFI" in text and "completed with error" in text:
        return _meaning_of_libfabrics_error(text)
    for word in _OTHERS:
        if word in text:
            for pattern, meaning in _OTHERS[word]:
                if pattern.search(text):
                    return meaning
    is_of_a_socket = "socket" in text or "Net :" in text or "Net:" in text or "onnect to" in text or "Call to" in text
    if is_of_a_socket and _SOCKET_ERROR.search(text):
        return SOCKET_FAILED
    return None


def is_harmless(text: str) -> bool:
    return bool(_HARMLESS.search(text))


def peer_of(text: str, meaning: str) -> str | None:
    """The name or address of a peer that may be the cause."""
    if meaning in _NOT_THE_PEERS_DOING:
        return None
    before_a_port, bracket, __ = text.partition("<")
    start = before_a_port.rfind(" ") - len("peer")  # to start at the word before the address is faster
    peer = _PEER.search(text, start) if bracket else _EFA_PEER.search(text)
    return peer[1] if peer else None


def harmful(line: str) -> NcclWarning | None:
    text = text_of(line)
    meaning = meaning_of(text)
    if not meaning:
        return None
    nic = _NIC.search(text)
    return {
        "meaning": meaning,
        "nic": nic[nic.lastindex or 0] if nic else None,
        "peer": peer_of(text, meaning),
        "line": text[:300],
    }


def _meaning_of_a_completion(details: str) -> str | None:
    status = _STATUS.search(details)
    if status and status[1] in _BY_STATUS:
        return _BY_STATUS[status[1]]
    return "a failed transfer" if details.startswith(("from peer", "with error")) else None


def _meaning_of_libfabrics_error(text: str) -> str:
    for words, meaning in _BY_EFAS_WORDS.items():
        if words in text:
            return meaning
    return LIBFABRIC_FAILED
