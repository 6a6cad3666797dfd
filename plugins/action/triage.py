from __future__ import annotations

from dataclasses import asdict
from pathlib import Path

from ..module_utils._core import values
from ..module_utils._core.errors import PreflightError
from ..module_utils._core.records import Json
from ..module_utils._core.variables import read_settings
from ..modules.triage import DOCUMENTATION
from ..plugin_utils._adapter import Tool, plain
from ..plugin_utils._controller.inputs.node_lists import NodeList, read_nodes
from ..plugin_utils._report.storage.stored import load_report
from ..plugin_utils._schedulers.slurm.commands import nodes_of_any_job
from ..plugin_utils._triage.advice import advice, command_for, write_leads
from ..plugin_utils._triage.evidence import Evidence
from ..plugin_utils._triage.leads import gather
from ..plugin_utils._triage.logs import find_logs


class ActionModule(Tool):
    documentation = DOCUMENTATION

    def perform(self, arguments: Json) -> Json:
        reports = Path(self.settings().report_dir).expanduser().absolute()
        if not arguments["logs"]:
            raise PreflightError("Name the job's log files, as in -e preflight_logs=slurm-4711.out.")
        report = load_report(Path(arguments["report"])) if arguments["report"] else None
        evidence = Evidence(report, _job_hosts(arguments))
        paths = find_logs(values.list_of(values.text, separator=",")(arguments["logs"]))
        ranks_per_host = read_settings(self.variables()).get("ranks_per_host")
        found = gather(paths, evidence, ranks_per_host, show_progress=lambda line: self.show([line]))
        has_hosts = any(lead.is_placed for lead in found)
        written = write_leads(reports, found) if has_hosts and not self._task.check_mode else None
        inventory = [str(name) for name in self.task_vars["groups"]["all"]]
        sources = plain(self.task_vars["ansible_inventory_sources"]) if inventory else []
        good = [name for name, host in report.hosts.items() if host.verdict == "good"] if report else []
        command = command_for(found, [*good, *evidence.placement.hosts, *inventory], sources)
        self.show(advice(evidence, found, written, command))
        return {
            "changed": bool(written),
            "test_first": list(map(asdict, found)),
            "errors": dict(evidence.counts),
            "remedies": list(map(asdict, evidence.reasons.found(evidence.placement.name_of))),
            "command": command,
        }


def _job_hosts(arguments: Json) -> NodeList | None:
    if arguments["nodes"]:
        return read_nodes(arguments["nodes"])
    return NodeList(nodes_of_any_job(values.text(arguments["job"]))) if arguments["job"] else None
