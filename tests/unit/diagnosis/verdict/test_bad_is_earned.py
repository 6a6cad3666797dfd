"""For every check that can make a host bad: what all hosts lack alike condemns none of them."""

import copy
from dataclasses import dataclass, field, replace
from unittest.mock import Mock

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.check_tables.check import Trait
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.checks import CHECKS
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import HostRecord, Measurement, Startup
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.report import Report, Run
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.verdict import alike
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.verdict.startup import startup_findings
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.content.document import build_report
from hypothesis import given, settings
from hypothesis import strategies as st

from simulation import Fabric
from simulation.cluster import facts_numbered, records, simulated_report
from unit.hosts import as_stored, findings_of, not_good, report_of, said

GPU, NIC = "0000:34:00.0", "bnxt_re2"
OLD_KERNEL = {"name": "old", "when": "versions.kernel == '4.4'", "severity": "fail", "message": "It is old."}
UNKILLABLE = {"pid": 7, "program": "train", "waits_in": None, "killed": True}
DECLARED = {
    "expect": {"gpus": 8, "gpu_model": "MI300X", "rails": 8, "rail_gbps": 400, "versions": {"rocm": "7.2"}},
    "rules": [OLD_KERNEL],
}


def healthy(number):
    facts = facts_numbered(number)
    facts["acs"] = []
    facts["versions"]["rocm"] = "7.2.0"
    facts["verbs"] = [port["device"] for port in facts["rdma"]]
    for item in facts["rdma"]:
        facts["pkeys"][f"{item['device']}:1"] = ["0x8011"]
    for gpu in facts["gpu_health"]:
        gpu["peers_reached"] = 7
    facts["capacity"] = {"memory_bytes": 2**41, "cores": 96}
    facts["mounts"] = [
        {"mount_point": "/", "mount_source": "/dev/sda1", "type": "ext4", "kind": "disk", "state": "answers"},
        {"mount_point": "/data", "mount_source": "filer:/data", "type": "nfs", "kind": "network", "state": "answers"},
    ]
    return facts


def port(facts):
    return next(item for item in facts["rdma"] if item["device"] == NIC)


def of_the_port(**changes):
    return lambda facts: port(facts).update(changes)


def of_the_gpu(**changes):
    return lambda facts: facts["gpus"][2].update(changes)


def of_its_health(**changes):
    return lambda facts: facts["gpu_health"][2].update(changes)


def logs(source, device):
    incident = {"device": device, "source": source, "kind": "fault", "events": ["an error"], "lines": 1, "age_s": 9}
    return lambda facts: facts.update(kernel_log=[{**incident, "excerpt": "an error"}])


def without_a_gpu(facts, place=2):
    del facts["gpus"][place], facts["gpu_health"][place]


def without_a_nic(facts):
    facts["rdma"].remove(port(facts))


def of_another_model(facts):
    for gpu in facts["gpus"]:
        gpu["model"] = "MI325X"


def with_a_small_mtu(facts):
    next(item for item in facts["interfaces"] if item["name"] == "enp2")["mtu"] = 1500


def in_another_subnet(facts):
    for entry in port(facts)["gids"]:
        entry["gid"] = entry["gid"].replace("ffff:0a02", "ffff:0b02")


