"""The direct launch on the oldest Python that hosts may have."""

import os
import subprocess

import pytest
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.run.zipapp import build_payload


@pytest.mark.matrix
def test_the_payload_inspects_and_reports_on_python_3_9(tmp_path):
    env = {**os.environ, "PYENV_VERSION": "3.9"}
    if subprocess.run("python3.9 -V", shell=True, env=env, capture_output=True, check=False).returncode:
        pytest.skip("python3.9 is not installed")
    (tmp_path / "preflight.pyz").write_bytes(build_payload(direct=True))
    command = ["python3.9", "-I", "-S", "preflight.pyz", "--level=inspect", f"--work-dir={tmp_path}/work"]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False)
    assert done.stdout.rstrip().endswith("/report.html"), done.stderr
    assert "</html>" in (tmp_path / "reports/latest/report.html").read_text()
