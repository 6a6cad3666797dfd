import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.parallelism import mesh_for
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import HostRecord, RenderedProfile
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.settings import Settings
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.inputs.validation import checked_values
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.verdict.job_settings import (
    communicator_in_effect,
    misfit,
    warnings,
)
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._profiles.catalogue import gpu_limits

from simulation import make_group


def settings(**given):
    return Settings(
        **checked_values({f"preflight_{name}": value for name, value in {"level": "full", **given}.items()})
    )


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"mesh": "dp=auto,tp=auto"}, "only one axis"),
        ({"mesh": "dp=0"}, "whole number"),
        ({"mesh": "dp=2,tp=2", "mesh_axes": 2}, "axis 2 is out of range"),
        ({"mesh": "dp=2,tp=2", "mesh_axes": "-1"}, "out of range"),
        ({"mesh": "dp=2,tp=2", "mesh_axes": "pp"}, "no axis 'pp'"),
        ({"gradsync": "strategies=compression,fuse=true"}, "cannot be combined with fuse"),
        ({"gradsync": "strategies=hierarchic"}, "Did you mean 'hierarchical'"),
        ({"communicator": "min_ctas=8,max_ctas=4"}, "min_ctas must not be above"),
    ],
)
def test_what_cannot_work_anywhere_is_refused_at_once(given, words):
    with pytest.raises(PreflightError, match=words):
        settings(**given)


@pytest.mark.parametrize(
    ("hosts", "given", "words"),
    [
        (3, {"mesh": "dp=2,tp=8"}, "needs 16 ranks, but the group has 24"),
        (3, {"mesh": "dp=auto,tp=16"}, "a multiple of 16 ranks"),
        (3, {"gradsync": "ranks_between=5"}, "does not divide 24 ranks"),
        (3, {"gradsync": "ranks=16"}, "expects 16 ranks, but the group's hosts have 24"),
    ],
)
def test_what_does_not_fit_the_group_is_refused(hosts, given, words):
    assert words in misfit(settings(**given), make_group(hosts, 8, gpus=True), absent=0)


def test_compression_on_one_rank_is_refused_only_when_asked_for():
    assert "nobody to send to" in misfit(settings(gradsync="strategies=compression"), make_group(1), absent=0)
    assert misfit(settings(), make_group(1), absent=0) is None


def test_a_layout_may_count_hosts_that_dropped_out_or_leave_spares():
    group = make_group(3, 8, gpus=True)
    assert misfit(settings(mesh="dp=4,tp=8"), group, absent=1) is None
    assert misfit(settings(mesh="dp=2,tp=8", min_good=2), group, absent=0) is None
    assert mesh_for(settings(mesh="pp=1,dp=4,tp=8").mesh, [8] * 3) == {"pp": 1, "dp": 3, "tp": 8}


@pytest.mark.parametrize(("mesh", "warned"), [("dp=2,tp=8", False), ("tp=2,dp=8", True), ("tp=16", True), ("", False)])
def test_tensor_parallel_groups_that_cross_hosts_warn(mesh, warned):
    found = warnings(settings(mesh=mesh), make_group(2, 8, gpus=True), {"h1": HostRecord(), "h2": HostRecord()})
    assert [item.check for item in found] == ["mesh.tensor_parallel"] * warned


def host(backend="nccl", nccl="2.27.5", **env):
    return HostRecord(
        {}, {"nccl_settings": []}, RenderedProfile("p", None, env, {}), {"backend": backend, "nccl": nccl}
    )


def test_gradsync_takes_a_cluster_size_of_two_unless_the_user_chose_one():
    assert communicator_in_effect(settings(), host()).options == {"gradsync": {"cga_cluster_size": 2}}
    chosen = communicator_in_effect(settings(communicator="cga_cluster_size=4,blocking=no"), host()).options
    assert chosen["gradsync"] == chosen["allreduce"] == {"cga_cluster_size": 4, "blocking": 0}


@pytest.mark.parametrize(
    ("record", "words"),
    [
        (host("gloo", None), "not applied: gloo"),
        (host(nccl="2.16.5"), "need NCCL 2.17"),
        (host(NCCL_MAX_CTAS="4"), "NCCL_MAX_CTAS=4 overrides"),
    ],
)
def test_communicator_settings_without_effect_warn(record, words):
    (found,) = warnings(settings(communicator="max_ctas=16"), make_group(1), {"h1": record})
    assert (found.severity, words in found.message) == ("warn", True)


def test_gpu_models_are_found_by_the_drivers_names():
    assert gpu_limits("NVIDIA H100 80GB HBM3")["gemm"] == 794
    assert gpu_limits("AMD Instinct MI300X OAM")["memory"] == 5300
    assert gpu_limits("NVIDIA H100 PCIe") == {}
