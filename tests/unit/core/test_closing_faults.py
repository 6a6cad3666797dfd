"""A fault is closed only by the test that found it: by resume, by a recheck, and on an amended sheet."""

import copy
import json
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.checks import CHECKS, finding
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.probes import unchecked
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.report import Report
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.retest import (
    Retest,
    retest_of,
    why_still_open,
)
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.afterwards import recheck
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.afterwards.outcome import outcome_of
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.afterwards.rechecking import Recheck
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.inputs.amending import (
    as_in_the_amended_run,
)
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.inputs.validation import checked_values
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.content import acceptance
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.content.acceptance_tables import leading_tables
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._schedulers import policy
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._schedulers.policy import Mark, Standing
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._schedulers.slurm.states import _MARK

from simulation import Fabric
from simulation.cluster import facts_numbered, simulated_run
from simulation.reference import CURRENT, DGX_H100
from simulation.reference.host import Identity
from simulation.reference.reading import healthy
from unit.diagnosis.verdict.test_bad_is_earned import in_another_subnet
from unit.hosts import as_stored, machines, report_of

DIAG = {"name": "diag", "run": "TOKEN=abcdef123456 diag", "figure": r"(\d+)", "limit": 100}
RULE = {"name": "old kernel", "when": "hostname == 'h2'", "message": "It is old."}


class Marks:
    """A scheduler that keeps its marks as text."""

    name = "Slurm"

    def __init__(self):
        self.texts = {}

    def standings(self):
        marked = {node: Standing(Mark.load(json.loads(text), 1)) for node, text in self.texts.items()}
        return {**{f"h{number}": Standing() for number in range(1, 9)}, **marked}

    def drain(self, node, mark):
        self.texts[node] = json.dumps(mark.to_json())


def why_not_resumed(found, later):
    scheduler = Marks()
    policy.plan_drain(found, scheduler, most_share=1).apply(scheduler)
    assert (list(scheduler.texts), later.hosts["h2"].verdict) == (["h2"], "good")
    plan = policy.plan_resume(later, scheduler)
    assert ("h2" in plan.marks) != ("h2" in plan.left)
    return plan.left.get("h2")


def values_of(**variables):
    return json.loads(json.dumps(checked_values({f"preflight_{name}": value for name, value in variables.items()})))


@cache
def measured(*, is_slow):
    fabric = Fabric()
    fabric.set_nic("h2", "bnxt_re1", 0.9 if is_slow else 1)
    return simulated_run(3, fabric, slow_ratio=0.95, tests="rail")


def under(report, **variables):
    """As if it had run under these settings, and the payloads had run too."""
    values = {**report.run.settings, **values_of(**variables)}
    payloads = [payload["name"] for payload in values.get("payloads", ())]
    hosts = {name: replace(host, tests=[*host.tests, *payloads]) for name, host in report.hosts.items()}
    return replace(report, run=replace(report.run, settings=values), hosts=hosts)


@pytest.mark.parametrize(
    ("then", "now", "why"),
    [
        ({}, {}, None),
        ({}, {"slow_ratio": 0.97, "level": "full", "loss_ratio": 0.001, "silent": True}, None),
        ({}, {"slow_ratio": 0.85}, "has preflight_slow_ratio at 0.85, and the earlier run had 0.95"),
        ({}, {"device_ratio": 0.5}, "has preflight_device_ratio at 0.5, and the earlier run had 0.85"),
        ({"level": "full"}, {}, "has preflight_level at quick, and the earlier run had full"),
        ({}, {"env": {"NCCL_IB_DISABLE": 1}}, "changes preflight_env"),
        ({}, {"profile": "tcp"}, "changes preflight_profile"),
        ({"rules": [RULE], "expect": {"gpus": 8}}, {}, None),
        ({"payloads": [DIAG]}, {"payloads": [{**DIAG, "limit": 120, "unit": "GB/s"}]}, None),
        ({"payloads": [DIAG]}, {}, "did not give it diag"),
        ({"payloads": [DIAG]}, {"payloads": [{**DIAG, "run": "true"}]}, "changes the payload diag"),
        (
            {"payloads": [DIAG]},
            {"payloads": [{**DIAG, "limit": 90}]},
            "has limit of the payload diag at 90, and the earlier run had 100",
        ),
        ({"payloads": [DIAG]}, {"payloads": [{**DIAG, "limit": None}]}, "leaves out limit of the payload diag"),
    ],
)
def test_a_measured_fault_needs_settings_that_are_as_strict(then, now, why):
    found, later = under(measured(is_slow=True), **then), under(measured(is_slow=False), **now)
    assert why_not_resumed(found, later) == (why and f"this run {why}")


