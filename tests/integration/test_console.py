"""What the playbooks print, on the oldest and the usual Ansible. Most hosts are made up, and need no lab."""

import os
import pty
import re
import subprocess
import sys
import time
import zipfile

import pytest
import yaml

from lab import playbook
from lab.cluster import ROOT
from lab.playbook import Run, tool, user_environment
from simulation.inventory import ENVIRONMENT, with_a_rail_down, write_inventory

matrix = pytest.mark.matrix
CLONE = {"ANSIBLE_COLLECTIONS_PATH": str(ROOT / "collections")}
OF_ANSIBLE = re.compile(r"^(PLAY|TASK|ok:|changed:|skipping:|fatal:|included:|Origin:)", re.MULTILINE)


@pytest.fixture(
    params=[playbook.ANSIBLE, pytest.param(ROOT / ".cache/ansible-2.16/bin", marks=matrix)], ids=["new", "old"]
)
def both(request, monkeypatch):
    monkeypatch.setattr(playbook, "ANSIBLE", request.param)


def inspect(folder, hosts, *flags, change=lambda facts: None, env=(), **given):
    inventory = write_inventory(folder / "hosts.json", hosts, change)
    return Run(inventory, folder, *flags, env={**ENVIRONMENT, **dict(env)}, **given).finish()


def run_as_printed(command, folder, **env):
    (folder / "slurm.conf").touch()  # where Slurm's commands are installed, they refuse it and ask no server
    env = user_environment(
        **env, SLURM_CONF=str(folder / "slurm.conf"), PATH=f"{playbook.ANSIBLE}:{os.environ['PATH']}"
    )
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(command, shell=True, cwd=folder, env=env, check=False, **options)


def test_a_healthy_run_has_no_line_for_each_host(tmp_path, both):
    result = inspect(tmp_path, 12)
    assert (result.code, OF_ANSIBLE.findall(result.output)) == (0, [])
    assert len(result.output.splitlines()) <= 30
    assert not re.search(r"^h\d", result.output, re.MULTILINE)
    assert result.output.splitlines()[-2] == "Preflight PASSED: 12 of 12 hosts good."


@matrix
@pytest.mark.parametrize(("flags", "env"), [(["-v"], {}), ([], {"ANSIBLE_STDOUT_CALLBACK": "default"})])
def test_ansibles_own_output_comes_back(tmp_path, both, flags, env):
    output = inspect(tmp_path, 2, *flags, env=env).output
    assert ("TASK [gpufleet.preflight.preflight : Inspect the hosts]" in output, "ok: [h2]" in output) == (True, True)
    assert output.index("PLAY RECAP") < output.rindex("Preflight PASSED")


@matrix
def test_only_our_play_of_a_users_playbook_is_quiet(tmp_path, both):
    own = {"hosts": "all", "gather_facts": False, "tasks": [{"debug": {"msg": "mine"}}]}
    plays = [{"name": "Before", **own}, {"import_playbook": "gpufleet.preflight.preflight"}, {"name": "After", **own}]
    (tmp_path / "site.yml").write_text(yaml.safe_dump(plays))
    output = inspect(tmp_path, 3, playbook=tmp_path / "site.yml", env=CLONE, change=with_a_rail_down).output
    banners = re.findall(r"^(?:PLAY|TASK) \[?(\w+)", output, re.MULTILINE)
    assert banners == ["Before", "debug", "After", "debug", "RECAP"]
    assert re.findall(r"^ok: \[(h\d)\]", output.partition("PLAY [After]")[2], re.MULTILINE) in (
        ["h1", "h3"],
        ["h3", "h1"],
    )
    assert "h2 is bad: bnxt_re2" in output.partition("PLAY RECAP")[2]


@matrix
def test_a_failure_ends_with_a_command_that_works_from_a_clone(tmp_path, both):
    result = inspect(tmp_path, 4, change=with_a_rail_down, preflight_report_dir="our reports")
    assert (result.code, OF_ANSIBLE.findall(result.output), "ERROR" in result.output) == (2, [], False)
    *_, advice, command = result.output.splitlines()
    assert advice == "After the repair, test h2 again:"
    write_inventory(tmp_path / "hosts.json", 4)
    again = run_as_printed(command, tmp_path, **ENVIRONMENT)
    assert (again.returncode, OF_ANSIBLE.findall(again.stdout)) == (0, []), again.stdout
    assert "Preflight PASSED: 1 of 1 host good." in again.stdout


@matrix
def test_the_next_command_reaches_the_hosts_as_this_one_did(tmp_path, both):
    """With a vault, with options for the login, and with an Ansible that is not on the PATH, as under `make run`."""
    (tmp_path / "password").write_text("swordfish\n")
    (tmp_path / "group_vars").mkdir()
    (tmp_path / "group_vars/all.yml").write_text("site: ours\n")
    vault = ["--vault-password-file", tmp_path / "password"]
    subprocess.run([playbook.ANSIBLE / "ansible-vault", "encrypt", *vault, tmp_path / "group_vars/all.yml"], check=True)
    login = ["--ssh-common-args=-Jbastion", "--ssh-extra-args=-o ProxyCommand='login --password hunter2'"]
    login += ["-e", "ansible_user=ops ansible_password=hunter2"]
    result = inspect(tmp_path, 4, *vault, *login, change=with_a_rail_down, env={"PATH": os.defpath})
    command = result.output.splitlines()[-1]
    assert ("--ssh-common-args=-Jbastion" in command, "-e ansible_user=ops" in command) == (True, True)
    assert "hunter2" not in result.output
    write_inventory(tmp_path / "hosts.json", 4)
    again = run_as_printed(f"export PATH={os.defpath}; {command}", tmp_path, **ENVIRONMENT)
    assert (again.returncode, "Preflight PASSED: 1 of 1 host good." in again.stdout) == (0, True), again.stdout


