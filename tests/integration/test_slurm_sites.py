"""Slurm as sites run it: GPUs are GRES, a node's name is not its host name, and reservations overlap."""

import re
import sys
import time

import pytest

from lab.cluster import ROOT
from lab.playbook import ANSIBLE, USUAL, Result, Run, preflight, tool
from lab.slurm import RELEASE, SlurmLab

pytestmark = pytest.mark.matrix

COLLECTIONS = {"ANSIBLE_COLLECTIONS_PATH": str(ROOT / "collections")}
INSPECT = "python preflight.pyz --level inspect --rails rail0,rail1"
NEEDS_A_RESET = "<gpu_recovery_action>Reset</gpu_recovery_action>"


@pytest.fixture(scope="module")
def site():
    with SlurmLab(4, sshd=True, show_gpus=True, node_prefix="node") as lab:
        lab.env.update(COLLECTIONS)
        assert tool("payload", lab.shared, preflight_payload="preflight.pyz").code == 0
        yield lab


def launch(lab, command, reports=None):
    done = lab.shell(command)
    return Result(done.returncode, done.stdout + done.stderr, (reports or lab.shared / "reports") / "latest", 0)


def act(lab, name, **variables):
    return tool(name, lab.shared, prefix=lab.login(), env=lab.env, **variables)


def gpus_of_our_steps(lab, allocation, inventory=f"-i {ROOT}/inventories/slurm.yml"):
    done = lab.shell(f"salloc {allocation} {ANSIBLE}/ansible all {inventory} -m raw -a 'nvidia-smi -L'")
    return sorted(done.stdout.count(f"UUID: GPU-{name}-") for name in lab.names[:2])


@pytest.mark.parametrize(
    ("allocation", "gpus"),
    [
        ("-w node[1-2] --exclusive", [8, 8]),
        ("-w node[1-2] --exclusive --gpus-per-node=2", [8, 8]),
        ("-w node[1-2] --gpus=16", [8, 8]),
        ("-w node[1-2] -n4 --gpus-per-task=4", [8, 8]),
        ("-w node[1-2] --gpus-per-node=h100:4", [4, 4]),
        ("-w node[1-2] --gres=gpu:5", [5, 5]),
        ("-w node1 --gpus=2 : -w node2 --gpus=3", [2, 3]),
    ],
)
def test_our_steps_get_all_gpus_of_the_job_however_it_asked_for_them(site, allocation, gpus):
    assert gpus_of_our_steps(site, allocation) == gpus


def test_each_step_gets_its_own_nodes_share_of_an_uneven_job(site):
    if RELEASE.version < (23, 2):
        pytest.skip("This Slurm refuses a step more GPUs than another node of its job has.")
    assert gpus_of_our_steps(site, "-w node[1-2] --gpus=11") == [3, 8]


def test_an_inventory_of_ones_own_gets_the_gpus_too_and_its_arguments_go_first(site):
    own = "-i node1,node2 -c gpufleet.preflight.srun"
    assert gpus_of_our_steps(site, "-w node[1-2] --gpus=16", own) == [8, 8]
    fewer = """-e '{"ansible_srun_args": "--gpus-per-node=2"}'"""
    assert gpus_of_our_steps(site, "-w node[1-2] --exclusive", f"{own} {fewer}") == [2, 2]


def test_the_components_of_a_heterogeneous_job_are_not_taken_for_other_jobs(site):
    playbook = f"{ANSIBLE}/ansible-playbook gpufleet.preflight.preflight -i {ROOT}/inventories/slurm.yml"
    result = launch(site, f"salloc -w node1 --gpus=8 : -w node2 --gpus=8 {playbook} -e preflight_level=inspect")
    assert (result.code, result.not_good(), len(result.report["hosts"])) == (0, {}, 2)
    assert not [name for name, host in result.report["hosts"].items() if host["facts"]["busy"]]


@pytest.mark.parametrize("flags", ["--exclusive", "--gpus=17", "--ntasks-per-node=2 --gpus-per-task=4"])
def test_healthy_hosts_whose_gpus_are_withheld_are_not_bad(site, flags):
    result = launch(site, f"srun -N3 {flags} {INSPECT}")
    assert (result.code != 0, set(result.not_good().values())) == (True, {"untested"})
    assert {check for name in (None, *result.not_good()) for check, _ in result.failures(name)} == {"setup.gpus"}


def test_hosts_meet_by_their_addresses_without_a_shared_folder(site):
    launched = f"PREFLIGHT_SECRET=for-this-test srun -w node[2-3] --gpus-per-node=8 {INSPECT} --report-dir /tmp/own"
    assert site.shell(f"{launched} --join-timeout-s 20").returncode == 0
    assert (site.folder / "h2/tmp/own/latest").is_symlink()


