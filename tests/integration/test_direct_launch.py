"""The payload under real Slurm, torchrun and Open MPI, with no sshd."""

import shutil
import time

import pytest

from lab.faults import kill_host
from lab.launchers import torchrun
from lab.playbook import DEADLINE_S, Result, tool
from lab.slurm import SlurmLab

PAYLOAD = "python preflight.pyz --rails rail0,rail1"


@pytest.fixture(scope="module")
def cluster():
    """h3's rail1 is slow."""
    with SlurmLab(6) as lab:
        assert tool("payload", lab.shared, preflight_payload="preflight.pyz").code == 0
        lab.fabric.slow("h3", "rail1", 0.5)
        yield lab


@pytest.fixture
def lab(cluster, assert_nothing_left):
    shutil.rmtree(cluster.shared / "reports", ignore_errors=True)
    yield cluster
    assert_nothing_left(cluster)
    cluster.wait_until_idle()


def launch(lab, command):
    done = lab.shell(command)
    return Result(done.returncode, done.stdout + done.stderr, lab.shared / "reports/latest", 0)


def wait_for_line(log, words):
    deadline = time.monotonic() + DEADLINE_S
    while not (log.exists() and words in log.read_text()):
        assert time.monotonic() < deadline, log.read_text()
        time.sleep(0.1)
    return log.read_text()


def assert_names_the_slow_nic(result, hosts):
    assert (result.code, result.not_good()) == (1, {"h3": "bad"})
    assert result.failures("h3") == [("rail.slow", "rail1")]
    assert len(result.report["hosts"]) == hosts


@pytest.mark.matrix
def test_min_good_selects_four_good_nodes_of_six(lab):
    result = launch(lab, f"srun -N6 {PAYLOAD} --min-good 4")
    assert (result.code, result.not_good(), result.failures("h3")) == (0, {"h3": "bad"}, [("rail.slow", "rail1")])
    assert result.report["hosts"]["h5"]["settings"]["switch"] == "leaf2"
    selected = (result.folder / "selected_hosts.txt").read_text().split()
    assert len(selected) == 4
    assert "h3" not in selected
    assert [line.split()[0] for line in (result.folder / "hostfile").read_text().splitlines()] == selected
    assert set((result.folder / "exclude.txt").read_text().strip().split(",")) == set(lab.names) - set(selected)


def test_srun_with_two_tasks_a_host_and_silent(lab):
    result = launch(lab, f"srun -w h[1-4] --ntasks-per-node=2 {PAYLOAD} --silent 2>/dev/null")
    assert_names_the_slow_nic(result, 4)
    verdict, path = result.output.splitlines()
    assert "FAILED" in verdict
    assert str(result.folder.resolve()) in path
    assert [path.name for path in (lab.shared / "reports").glob(".*")] == []


@pytest.mark.matrix
def test_mpirun(lab):
    mpirun = "mpirun --allow-run-as-root --map-by ppr:1:node --bind-to none --mca oob_tcp_if_include mgmt"
    assert_names_the_slow_nic(launch(lab, f"salloc -w h[1-4] {mpirun} {PAYLOAD}"), 4)


@pytest.mark.matrix
def test_torchrun_with_a_secret_in_the_environment(lab):
    secret = "known-only-to-this-test"
    codes = torchrun(lab, lab.names[:4], tasks=2, PREFLIGHT_SECRET=secret)
    assert_names_the_slow_nic(Result(*codes, "", lab.shared / "reports/latest", 0), 4)
    assert not [path for path in lab.shared.glob("reports/**/*") if path.is_file() and secret in path.read_text()]


@pytest.mark.matrix
@pytest.mark.parametrize("absent", ["h1", "h2"])
def test_a_host_that_never_starts_is_named_and_the_others_finish(lab, absent):
    task = f'[ "$SLURMD_NODENAME" = {absent} ] || exec {PAYLOAD} --join-timeout-s 8'
    result = launch(lab, f"srun -w h[1-2,4-5] sh -c '{task}'")
    assert (result.code, result.not_good()) == (1, {absent: "unreachable"})
    assert result.failures(absent) == [("host.not_started", None)]
    assert "rail" in result.report["hosts"]["h4"]["tests"]


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (f"srun -N2 -n3 {PAYLOAD}", "3 tasks for 2 hosts"),
        (f"salloc -N2 {PAYLOAD}", "1 task for 2 hosts"),
        (f"srun -N1 {PAYLOAD} --levle quick", "--level"),
        (f"srun -N1 {PAYLOAD} --report-dir /proc/reports", "cannot write to /proc/reports"),
    ],
)
def test_a_wrong_launch_is_refused(lab, command, said):
    result = launch(lab, command)
    assert result.code == 2
    assert said in result.output


@pytest.mark.matrix
def test_scancel_leaves_no_process_and_a_report_that_passes_nobody(lab):
    job = lab.shell(f"sbatch --parsable -w h[1-2] -o cancelled.log --wrap 'srun {PAYLOAD} --level full'").stdout
    log = lab.shared / "cancelled.log"
    wait_for_line(log, "round 1")
    lab.shell(f"scancel {job}")
    lab.wait_until_idle()
    result = Result(1, log.read_text(), lab.shared / "reports/latest", 0)
    assert result.not_good() == {"h1": "untested", "h2": "untested"}


def test_the_payload_needs_no_package_to_inspect(lab):
    result = launch(lab, "srun -N2 python -I -S preflight.pyz --rails rail0,rail1 --level inspect")
    assert (result.code, result.not_good()) == (0, {})
    assert "<h1" in (result.folder / "report.html").read_text()


@pytest.mark.matrix
def test_another_host_leads_when_the_first_is_powered_off():
    with SlurmLab(4) as lab:
        assert tool("payload", lab.shared, preflight_payload="preflight.pyz").code == 0
        lab.shell(f"srun -N4 {PAYLOAD} --host-timeout-s 5 > launch.log 2>&1 &")
        wait_for_line(lab.shared / "launch.log", "round 1")
        kill_host(lab, "h1")
        said = wait_for_line(lab.shared / "launch.log", "Report: ")
        assert "h1, which led the run, is lost; h2 starts the run again without it" in said
        result = Result(1, said, lab.shared / "reports/latest", 0)
        assert (result.not_good(), result.failures("h1")) == ({"h1": "unreachable"}, [("host.lost", None)])
        assert [path.name for path in (lab.shared / "reports").glob(".*")] == []
