"""A guarded DDP job on real Slurm: what each fault in training leads to."""

import os
import signal
import time

import pytest

from lab.cluster import ROOT
from lab.faults import kill_host
from lab.guarded import GuardedJob, prepare
from lab.pages import block
from lab.slurm import SlurmLab

pytestmark = pytest.mark.matrix
THREE_OF_FOUR = "--min-good 3"
# Where the network is not the subject, the hosts are only inspected, which saves most of the time.
INSPECTED = "--min-good 2 --level inspect"


@pytest.fixture(scope="module")
def shared_lab():
    with SlurmLab(4) as lab:
        yield lab


@pytest.fixture
def lab(shared_lab, assert_nothing_left):
    yield shared_lab
    shared_lab.shell("scancel --me")
    shared_lab.fabric.mend()
    shared_lab.wait_until_idle()
    assert_nothing_left(shared_lab)


@pytest.fixture
def own_lab():
    with SlurmLab(4) as lab:
        yield lab


def column(job, name):
    return [attempt[name] for attempt in job.attempts]


def assert_finishes_after_one_swap(job, *, hosts):
    """The second attempt goes on from the checkpoint."""
    job.wait_until_it_trains(attempt=2)
    job.let_finish()
    assert job.exit_code() == 0, job.output
    assert column(job, "hosts") == [["h1", "h2", "h3"], hosts]
    assert column(job, "blame") == ["host", None]
    second = job.starts[3:]
    assert [start["host"] for start in sorted(second, key=lambda start: start["rank"])] == hosts
    assert all(start["step"] > 0 and start["SLURM_GPUS_ON_NODE"] == "8" for start in second)
    assert "finished at step" in job.output


def assert_would_drain(job, host, command=None):
    """By default, with the command that the guard has printed."""
    command = command or job.output.partition(f"guard: To drain {host}: ")[2].splitlines()[0]
    said = job.lab.shell(f"cd {job.folder}; ANSIBLE_COLLECTIONS_PATH={ROOT}/collections {command} --check").stdout
    assert f"{host} would be drained" in said, said


def test_a_nic_dies(lab):
    job = GuardedJob.submit(lab, THREE_OF_FOUR, env="TRAIN_TIMEOUT_S=10")
    job.wait_until_it_trains()
    lab.fabric.drop("h2", "rail0")
    assert_finishes_after_one_swap(job, hosts=["h1", "h4", "h3"])
    assert job.in_slurm() == ("COMPLETED", "0:0")
    assert (job.own_folder / "exclude.txt").read_text() == "h2\n"
    assert (job.folder / "reports/guard.json").read_text() == (job.own_folder / "guard.json").read_text()

    assert_would_drain(job, "h2")
    assert_would_drain(job, "h2", "ansible-playbook gpufleet.preflight.drain")


def test_a_host_is_powered_off(own_lab):
    job = GuardedJob.submit(own_lab, THREE_OF_FOUR, env="TRAIN_TIMEOUT_S=600")
    job.wait_until_it_trains()
    kill_host(own_lab, "h3")
    assert_finishes_after_one_swap(job, hosts=["h1", "h2", "h4"])
    assert job.attempts[0]["ended"] == "host_lost"
    assert "h3" in (job.folder / "reports/latest/bad_hosts.txt").read_text()


def test_a_host_freezes(own_lab, assert_nothing_left):
    job = GuardedJob.submit(own_lab, f"{THREE_OF_FOUR} --level inspect", env="TRAIN_TIMEOUT_S=600")
    job.wait_until_it_trains()
    own_lab.hosts["h2"].freeze()
    assert_finishes_after_one_swap(job, hosts=["h1", "h4", "h3"])
    assert_nothing_left(own_lab, but=["h2"])
    assert_would_drain(job, "h2")


def test_the_first_host_dies_with_the_loop_and_rank_0(own_lab):
    job = GuardedJob.submit(own_lab, f"{THREE_OF_FOUR} --level inspect", env="TRAIN_TIMEOUT_S=600")
    job.wait_until_it_trains()
    kill_host(own_lab, "h1")
    own_lab.shell("scontrol update nodename=h1 state=down reason=test")  # so the job goes on with fewer nodes
    assert_finishes_after_one_swap(job, hosts=["h4", "h2", "h3"])
    assert job.in_slurm()[0] == "CANCELLED"  # the batch script cannot end it any more