def test_a_run_on_other_rails_closes_nothing():
    later = simulated_run(3, slow_ratio=0.95, tests="rail", rails="bnxt_re0,bnxt_re2")
    assert why_not_resumed(measured(is_slow=True), later).startswith("this run did not test its rail bnxt_re1, ")


def inspected(change=lambda facts: None, *, hosts=(1, 2, 3), **variables):
    facts = {f"h{number}": copy.deepcopy(facts_numbered(number)) for number in hosts}
    change(facts["h2"])
    return Report.load(report_of(facts, **variables))


def low_memlock(facts):
    facts["limits"]["memlock_bytes"] = 65536


def without_a_gpu(facts):
    del facts["gpus"][-1]


def old_firmware(facts):
    facts["rdma"][0]["firmware"] = "0.9"


FIRMWARE = {"expect": {"versions": {"nic_firmware": ">=1"}}}


@pytest.mark.parametrize(
    ("fault", "then", "now", "why"),
    [
        (low_memlock, {}, {"skip_checks": "host.memlock"}, "skips the check host.memlock"),
        (
            low_memlock,
            {},
            {"waivers": [{"check": "host.*", "reason": "later"}]},
            "still finds host.memlock, and only waives it",
        ),
        (lambda facts: None, {"rules": [RULE]}, {}, "leaves out the rule 'old kernel'"),
        (
            lambda facts: None,
            {"rules": [RULE]},
            {"rules": [{**RULE, "when": "`false`"}]},
            "changes the rule 'old kernel'",
        ),
        (old_firmware, FIRMWARE, {}, "leaves out nic_firmware of preflight_expect"),
        (without_a_gpu, {}, {"hosts": [2]}, "had no other host of its group to compare it with"),
    ],
)
def test_a_fault_that_is_only_overlooked_stays_open(fault, then, now, why):
    assert why_not_resumed(inspected(fault, **then), inspected(fault, **now)) == f"this run {why}"


def test_a_host_that_is_mended_needs_no_setting_that_its_fault_did_not_depend_on():
    found = inspected(low_memlock, slow_ratio=0.95, env={"A": 1}, **FIRMWARE)
    assert why_not_resumed(found, inspected(hosts=[2], skip_checks="host.shm")) is None


def with_findings(report, *findings):
    return replace(report, hosts={**report.hosts, "h2": replace(report.hosts["h2"], verdict="bad", findings=findings)})


def test_a_fault_in_the_kernel_log_needs_a_run_that_can_read_it():
    def readable(facts):
        facts["not_run"] = []

    def unreadable(facts):
        facts["not_run"] = [{"probe": "kernel_log", "reason": "it needs root", "hung": False}]

    found = with_findings(inspected(readable), finding("kernel.gpu", "h2", "Xid 79."))
    assert why_not_resumed(found, inspected(readable)) is None
    assert why_not_resumed(found, inspected(unreadable)) == "this run could not check the kernel log"


@cache
def reference_facts(number):
    return healthy(DGX_H100, CURRENT, Identity(number)).facts


def reference_run(change=lambda facts: None, *, hosts=(1, 2, 3, 4), changed=(2,), **variables):
    """The hosts have drives and mounts, and their ports are in a second partition."""
    facts = {f"h{number}": copy.deepcopy(reference_facts(number)) for number in hosts}
    for own in facts.values():
        own["pkeys"] = {port: ["0xffff", "0x8002"] for port in own["pkeys"]}
    for number in changed:
        change(facts[f"h{number}"])
    return Report.load(report_of(facts, **variables))


def drive(**values):
    return lambda facts: facts["disks"][3].update(values)


def without_the_last_drive(facts):
    """After a boot the kernel numbers the drives without a gap, whichever has gone."""
    facts["disks"].pop()


def without_the_drive(facts):
    del facts["disks"][3]


def unread_drive(facts):
    facts["disks"][3]["critical_warning"] = None


def one_drive_warns_and_one_is_unread(facts):
    facts["disks"][3]["critical_warning"], facts["disks"][0]["critical_warning"] = 4, None
    facts["not_run"].append({"probe": "disk_warnings", "reason": "nvme0 did not answer", "hung": False})


def mount(path, **values):
    return lambda facts: next(each for each in facts["mounts"] if each["mount_point"] == path).update(values)


