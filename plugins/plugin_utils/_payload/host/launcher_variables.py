"""What the launcher of a direct launch has told our task about its place, which must not reach the user's programs.

They would take it for their own place. Under torchrun's variables, rank 0 opens no store and all ranks wait for it.
Under mpirun's, another mpirun refuses to start. Slurm's variables stay, because mpirun starts its ranks through them.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

_OF_TORCHRUN = re.compile(
    r"TORCHELASTIC_\w+|PET_\w+|MASTER_(ADDR|PORT)|NNODES|ROLE_NAME|((LOCAL|GROUP|ROLE|NODE)_)?(RANK|WORLD_SIZE)"
)
_OF_MPI = re.compile(
    r"OMPI_(COMM_WORLD_\w+|UNIVERSE_SIZE|APP_CTX_NUM_PROCS|NUM_APP_CTX|FIRST_RANKS|COMMAND|ARGV|FILE_LOCATION)"
    r"|PMI_\w+|PMIX_(?!MCA_|INSTALL_PREFIX)\w+"
)
# The MCA parameters of mpirun's own runtime. The others, and these under any other launcher, are the user's choices.
_SET_BY_MPIRUN = re.compile(r"OMPI_MCA_(ess\w*|orte_\w+|pmix|plm|initial_wdir|num_procs|mpi_oversubscribe)")


def without_the_launchers(env: Mapping[str, str]) -> dict[str, str]:
    patterns = [_OF_TORCHRUN, _OF_MPI]
    if "OMPI_COMM_WORLD_RANK" in env:
        patterns.append(_SET_BY_MPIRUN)
    return {name: value for name, value in env.items() if not any(each.fullmatch(name) for each in patterns)}
