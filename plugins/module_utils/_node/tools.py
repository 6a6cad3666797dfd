"""The vendors' programs."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .._core.errors import PreflightError, ToolFailedError
from .._core.text import last_lines
from .mounts import leads_into

_WORDS_OF_FAILURE = re.compile(
    r"\b(error|failed|failure|unable|cannot|couldn't|not loaded|corrupted|no devices|exception)\b|AMDSMI_STATUS_",
    re.IGNORECASE,
)


def refuse_a_failure(tool: str, words: str) -> None:
    """`words` are what a tool printed beside or in place of its data. Some tools report a failure, and exit with 0."""
    for line in words.splitlines():
        if _WORDS_OF_FAILURE.search(line):
            raise ToolFailedError(tool, line.strip()[:300])


def unreadable(tool: str, output: str) -> PreflightError:
    """A form that we do not know is no fault of the host."""
    start = " ".join(output.split())[:100] or "nothing"
    return PreflightError(f"{tool} succeeded, but its output is in a form that we cannot read: {start}")


@dataclass(frozen=True)
class Tools:
    root: Path
    timeout_s: float
    hung_folders: tuple[str, ...] = ()  # the mounts that do not answer

    def would_hang(self, path: str) -> bool:
        return leads_into(self.root, path, self.hung_folders)

    def search_path(self, variable: str) -> list[str]:
        """The folders of PATH or its like that can be searched."""
        folders = os.environ.get(variable, "").split(os.pathsep)
        return [folder for folder in folders if folder and not self.would_hang(folder)]

    def environment(self) -> dict[str, str]:
        """For a program that we start. Its loader would otherwise wait for a hung folder, as if the GPUs hung."""
        environment = {**os.environ, "LC_ALL": "C"}
        for variable in ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH"):
            if self.hung_folders and variable in environment:
                environment[variable] = os.pathsep.join(self.search_path(variable))
        if self.would_hang(environment.get("HOME", "/")):
            environment["HOME"] = "/"
        return environment

    def find(self, name: str) -> str | None:
        # An SSH command's PATH often lacks the sbin folders.
        folders = [*os.get_exec_path(), "/usr/local/sbin", "/usr/sbin"]
        folders = [folder for folder in folders if not self.would_hang(os.path.join(folder, name))]
        return shutil.which(name, path=os.pathsep.join(str(self.root / folder.lstrip("/")) for folder in folders))

    def run(self, name: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        program = self.find(name)
        if not program:
            raise PreflightError(f"{name} is not installed")
        return subprocess.run(
            [program, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            env=self.environment(),
            timeout=self.timeout_s,
            check=False,
        )

    def output(self, name: str, *arguments: str) -> str:
        done = self.run(name, *arguments)
        if done.returncode:
            raise ToolFailedError(name, last_lines(done.stdout + done.stderr, 2) or str(done.returncode))
        if not done.stdout.strip():
            refuse_a_failure(name, done.stderr)
        return done.stdout
