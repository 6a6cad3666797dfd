"""The command that an operator runs next. It works as printed."""

from __future__ import annotations

import json
import math
import re
import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from ....module_utils._core.settings import PREFIX
from ....module_utils._core.text import natural

PROGRAM = "ansible-playbook"
PARTNERS = 2  # of a recheck: a NIC is marked as bad when it fails with two that pass with each other
# No stored run tells these. Other variables are not repeated, because they may hold secrets.
REPEATED_VARIABLES = ("report_dir", "report", "scheduler", "pod_template", "namespace", "drain_share")
_PLAIN_VALUE = re.compile(r"[\w@%+:,./~-]+")


@dataclass(frozen=True)
class Commands:
    """What the present command line has that the next one needs too. A recheck takes the rest from the stored run."""

    flags: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)  # without their prefix
    collections: str | None = None  # their folder, where Ansible would not find ours by itself
    program: str = PROGRAM

    def line(self, playbook: str, nodes: Collection[str] = (), **more: str) -> str:
        variables = {**self.variables, **more}
        if nodes:
            variables["nodes"] = ",".join(sorted(nodes, key=natural))
        words = [self.program, f"gpufleet.preflight.{playbook}", *self.flags]
        for name, value in variables.items():
            words += ["-e", extra_variable(PREFIX + name, value)]
        if self.collections:
            return f"ANSIBLE_COLLECTIONS_PATH={shlex.quote(self.collections)} {shlex.join(words)}"
        return shlex.join(words)

    def drain(self, *, held: int, of: int, most_share: float, nodes: Collection[str] = (), **more: str) -> str:
        """With the share that it takes to hold so many nodes, where the present one is too small."""
        if held > most_share * of:
            more["drain_share"] = f"{min(1, math.floor(100 * held / of + 1) / 100):g}"
        return self.line("drain", nodes, **more)


def extra_variable(name: str, value: object) -> str:
    """For -e. Ansible would split `name=value` at a space, and take any value for a string."""
    is_plain = isinstance(value, str) and _PLAIN_VALUE.fullmatch(value)
    return f"{name}={value}" if is_plain else json.dumps({name: value})


def local_time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds).astimezone():%Y-%m-%d %H:%M %Z}"
