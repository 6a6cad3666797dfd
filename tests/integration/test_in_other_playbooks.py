"""The role among a user's own tasks, on this machine."""

import os
import signal
import sys

import pytest
import yaml

from lab import playbook
from lab.cluster import ROOT
from lab.playbook import Run

ROLE = "gpufleet.preflight.preflight"
TWO_HOSTS = (
    f"here ansible_connection=local ansible_python_interpreter={sys.executable}\naway preflight_unavailable=mending"
)


def play(tmp_path, *, prefix=(), env=(), **given):
    (tmp_path / "hosts").write_text(TWO_HOSTS)
    (tmp_path / "own.yml").write_text(yaml.safe_dump([{"hosts": "all", "gather_facts": False, **given}]))
    env = {"ANSIBLE_COLLECTIONS_PATH": str(ROOT / "collections"), **dict(env)}
    variables = {"preflight_level": "inspect", "preflight_work_dir": str(tmp_path / "work")}
    return Run(tmp_path / "hosts", tmp_path, playbook=tmp_path / "own.yml", env=env, prefix=prefix, **variables)


@pytest.mark.parametrize("ansible", [playbook.ANSIBLE, ROOT / ".cache/ansible-2.16/bin"], ids=["usual", "2.16"])
def test_the_caller_gets_each_hosts_result_and_decides(tmp_path, monkeypatch, ansible):
    monkeypatch.setattr(playbook, "ANSIBLE", ansible)
    said = "{{ inventory_hostname }}:{{ preflight_result.verdict }}:{{ preflight_result.findings | length > 0 }}:"
    said += "{{ preflight_result.env_file is string }}:{{ preflight_result.report is file }}:"
    said += "{{ ansible_pipelining | default(false) }}"
    role = {"name": ROLE, "rolespec_validate": False}
    tasks = [{"import_role": role}, {"include_role": role}, {"debug": {"msg": said}}]
    tools = {"preflight_report": "a", "preflight_logs": "b", "preflight_payload": "c.pyz"}
    env = {"ANSIBLE_SHOW_CUSTOM_STATS": "1"}
    result = play(tmp_path, tasks=tasks, vars={"preflight_fail": False, **tools}, env=env).finish()
    assert result.code == 0
    assert ("here:good:" in result.output, "away:untested:True:False:True:False" in result.output) == (True, True)
    assert '"not_good": { "away": "untested" }' in " ".join(result.output.split())
    assert "WARNING" not in result.output


def test_serial_is_refused_before_any_report(tmp_path):
    result = play(tmp_path, roles=[ROLE], serial=1).finish()
    assert (result.code != 0, "This play has `serial`" in result.output) == (True, True)
    assert not (tmp_path / "reports").exists()


def test_ctrl_c_on_a_line_of_progress_does_not_hang(tmp_path):
    """On one CPU, the line's reader runs before its writer has let go of Ansible's queue."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(before)})
    try:
        run = play(tmp_path, roles=[ROLE])
        run.wait_for("preflight: node group")
        os.killpg(run.process.pid, signal.SIGINT)
    finally:
        os.sched_setaffinity(0, before)
    assert "interrupted" in run.finish().output
