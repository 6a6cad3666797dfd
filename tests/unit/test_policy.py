"""The user's rules and waivers."""

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError

from unit.hosts import facts_by_name, findings_of, machines, not_good, report_of, said


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    made = machines(tmp_path_factory.mktemp("hosts"), 3)
    made["h2"].write(made["h2"].port("bnxt_re1"), rate="200 Gb/sec")
    return facts_by_name(made)


@pytest.mark.parametrize(("severity", "verdict"), [("fail", "bad"), ("warn", "good")])
def test_a_rule_applies_where_its_expression_finds_something(hosts, tmp_path, severity, verdict):
    (tmp_path / "rules.yml").write_text(
        f"- name: 200G\n  when: rdma[?rate_gbps == `200`].device\n  message: An old port.\n  severity: {severity}\n"
    )
    report = report_of(hosts, rules=str(tmp_path / "rules.yml"), skip_checks="rdma.rate")
    assert findings_of(report) == {("h2", f"rule.{severity}", "200G")}
    assert (report["hosts"]["h2"]["verdict"], said(report)) == (verdict, 'An old port. Found: ["bnxt_re1"]')


@pytest.mark.parametrize(
    ("scope", "holds"),
    [
        ({}, True),
        ({"host": "h2", "component": "bnxt_re*", "expires": "2999-01-01"}, True),
        ({"host": "h1"}, False),
        ({"component": "bnxt_re2"}, False),
        ({"expires": "2020-01-01"}, False),
    ],
)
def test_a_waiver_holds_only_within_its_scope_and_stays_in_the_report(hosts, scope, holds):
    report = report_of(hosts, waivers=[{"check": "rdma.rate", "reason": "cable on order", **scope}])
    assert not_good(report) == ({} if holds else {"h2": "bad"})
    assert ("cable on order" in (report["hosts"]["h2"]["findings"][0]["waived"] or "")) == holds


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"rules": [{"name": "a", "when": "rmda[0]", "message": "m"}]}, "Did you mean 'rdma'"),
        ({"rules": [{"name": "a", "when": "rdma[", "message": "m"}]}, "not JMESPath"),
        ({"rules": [{"name": "a", "message": "m"}]}, "rule 1: it has no 'when'"),
        ({"waivers": [{"check": "rdma.rate"}]}, "it has no 'reason'"),
        ({"waivers": [{"check": "rdma.rat", "reason": "r"}]}, "Did you mean 'rdma.rate'"),
        ({"waivers": [{"check": "rdma.rate", "reason": "r", "expires": "31/01/2027"}]}, "expected a date"),
        ({"waivers": "/no/such.yml"}, "cannot read /no/such.yml"),
    ],
)
def test_a_mistake_is_refused_by_name(variables, words):
    with pytest.raises(PreflightError, match=words):
        report_of({}, **variables)


def test_an_empty_file_of_rules_is_refused(hosts, tmp_path):
    (tmp_path / "rules.yml").touch()
    with pytest.raises(PreflightError, match=r"rules\.yml is empty"):
        report_of(hosts, rules=str(tmp_path / "rules.yml"))
