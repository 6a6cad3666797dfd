"""An attempt's real processes and connections, on loopback. Each "host" is a process that the test starts itself."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._node.inspection import inspect_this_host
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.run.zipapp import build_payload
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._guard.attempt_files import AttemptFiles
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._guard.host.processes import descendants
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._guard.loop.allocation import Allocation
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._guard.loop.console import Console
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._guard.loop.watch import Watch
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._guard.notes import write_note
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._guard.orders import Orders
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._guard.record import Attempt, now

pytestmark = pytest.mark.matrix
HOSTS = ["h2", "h1"]
SAVES_ON_SIGTERM = """
import os, signal, time
got = []
signal.signal(signal.SIGTERM, lambda *__: got.append(1))
open("ready-" + os.environ["NODE_RANK"], "w")
while not got:
    time.sleep(0.05)
time.sleep(2)
print("saved after", len(got))
os._exit(7)
"""
# As torch's ProcessGroupNCCL does: a named pipe for each rank, and a dump when anything is written to it.
DUMPS_WHEN_ASKED = """
import os, time
rank = os.environ["NODE_RANK"]
pipe = os.environ["TORCH_NCCL_DEBUG_INFO_PIPE_FILE"] + rank + ".pipe"
os.mkfifo(pipe)
reading = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
print("started")
while True:
    time.sleep(0.5)
    if os.read(reading, 128):
        with open(os.environ["TORCH_FR_DUMP_TEMP_FILE"] + rank, "w") as dump:
            dump.write("entries of rank " + rank)
