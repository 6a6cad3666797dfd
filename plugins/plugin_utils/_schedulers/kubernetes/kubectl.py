"""kubectl, with its own configuration."""

from __future__ import annotations

import json
import subprocess

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.records import Json
from ....module_utils._core.text import last_lines

_TIMEOUT_S = 120


def run(*arguments: str, given: Json | None = None, timeout_s: float = _TIMEOUT_S) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            ["kubectl", *arguments],
            input=json.dumps(given) if given else "",
            capture_output=True,
            errors="replace",
            timeout=timeout_s,
            check=False,
        )
    except OSError as error:
        raise PreflightError(f"cannot run kubectl: {error.strerror}.") from None
    except subprocess.TimeoutExpired:
        raise PreflightError(f"kubectl {arguments[0]} gave no answer in {timeout_s:g} s.") from None


def kubectl(*arguments: str) -> str:
    done = run(*arguments)
    if done.returncode:
        raise PreflightError(f"kubectl {' '.join(arguments[:2])} failed: {last_lines(done.stderr, 1)}")
    return done.stdout


def items(kind: str, *flags: str) -> list[Json]:
    return list(json.loads(kubectl("get", kind, "--output=json", *flags))["items"])


def in_namespace(namespace: str | None) -> list[str]:
    return [f"--namespace={namespace}"] if namespace else []
