"""What is kept of one node group's soak. Its size depends on the number of parts, and hardly on the time.

Times are seconds since the soak began. Its clock stands still while the group has no leader.
"""

from __future__ import annotations

from typing import TypedDict

from .records import Json

SOAK = "soak"  # among a host's tests, and as the purpose of its trials
SLICES = 144


class Event(TypedDict, total=False):
    """All the times that one thing happened to one part."""

    kind: str
    component: str | None
    at_s: float  # the first time
    count: int
    text: str


class Dip(TypedDict):
    """A part's slow cycles within one slice."""

    at_s: float  # of the slowest
    share: float  # of what was expected of it
    count: int


class PartRecord(TypedDict, total=False):
    dips: dict[str, Dip]  # by the slice's number
    slow_cycles: int  # in a row, up to now
    slow_since_s: float
    # Only of a GPU, or of the CPU that stands in for one:
    busy_s: float
    memory_bytes: int  # under test
    first_tflops: list[float]
    hot_cycles: int
    temp_c: float  # the highest
    temp_at_s: float
    temp_rises: list[list[float]]  # the time and the temperature of each new highest; since 0.4.0
    power_w: float  # the highest
    clock_mhz: float  # the lowest


class SoakedHost(TypedDict):
    held_s: float
    is_set_aside: bool
    gpus: dict[str, PartRecord]
    nics: dict[str, PartRecord]  # by the rail's label
    events: list[Event]


class Band(TypedDict):
    """One quantity, over all parts and cycles of a slice."""

    low: float
    usual: float
    high: float
    cycles: int


class Slice(TypedDict):
    at_s: float
    bands: dict[str, Band]  # of tflops, gb_per_s, temp_c and power_w


class Episode(TypedDict):
    """A search by the usual tests, with the load off its hosts."""

    at_s: float
    hosts: list[str]
    tests: list[str]
    measurements: list[Json]


class Soak(TypedDict):
    planned_s: float
    elapsed_s: float
    cycles: int
    cycles_without_traffic: int  # for want of a partner
    leaders: int
    is_done: bool
    tested_hosts: list[str]  # those that were there when the tests ended
    hosts: dict[str, SoakedHost]  # those of them that had passed
    rails_out: list[str]  # those that failed as a whole
    slices: list[Slice]
    episodes: list[Episode]  # those that found something new
    idle_search_s: float  # spent on the others
    payload_s: float
    last_speeds: dict[str, float | None]  # by rail, in the search that ends the soak


def busy_shares(soak: Soak) -> list[float]:
    """Of each GPU that was never set aside."""
    hosts = [host for host in soak["hosts"].values() if host["held_s"] and not host["is_set_aside"]]
    return [min(1.0, gpu.get("busy_s", 0) / host["held_s"]) for host in hosts for gpu in host["gpus"].values()]