def unmounted(path):
    return lambda facts: facts.update(mounts=[each for each in facts["mounts"] if each["mount_point"] != path])


def left_to_the_automounter(facts):
    unmounted("/lustre/fs1")(facts)
    facts["mounts"].append(
        {"mount_point": "/lustre/fs1", "mount_source": "auto", "type": "autofs", "kind": "automounter"}
    )


def outside_the_partition(facts):
    facts["pkeys"]["mlx5_3:1"] = ["0xffff"]


def gpu_tool(probe, reason, *, hung=False):
    def change(facts):
        facts["not_run"].append({"probe": probe, "reason": reason, "hung": hung})
        if probe == "gpu_health":
            facts["gpu_health"] = None

    return change


def unlisted_gpu(facts):
    del facts["gpu_health"][-1]


def gpu_gone_from_the_bus(facts):
    del facts["gpus"][-1], facts["gpu_health"][-1]


STALE = mount("/lustre/fs1", state="broken", error="Stale file handle")
NO_LUSTRE = "did not find /lustre/fs1 mounted and working"
NO_SCRATCH = "did not find /scratch mounted and working"
LOST = gpu_tool("gpu_health", "nvidia-smi failed: GPU is lost")
NO_TOOL, NO_HEALTH = gpu_tool("gpu_health", "nvidia-smi is not installed"), "could not check the GPUs' health"


@pytest.mark.parametrize(
    ("fault", "then", "hosts", "why"),
    [
        (drive(state="dead"), without_the_drive, (1, 2, 3), "did not find its NVMe drive nvme3 working"),
        (drive(state="dead"), without_the_last_drive, (1, 2, 3), "did not find its NVMe drive nvme7 working"),
        (drive(state="dead"), drive(state="resetting"), (1, 2, 3), "did not find its NVMe drive nvme3 working"),
        (one_drive_warns_and_one_is_unread, unread_drive, (1, 2, 3), "could not read the warnings of nvme3"),
        (mount("/scratch", read_only="forced"), unmounted("/scratch"), (1, 2, 3), NO_SCRATCH),
        (STALE, unmounted("/lustre/fs1"), (1, 2), NO_LUSTRE),
        (STALE, left_to_the_automounter, (1, 2), NO_LUSTRE),
        (unmounted("/lustre/fs1"), unmounted("/lustre/fs1"), (1, 2), "did not find /lustre/fs1 mounted"),
        (outside_the_partition, outside_the_partition, (1, 2), "did not find the partition mlx5_3:0x0002"),
        (outside_the_partition, lambda facts: None, (1, 2), "had only 1 other host of its group, and needs 2"),
        (LOST, NO_TOOL, (1, 2, 3), NO_HEALTH),
        (gpu_tool("gpu_health", "no answer in 20 s", hung=True), NO_TOOL, (1, 2, 3), NO_HEALTH),
        (unlisted_gpu, NO_TOOL, (1, 2, 3), NO_HEALTH),
        (LOST, gpu_gone_from_the_bus, (2,), "did not find its GPU 0000:"),
    ],
)
def test_the_part_that_failed_must_be_there_and_be_checked(fault, then, hosts, why):
    mark = policy.mark_for(reference_run(fault), "h2")
    record = mark.to_json()
    on_slurm = _MARK.match(f"{mark.reason} [terms: {' '.join(record['terms'])}] [preflight: inspect]")
    retest = Mark.load({**record, "terms": on_slurm[2].split()}).retest
    later = reference_run(then, hosts=hosts)
    assert (why_still_open(retest, later, "h2") or "closed").startswith(f"this run {why}")
    assert why_still_open(retest, reference_run(hosts=(1, 2, 3)), "h2") is None


def test_a_mount_that_only_busy_peers_have_is_still_missing():
    def busy(facts):
        facts["busy"] = ["Slurm job 1 is running"]
        if facts["hostname"] == reference_facts(2)["hostname"]:
            unmounted("/lustre/fs1")(facts)
            facts["busy"] = []

    later = reference_run(busy, changed=(1, 2, 3, 4))
    assert (
        why_not_resumed(reference_run(unmounted("/lustre/fs1")), later) == "this run did not find /lustre/fs1 mounted"
    )


def test_hosts_that_lack_a_partition_do_not_vouch_for_each_other():
    later = reference_run(outside_the_partition, changed=(2, 3))
    assert "mlx5_3:0x0002" in why_not_resumed(reference_run(outside_the_partition), later)


