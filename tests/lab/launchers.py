"""Direct launches of `preflight.pyz`, in the lab's shared folder, with no scheduler."""

import subprocess
import sys

from .playbook import DEADLINE_S, user_environment


def torchrun(lab, names, *, tasks=1, **env):
    """Returns the exit codes."""
    options = [f"--nnodes={len(names)}", f"--master-addr={names[0]}", f"--nproc-per-node={tasks}"]
    python = ["env", f"--chdir={lab.shared}", sys.executable, "-m", "torch.distributed.run"]
    agents = [
        subprocess.Popen(
            [
                *lab.hosts[name].enter(),
                *python,
                *options,
                f"--node-rank={rank}",
                "preflight.pyz",
                "--rails=rail0,rail1",
            ],
            env=user_environment(**env),
        )
        for rank, name in enumerate(names)
    ]
    return {agent.wait(DEADLINE_S) for agent in agents}
