"""The user's commands under their real supervisor, on this machine."""

import fcntl
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import to_text
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.host import program_folders, supervisor
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.host.program_result import Ending, result_of

SUPERVISE = f"import sys; from {supervisor.__name__} import supervise; supervise(sys.argv[1])"
THE_SUPERVISOR = "$(cut -d' ' -f4 /proc/$PPID/stat)"


def supervised(folder, script, **options):
    command = supervisor.Command(("/bin/sh", "-c", script), str(folder), {}, **{"timeout_s": 30, **options})
    with (folder / "order").open("w") as order:
        order.write(to_text(command))
        order.flush()
        fcntl.lockf(order, fcntl.LOCK_EX)
        answer = subprocess.run(
            [sys.executable, "-c", SUPERVISE, order.name], stdout=subprocess.PIPE, start_new_session=True, check=False
        ).stdout
    return json.loads(answer) if answer else None


@pytest.mark.parametrize("victim", ["$PPID", THE_SUPERVISOR, f"-{THE_SUPERVISOR}"], ids=["keeper", "above", "group"])
def test_nothing_outlives_a_killed_supervisor(tmp_path, victim):
    script = f"setsid sleep 20 & echo $! > pids; sleep 20 & echo $! $$ >> pids; echo so far; kill -9 {victim}; wait"
    result = supervised(tmp_path, script)
    pids = (tmp_path / "pids").read_text().split()
    assert (len(pids), [pid for pid in pids if Path("/proc", pid).exists()]) == (3, [])
    if victim == "$PPID":
        assert (result["error"], result["output"]) == (supervisor.KILLED, "so far\n")


@pytest.mark.parametrize(
    ("script", "phase"),
    [
        ("echo 'cannot start the test: exit code 127, unable to reliably start'; exit 1", "run"),
        ("./no-such-program", "start"),
    ],
)
def test_only_the_exit_code_says_that_it_never_started(tmp_path, script, phase):
    assert supervised(tmp_path, script)["phase"] == phase


def test_a_secret_is_masked_before_the_output_is_cut_or_leaves_the_host(tmp_path):
    script = "echo password: madeUp2; for n in $(seq 900); do printf 'madeUp1-madeUp2-'; done; echo madeUp1; exit 3"
    result = supervised(tmp_path, script, secrets=("madeUp1",))
    assert set(result["output"].removeprefix("password: ")) == set("*-\n")
    assert [path.name for path in tmp_path.iterdir()] == ["order"]


def of_mpirun(output, code=0):
    return result_of(output, Ending(code), figure=r"^v (\S+)", secrets={"madeUp1"}, is_mpirun=True)


@pytest.mark.parametrize("space", ["", " "], ids=["Open MPI 4", "Open MPI 5"])
def test_each_ranks_last_figure_counts_however_their_lines_are_mixed(space):
    pieces = [(0, "v 1\n"), (0, "v 1"), (1, "v 100\n"), (0, "0\n"), (0, "made"), (2, "v 50\n"), (0, "Up1")]
    result = of_mpirun("".join(f"[1,{rank}]<stdout>:{space}{text}" for rank, text in pieces))
    assert [sample["value"] for sample in result["samples"]] == [10, 100]
    assert result["output"].endswith("[rank 2] v 50\n[rank 0] ***\n")


def test_the_worst_of_thousands_of_ranks_is_kept():
    output = "".join(f"[1,{rank}]<stdout>:v {100 if rank else 10}\n" for rank in range(4096))
    assert [sample["value"] for sample in of_mpirun(output)["samples"]] == [10, 100]


@pytest.mark.parametrize(("tag", "phase"), [("", "start"), ("[1,3]<stderr>:", "run")])
def test_a_rank_cannot_speak_for_mpirun(tag, phase):
    assert of_mpirun(f"{tag}ORTE was unable to reliably start one or more daemons.\n", code=1)["phase"] == phase


def test_a_payloads_folder_ends_with_a_killed_runner(tmp_path):
    runner = (
        f"import os; from {program_folders.__name__} import ProgramFolders; "
        "(ProgramFolders('.', {}, {}).folder_of('own') / 'token').touch(); os.kill(os.getpid(), 9)"
    )
    path = os.pathsep.join(map(os.path.abspath, sys.path))
    done = subprocess.run([sys.executable, "-c", runner], cwd=tmp_path, env={"PYTHONPATH": path}, check=False)
    deadline = time.monotonic() + 20
    while list(tmp_path.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert (done.returncode, list(tmp_path.iterdir())) == (-9, [])
