"""One node's verdict, on the reference clusters, against a baseline that was really written."""

import copy
import json
import time
from functools import cache

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import HostRecord
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.report import Run
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.settings import split_settings
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.afterwards.recheck import Records
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._health import baseline
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._health.baseline import read_excerpt
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._health.draining import drain, keep_evidence
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._health.peers import lent_peers, lent_settings
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._health.verdict import judge_node
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.storage.folder import write_report
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.storage.runs import run_folders
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._schedulers.policy import Mark, Standing

from simulation.reference import CLUSTERS, DGX_H100, MI300X, read, run
from unit.diagnosis import test_reference_clusters as faults

NO_BASELINE = {"settings": {}, "own": None, "peers": []}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    @cache
    def folder_of(name):
        folder = tmp_path_factory.mktemp("run")
        cluster = next(cluster for cluster in CLUSTERS if cluster.name == name)
        write_report(folder, run(cluster, 8, level="inspect"), pages=False)
        return folder

    return lambda cluster=DGX_H100: folder_of(cluster.name)


@cache
def _healthy():
    return read(DGX_H100.host(3)).facts


@pytest.fixture
def facts():
    return copy.deepcopy(_healthy())


def judged(facts, folder=None, node="h3"):
    excerpt = read_excerpt(str(folder), [node]) if folder else NO_BASELINE
    shared, own = split_settings({**lent_settings(excerpt), "level": "inspect"})
    peers = lent_peers(excerpt, facts)
    about = Run("health", "2026-01-02T09:00:00+00:00", 1, None, shared, scheduler="slurm")
    return judge_node(about, node, HostRecord(own, facts), peers, peers[0]["group"] if peers else None)


def outcome(facts, folder=None, node="h3"):
    host = judged(facts, folder, node).hosts[node]
    return host.verdict, {item.check for item in host.findings if item.severity == "fail"}


@pytest.mark.parametrize("cluster", CLUSTERS, ids=str)
def test_a_healthy_node_is_good_alone_with_its_baseline_and_with_one_that_lacks_it(stored, cluster):
    facts = read(cluster.host(3)).facts
    assert outcome(facts) == outcome(facts, stored(cluster)) == ("good", set())
    newcomer = judged(facts, stored(cluster), node="new")
    assert (newcomer.hosts["new"].verdict, len(newcomer.hosts)) == ("good", 5)


@pytest.mark.parametrize("cluster", [DGX_H100, MI300X], ids=str)
@pytest.mark.parametrize(
    "fault",
    [
        *(faults.port_down, faults.nic_gone, faults.narrow_link_of_a_nic, faults.narrow_link_of_a_gpu),
        *(faults.uncorrectable_error, faults.link_between_gpus_down, faults.gpu_gone, faults.fault_in_the_kernels_log),
    ],
)
def test_a_fault_is_found_beside_a_job_too(stored, cluster, fault):
    host = cluster.host(3)
    due = {check for check, __ in fault(host)}
    facts = {**read(host).facts, "busy": ["Slurm job 7 is running"]}
    verdict, found = outcome(facts, stored(cluster))
    assert (verdict, due - found) == ("bad", set())


def test_hosts_of_another_model_are_no_peers(stored, facts):
    assert list(judged(facts, stored(MI300X), node="new").hosts) == ["new"]


def test_what_a_job_and_a_hook_do_to_a_node_is_no_fault(stored):
    host = DGX_H100.host(3)
    host.later_log.append(f"NVRM: Xid (PCI:{host.gpus[0].function.address[:-2]}): 31, pid=8120, name=python, MMU Fault")
    facts = read(host).facts
    facts["busy"] = ["another preflight run is measuring it"]
    facts["limits"]["memlock_bytes"] = 8 * 2**20
    for gpu in facts["gpu_health"]:
        gpu.update(memory_used_bytes=79 * 2**30, throttled=["heat", "hardware slowdown"])
    assert outcome(facts, stored()) == ("good", set())


@pytest.mark.parametrize(
    ("causes", "busy", "verdict"),
    [
        (["hardware slowdown"], True, "untested"),
        (["power brake", "hardware slowdown"], True, "bad"),
        (["heat"], False, "bad"),
    ],
)
def test_a_slowdown_is_a_fault_where_no_job_explains_it(facts, causes, busy, verdict):
    facts["gpu_health"][0]["throttled"], facts["busy"] = causes, ["a job"] * busy
    assert outcome(facts)[0] == verdict


def test_a_link_that_is_down_just_after_a_boot_gives_no_verdict_but_an_ecc_error_does(stored):
    host = DGX_H100.host(3)
    faults.port_down(host)
    facts = read(host).facts
    facts["system"]["uptime_s"] = 40
    assert outcome(facts, stored())[0] == "untested"
    facts["gpu_health"][0]["uncorrected_errors"] = 1
    assert outcome(facts, stored())[0] == "bad"


def test_a_file_server_that_answered_in_the_baseline_may_be_down_now(stored, facts):
    next(mount for mount in facts["mounts"] if mount["kind"] == "network")["state"] = "hung"
    assert outcome(facts, stored())[0] == "untested"


def test_gpus_that_no_tool_has_read_are_not_good(facts):
    facts["gpu_health"] = None
    facts["not_run"].append({"probe": "gpu_health", "reason": "nvidia-smi is not installed", "hung": False})
    assert outcome(facts)[0] == "untested"


