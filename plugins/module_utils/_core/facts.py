"""What inspection reads off a host. `None` means unknown, never zero."""

from __future__ import annotations

from typing import TypedDict


class Gpu(TypedDict):
    pci: str
    pci_path: list[str]
    vendor: str
    device_id: str | None
    model: str | None
    driver: str | None


class Gid(TypedDict):
    index: int
    gid: str
    type: str | None
    netdev: str | None


class RdmaPort(TypedDict):
    device: str
    port: int
    vendor: str | None
    vendor_id: str | None
    device_id: str | None
    driver: str | None
    firmware: str | None
    pci: str | None
    pci_path: list[str]
    state: str | None
    phys_state: str | None
    rate_gbps: float | None
    link_layer: str | None
    netdev: str | None
    gids: list[Gid]
    verbs_device: str | None


class Interface(TypedDict):
    name: str
    up: bool
    state: str | None
    mtu: int | None
    rate_gbps: float | None
    addresses: list[str]
    pci: str | None
    pci_path: list[str]


class Management(TypedDict):
    interface: str
    address: str


class NotRun(TypedDict):
    probe: str
    reason: str
    hung: bool


class Facts(TypedDict):
    hostname: str
    gpus: list[Gpu]
    rdma: list[RdmaPort]
    interfaces: list[Interface]
    management: Management | None
    limits: dict[str, int | str]
    versions: dict[str, str | None]
    busy: list[str]
    not_run: list[NotRun]
