from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from ..module_utils._core import values
from ..module_utils._core.records import Json
from ..module_utils._core.variables import read_settings
from ..modules.triage import DOCUMENTATION
from ..plugin_utils._controller.inputs.node_lists import read_nodes
from ..plugin_utils._service_tool import ServiceTool
from ..plugin_utils._triage import next_command
from ..plugin_utils._triage.advice import MOST_SHOWN, advice, write_leads, write_slurm_inventory
from ..plugin_utils._triage.evidence import Evidence
from ..plugin_utils._triage.failed_job import FailedJob, find_job, latest_run_of
from ..plugin_utils._triage.gathering import gather
from ..plugin_utils._triage.logs import find_logs
from ..plugin_utils._triage.outcome import conclude


class ActionModule(ServiceTool):
    documentation = DOCUMENTATION

    def perform(self, arguments: Json) -> Json:
        reports = Path(self.settings().report_dir).expanduser().absolute()
        job = find_job(
            reports,
            find_logs(values.list_of(values.text, separator=",")(arguments["logs"] or [])),
            values.text(arguments["job"]) if arguments["job"] else None,
            read_nodes(arguments["nodes"]) if arguments["nodes"] else None,
            Path(arguments["report"]) if arguments["report"] else None,
        )
        self.show(job.notes)
        evidence = Evidence(job.report, job.nodes)
        ranks_per_host = read_settings(self.variables()).get("ranks_per_host")
        gather(job.files, evidence, ranks_per_host, show_progress=lambda line: self.show([line]))
        outcome = conclude(evidence)
        leads = [lead.host for lead in outcome.leads if lead.is_placed]
        written = write_leads(reports, leads, outcome.suspect) if leads and not self._task.check_mode else None
        suspects = leads[:MOST_SHOWN]
        if outcome.may_be_any_host:
            suspects = evidence.placement.likely_hosts
        command = self._command(suspects, job, evidence, reports) if suspects else None
        self.show(advice(evidence, outcome, written, command))
        return {
            "changed": bool(written),
            "blame": outcome.blame,
            "traceback": outcome.traceback,
            "test_first": list(map(asdict, outcome.leads)),
            "errors": dict(evidence.counts),
            "remedies": list(map(asdict, evidence.reasons.found(evidence.placement.name_of))),
            "command": command,
        }

    def _command(self, suspects: Sequence[str], job: FailedJob, evidence: Evidence, reports: Path) -> str:
        inventory = [str(name) for name in self.task_vars["groups"]["all"]]
        commands = self.commands()
        run, report = (job.run, job.report) if job.run else latest_run_of(suspects, reports)
        tested = [name for name in suspects if report and name in report.hosts]
        if run and report and tested:
            return next_command.recheck_command(commands, tested, run, report, has_inventory=bool(inventory))
        hosts = next_command.with_partners(suspects, [*evidence.placement.hosts, *inventory])
        if job.is_of_slurm and not inventory and not self._task.check_mode:
            return next_command.slurm_command(commands, hosts, write_slurm_inventory(reports))
        return next_command.ssh_command(commands, hosts, has_inventory=bool(inventory))
