"""The bundle's `health`, on this machine, as a hook starts it: with no variables at all."""

import os
import subprocess
import sys

import pytest
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.run.zipapp import build_payload


@pytest.fixture(scope="module")
def health(tmp_path_factory):
    folder = tmp_path_factory.mktemp("health")
    (folder / "preflight.pyz").write_bytes(build_payload(direct=True))
    os.mkfifo(folder / "never-answers.json")

    def run(*flags, **env):
        command = [sys.executable, "-I", "preflight.pyz", "health", *flags]
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=60, check=False)
        assert sorted(os.listdir(folder)) == ["never-answers.json", "preflight.pyz"]
        return done.returncode, done.stdout

    return run


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--baseline", "nothing"], "cannot read the baseline nothing"),
        (["--baseline", "never-answers.json", "--timeout-s", "1"], "did not end within the deadline of 1 s"),
        (["--drian"], "'--drian' is not a flag"),
    ],
)
def test_our_own_trouble_is_no_verdict(health, flags, words):
    code, said = health(*flags, "--drain", SLURMD_NODENAME="n7")
    assert (code, said.startswith("n7 has no verdict: "), words in said) == (2, True, True)


def test_a_bad_node_stays_bad_where_slurm_cannot_be_reached(health, tmp_path):
    (tmp_path / "settings.yml").write_text("level: full\nrules: [{name: any, when: hostname, message: Out.}]\n")
    flags = ["--settings", tmp_path / "settings.yml", "--drain", "--drained-exit-code", "75"]
    code, said = health(*flags, PATH=str(tmp_path), SLURMD_NODENAME="n7", SLURM_NTASKS="8", RANK="3", WORLD_SIZE="8")
    assert (code, said.startswith("n7 is bad"), "cannot run Slurm's sinfo" in said) == (1, True, True)
