"""Every torch test, with real traffic."""

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core import suite

from lab.playbook import preflight

TESTS = [test for test in suite.TESTS if test != "rdma"]


def test_every_test_covers_every_one_of_seven_hosts(new_lab):
    lab = new_lab(7)
    result = preflight(lab, preflight_tests=",".join(TESTS), preflight_group_sizes="2,4,all", preflight_sizes_mb=1)
    assert (result.code, result.not_good()) == (0, {})
    assert {name: host["tests"] for name, host in result.report["hosts"].items()} == dict.fromkeys(lab.names, TESTS)
    gathered = [item for item in result.report["measurements"] if item["test"] == "allgather"]
    assert {len(item["hosts"]) for item in gathered} == {2, 3, 4, 7}
    assert all(0 < item["latency_s"] < item["time_s"] for item in gathered)


@pytest.mark.matrix
def test_full_convicts_the_host_with_a_slow_nic_alone(new_lab):
    lab = new_lab(7)
    lab.fabric.slow("h7", "rail0", 0.7)
    result = preflight(lab, preflight_level="full")
    assert (result.not_good(), result.failures("h7")) == ({"h7": "bad"}, [("rail.slow", "rail0")])
    assert result.report["hosts"]["h1"]["tests"] == TESTS


@pytest.mark.matrix
def test_a_mesh_and_gradient_sync_on_two_ranks_a_host(new_lab):
    result = preflight(
        new_lab(2),
        preflight_tests="mesh,gradsync,p2p",
        preflight_ranks_per_host=2,
        preflight_sizes_mb=0.25,
        preflight_mesh="tp=2,pp=auto",
        preflight_communicator="max_ctas=8",
    )
    assert (result.code, result.not_good()) == (0, {})
    assert {item["check"] for item in result.report["findings"]} == {"mesh.tensor_parallel", "communicator.not_applied"}
    variants = {item["variant"]: item for item in result.report["measurements"]}
    assert variants.keys() == {None, "tp", "pp", "ddp", "fused", "hierarchical", "communicators", "compression"}
    assert (variants["pp"]["detail"], variants["pp"]["ranks"]) == ("sendrecv in tp=2,pp=2", 4)
    assert variants["compression"]["bytes_sent"] < variants["ddp"]["bytes_sent"] / 10


def test_a_layout_that_does_not_fit_is_refused_before_launch(new_lab):
    result = preflight(new_lab(2), preflight_tests="mesh", preflight_mesh="dp=2,tp=8")
    assert (set(result.not_good().values()), result.report["measurements"]) == ({"untested"}, [])
    assert "needs 16 ranks, but the group has 2" in result.said("h1")


@pytest.mark.matrix
@pytest.mark.parametrize(("size_mb", "density"), [(256, 0.01), (16, 0.5), (16, 0.0001), (0.01, 0.01)])
def test_compression_lowers_the_loss_up_to_the_size_used_on_gpus(new_lab, size_mb, density):
    options = {"strategies": ["compression"], "density": density}
    result = preflight(
        new_lab(1),
        preflight_tests="gradsync",
        preflight_ranks_per_host=2,
        preflight_sizes_mb=size_mb,
        preflight_gradsync=options,
    )
    assert [(item["variant"], item["status"]) for item in result.report["measurements"]] == [("compression", "ok")]
