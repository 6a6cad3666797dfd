"""Read a made-up host with the real readers. A healthy one is read once, and its facts are copied for the others."""

import json
import os
import resource
import shutil
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace
from unittest import mock

from ansible_collections.gpufleet.preflight.plugins.module_utils._node import afterwards, inspection, netlink

from .host import UPTIME_S

_PYTHON = "opt/venv/bin/python"
_PATTERN_NUMBER = 0x7AB3  # no other text of a host holds this number's spellings
_TIMEOUT_S = 60
_IN_MEMORY = "/dev/shm"  # a host is some two thousand files
_LIMITS = {resource.RLIMIT_MEMLOCK: (resource.RLIM_INFINITY,) * 2, resource.RLIMIT_NOFILE: (1024, 1_048_576)}


@dataclass(frozen=True)
class Reading:
    facts: dict
    after: dict  # what it reads again once the traffic has ended


def read(host):
    """As root, over SSH, with the job's own Python."""
    host.software.append(_jobs_python)
    with tempfile.TemporaryDirectory(dir=_IN_MEMORY) as folder, _as_its_kernel_answers(host):
        root = host.write(folder)
        facts = inspection.inspect_host(root, timeout_s=_TIMEOUT_S, python=str(root / _PYTHON))
        ports = [f"{nic.device}:1" for nic in host.rails]
        wires = [nic.interface for nic in host.rails if nic.interface in facts["wires"]]
        after = afterwards.inspect_again(root, ports=ports, wires=wires, since_s=UPTIME_S, timeout_s=_TIMEOUT_S)
    host.software.remove(_jobs_python)
    facts["system"]["clock_offset_s"] = 0.4  # which the controller puts in place of the time
    del facts["system"]["time_s"]
    return Reading(*json.loads(json.dumps([facts, after])))


def healthy(cluster, release, identity):
    pattern, text = _pattern(cluster, release)
    for spelling in ("rack_uuid", "name", "octets", "digits", "hex"):
        text = text.replace(getattr(pattern, spelling), getattr(identity, spelling))
    reading = Reading(**json.loads(text))
    reading.facts["system"]["instance"] = f"{identity.number:016x}"  # a digest, which has no spelling
    return reading


@cache
def _pattern(cluster, release):
    host = cluster.host(_PATTERN_NUMBER, release)
    return host.identity, json.dumps(vars(read(host)))


def _jobs_python(tree, host):
    tree.answer(_PYTHON, "-c *", json.dumps({name: host.torch[name] for name in ("rocm", "hip")}))


def _as_its_kernel_answers(host):
    """What a reader asks by a system call, and not from a file below the host's root."""
    login = {"PATH": "/usr/local/bin:/usr/bin", "SSH_CONNECTION": f"10.99.0.1 50022 {host.management_address} 22"}
    tebibyte = 2**40
    answers = {
        "socket.gethostname": host.identity.name,
        "platform.release": host.linux.kernel,
        "platform.machine": host.machine,
        "platform.python_version": host.linux.python,
        "os.sched_getaffinity": set(range(host.cpus)),
    }
    patches = ExitStack()
    for call, answer in answers.items():
        patches.enter_context(mock.patch(call, return_value=answer))
    usage = SimpleNamespace(total=2 * tebibyte, used=tebibyte, free=tebibyte)
    patches.enter_context(mock.patch.object(shutil, "disk_usage", return_value=usage))
    patches.enter_context(mock.patch.object(resource, "getrlimit", _LIMITS.get))
    patches.enter_context(mock.patch.object(netlink, "addresses", return_value=host.addresses))
    patches.enter_context(mock.patch.object(netlink, "source_routes", return_value=[]))
    patches.enter_context(mock.patch.object(inspection, "_COUNTER_WINDOW_S", 0))  # files do not change while we wait
    patches.enter_context(mock.patch.dict(os.environ, login, clear=True))
    return patches
