"""Real torch and NCCL write the logs, and triage must put the faulty host first."""

import re

import pytest

from lab.playbook import tool
from lab.standin.failed_jobs import run_failing_job
from lab.standin.hosts import gpu_lab

pytestmark = pytest.mark.nccl


@pytest.mark.parametrize("env", [{}, {"NCCL_DEBUG": "INFO"}], ids=["quiet", "NCCL_DEBUG"])
@pytest.mark.parametrize("fault", ["hang", "crash", "killed", "nic"])
def test_the_faulty_host_comes_first(fault, env):
    with gpu_lab(3) as lab:
        assert all(run_failing_job(lab, fault, 3, lab.shared / "logs", **env))
        for logs in ("logs/*.out", "logs"):  # without and with the flight recorder's dumps
            output = tool("triage", lab.shared, preflight_logs=logs, preflight_nodes="h[1-3]").output
            assert re.findall(r"^  1\. (.*)", output, re.MULTILINE) == ["h2"]
