"""What Ansible's present command line has that the operator's next command needs too."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible import constants, context
from ansible.parsing.dataloader import DataLoader
from ansible.parsing.splitter import parse_kv

from ..module_utils._core.secrecy import secret_values, without_secrets
from ..module_utils._core.settings import PREFIX
from ._controller.run.next_steps import REPEATED_VARIABLES, Commands

_REPEATED_OPTIONS = {"remote_user": "--user", "private_key_file": "--private-key"}


def next_commands(given: Mapping[str, Any], *, with_inventory: bool = True) -> Commands:
    """`given` has the `preflight_*` variables."""
    variables = {name: str(given[PREFIX + name]) for name in REPEATED_VARIABLES if given.get(PREFIX + name)}
    flags = _inventories() if with_inventory else []
    return Commands((*flags, *_repeated_flags()), variables, _collections_of_a_clone())


def _inventories() -> list[str]:
    flags, sources = [], list(context.CLIARGS.get("inventory") or ())
    if sources != list(constants.DEFAULT_HOST_LIST):
        for source in sources:
            flags += ["-i", str(source)]
    return flags


def _repeated_flags() -> list[str]:
    flags = []
    for variables in context.CLIARGS.get("extra_vars") or ():
        if variables.startswith("@"):
            flags += ["-e", str(variables)]
    for option, flag in _REPEATED_OPTIONS.items():
        if context.CLIARGS.get(option):
            flags += [flag, str(context.CLIARGS[option])]
    if context.CLIARGS.get("become"):
        flags.append("--become")
    return flags


def _collections_of_a_clone() -> str | None:
    """Ansible has found them beside the playbook, which a command that names ours by its full name lacks."""
    found_in = Path(__file__).parents[5]  # above ansible_collections/gpufleet/preflight/plugins/plugin_utils
    searched = [Path(folder).resolve() for folder in (*constants.COLLECTIONS_PATHS, *sys.path)]
    if found_in.resolve() in searched or found_in.resolve() / "ansible_collections" in searched:
        return None
    return str(found_in)


def this_command() -> str | None:
    """None where it may hold a secret, as any variable that is not ours may."""
    variables: dict[str, Any] = {}
    for text in context.CLIARGS.get("extra_vars") or ():
        if text.startswith("{"):
            variables.update(DataLoader().load(text))
        elif not text.startswith("@"):
            variables.update(parse_kv(text))
    command = shlex.join(["ansible-playbook", *sys.argv[1:]])
    is_all_ours = all(name.startswith(PREFIX) for name in variables)
    if is_all_ours and command.isprintable() and without_secrets(command, secret_values(variables)) == command:
        return command
    return None
