"""`make false-alarms`: twenty runs on eight healthy lab hosts, every second one beside busy CPU loops."""

import os
import statistics
import subprocess
import sys
from contextlib import ExitStack, redirect_stdout

from lab import Lab
from lab.playbook import DEADLINE_S, preflight

RUNS = 20
LOOP = f"import time\nend = time.monotonic() + {DEADLINE_S}\nwhile time.monotonic() < end: pass"


def one_run(loops):
    with Lab(8) as lab, ExitStack() as stack, redirect_stdout(None):
        for _ in range(loops):
            stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", LOOP])).kill)
        return preflight(lab).report


def main():
    print("| Busy loops | Runs | False alarms | Runs with a warning | Spread of rail figures | Lowest, of the median |")
    print("|---|---|---|---|---|---|")
    failed = []
    for loops in (0, 2 * os.cpu_count()):
        reports = [one_run(loops) for _ in range(RUNS // 2)]
        speeds = [item["busbw_gb_per_s"] or 0 for report in reports for item in report["measurements"] if item["rail"]]
        alarms, median = [report for report in reports if not report["passed"]], statistics.median(speeds)
        warned = [report for report in reports if any(part["findings"] for part in (report, *report["hosts"].values()))]
        print(
            f"| {loops} | {len(reports)} | {len(alarms)} | {len(warned)} "
            f"| {statistics.stdev(speeds) / median:.1%} | {min(speeds) / median:.0%} |",
            flush=True,
        )
        failed += alarms
    for report in failed:
        print(*(item["message"] for part in (report, *report["hosts"].values()) for item in part["findings"]))
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