# What one host can have, by the check that it fails then. The switch, the image or a setting can give it to all.
LACKS = {
    "expect.gpus": without_a_gpu,
    "expect.gpu_model": of_another_model,
    "expect.rails": without_a_nic,
    "expect.rail_gbps": of_the_port(rate_gbps=200),
    "expect.versions": lambda facts: facts["versions"].update(rocm="6.4.0"),
    "rule.fail": lambda facts: facts["versions"].update(kernel="4.4"),
    "rail.missing": without_a_nic,
    "rail.down": of_the_port(state="DOWN"),
    "rdma.rate": of_the_port(rate_gbps=200),
    "rdma.pcie": of_the_port(pcie={"at": "0000:33:00.0", "speed_gts": 32.0, "width": 8}),
    "rdma.mtu": with_a_small_mtu,
    "rdma.gid": of_the_port(gids=[]),
    "rdma.subnet": in_another_subnet,
    "rdma.verbs": lambda facts: facts.update(verbs=[]),
    "gpu.driver": of_the_gpu(driver=None),
    "gpu.pcie": of_the_gpu(pcie_width=8),
    "gpu.links": of_its_health(links=6),
    "gpu.fabric": of_its_health(fabric="Not Started"),
    "host.memlock": lambda facts: facts["limits"].update(memlock_bytes=65536),
    "host.peer_memory": lambda facts: facts["system"].update(peer_memory=False),
    "host.acs": lambda facts: facts.update(acs=[port(facts)["pci_path"][-2]]),
    "rdma.pkey": lambda facts: facts["pkeys"].update({f"{NIC}:1": ["0x7fff"]}),
    "gpu.peer_access": of_its_health(peers_reached=0),
    "gpu.held": lambda facts: facts["held_gpus"].append({"pci": GPU, "pid": 7, "program": "train", "why": "gone"}),
    "process.unkillable": lambda facts: facts.update(stuck_processes=[UNKILLABLE]),
    "mount.dead": lambda facts: facts["mounts"][1].update(state="hung"),
    "mount.missing": lambda facts: facts["mounts"][1].update(state="absent"),
    "disk.read_only": lambda facts: facts["mounts"][0].update(read_only="against fstab"),
    "memory.missing": lambda facts: facts["capacity"].update(memory_bytes=2**40),
    "cpu.missing": lambda facts: facts["capacity"].update(cores=48),
}
HARD_EVIDENCE = {
    "gpu.lost": of_its_health(failed_readings=["gpu_temp: GPU is lost"]),
    "gpu.ecc": of_its_health(uncorrected_errors=2),
    "gpu.remap": of_its_health(remap_failed=True),
    "gpu.reset": of_its_health(remap_pending=True),
    "gpu.throttled": of_its_health(throttled=["power brake"]),
    "kernel.gpu": logs("gpu", GPU),
    "kernel.nic": logs("nic", "0000:33:00.0"),
    "kernel.pcie": logs("pcie", GPU),
    "kernel.ram": logs("ram", "mce"),
    "memory.errors": lambda facts: facts["capacity"].update(uncorrected_errors={"mc0": 1}),
    "disk.failed": lambda facts: facts["mounts"][0].update(read_only="forced"),
    "rdma.errors": lambda facts: facts.update(counter_growth={f"{NIC}:1": {"link_downed": 1}}),
}
GOOD_LOG = {"networks": ["IB"], "channels": 8, "gpudirect_channels": 8}
LOGS = {
    "nccl.fallback": {"networks": ["Socket"]},
    "nccl.gpudirect": {**GOOD_LOG, "gpudirect_channels": 0},
    "nccl.plugin": GOOD_LOG,
}


def nics_at(share):
    return lambda fabric, host: fabric.set_nic(host, NIC, share)


def gpus_at(share):
    return lambda fabric, host: fabric.gpus.update({(host, GPU): share})


@dataclass
class FailingFabric(Fabric):
    failures: dict = field(default_factory=dict)  # by host and by rail or payload, how each such trial ends

    def measure(self, trial, number, group, switches):
        about = {"group": "g", "round": number, "purpose": trial.purpose}
        if trial.test == PAYLOAD["name"]:
            about["launch"] = "host"
        blank = Measurement(trial.test, trial.hosts, trial.rail, **about)
        for host in trial.hosts:
            if failure := self.failures.get((host, trial.rail or trial.test)):
                return [replace(blank, **failure)]
        if trial.test == PAYLOAD["name"]:
            return [replace(blank, component="host", time_s=1)]
        return super().measure(trial, number, group, switches)


def fails(lane, **failure):
    return lambda fabric, host: fabric.failures.update({(host, lane): failure})


PAYLOAD = {"name": "diag", "run": "true"}
MEASURED = {
    "rail.lossy": lambda fabric, host: fabric.losses.update({(host, NIC): 0.05}),
    "rail.mtu": fails(NIC, status="timeout", phase="large message"),
    "nccl.failed": fails(NIC, status="error", phase="init", error="Call to ibv_reg_mr failed: Cannot allocate memory"),
    "payload.host": fails("diag", status="error", phase="measure", error="exit code 1", component="host"),
    "rail.slow": nics_at(0.3),
    "rail.dead": nics_at(0),
    "gpu.slow": gpus_at(0.5),
    "worker.failed": gpus_at("crashed"),
    "values.wrong": gpus_at("wrong"),
    "expect.figure": gpus_at(0.9),
    "collective.host": lambda fabric, host: fabric.collectives.update({host: "error"}),
}


def event(kind):
    told = {"kind": kind, "component": GPU, "count": 1, "text": "did so"}
    return lambda soak, host: soak.events.update({host: [dict(told)]})


