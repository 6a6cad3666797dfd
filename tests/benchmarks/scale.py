"""`make scale`: how time and memory grow with the number of hosts, and how fast triage reads.

Each size runs in a process of its own.
"""

import argparse
import asyncio
import itertools
import math
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path

from ansible_collections.gpufleet.preflight.plugins.module_utils._core.job import Brief
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import without_nones
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.settings import Settings
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.run import lifecycle
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.planner import Investigation
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.coordination.leader import Leader

from benchmarks.nights import write_nights
from benchmarks.triage_speed import triage_speed
from lab import Lab
from lab.cluster import ROOT
from lab.playbook import BIN, preflight, user_environment
from lab.slurm.gpus import Gpus
from simulation import Fabric, make_group
from simulation.cluster import TORCH, facts_numbered
from simulation.fabric import measure_round
from simulation.inventory import ENVIRONMENT, write_inventory


def peak_mib(who=resource.RUSAGE_SELF):
    return resource.getrusage(who).ru_maxrss / 1024


def judging(hosts, folder):
    """Planning every round, judging and all reports, with 1% of hosts faulty. Making the data up is not timed."""
    names = [f"h{number}" for number in range(1, hosts + 1)]
    checked = {name: {"settings": {"report_dir": str(folder), "group": "g"}} for name in names}
    started = time.monotonic()
    journal = lifecycle.open_run(checked, scratch=folder, controller_pid=os.getpid())
    paused = time.monotonic()
    for number, name in enumerate(names, 1):
        facts = facts_numbered(number)
        journal.put_facts(name, facts, heard_s=facts["system"]["time_s"])
        journal.torch.put(name, value=TORCH)
    fabric = Fabric(noise=0.02)
    for index, name in enumerate(names[::100]):
        fabric.set_nic(name, f"bnxt_re{index % 8}", 0.7)
    started += time.monotonic() - paused
    lifecycle.plan(journal)
    group, measured = journal.group.take("g"), []
    investigation = Investigation(group, journal.shared)
    for number in itertools.count(1):
        trials = investigation.update(set(names), measured).next_round()
        if not trials:
            break
        paused = time.monotonic()
        new, _ = measure_round(trials, number, group, journal.shared, fabric)
        started += time.monotonic() - paused
        journal.record("g", {"event": "measured", "measurements": [without_nones(item) for item in new]})
        measured += new
    report = lifecycle.report(journal)
    assert [name for name, host in report.hosts.items() if host.verdict != "good"] == names[::100]
    assert not report.output_errors
    return {"Seconds": time.monotonic() - started, "MiB": peak_mib()}


