import json
import subprocess
import sys

from lab.cluster import ROOT


def python(*arguments):
    env = {"PYTHONPATH": f"{ROOT}:{ROOT / 'tests'}", "PATH": "/usr/bin:/bin", "CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run([sys.executable, *arguments], env=env, capture_output=True, text=True, check=False)


def test_the_gpu_checks_hold_on_gloo(tmp_path):
    done = python("-c", f"from gpu.checks import check_payload; check_payload({str(tmp_path)!r}, None)")
    assert done.returncode == 0, done.stderr


def test_the_gpu_test_needs_no_package_but_torch():
    done = python("-S", "-c", "import gpu.checks")
    assert done.returncode == 0, done.stderr


def test_without_a_gpu_the_gpu_test_does_not_pass():
    done = python("-m", "gpu")
    assert (done.returncode, "NOT RUN" in done.stderr) == (1, True)


UNDER_ENVIRONMENTS = """
import json, sys
from gpu.rig import run_script, trial
script = [trial("allreduce", 2, 1, environment=name) for name in ("broken", None, "harmless", "unknown")]
environments = {"broken": {"GLOO_SOCKET_IFNAME": "nonesuch0"}, "harmless": {"LANG": None}}
events = run_script(sys.argv[1], script, gpu=None, environments=environments, tests=["allreduce"])
print(json.dumps([item for event in events for item in event.get("measurements", ())]))
"""


def test_a_trial_runs_under_the_environment_that_it_names_and_leaves_none_behind(tmp_path):
    done = python("-c", UNDER_ENVIRONMENTS, tmp_path)
    assert done.returncode == 0, done.stderr
    broken, own, harmless, unknown = json.loads(done.stdout)
    assert (broken["environment"], "nonesuch0" in broken["error"]) == ("broken", True)
    assert (own.get("environment"), own["status"]) == (None, "ok")
    assert (harmless["environment"], harmless["status"]) == ("harmless", "ok")
    assert "no environment named 'unknown'" in unknown["error"]
