"""A scheduler in memory, and stored runs, for the tests of drain, recheck, status and repair."""

import json
import time
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache

from ansible_collections.gpufleet.preflight.plugins.module_utils._core.checks import finding
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import HostRecord
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.retest import Retest
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.afterwards.recheck import Records
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.content.document import build_report
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.storage.runs import run_folders
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._schedulers.cluster import Activity, RebootRefusedError
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._schedulers.policy import Mark, Standing

from simulation import Fabric
from simulation.cluster import simulated_run
from unit.hosts import as_stored


class MadeUpCluster:
    """It keeps its marks as text, as the real ones do. A reboot takes no time, unless the node is in `hangs`."""

    name = "Slurm"

    def __init__(self, size=8):
        self.names = [f"h{number}" for number in range(1, size + 1)]
        self.texts, self.held, self.doing, self.block_of = {}, {}, {}, {}
        self.rebooted, self.hangs, self.refuses, self.loans = [], set(), set(), []
        self.can_reboot = True

    def mark(self, node):
        return Mark.load(json.loads(self.texts[node]), 1) if node in self.texts else None

    def standings(self):
        return {
            node: Standing(self.mark(node), self.held.get(node), node not in {*self.texts, *self.held, *self.doing})
            for node in self.names
        }

    def drain(self, node, mark):
        self.texts[node] = json.dumps(mark.to_json())

    def resume(self, node):
        del self.texts[node]

    def activities(self):
        return {node: self.doing.get(node, Activity()) for node in self.names}

    def nodes_with_jobs(self):
        return {node for node, activity in self.doing.items() if activity.is_busy}

    def allows_ssh(self, found_through):
        return True

    def blocks(self):
        return self.block_of

    def take(self, loan, seconds):
        self.loans.append(loan)
        return {}

    def give_back(self, loan):
        pass

    def rebooter(self):
        return self if self.can_reboot else None

    def reboot(self, node):
        if node in self.refuses:
            raise RebootRefusedError("Access denied")
        self.rebooted.append(node)

    def booted_s(self, node):
        return 1000 + 500 * (node in self.rebooted and node not in self.hangs)


def mark_of(*checks, part="0000:01:00.0"):
    retest = Retest(faults=tuple((check, part) for check in checks), terms=())
    return Mark(f"{checks[0]}: It failed.", retest, first_s=int(time.time()) - 60)


@cache
def run_with(*slow, hosts=4, env=None):
    fabric = Fabric()
    for name in slow:
        fabric.set_nic(name, "bnxt_re1", 0.5)
    return simulated_run(hosts, fabric, tests="rail", **({"env": env} if env else {}))


def without_reaching(*names, **variables):
    """A run on h1 to h4, in which these hosts did not answer and the others passed."""
    others = [name for name in ("h1", "h2", "h3", "h4") if name not in names]
    report = simulated_run(others or 4, tests="rail", **variables)
    records = {}
    for name in others:
        records[name] = replace(report.records[name], facts={**report.records[name].facts, "hostname": name})
    for name in names:
        records[name] = HostRecord({}, problems=(finding("host.unreachable", name, "Connection refused."),))
    return build_report(report.run, records, report.measurements if others else [])


def stored(reports, *runs):
    """The oldest first, an hour apart."""
    for hours_ago, report in enumerate(reversed(runs), 1):
        started = datetime.now().astimezone() - timedelta(hours=hours_ago)
        folder = reports / f"preflight-{len(report.hosts)}N-{started:%Y%m%d-%H%M%S}"
        folder.mkdir(parents=True)
        run = replace(report.run, id=folder.name, started=started.isoformat())
        (folder / "report.json").write_text(json.dumps(as_stored(replace(report, run=run))))
        (folder / "bad_hosts.txt").write_text("".join(f"{name}\n" for name in report.bad_hosts))
    return Records(run_folders(reports))
