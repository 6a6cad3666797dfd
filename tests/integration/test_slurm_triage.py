"""docs/triage.md as it is printed, and then the command that triage prints, on real Slurm with no sshd."""

import re

import pytest

from lab.cluster import ROOT
from lab.pages import block
from lab.slurm import SlurmLab
from unit.triage.test_blame import timeouts

pytestmark = pytest.mark.matrix

GATE = "srun python preflight.pyz --min-good 3 --rails rail0 --tests rail --report-dir reports/job-$SLURM_JOB_ID-0"


@pytest.fixture(scope="module")
def lab():
    with SlurmLab(4, settings={"FirstJobId": 1234}) as lab:
        lab.env["ANSIBLE_COLLECTIONS_PATH"] = str(ROOT / "collections")
        yield lab


def printed_command(output):
    return re.findall(r"^  ((?:salloc|ansible-playbook) .*)", output, re.MULTILINE)[-1]


def test_the_lead_of_a_gated_job_is_rechecked_through_slurm_with_the_gates_settings(lab):
    lab.shell(f"ansible-playbook gpufleet.preflight.payload; sbatch --wait -N4 --wrap='{GATE}'").check_returncode()
    chosen = (lab.shared / "reports/job-1234-0/latest/selected_hosts.txt").read_text().split()
    with (lab.shared / "slurm-1234.out").open("a") as log:
        log.write(timeouts(0, 2))
    output = lab.shell(block("triage.md", "preflight_job=1234")).stdout
    assert re.findall(r"^  \d\. (.*)", output, re.MULTILINE) == [chosen[1]]
    recheck = lab.shell(printed_command(output))
    assert (recheck.returncode, "Preflight PASSED: 3 of 3" in recheck.stdout) == (0, True)
    assert "3 hosts without GPUs; rails: rail0\n" in recheck.stdout


def test_hosts_that_no_run_has_tested_get_a_first_run_in_an_allocation(lab):
    job = lab.shell("sbatch --parsable --wait --nodelist=h[2-4] --wrap=false").stdout.strip()
    (lab.shared / "train.log").write_text(timeouts(0, 1, 2))
    variables = f"-e preflight_logs=train.log -e preflight_job={job} -e preflight_report_dir=other"
    output = lab.shell(f"ansible-playbook gpufleet.preflight.triage {variables}").stdout
    assert "none is ranked" in output
    first_run = lab.shell(f"{printed_command(output)} -e preflight_level=inspect")  # the lab has no venv to reuse
    assert (first_run.returncode, "Preflight PASSED: 3 of 3" in first_run.stdout) == (0, True)
