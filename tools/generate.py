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

No setting is required. Set those that you need in the inventory, in `group_vars` or with `-e`. A list may be
comma-separated text (`-e preflight_rails=a,b`), and a mapping may be JSON or `a=1,b=2`. An unknown `preflight_*` name
is refused, and a misspelt prefix gives a warning.

A setting must be the same for all hosts, unless its row says that it may differ by host or by node group.
The [glossary](glossary.md) explains the terms.
"""
SETTINGS_HEADER = """
| Variable | Default | May differ by | Meaning |
|---|---|---|---|
"""
SECTIONS = {  # each setting is in exactly one
    "The settings that most sites need": (
        "level python launcher rails expect env env_dir switch min_good waivers report_dir baseline"
    ),
    "What is tested": (
        "tests payloads group_sizes sizes_mb ranks_per_host mesh mesh_axes gradsync communicator rules skip_checks "
        "allow_busy"
    ),
    "The cluster and its network": "group block profile management_interface ports port unavailable work_dir",
    "The venv": "venv requirements index_url wheel_dir",
    "Results": "exports keep silent fail",
    "Acceptance": "soak cabling amend accept",
    "Tuning": "variants tune_for tune",
    "Kubernetes": "pod_template selector namespace",
    "Drain and repair": "drain_share reboot_timeout_s",
    "Thresholds": "slow_ratio device_ratio collective_ratio baseline_ratio loss_ratio rail_warn_ratio rail_fail_ratio",
    "Timeouts": (
        "timeout_s probe_timeout_s host_timeout_s join_timeout_s start_timeout_s device_timeout_s init_timeout_s "
        "transfer_timeout_s measure_timeout_s"
    ),
}
INTRODUCTIONS = {
    "Timeouts": "Each is the time in seconds that a step may take. The unset ones grow with the number of ranks.",
}
TOOLS_SECTION = """
## For the other playbooks

You may put these in `group_vars` with the settings, and a playbook that does not use one ignores it. If you give an
unused one with `-e`, the playbook warns. An unused `preflight_nodes` is refused.

| Variable | Meaning |
|---|---|
"""
CHECKS_PAGE = f"""# Checks

<!-- {NOTICE} -->

Every finding has one of these ids. "Verdict" is the verdict of the hosts that the finding names. A "shared" finding is
about a link, switch, rail or setting, and not about one host. `report.json` lists those under its top-level `findings`.
`preflight_skip_checks` takes the ids marked "may be skipped".
The [repair playbook](repair.md) reboots a host if all its faults are marked "reboot".

| Id | Severity | Verdict | Notes | Meaning | Remedy |
|---|---|---|---|---|---|
"""


def _default(name: str) -> Any:
    default = FIELDS[name].default
    return None if default in (MISSING, ()) else default


def _notes_on(check: Check) -> str:
    notes = {"shared": check.shared, "may be skipped": check.skippable, "reboot": check.reboot}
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


def _setting_row(name: str) -> str:
    default = differs_by = ""
    if _default(name) is not None:
        default = f"`{str(_default(name)).lower()}`"
    if name in PER_HOST:
        differs_by = "host"
    elif name in PER_GROUP:
        differs_by = "group"
    return f"| `{PREFIX}{name}` | {default} | {differs_by} | {FIELDS[name].metadata['doc']} |\n"


def _settings_page() -> str:
    listed = " ".join(SECTIONS.values()).split()
    misplaced = [name for name in FIELDS if listed.count(name) != 1]
    if misplaced:
        raise ValueError(f"Put each of these settings in one of the SECTIONS of {__file__}: {', '.join(misplaced)}")
    page = SETTINGS_PAGE
    for heading, names in SECTIONS.items():
        page += f"\n## {heading}\n"
        if heading in INTRODUCTIONS:
            page += f"\n{INTRODUCTIONS[heading]}\n"
        page += SETTINGS_HEADER + "".join(map(_setting_row, names.split()))
    return page + TOOLS_SECTION + "".join(f"| `{PREFIX}{name}` | {doc} |\n" for name, doc in TOOL_VARIABLES.items())


def generated() -> dict[Path, str]:
    files = {
        ROOT / "roles" / role / "meta/argument_specs.yml": _argument_specs(*about) for role, about in ROLES.items()
    }
    files[ROOT / "docs/settings.md"] = _settings_page()
    files[ROOT / "docs/checks.md"] = CHECKS_PAGE + "".join(
        f"| `{name}` | {check.severity} | {check.verdict or ''} "
        f"| {_notes_on(check)} | {check.meaning} | {check.remedy} |\n"
        for name, check in CHECKS.items()
    )
    return files


if __name__ == "__main__":
    for path, content in generated().items():
        path.write_text(content)
