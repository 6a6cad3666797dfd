"""Hosts as they really are: shared, full, oddly set up."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from lab.cluster import ROOT
from lab.fabric import NETWORKS, address
from lab.playbook import DEADLINE_S, USUAL, Run, preflight, start
from lab.users import UID, add_user

WORK = "/tmp/gpufleet-preflight-0"
RAIL = {"preflight_tests": "rail"}
# libfaketime shifts a deadline even on the monotonic clock, which it was told to leave. Python's sleep then fails.
REAL_SLEEP = """
#include <errno.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
int clock_nanosleep(clockid_t clock, int flags, const struct timespec *until, struct timespec *left) {
    return syscall(SYS_clock_nanosleep, clock, flags, until, left) ? errno : 0;
}
"""


@pytest.mark.matrix
def test_strangers_at_the_leaders_port_change_no_verdict(new_lab):
    lab = new_lab(3)
    command = [*lab.hosts["h3"].enter(), sys.executable, "-P", ROOT / "tests/lab/stranger.py", "7777", *lab.names]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as stranger:
        result = preflight(lab, preflight_port=7777, **RAIL)
        answers = json.loads(stranger.communicate(timeout=DEADLINE_S)[0])
    assert list(answers.values()) == ["dropped"] * 7
    assert (result.code, result.not_good()) == (0, {})


@pytest.mark.matrix
def test_a_host_that_cannot_hold_the_payload_says_why_and_the_others_pass(new_lab):
    lab = new_lab(8)
    lab.cover("h1", "/tmp", "size=4k")
    lab.cover("h6", "/tmp", "noexec")
    spoil = {
        "h1": "head -c 4096 /dev/zero > /tmp/full",
        "h2": f"mkdir -m 700 {WORK}; mount -t tmpfs -o ro,mode=700 none {WORK}",
        "h3": f"mkdir -m 700 {WORK}; chown nobody {WORK}",
        "h4": f"mkdir -m 700 /tmp/roots; ln -s /tmp/roots {WORK}; chown -h nobody {WORK}",
        "h5": f"mkdir -m 777 {WORK}",
    }
    for name, script in spoil.items():
        lab.hosts[name].run(script)
    (lab.folder / "h7/.bashrc").write_text('echo "Welcome to {the} cluster"; echo "No warranty" >&2\n')
    (lab.folder / "h8/.bashrc").write_text("export LC_ALL=de_DE.ISO-8859-1 LANGUAGE=de TZ=Asia/Kathmandu\n")
    result = preflight(lab, preflight_skip_checks="host.disk", **RAIL)
    assert result.not_good() == dict.fromkeys(["h1", "h2", "h3", "h4", "h5"], "untested")
    causes = ("No space left", "Read-only file system", "another user", "another user", "others can write")
    assert [cause in result.said(name) for name, cause in zip(lab.names, causes)] == [True] * 5
    assert list((lab.folder / "h4/tmp/roots").iterdir()) == []
    assert lab.hosts["h6"].run(f"stat -c %a {WORK}") == "700\n"


def test_an_ordinary_user_and_become(new_lab, assert_nothing_left):
    lab = new_lab(3)
    for name in lab.names:
        add_user(lab, name)
    lab.write_inventory(
        h1={"ansible_user": "ops"},
        h2={"ansible_user": "ops", "ansible_become": True},
        h3={"ansible_become": True, "ansible_become_user": "ops"},
    )
    result = preflight(lab, "--forks=1")  # so h1 leads; the next test has the leader behind sudo
    assert (result.code, result.not_good()) == (0, {})
    owners = [[path.stat().st_uid for path in lab.folder.glob(f"{name}/tmp/gpufleet-*")] for name in lab.names]
    assert owners == [[UID], [0], [UID]]
    assert_nothing_left(lab)


@pytest.mark.matrix
def test_a_leader_behind_sudo_with_an_ordinary_controller(new_lab):
    lab = new_lab(1)
    add_user(lab, "h1")
    home = lab.folder / "h1"
    as_ops = [*lab.hosts["h1"].enter(), "setpriv", f"--reuid={UID}", "env", f"--chdir={home}", f"HOME={home}"]
    result = Run(ROOT / "inventories/local", home, "--become", prefix=as_ops, **USUAL).finish()
    assert (result.code, result.not_good()) == (0, {})
    assert (result.folder / "report.json").stat().st_uid == UID


@pytest.mark.matrix
def test_ipv6_aliases_spaces_and_yaml_booleans(new_lab):
    lab = new_lab(3)
    lab.fabric.run("ip address add fd00::1/64 dev mgmt nodad")
    for number, host in enumerate(lab.hosts.values(), 2):
        for index, network in enumerate(NETWORKS):
            host.run(f"ip -4 address flush dev {network}; ip address add fd0{index}::{number}/64 dev {network} nodad")
    inventory = json.loads(lab.inventory.read_text())
    inventory["all"]["hosts"] = {f"rack-a.{number}": {"ansible_host": f"fd00::{number}"} for number in (2, 3, 4)}
    lab.inventory.write_text(json.dumps(inventory))
    python = lab.shared / "my env's python"
    python.write_text(f'#!/bin/sh\nexec {sys.executable} "$@"\n')
    python.chmod(0o755)
    lab.fabric.slow("h2", "rail0", 0.5)
    result = preflight(
        lab,
        cwd=lab.folder / "my runs",
        preflight_python=str(python),
        preflight_work_dir="/tmp/my work",
        preflight_env={"NCCL_IB_DISABLE": True, "NCCL_CROSS_NIC": False},
    )
    assert (result.not_good(), result.failures("rack-a.3")) == ({"rack-a.3": "bad"}, [("rail.slow", "rail0")])
    env = result.report["hosts"]["rack-a.2"]["env"]
    assert (env["NCCL_IB_DISABLE"], env["NCCL_CROSS_NIC"]) == ("1", "0")


@pytest.mark.matrix
def test_a_taken_port_moves_the_lead(new_lab):
    lab = new_lab(3)
    hold = f"import socket, sys; port = socket.create_server(('{address('h1')}', 7777)); print(flush=True); input()"
    command = [*lab.hosts["h1"].enter(), sys.executable, "-c", hold]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        result = preflight(lab, "--forks=1", preflight_port=7777, **RAIL)
        holder.stdin.write(b"\n")
    assert result.not_good() == {"h1": "untested"}
    assert "7777" in result.said("h1")


@pytest.mark.matrix
@pytest.mark.parametrize("jump", ["+2h", "-2h"])
def test_a_clock_that_jumps_changes_no_verdict(new_lab, jump):
    lab, library = new_lab(3), next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
    clock = lab.shared / "clock"
    clock.write_text("+0")
    faked = f"FAKETIME_TIMESTAMP_FILE={clock} FAKETIME_CACHE_DURATION=1 FAKETIME_DONT_FAKE_MONOTONIC=1"
    real_sleep = lab.shared / "real_sleep.so"
    subprocess.run(["gcc", "-shared", "-fPIC", "-xc", "-o", real_sleep, "-"], input=REAL_SLEEP, text=True, check=True)
    run = start(lab, preflight_launcher=f"env LD_PRELOAD={real_sleep}:{library} {faked}")
    run.wait_for("round 1")
    clock.write_text(jump)
    result = run.finish()
    assert (result.code, result.not_good()) == (0, {})
