"""What a host's runner and a group's leader are told."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Optional

from .facts import Gpu
from .records import Group, Json, Measurement, Member, RenderedProfile, from_json, measurement_from_json
from .soak import Soak

Environment = Mapping[str, Optional[str]]  # None removes a variable


@dataclass(frozen=True)
class Brief:
    """For the runner that leads its group."""

    group: Group
    expected: tuple[str, ...]  # the hosts that are to join
    measurements: tuple[Measurement, ...] = ()  # what an earlier leader has found
    soak: Soak | None = None  # and how far it got with this

    @classmethod
    def load(cls, data: Json) -> Brief:
        measurements = tuple(map(measurement_from_json, data["measurements"]))
        return cls(Group.load(data["group"]), tuple(data["expected"]), measurements, data["soak"])


@dataclass(frozen=True)
class Hardware:
    """As much of its host's facts as a runner needs."""

    address: str  # on the management network
    gpus: tuple[Gpu, ...]
    vendors: Mapping[str, str | None]  # by rail, the PCI vendor of its RDMA port
    gid_indexes: Mapping[str, int | None]  # by rail, on RoCE
    counted_ports: tuple[str, ...]  # as device:port
    kernel_log_since_s: float | None
    carrier_changes: Mapping[str, int] = field(default_factory=dict)  # of the rails' interfaces, when inspected
    wires: tuple[str, ...] = ()  # the rails' interfaces that count pauses or FEC errors


@dataclass(frozen=True)
class Launch:
    """How a runner is started."""

    name: str
    payload_digest: str
    python: str | None
    launcher: tuple[str, ...]
    work_dir: str | None
    answer_timeout_s: float
    lock_wait_s: float = 0
    resumes: str | None = None  # after a leader was lost: the run, with whose id the names of its launches start
    from_outside: bool = False  # by the controller, where a process that the module left behind would be killed


@dataclass(frozen=True)
class Job:
    member: Member
    hardware: Hardware
    profile: RenderedProfile
    shared_settings: Json
    own_settings: Json
    launch: Launch
    secret: str
    seconds_left: float
    lead: Brief | None = None
    leader_at: tuple[str, int] | None = None
    environments: Mapping[str, Environment] = field(default_factory=dict)  # over the profile's, for trials to name
    files: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # by payload and path, each one's digest
    small_files: Mapping[str, str] = field(default_factory=dict)  # by digest, in base64: those that no host stores
    folder: str = ""  # for its logs, once it has been made

    @classmethod
    def load(cls, data: Json) -> Job:
        parts = {
            "member": Member.load(data["member"]),
            "hardware": from_json(Hardware, data["hardware"]),
            "profile": from_json(RenderedProfile, data["profile"]),
            "launch": from_json(Launch, data["launch"]),
            "lead": data["lead"] and Brief.load(data["lead"]),
        }
        return from_json(cls, {**data, **parts})
