"""Bring a drained node's device plugins back, without letting a job onto it.

Our taint also keeps off the pods of DaemonSets, which are made anew after a reboot or an update. The node then offers
no GPU, and could never pass a test. Every DaemonSet tolerates a cordon, so a cordon stands in for the taint until the
plugins have started. It does so only for that time, since other tools lift cordons as a matter of course.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.records import Json
from ....module_utils._core.text import listing
from .kubectl import items
from .nodes import TAINT, has_our_taint, is_open_to_daemonsets
from .taints import Kubernetes

_LOOK_EVERY_S = 2
_TRIES_TO_CLOSE = 3  # a patch is refused if a controller changes the node's taints at that moment


def wait_for_device_plugins(
    names: Collection[str], resources: Collection[str], *, timeout_s: float, say: Callable[[str], None]
) -> dict[str, str]:
    """Returns, by drained node that still offers none of one of these resources, why it cannot be tested."""
    lacking = _lacking(names, resources)
    try:
        refused = _open_to_daemonsets(lacking)
        waiting = {name: missing for name, missing in lacking.items() if name not in refused}
        if waiting:
            say(f"waiting for the device plugins of {listing(waiting)}")
        deadline = time.monotonic() + timeout_s
        while waiting and time.monotonic() < deadline:
            time.sleep(_LOOK_EVERY_S)
            waiting = _lacking(waiting, resources)
    finally:
        with suppress(PreflightError):  # the node then stays cordoned, and the next run tries again
            close_to_daemonsets(names)
    for name, missing in waiting.items():
        refused[name] = (
            f"it offers no {listing(missing)}, although DaemonSets had {timeout_s:g} s to start on it. "
            "Look at the pods of its driver and its device plugin"
        )
    return refused


def _open_to_daemonsets(lacking: Mapping[str, list[str]]) -> dict[str, str]:
    """Returns, by node that could not be opened, why it cannot be tested."""
    refused = {}
    for name, missing in lacking.items():
        try:
            Kubernetes().open_to_daemonsets(name)
        except PreflightError as error:
            refused[name] = (
                f"it is drained, and offers no {listing(missing)}. Let the device plugin's DaemonSet tolerate the "
                f"taint {TAINT}, or test with the rights of rbac-drain.yml too. {error}"
            )
    return refused


def close_to_daemonsets(names: Collection[str]) -> None:
    """This also mends what an earlier run has left that was killed together with its janitor."""
    errors = []
    for name, node in _nodes(names).items():
        if is_open_to_daemonsets(node) and (error := _close(name)):
            errors.append(error)
    if errors:
        raise errors[0]


def _close(name: str) -> PreflightError | None:
    """Returns the last error, if the node is still open."""
    last = None
    for __ in range(_TRIES_TO_CLOSE):
        try:
            Kubernetes().close_to_daemonsets(name)
        except PreflightError as error:
            last = error
        else:
            return None
    return last


def _lacking(names: Collection[str], resources: Collection[str]) -> dict[str, list[str]]:
    found = {}
    for name, node in _nodes(names).items():
        offered = node["status"].get("allocatable", {})
        missing = [resource for resource in resources if offered.get(resource, "0") == "0"]
        if missing and has_our_taint(node):
            found[name] = missing
    return found


def _nodes(names: Collection[str]) -> dict[str, Json]:
    wanted = set(names)
    return {node["metadata"]["name"]: node for node in items("nodes") if node["metadata"]["name"] in wanted}
