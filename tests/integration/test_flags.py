"""No playbook ignores a flag or a variable in silence. All of these end before a host is contacted."""

import sys

import pytest

from lab.cluster import ROOT
from lab.playbook import tool

pytestmark = pytest.mark.matrix
PLAYBOOKS = sorted(path.stem for path in (ROOT / "playbooks").glob("*.yml"))
TAKE_A_LIMIT = ("accept", "health", "preflight", "tune")


@pytest.fixture
def run(tmp_path):
    local = f"ansible_connection=local ansible_python_interpreter={sys.executable}"
    (tmp_path / "hosts").write_text(f"a {local}\n")
    (tmp_path / "nodes").write_text(f"[kubernetes_nodes]\nk1 {local}\n")
    (tmp_path / "misspelt").write_text(f"a {local}\nb {local} prefligth_rails=eth0 port=22 postflight_level=1\n")
    (tmp_path / "empty").write_text("\n")

    def run(name, *flags):
        result = tool(name, tmp_path, "-i", "hosts", *flags, health_dir=str(tmp_path / "health"))
        assert not (tmp_path / "reports").exists()
        return result.code, " ".join(result.output.split())

    return run


@pytest.mark.parametrize("name", PLAYBOOKS)
def test_every_playbook_refuses_tags_and_a_limit_that_it_cannot_obey(run, name):
    code, output = run(name, "--tags", "x")
    assert (code != 0, "which has no tags" in output) == (True, True)
    code, output = run(name, "--limit", "@empty" if name in TAKE_A_LIMIT else "a")
    assert (code != 0, "--limit" in output) == (True, True)


@pytest.mark.parametrize(
    ("name", "flags", "words"),
    [
        ("preflight", ["--skip-tags", "rail"], "cannot obey the tag rail"),
        ("recheck", ["--skip-tags", "always"], "cannot obey the tag always"),
        ("drain", ["--start-at-task", "x"], "cannot obey --start-at-task"),
        ("accept", ["--limit", ""], "--limit is empty"),
        ("accept", ["-e", "preflight_nodes=a"], "accept cannot obey preflight_nodes"),
        ("drain", ["-e", "preflight_nodes=a"], 'also give -e "preflight_reason='),
        ("drain", ["-e", "preflight_reason=fan"], "give both preflight_nodes and preflight_reason"),
        ("drain", ["-e", "preflight_nodes=a preflight_reason=loud fan"], "cut the reason short after 'loud'"),
        ("resume", ["-e", "preflight_nodes=a"], "resume cannot obey preflight_nodes"),
        ("recheck", ["-e", "preflight_nodes="], "it names no host"),
        ("kubernetes", ["-i", "nodes", "--limit", "a"], "--limit leaves no host of the group kubernetes_nodes"),
    ],
)
def test_what_would_be_ignored_is_refused(run, name, flags, words):
    code, output = run(name, *flags)
    assert (code != 0, words in output) == (True, True)


def test_a_limit_among_the_nodes_of_an_inventory_is_obeyed(run):
    code, output = run("kubernetes", "--check", "-i", "nodes", "--limit", "k1")
    assert (code, "would inspect 1 host (k1)" in output) == (0, True)


def test_a_variable_that_is_nearly_a_setting_warns(run):
    code, output = run("preflight", "--check", "-i", "misspelt", "-e", "level=inspect")
    assert (code, output.count("is ignored")) == (0, 2)
    assert "The variable level is ignored. Did you mean preflight_level?" in output
    assert "The variable prefligth_rails is ignored. Did you mean preflight_rails?" in output
