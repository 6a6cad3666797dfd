from __future__ import annotations

import time

from ..module_utils._core.records import Json
from ..module_utils._core.settings import Settings
from ..modules.node_facts import DOCUMENTATION
from ..plugin_utils._adapter import HostStep, plain
from ..plugin_utils._controller.run.journal import Journal


class ActionModule(HostStep):
    check = "setup.inspect"
    documentation = DOCUMENTATION

    def alone(self, arguments: Json) -> Json:
        return self.inspect(self.settings_from(arguments, timeout_s="probe_timeout_s"))

    def applies(self, journal: Journal) -> bool:
        return True

    def in_run(self, journal: Journal, settings: Settings) -> Json:
        digests = [file.digest for files in journal.files_of(self.host).values() for file in files]
        result = self.inspect(settings, digests)
        if "facts" in result:
            journal.put_facts(self.host, plain(result["facts"]), heard_s=time.time())
            journal.payloads.put(self.host, value=plain(result["payloads"]))
        return result