SOAKED = {
    "soak.failed": event("failed"),
    "soak.throttled": event("overheated"),
    "soak.slow": lambda soak, host: soak.gpu_shares.update({(host, GPU): 0.7}),
    "expect.max_temp_c": lambda soak, host: soak.hotter_c.update({(host, GPU): 60}),
}
STARTUPS = {
    "gpu.unusable": {"gpu_errors": {GPU: "unspecified launch failure"}},
    "drift.nccl": {"torch": {"version": "2.13.0", "backend": "nccl", "backends": ["nccl"], "nccl": "2.21.5"}},
}
APART = {"cabling.wrong", "rail.flapped", "rail.swapped"}  # each has a test of its own, below


def cluster(count, spoil, spoilt):
    hosts = {f"h{number}": healthy(number) for number in range(1, count + 1)}
    for name in spoilt:
        spoil(hosts[name])
    return hosts


def names(count):
    return [f"h{number}" for number in range(1, count + 1)]


def bad_in(report):
    return {name for name, verdict in not_good(report).items() if verdict == "bad"}


def failed_checks(report, host):
    return {check for name, check, _ in findings_of(report, ("fail",)) if name == host}


def test_every_check_that_makes_a_host_bad_is_held_to_the_rule():
    covered = {*LACKS, *HARD_EVIDENCE, *LOGS, *MEASURED, *SOAKED, *STARTUPS, *APART}
    assert covered == {name for name, check in CHECKS.items() if check.verdict == "bad"}
    assert (
        HARD_EVIDENCE.keys() == {name for name, check in CHECKS.items() if Trait.OWN_EVIDENCE in check.traits} - APART
    )


@pytest.mark.parametrize("check", LACKS)
@settings(max_examples=3, deadline=None)
@given(data=st.data(), count=st.integers(3, 6))
def test_what_one_host_lacks_is_its_fault_and_what_all_lack_is_not(check, data, count):
    odd = data.draw(st.sampled_from(names(count)))
    report = report_of(cluster(count, LACKS[check], [odd]), **DECLARED)
    assert (not_good(report), check in failed_checks(report, odd)) == ({odd: "bad"}, True)
    assert bad_in(report_of(cluster(count - 1, LACKS[check], names(count - 1)), **DECLARED)) == set()


@pytest.mark.parametrize(
    "check",
    [
        *("expect.gpus", "expect.gpu_model", "rule.fail", "rdma.verbs", "gpu.driver", "gpu.fabric", "host.memlock"),
        *("mount.dead", "disk.read_only", "gpu.held", "process.unkillable"),
    ],
)
def test_it_is_one_finding_about_the_setup_which_fails_the_run(check):
    hosts = cluster(3, LACKS[check], names(3))
    report = report_of(hosts, **{**DECLARED, "expect": {"gpus": 8, "gpu_model": "MI300X"}})
    assert findings_of(report, ("fail",)) == {(None, "setup.all_hosts", check)}
    assert (report["passed"], not_good(report)) == (False, dict.fromkeys(hosts, "untested"))


@pytest.mark.parametrize(
    ("paths", "peers_were_read", "bad"),
    [
        ({"h2": "/scratch"}, True, {"h2"}),
        ({"h2": "/scratch"}, False, set()),
        ({"h1": "/scratch", "h2": "/scratch"}, True, set()),
        ({name: f"/scratch/{name}" for name in names(3)}, True, set()),
    ],
)
def test_a_read_only_disk_that_no_peer_has_is_compared_with_their_other_disks(paths, peers_were_read, bad):
    hosts = cluster(3, None, [])
    for name, facts in hosts.items():
        if name in paths:
            disk = {**facts["mounts"][0], "mount_point": paths[name], "mount_source": "/dev/md0"}
            facts["mounts"].append({**disk, "read_only": "against fstab"})
        elif not peers_were_read:
            facts["mounts"] = None
    report = report_of(hosts)
    assert (bad_in(report), report["passed"]) == (bad, False)


def slower_in_another_build(facts):
    facts["system"]["product"] = "another"
    for item in facts["rdma"]:
        item["pcie"] = {**item["pcie"], "width": 8}


@pytest.mark.parametrize(
    ("spoil", "of_the_others"),
    [(slower_in_another_build, {}), (LACKS["host.acs"], {"acs": None})],
    ids=["peers of another build", "peers that were not checked"],
)
def test_the_search_for_a_sound_peer_grows_only_with_the_number_of_hosts(monkeypatch, spoil, of_the_others):
    def comparisons(count):
        hosts = cluster(count, None, [])
        for number, facts in enumerate(hosts.values()):
            facts["system"]["product"] = "usual"
            if number % 3:
                facts.update(of_the_others)
            else:
                spoil(facts)
        with monkeypatch.context() as patched:
            for name in ("_was_checked", "is_another_build"):
                patched.setattr(alike, name, Mock(side_effect=getattr(alike, name)))
            assert bad_in(report_of(hosts)) == set()
            return alike._was_checked.call_count + alike.is_another_build.call_count

    assert 0 < comparisons(36) <= 4 * comparisons(12)