"""


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    path = tmp_path_factory.mktemp("bundle") / "preflight.pyz"
    path.write_bytes(build_payload(direct=True))
    return path


@pytest.fixture(scope="module")
def facts():
    return inspect_this_host(timeout_s=60, management_interface="lo", reached_at=None, python=None, launcher=())


class Job:
    def __init__(self, folder, bundle, facts, command, stall_s):
        self.folder = folder
        values = {"work_dir": str(folder / "work"), "env": {"FROM_THE_SETTINGS": "yes"}}
        self.orders = Orders(tuple(command), values, stall_s, "1", str(folder), "secret", {}, str(folder / "out"))
        self.files = AttemptFiles(self.orders, 1)
        self.files.notes.mkdir(parents=True)
        self.tasks = {}
        for rank, host in enumerate(HOSTS):
            seat = {"node_rank": rank, "nodes": 2, "ranks_per_host": 8, "master_address": "127.0.0.1"}
            write_note(self.files.seat(host), {**seat, "facts": facts, "rails": [], "torch_version": None})
            self.tasks[host] = subprocess.Popen(
                [sys.executable, bundle, "guard-step", "attempt", "1"],
                env={**os.environ, **self.orders.as_environment(), "SLURMD_NODENAME": host},
                stdin=subprocess.PIPE,
                cwd=folder,
            )

    def new_watch(self, term=1, **of_the_attempt):
        allocation = Allocation(replace(self.orders, term=term), print)
        allocation.addresses = dict.fromkeys(HOSTS, "127.0.0.1")
        return Watch(allocation, Console(), Attempt(1, HOSTS, "run", 8, now(), **of_the_attempt))

    async def until_ready(self):
        while len(list(self.folder.glob("ready-*"))) < len(HOSTS):
            await asyncio.sleep(0.05)

    def watch(self, when_ready=None):
        async def run():
            watch = self.new_watch()
            running = asyncio.create_task(watch.run())
            if when_ready:
                await self.until_ready()
                when_ready(watch)
            return await running

        return asyncio.run(asyncio.wait_for(run(), 120))

    def processes(self):
        return [pid for task in self.tasks.values() for pid in (task.pid, *descendants(task.pid))]

    def wait_until_gone(self):
        for task in self.tasks.values():
            task.wait(30)


@pytest.fixture
def start(tmp_path, bundle, facts):
    jobs = []

    def start(*command, stall_s=600):
        jobs.append(Job(tmp_path, bundle, facts, command, stall_s))
        return jobs[-1]

    yield start
    for job in jobs:
        for task in job.tasks.values():
            task.stdin.close()
        job.wait_until_gone()


def is_running(pid):
    with contextlib.suppress(OSError), open(f"/proc/{pid}/stat") as status:
        return status.read().rpartition(")")[2].split()[0] != "Z"
    return False


def test_the_command_gets_its_place_and_its_output_passes_unchanged(start, capfdbinary):
    names = "$SLURMD_NODENAME $NODE_RANK/$NNODES $PET_NODE_RANK $PET_NPROC_PER_NODE $FROM_THE_SETTINGS$PREFLIGHT_GUARD"
    job = start("sh", "-c", f"echo {names}; echo $PET_MASTER_ADDR:$MASTER_PORT; printf 'caf\\351' >&2")
    assert job.watch().how == "succeeded"
    output, errors = capfdbinary.readouterr()
    master, again, *places = sorted(output.decode().splitlines())
    assert places == ["h1 1/2 1 8 yes", "h2 0/2 0 8 yes"]
    assert master == again
    assert master.startswith("127.0.0.1:2")
    assert errors == b"caf\xe9" * 2


def test_a_failure_ends_the_other_hosts_and_all_that_was_started(start):
    script = """setsid sleep 600 & echo $! > left-$NODE_RANK; echo token=Abcdef123456789; touch ready-$NODE_RANK
        [ $NODE_RANK = 0 ] || exit 5
        trap 'echo ended by the guard' TERM; sleep 600"""
    job = start("sh", "-c", script)
    ending = job.watch()
    assert (ending.how, ending.cause) == ("failed", "The command exited with code 5 on h1.")
    job.wait_until_gone()
    assert [is_running(int(path.read_text())) for path in job.folder.glob("left-*")] == [False, False]
    assert [job.files.log(host).read_text() for host in HOSTS] == ["token=***\n"] * 2


def test_a_stalled_job_is_asked_for_its_dumps_before_it_is_ended(start):
    job = start(sys.executable, "-c", DUMPS_WHEN_ASKED, stall_s=4)
    assert job.watch().how == "stalled"
    dumps = {path.name: path.read_text() for path in job.files.dumps.iterdir()}
    assert dumps == {"dump_0": "entries of rank 0", "dump_1": "entries of rank 1"}


def test_a_quiet_job_whose_traffic_cannot_be_seen_runs_to_its_end(start):
    watch = start("sleep", "3", stall_s=1).new_watch(sees_traffic=False)
    assert asyncio.run(asyncio.wait_for(watch.run(), 60)).how == "succeeded"


@pytest.mark.parametrize("slurm_signals", ["only the tasks", "every process", "only the loop"])
def test_the_job_gets_a_signal_once_and_has_time_to_save(start, capfd, slurm_signals):
    job = start(sys.executable, "-c", SAVES_ON_SIGTERM)

    def cancel(watch):
        tasks = [task.pid for task in job.tasks.values()]
        for pid in {"only the tasks": tasks, "every process": job.processes(), "only the loop": []}[slurm_signals]:
            os.kill(pid, signal.SIGTERM)
        asyncio.get_running_loop().call_later(1, watch.pass_on, signal.SIGTERM)

    assert job.watch(cancel).how == "signalled"
    assert capfd.readouterr().out == "saved after 1\n" * 2


def test_ranks_below_a_script_that_dies_of_the_signal_still_save(start, capfd):
    job = start("sh", "-c", '"$@"; echo never', "sh", sys.executable, "-c", SAVES_ON_SIGTERM)
    assert job.watch(lambda watch: watch.pass_on(signal.SIGTERM)).how == "signalled"
    assert capfd.readouterr().out == "saved after 1\n" * 2


@pytest.mark.parametrize("which", [0, 1], ids=["outer", "inner"])
def test_nothing_is_left_when_one_of_our_own_processes_is_killed(start, which):
    job = start("sh", "-c", "setsid sleep 600 & touch ready-$NODE_RANK; sleep 600")
    started = []

    def kill(watch):
        started.extend(job.processes())
        os.kill(started[which], signal.SIGKILL)

    ending = job.watch(kill)
    assert (ending.how, ending.hosts) == ("failed", ("h2",))
    job.wait_until_gone()
    assert not any(map(is_running, started))


def test_another_loop_takes_over_without_touching_the_job(start, capfd):
    job = start("sh", "-c", "echo once; touch ready-$NODE_RANK; until [ -e go ]; do sleep 0.1; done; echo unheard")

    async def run():
        first = asyncio.create_task(job.new_watch().run())
        await job.until_ready()
        await asyncio.sleep(0.5)
        first.cancel()
        await asyncio.sleep(0.5)
        (job.folder / "go").touch()
        await asyncio.sleep(1)
        return await job.new_watch(term=2).run()

    assert asyncio.run(asyncio.wait_for(run(), 60)).how == "succeeded"
    assert capfd.readouterr().out == "once\nonce\nunheard\nunheard\n"


def test_the_job_ends_with_the_process_of_its_loop(start):
    job = start("sh", "-c", "touch ready-$NODE_RANK; sleep 600")

    async def run():
        watching = asyncio.create_task(job.new_watch().run())
        await job.until_ready()
        watching.cancel()

    asyncio.run(asyncio.wait_for(run(), 60))
    started = job.processes()
    for task in job.tasks.values():
        task.stdin.close()
    job.wait_until_gone()
    assert not any(map(is_running, started))
