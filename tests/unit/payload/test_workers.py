"""The runner's side of its workers, and what a worker learns of its own process."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from unittest.mock import Mock

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.job import Hardware as JobHardware
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.job import Job, Launch
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import Member, RenderedProfile, Trial
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.settings import Settings
from ansible_collections.gpufleet.preflight.plugins.module_utils._node.affinity import local_cpus
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.benchmarks.line import Order
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.host.local_ranks import LocalRanks
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.host.pool import Pool
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.host.trials import HostTrials

from lab.cluster import ROOT
from lab.hardware import Hardware


class Server:
    """In place of the fork server: the test holds each worker's end of its line."""

    def __init__(self):
        self.lines, self.envs = {}, {}

    def spawn(self, number, env, execute):
        ours, self.lines[number] = socket.socketpair()
        self.envs[number] = env
        return ours

    def kill(self, number):
        self.lines[number].close()


def run(scene):
    server = Server()
    return asyncio.run(asyncio.wait_for(scene(server, Pool(server, device_timeout_s=60)), 60))


def in_a_process(script, **env):
    command = [sys.executable, "-c", script.replace("PLUGINS", "ansible_collections.gpufleet.preflight.plugins")]
    return subprocess.check_output(command, cwd=ROOT / "collections", env=env, text=True).strip()


def test_a_spare_opens_its_gpu_before_it_is_needed():
    async def scene(server, pool):
        await pool.keep_spares([3])
        await pool.keep_spares([3])
        assert json.loads(server.lines[1].recv(1000)) == {"do": "warm_up", "device": 3}
        assert [(await pool.take(3, {})).number for _ in range(2)] == [1, 2]
        assert server.envs[1]["TORCH_NCCL_USE_COMM_NONBLOCKING"] == "0"

    run(scene)


def test_a_retry_gets_no_worker_whose_caches_hold_the_first_trys_buffers():
    async def scene(_, pool):
        first = await pool.take(0, {})
        pool.give_back(first)
        assert await pool.take(0, {}) is first
        pool.give_back(first)
        assert await pool.take(0, {}, unused=True) is not first

    run(scene)


def test_one_gpu_at_a_time_copies_from_the_host():
    copying, seen = set(), []

    async def worker(line):
        reader, writer = await asyncio.open_unix_connection(sock=line)
        for _ in ("order", "meeting"):
            await reader.readline()
        writer.write(b'{"waits_for": "host"}\n')
        await reader.readline()
        copying.add(line)
        await asyncio.sleep(0.01)
        seen.append(len(copying))
        copying.remove(line)
        writer.write(b'{"host": "free"}\n{"result": {"samples": [{}]}}\n')
        return writer

    async def scene(server, pool):
        ranks = LocalRanks(pool, defaultdict(lambda: 60))
        for gpu in range(8):
            ranks.add(await pool.take(gpu, {}), Order("memory", (), gpu, None, {}, gpu, (8,), "", {}), f"gpu{gpu}")
        result, *_ = await asyncio.gather(ranks.start("", 0), *map(worker, server.lines.values()))
        return result["samples"]

    assert len(run(scene)) == 8
    assert seen == [1] * 8


def test_a_process_is_bound_to_its_devices_cpus_within_what_it_may_use(tmp_path):
    hardware, last = Hardware(tmp_path), max(os.sched_getaffinity(0))
    near, far, silent = (hardware.gpu(slot) for slot in range(3))
    hardware.write(hardware.pci(0, 1), local_cpulist=f"{last},4000-4055")
    hardware.write(hardware.pci(1, 1), local_cpulist="4056-4111")
    assert [local_cpus(tmp_path, pci) for pci in (near, far, silent, None)] == [{last}, set(), set(), set()]
    script = f"""
import os, pathlib
from PLUGINS.module_utils._node.affinity import bind_near
for pci in ({far!r}, {near!r}):
    bind_near(pathlib.Path({str(tmp_path)!r}), pci)
print(os.sched_getaffinity(0))"""
    assert in_a_process(script) == str({last})


@pytest.mark.parametrize(("preloaded", "version"), [(False, "2.27.5"), (True, "2.29.7")])
def test_the_version_is_that_of_the_nccl_that_gets_the_calls(tmp_path, preloaded, version):
    for name, code in (("torchs", 22705), ("sites", 22907)):
        (tmp_path / name).mkdir()
        source = f"int ncclGetVersion(int *version) {{ *version = {code}; return 0; }}"
        build = [
            "gcc",
            "-xc",
            "-",
            "-shared",
            "-fPIC",
            "-Wl,-soname,libnccl.so.2",
            "-o",
            tmp_path / name / "libnccl.so.2",
        ]
        subprocess.run(build, input=source, text=True, check=True)
    script = f"""
import ctypes
from PLUGINS.plugin_utils._payload.benchmarks.nccl_library import loaded_version
ctypes.CDLL("{tmp_path}/torchs/libnccl.so.2")
print(loaded_version())"""
    assert in_a_process(script, LD_PRELOAD=f"{tmp_path}/sites/libnccl.so.2" if preloaded else "") == version


DIRECT = "RCCL_DIRECT_ALLGATHER_THRESHOLD"


def first_order(test, hosts, profile, *, variant=None):
    """What the first host's worker is told in a trial of so many hosts."""
    names = [f"h{number}" for number in range(hosts)]
    hardware = JobHardware("127.0.0.1", (), {}, {}, (), None)
    launch = Launch("h0", "", None, (), None, 60)
    job = Job(Member("h0"), hardware, profile, {}, {}, launch, "", 60, environments={"variant": variant})

    async def scene(server, pool):
        torch = {"gpus": ["0000:01:00.0"], "backend": "nccl", "nccl": "2.27.7"}
        trials = HostTrials(job, Settings(tests=(test,)), pool, Mock(), torch, None)
        trial = Trial(test, names, (1024,), environment=variant and "variant")
        trials.handle(
            {"kind": "prepare", "number": 0, "trial": vars(trial), "ranks_by_host": [1] * hosts, "in_turns": True}
        )
        while not server.lines:
            await asyncio.sleep(0)
        reader, writer = await asyncio.open_unix_connection(sock=server.lines[1])
        with closing(writer):
            return json.loads(await reader.readline())

    return run(scene)


@pytest.mark.parametrize("test", ["allgather", "mesh", "gradsync"])
@pytest.mark.parametrize(("alltoall", "most_hosts"), [({}, 16), ({"hosts": 8}, 8)])
def test_rccl_makes_no_all_to_all_of_an_all_gather_on_more_hosts_than_one_may_have(test, alltoall, most_hosts):
    rccl = RenderedProfile("any", "IB", {}, {}, library="rccl", alltoall=alltoall)
    assert first_order(test, most_hosts, rccl)["env"] == {}
    assert first_order(test, most_hosts + 1, rccl)["env"] == {DIRECT: "-1"}
    assert first_order(test, most_hosts + 1, replace(rccl, library="nccl"))["env"] == {}


def test_the_users_own_threshold_for_a_direct_all_gather_stays():
    rccl = RenderedProfile("any", "IB", {}, {}, library="rccl")
    assert first_order("allgather", 17, rccl, variant={DIRECT: "1024"})["env"] == {}
    assert first_order("allgather", 17, replace(rccl, env={DIRECT: "1024"}))["env"] == {}
