"""The user's payloads in a direct launch: those that our own file carries, or those that a flag names."""

from __future__ import annotations

import copy
import io
import json
import sys
import zipfile
from dataclasses import replace
from functools import cache
from pathlib import Path

from ...module_utils._core.job import Job
from ...module_utils._core.records import Json
from ...module_utils._core.settings import Settings
from ...module_utils._node.file_store import intact_files, store_file
from .._controller.inputs.pushed_files import files_of, small_files, small_files_at
from .._controller.run.zipapp import CARRIED, CARRIED_FILES


@cache
def carried() -> Json:
    if not zipfile.is_zipfile(sys.argv[0]):
        return {}
    with zipfile.ZipFile(sys.argv[0]) as archive:
        return dict(json.loads(archive.read(CARRIED))) if CARRIED in archive.namelist() else {}


def with_files(job: Job, settings: Settings) -> Job:
    """The large ones are stored on this host."""
    with zipfile.ZipFile(sys.argv[0]) as archive:
        are_carried = list(settings.payloads) == carried().get("payloads")
        if are_carried:
            files: dict[str, dict[str, str]] = carried()["files"]
            sources = {digest: f"{CARRIED_FILES}{digest}" for own in files.values() for digest in own.values()}
            sizes_bytes = {digest: archive.getinfo(source).file_size for digest, source in sources.items()}
            small = small_files(sizes_bytes, lambda digest: archive.read(sources[digest]))
        else:
            pushed = {name: files_of(payload) for name, payload in settings.payloads_by_name.items()}
            files = {name: {file.name: file.digest for file in own} for name, own in pushed.items()}
            sources = {file.digest: file.source for own in pushed.values() for file in own}
            small = small_files_at(sources)
        large = sources.keys() - small.keys()
        for digest in large - set(intact_files(settings.work_dir, large)):
            with archive.open(sources[digest]) if are_carried else open(sources[digest], "rb") as stream:
                store_file(settings.work_dir, digest, stream)
    return replace(job, files=files, small_files=small)


def own_code() -> bytes:
    """Our file without what it carries, for the runner."""
    if not carried():
        return Path(sys.argv[0]).read_bytes()
    buffer = io.BytesIO()
    with zipfile.ZipFile(sys.argv[0]) as whole, zipfile.ZipFile(buffer, "w") as code:
        for entry in whole.infolist():
            if not entry.filename.startswith((CARRIED, CARRIED_FILES)):
                code.writestr(copy.copy(entry), whole.read(entry))
    return buffer.getvalue()
