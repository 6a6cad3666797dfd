"""The runner's one word to whoever started it."""

from __future__ import annotations

import json
import os
from typing import Any

RUNNER_LOG = "runner.log"
MARKER = b"preflight-runner "


def failed_step(check: str, message: str) -> dict[str, Any]:
    return {"failed": True, "check": check, "msg": message}


def answer(descriptor: int, details: dict[str, Any]) -> None:
    os.write(descriptor, MARKER + json.dumps(details).encode() + b"\n")