@pytest.mark.parametrize("check", HARD_EVIDENCE)
@pytest.mark.parametrize("count", [1, 3])
def test_hard_evidence_holds_on_however_many_hosts(check, count):
    report = report_of(cluster(count, HARD_EVIDENCE[check], names(count)))
    assert all(check in failed_checks(report, name) for name in names(count))
    assert bad_in(report) == set(names(count))


@pytest.mark.parametrize("check", LOGS)
def test_what_nccl_logs_on_every_host_condemns_none(check):
    env = {"NCCL_NET_PLUGIN": "librccl-anp.so"} if check == "nccl.plugin" else {}
    good = {**GOOD_LOG, "networks": ["RCCL-ANP"]} if env else GOOD_LOG
    for spoilt, bad in ((["h2"], {"h2"}), (names(3), set())):
        after = {name: {"nccl": LOGS[check] if name in spoilt else good} for name in names(3)}
        report = report_of(cluster(3, None, []), after=after, env=env)
        assert (bad_in(report), check in failed_checks(report, "h2")) == (bad, bool(bad))


@pytest.mark.parametrize("check", MEASURED)
def test_what_is_measured_on_every_host_condemns_none(check):
    for spoilt, bad in ((["h2"], {"h2"}), (names(4), set())):
        fabric = FailingFabric()
        for host in spoilt:
            MEASURED[check](fabric, host)
        report = simulated_report(4, fabric, expect={"gemm_tflops": 650}, payloads=[PAYLOAD])
        assert (bad_in(report), check in failed_checks(report, "h2"), report["passed"]) == (bad, bool(bad), False)


@pytest.mark.parametrize("check", SOAKED)
def test_what_a_soak_shows_on_every_host_condemns_none(check):
    for spoilt, bad in ((["h2"], {"h2"}), (names(3), set())):

        def script(soak, spoilt=spoilt):
            for host in spoilt:
                SOAKED[check](soak, host)

        report = simulated_report(3, script=script, soak="6m", expect={"max_temp_c": 95})
        assert (bad_in(report), check in failed_checks(report, "h2"), report["passed"]) == (bad, bool(bad), False)


@pytest.mark.parametrize(("dropping", "bad"), [(["h2"], {"h2"}), (names(3), set())])
def test_links_that_drop_together_on_every_host_condemn_none(dropping, bad):
    after = {name: {"link_drops": {"enp2": {"count": 1, "times_s": [100.0]}}} for name in dropping}
    report = report_of(cluster(3, None, []), after=after)
    assert (bad_in(report), "rail.flapped" in failed_checks(report, "h2")) == (bad, bool(bad))


@pytest.mark.parametrize(("swapped", "check"), [(["h2"], "rail.swapped"), (names(4), "rail.unresolved")])
def test_cables_that_seem_swapped_on_every_host_condemn_none(swapped, check):
    straight, crossed = {"a": {"a": 3}, "b": {"b": 3}}, {"a": {"b": 3}, "b": {"a": 3}}
    startups = {name: Startup(heard=crossed if name in swapped else straight) for name in names(4)}
    assert {item.check for item in startup_findings(startups)} == {check}


@pytest.mark.parametrize("check", STARTUPS)
def test_what_every_runner_finds_condemns_no_host(check):
    torch = {"version": "2.13.0", "backend": "nccl", "backends": ["nccl"], "nccl": "2.29.7"}
    sound = Startup("python", torch=torch, gpus_on_bus=(GPU,), gpus_seen=(GPU,))
    spoilt = replace(sound, **STARTUPS[check])
    assert [item.check for item in startup_findings({"h1": sound, "h2": spoilt, "h3": sound})] == [check]
    for count in (1, 3):
        assert check not in {item.check for item in startup_findings(dict.fromkeys(names(count), spoilt))}


