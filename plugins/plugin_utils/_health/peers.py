"""What a baseline lends to a node: its settings, and hosts to be compared with."""

from __future__ import annotations

from datetime import date
from typing import cast

from ...module_utils._core.facts import Facts
from ...module_utils._core.records import Json

# Those that bear on an inspection.
LENT_SETTINGS = (
    *("rails", "expect", "management_interface", "launcher", "probe_timeout_s"),
    *("skip_checks", "waivers", "rules", "group"),
)


def lent_settings(excerpt: Json) -> Json:
    """A node that the run did not have gets those of its peers, if they are all of one group."""
    models = [excerpt["own"]] if excerpt["own"] else excerpt["peers"]
    is_of_one_group = len({host["group"] for host in models}) == 1
    stored = {**excerpt["settings"], **(models[0]["settings"] if is_of_one_group else {})}
    lent = {name: stored[name] for name in LENT_SETTINGS if stored.get(name) is not None}
    today = date.today().isoformat()
    if "waivers" in lent:
        lent["waivers"] = [{**waiver, "expired": waiver.get("expires", today) < today} for waiver in lent["waivers"]]
    return lent


def lent_peers(excerpt: Json, facts: Facts) -> list[Json]:
    """Its earlier self is one, if that was good. A node that the run did not have needs hosts built like it."""
    own = excerpt["own"]
    if own:
        return [*excerpt["peers"], own] if own["verdict"] == "good" else list(excerpt["peers"])
    alike = [peer for peer in excerpt["peers"] if _build_of(peer["facts"]) == _build_of(facts)]
    return [peer for peer in alike if peer["group"] == alike[0]["group"]]


def _build_of(facts: Facts) -> tuple[str | None, set[str | None]]:
    return facts["system"].get("product"), {gpu["device_id"] for gpu in facts["gpus"]}


def facts_of_a_peer(peer: Json) -> Facts:
    """Without what would make it the same machine, and without torch's versions, which `health` does not read."""
    facts = peer["facts"]
    versions = {name: version for name, version in facts["versions"].items() if not name.startswith("torch_")}
    return cast(Facts, {**facts, "system": {**facts["system"], "instance": None}, "versions": versions})
