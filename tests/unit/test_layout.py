"""The rules of docs/architecture.md."""

import ast
import graphlib
import importlib
import re
import sys
import time
from pathlib import Path

import pytest
import yaml
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.gpu_vendors.known import GPU_VENDORS
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.suite import TESTS
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.vendors.known import VENDORS
from ansible_collections.gpufleet.preflight.plugins.module_utils._node.gpus import READERS
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.run.zipapp import build_payload

from generate import ROOT, generated

PLUGINS = ROOT / "plugins"
ALLOWED = {  # beyond the standard library and the package itself
    "_core": set(),
    "_node": {"_core"},
    "_diagnosis": {"_core", "jmespath"},
    "_profiles": {"_core", "jinja2", "yaml"},
    "_report": {"_core", "_node", "_diagnosis", "_profiles", "jinja2", "matplotlib", "reportlab"},
    "_schedulers": {"_core", "yaml"},
    "_triage": {"_core", "_node", "_diagnosis", "_report", "_schedulers", "_controller"},
    "_payload": {"_core", "_node", "_diagnosis", "torch"},
    "_health": {"_core", "_node", "_diagnosis", "_report", "_schedulers", "_direct"},
    "_entry": {"_node", "_payload", "_direct", "_health", "_guard"},
    "_guard": {
        "_core",
        "_node",
        "_diagnosis",
        "_profiles",
        "_report",
        "_payload",
        "_controller",
        "_schedulers",
        "_triage",
        "_direct",
    },
    "_direct": {"_core", "_node", "_profiles", "_report", "_payload", "_controller", "_schedulers"},
    "_controller": {"_core", "_node", "_diagnosis", "_profiles", "_report", "_payload", "_schedulers", "jmespath"},
}


ROOMS = {  # each imports only those before it, and the files that lie beside the rooms
    "_diagnosis": ("inspection", "cluster", "search", "verdict"),
    "_payload": ("benchmarks", "coordination", "host"),
    "_report": ("content", "formats", "storage", "history", "anonymous"),
    "_guard": ("rules", "host", "loop"),
    "_controller": ("inputs", "run", "afterwards"),
}


def tree_of(path):
    return ast.parse(path.read_text(), feature_version=(3, 9))


def imported(path):
    """Each as its parts below `plugins/*_utils`, or as the name of a library."""
    for node in ast.walk(tree_of(path)):
        if isinstance(node, ast.ImportFrom) and node.level:
            target = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            yield from ((*target.relative_to(PLUGINS).parts[1:], alias.name) for alias in node.names)
        elif isinstance(node, (ast.Import, ast.ImportFrom)):
            for name in [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]:
                yield (name.partition(".")[0],)


def imports(path):
    return [parts[0] for parts in imported(path)]


def files_with(is_wanted):
    """Those that hold such a node."""
    found = [path for path in PLUGINS.rglob("*.py") if any(map(is_wanted, ast.walk(tree_of(path))))]
    return {path.relative_to(PLUGINS).as_posix().partition("/")[2] for path in found}


def test_every_package_has_a_rule():
    assert {path.parent.name for path in PLUGINS.glob("*_utils/*/__init__.py")} == ALLOWED.keys()


@pytest.mark.parametrize("package", ALLOWED)
def test_a_layer_imports_only_those_below_it(package):
    for path in PLUGINS.glob(f"*_utils/{package}/**/*.py"):
        assert set(imports(path)) - sys.stdlib_module_names - {package} <= ALLOWED[package], path


@pytest.mark.parametrize("package", ROOMS)
def test_a_room_imports_only_those_before_it(package):
    rooms = ROOMS[package]
    assert {path.parent.name for path in PLUGINS.glob(f"*/{package}/*/__init__.py")} == set(rooms)
    for position, room in enumerate(rooms):
        for path in PLUGINS.glob(f"*/{package}/{room}/*.py"):
            used = {parts[1] for parts in imported(path) if parts[0] == package}
            assert used.isdisjoint(rooms[position + 1 :]), path


