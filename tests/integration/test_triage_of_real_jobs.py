"""Real torch and NCCL write the logs, and triage must say whose fault it was."""

import re

import pytest

from lab.playbook import tool
from lab.standin.failed_jobs import run_failing_job
from lab.standin.hosts import gpu_lab

pytestmark = pytest.mark.nccl


@pytest.mark.parametrize("env", [{}, {"NCCL_DEBUG": "INFO"}], ids=["quiet", "NCCL_DEBUG"])
@pytest.mark.parametrize(
    ("fault", "blame", "first"),
    [("hang", "unknown", ["h2"]), ("crash", "program", []), ("killed", "unknown", ["h2"]), ("nic", "host", ["h2"])],
    ids=["hang", "crash", "killed", "nic"],
)
def test_the_blame_and_the_first_lead(fault, blame, first, env):
    with gpu_lab(3) as lab:
        assert all(run_failing_job(lab, fault, 3, lab.shared / "logs", **env))
        for logs in ("logs/*.out", "logs"):  # without and with the flight recorder's dumps
            output = tool("triage", lab.shared, preflight_logs=logs, preflight_nodes="h[1-3]").output
            assert re.findall(r"^  1\. (.*)", output, re.MULTILINE) == first
            assert f"Blame: {blame}." in output
            assert first or "Its first error, on h2:" in output
