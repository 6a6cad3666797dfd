"""The pods of a run on Kubernetes."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ....module_utils._core.errors import PreflightError
from ..._payload.coordination.lease import SOAK_LEASE_S
from ..._schedulers.kubernetes.device_plugins import close_to_daemonsets, wait_for_device_plugins
from ..._schedulers.kubernetes.manifest import RUN_LABEL, Terms
from ..._schedulers.kubernetes.pods import delete_pods, start_pods
from ..._schedulers.kubernetes.template import read_template
from .janitor import Duty, start_janitor
from .journal import Fleet, Journal

IMAGES_PYTHON = "python3"
_SILENCE_S, _SILENCE_PER_NODE_S = 60, 1.5  # Ansible comes to each node in turn


def start_fleet(journal: Journal, nodes: list[str], say: Callable[[str], None]) -> None:
    """A node whose pod does not start sits out."""
    shared, settings = journal.shared, {name: journal.settings(name) for name in nodes if not journal.is_out(name)}
    template = read_template(shared.pod_template or "")
    run, namespace = os.urandom(4).hex(), shared.namespace or template.namespace
    duty, reports = Duty(f"delete the pods with the label {RUN_LABEL}={run}"), journal.report_folder.parent
    give_back = partial(_give_back, run, namespace, list(settings))
    janitor = start_janitor(journal.run.controller_pid, give_back, reports, duty)
    journal.fleet.put(value=Fleet(run, namespace, janitor))
    timeout_s = min(shared.start_timeout_s, journal.seconds_left())
    refused = wait_for_device_plugins(settings, template.devices, timeout_s=timeout_s, say=say)
    silence_s = _SILENCE_S + _SILENCE_PER_NODE_S * len(nodes) + 2 * shared.probe_timeout_s
    silence_s += SOAK_LEASE_S if shared.soak else 0
    silence_s += shared.timeout_s if any(own.needs_venv for own in settings.values()) else 0
    terms = Terms(run, shared.start_timeout_s + silence_s, silence_s, journal.seconds_left() + 60)
    pythons = {name: own.python or IMAGES_PYTHON for name, own in settings.items() if name not in refused}
    timeout_s = min(shared.start_timeout_s, journal.seconds_left())
    started = start_pods(template, terms, pythons, namespace=namespace, timeout_s=timeout_s)
    for name, pod in started.pods.items():
        journal.pod.put(name, value=pod)
    for name, why in {**refused, **started.refused}.items():
        journal.add_problem(name, "setup.pod", f"Its pod did not start: {why.rstrip('.')}.", "pod")


def _give_back(run: str, namespace: str | None, nodes: list[str]) -> None:
    try:
        delete_pods(run, namespace)
    finally:
        close_to_daemonsets(nodes)


def end_fleet(journal: Journal) -> None:
    """If this fails, the janitor tries again, and failing that the pods end by themselves."""
    fleet = journal.fleet.get()
    with suppress(PreflightError):
        if fleet and os.path.exists(fleet.janitor):
            delete_pods(fleet.run, fleet.namespace)
            os.unlink(fleet.janitor)
