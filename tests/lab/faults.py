"""Faults inside a host."""

from pathlib import Path


def faulty_torch(fault):
    """Host variables under which a large all-reduce is `slow`, or gives a `hang`, a `crash` or `wrong` values."""
    return {"preflight_env": {"PYTHONPATH": str(Path(__file__).parent / "faulty_torch"), "LAB_TORCH_FAULT": fault}}


def kill_host(lab, name):
    """As a power cut does: its links go first, so that no connection is closed in good order."""
    for network in ("mgmt", "rail0", "rail1"):
        lab.fabric.unplug(name, network)
    lab.hosts[name].close()


def leader_of(lab, but=()):
    led = [name for name in lab.names if list((lab.folder / name / "tmp").glob("*/runs-*/*/events.jsonl"))]
    return next(name for name in led if name not in but)
