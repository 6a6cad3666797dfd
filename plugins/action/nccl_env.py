from __future__ import annotations

from ..module_utils._core.errors import PreflightError, nearest
from ..module_utils._core.rails import every_nic, host_rails
from ..module_utils._core.records import Json
from ..module_utils._core.secrecy import without_secrets
from ..module_utils._core.settings import Settings
from ..modules.nccl_env import DOCUMENTATION
from ..plugin_utils._adapter import HostStep, plain
from ..plugin_utils._controller.run.journal import Journal
from ..plugin_utils._profiles.render import render


class ActionModule(HostStep):
    check = "setup.profile"
    documentation = DOCUMENTATION

    def alone(self, arguments: Json) -> Json:
        settings = self.settings_from(arguments, dest="env_dir")
        inspected = self.inspect(settings)
        if "facts" not in inspected:
            return inspected
        facts = plain(inspected["facts"])
        for probe in facts["not_run"]:
            if probe["probe"] in ("gpus", "rdma", "interfaces"):
                raise PreflightError(f"cannot read this host's {probe['probe']}: {probe['reason']}.")
        rails = host_rails(facts, settings.rails)
        for rail in (rail for rail in rails if not rail.present):
            advice = nearest(rail.name, (nic.name for nic in every_nic(facts)))
            raise PreflightError(f"this host has no NIC named '{rail.name}'. {advice}")
        rendered = render(settings.profile, facts, rails, settings.env)
        return {
            **self.write_env_files(rendered, settings),
            "profile": rendered.name,
            **without_secrets({"env": rendered.env}),
        }

    def applies(self, journal: Journal) -> bool:
        is_due = journal.takes_environment(self.host) and not journal.shared.tune
        return is_due and not journal.writes_environment_at_launch(self.host)

    def in_run(self, journal: Journal, settings: Settings) -> Json:
        return self.apply_profile(journal, journal.profile.take(self.host), settings)