@pytest.mark.parametrize("flags", ["", "Flags=MAINT"])
def test_a_node_found_by_host_name_is_drained_rebooted_and_rechecked_in_a_reservation(site, flags):
    def state():
        return site.shell("sinfo -h -p gpu -n node3 -o '%T|%E'").stdout.strip()

    site.gpus["h3"].set_health(5, NEEDS_A_RESET)
    assert preflight(site, cwd=site.shared, preflight_level="inspect").not_good() == {"h3": "bad"}
    assert act(site, "drain").code == 0
    site.gpus["h3"].set_health(5, "")
    site.shell("scontrol reboot node3")
    deadline = time.monotonic() + 30
    while not re.fullmatch(r"drained\|gpu.reset .* : reboot issued", state()):
        assert time.monotonic() < deadline
        time.sleep(0.5)
    site.shell(f"scontrol create reservation=team start=now duration=30 users=nobody nodes=node3 {flags}")
    try:
        result = act(site, "recheck")
    finally:
        site.shell("scontrol delete reservation=team")
    assert (result.code, result.not_good()) == (0, {})
    assert "[preflight:" not in state()
    site.wait_until_idle()
    assert len(result.report["hosts"]["h3"]["facts"]["gpu_health"]) == 8
    job = site.shell("scontrol --oneliner show job | grep preflight-recheck | tail -n 1").stdout
    assert re.search(r"MinMemoryNode=0 .*TresPerNode=gres.gpu:8", job)


def test_a_maintenance_is_seen_as_soon_as_it_has_begun_and_no_sooner(site):
    module = "ansible_collections.gpufleet.preflight.plugins.plugin_utils._schedulers.slurm.commands"
    ask = f"from {module} import nodes_in_maintenance; print(*sorted(nodes_in_maintenance()))"
    create = "scontrol create duration=30 users=nobody"
    try:
        seen = site.shell(
            f"{create} reservation=begun start=now nodes=node[2-3] Flags=MAINT,IGNORE_JOBS\n"
            f"{create} reservation=tomorrow start=now+1day nodes=node1 Flags=MAINT\n"
            f"{create} reservation=team start=now nodes=node4\n"
            f"PYTHONPATH={ROOT / 'collections'} {sys.executable} -B -c '{ask}'"
        )
    finally:
        site.shell("for name in begun tomorrow team; do scontrol delete reservation=$name; done")
    assert (seen.stdout.count("Reservation created"), seen.stdout.splitlines()[-1]) == (3, "node2 node3")


def test_a_soak_takes_no_more_steps_as_it_goes_on(assert_nothing_left):
    with SlurmLab(2) as lab:
        prefix, env = [*lab.login(), "salloc", "--exclusive", "-N2"], {**lab.env, **COLLECTIONS}
        settings = {**USUAL, "preflight_tests": "rail", "preflight_soak": "20s"}
        run = Run(ROOT / "inventories/slurm.yml", lab.shared, prefix=prefix, env=env, **settings)
        run.wait_for("round 1")
        next_step = "srun --jobid=1 --overlap -N1 -n1 printenv SLURM_STEP_ID"
        first, last = lab.shell(f"{next_step}; sleep 10; {next_step}").stdout.split()
        assert (run.finish().code, int(last) - int(first)) == (0, 1)
        assert_nothing_left(lab)


@pytest.mark.parametrize("launcher", ["srun -N3 --gpus=24", "salloc -N3 --exclusive"])
def test_an_mpi_payload_has_a_rank_on_each_node_with_that_nodes_gpus(launcher):
    with SlurmLab(3, node_prefix="node") as lab:
        run = f'echo "$OMPI_COMM_WORLD_SIZE $(hostname) $SLURM_GPUS_ON_NODE" >> {lab.shared}/ranks'
        payloads = [{"name": "mpi", "launch": "mpi", "run": run, "hosts": ["all"], "timeout_s": 15}]
        if launcher.startswith("srun"):
            assert tool("payload", lab.shared, preflight_payloads=payloads).code == 0
            result = launch(lab, f"{launcher} python preflight.pyz --rails rail0,rail1 --tests mpi")
        else:
            settings = {**USUAL, "preflight_tests": "mpi", "preflight_payloads": payloads}
            prefix, env = [*lab.login(), *launcher.split()], {**lab.env, **COLLECTIONS}
            result = Run(ROOT / "inventories/slurm.yml", lab.shared, prefix=prefix, env=env, **settings).finish()
        assert (result.code, result.not_good()) == (0, {})
        assert set((lab.shared / "ranks").read_text().splitlines()) == {"3 h1 8", "3 h2 8", "3 h3 8"}


def test_nodes_of_two_blocks_are_rechecked_together():
    if not RELEASE.has_blocks:
        pytest.skip("This Slurm has no block topology. `make test-slurm` runs one that has.")
    with SlurmLab(6, show_gpus=True, topology="block") as lab:
        lab.env.update(COLLECTIONS)
        for name in ("h2", "h5"):
            lab.gpus[name].set_health(0, NEEDS_A_RESET)
        playbook = f"{ANSIBLE}/ansible-playbook gpufleet.preflight.preflight -i {ROOT}/inventories/slurm.yml"
        result = launch(lab, f"salloc -N6 --exclusive {playbook} -e preflight_level=inspect")
        assert result.not_good() == {"h2": "bad", "h5": "bad"}
        settings = result.report["hosts"]["h5"]["settings"]
        assert (settings["block"], settings.get("switch")) == ("block2", None)
        assert act(lab, "drain", preflight_drain_share=0.5).code == 0
        for name in ("h2", "h5"):
            lab.gpus[name].set_health(0, "")
        assert act(lab, "recheck").code == 0
        lab.wait_until_idle()
