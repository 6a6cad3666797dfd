"""Read a setting's value, whether it comes from YAML or as text from `-e key=value` or an INI file."""

from __future__ import annotations

import ast
import json
import math
import re
import shlex
from collections.abc import Collection, Mapping
from typing import Any, Callable

from .errors import PreflightError, nearest

Reader = Callable[[Any], Any]
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_MOST_DAYS = 30


def text(value: Any) -> str:
    if isinstance(value, (bool, list, tuple, Mapping)) or value is None:
        raise PreflightError(f"expected text, not {value!r}.")
    return str(value).strip()


def flag(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise PreflightError(f"expected true or false, not {value!r}.")
    return word in ("true", "yes", "on", "1")


def number(value: Any) -> float:
    try:
        result = float(text(value))
    except ValueError:
        raise PreflightError(f"expected a plain number such as 0.5 or 400, not {value!r}.") from None
    if not math.isfinite(result) or result <= 0:
        raise PreflightError(f"expected a number above 0, not {value!r}.")
    return result


def ratio(value: Any) -> float:
    if number(value) >= 1:
        raise PreflightError(f"expected a fraction below 1, such as 0.8, not {value!r}.")
    return number(value)


def share(value: Any) -> float:
    if number(value) > 1:
        raise PreflightError(f"expected a fraction up to 1, such as 0.25, not {value!r}.")
    return number(value)


def duration_s(value: Any) -> float:
    """Such as 90s, 30 min or 1h30m. A bare number is refused: 72 would be meant as hours, and 90 as seconds."""
    words = "0s" if value in (0, "0") else text(value).lower()
    part = r"([0-9]+(?:\.[0-9]+)?) *(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?) *"
    if not re.fullmatch(f"(?:{part})+", words):
        raise PreflightError(f"expected a time with its unit, such as 90s, 30m or 72h, not {value!r}.")
    seconds = sum(float(count) * _SECONDS[unit[0]] for count, unit in re.findall(part, words))
    if seconds > _MOST_DAYS * _SECONDS["d"]:
        raise PreflightError(f"{value} is more than {_MOST_DAYS} days.")
    return seconds


def whole(least: int, most: int = 1_000_000) -> Reader:
    def read(value: Any) -> int:
        if not re.fullmatch(r"[0-9]{1,9}", text(value)) or not least <= int(value) <= most:
            raise PreflightError(f"expected a whole number from {least} to {most}, not {value!r}.")
        return int(value)

    return read


def choice(valid: Collection[str]) -> Reader:
    def read(value: Any) -> str:
        word = text(value).lower()
        if word not in valid:
            raise PreflightError(f"'{text(value)}' is not valid. {nearest(word, valid)}")
        return word

    return read


def list_of(item: Reader, *, separator: str = r"[,\s]+") -> Reader:
    def read(value: Any) -> tuple[Any, ...]:
        if not isinstance(value, (list, tuple)):
            bare = text(value)
            bare = bare[1:-1] if bare.startswith("[") and bare.endswith("]") else bare
            value = [part.strip().strip("'\"") for part in re.split(separator, bare) if part.strip()]
        return tuple(dict.fromkeys(item(entry) for entry in value))

    return read


def mapping(value: Any) -> dict[str, Any]:
    """A mapping, or its text: JSON, Python's spelling of it, or `a=1,b=2`."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        try:
            value = ast.literal_eval(value.strip()) if "'" in value.partition(":")[0] else json.loads(value)
        except (ValueError, SyntaxError) as error:
            raise PreflightError(f"this is not valid JSON: {error}.") from None
    elif isinstance(value, str) and "=" in value:
        # A value may hold commas and '=' itself, as in NCCL_IB_HCA==mlx5_0,mlx5_1.
        pairs = (part.partition("=") for part in re.split(r"[,\s]+(?=[A-Za-z_]\w*=)", value.strip()))
        value = {key: entry for key, __, entry in pairs}
    if not isinstance(value, Mapping):
        raise PreflightError("expected a mapping of names to values.")
    return {str(key): entry for key, entry in value.items()}


def mapping_of(readers: Mapping[str, Reader]) -> Reader:
    def read(value: Any) -> dict[str, Any]:
        result = {}
        for given, entry in mapping(value).items():
            key = choice(readers)(given)
            try:
                result[key] = readers[key](entry)
            except PreflightError as error:
                raise PreflightError(f"{key}: {error}") from None
        return result

    return read


def file_or_records(value: Any) -> str | list[dict[str, Any]]:
    if isinstance(value, str) and value.lstrip().startswith("["):
        try:
            value = ast.literal_eval(value.strip())
        except (ValueError, SyntaxError):
            raise PreflightError("this is neither a list nor the name of a file.") from None
    if isinstance(value, str) and not value.lstrip().startswith("{"):
        return text(value)
    return [mapping(entry) for entry in (value if isinstance(value, (list, tuple)) else [value])]


def command(value: Any) -> tuple[str, ...]:
    try:
        return tuple(map(text, value) if isinstance(value, (list, tuple)) else shlex.split(text(value)))
    except ValueError as error:
        raise PreflightError(f"this is not a command line: {error}.") from None


def environment(value: Any) -> dict[str, str | None]:
    """Environment variables. `None` removes one from the profile."""
    return {name: variable(name, entry) for name, entry in mapping(value).items()}


def variable(name: str, value: Any) -> str | None:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise PreflightError(f"'{name}' is not a valid name for an environment variable.")
    if value is None:
        return None
    if isinstance(value, bool):
        return str(int(value))  # NCCL reads "True" as 0
    result = ",".join(map(text, value)) if isinstance(value, (list, tuple)) else text(value)
    if re.search(r"[\n\r\0]", result):
        raise PreflightError(f"the value of {name} must be one line.")
    return result
