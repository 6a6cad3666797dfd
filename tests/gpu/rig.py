"""Real runners on this machine, as if on several hosts, under a leader that follows a script. No Ansible."""

import asyncio
import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from plugins.module_utils._core.job import Brief, Job
from plugins.module_utils._core.records import Group, Member, Rail, RenderedProfile, Trial, to_text
from plugins.module_utils._core.settings import run_settings, whole_settings
from plugins.plugin_utils._controller.run.job import hardware_of, launch_of
from plugins.plugin_utils._controller.run.zipapp import build_payload
from plugins.plugin_utils._payload.coordination.leader import Leader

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


def trial(test, hosts, *sizes_mb, **options):
    sizes = tuple(int(size * 2**20) for size in sizes_mb)
    return Trial(test, HOSTS[:hosts], sizes, "lo" if test == "rail" else None, **options)


def run_script(folder, script, *, gpu, environments=None, **settings):
    """Returns the leader's events. `gpu` is the vendor, or None for gloo."""
    running = _run(Path(folder), script, gpu, environments or {}, {"level": "full", **settings})
    return asyncio.new_event_loop().run_until_complete(running)


async def _run(folder, script, gpu, environments, settings):
    (folder / "payload.pyz").write_bytes(build_payload())
    members = tuple(Member(name, rails=(Rail("lo", "lo", netdev="lo"),)) for name in HOSTS)
    events, runners, secret = [], [], os.urandom(16).hex()
    leader = _Scripted(
        script,
        lambda: _kill_workers(runners[1]),
        Brief(Group("g", members, gpus=bool(gpu)), HOSTS),
        run_settings(settings),
        secret=secret,
        host="",
        record=events.append,
    )
    port = await leader.listen("127.0.0.1", ())
    facts = {
        "rdma": [],
        "interfaces": [],
        "management": None,
        "kernel_log": None,
        "gpus": [{"pci": "gpu0", "vendor": gpu}] * bool(gpu),
    }
    with ExitStack() as stack:
        for member in members:
            job = Job(
                member=member,
                hardware=hardware_of(facts, member),
                profile=RenderedProfile("rig", "Socket", env={}, rail_env={"lo": {"NCCL_P2P_DISABLE": "1"}}),
                shared_settings=settings,
                own_settings={},
                launch=launch_of(whole_settings(settings, {}), name="rig", payload_digest=""),
                secret=secret,
                seconds_left=540,
                leader_at=("127.0.0.1", port),
                environments=environments,
            )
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
        runner.stdin.write(to_text(job).encode())
    return runner


def _children(pid):
    found = subprocess.run(["ps", "-o", "pid=", "--ppid", str(pid)], capture_output=True, check=False)
    return [int(word) for word in found.stdout.split()]


def _kill_workers(runner):
    for server in _children(runner.pid):
        for worker in _children(server):
            os.kill(worker, signal.SIGKILL)
