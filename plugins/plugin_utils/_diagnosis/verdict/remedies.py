"""Where NCCL says why a trial failed, the remedy follows from that, and not from the part that was on trial."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ....module_utils._core import nccl_errors
from ....module_utils._core.checks import CHECKS
from ....module_utils._core.records import Finding

# A host that runs another network than its peers, or no GPUDirect, fails its trials whatever its cables are like.
_CAUSES_IN_THE_LOG = ("nccl.plugin", "nccl.fallback", "nccl.gpudirect")
_THEIR_SYMPTOMS = ("rail.dead", "rail.slow", "rail.mtu", "nccl.failed", "collective.host")


def by_nccls_reason(item: Finding) -> Finding:
    cause = nccl_errors.cause_of(item.message)
    if cause is None:
        return item
    if cause.local:
        return replace(item, remedy=cause.remedy)
    return replace(item, remedy=f"{cause.remedy} If that is so: {item.remedy}")


def by_causes_in_the_log(findings: Sequence[Finding]) -> list[Finding]:
    causes = {item.hosts: item for item in findings if item.check in _CAUSES_IN_THE_LOG and not item.waived}
    explained = []
    for item in findings:
        has_own_reason = nccl_errors.is_local(item.message)
        if item.check in _THEIR_SYMPTOMS and item.hosts in causes and not has_own_reason:
            explained.append(replace(item, remedy=CHECKS[causes[item.hosts].check].remedy))
        else:
            explained.append(item)
    return explained