def test_losing_spares_does_not_touch_the_job_even_if_one_runs_the_loop(own_lab):
    own_lab.fabric.unplug("h1", "rail1")
    job = GuardedJob.submit(own_lab, INSPECTED)
    job.wait_until_it_trains()
    for spare in ("h4", "h1"):
        kill_host(own_lab, spare)
    own_lab.shell("scontrol update nodename=h4 state=down reason=test")
    job.wait_for(lambda: "takes over" in job.output)
    time.sleep(3)
    job.wait_until_it_trains()
    job.let_finish()
    assert job.exit_code() == 0, job.output
    assert (column(job, "hosts"), len(job.starts)) == ([["h2", "h3"]], 2)
    assert "finished at step" in job.output


def test_the_first_host_only_seemed_lost_and_still_gives_the_exit_code(lab):
    command = "sh -c 'echo began; until [ -e finish ]; do sleep 0.2; done; echo finished'"
    job = GuardedJob.submit(lab, f"{INSPECTED} --host-timeout-s 4", command)
    job.wait_for(lambda: job.output.count("began") == 2)
    (loop,) = (pid for pid, words in lab.hosts["h1"].processes().items() if "--min-good" in words)
    os.kill(loop, signal.SIGSTOP)
    job.wait_for(lambda: "takes over" in job.output)
    os.kill(loop, signal.SIGCONT)
    time.sleep(3)
    job.let_finish()
    assert (job.exit_code(), job.in_slurm()) == (0, ("COMPLETED", "0:0"))
    assert (job.output.count("began"), job.output.count("finished\n")) == (2, 2)


def test_a_slow_nic_is_gone_after_a_crash_elsewhere(lab):
    job = GuardedJob.submit(lab, THREE_OF_FOUR)
    job.wait_until_it_trains()
    lab.fabric.slow("h3", "rail1", 0.7)
    try:
        job.break_with("if host == 'h1': Path('fault').unlink(); os._exit(1)")
        assert_finishes_after_one_swap(job, hosts=["h1", "h2", "h4"])
    finally:
        lab.fabric.slow("h3", "rail1", 1)
    assert "rail.slow" in job.attempts[0]["evidence"][0]


@pytest.mark.parametrize("where", ["rank == 1", "True"])
def test_the_program_raises(lab, where):
    folder = prepare(lab)
    (folder / "fault").write_text(
        f"if step >= 8 and {where}: raise ValueError('no batch for ' + os.environ['HF_TOKEN'])"
    )
    job = GuardedJob.submit(
        lab,
        f"{INSPECTED} --restarts 5",
        "torchrun train.py --password=hunter2hunter2",
        folder=folder,
        env="HF_TOKEN=s3cr3tT0kenValue9",
    )
    assert job.exit_code() == 3, job.output
    assert job.in_slurm() == ("FAILED", "3:0")
    assert (column(job, "blame"), column(job, "named")) == (["program"] * 2, [None] * 2)
    assert [set(hosts) for hosts in column(job, "hosts")] == [{"h1", "h2"}] * 2
    assert job.record["left_out"] == []
    assert "ValueError: no batch" in job.output.partition("guard: The first traceback")[2]
    for path in filter(lambda path: path.is_file(), (folder / "reports").rglob("*")):
        assert b"s3cr3tT0ken" not in path.read_bytes(), path
        assert b"hunter2" not in path.read_bytes(), path


@pytest.mark.parametrize("death", ["os.kill(os.getpid(), 9)", "open('/scratch/only-on-the-others')"])
def test_a_host_that_passes_but_kills_the_job_is_swapped_and_is_chosen_last_by_the_next_job(lab, death):
    folder = prepare(lab)
    (folder / "fault").write_text(f"if step >= 8 and host == 'h2': {death}")
    job = GuardedJob.submit(lab, f"{INSPECTED} --restarts 5", folder=folder)
    job.wait_until_it_trains(attempt=3)
    job.let_finish()
    assert job.exit_code() == 0, job.output
    assert ["h2" in hosts for hosts in column(job, "hosts")] == [True, True, False]

    following = GuardedJob.submit(lab, INSPECTED, "true", folder=folder)
    assert following.exit_code() == 0
    assert column(following, "hosts") == [["h1", "h3"]]


