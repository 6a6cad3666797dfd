"""The user's own programs, and tuning, on lab hosts."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import yaml

from lab.cluster import ROOT
from lab.launchers import torchrun
from lab.pages import block
from lab.playbook import ANSIBLE, Result, preflight, tool, user_environment

EXAMPLES = ROOT / "examples/payloads"
FIGURE = {"figure": r"speed (\S+)", "unit": "things/s"}


def on_h3(there, elsewhere="echo speed 100"):
    return f'if [ "$(uname -n)" = h3 ]; then {there}; else {elsewhere}; fi'


def only(payloads):
    return {"preflight_payloads": payloads, "preflight_tests": [payload["name"] for payload in payloads]}


def test_each_way_to_fail_names_its_host_and_leaves_nothing(new_lab, assert_nothing_left):
    lab = new_lab(6)
    (lab.folder / "user").mkdir()
    (lab.folder / "user/check.sh").write_text("""
        setsid sleep 300 > /dev/null &
        case $(uname -n) in
          h3) echo speed 50 ;;
          h4) echo "the token is $API_TOKEN <b>"; exit 3 ;;
          h5) sleep 300 ;;
          h6) yes ;;
          *) echo speed 100 ;;
        esac""")
    payloads = [
        {"name": "check", "push": ["check.sh"], "run": "sh check.sh", "timeout_s": 3, **FIGURE},
        {"name": "each", "launch": "gpu", "run": "python -c 'import torch' && echo speed 9", **FIGURE},
    ]
    result = preflight(lab, **only(payloads), preflight_env={"API_TOKEN": "hunter2hunter2"})
    assert result.not_good() == dict.fromkeys(("h3", "h4", "h5", "h6"), "bad")
    said = [result.said(name) for name in result.not_good()]
    words = ("50 things/s at best in 3 runs; its peers give 100", "exit code 3", "after 3 s", "more than 16 MiB")
    assert [each in text for each, text in zip(words, said)] == [True] * 4
    assert result.report["hosts"]["h1"]["tests"] == ["check", "each"]
    assert "  the token is *** <b>\n" in (result.folder / "evidence/h4.txt").read_text()
    assert not [path for path in result.folder.rglob("*.*") if b"hunter2" in path.read_bytes()]
    assert (
        'test="check",device="host",variant="",unit="things/s"} 100.0' in (result.folder / "metrics.prom").read_text()
    )
    assert result.report["output_errors"] == []
    assert_nothing_left(lab)


@pytest.mark.matrix
def test_mpirun_finds_the_slow_host(new_lab, assert_nothing_left):
    lab = new_lab(4)
    lab.fabric.slow("h3", "rail0", 0.4)
    program = lab.shared / "all_reduce_perf"
    subprocess.run(["mpicc", "-o", program, ROOT / "tests/lab/mpi_allreduce.c"], check=True)
    payload = {
        "name": "mpi",
        "push": [str(program)],
        "run": "./all_reduce_perf",
        "launch": "mpi",
        "figure": "nccl-tests",
    }
    result = preflight(lab, **only([payload]), preflight_env=lab.mpi_over_ssh)
    assert (result.not_good(), result.failures("h3")) == ({"h3": "bad"}, [("payload.host", "mpi")])
    assert {item["size_bytes"] for item in result.report["measurements"]} == {2**20, 2**22}
    assert result.report["output_errors"] == []
    assert_nothing_left(lab)


@pytest.mark.matrix
def test_200_mb_are_sent_once_and_again_when_a_payload_has_changed_them(new_lab):
    lab = new_lab(2)
    (lab.shared / "data").write_bytes(os.urandom(2**20) * 200)
    payloads = [{"name": "big", "push": [str(lab.shared / "data")], "run": "test -s data"}]

    def inodes():
        assert preflight(lab, **only(payloads)).code == 0
        return [next((lab.folder / name / "tmp").glob("*/files/*")) for name in lab.names]

    stored = inodes()
    first = [path.stat().st_ino for path in stored]
    with stored[1].open("ab") as stream:
        stream.write(b"more")
    assert [path.stat().st_ino == old for path, old in zip(inodes(), first)] == [True, False]


@pytest.mark.matrix
def test_a_rank_of_mpirun_that_hangs_or_leaves_its_session_is_ended(new_lab, assert_nothing_left):
    lab = new_lab(3)
    payload = {"name": "mpi", "launch": "mpi", "run": on_h3("setsid sleep 300 & sleep 300", "true"), "timeout_s": 6}
    result = preflight(lab, **only([payload]), preflight_env=lab.mpi_over_ssh)
    assert result.not_good() == {"h3": "bad"}
    assert_nothing_left(lab)


@pytest.mark.matrix
def test_the_examples_that_can_run_here_do(new_lab):
    lab = new_lab(3)
    lab.fabric.slow("h3", "rail0", 0.3)
    lab.fabric.slow("h3", "rail1", 0.3)
    result = preflight(lab, preflight_payloads=str(EXAMPLES / "training.yml"), preflight_tests="training")
    assert (result.not_good(), "tokens/s" in result.said("h3")) == ({"h3": "bad"}, True)
    env = {"FIO_DIR": str(lab.shared), "FIO_SIZE": "16M"}
    result = preflight(lab, preflight_payloads=str(EXAMPLES / "fio.yml"), preflight_tests="fio", preflight_env=env)
    assert {(item["status"], item["unit"]) for item in result.report["measurements"]} == {("ok", "MB/s")}


@pytest.mark.matrix
def test_the_pages_first_example_and_the_ready_files_for_all_reduce_perf(new_lab):
    lab = new_lab(2)
    shutil.copytree(EXAMPLES, lab.shared / "payloads")
    (lab.shared / "build").mkdir()
    program = lab.shared / "build/all_reduce_perf"
    subprocess.run(["mpicc", "-o", program, ROOT / "tests/lab/mpi_allreduce.c"], check=True)
    shutil.copy(program, lab.shared / "payloads")
    (lab.shared / "page.yml").write_text(block("payloads.md", "build/all_reduce_perf"))
    usual = {"cwd": lab.shared, "preflight_env": lab.mpi_over_ssh}
    result = preflight(lab, "-e", "@page.yml", preflight_tests="rccl", **usual)
    assert (result.failures(), "330" in result.said()) == ([("payload.group", "rccl")], True)  # far below its limit
    for name in ("nccl-tests", "rccl-tests"):
        result = preflight(lab, preflight_payloads=f"payloads/{name}.yml", preflight_tests=name, **usual)
        assert (result.code, {item["unit"] for item in result.report["measurements"]}) == (0, {"GB/s"})


@pytest.mark.matrix
def test_the_pages_bundle_trains_under_torchrun(new_lab):
    lab = new_lab(2)
    shutil.copytree(EXAMPLES, lab.shared / "examples/payloads")
    env = user_environment(ANSIBLE_COLLECTIONS_PATH=str(ROOT / "collections"))
    env["PATH"] = f"{ANSIBLE}:{env['PATH']}"
    printed = block("payloads.md", "gpufleet.preflight.bundle")
    subprocess.run(["sh", "-ec", printed], cwd=lab.shared, env=env, stdin=subprocess.DEVNULL, check=True)
    assert torchrun(lab, lab.names, flags=["--rails=rail0,rail1", "--tests=training"]) == {0}
    measurements = Result(0, "", lab.shared / "reports/latest", 0).report["measurements"]
    assert {(item["status"], item["unit"]) for item in measurements} == {("ok", "tokens/s")}


@pytest.mark.matrix
def test_an_mpi_payload_runs_under_mpirun(new_lab):
    lab = new_lab(2)
    program = lab.shared / "all_reduce_perf"
    subprocess.run(["mpicc", "-o", program, ROOT / "tests/lab/mpi_allreduce.c"], check=True)
    payload = {"name": "mpi", "run": str(program), "launch": "mpi", "figure": "nccl-tests"}
    assert tool("payload", lab.shared, preflight_payloads=[payload]).code == 0
    mpirun = ["mpirun", "--allow-run-as-root", "--host", "h1,h2", "--bind-to", "none", "--wdir", lab.shared]
    bundle = [sys.executable, "preflight.pyz", "--rails=rail0,rail1", "--tests=mpi"]
    env = user_environment(**lab.mpi_over_ssh)
    done = subprocess.run([*lab.hosts["h1"].enter(), *mpirun, *bundle], env=env, stdin=subprocess.DEVNULL, check=False)
    result = Result(done.returncode, "", lab.shared / "reports/latest", 0)
    assert (result.code, result.report["hosts"]["h2"]["tests"]) == (0, ["mpi"])


@pytest.mark.matrix
def test_a_direct_launch_carries_the_files_and_runs_every_launch(new_lab, assert_nothing_left):
    lab = new_lab(3)
    (lab.folder / "speed").write_text("speed 100\n")
    pushing = {"push": [str(lab.folder / "speed")], **FIGURE}
    payloads = [{"name": launch, "launch": launch, "run": "cat speed", **pushing} for launch in ("host", "gpu", "mpi")]
    payloads.append({"name": "ranks", "launch": "ranks", "run": on_h3("exit 1", 'cat speed; test "$RANK"'), **pushing})
    assert tool("payload", lab.shared, preflight_payloads=payloads).code == 0
    (lab.folder / "speed").unlink()
    flags = ["--rails=rail0,rail1", "--tests=host,gpu,mpi,ranks", f"--env={json.dumps(lab.mpi_over_ssh)}"]
    result = Result(*torchrun(lab, lab.names, flags=flags), "", lab.shared / "reports/latest", 0)
    assert (result.not_good(), result.report["hosts"]["h1"]["tests"]) == (
        {"h3": "bad"},
        ["host", "gpu", "mpi", "ranks"],
    )
    assert_nothing_left(lab)


@pytest.mark.matrix
def test_groups_have_their_own_tests_and_winners_and_tuning_writes_no_environment(new_lab):
    lab = new_lab(4)
    run = 'test "$MODE" != broken && if [ "$MODE" = "$LIKES" ]; then echo speed 120; else echo speed 100; fi'
    lab.write_inventory(
        **{
            name: {"preflight_group": likes, "preflight_env": {"LIKES": likes}, "preflight_tests": tests}
            for names, likes, tests in ((("h1", "h2"), "a", "step"), (("h3", "h4"), "b", "gemm,step"))
            for name in names
        }
    )
    result = preflight(
        lab,
        playbook=ROOT / "playbooks/tune.yml",
        env={"ANSIBLE_COLLECTIONS_PATH": str(ROOT / "collections")},
        preflight_payloads=[{"name": "step", "run": run, **FIGURE}],
        preflight_tune_for="step",
        preflight_variants={"a": {"MODE": "a"}, "b": {"MODE": "b", "NCCL_ALGOS": "x"}, "c": {"MODE": "broken"}},
    )
    tuning = result.report["tuning"]
    assert (result.code, tuning["a"]["winner"], tuning["b"]["winner"]) == (0, "a", "b")
    assert [result.report["hosts"][name]["tests"] for name in ("h1", "h3")] == [["step"], ["gemm", "step"]]
    assert (tuning["a"]["variants"]["c"]["status"], tuning["a"]["variants"]["b"]["ignored"]) == (
        "error",
        ["NCCL_ALGOS"],
    )
    assert (result.report["output_errors"], list(lab.folder.glob("h*/tmp/**/*.env"))) == ([], [])
    tuned = result.folder.resolve() / "tuned.yml"
    assert yaml.safe_load(tuned.read_text())["tuned_envs"][0] == {"LIKES": "a", "MODE": "a"}
    lab.write_inventory()
    adopted = preflight(lab, "-e", f"@{tuned}", preflight_level="inspect").report["hosts"]
    assert [(adopted[name]["env"]["LIKES"], adopted[name]["env"]["MODE"]) for name in ("h1", "h4")] == [
        ("a", "a"),
        ("b", "b"),
    ]


@pytest.mark.matrix
def test_the_worst_rank_of_mpirun_counts_although_it_prints_first(new_lab):
    lab = new_lab(4)
    payload = {"name": "mpi", "launch": "mpi", "run": on_h3("echo speed 10", "sleep 0.5; echo speed 100"), **FIGURE}
    result = preflight(lab, **only([payload]), preflight_env=lab.mpi_over_ssh)
    assert result.not_good() == {"h3": "bad"}
    assert "] speed 10\n" in (result.folder / "evidence/h3.txt").read_text()


@pytest.mark.matrix
def test_broken_figures_and_killed_supervisors(new_lab, assert_nothing_left):
    lab = new_lab(4)
    linger = "setsid sleep 300 & sleep 300"
    runs = {
        "peak": on_h3("echo speed 100", "echo speed 10"),
        "zero": "echo speed 0",
        "kills": f"kill -9 $PPID; {linger}",
        "above": f"kill -9 $(cut -d' ' -f4 /proc/$PPID/stat); {linger}",
    }
    result = preflight(
        lab, **only([{"name": name, "run": run, "timeout_s": 10, **FIGURE} for name, run in runs.items()])
    )
    failing = [("payload.group", "above"), ("payload.group", "kills"), ("payload.group", "zero")]
    assert result.failures() == [*failing, ("payload.uneven", "peak")]
    assert result.not_good() == dict.fromkeys(lab.names, "suspect")
    assert "  speed 100\n" in (result.folder / "evidence/h3.txt").read_text()
    assert_nothing_left(lab)
