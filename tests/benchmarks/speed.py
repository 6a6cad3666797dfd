"""`make bench`: whole runs on eight lab hosts, beside the floor of one Ansible task that imports torch."""

import argparse
import json
import re
import statistics
import sys
import time
from collections import defaultdict
from contextlib import redirect_stdout

from lab import Lab
from lab.kubernetes import KubernetesLab
from lab.kubernetes.cluster import EXAMPLES
from lab.playbook import Result, Run, preflight, tool
from lab.slurm import SlurmLab

FLOOR = [{"hosts": "all", "gather_facts": False, "tasks": [{"command": f"{sys.executable} -c 'import torch'"}]}]
MOST_FOR_A_SLOW_NIC = 1.2  # times a healthy run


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


def on_kubernetes(runs):
    """Four nodes, each beside the same run without Kubernetes."""
    seconds = defaultdict(list)
    with redirect_stdout(None), KubernetesLab(4, sshd=True) as nodes, SlurmLab(4) as slurm:
        nodes.give_the_examples_their_files()
        for _ in range(runs):
            fleet = nodes.start("kubernetes", preflight_pod_template=str(JOB), preflight_rails="rail0,rail1").finish()
            results = {"playbook": fleet, "ssh": healthy(nodes)[0], "srun": direct(slurm)[0], "gate": gate(nodes)}
            for name, result in results.items():
                assert (result.code, result.not_good()) == (0, {}), result.output
                seconds[name].append(result.wall_s)
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    for ours, other in (("playbook", "ssh"), ("gate", "srun")):
        print(f"{ours}: {medians[ours]:.1f} s; {other}: {medians[other]:.1f} s; {medians[ours] / medians[other]:.2f}")


def gate(lab):
    """From `kubectl apply` until the report is written, and all four pods have said so."""
    job, started = re.sub(r"\b3\b", "4", JOB.read_text()), time.monotonic()
    lab.kubectl("apply", "--filename=-", given=job)
    time.sleep(8)  # asking would take CPU time from it, and it cannot have ended yet
    while "is still going" in (lab.reports / "latest/report.md").read_text():
        time.sleep(0.1)
    code = max(state["exitCode"] for state in lab.gate_states(4).values())
    wall_s = time.monotonic() - started
    lab.kubectl("delete", "job", "train", "--cascade=foreground")
    return Result(code, "", lab.reports / "latest", wall_s)


JOB = EXAMPLES / "gated-job.yml"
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
    parser.add_argument("--kubernetes", action="store_true")
    options = parser.parse_args()
    if options.kubernetes:
        on_kubernetes(options.runs)
        return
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
    if "slow_nic" in medians:
        ratio = medians["slow_nic"] / medians["healthy"]
        print(f"\nA run with a slow NIC takes {ratio:.2f} times a healthy one. The most is {MOST_FOR_A_SLOW_NIC}.")
        assert ratio <= MOST_FOR_A_SLOW_NIC


if __name__ == "__main__":
    main()
