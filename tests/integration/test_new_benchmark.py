"""CONTRIBUTING's steps for a new test, on a copy of the collection: one spec and one file each."""

import csv
import shutil

import pytest

from lab.cluster import ROOT
from lab.playbook import preflight

SPECS = """
    Spec("wakeup", Kind.SET, Figure("wait_ms", "ms", lower_is_better=True)),
    Spec("spin", Kind.DEVICE, Figure("turn_us", "µs", lower_is_better=True)),
)
SPECS ="""
WAKEUP = """
import os
import time


def measure(rank, sizes_bytes):
    rank.agree_on_most(0)
    started = time.perf_counter()
    time.sleep(float(os.environ.get("SLEEP_S", 0.3)))
    rank.agree_on_most(0)
    return [{"size_bytes": sizes_bytes[-1], "variant": "cold", "wait_ms": 1000 * (time.perf_counter() - started)}]
"""
SPIN = """
from .harness import Operation, repeated


def measure(rank, sizes_bytes):
    data = rank.pattern(1024)
    return [{"size_bytes": 1024, "turn_us": 1e6 * rank.time(Operation(1024, repeated(data.sum)))}]
"""


@pytest.mark.matrix
def test_a_test_with_a_figure_of_its_own_is_planned_judged_and_reported(new_lab, tmp_path):
    for name in ("collections", "meta", "playbooks", "plugins", "roles"):
        shutil.copytree(ROOT / name, tmp_path / name, symlinks=True)
    for name in ("galaxy.yml", "preflight.yml"):
        shutil.copy(ROOT / name, tmp_path)
    suite = tmp_path / "plugins/module_utils/_core/suite.py"
    suite.write_text(suite.read_text().replace("\n)\nSPECS =", SPECS))
    (tmp_path / "plugins/plugin_utils/_payload/benchmarks/wakeup.py").write_text(WAKEUP)
    (tmp_path / "plugins/plugin_utils/_payload/benchmarks/spin.py").write_text(SPIN)

    lab = new_lab(4)
    lab.write_inventory(h3={"preflight_env": {"SLEEP_S": "2"}})
    result = preflight(lab, playbook=tmp_path / "preflight.yml", preflight_tests="spin,wakeup")

    assert (result.not_good(), result.failures("h3")) == ({"h3": "bad"}, [("collective.host", "wakeup")])
    assert " ms (cold), against " in result.said("h3")
    assert (result.report["hosts"]["h1"]["tests"], result.report["output_errors"]) == (["wakeup", "spin"], [])
    with (result.folder / "measurements.csv").open() as table:
        waits = [float(row["wait_ms"]) for row in csv.DictReader(table) if row["test"] == "wakeup"]
    assert min(waits) >= 300
    assert max(waits) >= 2000
    for output in ("report.md", "report.html"):
        assert "wait_ms, ms; lower is better" in (result.folder / output).read_text().replace("\\", "")
        assert "µs" in (result.folder / output).read_text()
    metrics = (result.folder / "metrics.prom").read_text()
    assert 'preflight_figure{group="cpu",test="wakeup"' in metrics
    assert 'preflight_figure{host="h1",test="spin"' in metrics
