"""NCCL's settings and its log."""

from __future__ import annotations

from .check import Check, Trait, bad, setting, shared, warn

_LOAD_THE_PLUGIN = (
    "Install the plugin, built for the NCCL or RCCL that torch loads, and put its folder in LD_LIBRARY_PATH. "
    "To run without it, set NCCL_NET_PLUGIN to none in preflight_env."
)

# fmt: off
CHECKS = {
    "env.hca": setting("fail", "`NCCL_IB_HCA` matches nothing, or a port on another network."),
    "env.hca_inexact": setting("warn", "`NCCL_IB_HCA` matches more or less than the rails."),
    "env.gid_index": setting("fail", "`NCCL_IB_GID_INDEX` is not a routable RoCE v2 GID on every rail."),
    "env.socket_interface": setting("fail", "NCCL or gloo would use an interface that reaches no other host."),
    "env.stray_interface": setting("warn", "`NCCL_SOCKET_IFNAME` also matches loopback or a container's interface."),
    "env.number": setting("fail", "A variable that NCCL reads as a number holds something else, such as `True`."),
    "env.unknown": setting("warn", "A variable's name is close to one of NCCL's, but is not one."),
    "env.transport": setting("fail", "A variable turns RDMA off under an RDMA profile."),
    "env.ib_timeout": setting("warn", "`NCCL_IB_TIMEOUT` would turn a dead link into a hang."),
    "env.cross_rail": setting("warn", "PXN is off, and the rails have no routes to each other."),
    "env.overridden": setting("warn", "The host's own NCCL setting is wrong, and only the profile hides it."),
    "communicator.not_applied": shared(
        "warn", None, "`preflight_communicator` has no effect on gloo, or on an NCCL older than 2.17.",
        "Use a newer NCCL, or unset preflight_communicator."),
    "communicator.overridden": shared(
        "warn", None, "An `NCCL_*` variable overrides a communicator setting.", "Remove one of the two."),
    "mesh.tensor_parallel": shared(
        "warn", None, "A tensor-parallel group crosses hosts.",
        "Make tp the last axis, and no larger than a host's ranks."),
    "nccl.fallback": bad(
        "On one host NCCL fell back to sockets under an RDMA profile.",
        "See why NCCL finds no NIC, in the workers' logs in this host's work folder.", traits=Trait.COMPARES),
    "nccl.all_sockets": shared(
        "fail", "untested", "On every host NCCL fell back to sockets under an RDMA profile.",
        "Check that the job's environment has libibverbs, the NIC's provider and any network plugin."),
    "nccl.plugin": bad(
        "On one host NCCL did not use the network plugin that the profile asks for.", _LOAD_THE_PLUGIN,
        traits=Trait.COMPARES),
    "nccl.no_plugin": shared(
        "fail", "untested", "On no host did NCCL use the network plugin that the profile asks for.", _LOAD_THE_PLUGIN),
    "nccl.setup": Check(
        "fail", "untested", "Tests fail in the same way on several hosts, because of their set-up and not the network.",
        "Act on NCCL's reason above, and test again.", shared=True),
    "nccl.transport": shared(
        "warn", None, "`RCCL_AINIC_ROCE` is set, but RCCL used its generic IB transport.",
        "Unset NCCL_NET_PLUGIN, and use a torch whose RCCL has the AINIC transport, or else AMD's ANP plugin."),
    "nccl.channels": shared(
        "warn", None, "A rail's tests got fewer channels than we asked for, and may not have filled the NIC.",
        "Look for NCCL_MAX_NCHANNELS, NCCL_MAX_P2P_NCHANNELS or max_ctas. Rails are still compared with each other."),
    "nccl.gpudirect": bad(
        "NCCL used no GPUDirect RDMA on a host, but did on its peers.", "Load the peer-memory module on this host.",
        traits=Trait.COMPARES),
    "nccl.no_gpudirect": shared(
        "warn", None, "No host has GPUDirect RDMA, so traffic goes through the CPU's memory.",
        "Load the peer-memory module, or set NCCL_DMABUF_ENABLE=1 where the drivers support it."),
    "nccl.warning": warn(
        "NCCL logged a harmful warning. The host that logs it is often not the cause.",
        "Read it beside the other findings; by itself it marks no host as bad."),
}
# fmt: on
