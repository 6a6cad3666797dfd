"""GPU, NIC and PCIe errors in the kernel log, as one incident for each device."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from .._core.errors import PreflightError
from .._core.facts import Incident
from .._core.vendors.known import VENDORS
from . import sysfs

# A `passing` event matters only while traffic is being measured.
KINDS = ("fault", "warning", "application", "passing")
_FATAL_XIDS = {46, 48, 62, 64, 74, 79, 95, 109, 110, 119, 120, 136, 140, 143, 155, 156, 158}
_APPLICATION_XIDS = {13, 31, 43, 45, 137}
_FATAL_SXIDS = {10003, 12020, 22003, 22011, *range(23001, 23018)}
_XID = re.compile(r"\b(S?Xid) \(PCI:([0-9a-fA-F]{4,}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2})[.0-7]*\): ([0-9]{1,6}),")
_OF_NICS = [line for vendor in VENDORS for line in vendor.kernel_lines]
# Healthy hosts log a slot's power, unplugged spare ports and refused counter reads, so those are not here.
_PATTERNS = (
    ("gpu", "fault", "amdgpu", r"GPU reset begin|Fatal error during GPU init|poison is consumed"),
    (
        "gpu",
        "fault",
        "amdgpu",
        r"qcm fence wait loop timeout|(?<!\b0 )(?<!new )\b(?:new )?uncorrectable hardware errors",
    ),
    ("gpu", "warning", "amdgpu", r"(?<!\b0 )(?<!new )\b(?:new )?correctable hardware errors"),
    ("gpu", "application", "amdgpu", r"no-retry page fault"),
    ("gpu", "passing", "amdgpu", r"Runlist is getting oversubscribed"),
    *(("nic", line.kind, line.speaker, line.pattern) for line in _OF_NICS),
    ("pcie", "fault", "PCIe Bus Error", r"severity=Uncorrect\w+ \(Fatal\)"),
    ("pcie", "warning", "PCIe Bus Error", r"severity=Uncorrect\w+ \(Non-Fatal\)"),
    ("pcie", "passing", "PCIe Bus Error", r"severity=Correct\w+"),
    ("pcie", "warning", "AMD-Vi", r"IO_PAGE_FAULT"),
)


def uptime_s(root: Path) -> float:
    seconds = re.match(r"[0-9]+\.[0-9]+", sysfs.text(root / "proc/uptime") or "")
    return float(seconds[0]) if seconds else 0.0


def read_incidents(root: Path, *, since_s: float = 0) -> list[Incident]:
    now_s = uptime_s(root)
    records = re.findall(r"^[0-9]+,[0-9]+,([0-9]{1,18}),[^;\n]*;(.*)", _read(root / "dev/kmsg"), re.MULTILINE)
    return incidents((max(0, now_s - int(at) / 1e6), line) for at, line in records if int(at) / 1e6 >= since_s)


def _read(path: Path) -> str:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except PermissionError:
        raise PreflightError("only root can read it, as kernel.dmesg_restrict is set") from None
    chunks: list[bytes] = []
    with open(descriptor, "rb", buffering=0) as stream:
        while True:
            try:
                chunk = stream.read(8192)
            except BrokenPipeError:  # the ring overwrote a record
                continue
            if not chunk:
                return b"".join(chunks).decode(errors="replace")
            chunks.append(chunk)


def incidents(lines: Iterable[tuple[float, str]]) -> list[Incident]:
    """From each line with its age, oldest first."""
    by_device = defaultdict(list)
    for age_s, line in lines:
        for source, device, kind, event in _classify(line):
            by_device[source, device].append((kind, event, age_s, line))
    found = []
    for (source, device), entries in sorted(by_device.items()):
        worst = min((entry[0] for entry in entries), key=KINDS.index)
        __, __, age_s, line = [entry for entry in entries if entry[0] == worst][-1]
        if any(known.recovers and re.fullmatch(known.pattern, entries[-1][1]) for known in _OF_NICS):
            worst = "warning"
        events = list(dict.fromkeys(entry[1] for entry in entries))[:8]
        found.append(
            Incident(
                device=device, source=source, kind=worst, events=events, lines=len(entries), age_s=round(age_s),
                excerpt=line[:300],
            )
        )  # fmt: skip
    return found


def _classify(line: str) -> Iterator[tuple[str, str, str, str]]:
    xid = _XID.search(line) if "Xid" in line else None
    if xid:
        code, says_fatal = int(xid[3]), bool(re.search(r"(?<![-\w])Fatal\b", line))
        if xid[1] == "SXid":
            kind = "fault" if says_fatal or code in _FATAL_SXIDS else "warning"
        elif code in _APPLICATION_XIDS:
            kind = "application"
        else:
            kind = "fault" if code in _FATAL_XIDS or (144 <= code <= 150 and says_fatal) else "warning"
        yield "gpu" if xid[1] == "Xid" else "nvswitch", f"{xid[2].lower()}.0", kind, f"{xid[1]} {code}"
    for source, kind, speaker, pattern in _PATTERNS:
        if speaker in line and (event := re.search(pattern, line)):
            device = sysfs.PCI_ADDRESS.search(line)
            yield source, device[0] if device else speaker, kind, event[0]
            return
