"""Direct launches of `preflight.pyz`, in the lab's shared folder, with no scheduler."""

import subprocess
import sys

from .playbook import DEADLINE_S, user_environment


def torchrun(lab, names, *, tasks=1, python=sys.executable, flags=("--rails=rail0,rail1",), **env):
    """Returns the exit codes."""
    options = [f"--nnodes={len(names)}", f"--master-addr={names[0]}", f"--nproc-per-node={tasks}"]
    launcher = ["env", f"--chdir={lab.shared}", python, "-m", "torch.distributed.run"]
    agents = [
        subprocess.Popen(
            [
                *lab.hosts[name].enter(),
                *launcher,
                *options,
                f"--node-rank={rank}",
                "preflight.pyz",
                *flags,
            ],
            env=user_environment(**env),
        )
        for rank, name in enumerate(names)
    ]
    return {agent.wait(DEADLINE_S) for agent in agents}
