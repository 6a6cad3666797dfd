"""`preflight.pyz health`: inspect this node alone.

Whatever may hang runs in a child process under one deadline: the baseline, the probes, Slurm and the report folder.
"""

from __future__ import annotations

import argparse
import os
import socket
import sys
import time
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.facts import Facts
from ...module_utils._core.records import HostRecord, Json
from ...module_utils._core.report import Report, Run
from ...module_utils._core.settings import Settings, split_settings, whole_settings
from ...module_utils._core.text import printable
from ...module_utils._node.inspection import inspect_host
from ...module_utils._node.probing import Child
from .._schedulers import SLURM
from .baseline import read_excerpt
from .peers import LENT_SETTINGS, lent_peers, lent_settings

GOOD, BAD, NO_VERDICT = 0, 1, 2
_DEADLINE_S = 50.0  # Slurm kills its HealthCheckProgram after 60 s
_SHARE_OF_A_PROBE = 0.4  # of the deadline; they run in two waves, and each must end the tool that it started
_NO_BASELINE: Json = {"settings": {}, "own": None, "peers": []}
_DESCRIPTION = """Inspect this node alone, with no torch, traffic or peers. It also takes the flags of a direct launch,
such as --settings, --expect, --rails and --drain-share. --timeout-s is its hard deadline, and is 50 unless given."""
_EPILOG = "The exit code is 0 for good, 1 for bad, and 2 for no verdict."


def health(arguments: Sequence[str]) -> NoReturn:
    check = _Check()
    try:
        check.run(arguments)
    except PreflightError as error:
        _say(f"{check.node} has no verdict: {error}")
    except Exception as error:  # Python's own exit code would say that the node is bad
        _say(f"{check.node} has no verdict, because of an error in preflight itself: {error!r}")
    os._exit(check.exit_code)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        usage="python3 %(prog)s health [--baseline RUN] [--drain] [settings]",
        description=_DESCRIPTION,
        epilog=_EPILOG,
        allow_abbrev=False,
    )
    parser.add_argument("--baseline", metavar="RUN", help="A stored run, which lends its hosts and its settings.")
    parser.add_argument("--drain", action="store_true", help="Drain this node in Slurm if it is bad.")
    parser.add_argument(
        "--drained-exit-code",
        type=int,
        default=BAD,
        metavar="N",
        help="The exit code if this very call has drained the node. Default: 1.",
    )
    return parser


def _say(line: str) -> None:
    """A full disk or a closed pipe must not change the exit code."""
    try:
        os.write(sys.stdout.fileno(), f"{printable(line)}\n".encode(errors="replace"))
    except (OSError, AttributeError):
        return


class _Check:
    def __init__(self) -> None:
        self.node = os.environ.get("SLURMD_NODENAME") or socket.gethostname()
        self.exit_code = NO_VERDICT
        self._started = datetime.now().astimezone()
        self._started_s, self._timeout_s = time.monotonic(), _DEADLINE_S

    def run(self, arguments: Sequence[str]) -> None:
        flags, others = _parser().parse_known_args(arguments)
        given = _read_settings(others)
        self._timeout_s = given.get("timeout_s", _DEADLINE_S)
        baseline = flags.baseline or given.get("baseline")
        excerpt = _NO_BASELINE
        if baseline:
            names = (self.node, socket.gethostname())
            excerpt = self._wait(Child(partial(read_excerpt, baseline, names)), f"reading {baseline}")
        values = {**lent_settings(excerpt), **_for_an_inspection(given)}
        report = self._judge(values, excerpt)
        if self.exit_code == BAD and flags.drain:
            self._drain(report, whole_settings(*split_settings(values)), flags.drained_exit_code)

    def _left_s(self) -> float:
        return max(0.0, self._timeout_s - (time.monotonic() - self._started_s))

    def _wait(self, child: Child, doing: str) -> Any:
        return child.answer(self._left_s(), f"{doing} did not end within the deadline of {self._timeout_s:g} s.")

    def _judge(self, values: Json, excerpt: Json) -> Report:
        shared, own = split_settings(values)
        inspection = Child(partial(_inspect, whole_settings(shared, own), _SHARE_OF_A_PROBE * self._timeout_s))
        from .verdict import judge_node, lines_about  # compiled while the probes wait for their counters

        facts = self._wait(inspection, "the inspection")
        peers = lent_peers(excerpt, facts)
        scheduler = SLURM if "SLURMD_NODENAME" in os.environ else None
        started, duration_s = self._started.isoformat(timespec="seconds"), time.monotonic() - self._started_s
        run = Run("health", started, round(duration_s, 1), None, shared, scheduler=scheduler)
        report = judge_node(run, self.node, HostRecord(own, facts), peers, peers[0]["group"] if peers else None)
        for line in lines_about(report, self.node):
            _say(line)
        self.exit_code = {"good": GOOD, "bad": BAD}.get(report.hosts[self.node].verdict, NO_VERDICT)
        return report

    def _drain(self, report: Report, settings: Settings, drained_exit_code: int) -> None:
        """The node is bad, whatever fails here. The drain comes first, because the report folder may hang."""
        from .._schedulers.slurm.states import Slurm
        from .draining import drain, keep_evidence

        try:
            draining = Child(partial(drain, report, self.node, Slurm(), settings.drain_share, self._left_s()))
            is_new, sentence = self._wait(draining, "draining it")
            _say(sentence)
            if is_new:
                self.exit_code = drained_exit_code
                reports = Path(settings.report_dir).expanduser().absolute()
                _say(self._wait(Child(partial(keep_evidence, report, self.node, reports)), "writing its evidence"))
        except PreflightError as error:
            _say(str(error))


def _read_settings(arguments: Sequence[str]) -> Json:
    """To compile the libraries that read them takes a while, so that is done only where there are any."""
    if not arguments:
        return {}
    from .._direct.options import read_options

    return read_options(arguments)


def _for_an_inspection(given: Json) -> Json:
    """The settings file of a whole run may be given. What would ask for traffic or for other hosts is left out."""
    kept = {name: value for name, value in given.items() if name in (*LENT_SETTINGS, "report_dir", "drain_share")}
    return {**kept, "level": "inspect"}


def _inspect(settings: Settings, most_probe_s: float) -> Facts:
    for name in list(os.environ):
        # A prolog has the job's share of the GPUs in these. The container toolkit's variable really hides the others.
        if name.endswith("_VISIBLE_DEVICES") and name != "NVIDIA_VISIBLE_DEVICES":
            del os.environ[name]
    facts = inspect_host(
        Path("/"),
        timeout_s=min(settings.probe_timeout_s, most_probe_s),
        management_interface=settings.management_interface,
        brief=not settings.rules,  # a rule may ask for any fact
    )
    if job := os.environ.get("SLURM_JOB_ID"):  # in an epilog, the GPUs are still hot from it
        facts["busy"].append(f"Slurm job {job} is starting, running or ending")
    return facts
