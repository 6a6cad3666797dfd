"""Write a rendered environment to the host."""

from __future__ import annotations

import socket
from collections.abc import Mapping, Sequence

from .._core.records import Json
from .._core.secrecy import without_secrets
from .files import expand, make_work_dir, work_dir_path, write_atomically


def write_env_files(
    contents: Mapping[str, str], *, secrets: Sequence[str], dest: str | None, work_dir: str | None, check_mode: bool
) -> Json:
    """`contents` is by file ending. The names hold the host's, so that hosts can share the folder."""
    folder = expand(dest) if dest else work_dir_path(work_dir)
    if not check_mode:
        (folder if dest else make_work_dir(work_dir)).mkdir(parents=True, exist_ok=True)
    result: Json = {"diff": []}
    for ending, wanted in contents.items():
        path = folder / f"nccl-{socket.gethostname()}.{ending}"
        result[f"{ending}_file"] = str(path)
        current = path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""
        if current != wanted:
            result["diff"].append(
                {
                    "before": without_secrets(current),
                    "after": without_secrets(wanted),
                    "before_header": str(path),
                    "after_header": str(path),
                }
            )
            if not check_mode:
                write_atomically(path, wanted.encode(), 0o600 if secrets else 0o644)
    return {**result, "changed": bool(result["diff"])}
