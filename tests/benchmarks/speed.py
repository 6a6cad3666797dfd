"""`make bench`: whole runs on eight lab hosts, beside the floor of one Ansible task that imports torch."""

import argparse
import json
import statistics
import sys
import time
from collections import defaultdict
from contextlib import redirect_stdout

from lab import Lab
from lab.playbook import Result, Run, preflight, tool
from lab.slurm import SlurmLab

FLOOR = [{"hosts": "all", "gather_facts": False, "tasks": [{"command": f"{sys.executable} -c 'import torch'"}]}]


def floor(lab):
    (lab.folder / "floor.yml").write_text(json.dumps(FLOOR))
    return Run(lab.inventory, lab.folder / "user", playbook=lab.folder / "floor.yml").finish(), None


def healthy(lab):
    return preflight(lab), {}


def inspect(lab):
    return preflight(lab, preflight_level="inspect"), {}


def direct(lab):
    """One task a host, under srun."""
    tool("payload", lab.shared, preflight_payload="preflight.pyz")
    started = time.monotonic()
    done = lab.shell(f"srun -N{len(lab.names)} python preflight.pyz --rails rail0,rail1")
    return Result(done.returncode, done.stdout, lab.shared / "reports/latest", time.monotonic() - started), {}


def slow_nic(lab):
    lab.fabric.slow("h3", "rail1", 0.7)
    return preflight(lab), {"h3": "bad"}


def dead_nic(lab):
    lab.fabric.drop("h6", "rail0")
    return preflight(lab), {"h6": "bad"}


def six_dead_nics(lab):
    for name in lab.names[:6]:
        lab.fabric.drop(name, "rail0")
    return preflight(lab), dict.fromkeys(lab.names[:6], "bad")


def new_venv(lab):
    return preflight(lab, preflight_python=None, preflight_venv=str(lab.shared / "venv")), {}


CASES = (floor, healthy, inspect, direct, slow_nic, dead_nic, six_dead_nics, new_venv)


def module_runs():
    """By host, in a run that builds its venv."""
    with redirect_stdout(None), Lab(2) as lab:
        result = preflight(lab, "-vvv", preflight_python=None, preflight_venv=str(lab.shared / "venv"))
    return result.output.count("Using module file") / 2


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", nargs="*", default=[case.__name__ for case in CASES])
    options = parser.parse_args()
    seconds = defaultdict(list)
    for _ in range(options.runs):  # in turns, so that a change in the machine's load hits all alike
        for case in (case for case in CASES if case in (floor, healthy) or case.__name__ in options.only):
            with redirect_stdout(None), (SlurmLab if case is direct else Lab)(8) as lab:
                result, not_good = case(lab)
                assert (result.code != 0) == bool(not_good), result.output
                assert not_good is None or result.not_good() == not_good, result.output
            seconds[case.__name__].append(result.wall_s)
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    print("| Case | Median, s | Range, s | Over the floor | Over healthy |\n|---|---|---|---|---|")
    for name, median in medians.items():
        print(
            f"| {name.replace('_', ' ')} | {median:.1f} | {min(seconds[name]):.1f} to {max(seconds[name]):.1f} "
            f"| {median / medians['floor']:.2f} | {median / medians['healthy']:.2f} |"
        )
    if "new_venv" in options.only:
        print(f"\nModule runs a host: {module_runs():g}")


if __name__ == "__main__":
    main()