@matrix
def test_an_exception_of_ours_says_where_it_arose(tmp_path, both):
    result = inspect(tmp_path, 1, change=lambda facts: facts.pop("gpus"))
    assert result.code != 0
    assert re.search(r"Preflight itself failed in \w+\.py, line \d+, with KeyError: 'gpus'", result.output)


@matrix
def test_a_host_that_failed_in_the_users_own_task_is_not_said_to_lack_python(tmp_path):
    tasks = [{"fail": None, "when": "inventory_hostname == 'h2'"}, {"import_role": "name=gpufleet.preflight.preflight"}]
    (tmp_path / "site.yml").write_text(yaml.safe_dump([{"hosts": "all", "gather_facts": False, "tasks": tasks}]))
    result = inspect(tmp_path, 2, playbook=tmp_path / "site.yml", env=CLONE)
    (found,) = result.report["hosts"]["h2"]["findings"]
    assert (found["message"].startswith("An earlier task"), found["remedy"].startswith("Correct the cause")) == (
        True,
        True,
    )


@matrix
@pytest.mark.parametrize("secret", [{"ansible_password": "hunter2"}, {"preflight_env": {"HF_TOKEN": "hunter2"}}])
def test_a_command_with_a_secret_is_not_repeated(tmp_path, secret):
    output = inspect(tmp_path, 1, preflight_expect={"gpus": 9}, **secret).output
    assert ("hunter2" in output, output.endswith("run the same command again.\n")) == (False, True)


@matrix
def test_an_error_is_one_line_and_one_that_we_did_not_expect_is_ansibles(tmp_path, both):
    refused = inspect(tmp_path, 3, preflight_levl="full")
    assert refused.output.endswith("[ERROR]: preflight_levl is not a setting. Did you mean 'preflight_level'?\n")
    assert (refused.code, refused.output.count("preflight_levl")) == (2, 1)
    broken = inspect(tmp_path, 1, ansible_connection="no_such_plugin")
    assert (broken.code, "'no_such_plugin' was not found" in broken.output) == (2, True)


@matrix
def test_the_tools_are_quiet_too(tmp_path, both):
    inspect(tmp_path, 2)
    for name in ("history", "rejudge", "anonymize", "payload"):
        result = tool(name, tmp_path)
        assert (result.code, OF_ANSIBLE.findall(result.output), bool(result.output)) == (0, [], True)
    assert "Did you mean 'preflight_logs'?" in tool("triage", tmp_path, preflight_log="job.out").output


@matrix
@pytest.mark.parametrize("name", ["bundle", "payload"])
def test_the_bundle_is_written_under_the_old_names_too(tmp_path, name):
    assert tool(name, tmp_path, **{f"preflight_{name}": "ours.pyz"}).output.endswith(f"Bundle: {tmp_path}/ours.pyz\n")
    assert zipfile.is_zipfile(tmp_path / "ours.pyz")


@matrix
def test_mistakes_that_ansible_passes_over_are_named(tmp_path):
    (tmp_path / "group_vars").mkdir()
    (tmp_path / "group_vars/al.yml").write_text("preflight_python: /opt/python\n")
    output = inspect(tmp_path, 4, "--check", preflight_min_good=5).output
    assert "al.yml is not read: the inventory has no group 'al'. Did you mean 'all'?" in output
    assert "preflight_min_good is 5, but it has only 4 hosts." in output


@matrix
def test_slow_hosts_are_inspected_together_with_one_fork(tmp_path, both):
    result = inspect(tmp_path, 3, "-f", "1", "-v", change=lambda facts: facts.update(takes_s=6))
    assert (result.code, result.output.count("goes on in the background")) == (0, 3)
    assert all(host["facts"]["gpus"] for host in result.report["hosts"].values())


@matrix
def test_inspections_in_the_background_end_with_a_killed_controller(tmp_path, both):
    """They would outlast the test's own deadline."""
    inventory = write_inventory(tmp_path / "hosts.json", 3, lambda facts: facts.update(takes_s=1000))
    run = Run(inventory, tmp_path, "-f", "1", "-v", env=ENVIRONMENT, preflight_probe_timeout_s=1000)
    run.wait_for("Form the node groups")
    run.process.kill()
    run.finish()
    for _ in range(300):
        if subprocess.run(["pgrep", "-f", str(inventory)], capture_output=True, check=False).returncode:
            return
        time.sleep(0.1)
    pytest.fail("A process of the run is left.")


@matrix
def test_a_terminal_has_one_line_of_progress_that_is_drawn_again(tmp_path, both):
    ours, theirs = pty.openpty()
    command = [playbook.ANSIBLE / "ansible-playbook", ROOT / "preflight.yml", "-i", ROOT / "inventories/local"]
    command += ["-e", f"preflight_python={sys.executable} preflight_work_dir={tmp_path}/work preflight_soak=4s"]
    command += ["-e", "preflight_allow_busy=true"]
    env = user_environment(NO_COLOR="1", COLUMNS="100")
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdin=theirs, stdout=theirs, stderr=subprocess.DEVNULL):
        os.close(theirs)
        written = subprocess.run(["cat"], stdin=ours, capture_output=True, check=False).stdout.decode()
    os.close(ours)
    assert len(re.findall(r"\r\x1b\[Kpreflight: soak: \d s of 4 s done", written)) > 1
    left_on_the_screen = [line.rpartition("\x1b[K")[2] for line in written.split("\r\n")]
    assert not [line for line in left_on_the_screen if "s done" in line or "round" in line]
    assert "Preflight PASSED: 1 of 1 host good." in left_on_the_screen
