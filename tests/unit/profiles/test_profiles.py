import subprocess

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.rails import host_rails
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._profiles.catalogue import (
    built_in,
    load_profile,
    resolve_profile,
)
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._profiles.render import file_contents, render

from lab.hardware import Hardware
from unit.hosts import facts_of, findings_of, report_of


def rendered(hardware, profile="auto", **overrides):
    facts = facts_of(hardware)
    return render(resolve_profile(profile), facts, host_rails(facts), overrides)


@pytest.mark.parametrize("gpus", [None, "amd"])
@pytest.mark.parametrize(
    ("vendor", "layer", "profile", "hcas", "gid"),
    [
        ("broadcom", "Ethernet", "broadcom", "=bnxt_re0:1,bnxt_re1:1", "3"),
        ("pensando", "Ethernet", "ainic", "=ionic_0:1,ionic_1:1", "1"),
        ("mellanox", "Ethernet", "mellanox_roce", "=mlx5_0:1,mlx5_1:1", "3"),
        ("mellanox", "InfiniBand", "mellanox_ib", "=mlx5_0:1,mlx5_1:1", None),
        ("amazon", "Unknown", "efa", None, None),
    ],
)
def test_auto_follows_the_compute_nics(tmp_path, vendor, layer, profile, hcas, gid, gpus):
    result = rendered(Hardware(tmp_path).fill(vendor, rails=2, layer=layer, gpus=gpus))
    assert result.name == profile
    assert (result.env.get("NCCL_IB_HCA"), result.env.get("NCCL_IB_GID_INDEX")) == (hcas, gid)
    assert ("HSA_NO_SCRATCH_RECLAIM" in result.env) == bool(gpus)


def test_without_rdma_auto_is_tcp_and_an_rdma_profile_is_refused(tmp_path):
    assert rendered(Hardware(tmp_path)).env["NCCL_SOCKET_IFNAME"] == "=lan0"
    with pytest.raises(PreflightError, match="no rail is an RDMA device"):
        rendered(Hardware(tmp_path), "broadcom")


def test_the_gid_index_is_detected_and_left_unset_where_rails_differ(tmp_path):
    hardware = Hardware(tmp_path).fill(rails=2)
    hardware.set_gids("bnxt_re0", ["fe80::1", None, "::ffff:198.19.0.1"], "enp0")
    assert "NCCL_IB_GID_INDEX" not in rendered(hardware).env
    hardware.set_gids("bnxt_re1", ["fe80::1", "::ffff:169.254.0.1", "::ffff:198.19.1.1"], "enp1")
    assert rendered(hardware).env["NCCL_IB_GID_INDEX"] == "5"


def test_a_rail_trial_is_held_to_its_nic(tmp_path):
    overlay = rendered(Hardware(tmp_path).fill(gpus="amd")).rail_env["bnxt_re5"]
    assert overlay.items() >= {"NCCL_IB_HCA": "=bnxt_re5:1", "NCCL_NET": "IB", "NCCL_P2P_DISABLE": "1"}.items()


def test_both_files_carry_overrides_as_text(tmp_path):
    awkward = "it's $HOME `id` {{ 1 }} \\"
    files = file_contents(rendered(Hardware(tmp_path).fill(), NCCL_NOTE=awkward, NCCL_CROSS_NIC=None, PATH="/bin"))
    script = files["env"] + 'printf %s "$NCCL_NOTE|${NCCL_CROSS_NIC-unset}"'
    assert subprocess.check_output(["sh", "-c", script], env={"NCCL_CROSS_NIC": "2"}, text=True) == f"{awkward}|unset"
    assert f"\nNCCL_NOTE={awkward}\n" in files["conf"]
    assert "\nPATH" not in files["conf"]


def test_every_built_in_setting_has_a_reason():
    assert all(setting.reason for name in built_in() for setting in load_profile(name).settings.values())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_users_profile_extends_a_built_in_one(tmp_path, encoding):
    text = "extends: broadcom\r\nsettings:\r\n  NCCL_A: 010\r\n  NCCL_B: true\r\n  NCCL_C: '{{ hcas | length }}'\r\n"
    (tmp_path / "site.yml").write_bytes(text.encode(encoding))
    env = rendered(Hardware(tmp_path).fill(), str(tmp_path / "site.yml")).env
    assert [env[name] for name in ("NCCL_A", "NCCL_B", "NCCL_C", "NCCL_CROSS_NIC")] == ["010", "1", "8", "0"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "under 'settings:'"),
        ("settings: [", "line 1"),
        ("extends: brodcom", "Did you mean 'broadcom'"),
        ("settings: {A: {reason: none}}", "no 'value'"),
        ("settings: {A: '{{ oops'}", "setting A"),
        ("settings: {A: '{{ oops }}'}", "'oops' is undefined"),
    ],
)
def test_a_broken_profile_is_refused_with_its_cause(tmp_path, text, words):
    (tmp_path / "site.yml").write_text(text)
    with pytest.raises(PreflightError, match=words):
        rendered(Hardware(tmp_path).fill(), str(tmp_path / "site.yml"))