def test_the_files_of_the_core_import_each_other_in_no_circle():
    """Imports for type checking and imports inside functions count."""
    utils, uses = PLUGINS / "module_utils", {}
    for path in utils.glob("_core/**/*.py"):
        files = [
            utils.joinpath(*each).with_suffix(".py") for parts in imported(path) for each in (parts, parts[:-1]) if each
        ]
        uses[path] = [file for file in files if file.is_file()]
    assert utils / "_core/spec.py" in uses[utils / "_core/settings.py"]
    graphlib.TopologicalSorter(uses).prepare()


def test_only_the_benchmarks_import_torch():
    assert {path.parent.name for path in PLUGINS.rglob("*.py") if "torch" in imports(path)} == {"benchmarks"}


def test_only_the_specs_and_the_benchmarks_know_a_test_by_name():
    names = set(TESTS) - {"rdma", "rail", "alltoall", "mesh"}  # also a fact, a field, a profile's key and a setting
    knowing = files_with(lambda node: isinstance(node, ast.Constant) and node.value in names)
    # Which collective each axis of a mesh runs is a part of that benchmark.
    assert knowing == {"_core/suite.py", "_core/parallelism.py", "_payload/benchmarks/mesh.py"}

    def compares_with_a_name(node):
        is_comparison = isinstance(node, ast.Compare) and re.search(
            r"\b(test|spec\.name|chosen_tests)\b", ast.unparse(node)
        )
        return is_comparison and any(getattr(part, "value", None) in TESTS for part in ast.walk(node))

    assert files_with(compares_with_a_name) == set()


def test_settings_are_made_in_one_place():
    makers = files_with(
        lambda node: isinstance(node, ast.Call) and ast.unparse(node.func) in ("Settings", "RunSettings")
    )
    assert makers == set()


def test_what_is_known_of_a_vendor_lies_in_its_file():
    for vendor in VENDORS:
        known = {vendor.pci_id, vendor.name, *vendor.path_errors, *vendor.link_errors, *vendor.libraries}
        knowing = files_with(lambda node, known=known: isinstance(node, ast.Constant) and node.value in known)
        assert len(knowing) == 1, vendor.name


def test_only_its_record_names_a_gpu_vendor():
    for vendor in GPU_VENDORS:
        known = {vendor.name, vendor.pci_id, vendor.tool}
        knowing = files_with(lambda node, known=known: isinstance(node, ast.Constant) and node.value in known)
        assert knowing == {f"_core/gpu_vendors/{vendor.name}.py"}
    assert {reader.vendor.name for reader in READERS} == {vendor.name for vendor in GPU_VENDORS}


def test_the_diagnosis_does_no_input_or_output():
    used = {name for path in PLUGINS.glob("*/_diagnosis/**/*.py") for name in imports(path)}
    assert used.isdisjoint({"os", "io", "pathlib", "socket", "subprocess", "time", "random", "sys"})


@pytest.mark.parametrize("path", sorted(PLUGINS.glob("action/*.py")), ids=lambda path: path.stem)
def test_an_actions_options_are_those_of_its_documentation(path):
    action = importlib.import_module(f"ansible_collections.gpufleet.preflight.plugins.action.{path.stem}").ActionModule
    assert f"module: {path.stem}\n" in action.documentation
    assert all("type" in option for option in action.argument_spec().values())
    checks = yaml.safe_load(action.documentation)["attributes"]["check_mode"]["support"]
    assert checks == "none" or getattr(action, "_supports_check_mode", True)


def test_generated_files_are_up_to_date():
    assert [path for path, content in generated().items() if Path(path).read_text() != content] == [], "make generate"


def test_the_payload_is_the_same_on_another_day(monkeypatch):
    today, now = build_payload(), time.time()
    monkeypatch.setattr(time, "time", lambda: now + 86400)
    assert build_payload() == today


def test_the_payload_fits_in_a_configmap_beside_a_jobs_files():
    assert len(build_payload(direct=True)) < 2**20 - 64 * 1024
