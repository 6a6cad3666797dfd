"""A lab that outlives the command that started it. Later commands find it by its inventory."""

import json
import os
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

from .cluster import ROOT, Lab
from .fabric import RAILS
from .faults import kill_host
from .namespaces import LabError
from .playbook import user_environment
from .slurm import SlurmLab

_LONGEST_LIFE_S = 3600
_SLOW_SHARE = 0.7


def _needs_a_reset(lab, host, _):
    if not _shows_gpus(lab, host):
        raise LabError("This fault needs a lab that was started with --slurm --gpus.")
    lab.gpus[host].set_health(0, "<gpu_recovery_action>Reset</gpu_recovery_action>")


def _mend(lab, host, _):
    """The switch stops dropping packets for all hosts."""
    lab.fabric.mend()
    for rail in RAILS:
        lab.fabric.slow(host, rail, 1)
        lab.fabric.run(f"ip link set {host}-{rail} up")
    if _shows_gpus(lab, host):
        lab.gpus[host].set_health(0, "")


def _shows_gpus(lab, host):
    return isinstance(lab, SlurmLab) and lab.gpus[host].are_shown


FAULTS = {
    "slow": lambda lab, host, rail: lab.fabric.slow(host, rail, _SLOW_SHARE),
    "dead": lambda lab, host, rail: lab.fabric.drop(host, rail),
    "lossy": lambda lab, host, rail: lab.fabric.lose(host, rail, 2),
    "unplugged": lambda lab, host, rail: lab.fabric.unplug(host, rail),
    "gpu": _needs_a_reset,
    "frozen": lambda lab, host, _: lab.hosts[host].freeze(),
    "off": lambda lab, host, _: kill_host(lab, host),
    "none": _mend,
}


def up(options):
    """Start a lab, and return once it is ready. It lasts while its inventory does, and an hour at most."""
    if not options.slurm and (options.gpus or options.topology != "tree"):
        raise LabError("--gpus and --topology need --slurm.")
    ready, tell = os.pipe()
    if os.fork():
        os.close(tell)
        return not os.read(ready, 1)
    os.setsid()
    with _new_lab(options) as lab, socket.socket(socket.AF_UNIX) as listener:
        for place in options.slow:
            _set_fault(lab, "slow", *place.split(":"))
        listener.bind(str(lab.folder / "faults"))
        listener.listen()
        listener.settimeout(0.2)
        _write_inventory(lab, options.inventory)
        for descriptor in (0, 1, 2):
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
        os.write(tell, b"!")
        end = time.monotonic() + _LONGEST_LIFE_S
        while options.inventory.exists() and time.monotonic() < end:
            with suppress(OSError):  # nobody called, or the caller went away
                _answer(lab, listener.accept()[0])
    return 0


def _new_lab(options):
    if options.slurm:
        return SlurmLab(options.hosts, sshd=True, show_gpus=options.gpus, topology=options.topology)
    return Lab(options.hosts)


def _write_inventory(lab, path):
    inventory = json.loads(lab.inventory.read_text())
    variables = inventory["all"]["vars"]
    variables.update(lab_python=sys.executable, lab_shared=str(lab.shared), lab_faults=str(lab.folder / "faults"))
    if isinstance(lab, SlurmLab):
        variables.update(lab_login=lab.login(), lab_env=lab.env)
    path.write_text(json.dumps(inventory))


def _answer(lab, connection):
    """The answer is an error's text, or nothing."""
    with connection, connection.makefile("rw") as stream:
        try:
            _set_fault(lab, *stream.readline().split())
        except LabError as error:
            stream.write(str(error))


def _set_fault(lab, kind, host, rail):
    if host not in lab.names:
        raise LabError(f"The lab has no host {host}. Its hosts are {', '.join(lab.names)}.")
    FAULTS[kind](lab, host, rail)


def _variables(inventory):
    variables = json.loads(inventory.read_text())["all"]["vars"] if inventory.exists() else None
    if not variables or not Path(variables["lab_faults"]).exists():
        raise LabError(f"No lab is running with the inventory {inventory}. Start one with `python -m lab up`.")
    return variables


def fault(options):
    """Give a host of the running lab a fault. `none` mends all of its faults but `frozen` and `off`."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(_variables(options.inventory)["lab_faults"])
        connection.sendall(f"{options.kind} {options.host} {options.rail}\n".encode())
        return connection.makefile().read() or 0


def shell(options):
    """Open a shell on the login node of the running lab's Slurm, or run one script there."""
    variables = _variables(options.inventory)
    if "lab_login" not in variables:
        raise LabError("This lab has no login node. Start it with --slurm.")
    command = [*variables["lab_login"], "bash", "--norc"]
    if options.script:
        command += ["-c", options.script]
    env = user_environment(**variables["lab_env"], ANSIBLE_COLLECTIONS_PATH=str(ROOT / "collections"))
    os.execvpe(command[0], command, env)


def down(options):
    """End the running lab."""
    options.inventory.unlink(missing_ok=True)
