"""Write the files that are made from the code: the roles' argument specs and the reference pages."""

from __future__ import annotations

from dataclasses import MISSING
from pathlib import Path
from typing import Any

import yaml
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.check_tables.check import Check
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.checks import CHECKS
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.settings import (
    FIELDS,
    PER_GROUP,
    PER_HOST,
    PREFIX,
)
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.variables import TOOL_VARIABLES

ROOT = Path(__file__).resolve().parents[1]
NOTICE = "Made from the code by `make generate`."
ROLES = {
    "preflight": (
        "Find the bad hosts of a cluster",
        "Inspects and measures every host of the play, writes a report, and fails the hosts that are not good.",
        tuple(FIELDS),
    ),
    "nccl_env": (
        "Write the NCCL environment for each host's fabric",
        "Registers C(nccl_env_result), which has C(env), C(env_file) and C(conf_file).",
        ("profile", "env", "rails", "management_interface", "python", "launcher", "env_dir", "work_dir"),
    ),
    "venv": (
        "Build or reuse a venv with the torch that fits the GPUs",
        "Registers C(venv_result), which has C(path), C(python) and C(torch).",
        ("venv", "requirements", "index_url", "wheel_dir", "timeout_s"),
    ),
}
SETTINGS_PAGE = f"""# Settings

<!-- {NOTICE} -->

Set these in the inventory, in `group_vars` or with `-e`. A list may be comma-separated text (`-e preflight_rails=a,b`),
and a mapping may be JSON or `a=1,b=2`. An unknown `preflight_*` name is refused, and a misspelt prefix warns.
A setting must be the same for all
hosts, unless it may differ by host or by node group. Deadlines end in `_s` and are in seconds; where unset,
they grow with a trial's ranks.

| Variable | Default | May differ by | Meaning |
|---|---|---|---|
"""
TOOLS_SECTION = """
## For the other playbooks

These may stand beside the settings in `group_vars`. A playbook that has no use for one ignores it there. Given
with `-e`, it then warns, and `preflight_nodes` is refused.

| Variable | Meaning |
|---|---|
"""
CHECKS_PAGE = f"""# Checks

<!-- {NOTICE} -->

Every finding has one of these ids. "Verdict" is what it makes of the hosts that it names. A top-level finding is about
a link, switch, rail or setting rather than one host. `preflight_skip_checks` takes the ids marked "may be skipped".
The [repair playbook](repair.md) reboots a host if all its faults are marked "reboot".

| Id | Severity | Verdict | Notes | Meaning | Remedy |
|---|---|---|---|---|---|
"""


def _default(name: str) -> Any:
    default = FIELDS[name].default
    return None if default in (MISSING, ()) else default


def _notes_on(check: Check) -> str:
    notes = {"top-level": check.shared, "may be skipped": check.skippable, "reboot": check.reboot}
    return ", ".join(note for note, applies in notes.items() if applies)


def _argument_specs(short: str, description: str, names: tuple[str, ...]) -> str:
    options = {}
    for name in names:
        about = FIELDS[name].metadata
        parts = about["doc"].split("`")
        doc = "".join(f"C({part})" if index % 2 else part for index, part in enumerate(parts))
        default = {} if _default(name) is None else {"default": _default(name)}
        # Lists and mappings are `raw`: we accept more spellings than Ansible does, and name the mistake ourselves.
        options[PREFIX + name] = {
            "type": "raw" if about["kind"] in ("list", "dict") else about["kind"],
            **default,
            "description": doc,
        }
    main = {"short_description": short, "description": description, "options": options}
    return f"---\n# {NOTICE}\n" + yaml.safe_dump({"argument_specs": {"main": main}}, sort_keys=False, width=110)


def generated() -> dict[Path, str]:
    files = {
        ROOT / "roles" / role / "meta/argument_specs.yml": _argument_specs(*about) for role, about in ROLES.items()
    }
    files[ROOT / "docs/settings.md"] = SETTINGS_PAGE + "".join(
        f"| `{PREFIX}{name}` | {'' if _default(name) is None else f'`{str(_default(name)).lower()}`'} "
        f"| {'host' if name in PER_HOST else 'group' if name in PER_GROUP else ''} | {item.metadata['doc']} |\n"
        for name, item in FIELDS.items()
    )
    files[ROOT / "docs/settings.md"] += TOOLS_SECTION + "".join(
        f"| `{PREFIX}{name}` | {doc} |\n" for name, doc in TOOL_VARIABLES.items()
    )
    files[ROOT / "docs/checks.md"] = CHECKS_PAGE + "".join(
        f"| `{name}` | {check.severity} | {check.verdict or ''} "
        f"| {_notes_on(check)} | {check.meaning} | {check.remedy} |\n"
        for name, check in CHECKS.items()
    )
    return files


if __name__ == "__main__":
    for path, content in generated().items():
        path.write_text(content)
