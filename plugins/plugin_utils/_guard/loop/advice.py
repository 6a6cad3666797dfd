"""What the guard tells the operator at its end."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from ....module_utils._core.text import listing
from ..orders import Orders
from ..record import BAD, LOST, NAMED, Attempt, Record


def first_with_the_last_failure(record: Record) -> Attempt | None:
    """The first attempt that has a traceback of it."""
    for attempt in record.attempts:
        if attempt.traceback and attempt.signature == record.attempts[-1].signature:
            return attempt
    return None


def how_to_drain(record: Record, orders: Orders) -> Iterator[str]:
    """A bad host's run is named, because `latest` moves on. No test marks the others as bad, so they go by name."""
    given = {}
    if "drain_share" in orders.values:
        given["drain_share"] = str(orders.values["drain_share"])
    bad = [item for item in record.left_out if item.reason == BAD]
    for run in dict.fromkeys(item.run for item in bad):
        yield _to_drain([item.host for item in bad if item.run == run], report=run or "", **given)
    for reason, words in ((LOST, "stopped answering in"), (NAMED, "named twice by triage in")):
        hosts = [host for host in record.left_out_for(reason) if host not in record.left_out_for(BAD)]
        if hosts:
            why, report_dir = f"{words} job {record.job}", str(orders.folder.parent)
            yield _to_drain(hosts, nodes=",".join(hosts), reason=why, report_dir=report_dir, **given)


def _to_drain(hosts: list[str], **variables: str) -> str:
    command = "ansible-playbook gpufleet.preflight.drain"
    for name, value in variables.items():
        if shlex.quote(value) == value:
            command += f" -e preflight_{name}={value}"
        else:  # Ansible splits at spaces once more, after the shell
            command += " -e " + shlex.quote(f'preflight_{name}="{value}"')
    return f"To drain {listing(hosts)}: {command}"
