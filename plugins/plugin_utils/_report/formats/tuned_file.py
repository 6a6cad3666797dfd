"""`tuned.yml`, with which a later run adopts the winners of a tuning."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping

from ....module_utils._core.report import Report
from ....module_utils._core.secrecy import HIDDEN
from ....module_utils._core.text import printable
from ..content.tuning import tuned_groups

_Variables = Mapping[str, "str | None"]


def tuned_file(report: Report) -> Iterator[tuple[str, str]]:
    """Variables for -e or group_vars. Each host keeps its own preflight_env, under its group's winner."""
    if not report.run.shared.tune:
        return
    hosts_by_env = defaultdict(list)
    for name, host in report.hosts.items():
        hosts_by_env[json.dumps({**host.record.settings.get("env", {}), **_winning_env(report, name)})].append(name)
    lines = ["---", *(f"# {printable(each.headline)}" for each in tuned_groups(report))]
    envs = [json.loads(text) for text in hosts_by_env]
    if len(envs) == 1:
        lines.append(f"preflight_env: {_in_yaml(envs[0])}")
    else:
        lines += ["tuned_envs:", *(f"  - {_in_yaml(env)}" for env in envs), "tuned_env_of_host:"]
        for number, names in enumerate(hosts_by_env.values()):
            lines += [f"  {_quoted(name)}: {number}" for name in names]
        own = "tuned_envs[tuned_env_of_host[inventory_hostname]] if inventory_hostname in tuned_env_of_host else {}"
        lines.append(f'preflight_env: "{{{{ {own} }}}}"')
    yield "tuned.yml", "\n".join(lines) + "\n"


def _winning_env(report: Report, name: str) -> _Variables:
    host = report.hosts[name]
    result = report.tuning.get(host.group or "")
    if not result or not result["winner"]:
        return {}
    own = host.record.settings.get("variants", {})  # a host may give a variant values of its own
    return dict(own.get(result["winner"], result["variants"][result["winner"]]["env"]))


def _in_yaml(env: _Variables) -> str:
    return "{" + ", ".join(f'"{name}": {_value(name, value)}' for name, value in env.items()) + "}"


def _value(name: str, value: str | None) -> str:
    if value and HIDDEN in value:  # no output holds a secret
        return json.dumps(f"{{{{ lookup('env', '{name}', default=undef()) }}}}")
    if value is None:
        return "null"
    return f"!unsafe {_quoted(value)}" if "{" in value else _quoted(value)


def _quoted(text: str) -> str:
    """JSON writes a character such as an emoji in two halves, which YAML refuses."""
    escaped = (json.dumps(each)[1:-1] if ord(each) <= 0xFFFF else f"\\U{ord(each):08x}" for each in text)
    return f'"{"".join(escaped)}"'
