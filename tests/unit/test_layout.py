"""The rules of docs/architecture.md."""

import ast
import sys
from pathlib import Path

import pytest
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.zipapp import build_payload

from generate import ROOT, generated

PLUGINS = ROOT / "plugins"
ALLOWED = {  # beyond the standard library and the package itself
    "_core": set(),
    "_node": {"_core"},
    "_diagnosis": {"_core", "jmespath"},
    "_profiles": {"_core", "jinja2", "yaml"},
    "_report": {"_core", "_node", "_diagnosis", "jinja2", "matplotlib", "reportlab"},
    "_slurm": {"_core"},
    "_triage": {"_core", "_node"},
    "_payload": {"_core", "_node", "_diagnosis", "torch", "_direct"},  # the last only to hand a direct launch over
    "_direct": {"_core", "_node", "_profiles", "_report", "_payload", "_controller", "_slurm"},
    "_controller": {"_core", "_node", "_diagnosis", "_profiles", "_report", "_payload", "jmespath"},
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 9))):
        if isinstance(node, ast.ImportFrom) and node.level:
            target = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            yield target.relative_to(PLUGINS).parts[1]
        elif isinstance(node, (ast.Import, ast.ImportFrom)):
            for name in [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]:
                yield name.partition(".")[0]


def test_every_package_has_a_rule():
    assert {path.parent.name for path in PLUGINS.glob("*_utils/*/__init__.py")} == ALLOWED.keys()


@pytest.mark.parametrize("package", ALLOWED)
def test_a_layer_imports_only_those_below_it(package):
    for path in PLUGINS.glob(f"*_utils/{package}/**/*.py"):
        assert set(imports(path)) - sys.stdlib_module_names - {package} <= ALLOWED[package], path


def test_the_diagnosis_does_no_input_or_output():
    used = {name for path in PLUGINS.glob("*/_diagnosis/**/*.py") for name in imports(path)}
    assert used.isdisjoint({"os", "io", "pathlib", "socket", "subprocess", "time", "random", "sys"})


def test_generated_files_are_up_to_date():
    assert [path for path, content in generated().items() if Path(path).read_text() != content] == [], "make generate"


def test_the_payload_is_the_same_every_time():
    assert build_payload() == build_payload()
