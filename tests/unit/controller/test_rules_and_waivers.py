"""The user's rules and waivers."""

import gzip
import json
from pathlib import Path

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.inputs.policy import read_rules

from simulation.cluster import facts_numbered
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


def rule(when):
    return [{"name": "a", "when": when, "message": "m"}]


@pytest.mark.parametrize(
    ("when", "words"),
    [
        ("versions.kernal == '5'", "'kernal' is not a field of versions. Did you mean 'kernel'"),
        ("rdma[?rate_gpbs < `400`]", "Did you mean 'rate_gbps'"),
        ("rdma[?state == 'ACTIVE'].pcie.widht", "Did you mean 'width'"),
        ("system.cpus > `1` && system.cpu < `8`", "Did you mean 'cpus'"),
        ("libraries.rdma_cor < `50`", "Did you mean 'rdma_core'"),
        ("length(gpu) < `8`", "Did you mean 'gpus'"),
        ("sort_by(rdma, &rate)[0]", "'rate' is not a field"),
        ("rdma | [0].rate", "'rate' is not a field"),
        ("rdma.rate_gbps", r"rdma is a list, so write rdma\[\]\.rate_gbps"),
        ("versions[0]", "versions is not a list"),
        ("rdma[?rate_gbps == '200']", "rate_gbps is a number, and is compared with text"),
        ("system.cpus < '64'", "cpus is a number, and is compared with text"),
        ("length(gpus) != '8'", "is a number, and is compared with text"),
        ("versions.kernel < `5`", "kernel is text, and is compared with a number"),
        ("interfaces[?up == 'false']", "up is true or false, and is compared with text"),
        ('versions.machine != "x86_64"', "write 'x86_64', in single quotes"),
        ("versions.machine != x86_64", "write 'x86_64', in single quotes"),
        ("gpus[::0]", "step of 0"),
        ("lenght(gpus) < `8`", "Did you mean 'length'"),
    ],
)
def test_a_rule_that_could_never_work_is_refused_with_the_cause(when, words):
    with pytest.raises(PreflightError, match=words):
        report_of({}, rules=rule(when))


@pytest.mark.parametrize(
    ("when", "fires_on"),
    [
        ("versions.machine == 'vax'", ""),
        ("rdma[?rate_gbps == `200` && state == 'ACTIVE'] | [0].pcie.width", "h2"),
        ("min_by(rdma[?vendor == 'broadcom'], &rate_gbps).rate_gbps < `400`", "h2"),
        ("rdma[].{name: device, rate: rate_gbps} | [?rate == `200`].name", "h2"),
        ("rdma[].gids[].type | [?@ == 'other']", ""),
        ("rdma[?counters.link_downed > `0`]", ""),
        ("limits.memlock_bytes != 'unlimited' && limits.memlock_bytes < `1`", ""),
        ('system.free_bytes."/tmp" < `0`', ""),
        ("nccl_settings[].env.NCCL_NO_SUCH", ""),
        ("rdma[*].counters.* | [] | [?@ > `0`]", ""),
        ("libraries.broadcom_provider != `null`", ""),
        ("to_number(versions.python) == `1`", ""),
        ("!(management.address || hostname)", ""),
    ],
)
def test_a_sound_rule_is_taken(hosts, when, fires_on):
    assert " ".join(not_good(report_of(hosts, rules=rule(when), skip_checks="rdma.rate"))) == fires_on


def paths_in(value, path):
    yield path
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from paths_in(inner, f'{path}."{key}"')
    elif isinstance(value, list):
        for inner in value:
            yield from paths_in(inner, f"{path}[0]")


def test_a_rule_may_name_every_fact_of_this_release_and_of_the_first(tmp_path):
    stored = json.loads(gzip.decompress((Path(__file__).parents[1] / "schema-1.json.gz").read_bytes()))
    every = [host["facts"] for host in stored["hosts"].values() if host["facts"]]
    every += facts_by_name(machines(tmp_path, 1, gpus="amd")).values()
    paths = {path for facts in every for path in paths_in(facts, "@")}
    assert len(read_rules([each for path in paths for each in rule(path)])) == len(paths) > 100


def test_a_file_that_grows_through_aliases_is_refused(tmp_path):
    levels = [f"- &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]" for n in range(1, 7)]
    (tmp_path / "rules.yml").write_text("\n".join(["- &l0 [text]", *levels]))
    with pytest.raises(PreflightError, match="aliases"):
        report_of({}, rules=str(tmp_path / "rules.yml"))


def test_a_file_may_use_aliases(hosts, tmp_path):
    (tmp_path / "waivers.yml").write_text("- {check: rdma.mtu, reason: &why due}\n- {check: rdma.rate, reason: *why}")
    assert not_good(report_of(hosts, waivers=str(tmp_path / "waivers.yml"))) == {}


@pytest.mark.parametrize(
    ("pattern", "waived"),
    [
        ("gpu[01-16]", "gpu01 gpu09 gpu16"),
        ("gpu[1-16]", "gpu1 gpu6 gpu16"),
        ("gpu[01,16-17]", "gpu01 gpu16 gpu17"),
        ("gpu[01-09], gpu17", "gpu01 gpu09 gpu17"),
        ("r[09-10]n[1-2]*", "r10n2.site"),
        ("gpu[0-6]", "gpu0 gpu1 gpu6"),
        ("gpu[16]", "gpu1 gpu6"),
        ("gpu0[1-9]*", "gpu01 gpu09"),
        ("gpu[100-99999999999999]", "gpu116"),
    ],
)
def test_a_waiver_takes_slurms_ranges_and_shell_wildcards(pattern, waived):
    names = ["gpu0", "gpu1", "gpu6", "gpu01", "gpu09", "gpu16", "gpu17", "gpu116", "r10n2.site", "r11n2"]
    hosts = {name: facts_numbered(number) for number, name in enumerate(names, 1)}
    waivers = [{"check": "rule.fail", "reason": "r", "host": pattern}]
    report = report_of(hosts, rules=rule("hostname"), waivers=waivers)
    assert report["hosts"].keys() - not_good(report).keys() == set(waived.split())
    assert (None, "waiver.unused", "rule.fail") not in findings_of(report)


def test_a_waiver_for_no_host_warns(hosts):
    waivers = [{"check": "rdma.rate", "reason": "r"}, {"check": "rdma.mtu", "reason": "r", "host": "h[10-12]"}]
    report = report_of(hosts, waivers=waivers)
    assert (report["passed"], findings_of(report)) == (True, {(None, "waiver.unused", "rdma.mtu")})


@pytest.mark.parametrize(
    ("model", "wanted", "matches"),
    [
        ("MI300X", "AMD Instinct MI300X", True),
        ("AMD Instinct MI300X OAM", "amd mi300x", True),
        ("NVIDIA A100-SXM4-80GB", "NVIDIA A100 80GB", True),
        ("NVIDIA H100 80GB HBM3", "H1", True),
        ("MI300X", "AMD Instinct", True),
        ("MI325X", "AMD Instinct MI300X", False),
        ("NVIDIA H100 80GB HBM3", "AMD Instinct", False),
        ("NVIDIA A100-SXM4-40GB", "NVIDIA A100 80GB", False),
    ],
)
def test_a_gpu_model_may_be_given_as_it_is_sold(model, wanted, matches):
    facts = facts_numbered(1)
    for gpu in facts["gpus"]:
        gpu.update(model=model, vendor="nvidia" if "NVIDIA" in model else "amd")
    found = findings_of(report_of({"h1": facts}, expect={"gpu_model": wanted}))
    assert found == (set() if matches else {(None, "setup.all_hosts", "expect.gpu_model")})
