"""`make truth`: our figures beside iperf3's on the same link in the same run. It fails on a missed target."""

import json
import statistics
import sys
from contextlib import redirect_stdout

from lab import Lab
from lab.fabric import address
from lab.playbook import preflight

RUNS = 3
MOST_OFF = {"rail": 0.03, "allreduce": 0.06}


def iperf3_gb_per_s(lab):
    lab.hosts["h2"].run("iperf3 --server --one-off --daemon; sleep 0.5")
    result = json.loads(lab.hosts["h1"].run(f"iperf3 --json --omit 1 --time 4 --client {address('h2', 'rail0')}"))
    return result["end"]["sum_received"]["bits_per_second"] / 8e9


def main():
    ratios = {test: [] for test in MOST_OFF}
    for _ in range(RUNS):
        with Lab(2) as lab, redirect_stdout(None):
            measured, truth = preflight(lab, preflight_rails="rail0").report["measurements"], iperf3_gb_per_s(lab)
        for item in (item for item in measured if item["test"] in ratios):
            ratios[item["test"]].append(item["busbw_gb_per_s"] / truth)
    print("| Test | Over iperf3, median | Range |\n|---|---|---|")
    for test, seen in ratios.items():
        print(f"| `{test}` | {statistics.median(seen):.3f} | {min(seen):.3f} to {max(seen):.3f} |")
    return any(abs(statistics.median(seen) - 1) > MOST_OFF[test] for test, seen in ratios.items())


if __name__ == "__main__":
    sys.exit(main())
