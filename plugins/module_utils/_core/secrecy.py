"""Keep tokens, keys and passwords out of reports and logs."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import Any

HIDDEN = "***"
_NAME = (
    r"(?:[A-Z0-9_]*_)?"
    r"(?:[A-Z]*(?:TOKEN|SECRET|PASSW(?:OR)?D|PASSPHRASE)|(?:API|ACCESS|SECRET|PRIVATE)?KEY|PASS|CREDENTIAL)S?(?:_\w*)?"
)
_SECRET_NAME = re.compile(_NAME, re.IGNORECASE)
_ASSIGNMENT = re.compile(rf"\b({_NAME}=|(?<=--){_NAME} +)(?:'[^']*'|\"[^\"]*\"|\S)+", re.IGNORECASE)
_FLAG = re.compile(f"--{_NAME}", re.IGNORECASE)
_LOGIN = re.compile(r"://[^/\s]+@")
_SHORTEST = 6  # a shorter value would be found by chance in other text


def secret_values(env: Mapping[str, str | None]) -> set[str]:
    named = {value for name, value in env.items() if value and _SECRET_NAME.fullmatch(name)}
    logins = {login[3:-1] for value in env.values() for login in _LOGIN.findall(value or "") if ":" in login[3:]}
    return {value for value in named | logins if len(value) >= _SHORTEST}


def assignments_in(command: str) -> dict[str, str]:
    return {name: value.strip("'\"") for name, value in re.findall(r"(\w+)=('[^']*'|\"[^\"]*\"|[^\s;&|]+)", command)}


def without_secrets(value: Any, known: Collection[str] = (), key: str = "") -> Any:
    """A copy of text or JSON without the `known` values, logins in URLs, and variables that are named like secrets."""
    if isinstance(value, dict):
        if key in ("env", "overlay"):
            value = {name: HIDDEN if entry and _SECRET_NAME.fullmatch(name) else entry for name, entry in value.items()}
        return {name: without_secrets(entry, known, name) for name, entry in value.items()}
    if isinstance(value, (list, tuple)):
        flagged = (isinstance(flag, str) and _FLAG.fullmatch(flag) for flag in (None, *value))
        return [HIDDEN if hide else without_secrets(entry, known) for entry, hide in zip(value, flagged)]
    if isinstance(value, str):
        for secret in known:
            value = value.replace(secret, HIDDEN)
        value = _LOGIN.sub(f"://{HIDDEN}@", value) if "@" in value else value
        value = _ASSIGNMENT.sub(rf"\1{HIDDEN}", value) if "=" in value[1:] or "--" in value else value
    return value
