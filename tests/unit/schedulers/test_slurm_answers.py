"""What we make of Slurm's answers. Their forms are those of Slurm 22.05 and 26.05 in the lab."""

import os

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.retest import Retest
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._schedulers.policy import Mark, node_named
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._schedulers.slurm import states
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._schedulers.slurm.allocation import allocate
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._schedulers.slurm.commands import address_of, nodes
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._schedulers.slurm.states import Slurm
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._schedulers.slurm.steps import shares_of, step_flags
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._schedulers.slurm.topology import Place, blocks, places

from lab.hardware import Hardware

OURS = "rail.slow rail1: It is slow. [terms: level=quick] [preflight: rail]"


@pytest.fixture
def answer(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}/usr/bin:{os.defpath}")
    return lambda program, *lines: Hardware(tmp_path).program(program, {"*": "\n".join(lines)})


def node(name="n1", *, hostname="n1", state="idle", gres="(null)", reason="none"):
    return f"{name}|{hostname}|198.18.0.2|{state}|gpu|(null)|{gres}|1700000000|{reason}"


def job(first_line, hostlist, *details, state="RUNNING"):
    lines = [f"{first_line} JobName=train", f"   JobState={state} Reason=None", "   ReqNodeList=(null) ExcNodeList=x1"]
    lines += [f"   NodeList={hostlist}", *(f"     Nodes={on} CPU_IDs=0-1 Mem=100 GRES={gres}" for on, gres in details)]
    return "\n".join([*lines, ""])


@pytest.mark.parametrize(
    ("state", "ending"),
    [
        ("drained", ""),
        ("reboot", ""),
        ("reboot^", " : reboot issued"),
        ("drained", " : reboot issued"),
        ("drained*", " : Not responding"),
        ("drained*", " : reboot issued : reboot timed out"),
        ("inval", " : gres/gpu count reported lower than configured (7 < 8)"),
    ],
)
def test_our_mark_outlasts_what_slurm_adds_to_it(answer, state, ending):
    answer("sinfo", node(state=state, reason=OURS + ending))
    standing = Slurm().standings()["n1"]
    assert (standing.mark.reason, standing.held) == ("rail.slow rail1: It is slow.", None)
    assert list(standing.mark.retest.tests) == ["rail"]


def reason_written(monkeypatch, reason):
    commands = []
    with monkeypatch.context() as patched:
        patched.setattr(states, "slurm", lambda *command: commands.append(command))
        Slurm().drain("n1", Mark(reason, Retest(("rail",), terms=("level=quick",))))
    return commands[0][-1].removeprefix("Reason=")


@pytest.mark.parametrize("reason", ["rail.slow rail1: It is slow.", ' hung in "job" 7, 90 °C ', f"again; was: {OURS}"])
@pytest.mark.parametrize("ending", ["", " : reboot issued"])
def test_a_reason_is_ours_only_as_we_wrote_it(answer, monkeypatch, reason, ending):
    written = reason_written(monkeypatch, reason).strip() + ending
    answer("sinfo", node(state="drained", reason=written))
    mark = Slurm().standings()["n1"].mark
    assert (mark.reason.strip(), mark.retest.terms) == (reason.strip().replace('"', "'"), ("level=quick",))
    for before in ("PSU swap, keep down; was: ", "rail.slow rail2: mine too. ", "电源 "):
        answer("sinfo", node(state="drained", reason=before + written))
        standing = Slurm().standings()["n1"]
        assert (standing.mark, standing.held) == (None, f"drained: {before}{written}")


@pytest.mark.parametrize("reason", ["hung in job 7", "gpu.driver : It fails.", "rail.slow rail1: See rail.dead too: x"])
def test_a_mark_without_a_checksum_is_still_ours(answer, reason):
    answer("sinfo", node(state="drained", reason=f"{reason} [preflight: rail]"))
    assert Slurm().standings()["n1"].mark.reason == reason


@pytest.mark.parametrize(
    "reason", [f"{OURS} and the fan, ticket 7", "fan : Not responding", f"PSU swap, keep down; was: {OURS}"]
)
def test_a_reason_that_somebody_wrote_is_theirs(answer, reason):
    answer("sinfo", node(state="drained", reason=reason))
    standing = Slurm().standings()["n1"]
    assert (standing.mark, standing.held) == (None, f"drained: {reason}")


@pytest.mark.parametrize("state", ["idle", "idle~", "mixed", "reserved"])
@pytest.mark.parametrize("reason", [OURS, "fan"])
def test_a_reason_that_is_left_on_a_node_in_service_means_nothing(answer, state, reason):
    answer("sinfo", node(state=state, reason=reason))
    standing = Slurm().standings()["n1"]
    assert (standing.mark, standing.held) == (None, None)


def test_a_recheck_does_not_resume_a_node_that_somebody_has_taken_over_since(answer):
    answer("sinfo", node(state="drained", reason=OURS))
    mark = Slurm().standings()["n1"].mark
    answer("sinfo", node(state="drained", reason="power supply"))
    with pytest.raises(PreflightError, match="n1 is now drained: power supply"):
        allocate("recheck", {"n1": mark}, [], 60)


