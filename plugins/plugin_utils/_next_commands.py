"""What Ansible's present command line has that the operator's next command needs too."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ansible import constants, context
from ansible.parsing.dataloader import DataLoader
from ansible.parsing.splitter import parse_kv

from ..module_utils._core.secrecy import HIDDEN, secret_values, without_secrets
from ..module_utils._core.settings import PREFIX
from ._adapter import plain
from ._controller.run.next_steps import PROGRAM, REPEATED_VARIABLES, Commands, extra_variable

# How Ansible opens the vault, logs in to the hosts and becomes root there.
_REPEATED_OPTIONS = {
    "vault_ids": "--vault-id",
    "vault_password_files": "--vault-password-file",
    "ask_vault_pass": "--ask-vault-pass",
    "connection": "--connection",
    "remote_user": "--user",
    "private_key_file": "--private-key",
    "ask_pass": "--ask-pass",
    "connection_password_file": "--connection-password-file",
    "timeout": "--timeout",
    "ssh_common_args": "--ssh-common-args",
    "ssh_extra_args": "--ssh-extra-args",
    "sftp_extra_args": "--sftp-extra-args",
    "scp_extra_args": "--scp-extra-args",
    "become": "--become",
    "become_method": "--become-method",
    "become_user": "--become-user",
    "become_ask_pass": "--ask-become-pass",
    "become_password_file": "--become-password-file",
}
_DEFAULTS = {"connection": constants.DEFAULT_TRANSPORT, "become_method": constants.DEFAULT_BECOME_METHOD}
_LOGIN_VARIABLES = (
    "ansible_user",
    "ansible_port",
    "ansible_private_key_file",
    "ansible_ssh_private_key_file",
    "ansible_ssh_common_args",
    "ansible_ssh_extra_args",
    "ansible_become",
    "ansible_become_method",
    "ansible_become_user",
    "ansible_python_interpreter",
    "ansible_remote_tmp",
)
_LOGIN_PASSWORDS = (
    "ansible_password",
    "ansible_ssh_pass",
    "ansible_ssh_password",
    "ansible_become_pass",
    "ansible_become_password",
)


def next_commands(given: Mapping[str, Any], *, with_inventory: bool = True) -> Commands:
    """`given` has the `preflight_*` variables."""
    variables = {name: str(given[PREFIX + name]) for name in REPEATED_VARIABLES if given.get(PREFIX + name)}
    flags = _inventories() if with_inventory else []
    flags += [*_repeated_variables(), *_repeated_options()]
    return Commands(tuple(flags), variables, _collections_of_a_clone(), _program())


def _program() -> str:
    """With its folder, where the PATH leads to no Ansible or to another, as under `make run`."""
    running, on_the_path = Path(sys.argv[0]), shutil.which(PROGRAM)
    if running.name != PROGRAM or not running.exists() or (on_the_path and running.samefile(on_the_path)):
        return PROGRAM
    return os.path.abspath(running)


def _inventories() -> list[str]:
    flags, sources = [], list(context.CLIARGS.get("inventory") or ())
    if sources != list(constants.DEFAULT_HOST_LIST):
        for source in sources:
            flags += ["-i", str(source)]
    return flags


def _repeated_variables() -> Iterator[str]:
    """In their order, because the later ones have priority."""
    for text in context.CLIARGS.get("extra_vars") or ():
        if text.startswith("@"):
            yield from ("-e", str(text))
        for name, value in _variables_in(text).items():
            if name in _LOGIN_PASSWORDS and value:
                yield from ("-e", extra_variable(name, HIDDEN))
            elif name in _LOGIN_VARIABLES:
                yield from ("-e", extra_variable(name, without_secrets(plain(value))))


def _repeated_options() -> Iterator[str]:
    for option, flag in _REPEATED_OPTIONS.items():
        given = context.CLIARGS.get(option)
        if not given or given == _DEFAULTS.get(option):
            continue
        if given is True:
            yield flag
            continue
        values = given if isinstance(given, (list, tuple)) else [given]
        for value in map(str, values):
            yield f"{flag}={without_secrets(value)}"  # as one word, because the value may begin with a hyphen


def _variables_in(text: str) -> dict[str, Any]:
    """Of one -e. A file is not read."""
    if text.startswith("@"):
        return {}
    return dict(DataLoader().load(text) if text.startswith("{") else parse_kv(text))


def _collections_of_a_clone() -> str | None:
    """Ansible has found them beside the playbook, which a command that names ours by its full name lacks."""
    found_in = Path(__file__).parents[5]  # above ansible_collections/gpufleet/preflight/plugins/plugin_utils
    searched = [Path(folder).resolve() for folder in (*constants.COLLECTIONS_PATHS, *sys.path)]
    if found_in.resolve() in searched or found_in.resolve() / "ansible_collections" in searched:
        return None
    return str(found_in)


def this_command() -> str | None:
    """None where it may hold a secret, as any variable that we do not know may."""
    variables: dict[str, Any] = {}
    for text in context.CLIARGS.get("extra_vars") or ():
        variables.update(_variables_in(text))
    command = shlex.join([_program(), *sys.argv[1:]])
    is_all_known = all(name.startswith(PREFIX) or name in _LOGIN_VARIABLES for name in variables)
    if is_all_known and command.isprintable() and without_secrets(command, secret_values(variables)) == command:
        return command
    return None
