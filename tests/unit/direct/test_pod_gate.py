"""What a gate refuses in the pods of a job, and which nodes it taints."""

import sys
from copy import deepcopy
from dataclasses import replace
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.report import Report
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.settings import run_settings
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._direct import pod_gate
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._direct.options import asks_to_drain, read_options
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._direct.placement import find_placement

from unit.hosts import machines, report_of

POD = {"KUBERNETES_SERVICE_HOST": "198.19.255.1", "NODE_NAME": "n7"}
OF_A_JOB = {"NNODES": "4", "JOB_COMPLETION_INDEX": "0", "JOB_UID": "u"}
TORCHRUN = {
    "TORCHELASTIC_RUN_ID": "none",
    "MASTER_ADDR": "a",
    "RANK": "0",
    "WORLD_SIZE": "32",
    "LOCAL_RANK": "0",
    "LOCAL_WORLD_SIZE": "8",
}


def check(env, *flags):
    pod_gate.check_gate(find_placement(env), run_settings(read_options(flags)), drains=asks_to_drain(flags))


@pytest.mark.parametrize("launch", [OF_A_JOB, TORCHRUN], ids=["init container", "torchrun"])
def test_min_good_is_refused_where_it_would_let_a_bad_nodes_pod_start(launch):
    with pytest.raises(PreflightError, match=r"cannot choose among 4 pods.*--drain"):
        check({**POD, **launch}, "--min-good=3")
    check({**POD, **launch}, "--min-good=4")


def test_min_good_works_outside_pods_and_under_a_slurm_that_runs_in_pods():
    check(TORCHRUN, "--min-good=3")
    check({**POD, **TORCHRUN, "SLURM_JOB_ID": "7"}, "--min-good=3")


@pytest.mark.parametrize(("env", "words"), [(TORCHRUN, "NODE_NAME"), ({**POD, **OF_A_JOB}, "token")])
def test_a_gate_that_could_not_taint_is_refused_before_it_tests(env, words, tmp_path, monkeypatch):
    monkeypatch.setattr(pod_gate, "ACCOUNT_FOLDER", tmp_path)
    with pytest.raises(PreflightError, match=words):
        check(env, "--drain")


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    hosts = machines(tmp_path_factory.mktemp("hosts"), 4, "mellanox")
    next(hosts["h3"].root.glob("sys/class/infiniband/*/ports/1/state")).write_text("1: DOWN\n")
    return Report.load(report_of(hosts))


@pytest.mark.parametrize(
    ("share", "spec", "nodes", "words"),
    [
        (0.25, {}, ["h3"], "h3 is drained."),
        (0.2, {}, [], "preflight_drain_share is 0.2"),
        (0.25, {"taints": [{"key": "gpufleet.preflight/bad", "effect": "NoSchedule"}]}, [], "h3 is left as it is"),
    ],
    ids=["within the share", "beyond it", "tainted already"],
)
def test_only_a_newly_tainted_node_is_a_reason_to_try_again(report, monkeypatch, share, spec, nodes, words):
    cluster = [
        {"metadata": {"name": name}, "spec": spec if name == "h3" else {}, "status": {}} for name in report.hosts
    ]
    patched = []
    api = SimpleNamespace(nodes=lambda: cluster, patch=lambda node, changes: patched.append(node))
    monkeypatch.setattr(pod_gate, "FromThisPod", lambda: api)
    draining = pod_gate.drain_bad_nodes(report, run_settings({"drain_share": share}))
    assert (draining.nodes, patched) == (nodes, nodes)
    assert words in " ".join(draining.lines)


class ApiWithAnotherGate:
    """The other gate taints h1 just after this one has counted."""

    def __init__(self, names, *, answers_again):
        self.cluster = {name: {"metadata": {"name": name}, "spec": {}, "status": {}} for name in names}
        self.answers_again, self.has_answered = answers_again, False

    def nodes(self):
        if self.has_answered and not self.answers_again:
            raise PreflightError("The API server could not be asked.")
        self.has_answered = True
        return deepcopy(list(self.cluster.values()))

    def patch(self, node, changes):
        spec, metadata = self.cluster[node]["spec"], self.cluster[node]["metadata"]
        for change in changes:
            if change["op"] == "test" and change["value"] != spec.get("taints"):
                raise PreflightError("The API server refused the request.")
            if change["op"] == "add" and change["path"] == "/spec/taints":
                spec["taints"] = change["value"]
            if change["op"] == "add" and change["path"].startswith("/metadata/annotations/"):
                metadata["annotations"] = {"gpufleet.preflight/bad": change["value"]}
        if spec["taints"]:
            self.cluster["h1"].update(spec=dict(spec), metadata={**metadata, "name": "h1"})


@pytest.mark.parametrize(
    ("share", "answers_again", "tainted", "words"),
    [
        (0.5, True, ["h1", "h3"], "h3 is drained."),
        (0.25, True, ["h1"], "Nothing was drained: other nodes failed at the same time"),
        (0.25, False, ["h1"], "Nothing was drained: the drain could not be confirmed"),
    ],
)
def test_two_gates_at_once_stay_within_the_share(report, monkeypatch, share, answers_again, tainted, words):
    api = ApiWithAnotherGate(report.hosts, answers_again=answers_again)
    monkeypatch.setattr(pod_gate, "FromThisPod", lambda: api)
    draining = pod_gate.drain_bad_nodes(report, run_settings({"drain_share": share}))
    assert [name for name, node in api.cluster.items() if node["spec"].get("taints")] == tainted
    assert draining.nodes == tainted[1:]
    assert words in " ".join(draining.lines)


class ApiThatRefusesOneNode(ApiWithAnotherGate):
    """Other gates taint `others` too."""

    others = ()

    def patch(self, node, changes):
        if node == "h4":
            for name in self.others:
                super().patch(name, changes)
            raise PreflightError("The API server refused the request.")
        super().patch(node, changes)


@pytest.mark.parametrize(("other_gates", "nodes"), [([], ["h3"]), (["h2"], [])])
def test_a_refused_taint_does_not_hide_the_others(report, monkeypatch, other_gates, nodes):
    both = replace(report, hosts={**report.hosts, "h4": report.hosts["h3"]})
    api = ApiThatRefusesOneNode(report.hosts, answers_again=True)
    api.others = other_gates
    monkeypatch.setattr(pod_gate, "FromThisPod", lambda: api)
    draining = pod_gate.drain_bad_nodes(both, run_settings({"drain_share": 0.5}))
    assert (draining.nodes, bool(api.cluster["h3"]["spec"]["taints"])) == (nodes, bool(nodes))
    assert "did not change h4" in " ".join(draining.lines)


def test_a_python_without_ssl_still_gives_its_verdict(report, monkeypatch):
    monkeypatch.setitem(sys.modules, "ssl", None)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    (line,) = pod_gate.drain_bad_nodes(report, run_settings({})).lines
    assert (line.startswith("A bad node stays in service."), "ssl" in line) == (True, True)
