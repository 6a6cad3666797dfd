"""Find addresses and hardware ids in text, and make up others with the same structure."""

from __future__ import annotations

import hashlib
import re
import secrets
from collections.abc import Collection, Iterator
from ipaddress import IPv4Address, IPv6Address, ip_network
from typing import NamedTuple

_START, _END = r"(?:(?<![0-9a-z])|(?<=\\[nrt]))", r"(?![0-9a-z])"
_GROUP = r"[0-9a-f]{1,4}"
_GROUPS = rf"{_GROUP}(?::{_GROUP}){{0,6}}"
_PREFIX = r"(?:/([0-9]{1,3})(?![0-9]))?"

IPV4 = re.compile(rf"(?<![0-9])(?<![0-9]\.)((?:[0-9]{{1,3}}\.){{3}}[0-9]{{1,3}})(?!\.?[0-9]){_PREFIX}")
# NCCL writes no space after 'remoteGids'. The IPv4 pattern finds the end of ::ffff:10.0.0.1.
_IPV6 = re.compile(
    rf"(?:{_START}|(?<=gids))((?:{_GROUP}:){{7}}{_GROUP}|(?:{_GROUPS})?::(?:{_GROUPS})?)(?!\w|\.[0-9]){_PREFIX}", re.I
)
_PERFTEST_GID = re.compile(rf"{_START}(?:[0-9]{{2,3}}:){{15}}[0-9]{{2,3}}{_END}")
_HARDWARE_ID = re.compile(
    rf"(?:{_START}(?:"
    r"[0-9a-f]{2}(?::[0-9a-f]{2}){5,19}|[0-9a-f]{2}(?:-[0-9a-f]{2}){5}"  # a MAC, of Ethernet or of IPoIB
    r"|[0-9a-f]{4}(?::[0-9a-f]{4}){3}"  # a GUID
    r"|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"  # a UUID
    rf")|(?<=enx)[0-9a-f]{{12}}){_END}",  # udev names a USB interface by its MAC
    re.I,
)
_BARE_GUID = re.compile(rf"(?:{_START}|(?<=0x))[0-9a-f]{{16}}{_END}", re.I)
_PCI = re.compile(rf"{_START}[0-9a-f]{{4,8}}:[0-9a-f]{{2}}:[0-9a-f]{{2}}(?:\.[0-7])?{_END}", re.I)
_BEFORE_A_VERSION = re.compile(r"(?:(?:version|firmware|fw_ver|\bfw)[ :=]*|\.so\.|[a-z0-9]==|\bv)$", re.I)

# These name no machine: 'any', loopback, multicast and netmasks.
_KEPT = [ip_network(network) for network in ("0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/3", "::/64", "ff00::/8")]
# The checks treat these differently, so nothing may enter or leave them.
_SPECIAL = [*_KEPT, ip_network("169.254.0.0/16"), ip_network("fe80::/10"), ip_network("fe80::/64")]
_LINK_LOCAL = int(IPv6Address("fe80::"))


class Edit(NamedTuple):
    """What to put in place of a stretch of text."""

    start: int
    end: int
    new: str


def hex_digits(text: str) -> str:
    return re.sub("[^0-9a-f]", "", text.lower())


