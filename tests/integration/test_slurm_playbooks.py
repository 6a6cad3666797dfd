"""The inventory, the srun transport, and drain and resume, on real Slurm with no sshd."""

import json
import os
import re
import shlex
import shutil
import signal
import time

import pytest

from lab.cluster import ROOT
from lab.launchers import torchrun
from lab.playbook import ANSIBLE, USUAL, Run, preflight, tool
from lab.slurm import SlurmLab


@pytest.fixture(scope="module")
def cluster():
    with SlurmLab(6) as lab:
        yield lab


@pytest.fixture
def lab(cluster, assert_nothing_left):
    yield cluster
    assert_nothing_left(cluster)
    cluster.shell("scontrol update NodeName=h[1-6] State=RESUME")
    cluster.wait_until_idle()


def inventory(lab, **options):
    (lab.shared / "slurm.yml").write_text(json.dumps({"plugin": "gpufleet.preflight.slurm", **options}))
    path = shlex.quote(str(ROOT / "collections"))
    return lab.shell(f"ANSIBLE_COLLECTIONS_PATH={path} {ANSIBLE}/ansible-inventory -i slurm.yml --list")


def hosts_of(listing):
    return json.loads(listing.stdout, object_hook=lambda item: item.get("__ansible_unsafe", item))["_meta"]["hostvars"]


def in_allocation(lab, nodes, **variables):
    return Run(
        ROOT / "inventories/slurm.yml",
        lab.shared,
        prefix=[*lab.login(), "salloc", "--exclusive", f"--nodelist={nodes}"],
        env={**lab.env, "ANSIBLE_COLLECTIONS_PATH": str(ROOT / "collections")},
        **{**USUAL, **variables},
    )


def act(lab, name, *flags, **variables):
    return tool(name, lab.shared, *flags, prefix=lab.login(), env=lab.env, **variables)


def drained(lab):
    return dict(line.split(" ", 1) for line in lab.shell("sinfo -h -N -p gpu -t drain -o '%N %E'").stdout.splitlines())


def test_groups_switches_and_constructed_variables(lab):
    lab.shell("scontrol update NodeName=h4 State=DRAIN Reason='fan | tray'")
    listing = inventory(
        lab,
        partition="gpu",
        exclude="h[2,6]",
        compose={"preflight_group": "slurm_features | first"},
        keyed_groups=[{"key": "preflight_switch", "prefix": "on"}],
    )
    hosts, groups = hosts_of(listing), json.loads(listing.stdout)
    assert {name: host["preflight_switch"] for name, host in hosts.items()} == {
        "h1": "leaf1", "h3": "leaf1", "h4": "leaf1", "h5": "leaf2",
    }  # fmt: skip
    assert [groups[name]["hosts"] for name in ("partition_debug", "feature_even", "on_leaf2")] == [
        ["h1"],
        ["h4"],
        ["h5"],
    ]
    assert hosts["h3"]["preflight_group"] == "odd"
    assert hosts["h4"]["preflight_unavailable"] == "Slurm has it drained (fan | tray)"


def test_a_job_a_reservation_and_a_hostlist_choose_their_nodes(lab):
    job = lab.shell("salloc --no-shell -w h[2-3] -J held && squeue -h -n held -o %i").stdout.strip()
    lab.shell("scontrol create reservation=spare start=now duration=5 users=root nodes=h[5-6]")
    try:
        by_job = hosts_of(inventory(lab, job=int(job)))
        assert list(hosts_of(inventory(lab, reservation="spare"))) == ["h5", "h6"]
    finally:
        lab.shell(f"scancel {job}; scontrol delete reservation=spare")
    assert {name: host["ansible_connection"] for name, host in by_job.items()} == dict.fromkeys(
        ["h2", "h3"], "gpufleet.preflight.srun"
    )
    assert list(hosts_of(inventory(lab, nodes=["h[1-2]", "h6"]))) == ["h1", "h2", "h6"]


@pytest.mark.parametrize(
    ("options", "said"),
    [({}, "no Slurm allocation"), ({"partition": "gpus"}, "no partition 'gpus'"), ({"node": "h1"}, "'node' is not")],
)
def test_a_wrong_choice_is_named(lab, options, said):
    assert said in " ".join(inventory(lab, **options).stderr.split())


def test_the_playbook_runs_through_srun_then_drains_and_resumes(lab):
    lab.fabric.slow("h3", "rail1", 0.5)
    run = in_allocation(lab, "h[1-4]")
    run.wait_for("round 1")
    ancestry = lab.hosts["h2"].run(
        "pid=$(pgrep -of 'payload.*[.]pyz')\n"
        "while [ $pid -gt 1 ]; do cat /proc/$pid/comm; pid=$(ps -o ppid= $pid | xargs); done"
    )
    result = run.finish()
    lab.fabric.slow("h3", "rail1", 1)
    assert "slurmstepd" in ancestry.split()
    assert (result.not_good(), result.failures("h3")) == ({"h3": "bad"}, [("rail.slow", "rail1")])

    assert "h3 would be drained" in act(lab, "drain", "--check").output
    assert "Nothing was drained" in act(lab, "drain", preflight_drain_share=0.1).output
    assert drained(lab) == {}
    assert act(lab, "drain").code == 0
    assert {name: reason[:15] for name, reason in drained(lab).items()} == {"h3": "rail.slow rail1"}

    said = act(lab, "resume").output
    assert ("h3 is left as it is: it is bad in this run" in said, "it is not drained" in said) == (True, True)
    lab.shell("scontrol update NodeName=h4 State=DRAIN Reason=fan")
    assert "Testing h3 beside h1 and h2" in act(lab, "recheck", "--check").output
    assert drained(lab).keys() == {"h3", "h4"}
    assert "h3 is resumed" in act(lab, "recheck").output
    assert (drained(lab), lab.shell("squeue -h; scontrol show res -o | grep Name").stdout) == ({"h4": "fan"}, "")


