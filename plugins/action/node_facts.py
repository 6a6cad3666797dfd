from __future__ import annotations

import time
from functools import partial

from ansible import context

from ..module_utils._core.errors import own_failure
from ..module_utils._core.records import Json
from ..module_utils._core.settings import Settings
from ..modules.node_facts import DOCUMENTATION
from ..plugin_utils._adapter import HostStep, plain
from ..plugin_utils._controller.run.background import result_if_quick
from ..plugin_utils._controller.run.journal import Journal


class ActionModule(HostStep):
    check = "setup.inspect"
    stage = "inspection"
    documentation = DOCUMENTATION

    def alone(self, arguments: Json) -> Json:
        return self.inspect(self.settings_from(arguments, timeout_s="probe_timeout_s"))

    def applies(self, journal: Journal) -> bool:
        return True

    def take_step(self, journal: Journal) -> Json:
        has_a_fork_for_each = len(journal.run.hosts) <= context.CLIARGS["forks"]
        if has_a_fork_for_each:
            return super().take_step(journal)
        result = result_if_quick(journal.folder, partial(self._in_the_background, journal))
        return result or {"changed": False, "msg": "The inspection goes on in the background."}

    def _in_the_background(self, journal: Journal) -> Json:
        """Ansible may never hear of its result, so all that it would have kept goes to the journal."""
        self.lives_with = journal.folder
        try:
            result = super().take_step(journal)
            self._remove_tmp_path(self._connection._shell.tmpdir)
        except Exception as error:
            journal.add_problem(self.host, self.check, f"{own_failure(error)}.")
            return {"failed": True, "msg": own_failure(error)}
        if self._discovered:
            journal.discovered.put(self.host, value=plain(self._discovered["ansible_facts"]))
        return {**result, **self._discovered}

    def in_run(self, journal: Journal, settings: Settings) -> Json:
        digests = [file.digest for files in journal.files_of(self.host).values() for file in files]
        result = self.inspect(settings, digests)
        if "facts" in result:
            journal.put_facts(self.host, plain(result["facts"]), heard_s=time.time())
            journal.payloads.put(self.host, value=plain(result["payloads"]))
        return result
