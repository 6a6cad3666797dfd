"""A soak's size and its growth: 72 simulated hours on 512 hosts, or real time on four lab hosts."""

import argparse
import os
import resource
import statistics
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.storage.folder import write_report

from lab import Lab
from lab.playbook import start
from simulation import Fabric
from simulation.cluster import simulated_run


def simulated(options):
    report = simulated_run(options.hosts or 512, Fabric(noise=0.02, dips=0.001), soak=options.time, accept=True)
    with tempfile.TemporaryDirectory() as folder:
        write_report(Path(folder), report)
        for name in ("report.json", "report.html", "acceptance.html"):
            print(f"{name}: {Path(folder, name).stat().st_size / 1e6:.1f} MB")
    nics = [nic for host in report.run.soaks["g"]["hosts"].values() for nic in host["nics"].values()]
    print(f"Dips: {sum(dip['count'] for nic in nics for dip in nic.get('dips', {}).values())}")
    print(f"Verdicts: {report.counts}; errors: {report.output_errors}")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB")


def _footprint(lab):
    """Of all the hosts' processes: private memory in MiB, and open files."""
    kib = files = 0
    for host in lab.hosts.values():
        for pid, command in host.processes().items():
            with suppress(OSError):
                lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines() if " run " in command else []
                kib += sum(int(line.split()[1]) for line in lines if line.startswith("Pss_Anon"))
                files += len(os.listdir(f"/proc/{pid}/fd")) if lines else 0
    return kib / 1024, files


def real(options):
    with Lab(options.hosts or 4) as lab:
        run = start(lab, preflight_soak=options.time)
        run.wait_for("soak: 0 s of ")
        samples = []
        while run.process.poll() is None:
            samples.append(_footprint(lab))
            time.sleep(5)
        result = run.finish()
    tenth = max(1, len(samples) // 10)
    for title, part in (("second", samples[tenth : 2 * tenth]), ("ninth", samples[-2 * tenth : -tenth])):
        memory, files = map(statistics.median, zip(*part))
        print(f"In the {title} tenth: {memory:.0f} MiB, {files:.0f} open files")
    return result.code


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["simulated", "real"])
    parser.add_argument("time")
    parser.add_argument("--hosts", type=int)
    given = parser.parse_args()
    raise SystemExit({"simulated": simulated, "real": real}[given.kind](given))