def drained_for_a_slow_nic(lab):
    lab.fabric.slow("h3", "rail1", 0.5)
    in_allocation(lab, "h[1-3]", preflight_tests="rail").finish()
    assert act(lab, "drain").code == 0
    return drained(lab)["h3"]


@pytest.mark.matrix
def test_a_run_of_ones_own_resumes_only_what_we_drained(lab):
    drained_for_a_slow_nic(lab)
    lab.fabric.slow("h3", "rail1", 1)
    lab.shell("scontrol update NodeName=h4 State=DRAIN Reason=fan")
    assert tool("payload", lab.shared, preflight_payload="preflight.pyz").code == 0
    time.sleep(1)  # Slurm dates a drain in whole seconds
    assert torchrun(lab, ["h3", "h4"], flags=["--rails=rail0"]) == {0}
    assert "h3 is left as it is: this run did not test its rail rail1" in act(lab, "resume").output
    assert torchrun(lab, ["h3", "h4"]) == {0}
    assert "h3 would be resumed" in act(lab, "resume", "--check").output
    assert drained(lab).keys() == {"h3", "h4"}
    assert "somebody else took it out, and it is drained: fan" in act(lab, "resume").output
    assert drained(lab) == {"h4": "fan"}


@pytest.mark.matrix
def test_a_recheck_that_fails_or_is_killed_leaves_the_node_drained_and_lets_no_job_on_it(lab):
    first = drained_for_a_slow_nic(lab)
    lab.shell(f"sbatch --nodelist=h3 --job-name=eager --output=/dev/null --wrap='touch {lab.shared}/landed'")
    lab.fabric.slow("h3", "rail1", 1)
    lab.fabric.slow("h3", "rail0", 0.5)
    try:
        for how in (signal.SIGINT, signal.SIGKILL):
            env = {**lab.env, "ANSIBLE_COLLECTIONS_PATH": str(ROOT / "collections")}
            run = Run(None, lab.shared, playbook="gpufleet.preflight.recheck", prefix=lab.login(), env=env)
            run.wait_for("round 1")
            os.killpg(run.process.pid, how)
            run.finish()
            lab.shell("while squeue -h | grep -q prefl || scontrol show res | grep -q Name; do sleep 0.3; done")
            assert drained(lab) == {"h3": first}
            lab.shell("while pgrep -f 'payload-.*[.]pyz' > /dev/null; do sleep 0.3; done; sleep 1")
        assert act(lab, "recheck").code != 0
        assert (drained(lab)["h3"][:15], (lab.shared / "landed").exists()) == ("rail.slow rail0", False)
    finally:
        lab.shell("scancel --name=eager")
        lab.fabric.slow("h3", "rail0", 1)


@pytest.mark.matrix
def test_a_recheck_over_ssh_holds_its_partners_and_needs_no_job_on_the_drained_node():
    with SlurmLab(4, sshd=True) as lab:
        lab.fabric.slow("h3", "rail1", 0.5)
        preflight(lab, cwd=lab.shared, preflight_tests="rail")
        assert act(lab, "drain").code == 0
        lab.fabric.slow("h3", "rail1", 1)
        env = {**lab.env, "ANSIBLE_COLLECTIONS_PATH": str(ROOT / "collections")}
        name, prefix = "gpufleet.preflight.recheck", lab.fabric.enter("net", "uts")
        run = Run(lab.inventory, lab.shared, playbook=name, prefix=prefix, env=env, preflight_nodes="h3")
        run.wait_for("round 1")
        assert lab.shell("squeue -h -o %N").stdout == "h[1-2]\n"
        assert (run.finish().code, drained(lab)) == (0, {})


@pytest.mark.matrix
def test_the_payload_runs_in_the_jobs_sandbox(lab):
    # This interpreter exists only inside the sandbox.
    (lab.shared / "image").mkdir()
    (lab.shared / "image/python").write_text(f'#!/bin/sh\nexec {USUAL["preflight_python"]} "$@"\n')
    (lab.shared / "image/python").chmod(0o755)
    inside = lab.shared / "inside"
    inside.mkdir()
    launcher = (
        f"{shutil.which('bwrap')} --dev-bind / / --unshare-pid --proc /proc --ro-bind {lab.shared}/image {inside}"
    )
    result = in_allocation(lab, "h[5-6]", preflight_launcher=launcher, preflight_python=f"{inside}/python").finish()
    assert (result.code, result.not_good()) == (0, {})
    assert "allreduce" in result.report["hosts"]["h5"]["tests"]


@pytest.mark.matrix
def test_triage_names_a_rank_by_slurms_record_of_the_ended_job(lab):
    job = lab.shell("sbatch --parsable --wait --nodelist=h[2,4-5] --nodes=3 --wrap=false").stdout.strip()
    timeout = "[rank{0}]:[E101] [Rank {0}] Watchdog caught collective operation timeout: WorkNCCL(SeqNum={1})\n"
    steps = [9, 9, 9, 8, 9, 9]  # two ranks a host
    (lab.shared / "job.out").write_text("".join(timeout.format(rank, step) for rank, step in enumerate(steps)))
    named = act(lab, "triage", preflight_logs="job.out", preflight_job=job)
    assert re.findall(r"^  1\. (.*)", named.output, re.MULTILINE) == ["h4"]
    unknown = act(lab, "triage", preflight_logs="job.out", preflight_job="999999")
    assert unknown.code != 0
    assert "Name them in preflight_nodes" in unknown.output
