"""What Ansible's command line leaves out of a run. Ansible itself only warns, and exits 0."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from ansible import constants, context
from ansible.inventory.manager import InventoryManager

from ..module_utils._core.errors import PreflightError, did_you_mean, nearest
from ..module_utils._core.settings import FIELDS
from ..module_utils._core.text import listing

_SETTING = re.compile(r"^preflight_(\w+) *:", re.MULTILINE)
_DEFAULT_INVENTORY = "/etc/ansible/hosts"  # the playbooks that find their own hosts need none


def check_sources(inventory: InventoryManager) -> None:
    parsed = [Path(source).resolve() for source in inventory._inventory.processed_sources if source]
    for source in inventory._sources:
        is_list_of_hosts = "," in source
        is_the_absent_default = source == _DEFAULT_INVENTORY and not os.path.exists(source)
        if not source or is_list_of_hosts or is_the_absent_default or os.path.isdir(source):
            continue
        if Path(os.path.expandvars(source)).expanduser().resolve() not in parsed:
            raise PreflightError(
                f"The inventory {source} is missing, or Ansible cannot read it. See its warning above."
            )


def check_limit(inventory: InventoryManager) -> None:
    patterns = [each for each in inventory._subset or () if each and not each.startswith("#")]
    if context.CLIARGS.get("subset") is not None and not patterns:
        raise PreflightError("--limit is empty, or names a file that is. Ansible would take that for all hosts.")
    unknown = []
    for pattern in patterns:
        name = pattern.removeprefix("&")
        if not name or name.startswith("!") or name in inventory.groups or name in inventory.hosts:
            continue
        if not inventory.get_hosts(name, ignore_limits=True, ignore_restrictions=True):
            unknown.append(name)
    if unknown:
        advice = did_you_mean(unknown[0], [*inventory.hosts, *inventory.groups])
        raise PreflightError(f"--limit names {listing(unknown)}, which the inventory lacks. {advice}".strip())


def unread_group_vars(inventory: InventoryManager, given: Collection[str]) -> Iterator[str]:
    """A warning for each file of our settings that Ansible has not read. `given` has those that some host has."""
    beside = set()
    for source in filter(os.path.exists, inventory._sources):
        path = Path(source).resolve()
        beside.add(path if path.is_dir() else path.parent)
    for folder in sorted({*beside, Path.cwd()}):
        for path in sorted(folder.glob("group_vars/[!.]*[!~]")):
            settings = _settings_in(path)
            if not settings or not settings.isdisjoint(given):
                continue
            group = path.stem if path.suffix in constants.YAML_FILENAME_EXTENSIONS else path.name
            if group not in inventory.groups:
                yield f"{path} is not read: the inventory has no group '{group}'. {nearest(group, inventory.groups)}"
            elif folder not in beside:
                yield f"{path} is not read. Put group_vars in the folder of the inventory."


def _settings_in(path: Path) -> set[str]:
    try:
        return set(_SETTING.findall(path.read_text("utf-8-sig", errors="replace"))) & FIELDS.keys()
    except OSError:  # a folder, or a file of somebody else's
        return set()


def hosts_outside_the_limit(inventory: InventoryManager) -> list[str]:
    within = {host.name for host in inventory.get_hosts("all", ignore_restrictions=True)}
    return [str(name) for name in inventory.hosts if name not in within]
