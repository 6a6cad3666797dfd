"""What tuning found: its table, and `tuned.yml`."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping

from ....module_utils._core.records import Json
from ....module_utils._core.report import Report
from ....module_utils._core.secrecy import HIDDEN
from ....module_utils._core.settings import CURRENT
from ....module_utils._core.text import MIB, counted, figure, listing, printable
from .table import Table

_Variables = Mapping[str, "str | None"]


def headline(group: str, result: Json) -> str:
    winner = result["variants"][result["winner"]]
    if result["winner"] == CURRENT:
        return f"In {group}, no variant beats the current settings at {result['test']} beyond the noise."
    return f"In {group}, {result['winner']} wins: {winner['gain']:.1%} over the current settings at {result['test']}."


def table(group: str, result: Json) -> Table:
    variants = result["variants"]
    sizes = sorted({point["size_bytes"] for variant in variants.values() for point in variant.get("sizes", ())})
    rows = []
    for name, variant in variants.items():
        points = {point["size_bytes"]: point for point in variant.get("sizes", ())}
        cells = [_cell(points[size], with_gain=name != CURRENT) if size in points else "" for size in sizes]
        settings = " ".join(
            f"{key}={value}" if value is not None else f"unset {key}" for key, value in variant["env"].items()
        )
        rows.append((name, standing(name, result), variant["runs"], *cells, settings, variant.get("why", "")))
    note = f"{result['test']} on {counted(len(result['hosts']), 'host')}, in {result['unit'] or 'its own unit'}; "
    note += f"{result['better']} is better. Each cell has the mean, its spread, and the gain. The largest size decides."
    columns = [f"{figure(size / MIB)} MiB" if size else "Figure" for size in sizes]
    return Table(f"Tuning of {group}", note, ("Variant", "Result", "Runs", *columns, "Settings", "Why try it"), rows)


def _cell(point: Json, *, with_gain: bool) -> str:
    gain = f" ({point['gain']:+.1%})" if with_gain and point["gain"] is not None else ""
    return f"{figure(point['figure'])} ±{point['spread']:.1%}{gain}"


def standing(name: str, result: Json) -> str:
    variant = result["variants"][name]
    ignored = f"NCCL ignores {listing(variant['ignored'])}" if variant["ignored"] else ""
    if "reason" in variant:
        said = f"struck out: {variant['reason']}"
    elif name == result["winner"]:
        said = "winner"
    elif variant["status"] != "ok" or name == CURRENT:
        said = "not run" if variant["status"] == "not run" else ""
    else:
        said = "better" if variant["beyond_noise"] else "no better"
    return "; ".join(filter(None, (said, ignored)))


def summary_lines(report: Report) -> Iterator[str]:
    for group, result in report.tuning.items():
        yield headline(group, result)
        for name, variant in result["variants"].items():
            last = variant.get("sizes", [None])[-1]
            figures = f"{_cell(last, with_gain=name != CURRENT)} {result['unit']}" if last else ""
            yield f"  {name}: {'; '.join(filter(None, (figures.strip(), standing(name, result))))}"


def tuned_file(report: Report) -> Iterator[tuple[str, str]]:
    """Variables for -e or group_vars. Each host keeps its own preflight_env, under its group's winner."""
    if not report.run.shared.tune:
        return
    hosts_by_env = defaultdict(list)
    for name, host in report.hosts.items():
        hosts_by_env[json.dumps({**host.record.settings.get("env", {}), **_winning_env(report, name)})].append(name)
    lines = ["---", *(f"# {printable(headline(group, result))}" for group, result in report.tuning.items())]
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
    if not result:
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
