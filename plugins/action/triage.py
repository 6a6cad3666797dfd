from __future__ import annotations

from dataclasses import asdict
from pathlib import Path

from ..module_utils._core import values
from ..module_utils._core.errors import PreflightError
from ..module_utils._core.records import Json
from ..modules.triage import DOCUMENTATION
from ..plugin_utils._adapter import Tool
from ..plugin_utils._report.stored import load_report
from ..plugin_utils._triage.advice import advice, leads, write_leads
from ..plugin_utils._triage.evidence import Evidence
from ..plugin_utils._triage.logs import find_logs, telling_lines


class ActionModule(Tool):
    documentation = DOCUMENTATION

    def perform(self, arguments: Json) -> Json:
        reports = Path(self.settings().report_dir).expanduser().absolute()
        if not arguments["logs"]:
            raise PreflightError("Name the job's log files, as in -e preflight_logs=slurm-4711.out.")
        evidence = Evidence(load_report(Path(arguments["report"])) if arguments["report"] else None)
        for path in find_logs(values.list_of(values.text, separator=",")(arguments["logs"])):
            evidence.read(telling_lines(path))
        found = leads(evidence)
        written = write_leads(reports, found) if found and not self._task.check_mode else None
        self.show(advice(evidence, found, written))
        return {"changed": bool(written), "test_first": list(map(asdict, found)), "errors": dict(evidence.counts)}
