"""The collection as users install it, read it and use it in their own playbooks."""

import importlib
import json
import shutil
import subprocess
import sys

import pytest
import yaml
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.inputs.validation import checked_values

from lab.cluster import ROOT
from lab.playbook import ANSIBLE, Run, user_environment

LOCAL = ROOT / "inventories/local"
CLONE = {"ANSIBLE_COLLECTIONS_PATH": str(ROOT / "collections")}


def ansible(tool, *arguments, cwd, **env):
    command = [ANSIBLE / f"ansible-{tool}", *arguments]
    return subprocess.check_output(command, cwd=cwd, env=user_environment(**env), stdin=subprocess.DEVNULL, text=True)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed to a repository of its own."""
    folder = tmp_path_factory.mktemp("git") / "preflight"
    listed = subprocess.check_output(["git", "ls-files", "-co", "--exclude-standard", "-z"], cwd=ROOT, text=True)
    for name in (name for name in listed.split("\0") if name and (ROOT / name).exists()):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    git = "git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm test"
    subprocess.run(git, shell=True, cwd=folder, check=True)
    return folder


@pytest.mark.parametrize(
    "source", ["tarball", *(pytest.param(each, marks=pytest.mark.matrix) for each in ("git", "requirements"))]
)
def test_an_installed_collection_runs_from_any_folder(tmp_path, repository, source):
    home = {"HOME": str(tmp_path / "home")}
    if source == "tarball":
        ansible("galaxy", "collection", "build", "--output-path", tmp_path, cwd=repository, **home)
        ansible("galaxy", "collection", "install", *tmp_path.glob("*.tar.gz"), cwd=tmp_path, **home)
    elif source == "git":
        ansible("galaxy", "collection", "install", f"git+{repository.as_uri()}", cwd=tmp_path, **home)
    else:
        (tmp_path / "requirements.yml").write_text(f"collections:\n- {{name: '{repository.as_uri()}', type: git}}\n")
        ansible("galaxy", "install", "-r", "requirements.yml", cwd=tmp_path, **home)
    installed = tmp_path / "home/.ansible/collections/ansible_collections/gpufleet/preflight"
    assert {"tests", "collections", "extensions"}.isdisjoint(path.name for path in installed.iterdir())
    variables = {"preflight_python": sys.executable, "preflight_work_dir": str(tmp_path / "work")}
    playbook, inventory = "gpufleet.preflight.preflight", installed / "inventories/local"
    result = Run(inventory, tmp_path / "elsewhere", playbook=playbook, env=home, **variables).finish()
    assert (result.code, result.not_good()) == (0, {})
    assert "preflight: inspecting 1 host" in result.output


@pytest.mark.parametrize(
    ("kind", "folder"),
    [("module", "plugins/modules"), ("role", "roles")]
    + [(kind, f"plugins/{kind}") for kind in ("callback", "connection", "inventory", "lookup")],
)
def test_ansible_doc_shows_every_plugin_and_role(tmp_path, kind, folder):
    names = [f"gpufleet.preflight.{path.stem}" for path in (ROOT / folder).glob("[a-z]*")]
    shown = json.loads(ansible("doc", "--json", "-t", kind, *names, cwd=tmp_path, **CLONE))
    assert shown.keys() == set(names)
    for name in set(names) - {"gpufleet.preflight.host_step"} if kind == "module" else ():
        action = importlib.import_module(f"ansible_collections.gpufleet.preflight.plugins.action.{name.split('.')[-1]}")
        assert shown[name]["doc"]["options"].keys() == action.ActionModule.argument_spec().keys()


@pytest.mark.parametrize("name", ["broadcom.yml", "ainic.yml"])
def test_the_example_inventories_hold_valid_settings(tmp_path, name):
    hosts = json.loads(ansible("inventory", "-i", ROOT / "inventories" / name, "--list", cwd=tmp_path))["_meta"][
        "hostvars"
    ]
    assert {checked_values(variables)["profile"] for variables in hosts.values()} == {name.removesuffix(".yml")}


def own_playbook(tmp_path, *plays):
    (tmp_path / "own.yml").write_text(
        yaml.safe_dump([{"hosts": "all", "gather_facts": False, **play} for play in plays])
    )
    return tmp_path / "own.yml"


def test_the_profile_role_alone_has_check_mode_and_diff(tmp_path):
    playbook = own_playbook(tmp_path, {"roles": ["gpufleet.preflight.nccl_env"]})

    def run(*flags, **env):
        variables = {"preflight_env_dir": str(tmp_path / "env"), "preflight_profile": "tcp", "preflight_env": env}
        return Run(LOCAL, tmp_path, *flags, playbook=playbook, env=CLONE, **variables).finish().output

    assert "+export NCCL_NET=Socket" in run("--check", "--diff")
    assert not (tmp_path / "env").exists()
    assert "changed=1" in run()
    assert "changed=0" in run()
    assert "-export NCCL_NET=Socket" in run("--diff", NCCL_NET=None)


def test_the_callback_is_silent_in_other_plays_and_speaks_once_in_ours(tmp_path):
    env = {**CLONE, "ANSIBLE_CALLBACKS_ENABLED": "gpufleet.preflight.summary"}
    other = own_playbook(tmp_path, {"tasks": [{"gpufleet.preflight.node_facts": {}}]})
    result = Run(LOCAL, tmp_path, playbook=other, env=env).finish()
    assert result.code == 0
    assert "preflight: " not in result.output
    assert "Preflight " not in result.output
    ours = Run(LOCAL, tmp_path, env=env, preflight_level="inspect", preflight_work_dir=str(tmp_path / "work")).finish()
    assert (ours.output.count("Preflight PASSED"), ours.output.count("inspecting")) == (1, 1)
