"""Each of our playbooks obeys a flag or refuses it. Ansible itself would skip the playbook, and exit 0."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible import constants, context
from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader
from ansible.utils.display import Display
from ansible.utils.vars import load_extra_vars

from ..module_utils._core.errors import PreflightError
from ..module_utils._core.settings import FIELDS, PREFIX
from ..module_utils._core.text import listing
from ..module_utils._core.variables import TOOL_VARIABLES
from ._command_line import check_limit

_COLLECTION = Path(__file__).resolve().parents[2]
_CONTROLLER, _NODES = "localhost", "kubernetes_nodes"
_TAGS_OF_EVERY_TASK = {"all", "untagged"}
# By playbook, those of TOOL_VARIABLES that it reads.
_READS = {
    "anonymize": ("report",),
    "bundle": ("bundle", "payload"),
    "drain": ("report", "scheduler", "nodes", "reason"),
    "kubernetes": ("nodes",),
    "payload": ("bundle", "payload"),
    "recheck": ("report", "scheduler", "nodes"),
    "rejudge": ("report",),
    "repair": ("report", "scheduler", "nodes"),
    "resume": ("report", "scheduler"),
    "status": ("report", "scheduler"),
    "triage": ("report", "logs", "job", "nodes"),
}


def hosts_of_play(playbook: str, group: str, variables: Mapping[str, Any], loader: DataLoader) -> str:
    """A playbook that imports ours owns its command line, and may use flags and variables for its other plays."""
    groups, is_named = variables.get("groups", {}), _names_playbook(playbook)
    has_own_nodes = playbook == "kubernetes" and bool(groups.get(_NODES))
    if is_named:
        _refuse_tags()
    if group == _CONTROLLER and not has_own_nodes:
        _check_limit_of_a_tool(playbook, is_named=is_named)
    if is_named and group != _NODES:
        _check_extra_variables(playbook, load_extra_vars(loader), has_own_nodes=has_own_nodes)
    if group == _CONTROLLER:
        return group
    if not groups.get(group):
        if _limit() is not None and (is_named or group == "all"):
            raise PreflightError("The inventory is missing or has no hosts.")
        return _CONTROLLER  # so that the role is reached, which refuses an empty inventory
    if is_named and group == _NODES and not _limited_inventory(groups, loader).get_hosts(group):
        raise PreflightError(f"--limit leaves no host of the group {group}.")
    if is_named and playbook == "health" and _limit() is not None:  # the others' role checks it
        check_limit(_limited_inventory(groups, loader))
    return group


def _limited_inventory(groups: Mapping[str, Any], loader: DataLoader) -> InventoryManager:
    """A play's variables do not lead to the inventory, so this makes one of the same names."""
    inventory = InventoryManager(loader, parse=False)
    for name, hosts in groups.items():
        inventory.add_group(name)
        for host in hosts:
            inventory.add_host(host, group=name)
    inventory.subset(_limit())
    return inventory


def _limit() -> str | None:
    limit = context.CLIARGS.get("subset")
    return None if limit is None else str(limit)


def _names_playbook(name: str) -> bool:
    """Whether this playbook of ours was asked for itself, rather than imported by one that has other work too."""
    files = {(_COLLECTION / "playbooks" / f"{name}.yml").resolve(), (_COLLECTION / f"{name}.yml").resolve()}
    asked = context.CLIARGS.get("args") or ()
    return any(
        each.removesuffix(".yml") == f"gpufleet.preflight.{name}" or Path(each).resolve() in files for each in asked
    )


def _refuse_tags() -> None:
    chosen, skipped = set(context.CLIARGS.get("tags") or ["all"]), set(context.CLIARGS.get("skip_tags") or ())
    advice = f"To choose tests, set {PREFIX}level or {PREFIX}tests."
    if chosen.isdisjoint(_TAGS_OF_EVERY_TASK) or skipped & _TAGS_OF_EVERY_TASK:
        raise PreflightError(f"--tags or --skip-tags left out all of this playbook, which has no tags. {advice}")
    # Those of ansible.cfg are meant for other playbooks.
    unknown = (chosen | skipped) - {*_TAGS_OF_EVERY_TASK, *constants.TAGS_RUN, *constants.TAGS_SKIP}
    if unknown or "always" in skipped:
        raise PreflightError(
            f"This playbook has no tags, so it cannot obey the tag {listing(unknown or skipped)}. {advice}"
        )
    if context.CLIARGS.get("start_at_task"):
        raise PreflightError("This playbook cannot obey --start-at-task: each of its tasks needs those before it.")


def _check_limit_of_a_tool(playbook: str, *, is_named: bool) -> None:
    limit = _limit()
    if limit is None or limit == _CONTROLLER:
        return
    if not is_named:
        if _CONTROLLER not in limit.split(","):
            Display().warning(f"gpufleet.preflight.{playbook} runs on localhost, which --limit does not name.")
        return
    if "nodes" in _READS.get(playbook, ()):
        raise PreflightError(f"Name the hosts in {PREFIX}nodes, not with --limit.")
    raise PreflightError(f"{playbook} cannot obey --limit: it runs on the controller, and does not choose among hosts.")


def _check_extra_variables(playbook: str, given: Mapping[str, Any], *, has_own_nodes: bool) -> None:
    """Those of -e were meant for this run, unlike those of an inventory."""
    read = () if has_own_nodes else _READS.get(playbook, ())
    if f"{PREFIX}nodes" in given and "nodes" not in read:
        takes_limit = has_own_nodes or playbook in ("preflight", "accept", "tune", "health")
        advice = "Choose among the inventory's hosts with --limit." if takes_limit else "It takes all hosts of a run."
        raise PreflightError(f"{playbook} cannot obey {PREFIX}nodes here. {advice}")
    if playbook == "drain" and f"{PREFIX}nodes" in given and f"{PREFIX}reason" not in given:
        raise PreflightError(f"To drain the hosts of {PREFIX}nodes, also give -e \"{PREFIX}reason='why'\".")
    for name in map(str, given):
        bare = name.lower().replace("-", "_").removeprefix(PREFIX)
        if name.startswith(PREFIX) and bare in TOOL_VARIABLES and bare not in read:
            Display().warning(f"{name} is ignored: {playbook} has no use for it.")
        elif not name.lower().startswith(PREFIX[:-1]) and (bare in FIELDS or bare in TOOL_VARIABLES):
            Display().warning(f"The variable {name} is ignored. Did you mean {PREFIX}{bare}?")