def test_hosts_in_the_same_wrong_subnet_do_not_vouch_for_each_other():
    def run(hosts, wrong):
        facts = {f"h{number}": copy.deepcopy(facts_numbered(number)) for number in hosts}
        for number in wrong:
            in_another_subnet(facts[f"h{number}"])
        return Report.load(report_of(facts))

    found = run(range(1, 6), wrong=[2])
    assert [item.check for item in found.hosts["h2"].findings if item.severity == "fail"] == ["rdma.subnet"]
    assert "did not find the subnet" in why_not_resumed(found, run(range(1, 5), wrong=[2, 3]))
    assert why_not_resumed(found, run(range(1, 5), wrong=[])) is None


def test_a_group_of_two_needs_no_second_peer():
    found = reference_run(mount("/lustre/fs1", state="absent"), hosts=(1, 2))
    assert why_not_resumed(found, reference_run(hosts=(1, 2))) is None


@pytest.mark.matrix
def test_a_failure_of_amd_smi_needs_a_run_that_has_it(tmp_path):
    hosts = machines(tmp_path, 2, gpus="amd", rails=2)
    without_the_tool = Report.load(report_of(hosts))
    hosts["h2"].program("amd-smi", {"*": "ERROR: Drivers not loaded"})
    retest = retest_of(Report.load(report_of(hosts)), "h2")
    assert retest.faults == (("gpu.driver", "gpus"),)
    assert why_still_open(retest, without_the_tool, "h2") == f"this run could not check {unchecked('amd_smi')}"
    hosts["h2"].program("amd-smi", {"*": '[{"gpu": 0}]'})
    assert why_still_open(retest, Report.load(report_of(hosts)), "h2") is None


def test_unmounting_what_every_host_failed_on_closes_nothing():
    first, later = (
        reference_run(change, changed=(1, 2, 3, 4), **ACCEPT) for change in (STALE, unmounted("/lustre/fs1"))
    )
    assert acceptance.still_open(amending(first, later)) == dict.fromkeys(first.hosts, f"this run {NO_LUSTRE}")


def test_a_mark_without_the_terms_of_its_parts_still_closes():
    retest = Retest.from_words((), ["fault=disk.failed:nvme3", "probes~disks,mounts", "peers>=1"])
    assert why_still_open(retest, reference_run(hosts=(1, 2)), "h2") is None


def test_a_host_that_fails_again_keeps_the_parts_of_both_faults():
    first, second = (retest_of(reference_run(each), "h2") for each in (STALE, mount("/scratch", read_only="forced")))
    assert first.and_also(second).demands["mounts"].names == {"/lustre/fs1", "/scratch"}


def test_the_rule_names_only_checks_and_probes_that_exist():
    assert all(unchecked(probe) != probe for check in CHECKS.values() for probe in check.probes)


def test_a_mark_without_terms_asks_only_for_its_tests():
    scheduler = Marks()
    scheduler.texts = {"h2": '{"reason": "slow", "tests": ["rail"]}', "h3": '{"reason": "slow", "tests": ["gemm"]}'}
    plan = policy.plan_resume(under(measured(is_slow=False), env={"A": 1}), scheduler)
    assert (plan.marks, plan.left["h3"]) == ({"h2": None}, "this run did not give it gemm")


def test_a_host_that_fails_a_looser_recheck_keeps_what_it_was_drained_for():
    scheduler = Marks()
    policy.plan_drain(measured(is_slow=True), scheduler, most_share=1).apply(scheduler)
    outcome_of(inspected(low_memlock), scheduler.standings(), {"h2": Retest()}, most_share=1).apply(scheduler)
    assert scheduler.standings()["h2"].mark.reason.startswith("host.memlock")
    assert "slow_ratio" in policy.plan_resume(under(measured(is_slow=False), slow_ratio=0.85), scheduler).left["h2"]
    assert policy.plan_resume(measured(is_slow=False), scheduler).marks == {"h2": None}


def store(folder, report, *, hours_ago=1, started=None):
    started = started or (datetime.now().astimezone() - timedelta(hours=hours_ago)).isoformat()
    folder.mkdir()
    stored = as_stored(replace(report, run=replace(report.run, id=folder.name, started=started)))
    (folder / "report.json").write_text(json.dumps(stored))
    (folder / "bad_hosts.txt").write_text("".join(f"{n}\n" for n, h in report.hosts.items() if h.verdict != "good"))
    return folder


def inherited_by_a_recheck(folders, *names):
    steps = Recheck(recheck.Records(folders), None, ["h1", "h2", "h3"])
    steps.choose(names)
    return {host["name"]: json.loads(host["inherited"]) for host in steps.take_hosts(0, 60, folders[0].parent)[0]}


