"""The lab from a shell: the demos show a slow NIC being caught, and `up` and `down` keep a lab for molecule."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from .cluster import ROOT, Lab
from .kubernetes import KubernetesLab
from .kubernetes.cluster import EXAMPLES
from .namespaces import LabError
from .playbook import BIN, USUAL
from .standin.hosts import ON_STANDIN, gpu_lab

_LONGEST_LIFE_S = 3600


def _names_h3(lab, variables):
    command = [BIN / "ansible-playbook", ROOT / "preflight.yml", "-i", lab.inventory, "-e", json.dumps(variables)]
    subprocess.run(command, check=False)
    hosts = json.loads(Path("reports/latest/report.json").read_text())["hosts"]
    return {name: host["verdict"] for name, host in hosts.items() if host["verdict"] != "good"} == {"h3": "bad"}


def demo(_):
    with Lab(4) as lab:
        lab.fabric.slow("h3", "rail1", 0.7)
        print("Four hosts with two 200 Mbit/s rails. rail1 of h3 runs at 70%.", flush=True)
        return not _names_h3(lab, USUAL)


def demo_nccl(_):
    with gpu_lab(3) as lab:
        lab.fabric.slow("h3", "rail1", 0.5)
        print(
            "Three hosts with two stand-in GPUs and two 100 Mbit/s RoCE rails. bnxt_re1 of h3 runs at 50%.", flush=True
        )
        return not _names_h3(lab, ON_STANDIN)


def demo_kubernetes(_):
    with KubernetesLab(4) as lab:
        lab.fabric.slow("h3", "rail1", 0.7)
        print("Four nodes with two 200 Mbit/s rails. rail1 of h3 runs at 70%.", flush=True)
        given = {"preflight_rails": "rail0,rail1", "preflight_report_dir": str(Path("reports").absolute())}
        lab.start("kubernetes", preflight_pod_template=str(EXAMPLES / "gated-job.yml"), **given).finish()
        lab.start("drain", account="preflight-drain", **given).finish()
        return [node["metadata"]["name"] for node in lab.get("nodes") if node["spec"].get("taints")] != ["h3"]


def up(options):
    """Returns once the lab is ready. It lasts while its inventory does, and an hour at most."""
    ready, tell = os.pipe()
    if os.fork():
        os.close(tell)
        return not os.read(ready, 1)
    os.setsid()
    with Lab(options.hosts) as lab:
        for fault in options.slow:
            lab.fabric.slow(*fault.split(":"), 0.7)
        inventory = json.loads(lab.inventory.read_text())
        inventory["all"]["vars"] |= {"lab_python": sys.executable, "lab_shared": str(lab.shared)}
        options.inventory.write_text(json.dumps(inventory))
        for descriptor in (0, 1, 2):
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
        os.write(tell, b"!")
        end = time.monotonic() + _LONGEST_LIFE_S
        while options.inventory.exists() and time.monotonic() < end:
            time.sleep(0.2)
    return 0


def down(options):
    options.inventory.unlink(missing_ok=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m lab", description=__doc__)
    commands = {"demo": demo, "demo-kubernetes": demo_kubernetes, "demo-nccl": demo_nccl, "up": up, "down": down}
    parser.add_argument("command", choices=commands)
    parser.add_argument("--inventory", type=Path, default=Path("lab.yml"))
    parser.add_argument("--hosts", type=int, default=4)
    parser.add_argument("--slow", nargs="*", default=[], metavar="HOST:RAIL")
    options = parser.parse_args()
    try:
        return commands[options.command](options)
    except LabError as error:
        return str(error)


sys.exit(main())