def test_a_node_that_somebody_set_down_is_theirs(answer):
    answer("sinfo", node(state="down", reason="fan"))
    assert Slurm().standings()["n1"].held == "down: fan"


@pytest.mark.parametrize("reason", ["Not responding", f"{OURS} : Not responding"])
def test_a_node_that_only_stopped_answering_is_held_by_nobody(answer, reason):
    answer("sinfo", node(state="down*", reason=reason))
    standing = Slurm().standings()["n1"]
    assert (standing.held, standing.is_idle) == (None, False)


@pytest.mark.parametrize(
    ("names", "found"),
    [
        (["n2"], "n2"),
        (["a7"], "n1"),
        (["b.rack2"], "n2"),
        (["b.rack3"], None),
        (["alias", "a7.site"], "n1"),
        (["a"], None),
    ],
)
def test_a_node_is_found_by_its_host_name(answer, names, found):
    answer("sinfo", node("n1", hostname="a7"), node("n2", hostname="b.rack2.site"))
    assert node_named(names, Slurm().standings()) == found


@pytest.mark.parametrize(
    ("gres", "gpus"),
    [("(null)", 0), ("gpu:8", 8), ("gpu:a100:4(S:0,1),gpu:v100:2(S:1),shard:gpu:64", 6), ("gpumem:80G,nic:1", 0)],
)
def test_a_nodes_gpus_are_counted_over_their_types(answer, gres, gpus):
    answer("sinfo", node(gres=gres))
    assert nodes()["n1"].gpus == gpus


def test_without_slurms_commands_a_node_is_dialled_by_name(monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    assert address_of("n1") == "n1"


def test_a_step_names_the_devices_that_its_job_has_on_its_nodes(answer):
    whole, part = "gpu:h100:8(IDX:0-7),nic:2(IDX:0,1),bandwidth(CNT:5)", "gpu:a:2(IDX:0,3),gpu:b:1(IDX:4)"
    answer("scontrol", job("JobId=7", "n[1-4]", ("n[1-2]", whole), ("n3", part), ("n4", "")))
    answer("srun", "slurm 23.02.7")
    shares = shares_of("7")
    assert [step_flags([shares[name]]) for name in ("n2", "n3", "n4")] == [["--gres=gpu:8,nic:2"], ["--gres=gpu:3"], []]
    assert step_flags([shares["n1"], shares["n3"]]) == ["--gres=gpu:3"]
    answer("srun", "slurm-wlm 22.05.8")
    assert step_flags([shares_of("7")["n2"]]) == []


def test_a_step_names_its_component_of_a_heterogeneous_job(answer):
    first, second = "JobId=7 HetJobId=7 HetJobOffset=0", "JobId=8 HetJobId=7 HetJobOffset=1"
    answer("scontrol", job(first, "n1"), job(second, "n2", ("n2", "gpu:3(IDX:0-2)")))
    share = shares_of("7")["n2"]
    assert (share.job, step_flags([share])) == ("8", ["--jobid=7", "--het-group=1", "--gres=gpu:3"])


def test_the_other_tasks_of_an_array_are_not_the_job(answer):
    answer("scontrol", job("JobId=7 ArrayJobId=7 ArrayTaskId=2", "n1"), job("JobId=8 ArrayJobId=7 ArrayTaskId=1", "n2"))
    assert list(shares_of("7")) == ["n1"]


def test_a_job_that_waits_has_no_nodes(answer):
    answer("scontrol", job("JobId=7", "(null)", state="PENDING"))
    with pytest.raises(PreflightError, match="not running"):
        shares_of("7")


def switch(name, level, hostlist):
    return f"SwitchName={name} Level={level} LinkSpeed=1 Nodes={hostlist}"


def test_a_block_is_not_a_leaf(answer):
    answer("scontrol", "BlockName=b1 BlockIndex=0 Nodes=n[1-2] BlockSize=2", "BlockName=b2 BlockIndex=1 Nodes=(null)")
    assert (places(), blocks()) == (dict.fromkeys(["n1", "n2"], Place(None, "b1")), {"n1": "b1", "n2": "b1"})


def test_in_a_tree_the_block_is_the_switch_above_the_leaf(answer):
    leaves = [switch(f"leaf{number}", 0, f"n{number}") for number in (1, 2, 3)]
    answer("scontrol", *leaves, switch("s3", 1, "n[1-2]"), switch("s1", 1, "n[1-2]"), switch("s2", 1, "n3"))
    assert (places()["n2"], places()["n3"], blocks()) == (Place("leaf2", "s1"), Place("leaf3", "s2"), {})
    answer("scontrol", *leaves, switch("s1", 1, "n[1-3]"), switch("s2", 1, "n[1-3]"))
    assert places()["n2"] == Place("leaf2", None)
