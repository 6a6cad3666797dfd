"""Our code reaches a host as source in a zip file, and compiling it is much of a step's time."""

from __future__ import annotations

import os.path
import zipimport


def compile_only_once() -> None:
    """Python compiles each module of a zip file twice: the first time only to learn the name of its file."""
    zipimport.zipimporter.get_filename = _filename  # type: ignore[method-assign]


def _filename(self: zipimport.zipimporter, fullname: str) -> str:
    name = fullname.rpartition(".")[2]
    return os.path.join(self.archive, self.prefix, f"{name}/__init__.py" if self.is_package(fullname) else f"{name}.py")
