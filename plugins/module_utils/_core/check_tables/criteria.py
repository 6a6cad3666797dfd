"""What the user declares: expected hardware, the cabling plan and rules."""

from __future__ import annotations

from .check import Check, Trait, bad, shared, warn

_CORRECT_IT = "Correct preflight_expect, or give these hosts their own in group_vars. If it is right, check "
_OF_ALL_GPUS = f"{_CORRECT_IT}the hosts' image and firmware."
_OF_ALL_RAILS = f"{_CORRECT_IT}the switches and the NICs' driver."

# fmt: off
CHECKS = {
    "expect.gpus": Check(
        "fail", "bad", "The number of GPUs is not `preflight_expect.gpus`, or is below the group's.",
        "Look for the GPU in lspci and the kernel log. Power-cycle the host; reseat the GPU if it is still missing.",
        skippable=True, on_all_hosts=_OF_ALL_GPUS, traits=Trait.COMPARES),
    "expect.gpu_model": Check(
        "fail", "bad", "A GPU's model lacks a word of `preflight_expect.gpu_model`.",
        "Move the host to the right inventory group, or correct preflight_expect.",
        skippable=True, on_all_hosts=_OF_ALL_GPUS, traits=Trait.NEEDS_NO_PEER),
    "expect.rails": Check(
        "fail", "bad", "The number of working rails is below `preflight_expect.rails`.",
        "Look for the NIC in lspci and the kernel log, and check its driver and cable.",
        skippable=True, on_all_hosts=_OF_ALL_RAILS, traits=Trait.NEEDS_NO_PEER),
    "expect.rail_gbps": Check(
        "fail", "bad", "A port's rate is below `preflight_expect.rail_gbps`.",
        "Check the cable, the transceiver and the speed set on the switch port.",
        skippable=True, on_all_hosts=_OF_ALL_RAILS, traits=Trait.NEEDS_NO_PEER),
    "expect.figure": bad(
        "A GPU misses `preflight_expect.gemm_tflops` or `memory_gb_per_s` in three tests.",
        "Check its clocks, power limit and cooling, then test this host again.", traits=Trait.COMPARES),
    "expect.max_temp_c": bad(
        "In the soak, a GPU was hotter than `preflight_expect.max_temp_c`.",
        "Check the fans or the coolant, the air flow and the heat sink, then soak this host again.",
        traits=Trait.COMPARES),
    "expect.versions": bad(
        "A version does not match `preflight_expect.versions`.", "Install the required version, then test again.",
        traits=Trait.COMPARES | Trait.NEEDS_NO_PEER),
    "expect.group": shared(
        "fail", "suspect", "A set of hosts misses an acceptance criterion together, or every host does.",
        "Check what these hosts share: the fabric, NCCL's settings, the image, power and cooling, or the criterion."),
    "expect.not_measured": shared(
        "fail", None, "In an acceptance, a criterion was not measured.",
        "Correct the cause and test again, or remove the criterion."),
    "cabling.wrong": bad(
        "A NIC is on another switch port than in `preflight_cabling`.", "Move the cable, or correct the plan.",
        traits=Trait.NEEDS_NO_PEER),
    "cabling.leaf": warn(
        "A NIC is on another leaf than its peers' NICs of that rail.", "Check its cable against the plan."),
    "rule.fail": bad("A rule of `preflight_rules` applies; the component is its name.", "See the rule.",
        traits=Trait.NEEDS_NO_PEER),
    "rule.warn": warn("A rule with the severity `warn` applies.", "See the rule."),
    "rule.info": Check("info", None, "A rule with the severity `info` applies.", "See the rule.", skippable=True),
    "waiver.unused": shared(
        "warn", None, "A waiver's `host` matches no host of the run.", "Correct the waiver, or remove it."),
}
# fmt: on