@pytest.mark.parametrize(
    ("vendor", "gpus", "offered"),
    [
        ("broadcom", "amd", {"channels64", "channels112", "ring", "tree", "qp2", "qp4", "pxn"}),
        ("mellanox", "nvidia", {"channels", "ring", "tree", "qp2", "qp4", "pxn"}),
        ("amazon", "nvidia", {"channels", "ring", "tree"}),
    ],
)
def test_the_candidates_for_tuning_fit_the_gpus_and_the_fabric(tmp_path, vendor, gpus, offered):
    layer = "Unknown" if vendor == "amazon" else "Ethernet"
    candidates = rendered(Hardware(tmp_path).fill(vendor, rails=2, layer=layer, gpus=gpus)).variants
    assert candidates.keys() == offered
    assert all(about.keys() == {"env", "reason"} and about["reason"] for about in candidates.values())


def test_a_candidates_condition_is_checked_when_its_profile_is_read(tmp_path):
    path = tmp_path / "site.yml"
    path.write_text("extends: rdma\nvariants:\n  fast: {env: {NCCL_ALGO: Ring}, when: gpu_vendor ==}\n")
    with pytest.raises(PreflightError, match="variant fast: unexpected"):
        resolve_profile(str(path))


@pytest.mark.parametrize(
    ("rocm", "needs_plugin", "dma_buf", "direct_allgather"),
    [
        ("7.1.1", True, "0", None),
        ("7.2.0", True, "0", "-1"),
        ("7.2.4", False, "0", "-1"),
        ("7.9.0", True, "0", "-1"),
        ("7.11.0", True, "0", "-1"),
        ("7.12.0", False, None, "-1"),
        ("10.1.0", False, None, "-1"),
        (None, False, None, "-1"),
    ],
)
def test_the_ainic_profile_fits_each_release_of_rocm(tmp_path, rocm, needs_plugin, dma_buf, direct_allgather):
    facts = facts_of(Hardware(tmp_path).fill("pensando", gpus="amd"))
    facts["versions"].update(rocm=rocm, torch_rocm=None)
    profile = render("ainic", facts, host_rails(facts), {})
    transport = (profile.plugin, profile.env.get("NCCL_NET_PLUGIN"), profile.env.get("RCCL_AINIC_ROCE"))
    assert transport == (("AMD's ANP plugin", "librccl-anp.so", None) if needs_plugin else (None, None, "1"))
    assert profile.env.get("NCCL_DMABUF_ENABLE") == dma_buf
    assert profile.env.get("RCCL_DIRECT_ALLGATHER_THRESHOLD") == direct_allgather


def test_a_dead_partner_does_not_convict_a_broadcom_port_by_its_failed_queue_pairs(tmp_path):
    hardware = Hardware(tmp_path).fill(rails=2)
    hardware.write(f"{hardware.port('bnxt_re1')}/hw_counters", unrecoverable_err=0)
    after = {"counters": {"bnxt_re1:1": {"unrecoverable_err": 8}}, "failed_trials": 2}
    assert findings_of(report_of({"h1": facts_of(hardware)}, after={"h1": after})) == set()


@pytest.mark.parametrize("vendor", ["broadcom", "pensando"])
@pytest.mark.parametrize(("rails", "pxn"), [(8, "0"), (4, None)])
def test_rccl_gets_pxn_only_with_eight_rails_and_otherwise_keeps_to_its_rail(tmp_path, vendor, rails, pxn):
    env = rendered(Hardware(tmp_path).fill(vendor, rails=rails, gpus="amd")).env
    assert env.get("NCCL_PXN_DISABLE") == pxn
    assert pxn or env["NCCL_CROSS_NIC"] == "0"


def test_the_config_file_names_what_it_cannot_set(tmp_path):
    conf = file_contents(rendered(Hardware(tmp_path).fill(rails=2, gpus="amd")))["conf"]
    (line,) = (line for line in conf.splitlines() if "HSA_NO_SCRATCH_RECLAIM" in line)
    assert line.startswith("# This file cannot set")
