from __future__ import annotations

import time
from contextlib import suppress
from pathlib import Path

from ansible.errors import AnsibleError

from ..module_utils._core.errors import PreflightError
from ..module_utils._core.records import Json
from ..module_utils._core.text import last_lines
from ..module_utils._node.rebooting import boot_id
from ..modules.reboot import DOCUMENTATION
from ..plugin_utils._adapter import Action, Tool
from ..plugin_utils._controller.afterwards.reboots import RebootLog
from ..plugin_utils._controller.afterwards.repairing import (
    BETWEEN_LOOKS_S,
    HAS_LOST_ITS_MARK,
    IS_THE_CONTROLLER,
    not_back,
    reboot_once,
    refuse_another_host,
)
from ..plugin_utils._schedulers.choice import scheduler_named
from ..plugin_utils._schedulers.cluster import RebootRefusedError
from ..plugin_utils._schedulers.policy import Reboot, Scheduler

_TO_ANSWER_S = 60


class ActionModule(Action):
    _supports_check_mode = False
    documentation = DOCUMENTATION

    def perform(self, arguments: Json) -> Json:
        begun = arguments["begun"]
        node, scheduler = begun["over_ssh"][self.host], scheduler_named(begun["scheduler"])
        mark = scheduler.standings()[node].mark
        reboot = mark.reboot if mark else None
        if arguments["state"] == "asked":
            return {} if reboot else self._reboot(scheduler, node, begun)
        if not reboot:
            raise PreflightError(HAS_LOST_ITS_MARK)
        return self._wait(reboot, begun["timeout_s"])

    def _ask(self, request: Json) -> Json:
        """The host may go away at any moment, and a later command over the same connection would then hang."""
        try:
            answer = self.on_host("reboot", request, _TO_ANSWER_S)
        except AnsibleError as error:
            answer = {"msg": str(error)}
        if "boot_id" not in answer or request:
            self._connection._shell.tmpdir = None
        return answer

    def _reboot(self, scheduler: Scheduler, node: str, begun: Json) -> Json:
        seen = self._ask({})
        if not seen.get("boot_id"):
            raise PreflightError(f"its boot id cannot be read over SSH: {last_lines(str(seen.get('msg', '')))}")
        if seen["boot_id"] == boot_id():
            return {"left": IS_THE_CONTROLLER}
        refuse_another_host(seen["hostname"], node, scheduler.standings()[node], begun["tested_as"].get(node))
        if seen["jobs"]:
            return {"left": seen["jobs"][0]}

        def send() -> None:
            # No answer is what a host gives that has gone down at once.
            if refused := self._ask({"if_boot_id": seen["boot_id"]}).get("refused"):
                raise RebootRefusedError(f"it was not rebooted: {refused}")

        log = RebootLog(Path(begun["reports"]))
        reboot_once(scheduler, log, node, Reboot(True, seen["boot_id"], int(time.time())), send)
        Tool.show([f"{node} is being rebooted over SSH."])
        return {"changed": True}

    def _wait(self, reboot: Reboot, timeout_s: float) -> Json:
        while True:
            seen = self._ask({})
            if not seen.get("boot_id"):
                why = f"it does not answer over SSH ({last_lines(str(seen.get('msg', '')), 1)})"
                with suppress(AnsibleError):
                    self._connection.reset()
            elif seen["boot_id"] == reboot.boot_before:
                why = "its boot id has not changed"
            elif seen["is_starting"]:
                why = "its services are still starting"
            else:
                return {"is_back": True}
            if time.time() > reboot.asked_s + timeout_s:
                raise PreflightError(not_back(reboot, timeout_s, why))
            time.sleep(BETWEEN_LOOKS_S)