def test_a_quiet_job_is_left_alone_and_a_hung_one_is_not_saved_by_chatter(lab):
    stall_s = 15
    flags = f"{INSPECTED} --stall-s {stall_s}"
    job = GuardedJob.submit(lab, flags, env="TRAIN_QUIETLY=1 TRAIN_WIDTH=4 TRAIN_TIMEOUT_S=600")
    job.wait_until_it_trains()
    output = job.output
    time.sleep(3 * stall_s)
    assert (job.output, column(job, "ended")) == (output, [None])

    # About 100 kB/s, which is far more than this job sent while it worked.
    chatter = "for __ in range(3000): s.sendto(bytes(1000), ('198.18.1.3', 9)); time.sleep(0.01)"
    job.break_with(f"s = socket.socket(type=socket.SOCK_DGRAM)\nif rank == 0:\n {chatter}\n time.sleep(600)")
    started = time.monotonic()
    job.wait_for(lambda: column(job, "ended") == ["stalled"])
    assert time.monotonic() - started < 30 + stall_s
    assert job.exit_code() == 1


def test_scancel_gives_the_job_one_signal_and_its_time_to_save(lab):
    # Without torchrun, which would pass its own copy of the signal on to the ranks.
    command = "sh -c 'RANK=$NODE_RANK WORLD_SIZE=$NNODES exec python train.py'"
    job = GuardedJob.submit(lab, f"{INSPECTED} --restarts 5", command, env="TRAIN_SAVES_ON_SIGNAL=1")
    job.wait_until_it_trains()
    lab.shell(f"scancel {job.number}")
    assert job.exit_code() == 143, job.output
    assert [(job.folder / f"saved-{host}").read_text() for host in ("h1", "h2")] == ["TERM", "TERM"]
    assert "h2 has saved" in job.output
    assert column(job, "ended") == ["signalled"]


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("python preflight.pyz -- true", "inside a Slurm job"),
        ("srun -N1 python preflight.pyz -- true", "without srun"),
        ("salloc -N2 python preflight.pyz --min-good 3 -- true", "the job has only 2 nodes"),
        ("echo 'rail: rail0' > typo.yml; salloc -N2 python preflight.pyz --settings typo.yml -- true", "Did you mean"),
    ],
)
def test_a_wrong_launch_is_refused_once_and_leaves_nothing(lab, command, said):
    folder = prepare(lab)
    done = lab.shell(f"cd {folder}; {command}")
    assert (done.returncode, done.stderr.count(said)) == (2, 1)
    assert not (folder / "reports").exists()


def test_under_salloc_as_the_page_prints_it(lab):
    folder = prepare(lab)
    (folder / "finish").touch()
    done = lab.shell(f"cd {folder}; {block('guard.md', 'salloc')}")
    assert (done.returncode, "finished at step 1" in done.stdout) == (0, True)


def test_the_examples_and_a_successor_without_the_bad_hosts():
    with SlurmLab(7) as lab:
        folder = prepare(lab)
        (folder / "preflight-settings.yml").write_text("rails: [rail0, rail1]\nlevel: inspect\n")
        (folder / "finish").touch()
        lab.fabric.unplug("h2", "rail1")
        job = GuardedJob.submitted_by(lab, folder, block("guard.md", "sbatch gated_job"))
        assert (job.exit_code(), job.in_slurm()) == (0, ("COMPLETED", "0:0"))
        assert sorted(start["host"] for start in job.starts) == sorted(job.attempts[0]["hosts"])
        assert len(job.starts) == 4
        assert "h2" not in job.attempts[0]["hosts"]

        script = block("guard.md", "sbatch successor_job")
        job = GuardedJob.submitted_by(lab, folder, f"sed -i s/nodes=6/nodes=4/ successor_job.sbatch; {script}")
        assert (job.exit_code(), job.attempts) == (1, [])
        assert "Too few good hosts" in job.output
        successor = GuardedJob(lab, folder, int(job.number) + 1)
        assert successor.exit_code() == 0, successor.output
        assert "h2" not in successor.record["hosts"]
