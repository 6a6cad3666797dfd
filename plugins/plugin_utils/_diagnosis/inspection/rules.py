"""The user's own rules, as JMESPath over a host's facts."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import replace

from ....module_utils._core.checks import finding
from ....module_utils._core.records import Finding
from .subject import Inspected, each_host


@each_host
def user_rules(host: Inspected) -> Iterator[Finding]:
    for rule in host.settings.rules:
        import jmespath  # only those who write rules need it

        try:
            value = jmespath.search(rule["when"], host.facts)
        except (ValueError, TypeError, ArithmeticError) as error:
            yield finding("setup.rule", host.name, f"Rule '{rule['name']}' cannot be applied: {error}", rule["name"])
            continue
        if not any(value is nothing for nothing in (None, False)) and value not in ("", [], {}):  # 0 is true here
            evidence = "" if value is True else f" Found: {json.dumps(value)[:200]}"
            item = finding(f"rule.{rule['severity']}", host.name, rule["message"] + evidence, rule["name"])
            yield replace(item, remedy=rule.get("remedy", item.remedy))


INSPECTIONS = (user_rules,)
