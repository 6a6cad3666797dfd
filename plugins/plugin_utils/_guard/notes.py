"""Small JSON files in the job's work folder, which one host writes and another reads."""

from __future__ import annotations

import json
import os
from pathlib import Path

from ...module_utils._core.records import Json, to_text
from ...module_utils._node.files import write_atomically


def write_note(path: Path, content: Json) -> None:
    write_atomically(path, to_text(content).encode())


def read_note(path: Path) -> Json | None:
    try:
        os.scandir(path.parent).close()  # makes NFS forget that the file was not there
        return dict(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return None