def test_a_recheck_is_as_strict_as_each_run_that_found_one_of_its_hosts(tmp_path):
    by_a_rail = under(measured(is_slow=True), keep=3, cabling="/gone.csv")
    other = under(simulated_run(3, tests="gemm"), payloads=[DIAG], device_ratio=0.9, tests="gemm,diag")
    failed = replace(other.hosts["h3"], verdict="bad", findings=[finding("payload.host", "h3", "It failed.", "diag")])
    by_a_payload = replace(other, hosts={**other.hosts, "h3": failed})
    folders = [store(tmp_path / "new", by_a_payload), store(tmp_path / "old", by_a_rail, hours_ago=2)]
    inherited = inherited_by_a_recheck(folders, "h2", "h3")
    expected = {"slow_ratio": 0.95, "device_ratio": 0.9, "tests": ["rail", "diag", "gemm"], "group": "g"}
    expected["payloads"] = other.run.settings["payloads"]
    assert inherited == {"h1": expected, "h2": expected, "h3": expected}


def test_a_recheck_of_a_cable_holds_it_against_the_plan_again(tmp_path):
    found = with_findings(inspected(cabling="/plan.csv"), finding("cabling.wrong", "h2", "Wrong.", "bnxt_re0"))
    good = {name: replace(host, tests=["gemm"]) for name, host in found.hosts.items() if name != "h2"}
    folder = store(tmp_path / "run", replace(found, hosts={**found.hosts, **good}))
    assert inherited_by_a_recheck([folder], "h2")["h2"]["cabling"] == "/plan.csv"


def test_a_recheck_reads_only_the_runs_that_it_needs_and_names_a_damaged_one(tmp_path, monkeypatch):
    folders = [store(tmp_path / "edited", measured(is_slow=False), started="yesterday")]
    folders += [store(tmp_path / f"run{n}", measured(is_slow=n == 4), hours_ago=n) for n in range(1, 8)]
    read, load = [], recheck.load_report
    monkeypatch.setattr(recheck, "load_report", lambda path: read.append(path.name) or load(path))
    steps = Recheck(recheck.Records(folders), None, ["h1", "h2", "h3"])
    steps.choose(["h2"])
    assert (steps.notes, read) == (["Testing h2 beside h1 and h3."], ["edited", "run1", "run4"])
    assert 'run.started is "yesterday"' in steps.records.unreadable[0]


@pytest.mark.parametrize(
    ("inherited", "given", "asked_for"),
    [
        ({"payloads": [{"name": "diag", "run": "diag --token ***"}]}, {"payloads": [DIAG]}, "preflight_payloads"),
        ({"env": {"A": "1", "HF_TOKEN": "***"}}, {"env": {"HF_TOKEN": "x"}}, "HF_TOKEN of preflight_env"),
        ({"index_url": "https://***@pypi.example"}, {"index_url": "https://x"}, "preflight_index_url"),
        ({"payloads": [{"name": "diag", "run": "x", "push": ["/gone"]}]}, {"payloads": [DIAG]}, "preflight_payloads"),
    ],
)
def test_what_cannot_be_inherited_is_asked_for(inherited, given, asked_for):
    with pytest.raises(PreflightError, match=f"Give {asked_for} again"):
        checked_values({}, inherited=inherited)
    values = checked_values({f"preflight_{name}": value for name, value in given.items()}, inherited=inherited)
    assert values.get("env") == ({"A": "1", "HF_TOKEN": "x"} if "env" in given else None)


ACCEPT = {"accept": True, "level": "inspect", "soak": 0}


def amending(earlier, later):
    return replace(later, run=replace(later.run, earlier_sheet=json.loads(json.dumps(acceptance.sheet_of(earlier)))))


def states_of(report):
    return [str(row[-1]) for row in leading_tables(acceptance.sheet_of(report))[-1].rows]


def test_a_sheet_keeps_a_fault_open_until_a_run_closes_it():
    first = inspected(low_memlock, **ACCEPT)
    waived = amending(first, inspected(low_memlock, waivers=[{"check": "host.memlock", "reason": "x"}], **ACCEPT))
    assert acceptance.headline(acceptance.sheet_of(waived)) == "Not accepted: 1 host not good (h2)."
    assert (list(acceptance.still_open(waived)), states_of(waived)) == (["h2"], ["open"])
    mended = amending(waived, inspected(hosts=(1, 2), **ACCEPT))
    assert (acceptance.objections(acceptance.sheet_of(mended)), states_of(mended)) == ([], ["passed since"])


