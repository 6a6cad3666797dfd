"""A payload does not take the place that a launcher gave to the bundle."""

import os
import shutil
import subprocess

import pytest
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.host.launcher_variables import (
    without_the_launchers,
)

USERS = {"OMPI_MCA_btl": "self", "OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


def test_torchruns_variables_go_and_the_users_and_slurms_stay():
    kept = {**USERS, "OMPI_MCA_plm": "rsh", "PMIX_MCA_gds": "hash", "SLURM_JOB_ID": "7", "LORA_RANK": "8"}
    placing = {"TORCHELASTIC_USE_AGENT_STORE": "True", "PET_NNODES": "4", "RANK": "3", "LOCAL_WORLD_SIZE": "8"}
    assert without_the_launchers({**kept, **placing}) == kept


@pytest.mark.matrix
@pytest.mark.skipif(not shutil.which("mpirun"), reason="This needs Open MPI.")
def test_mpirun_starts_within_a_rank_of_mpirun():
    def ranks_environment(env):
        printed = subprocess.check_output(["mpirun", "-np", "1", "env", "-0"], env=env, text=True)
        return dict(entry.split("=", 1) for entry in printed.split("\0") if entry)

    outer = ranks_environment({**USERS, "PATH": os.environ["PATH"]})
    inner = ranks_environment(without_the_launchers(outer))
    assert (inner["PMIX_NAMESPACE"] != outer["PMIX_NAMESPACE"], inner["OMPI_MCA_btl"]) == (True, "self")
