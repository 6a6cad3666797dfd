"""`make bench`, second part: how long the guard takes to start a job again, and what its watch costs the job."""

import argparse
import os
import statistics
import time
from collections import defaultdict
from contextlib import redirect_stdout, suppress
from pathlib import Path

from lab.faults import kill_host
from lab.guarded import GuardedJob, prepare
from lab.slurm import SlurmLab

HOSTS, NEEDED = 8, 4
# An attempt has started when its command has, on the last of its hosts.
COMMAND = "sh -c 'date +%s.%N >> began; exec torchrun train.py'"
CRASH = "if rank == 1: Path('fault').unlink(); Path('failed').write_text(str(time.time())); os._exit(1)"
WINDOW_S = 20


def direct_quick(lab):
    folder, started = prepare(lab), time.monotonic()
    lab.shell(f"cd {folder}; srun -N{HOSTS} python preflight.pyz --rails rail0,rail1").check_returncode()
    return time.monotonic() - started


def cpu_s(lab):
    """Of the guard's processes and their sruns, and of the job's."""
    used = {"guard": 0, "job": 0}
    for host in lab.hosts.values():
        for pid, command in host.processes().items():
            with suppress(OSError):
                on_cpu_ns = sum(
                    int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")
                )
                if "preflight.pyz" in command:
                    used["guard"] += on_cpu_ns / 1e9
                elif "train.py" in command:
                    used["job"] += on_cpu_ns / 1e9
    return used


def share_of_the_watch(lab):
    before = cpu_s(lab)
    time.sleep(WINDOW_S)
    after = cpu_s(lab)
    return (after["guard"] - before["guard"]) / (after["job"] - before["job"])


def start_of(job, attempt):
    began = job.folder / "began"
    job.wait_for(lambda: len(began.read_text().split()) == attempt * NEEDED)
    return max(map(float, began.read_text().split()))


def one_run():
    with redirect_stdout(None), SlurmLab(HOSTS) as lab:
        measured = {"quick": direct_quick(lab)}
        # The job computes all the time, so that whatever the guard takes is taken from it.
        busy = "TRAIN_PAUSE_S=0 TRAIN_BATCH=65536 TRAIN_TIMEOUT_S=600"
        job = GuardedJob.submit(lab, f"--min-good {NEEDED} --restarts 1", COMMAND, env=busy)
        job.wait_until_it_trains()
        measured["watch"] = share_of_the_watch(lab)

        job.break_with(CRASH)
        measured["a rank crashes"] = start_of(job, 2) - float((job.folder / "failed").read_text())

        job.wait_until_it_trains(attempt=2)
        failed_s = time.time()
        kill_host(lab, "h3")
        measured["a host is powered off"] = start_of(job, 3) - failed_s
        assert "h3" not in job.attempts[2]["hosts"]
    return measured


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    results = defaultdict(list)
    for __ in range(parser.parse_known_args()[0].runs):
        for name, value in one_run().items():
            results[name].append(value)
    shares, quick_s = results.pop("watch"), statistics.median(results["quick"])
    print(f"\nA guarded job on {NEEDED} of {HOSTS} hosts, on {os.cpu_count()} cores.\n")
    print("| Case | Median, s | Range, s | Over a direct `quick` |\n|---|---|---|---|")
    for name, times in results.items():
        case = "A direct `quick`" if name == "quick" else f"From the failure to the next attempt, when {name}"
        median = statistics.median(times)
        print(f"| {case} | {median:.1f} | {min(times):.1f} to {max(times):.1f} | {median / quick_s:.2f} |")
    print(f"\nWatching takes {statistics.median(shares):.2%} of the job's CPU time, and at most {max(shares):.2%}.")


if __name__ == "__main__":
    main()
