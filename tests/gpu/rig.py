"""Real runners on this machine, as if on several hosts, under a leader that follows a script. No Ansible."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from plugins.module_utils._core.records import Group, Member, Rail, Trial
from plugins.module_utils._core.settings import Settings
from plugins.plugin_utils._controller.job import runner_job
from plugins.plugin_utils._controller.zipapp import build_payload
from plugins.plugin_utils._payload.leader import Leader

HOSTS = ("h1", "h2", "h3", "h4")
# With these, NCCL lets several ranks share a GPU.
SHARING = {"NCCL_NET": "Socket", "NCCL_SOCKET_IFNAME": "=lo", "NCCL_NVLS_ENABLE": "0", "NCCL_MNNVL_ENABLE": "0"}
KILL = "kill a worker"


class _Scripted(Leader):
    def __init__(self, script, kill, *arguments, **options):
        super().__init__(*arguments, **options)
        self._script, self._kill = iter(script), kill

    def _plan(self, present):
        return list(filter(None, [next(self._script, None)])) if len(present) == len(HOSTS) else []

    async def _run_round(self, number, trials):
        if trials[0].purpose == KILL:
            asyncio.get_running_loop().call_later(1, self._kill)
        await super()._run_round(number, trials)


def trial(test, hosts, *sizes_mb, purpose="survey"):
    sizes = tuple(int(size * 2**20) for size in sizes_mb)
    return Trial(test, HOSTS[:hosts], sizes, "lo" if test == "rail" else None, purpose)


def run_script(folder, script, *, gpu, **settings):
    """Returns the leader's events. `gpu` is the vendor, or None for gloo."""
    return asyncio.new_event_loop().run_until_complete(_run(Path(folder), script, gpu, {"level": "full", **settings}))


async def _run(folder, script, gpu, settings):
    (folder / "payload.pyz").write_bytes(build_payload())
    members = [Member(name, rails=(Rail("lo", "lo", netdev="lo"),)) for name in HOSTS]
    brief = {"group": asdict(Group("g", tuple(members), gpus=bool(gpu))), "expected": HOSTS, "measurements": []}
    events, runners, secret = [], [], os.urandom(16).hex()
    leader = _Scripted(
        script,
        lambda: _kill_workers(runners[1]),
        brief,
        Settings(**settings),
        secret=secret,
        host="",
        record=events.append,
    )
    port = await leader.listen("127.0.0.1", 0)
    facts = {"rdma": [], "management": None, "kernel_log": None, "gpus": [{"pci": "gpu0", "vendor": gpu}] * bool(gpu)}
    profile = {
        "env": {},
        "unset": [],
        "prepend": [],
        "rail_env": {"lo": {"NCCL_P2P_DISABLE": "1"}},
        "transport": "Socket",
    }
    shared = {
        "secret": secret,
        "settings": settings,
        "seconds_left": 540,
        "lead": None,
        "leader_at": ["127.0.0.1", port],
    }
    with ExitStack() as stack:
        for member in members:
            job = runner_job(Settings(**settings), facts, profile, asdict(member)) | shared
            runners.append(stack.enter_context(_start(folder, member.name, job)))
            stack.callback(runners[-1].kill)
        await asyncio.wait_for(leader.lead(), 540)
    return events


def _start(folder, name, job):
    (folder / name).mkdir()
    env = {**os.environ, **SHARING, "NCCL_HOSTID": name, "GLOO_SOCKET_IFNAME": "lo"}
    env["CUDA_VISIBLE_DEVICES"] = env.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    runner = subprocess.Popen(  # past the first stage, whose lock allows one runner on a machine
        [sys.executable, folder / "payload.pyz", "run", "0"],
        cwd=folder / name,
        env=env,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
    )
    with runner.stdin:
        runner.stdin.write(json.dumps(job).encode())
    return runner


def _children(pid):
    found = subprocess.run(["ps", "-o", "pid=", "--ppid", str(pid)], capture_output=True, check=False)
    return [int(word) for word in found.stdout.split()]


def _kill_workers(runner):
    for server in _children(runner.pid):
        for worker in _children(server):
            os.kill(worker, signal.SIGKILL)
