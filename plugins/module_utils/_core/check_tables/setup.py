"""Reaching a host and setting it up."""

from __future__ import annotations

from .check import Check

# fmt: off
CHECKS = {
    "host.unreachable": Check(
        "fail", "unreachable", "Ansible cannot connect, or a step on the host never returns.",
        "Check that the host is up and that you can reach it, with SSH, srun or kubectl exec."),
    "host.lost": Check(
        "fail", "unreachable", "The host stopped answering during the measurements.",
        "Check its power, its console and its management link, then test it again."),
    "host.not_started": Check(
        "fail", "unreachable", "In a direct launch, the host's task never contacted the others.",
        "See the launcher's output for this host. It needs Python, preflight.pyz and the shared report folder."),
    "host.unavailable": Check(
        "fail", "untested", "The scheduler has the node down, drained or cordoned, or `preflight_unavailable` is set.",
        "Repair it and return it to service, or leave it out of the inventory."),
    "host.busy": Check(
        "warn", "untested", "Somebody's job or another preflight run is using the host.",
        "Test it when it is idle, or set preflight_allow_busy=true if this use is harmless."),
    "setup.inspect": Check(
        "fail", "untested", "The host could not be inspected.",
        "Correct the cause, and test again. If the host's Python is older than 3.9, set ansible_python_interpreter."),
    "setup.duplicate": Check(
        "fail", "untested", "The inventory has the same machine under another name too.",
        "Keep one of the names in the inventory, or correct its ansible_host."),
    "setup.profile": Check(
        "fail", "untested", "The profile could not be rendered or written.",
        "Correct the cause, which is usually in preflight_profile, preflight_rails or preflight_env_dir."),
    "setup.venv": Check(
        "fail", "untested", "The venv could not be built, or cannot import torch.",
        "Correct the cause, or set preflight_python to an interpreter that has torch."),
    "setup.python": Check(
        "fail", "untested", "The interpreter does not start, or lacks a torch that fits the GPUs.",
        "Point preflight_python at an interpreter whose torch fits this host, or unset it to have a venv built."),
    "setup.launch": Check(
        "fail", "untested", "The process that runs the tests could not be started on the host.",
        "Correct the cause, and test again."),
    "setup.pod": Check(
        "fail", "untested", "The node's pod did not start, or lacks what RDMA needs.",
        "Correct the cause in the pod's template or its namespace, or wait for the node's GPUs, and test again."),
    "setup.network": Check(
        "fail", "untested", "Hosts cannot reach each other over the management network.",
        "Allow TCP between the hosts, on preflight_ports if it is set, or set preflight_management_interface to a "
        "network that they share."),
    "setup.rails": Check(
        "fail", "untested", "A rail exists on no host, or cannot carry the test's traffic.",
        "Set preflight_rails to NICs that these hosts have and that can carry traffic.", shared=True),
    "setup.all_hosts": Check(
        "fail", "untested", "No comparable host passes a check. The component is the id of that check.",
        "Look for the cause in what the hosts share, such as their image, the launcher or a preflight setting.",
        shared=True),
    "setup.imex": Check(
        "fail", "untested", "The GPUs are in an NVLink domain of several hosts, and this user has no IMEX channel.",
        "Run inside a job that is given a channel. Otherwise start nvidia-imex on the whole rack, and load the driver "
        "with NVreg_CreateImexChannel0=1. To test the NICs only, set NCCL_MNNVL_ENABLE to 0 in preflight_env.",
        shared=True, skippable=True),
    "setup.gpus": Check(
        "fail", "untested", "The launcher lets us use only some of the host's GPUs.",
        "Give the job or the pod all of the node's GPUs, and unset CUDA_VISIBLE_DEVICES and similar variables."),
    "setup.open_files": Check(
        "fail", "untested", "The hard limit on open files is too low for so many ranks.",
        "Raise the hard limit: nofile in /etc/security/limits.conf, LimitNOFILE in slurmd's service, or the "
        "container's own. Then test again."),
    "setup.layout": Check(
        "fail", "untested", "The mesh or the options of `gradsync` do not fit the group's ranks.",
        "Correct preflight_mesh, preflight_gradsync or preflight_ranks_per_host."),
    "setup.rule": Check(
        "fail", "untested", "A rule of `preflight_rules` cannot be applied to the host's facts.",
        "Correct the rule; the host's facts are in report.json."),
}
# fmt: on
