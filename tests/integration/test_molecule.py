import subprocess

import pytest

from lab.cluster import ROOT
from lab.playbook import BIN, DEADLINE_S, user_environment


@pytest.mark.parametrize(
    "scenario",
    [path.parent.name for path in sorted(ROOT.glob("extensions/molecule/*/molecule.yml"))],
)
@pytest.mark.matrix
def test_scenario(scenario, tmp_path):
    done = subprocess.run(
        [BIN / "molecule", "test", "--scenario-name", scenario],
        cwd=ROOT,
        env=user_environment(MOLECULE_EPHEMERAL_DIRECTORY=str(tmp_path), NO_COLOR="1"),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=DEADLINE_S,
        check=False,
    )
    assert done.returncode == 0, done.stdout
    # With no hosts, a scenario would pass too.
    assert "ok: [h1]" in done.stdout.partition("PLAY [Verify]")[2], done.stdout
