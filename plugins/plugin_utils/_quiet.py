"""Keep Ansible's lines for each task and host off the console, in the collection's own plays.

A collection cannot choose the stdout callback: Ansible reads that setting before it finds a playbook. So the default
one stays, and gets every event as usual. For an event that says nothing new, its ordinary lines are dropped. Its
warnings, its diffs, and its account of any failure that we do not explain ourselves are printed as ever.
"""

from __future__ import annotations

from functools import wraps
from pathlib import Path
from typing import Any, Callable

from ansible import constants
from ansible.plugins.loader import callback_loader
from ansible.utils.display import Display

from ..module_utils._core.text import printable
from ._console import SCREEN, erase_progress, show_line

# A key of a failed task's result. The failure is one that we expect, and is either in its `msg` or in the summary.
TOLD_BY, ITS_MESSAGE, THE_SUMMARY = "preflight_told_by", "message", "summary"

_PLAYBOOKS = Path(__file__).resolve().parents[2] / "playbooks"
_ROUTINE_EVENTS = (
    "v2_playbook_on_task_start",
    "v2_playbook_on_include",
    "v2_playbook_on_no_hosts_matched",
    "v2_playbook_on_no_hosts_remaining",
    "v2_runner_on_start",
    "v2_runner_on_skipped",
    "v2_runner_item_on_ok",
    "v2_runner_item_on_skipped",
)


def part(result: Any, name: str) -> Any:
    """These became public in ansible-core 2.19."""
    return getattr(result, name if hasattr(type(result), name) else f"_{name}")


def _is_ours(play: Any) -> bool:
    file = str(play.get_path()).rpartition(":")[0]
    return Path(file).resolve().parent == _PLAYBOOKS


class _OnlyWarnings:
    """Stands in for a callback's display."""

    def __getattr__(self, name: str) -> Any:
        if name in ("display", "banner"):
            return lambda *arguments, **options: None
        return getattr(Display(), name)


class Quiet:
    def __init__(self) -> None:
        self.has_no_recap = False  # every play of the playbook is ours
        self._said: set[str] = set()

    def install(self) -> None:
        """Unless the user has asked for more output, or has chosen a stdout callback, even the default one."""
        origin = constants.config.get_config_value_and_origin("DEFAULT_STDOUT_CALLBACK")[1]
        if origin != "default" or Display().verbosity:
            return
        rules: dict[str, Callable[..., bool]] = dict.fromkeys(_ROUTINE_EVENTS, lambda *__, **___: SCREEN.is_ours)
        rules.update(
            v2_playbook_on_start=self._on_playbook,
            v2_playbook_on_play_start=self._on_play,
            v2_runner_on_ok=self._on_success,
            v2_runner_on_failed=self._on_failure,
            v2_runner_on_unreachable=self._on_failure,
            v2_playbook_on_stats=self._on_recap,
        )
        default = callback_loader.get("ansible.builtin.default", class_only=True)
        for event, is_dropped in rules.items():
            setattr(default, event, _filtered(default, getattr(default, event), is_dropped))

    def _on_playbook(self, playbook: Any) -> bool:
        self.has_no_recap = all(map(_is_ours, playbook.get_plays()))
        return False

    def _on_play(self, play: Any) -> bool:
        if _is_ours(play):
            SCREEN.take()
        else:
            SCREEN.give_back()
        return SCREEN.is_ours

    def _on_recap(self, stats: Any) -> bool:
        SCREEN.give_back()
        return self.has_no_recap and not constants.SHOW_CUSTOM_STATS

    def _on_success(self, result: Any) -> bool:
        if SCREEN.is_ours and part(result, "task").action == "ansible.builtin.debug":
            message = part(result, "result")["msg"]
            for line in [message] if isinstance(message, str) else message:
                show_line(printable(line))
        return SCREEN.is_ours

    def _on_failure(self, result: Any, ignore_errors: bool = False) -> bool:
        task, returned = part(result, "task"), part(result, "result")
        told_by = ITS_MESSAGE if task.action == "ansible.builtin.fail" else returned.get(TOLD_BY)
        if not SCREEN.is_ours or not told_by:
            erase_progress()
            return False
        where = f"{part(result, 'host').name}: " if ignore_errors else ""
        line = printable(f"[ERROR]: {where}{returned.get('msg')}")
        if told_by == ITS_MESSAGE and line not in self._said:
            self._said.add(line)
            show_line(line, constants.COLOR_ERROR)
        # ansible-core 2.19 would print the message again, above the task's YAML.
        returned.pop("exception", None)
        return True


def _filtered(default: Any, method: Callable[..., None], is_dropped: Callable[..., bool]) -> Callable[..., None]:
    @wraps(method)
    def filtered(callback: Any, *arguments: Any, **options: Any) -> None:
        display = callback._display
        # Other callbacks inherit from the default one.
        if type(callback) is default and is_dropped(*arguments, **options):
            callback._display = _OnlyWarnings()
        try:
            method(callback, *arguments, **options)
        finally:
            callback._display = display

    return filtered
