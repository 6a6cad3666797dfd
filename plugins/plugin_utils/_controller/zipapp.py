"""The payload: the code that runs on hosts, as one file whose bytes depend on that code alone."""

from __future__ import annotations

import io
import zipfile
from pathlib import Path

_PLUGINS = Path(__file__).resolve().parents[2]
_PACKAGES = ("module_utils/_core", "module_utils/_node", "plugin_utils/_diagnosis", "plugin_utils/_payload")
# Not ansible_collections, which an Ansible that is installed beside torch could shadow.
_TOP = "gpufleet_preflight"


def build_payload() -> bytes:
    files = {"__main__.py": f"from {_TOP}.plugin_utils._payload.cli import main\n\nmain()\n".encode()}
    files.update({f"{_TOP}/{package}__init__.py": b"" for package in ("", "module_utils/", "plugin_utils/")})
    for package in _PACKAGES:
        for path in (_PLUGINS / package).rglob("*.py"):
            files[f"{_TOP}/{path.relative_to(_PLUGINS).as_posix()}"] = path.read_bytes()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in sorted(files.items()):
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)  # with a fixed date
    return buffer.getvalue()
