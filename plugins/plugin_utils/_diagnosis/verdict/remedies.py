"""Where a message says why something failed, the remedy follows from that, and not from the check alone."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from ....module_utils._core import nccl_errors
from ....module_utils._core.checks import verdict_of
from ....module_utils._core.records import Finding

# A host that runs another network than its peers, or no GPUDirect, fails its trials whatever its cables are like.
_CAUSES_IN_THE_LOG = ("nccl.plugin", "nccl.fallback", "nccl.gpudirect")
_THEIR_SYMPTOMS = ("rail.dead", "rail.slow", "rail.mtu", "nccl.failed", "collective.host")
# These put the network under suspicion, because no single host explains a failure.
_OF_THE_NETWORK = ("rail.failed", "rail.unresolved", "collective.group")

_FOLDERS = {
    "setup.profile": "preflight_env_dir or preflight_work_dir",
    "setup.venv": "preflight_venv",
    "setup.inspect": "ansible_remote_tmp",
    "host.unreachable": "ansible_remote_tmp",
}
# The words of the system, SSH, pip and Kubernetes. Where a message is our own, it holds its remedy.
_CAUSES_IN_A_SETUP = (
    ("No space left|Disk quota", "Free some space on that disk, or set {folder} to a folder on another."),
    (
        "Read-only file system",
        "See the kernel log for why that disk is read-only, or set {folder} to a folder that can be written.",
    ),
    (r"Permission denied \(\w", "Put your SSH key on the host, or correct ansible_user."),
    (r"\[Errno (13|17|20)\]", "Let this user write there, or set {folder} to a folder of its own."),
    ("(?i)temporary directory", "Free some space for temporary files, or set ansible_remote_tmp to another folder."),
    ("Host key verification|HOST IDENTIFICATION", "Check the host's SSH key, and put it in known_hosts."),
    ("Could not resolve hostname", "Correct the host's name in the inventory, or set its ansible_host."),
    (
        "Temporary failure in name resolution|NewConnectionError|No matching distribution",
        "Let the host reach a package index with this torch, or set preflight_index_url or preflight_wheel_dir.",
    ),
    ("ensurepip", "Install the package python3-venv, or set preflight_python to an interpreter that has torch."),
    ("violates PodSecurity", "Use a namespace whose Pod Security level allows the job's own pod."),
    ("exceeded quota", "Raise the namespace's quota, or test fewer nodes at once."),
    ("ErrImage|ImagePull|InvalidImageName", "Correct the template's image, or its imagePullSecrets."),
    (r"Insufficient \S|OutOf\S", "Test the node when its GPUs are free. If they are, look at its device plugin."),
    ("olerated? .*taint", "Tolerate the taint in the template, or leave the node out."),
)


def by_nccls_reason(item: Finding) -> Finding:
    cause = nccl_errors.cause_of(item.message)
    if cause is None:
        return item
    if cause.local and item.check in _OF_THE_NETWORK:
        return replace(item, check="nccl.setup", remedy=cause.remedy)
    if cause.local:
        return replace(item, remedy=cause.remedy)
    return replace(item, remedy=f"{cause.remedy} If that is so: {item.remedy}")


def by_causes_in_the_log(findings: Sequence[Finding]) -> list[Finding]:
    causes = {item.hosts: item for item in findings if item.check in _CAUSES_IN_THE_LOG and not item.waived}
    explained = []
    for item in findings:
        if item.check in _THEIR_SYMPTOMS and item.hosts in causes and not nccl_errors.is_local(item.message):
            explained.append(replace(item, remedy=causes[item.hosts].remedy))
        else:
            explained.append(item)
    return _each_fault_of_the_setup_once(explained)


def _each_fault_of_the_setup_once(findings: Sequence[Finding]) -> list[Finding]:
    """It fails every rail and every collective alike."""
    kept, seen = [], set()
    for item in findings:
        if item.check != "nccl.setup":
            kept.append(item)
        elif (item.hosts, item.remedy) not in seen:
            seen.add((item.hosts, item.remedy))
            kept.append(item)
    return kept


def by_the_setups_cause(item: Finding) -> Finding:
    """The same step fails for many reasons, and its usual remedy fits only one."""
    if item.check.startswith("setup.") or item.check == "host.unreachable":
        for pattern, remedy in _CAUSES_IN_A_SETUP:
            if re.search(pattern, item.message):
                return replace(item, remedy=remedy.format(folder=_FOLDERS.get(item.check, "preflight_work_dir")))
    return item


def with_testing_again(item: Finding) -> Finding:
    """For a host that sat out some tests."""
    if verdict_of(item) and not re.search(r"\b(test|soak)\b", item.remedy, re.IGNORECASE):
        return replace(item, remedy=f"{item.remedy} Then test this host again.")
    return item