def test_skipping_a_check_that_every_host_failed_closes_nothing():
    facts = {f"h{number}": copy.deepcopy(facts_numbered(number)) for number in (1, 2)}
    for own in facts.values():
        low_memlock(own)
    first, later = (Report.load(report_of(facts, skip_checks=skip, **ACCEPT)) for skip in ("", "host.memlock"))
    assert acceptance.still_open(amending(first, later)) == dict.fromkeys(
        facts, "this run skips the check host.memlock"
    )


def test_an_amendment_may_hold_its_hosts_to_a_stricter_figure():
    first = inspected(low_memlock, expect={"rail_gbps": 50}, **ACCEPT)
    sheet = acceptance.sheet_of(amending(first, inspected(hosts=(1, 2), expect={"rail_gbps": 100}, **ACCEPT)))
    assert (acceptance.objections(sheet), [item["status"] for item in sheet["criteria"]]) == ([], ["met", "met"])


def amended_values(folder, host, *, is_direct=False, **variables):
    checked = {host: {"settings": values_of(accept=True, amend=str(folder), **variables), "is_direct": is_direct}}
    return as_in_the_amended_run(checked)[0][host]["settings"]


@pytest.mark.parametrize("host", ["h2", "a new one"])
def test_an_amendment_inherits_the_contract_and_refuses_less(tmp_path, host):
    contract = {"env": {"A": "1"}, "rules": [{**RULE, "when": "`false`"}], "expect": {"gpus": 8}, "slow_ratio": 0.95}
    folder = store(tmp_path / "first", inspected(low_memlock, accept=True, level="full", soak="2h", keep=3, **contract))
    values = amended_values(folder, host)
    assert {**values, **values_of(soak="2h", **contract)} == values
    assert "keep" not in values
    for less in ({"soak": "1h"}, {"slow_ratio": 0.9}, {"rules": []}, {"tests": "gemm"}, {"is_direct": True}):
        with pytest.raises(PreflightError, match=f"{host} must be tested at least as strictly as before, but this run"):
            amended_values(folder, host, **less)


def test_a_second_amendment_gives_each_group_its_own_payloads(tmp_path):
    def with_payload(report, name, group):
        host = report.hosts[name]
        own = {**host.record.settings, "payloads": [{"name": group, "run": "true"}]}
        return replace(host, group=group, record=replace(host.record, settings=own))

    first = inspected(low_memlock, **ACCEPT)
    first = replace(first, hosts={"h1": with_payload(first, "h1", "a"), "h2": with_payload(first, "h2", "b")})
    second = amending(first, inspected(hosts=[2], payloads=[{"name": "b", "run": "true"}], group="b", **ACCEPT))
    folder = store(tmp_path / "second", second)
    assert [amended_values(folder, host)["payloads"][0]["name"] for host in ("h1", "h2")] == ["a", "b"]


def test_a_sheet_says_which_tests_the_settings_left_out():
    sheet = acceptance.sheet_of(simulated_run(2, accept=True, tests="gemm", soak=0))
    criteria, __, not_tested, __ = leading_tables(sheet)
    assert acceptance.headline(sheet).startswith("Only partly accepted: no fault is open on 2 hosts. Not run: memory")
    assert [str(row[2]) for row in criteria.rows if row[0] == "Tests"] == ["not run"]
    assert any(what.endswith("mesh, gradsync, soak") and where == "all" for what, where in not_tested.rows)


def test_a_whole_acceptance_has_no_reservation():
    report = simulated_run(
        4, accept=True, soak="2m", perftest=True, expect={"allreduce_gb_per_s": {2: 100, "all": 100}}
    )
    assert acceptance.headline(acceptance.sheet_of(report)) == "Accepted: 4 hosts, all good."


def test_hosts_that_lack_memory_alike_do_not_vouch_for_each_other():
    def with_two_short_of(count):
        hosts = {f"h{number}": facts_numbered(number) for number in range(1, count + 1)}
        for name, facts in hosts.items():
            facts["capacity"] = {"memory_bytes": (1984 if name in ("h1", "h2") else 2048) * 2**30}
        return Report.load(report_of(hosts))

    first, later = with_two_short_of(12), with_two_short_of(4)
    assert (first.hosts["h1"].verdict, later.hosts["h1"].verdict) == ("bad", "good")
    assert "still finds host.smaller" in why_still_open(retest_of(first, "h1"), later, "h1")
