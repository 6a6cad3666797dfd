"""The lab from a shell: the demos show a slow NIC being caught, and `up` keeps a lab for use by hand or by molecule."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from . import kept
from .cluster import ROOT, Lab
from .fabric import RAILS
from .kubernetes import KubernetesLab
from .kubernetes.cluster import EXAMPLES
from .namespaces import LabError
from .playbook import BIN, USUAL
from .standin.hosts import ON_STANDIN, gpu_lab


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


def _parser():
    parser = argparse.ArgumentParser(prog="python -m lab", description=__doc__)
    commands = parser.add_subparsers(required=True)

    def add(action):
        command = commands.add_parser(action.__name__.replace("_", "-"), help=action.__doc__)
        command.add_argument("--inventory", type=Path, default=Path("lab.yml"), help="the file that names the lab")
        command.set_defaults(action=action)
        return command

    for action in (demo, demo_kubernetes, demo_nccl, kept.down):
        add(action)
    up = add(kept.up)
    up.add_argument("--hosts", type=int, default=4)
    up.add_argument("--slow", nargs="*", default=[], metavar="HOST:RAIL", help="these rails run at 70%%")
    up.add_argument("--slurm", action="store_true", help="also start Slurm")
    up.add_argument("--gpus", action="store_true", help="with --slurm: show made-up GPUs, which can only be inspected")
    up.add_argument("--topology", choices=("tree", "block"), default="tree", help="with --slurm")
    fault = add(kept.fault)
    fault.add_argument("kind", choices=kept.FAULTS)
    fault.add_argument("host")
    fault.add_argument("rail", nargs="?", choices=RAILS, default=RAILS[-1])
    add(kept.shell).add_argument("script", nargs="?")
    return parser


def main():
    options = _parser().parse_args()
    try:
        return options.action(options)
    except LabError as error:
        return str(error)


sys.exit(main())
