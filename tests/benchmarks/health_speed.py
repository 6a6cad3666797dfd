"""How long `preflight.pyz health` takes on a made-up host of 8 GPUs and 10 NICs. `make bench-health` runs it.

The host has no GPU tool, so all of the time is our own. One second of it is the wait for the NICs' error counters.
"""

import statistics
import sys
import time

from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.run.zipapp import build_payload

from lab import Lab
from lab.hardware import Hardware

HOSTS = 4096
REPEATS = 3
MOST_S = 2.0


def write_large_run(small, large):
    """The node is the last of its hosts, so the whole file is read."""
    with large.open("w") as stream:
        for line in small.read_text().splitlines(keepends=True):
            if line.startswith('  "h1": {"verdict"'):
                stream.writelines(f"{line.replace('h1', f'a{number}').rstrip()},\n" for number in range(HOSTS - 1))
            stream.write(line)


def seconds(lab, flags):
    times = []
    for __ in range(REPEATS):
        started_s = time.monotonic()
        said = lab.hosts["h1"].run(f"cd {lab.shared}; {sys.executable} -I preflight.pyz health {flags}")
        times.append(time.monotonic() - started_s)
        assert said.startswith("h1 is good")
    return statistics.median(times)


def health_speed():
    with Lab(1, sshd=False) as lab:
        Hardware(lab.folder / "hardware").fill("mellanox", gpus="amd").install(lab.hosts["h1"])
        (lab.shared / "preflight.pyz").write_bytes(build_payload(direct=True))
        (lab.shared / "settings.yml").write_text("drain_share: 0.1\n")
        inspect = f"{sys.executable} preflight.pyz --level inspect --skip-checks host.memlock"
        lab.hosts["h1"].run(f"cd {lab.shared}; {inspect} >&2")
        write_large_run(lab.shared / "reports/latest/report.json", lab.shared / "large.json")
        size_mb = (lab.shared / "large.json").stat().st_size / 1e6
        cases = {
            "alone": "",
            "with settings and a small baseline, as in a hook": "--settings settings.yml --baseline reports/latest",
            f"with a baseline of {HOSTS} hosts ({size_mb:.0f} MB)": "--baseline large.json",
        }
        times = {name: seconds(lab, flags) for name, flags in cases.items()}
    for name, time_s in times.items():
        print(f"health, {name}: {time_s:.2f} s, {time_s / times['alone']:.2f} times the first")
    return max(times.values()) < MOST_S


if __name__ == "__main__":
    raise SystemExit(0 if health_speed() else 1)
