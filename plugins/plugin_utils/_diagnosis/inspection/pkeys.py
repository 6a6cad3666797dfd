"""InfiniBand's partition keys, which the subnet manager gives to each port."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ....module_utils._core.checks import finding
from ....module_utils._core.partitions import keys_of, partition_of, partitions_of
from ....module_utils._core.records import Finding
from ....module_utils._core.text import listing
from ..votes import majority
from .nccl_view import c_integer
from .subject import Peers

_DEFAULT_PARTITION = 0x7FFF


class _Table(NamedTuple):
    host: str
    nic: str
    keys: frozenset[int]
    used: int  # the key at the index that NCCL takes, or 0

    @property
    def partitions(self) -> set[int]:
        return partitions_of(self.keys)


def _by_rail(hosts: Peers) -> dict[str, list[_Table]]:
    rails = defaultdict(list)
    for host in hosts:
        for rail, __ in host.ports:
            listed = keys_of(host.facts, rail)
            if listed is not None:
                keys = dict(enumerate(listed))
                used = keys.get(c_integer(host.nccl_setting("NCCL_IB_PKEY", "0")) or 0, 0)
                rails[rail.label].append(_Table(host.name, rail.name, frozenset(keys.values()), used))
    return rails


def _named(partitions: Iterable[int]) -> str:
    return listing(f"{partition:#06x}" for partition in partitions)


def partition_keys(hosts: Peers) -> Iterator[Finding]:
    """The order of a table matters only at the index that NCCL takes."""
    for label, tables in _by_rail(hosts).items():
        for_nccl = majority(partition_of(table.used) for table in tables)
        if for_nccl is None:
            seen = listing(f"{table.used:#06x} on {table.host}" for table in tables)
            message = f"The partition key that NCCL takes on {label} is {seen}."
            yield finding("rdma.pkey_split", (table.host for table in tables), message, label)
            continue
        members = Counter(partition for table in tables for partition in table.partitions)
        usual = {partition for partition, count in members.items() if 2 * count > len(tables)}
        usual_key = majority(table.used for table in tables)
        for table in tables:
            if difference := _difference(table, usual, for_nccl, usual_key):
                check, words = difference
                yield finding(check, table.host, f"{table.nic} {words}.", table.nic)


def _difference(table: _Table, usual: set[int], for_nccl: int, usual_key: int | None) -> tuple[str, str] | None:
    if lacking := usual - table.partitions:
        return "rdma.pkey", f"is not in partition {_named(lacking)}, as its peers are"
    if partition_of(table.used) != for_nccl:
        return "rdma.pkey", f"has the key {table.used:#06x} where NCCL looks; its peers have partition {for_nccl:#06x}"
    if usual_key is not None and table.used < usual_key:
        return "rdma.pkey_differs", f"is a limited member of partition {for_nccl:#06x}; its peers are full members"
    if extra := table.partitions - usual - {_DEFAULT_PARTITION}:
        return "rdma.pkey_differs", f"is in partition {_named(extra)}, which half or more of its peers are not"
    return None


INSPECTIONS = (partition_keys,)
