import pytest
import yaml
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.variables import near_misses
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.inputs.validation import (
    checked_values,
    shared_values,
)
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._direct.options import read_options

from generate import ROOT


@pytest.mark.parametrize(
    ("name", "typed", "read"),
    [
        ("rails", "a,b", ("a", "b")),
        ("rails", " a, b ,", ("a", "b")),
        ("rails", "['a', 'b']", ("a", "b")),
        ("rails", ["a", "b", "a"], ("a", "b")),
        ("level", " Full ", "full"),
        ("group_sizes", "2,4,ALL", (2, 4, "all")),
        ("group_sizes", 2, (2,)),
        ("sizes_mb", "0.5,2", (0.5, 2)),
        ("silent", "Yes", True),
        ("group", 7, "7"),
        ("expect", "gpus=8,rail_gbps=0.2", {"gpus": 8, "rail_gbps": 0.2}),
        ("expect", '{"rails": "8"}', {"rails": 8}),
        ("env", {"A": True, "B": 3, "C": None}, {"A": "1", "B": "3", "C": None}),
        ("env", "NCCL_IB_HCA==mlx5_0,mlx5_1,B=2", {"NCCL_IB_HCA": "=mlx5_0,mlx5_1", "B": "2"}),
        ("requirements", "torch>=2.8,<3,numpy", ["torch>=2.8,<3", "numpy"]),
    ],
)
def test_values_are_read_as_users_type_them(name, typed, read):
    assert checked_values({f"preflight_{name}": typed}) == {name: read}


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("levle", "quick", "Did you mean 'preflight_level'?"),
        ("level", "quik", "Did you mean 'quick'?"),
        ("tests", "rail,all_reduce", "Did you mean 'allreduce'?"),
        ("profile", "brodcom", "Did you mean 'broadcom'?"),
        ("profile", "no/such.yml", "there is no file"),
        ("expect", {"gpu": 8}, "Did you mean 'gpus'?"),
        ("skip_checks", "host.memlok", "Did you mean 'host.memlock'?"),
        ("skip_checks", "rail.slow", "cannot be skipped"),
        ("group_sizes", "1", "from 2 to"),
        ("sizes_mb", "2MB", "plain number"),
        ("slow_ratio", 85, "fraction below 1"),
        ("timeout_s", "nan", "above 0"),
        ("env", {"A B": 1}, "not a valid name"),
        ("env", {"A": "1\n2"}, "one line"),
        ("variants", {"a": {"NCCL_MIN_NCHANNELS": [1, 2, 4]}}, "Write a variant for each value"),
    ],
)
def test_a_mistake_is_named(name, value, words):
    with pytest.raises(PreflightError) as error:
        checked_values({f"preflight_{name}": value})
    assert f"preflight_{name}" in str(error.value)
    assert words in str(error.value)


def test_a_direct_launch_reads_its_file_as_ansible_would(tmp_path):
    text = """
        preflight_env: {A: yes, B: Off, C: ~, D: "true", E: "null", F: none}
        preflight_variants: {a: {NCCL_CROSS_NIC: true, NCCL_ALGO: null}, b: }
        preflight_expect: {gpu_model: "no"}
        preflight_soak: Null
    """
    (tmp_path / "settings.yml").write_text(text)
    values = read_options(["--settings", str(tmp_path / "settings.yml")])
    assert values == checked_values(yaml.safe_load(text))
    assert values["variants"] == {"a": {"NCCL_CROSS_NIC": "1", "NCCL_ALGO": None}, "b": {}}


def test_hosts_must_agree_on_what_holds_for_the_run():
    checked = {"a": {"settings": {"level": "full", "group": "x"}}, "b": {"settings": {"level": "full"}}}
    assert shared_values(checked) == {"level": "full"}
    with pytest.raises(PreflightError, match="preflight_level holds for the whole run"):
        shared_values({**checked, "c": {"settings": {}}})


def test_a_misspelt_prefix_is_told_from_other_peoples_variables():
    misspelt = ["prefligth_level", "preflightlevel", "pre_flight_level", "peflight_levle"]
    others = ["preflight_level", "_preflight_run", "postflight_level", "level", "prefix_level", "preflighted"]
    assert near_misses(misspelt + others) == [
        f"The variable {name} is ignored. Did you mean preflight_level?" for name in misspelt
    ]


@pytest.mark.parametrize("playbook", sorted((ROOT / "playbooks").glob("*.yml")), ids=lambda path: path.stem)
def test_every_playbook_has_its_command_line_checked(playbook):
    first_play = yaml.safe_load(playbook.read_text())[0]
    assert f"lookup('gpufleet.preflight.play_hosts', '{playbook.stem}', " in first_play["hosts"]
