import subprocess
import sys

from lab.cluster import ROOT


def python(*arguments):
    env = {"PYTHONPATH": f"{ROOT}:{ROOT / 'tests'}", "PATH": "/usr/bin:/bin", "CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run([sys.executable, *arguments], env=env, capture_output=True, text=True, check=False)


def test_the_gpu_checks_hold_on_gloo(tmp_path):
    done = python("-c", f"from gpu.checks import check_payload; check_payload({str(tmp_path)!r}, None)")
    assert done.returncode == 0, done.stderr


def test_without_a_gpu_the_gpu_test_does_not_pass():
    done = python("-m", "gpu")
    assert (done.returncode, "NOT RUN" in done.stderr) == (1, True)