def playbook(hosts, folder):
    """The real playbook at level `inspect`, with hosts that answer at once."""
    write_inventory(folder / "hosts.json", hosts)
    env = user_environment(**ENVIRONMENT)
    command, started = [BIN / "ansible-playbook", ROOT / "preflight.yml", "-i", "hosts.json"], time.monotonic()
    done = subprocess.run(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    assert f"{hosts} of {hosts} hosts good".encode() in done.stdout, done.stdout[-2000:]
    return {"Seconds": time.monotonic() - started, "MiB": peak_mib(resource.RUSAGE_CHILDREN)}


def history(hosts, folder):
    """The real playbook `history`, over a year of nightly runs."""
    with ProcessPoolExecutor(1) as process:  # a child starts with the peak memory of its parent
        process.submit(write_nights, folder / "reports", hosts, 365).result()
    env = user_environment(ANSIBLE_COLLECTIONS_PATH=str(ROOT / "collections"))
    with (folder / "output").open("wb") as output:
        command = [BIN / "ansible-playbook", "gpufleet.preflight.history"]
        started = subprocess.Popen(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        _, status, usage = os.wait4(started.pid, 0)
    assert status == 0, (folder / "output").read_text()[-2000:]
    said = (folder / "reports/history.md").read_text()
    worse = said.partition("## Getting worse")[2].partition("## Trends")[0]
    assert said.startswith("# 365 runs"), said[:200]
    assert [line for line in worse.splitlines() if "h7" in line and "bnxt_re3" in line], worse
    return {"Seconds of CPU": usage.ru_utime + usage.ru_stime, "MiB": usage.ru_maxrss / 1024}


def leading(hosts, folder):
    """The real leader, with 1,024 open files at most, and eight rails a host."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    group, moments = make_group(hosts, 8, gpus=True), []
    brief = Brief(group, tuple(member.name for member in group.members))

    def record(event):
        assert event["event"] not in ("lost", "left_out", "cut_off"), event
        moments.append((event["event"], time.monotonic()))

    async def lead():
        leader = Leader(brief, Settings(tests=("rail",)), secret="", host="h1", record=record)
        command = [
            sys.executable,
            "-m",
            "simulation.runners",
            "1",
            str(hosts),
            str(await leader.listen("127.0.0.1", ())),
        ]
        runners = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        await leader.lead()
        leader.dismiss()
        await asyncio.to_thread(runners.wait)

    asyncio.run(lead())
    last = dict(moments)
    rounds = sum(kind == "round" for kind, _ in moments)
    return {"Seconds a round": (last["measured"] - last["started"]) / rounds, "MiB": peak_mib()}


def lab(hosts, folder):
    """The playbook on lab hosts at 100 Mbit/s, with a slow, a one-way slow and a dead NIC."""
    with Lab(hosts, mbit=100) as cluster, redirect_stdout(None):
        cluster.fabric.slow("h2", "rail0", 0.7)
        cluster.fabric.slow("h5", "rail1", 0.5, direction="send")
        cluster.fabric.drop(f"h{hosts}", "rail1")
        result = preflight(cluster)
        assert result.not_good() == dict.fromkeys(["h2", "h5", f"h{hosts}"], "bad"), result.output[-4000:]
    return {"Seconds": result.wall_s, "Seconds a host": result.wall_s / hosts}


def slow_tools(hosts, folder):
    """The playbook at level `inspect` and default forks, on lab hosts whose nvidia-smi takes 8 s, or no time."""
    seconds = {}
    with Lab(hosts) as cluster, redirect_stdout(None):
        gpus = [Gpus(cluster, name, 1) for name in cluster.names]
        for each in gpus:
            each.show()
        for delay_s in (0, 8):
            for each in gpus:
                each.delay_the_tool(delay_s)
            result = preflight(cluster, preflight_level="inspect")
            assert all(host["facts"]["gpu_health"] for host in result.report["hosts"].values()), result.output[-4000:]
            seconds[delay_s] = result.wall_s
    return {"Seconds, instant": seconds[0], "Seconds, slow": seconds[8], "Slow over instant": seconds[8] / seconds[0]}


CASES = {
    judging: (400, 4000, 4096),
    playbook: (40, 400),
    slow_tools: (40,),
    history: (40, 400),
    leading: (100, 1000),
    lab: (8, 64),
}
MOST_SLOW_OVER_INSTANT = 2.5
MOST_MIB = {(history, 400): 500}
PARTS = [*(case.__name__ for case in CASES), "triage"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", choices=PARTS, default=PARTS)
    parser.add_argument("--hosts", nargs="*", type=int)
    options = parser.parse_args()
    for case in (case for case in CASES if case.__name__ in options.only):
        print(case.__doc__)
        first = None
        for hosts in options.hosts or CASES[case]:
            # A run's janitor erases the journal in this folder at the same moment.
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, ProcessPoolExecutor(1) as process:
                figures = process.submit(case, hosts, Path(folder)).result()
            first = first or figures
            shown = (f"{name}: {value:.2f} ({value / first[name]:.1f} times)" for name, value in figures.items())
            print(f"  {hosts} hosts. {', '.join(shown)}", flush=True)
            assert figures.get("MiB", 0) < MOST_MIB.get((case, hosts), math.inf)
            assert figures.get("Slow over instant", 0) <= MOST_SLOW_OVER_INSTANT
    if "triage" in options.only:
        assert triage_speed(), "A kind of log was read too slowly."


if __name__ == "__main__":
    main()
