"""The module through which every action works on a host. It does without Ansible's library for modules."""

import json
import os
import subprocess
import sys

import pytest

from lab.cluster import ROOT
from lab.playbook import Run

pytestmark = pytest.mark.matrix


def play(folder, task, *, python=sys.executable, **variables):
    """Returns the result of the one task, on this machine."""
    keep = {"copy": {"content": "{{ result | to_json }}", "dest": "result.json"}, "delegate_to": "localhost"}
    tasks = [{**task, "register": "result", "ignore_errors": True}, keep]
    (folder / "own.yml").write_text(json.dumps([{"hosts": "here", "gather_facts": False, "tasks": tasks}]))
    (folder / "hosts").write_text(f"here ansible_connection=local ansible_python_interpreter={python}\n")
    env = {"ANSIBLE_COLLECTIONS_PATH": str(ROOT / "collections")}
    Run(folder / "hosts", folder, playbook=folder / "own.yml", env=env, **variables).finish()
    return json.loads((folder / "result.json").read_text())


def python_that_first(folder, command):
    (folder / "python").write_text(f'#!/bin/sh\n{command}\nexec {sys.executable} "$@"\n')
    (folder / "python").chmod(0o755)
    return folder / "python"


@pytest.mark.parametrize("pipelining", [True, False])
def test_a_users_files_and_login_script_do_not_disturb_a_step_and_it_leaves_no_file(tmp_path, pipelining):
    home, temporary = tmp_path / "home", tmp_path / "temporary"
    home.mkdir()
    temporary.mkdir()
    (home / "random.py").write_text("raise SystemExit('the wrong random.py')")
    python = python_that_first(tmp_path, f"cd {home}; export TMPDIR={temporary}; printf 'Welcome, with no new line'")
    result = play(tmp_path, {"gpufleet.preflight.node_facts": {}}, python=python, ansible_pipelining=pipelining)
    assert result["facts"]["hostname"] == os.uname().nodename
    assert list(temporary.iterdir()) == []


def test_any_text_reaches_the_host_as_it_is(tmp_path):
    text = 'a """ b \\""" \\ \\n ünï \\'
    arguments = {"dest": str(tmp_path), "profile": "tcp", "env": {"NOTE": text}}
    result = play(tmp_path, {"gpufleet.preflight.nccl_env": arguments})
    shown = subprocess.check_output(["sh", "-c", f'. {result["env_file"]}; printf %s "$NOTE"'], text=True)
    assert shown == text


def test_a_step_that_crashes_shows_no_secret_that_it_was_given(tmp_path):
    inspect_as_usual = f"cat >module; grep -q management_interface module && exec {sys.executable} module"
    python = python_that_first(tmp_path, f"{inspect_as_usual}\necho 'cannot use swordfish-77' >&2; exit 1")
    arguments = {"dest": str(tmp_path), "profile": "tcp", "env": {"HF_TOKEN": "swordfish-77"}}
    result = play(tmp_path, {"gpufleet.preflight.nccl_env": arguments}, python=python, ansible_pipelining=True)
    assert result["module_stderr"].strip() == "cannot use ***"
    assert "swordfish" not in json.dumps(result)


@pytest.mark.parametrize("program", ["env", "/no/such/program"])
def test_what_a_launch_prints_for_ansibles_log_holds_no_secret(tmp_path, program):
    """With -vvv, the connection shows it as it is."""
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\n{sys.executable} "$@" | tee -a {tmp_path}/printed\n')
    python.chmod(0o755)
    (tmp_path / "hosts").write_text(f"here ansible_connection=local ansible_python_interpreter={python}\n")
    settings = {
        "preflight_env": {"HF_TOKEN": "swordfish-77"},
        "preflight_launcher": f"{program} NOTE=swordfish-77",
        "preflight_python": sys.executable,
        "preflight_work_dir": str(tmp_path / "work"),
        "preflight_payloads": [{"name": "nothing", "run": "true"}],
        "preflight_tests": "nothing",
    }
    result = Run(tmp_path / "hosts", tmp_path, **settings).finish()
    printed = (tmp_path / "printed").read_text()
    assert (result.code == 0, "cannot run" in printed) == (program == "env", program != "env")
    assert "swordfish" not in printed


@pytest.mark.parametrize("version", ["3.6", "3.8"])
def test_a_python_that_is_too_old_is_named_as_the_cause(tmp_path, version):
    ask = f"PYENV_VERSION={version} python{version} -c 'import sys; print(sys.executable)'"
    found = subprocess.run(ask, shell=True, capture_output=True, text=True, check=False)
    if found.returncode:
        pytest.skip(f"python{version} is not installed")
    result = play(tmp_path, {"gpufleet.preflight.node_facts": {}}, python=found.stdout.strip())
    assert f"needs Python 3.9 or later, and {found.stdout.strip()} is older" in result["msg"]