@pytest.mark.parametrize(("misplaced", "bad"), [(["h2"], {"h2"}), (names(3), set())])
def test_a_cabling_plan_that_no_host_follows_is_the_fault_of_the_plan(misplaced, bad):
    hosts = {}
    for name, host in records(names(3), {}).items():
        host.facts["neighbours"] = {"enp2": {"switch": "leaf2", "port": name}}
        row = {"nic": NIC, "switch": "leaf-2" if name in misplaced else "leaf2", "port": name}
        hosts[name] = HostRecord(host.settings, host.facts, host.profile, cabling=(row,))
    run = Run("run", "2026-01-01T00:00:00+00:00", 1, None, {"level": "inspect", "cabling": "/plan.csv"})
    report = as_stored(build_report(run, hosts, []))
    assert (bad_in(report), report["passed"]) == (bad, False)


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("expect", [{}, {"rails": 2}])
def test_a_typo_in_the_rails_is_one_finding(count, expect):
    report = report_of(cluster(count, None, []), rails="bnxt_re0,bnxt_er1", expect=expect)
    assert findings_of(report, ("fail",)) == {(None, "setup.rails", "bnxt_er1")}
    assert not_good(report) == dict.fromkeys(names(count), "untested")


def test_a_host_that_has_the_nic_under_another_name_does_not_lack_it():
    hosts = cluster(3, lambda facts: facts["verbs"].append(port(facts).update(device="roce2") or "roce2"), ["h3"])
    report = report_of(hosts, rails="bnxt_re0,bnxt_re2")
    assert (not_good(report), "h3 calls that NIC roce2" in said(report)) == ({"h3": "untested"}, True)


def test_a_host_below_its_peers_stays_bad_where_the_expected_number_is_a_typo():
    report = report_of(cluster(4, without_a_gpu, ["h4"]), expect={"gpus": 80})
    assert not_good(report) == {"h1": "untested", "h2": "untested", "h3": "untested", "h4": "bad"}


def test_hosts_that_have_each_lost_another_gpu_are_all_bad():
    hosts = cluster(2, None, [])
    for place, facts in enumerate(hosts.values()):
        without_a_gpu(facts, place)
    assert bad_in(report_of(hosts, expect={"gpus": 8})) == {"h1", "h2"}


@pytest.mark.parametrize(
    ("check", "blind"),
    [
        ("host.acs", lambda facts: facts.update(acs=None)),
        ("rdma.verbs", lambda facts: facts.update(verbs=None)),
        ("gpu.fabric", lambda facts: facts.update(gpu_health=None)),
    ],
)
def test_a_peer_that_could_not_be_checked_shows_nothing(check, blind):
    hosts = cluster(3, LACKS[check], ["h1", "h2"])
    blind(hosts["h3"])
    assert not_good(report_of(hosts)) == {"h1": "untested", "h2": "untested"}


def test_a_waiver_for_all_hosts_leaves_no_finding_about_the_setup():
    hosts = cluster(3, LACKS["host.memlock"], names(3))
    assert report_of(hosts, waivers=[{"check": "host.memlock", "reason": "Slurm raises it"}])["passed"]
    one = [{"check": "host.memlock", "host": "h1", "reason": "a test"}]
    assert not_good(report_of(hosts, waivers=one)) == {"h2": "untested", "h3": "untested"}


def test_a_smaller_model_of_server_is_not_a_broken_larger_one():
    hosts = cluster(3, None, [])
    for name, facts in hosts.items():
        facts["system"]["product"] = "four-way" if name == "h3" else "eight-way"
    small = hosts["h3"]
    del small["gpus"][4:], small["gpu_health"][4:], small["rdma"][4:8]
    assert not_good(report_of(hosts)) == {"h3": "untested"}
    broken = {**hosts, "h3": copy.deepcopy(small)}
    broken["h3"]["system"]["product"] = "eight-way"
    assert not_good(report_of(broken)) == {"h3": "bad"}


def test_bad_hosts_txt_lists_no_host_for_the_setup_of_its_whole_group():
    def listed(spoilt, **variables):
        report = report_of(cluster(3, HARD_EVIDENCE["gpu.ecc"], spoilt), **variables)
        return Report.load(report).bad_hosts

    assert (listed([], rails="bnxt_er1"), listed([], expect={"gpus": 80})) == ([], [])
    assert (listed(["h2"]), listed(["h2"], rails="bnxt_er1")) == (["h2"], ["h2"])


def test_bad_hosts_txt_lists_a_host_that_alone_could_not_be_inspected():
    hosts = cluster(3, None, [])
    hosts["h3"]["not_run"].append({"probe": "gpus", "reason": "it cannot be read", "hung": False})
    assert Report.load(report_of(hosts)).bad_hosts == ["h3"]