class Addresses:
    """New addresses for one copy. They come from a random salt that is never stored, so they cannot be traced back."""

    def __init__(self, versions: Collection[str], guids: Collection[str]) -> None:
        self._versions, self._guids = versions, guids
        self._salt = secrets.token_bytes(32)
        self._flips: dict[tuple[int, int, int], int] = _special_flips()
        self.key: dict[str, str] = {}

    def edits(self, text: str) -> Iterator[Edit]:
        for match in _PCI.finditer(text):
            yield Edit(*match.span(), match[0])  # or a host called c1 would be found in 0000:c1:00.0
        for pattern, replace in (
            (IPV4, self._ipv4),
            (_IPV6, self._ipv6),
            (_PERFTEST_GID, self._perftest_gid),
            (_HARDWARE_ID, self._hardware_id),
            (_BARE_GUID, self._bare_guid),
        ):
            for match in pattern.finditer(text):
                try:
                    new = replace(match)
                except ValueError:  # it only looks like an address
                    continue
                yield Edit(*match.span(), new)

    def note(self, old: str, new: str) -> None:
        if old != new:
            self.key[old] = new

    def _ipv4(self, match: re.Match[str]) -> str:
        before = match.string[max(0, match.start() - 12) : match.start()]
        if match[1] in self._versions or _BEFORE_A_VERSION.search(before):
            return match[0]
        new = IPv4Address(self._in_network(IPv4Address(match[1]), match[2]))
        return f"{new}{match[0][len(match[1]) :]}"

    def _ipv6(self, match: re.Match[str]) -> str:
        old, suffix = match[1], match[0][len(match[1]) :]
        new = IPv6Address(self._in_network(IPv6Address(old), match[2]))
        if new == IPv6Address(old):
            return match[0]
        groups = re.findall("....", new.packed.hex())
        if re.fullmatch(r"(\w{4}:){7}\w{4}", old):  # a GID
            return ":".join(groups) + suffix
        if re.fullmatch(r"(\w{4}:){4}:/64", match[0]):  # a GID's subnet
            return ":".join(groups[:4]) + "::/64"
        return f"{new}{suffix}"

    def _perftest_gid(self, match: re.Match[str]) -> str:
        old = IPv6Address(bytes(int(byte) for byte in match[0].split(":")))
        return ":".join(f"{byte:02}" for byte in self._address(old).to_bytes(16, "big"))

    def _hardware_id(self, match: re.Match[str]) -> str:
        old = hex_digits(match[0])
        if not old.strip("0") or not old.strip("f"):  # unset, or broadcast
            return match[0]
        if len(old) == 16:  # on InfiniBand, a GUID is also the end of a GID
            new = f"{self._scrambled(_LINK_LOCAL | int(old, 16), 128):032x}"[16:]
        else:
            new = hashlib.blake2b(old.encode(), key=self._salt).hexdigest()
        digits = iter(new)
        return re.sub("[^:-]", lambda __: next(digits), match[0])

    def _bare_guid(self, match: re.Match[str]) -> str:
        """Any other 16 digits are a pointer or a digest."""
        return self._hardware_id(match) if match[0].lower() in self._guids else match[0]

    def _in_network(self, address: IPv4Address | IPv6Address, prefix: str | None) -> int:
        """A network, such as 10.1.0.0/16, keeps the zeros at its end."""
        new = self._address(address)
        if prefix is None or int(prefix) > address.max_prefixlen:
            return new
        host_bits = (1 << address.max_prefixlen - int(prefix)) - 1
        return new if int(address) & host_bits else new & ~host_bits

    def _address(self, address: IPv4Address | IPv6Address) -> int:
        if isinstance(address, IPv6Address) and address.ipv4_mapped:
            return 0xFFFF << 32 | self._address(address.ipv4_mapped)
        if any(address in network for network in _KEPT):
            return int(address)
        return self._scrambled(int(address), address.max_prefixlen)

    def _scrambled(self, number: int, width: int) -> int:
        """Whether a bit flips depends only on the bits before it, so addresses keep the prefixes that they share."""
        flips = 0
        for position in range(width):
            prefix = (width, position, number >> width - position)
            flip = self._flips.get(prefix)
            if flip is None:
                flip = hashlib.blake2b(repr(prefix).encode(), key=self._salt, digest_size=1).digest()[0] & 1
            flips = flips << 1 | flip
        return number ^ flips


def _special_flips() -> dict[tuple[int, int, int], int]:
    """No bit flips on the way to a special network. The first bit off that way does, so that every address changes."""
    flips: dict[tuple[int, int, int], int] = {}
    for network in _SPECIAL:
        width, number = network.max_prefixlen, int(network.network_address)
        for position in range(network.prefixlen):
            prefix = number >> width - position
            flips[width, position, prefix] = 0
            for next_bit in (0, 1):
                flips.setdefault((width, position + 1, prefix << 1 | next_bit), 1)
    return flips
