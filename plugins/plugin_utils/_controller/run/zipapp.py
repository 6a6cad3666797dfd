"""The bundle: the code that runs on hosts, as one file whose bytes depend on that code alone."""

from __future__ import annotations

import ast
import importlib.metadata
import importlib.util
import io
import json
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.payloads import Payload
from ....module_utils._core.records import Json, from_json
from ....module_utils._node.files import write_atomically
from ..inputs.pushed_files import files_of

CARRIED, CARRIED_FILES = "carried.json", "carried/"
_PLUGINS = Path(__file__).resolve().parents[3]
_STEPS = ("module_utils/_core", "module_utils/_node")
_RUNNER = (*_STEPS, "plugin_utils/_diagnosis", "plugin_utils/_payload", "plugin_utils/_entry")
_DIRECT = tuple(
    f"plugin_utils/{name}"
    for name in ("_direct", "_guard", "_health", "_triage", "_controller", "_profiles", "_report", "_schedulers")
)
_ONLY_FOR_ANSIBLE = (
    _PLUGINS / "plugin_utils/_report/anonymous",
    _PLUGINS / "plugin_utils/_report/history",
    _PLUGINS / "plugin_utils/_controller/afterwards",
)
_LIBRARIES = {"jinja2": "Jinja2", "markupsafe": "MarkupSafe", "yaml": "PyYAML", "jmespath": "jmespath"}
# Not ansible_collections, which an Ansible that is installed beside torch could shadow.
_TOP = "gpufleet_preflight"
_MAIN = f"""import sys

if sys.version_info < (3, 9):
    sys.exit("gpufleet.preflight needs Python 3.9 or later, and %s is older." % sys.executable)

from {_TOP}.plugin_utils._entry.commands import main

main()
"""


def build_payload(*, direct: bool = False, payloads: Sequence[Json] = ()) -> bytes:
    """With `direct`, it also holds the controller's side of a run, and the libraries that this needs.

    `payloads` are the user's, which it then carries with their files.
    """
    files = {"__main__.py": _MAIN.encode(), **_our_code(_RUNNER + _DIRECT * direct)}
    if direct:
        for package, project in _LIBRARIES.items():
            files.update(_library(package, project))
        files.update({name: _without_docstrings(source) for name, source in files.items() if name.endswith(".py")})
    pushed = {entry["name"]: files_of(from_json(Payload, entry)) for entry in payloads}
    if payloads:
        names = {name: {file.name: file.digest for file in own} for name, own in pushed.items()}
        files[CARRIED] = json.dumps({"payloads": payloads, "files": names}).encode()
    return _zipped(files, {file.digest: file.source for own in pushed.values() for file in own})


def build_steps() -> bytes:
    """The part that the module `host_step` runs."""
    return _zipped(_our_code(_STEPS), {})


def _our_code(packages: Sequence[str]) -> dict[str, bytes]:
    files = {f"{_TOP}/{package}__init__.py": b"" for package in ("", "module_utils/", "plugin_utils/")}
    for package in packages:
        files.update(_sources(_PLUGINS / package, f"{_TOP}/{package}"))
    return files


def _zipped(files: Mapping[str, bytes], sources: Mapping[str, str]) -> bytes:
    """`sources` has the paths of the user's files, by digest."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in sorted(files.items()):
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)  # with a fixed date
        for digest, source in sorted(sources.items()):
            archive.writestr(zipfile.ZipInfo(f"{CARRIED_FILES}{digest}"), Path(source).read_bytes())
    return buffer.getvalue()


def write_payload(dest: Path, *, check_mode: bool, payloads: Sequence[Json] = ()) -> bool:
    """Returns whether the file differed. The user's commands may hold anything, so with them it is private."""
    payload = build_payload(direct=True, payloads=payloads)
    try:
        current = dest.read_bytes() if dest.exists() else b""
        if current and f"{_TOP}/__init__.py".encode() not in current:
            raise PreflightError(f"{dest} exists and is not a preflight bundle. Choose another name.")
        is_exposed = bool(payloads and current and dest.stat().st_mode & 0o077)
        is_due = current != payload or is_exposed
        if is_due and not check_mode:
            dest.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(dest, payload, 0o600 if payloads else 0o644)
    except OSError as error:
        raise PreflightError(f"cannot write {dest}: {error.strerror}.") from None
    return is_due


def _sources(folder: Path, inside: str) -> Iterator[tuple[str, bytes]]:
    for path in folder.rglob("*"):
        if path.suffix in (".py", ".yml", ".j2", ".css", ".js") and path.parent not in _ONLY_FOR_ANSIBLE:
            yield f"{inside}/{path.relative_to(folder).as_posix()}", path.read_bytes()


def _library(package: str, project: str) -> Iterator[tuple[str, bytes]]:
    """Its Python files, which work without its compiled ones, and its licence."""
    spec = importlib.util.find_spec(package)
    if not spec or not spec.origin:
        raise PreflightError(f"the bundle needs {project}, which the controller lacks: pip install {project}.")
    yield from _sources(Path(spec.origin).parent, f"libraries/{package}")
    for file in importlib.metadata.files(project) or ():
        if file.name.upper().startswith("LICENSE"):
            yield f"libraries/{package}/{file.name}", file.read_binary()


def _without_docstrings(source: bytes) -> bytes:
    """The file must fit in a ConfigMap. The lines keep their numbers."""
    lines = source.splitlines(keepends=True)
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, (ast.Module, ast.ClassDef, ast.FunctionDef)) and ast.get_docstring(node):
            first, last = node.body[0].lineno - 1, node.body[0].end_lineno or 0
            emptied = lines[first][: node.body[0].col_offset] + b'""\n'
            lines[first:last] = [emptied, *[b"\n"] * (last - first - 1)]
    return b"".join(lines)