def test_only_the_nearest_good_hosts_are_parsed_and_any_layout_gives_the_same(stored, tmp_path, monkeypatch):
    parsed, whole = [], json.loads((stored() / "report.json").read_text())
    monkeypatch.setattr(baseline, "_parsed", lambda host, parse=baseline._parsed: parsed.append(host) or parse(host))
    excerpt = read_excerpt(str(stored()), ["h5"])
    assert [host.name for host in parsed] == ["h5", "h3", "h4", "h6", "h7"]
    for layout in (whole, excerpt):
        (tmp_path / "other.json").write_text(json.dumps(layout, indent=1))
        assert read_excerpt(str(tmp_path / "other.json"), ["h5"]) == excerpt


def test_a_node_is_found_by_its_host_name_where_the_inventory_has_an_alias(stored, tmp_path):
    (tmp_path / "report.json").write_text(
        (stored() / "report.json").read_text().replace('\n  "h5": {', '\n  "five": {')
    )
    assert read_excerpt(str(tmp_path), ["node5", "h5"])["own"]["name"] == "five"


@pytest.mark.parametrize("share", [0, 0.001, 0.5])
def test_a_truncated_baseline_is_refused(stored, tmp_path, share):
    text = (stored() / "report.json").read_text()
    (tmp_path / "report.json").write_text(text[: int(len(text) * share)])
    with pytest.raises(PreflightError, match="is truncated"):
        read_excerpt(str(tmp_path), ["h8"])


def test_a_waiver_of_the_baseline_expires():
    waivers = [{"check": "gpu.ecc", "expires": day, "expired": False} for day in ("2020-01-01", "2999-01-01")]
    lent = lent_settings({**NO_BASELINE, "settings": {"waivers": waivers}})
    assert [waiver["expired"] for waiver in lent["waivers"]] == [True, False]


class Scheduler:
    name = "Slurm"

    def __init__(self, at_the_same_time=()):
        self.nodes = {f"h{number}": Standing() for number in range(1, 9)}
        self._others = at_the_same_time

    def standings(self):
        return dict(self.nodes)

    def drain(self, node, mark):
        self.nodes.update(dict.fromkeys((node, *self._others), Standing(mark)))

    def resume(self, node):
        self.nodes[node] = Standing()


@pytest.fixture
def bad(stored, facts):
    del facts["gpus"][2], facts["gpu_health"][2]
    return judged(facts, stored())


def test_a_drain_asks_for_a_peer_at_the_recheck_and_never_overwrites_a_reason(bad):
    scheduler = Scheduler()
    assert drain(bad, "h3", scheduler, 0.25, 50).is_new
    mark = scheduler.nodes["h3"].mark
    assert (mark.reason.startswith("expect.gpus"), "peers>=1" in mark.retest.terms) == (True, True)
    for standing in (Standing(Mark("an earlier fault", mark.retest)), Standing(held="drained: new fans")):
        scheduler.nodes["h3"] = standing
        assert (drain(bad, "h3", scheduler, 0.25, 50).is_new, scheduler.nodes["h3"]) == (False, standing)


def test_nodes_that_fail_at_the_same_time_stay_within_the_share(bad):
    scheduler = Scheduler(at_the_same_time=("h1", "h2"))
    with pytest.raises(PreflightError, match="at the same time"):
        drain(bad, "h3", scheduler, 0.25, 50)
    assert scheduler.nodes["h3"] == Standing()


@pytest.mark.parametrize("step", ["standings", "drain"])
def test_a_drain_that_cannot_be_confirmed_is_undone(bad, step):
    scheduler = Scheduler()
    as_usual = getattr(scheduler, step)

    def times_out_once_drained(*arguments):
        answer = as_usual(*arguments)
        if scheduler.nodes["h3"].mark:
            raise PreflightError("Socket timed out")
        return answer

    setattr(scheduler, step, times_out_once_drained)
    with pytest.raises(PreflightError, match=r"Nothing was drained.*Socket timed out"):
        drain(bad, "h3", scheduler, 0.25, 50)
    assert scheduler.nodes["h3"] == Standing()


def test_a_slurm_that_hangs_leaves_time_to_undo_the_drain(bad):
    scheduler = Scheduler()

    def standings():
        if scheduler.nodes["h3"].mark:
            time.sleep(5)
        return dict(scheduler.nodes)

    scheduler.standings = standings
    with pytest.raises(PreflightError, match=r"Nothing was drained.*did not answer"):
        drain(bad, "h3", scheduler, 0.25, 1.5)
    assert scheduler.nodes["h3"] == Standing()


def test_a_drain_that_cannot_be_undone_is_told(bad):
    def resume(node):
        raise PreflightError("Socket timed out")

    scheduler = Scheduler(at_the_same_time=("h1", "h2"))
    scheduler.resume = resume
    with pytest.raises(PreflightError, match="h3 may still be drained"):
        drain(bad, "h3", scheduler, 0.25, 50)


def test_a_recheck_finds_the_evidence_which_holds_no_host_of_the_baseline(bad, tmp_path):
    keep_evidence(bad, "h3", tmp_path)
    (folder,) = run_folders(tmp_path)
    seen = Records([folder]).of("h3", Scheduler().standings())
    assert (seen.verdict, seen.scheduler, seen.retest.faults[0]) == ("bad", "slurm", ("expect.gpus", "gpus"))
    written = json.loads((folder / "report.json").read_text())
    assert (list(written["hosts"]), written["output_errors"], (tmp_path / "latest").exists()) == (["h3"], [], False)
