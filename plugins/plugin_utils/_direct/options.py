"""A direct launch's flags and settings file."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import MISSING
from typing import Any, NamedTuple

from ...module_utils._core.errors import PreflightError, nearest
from ...module_utils._core.records import Json
from ...module_utils._core.settings import FIELDS, PREFIX
from .._controller.inputs.validation import checked_values
from .._profiles.yaml_file import read_yaml
from .carried import carried

_FLAGS = {f"--{name.replace('_', '-')}": name for name, item in FIELDS.items() if not item.metadata["ansible_only"]}
_DESCRIPTION = """Inspect and measure the hosts on which srun, torchrun, mpirun or Kubernetes has started this file, and
write a report. Start one task on each host, or one for each GPU. Each flag is the preflight_* setting of the same
name: lists are written a,b and mappings a=1,b=2."""
_GUARDING = """With a COMMAND, run this once in a Slurm job, without srun. It tests the nodes, starts the command once
on each of --min-good good ones, and starts it again with a spare when a host fails. The exit code is then 0 when the
command succeeded, 1 with too few good hosts or no restart left, 2 when the launch is refused, and 3 when the program
is at fault."""
_EPILOG = """The exit code is 0 for a pass, 1 for a failure, and 2 when nothing was tested. All hosts must share the
report folder, unless PREFLIGHT_SECRET holds a secret for the run (not under mpirun)."""


class GuardFlag(NamedTuple):
    metavar: str
    default: int
    help: str


GUARD_FLAGS = {
    "--restarts": GuardFlag("INT", 0, "How often to start the command again when no host was found at fault."),
    "--stall-s": GuardFlag("FLOAT", 600, "The job has stalled after so long with no output and no real traffic."),
}


def read_options(arguments: Sequence[str]) -> Json:
    """The checked settings. A flag overrides the file."""
    given, unknown = _parser().parse_known_args(arguments)
    if vars(given).keys() & {"restarts", "stall_s"}:
        raise PreflightError("--restarts and --stall-s are for a guarded job. Put its command last, after --.")
    for word in unknown:
        raise PreflightError(
            f"'{word}' is not a flag. {nearest(word.partition('=')[0], [*_FLAGS, *GUARD_FLAGS, '--settings'])}"
        )
    flags = vars(given)
    flags.pop("drain", None)
    variables = _from_file(flags.pop("settings")) if "settings" in flags else {}
    for name, value in flags.items():
        variables[PREFIX + name] = ",".join(value) if isinstance(value, list) else value
    return checked_values(variables, carried=carried().get("payloads", ()))


def asks_to_drain(arguments: Sequence[str]) -> bool:
    return "drain" in _parser().parse_known_args(arguments)[0]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        usage="srun python %(prog)s [flags]\n       python %(prog)s [flags] -- COMMAND",
        description=_DESCRIPTION,
        epilog=_EPILOG,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    parser.add_argument("--settings", metavar="FILE", help="A YAML file of settings, with or without their prefix.")
    drain = "In a Kubernetes pod: taint the bad nodes, and exit with 4 if any was tainted."
    parser.add_argument("--drain", action="store_true", help=drain)
    for flag, name in _FLAGS.items():
        about, default = FIELDS[name].metadata, FIELDS[name].default
        text = about["doc"].replace("`", "").replace(" on the controller", "").replace("%", "%%")
        how: dict[str, Any] = {"metavar": about["kind"].upper().replace("RAW", "TEXT").replace("STR", "TEXT")}
        if about["kind"] == "bool":
            how = {"action": argparse.BooleanOptionalAction}
        elif about["kind"] in ("list", "dict"):
            how.update(action="extend", nargs="+")
        elif default not in (None, MISSING, ()):
            text += f" Default: {default}."
        parser.add_argument(flag, dest=name, help=text, **how)
    guarding = parser.add_argument_group("guarding a job", _GUARDING)
    for flag, own in GUARD_FLAGS.items():
        guarding.add_argument(flag, metavar=own.metavar, help=f"{own.help} Default: {own.default}.")
    return parser


def _from_file(path: str) -> Json:
    content = read_yaml(path, as_settings=True)
    if not isinstance(content, dict):
        raise PreflightError(f"{path} must hold a YAML mapping, with lines such as 'level: quick'.")
    return {PREFIX + str(key).removeprefix(PREFIX).replace("-", "_"): value for key, value in content.items()}
