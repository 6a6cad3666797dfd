"""What an operator types on the Slurm lab's login node, and sees there."""

import re
import shutil

from .cluster import ROOT
from .playbook import ANSIBLE, USUAL, Run

COLLECTIONS = {"ANSIBLE_COLLECTIONS_PATH": str(ROOT / "collections")}


def typed(lab, text):
    """The exit code, and all that it printed."""
    collections = COLLECTIONS["ANSIBLE_COLLECTIONS_PATH"]
    done = lab.shell(f"set -e; exec 2>&1; export ANSIBLE_COLLECTIONS_PATH={collections} PATH={ANSIBLE}:$PATH\n{text}")
    return done.returncode, done.stdout


def succeeds(lab, text):
    code, output = typed(lab, text)
    assert code == 0
    return output


def fails(lab, text):
    code, output = typed(lab, text)
    assert code != 0
    return output


def printed_command(output):
    (found,) = re.findall(r"^ +(ansible-playbook .*)", output, re.MULTILINE)
    return found


def drained(lab):
    return dict(line.split(" ", 1) for line in lab.shell("sinfo -h -N -p gpu -t drain -o '%N %E'").stdout.splitlines())


def settle(lab):
    lab.shell("while squeue -h | grep -q . || sinfo -h -o %T | grep -q '[*]'; do sleep 0.2; done")


def run_everywhere(lab, **variables):
    prefix = [*lab.login(), "salloc", "--exclusive", "--gpus-per-node=8", f"--nodes={len(lab.names)}"]
    env = {**lab.env, **COLLECTIONS}
    result = Run(ROOT / "inventories/slurm.yml", lab.shared, prefix=prefix, env=env, **USUAL, **variables).finish()
    settle(lab)
    return result


def afresh(lab):
    lab.shell("scontrol update NodeName=h[1-4] State=RESUME")
    lab.wait_until_idle()
    shutil.rmtree(lab.shared / "reports", ignore_errors=True)
    return lab
