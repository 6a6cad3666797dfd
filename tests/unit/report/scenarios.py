"""Simulated runs with something to show on their pages."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import Measurement
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.tuning import Tuning
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.content.acceptance import sheet_of
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.content.document import build_report
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.storage.folder import write_report

from simulation import Fabric, simulate
from simulation.cluster import simulated_run
from unit.hosts import layout_of

GPU, NIC = "0000:24:00.0", "bnxt_re1"


def written(report, folder, exports=()):
    folder.mkdir(parents=True, exist_ok=True)
    write_report(folder, report, exports)
    assert report.output_errors == []
    return folder


def with_bad_parts(**variables):
    """h3 has a slow NIC, h6 a dead one, and h5 a slow GPU."""
    fabric = Fabric(gpus={("h5", GPU): 0.6}).set_nic("h3", NIC, 0.7).set_nic("h6", "bnxt_re4", 0)
    return simulated_run(8, fabric, **variables)


def with_a_narrow_leaf():
    """Three leaves of eight hosts. L1, with h9 to h16, has a quarter of the others' uplinks."""
    leaves = {f"h{number + 1}": f"L{number // 8}" for number in range(24)}
    healthy = simulated_run(len(leaves), tests="rail", rails=NIC)
    records = {}
    for name, record in healthy.records.items():
        records[name] = replace(record, settings={**record.settings, "switch": leaves[name]})
    measured = simulate(layout_of(records).groups["g"], Fabric(leaves=leaves, narrow={"L1": 0.25}), tests=("rail",))
    return build_report(healthy.run, records, measured.measurements)


def tuned(speeds, *, rounds=200, variants=None):
    """`speeds` has each variant's share of the current speed. It is interrupted after so many `rounds`."""
    variants = variants or {name: {"NCCL_MIN_NCHANNELS": n + 1} for n, name in enumerate(speeds)}
    report = simulated_run(4, tune=True, variants=variants)
    group, settings = layout_of(report.records).groups["g"], report.run.settings_of(report.records)["h1"]
    noise, measured = random.Random(1), []
    for number in range(100, 100 + rounds):
        tuning = Tuning(group, settings, measured, list(report.hosts))
        for trial in tuning.next_round():
            name = trial.environment
            about = {"group": "g", "round": number, "environment": name}
            about["settings_read"] = tuple(tuning.environment(name))
            for size in trial.sizes_bytes:
                speed = 300 * size / (size + 2**24) * speeds.get(name, 1) * noise.gauss(1, 0.01)
                measured.append(Measurement(trial.test, trial.hosts, size_bytes=size, busbw_gb_per_s=speed, **about))
    return build_report(report.run, report.records, [*report.measurements, *measured])


def accepted(hosts, fabric=None, *, amends=None, **variables):
    with ThreadPoolExecutor(1) as pool:  # a soak needs an event loop, and Playwright holds this thread's
        variables = {"soak": "2m", "perftest": True, **variables}
        report = pool.submit(simulated_run, hosts, fabric, accept=True, **variables).result()
    if not amends:
        return report
    return replace(report, run=replace(report.run, earlier_sheet=json.loads(json.dumps(sheet_of(amends)))))


def troubled_soak():
    """h2's GPU fails after 10 minutes. h3's becomes too hot after 12, and hotter still after 30."""

    def script(cluster):
        if cluster.at_s > 600:
            cluster.gpu_shares["h2", GPU] = 0.6
        if cluster.at_s > 720:
            cluster.hotter_c["h3", GPU] = 30 if cluster.at_s > 1800 else 22

    expect = {"gemm_tflops": 660, "max_temp_c": 90, "rail_gbps": 400}
    return accepted(6, Fabric(noise=0.01).set_nic("h6", NIC, 0), soak="40m", script=script, expect=expect)


def nights(reports, count=16):
    """h2's NIC fades, and h3's fails on two nights. So does a whole rail, and h4 is bad in the latest run."""
    for day in range(1, count + 1):
        fabric = Fabric(noise=0.002, seed=day).set_nic("h2", "bnxt_re3", 1 - 0.12 * day / count)
        if day in (2, 4):
            fabric.set_nic("h3", NIC, 0)
        for number in range(1, 7) if day in (5, 6) else ():
            fabric.set_nic(f"h{number}", "bnxt_re7", 0.3)
        if day == count:
            fabric.set_nic("h4", "bnxt_re5", 0.5)
        written(simulated_run(6, fabric, day=day, tests="rail"), reports / f"preflight-6N-202601{day:02}-090000")
