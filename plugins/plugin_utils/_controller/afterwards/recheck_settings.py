"""The settings of a recheck. Its hosts may have failed in different runs, and it must be as strict as each of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ....module_utils._core.inheritance import strictest, without_the_needless
from ....module_utils._core.records import Json
from ....module_utils._core.retest import Retest
from ....module_utils._core.settings import FIELDS, PER_GROUP, PER_HOST, run_settings
from ....module_utils._core.suite import SPECS
from .recheck import Seen

_PER_RUN = [name for name in FIELDS if name not in (*PER_HOST, *PER_GROUP)]
_OWN_OF_A_PAYLOAD = ("run", "push")  # in these the hosts of a group may differ


def inherited_settings(
    by_group: Mapping[str, tuple[list[Seen], list[Seen]]], retests: Mapping[str, Retest]
) -> dict[str, Json]:
    """By host. `by_group` has the targets and their partners, and `retests` what each target must pass."""
    targets = [seen for own, __ in by_group.values() for seen in own]
    shared = strictest([without_the_needless(seen.settings, [retests[seen.name]]) for seen in targets], _PER_RUN)
    if shared.get("level") == "inspect" and any(retest.tests for retest in retests.values()):
        del shared["level"]
    inherited = {}
    for own, partners in by_group.values():
        of_the_group = _of_a_group(shared, own, [test for seen in own for test in retests[seen.name].tests])
        for seen in (*own, *partners):
            of_the_host = {name: value for name, value in seen.settings.items() if name in PER_HOST}
            inherited[seen.name] = settings = {**shared, **of_the_group, **of_the_host, "group": seen.group}
            if not all(target.was_reached for target in own):
                del settings["group"]  # it is a guess, so the hardware decides
            if "payloads" in settings and any(seen.run == target.run for target in own):
                settings["payloads"] = _with_own_commands(settings["payloads"], seen)
    return inherited


def _of_a_group(shared: Json, targets: Sequence[Seen], needed: Sequence[str]) -> Json:
    settings = strictest([seen.settings for seen in targets], PER_GROUP)
    payloads: dict[str, Json] = {}
    for seen in targets:
        for payload in seen.settings.get("payloads", ()):
            payloads.setdefault(payload["name"], payload)
    if payloads:
        settings["payloads"] = list(payloads.values())
    chosen = run_settings({**shared, **settings}).chosen_tests
    lacking = [test for test in needed if test not in chosen and (test in SPECS or test in payloads)]
    if lacking:
        # A test that is named must run, and a host may be without perftest.
        named = [test for test in chosen if test in needed or test in payloads or not SPECS[test].by_perftest]
        settings["tests"] = list(dict.fromkeys((*named, *lacking)))
    return settings


def _with_own_commands(payloads: Sequence[Json], seen: Seen) -> list[Json]:
    own = {payload["name"]: payload for payload in seen.settings.get("payloads", ())}
    result = []
    for payload in payloads:
        command = {key: value for key, value in own.get(payload["name"], {}).items() if key in _OWN_OF_A_PAYLOAD}
        result.append({**payload, **command})
    return result
