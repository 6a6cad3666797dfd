"""A copy of a run that can be sent: nothing in it names the site, and it is judged as the original is."""

import base64
import gzip
import ipaddress
import json
import re
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.checks import finding
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.nccl_log import harmful
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import HostRecord, Measurement, Startup
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.report import Report, Run
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.afterwards.rejudge import rejudge
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.anonymous.package import write_package
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.anonymous.rewrite import anonymized
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.content.document import build_report
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.history.summary import read_history
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.storage import folder as outputs

from lab.playbook import tool
from lab.schema import validated
from simulation import Fabric, simulate
from simulation.cluster import records, simulated_report
from unit.hosts import as_stored, findings_of, layout_of, not_good, said

RUN = {"id": "preflight-1", "started": "2026-01-01T09:00:00+00:00", "duration_s": 41, "stopped": None, "settings": {}}
NAMES = ["kite1", "kite2", "kite9", "kite10", "kite11", "kite11-b"]
WARNING = "NCCL WARN NET/IB : Got completion from peer 10.200.0.1<45678> with status=12 hca bnxt_re1"
UNREACHABLE = "ssh: connect to host gate7.acme-labs.com port 22 as alice@203.0.113.9: refused; tried kite[1-2,30]"
PRIVATE = ["kite", "acme", "gate7", "alice", "oakleaf", "SN77X", "hunter2", "203.0.113.9", "10.200.0."]


def at_a_site(name, number, host):
    facts = {**host.facts, "hostname": f"{name}.dc3.acme-labs.com"}
    facts["system"]["serial"] = f"SN77X{number}"
    facts["interfaces"][-1]["addresses"].append(f"10.200.0.{number}")
    facts["routes"] = [{"interface": "lan0", "network": "10.200.0.0/22", "metric": 0}]
    for port in facts["rdma"]:
        port["firmware"] = "218.0.219.13" if number == 1 else "235.2.40.0"
    settings = {"group": "g", "switch": f"oakleaf-{number % 2}", "python": "/home/alice/venv/bin/python"}
    profile = replace(host.profile, env_file=f"/scratch/alice/nccl-{facts['hostname']}.env")
    after = {"counters": {}, "not_run": [], "nccl": {"warnings": [harmful(WARNING)] if number == 3 else []}}
    return replace(host, facts=facts, settings=settings, profile=profile, after=after)


def site_report(names, fabric):
    hosts = {name: at_a_site(name, n, host) for n, (name, host) in enumerate(records(names, {}).items(), 1)}
    measured = simulate(layout_of(hosts).groups["g"], fabric, tests=())
    hosts["kite99"] = HostRecord(problems=(finding("host.unreachable", "kite99", UNREACHABLE),))
    return as_stored(build_report(Run(**RUN), hosts, measured.measurements))


def stored(folder, report):
    run = outputs.new_folder(folder, "preflight-1")
    outputs.write_report(run, Report.load(report))
    return run


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def readable(files):
    """With the files' names, and the facts that the page holds compressed."""
    text = "\n".join(f"{name}\n{content.decode()}" for name, content in files.items())
    packed = re.compile(r"H4sI[A-Za-z0-9+/=]+")
    assert packed.search(text)
    return packed.sub(lambda match: gzip.decompress(base64.b64decode(match[0])).decode(), text)


def assert_judged_alike(original, package):
    hosts = json.loads(package.key.read_text())["hosts"]
    copy = validated(json.loads((package.folder / "report.json").read_text()))
    before, after = as_stored(rejudge(original, {})[0]), as_stored(rejudge(package.folder, {})[0])
    assert not_good(after) == not_good(copy) == {hosts[name]: verdict for name, verdict in not_good(before).items()}
    assert list(after["hosts"]) == [hosts[name] for name in before["hosts"]]
    assert findings_of(after) == findings_of(copy)
    assert {item[:2] for item in findings_of(after)} == {(hosts.get(item[0]), item[1]) for item in findings_of(before)}
    assert said(after) == said(copy)
    return copy


@pytest.mark.matrix
def test_traced_leaves_and_blocks_are_renamed_and_judged_alike(tmp_path):
    hosts = records(NAMES, {})
    for number, (name, host) in enumerate(hosts.items()):
        leaf = number // 2
        route = {"address": f"10.200.{leaf}.{number + 2}", "network": f"10.200.{leaf}.0/24", "spines": 4}
        route.update(switch=f"10.200.{leaf}.1", answered=64, unanswered=0)
        if leaf == 1:
            route.update(switch="leaf-of-kite9-bnxt_re0", spines=3, missing_addresses=["10.200.9.9"])
        settings = {**host.settings, "group": "g", "block": "acme-hall"}
        hosts[name] = replace(host, settings=settings, startup=Startup(routes={"bnxt_re0": route}))
    measured = simulate(layout_of(hosts).groups["g"], Fabric(), tests=())
    report = as_stored(build_report(Run(**RUN), hosts, measured.measurements))
    assert findings_of(report) == {(None, "switch.spines", "leaf-of-kite9-bnxt_re0")}

    original = stored(tmp_path, report)
    package = write_package(original)
    copy = assert_judged_alike(original, package)
    assert "reaches 3 spines; the other leaves reach 4. None of its 64 probes passed" in said(copy)
    assert [word for word in ("kite", "acme", "10.200.") if word in readable(contents(package.folder))] == []


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    report = site_report(NAMES, Fabric().set_nic("kite9", "bnxt_re1", 0.5))
    report["hosts"]["kite2"]["env"]["HF_TOKEN"] = "hunter2-kite2"
    report["later_field"] = {"kite1": {"10.200.0.1": "it said hunter2-kite2"}}
    original = stored(tmp_path_factory.mktemp("reports"), report)
    (original / "notes.txt").write_text("kite9 is in rack 4")
    before = contents(original)
    return report, original, before, write_package(original)


@pytest.fixture(scope="module")
def small():
    report = simulated_report(["gpu01", "gpu02", "c1"], level="inspect")
    report["hosts"]["c1"]["facts"]["rdma"][0].update(firmware="218.0.219.13", guid="3c6e:0000:00aa:0001")
    return report


def rewritten(report, text):
    """As a line of a log, or a list of them."""
    lines = anonymized({**report, "output_errors": [text] if isinstance(text, str) else text}).report["output_errors"]
    return lines[0] if isinstance(text, str) else lines


def test_no_file_holds_a_name_an_address_or_a_secret(site):
    report, _, before, package = site
    private = set(PRIVATE)
    for facts in filter(None, (host["facts"] for host in report["hosts"].values())):
        private.update(address for item in facts["interfaces"] for address in item["addresses"])
        private.update(port["guid"] for port in facts["rdma"])
        private.update(entry["gid"] for port in facts["rdma"] for entry in port["gids"])
    private -= {"127.0.0.1"}
    original, copy = readable(before), readable(contents(package.folder))
    assert [word for word in private if word not in original] == []
    lowered = copy.lower()
    present = [word.lower() for word in private if word.lower() in lowered]
    assert [word for word in present if re.search(rf"(?<![0-9]){re.escape(word)}", lowered)] == []  # not 110.200.0.


def test_the_archive_is_the_folder_and_the_key_is_private_beside_it(site):
    _, original, before, package = site
    with tarfile.open(package.archive) as archive:
        packed = {item.name.partition("/")[2]: archive.extractfile(item).read() for item in archive if item.isfile()}
        assert {(item.uid, item.gid, item.uname, item.gname) for item in archive} == {(0, 0, "", "")}
    assert packed == contents(package.folder)
    assert set(packed) == set(before) - {"notes.txt", "evidence/kite9.txt"} | {"evidence/host3.txt"}
    assert package.left_out == ["notes.txt"]
    assert (package.key.parent, package.key.stat().st_mode & 0o777) == (package.folder.parent, 0o600)
    assert contents(original) == before


def test_the_copy_is_judged_as_the_original_and_keeps_its_versions(site):
    _, original, _, package = site
    copy = assert_judged_alike(original, package)
    assert not_good(copy) == {"host3": "bad", "host7": "unreachable"}
    assert "with host1: " in said(copy)  # the owner of the address in NCCL's log
    assert "218.0.219.13; its peers' is 235.2.40.0" in said(copy)
    facts = copy["hosts"]["host1"]["facts"]
    assert ipaddress.ip_address(facts["interfaces"][-1]["addresses"][-1]) in ipaddress.ip_network(
        facts["routes"][0]["network"]
    )


def with_the_users_own_text():
    """Each piece of it holds 'zq', and none is a secret that could be recognised."""
    payload = {"name": "zq-name", "run": "./zq-command --zq-flag zq-value", "figure": "zq-figure (.*)", "limit": 5}
    rule = {"name": "zq-rule", "when": "hostname == 'h4'", "message": "zq-message", "remedy": "zq-remedy"}
    shared = {"payloads": [payload], "tests": ["zq-name"], "variants": {"a": {"MODE": "zq-variant"}}}
    own = {"env": {"PROJECT": "zq-project", "NCCL_IB_TIMEOUT": "31"}, "launcher": ["zq-box", "zq-image.sif"]}
    hosts = records(["h1", "h2", "h3", "h4", "h5"], {**own, "rules": [{**rule, "severity": "fail"}]})
    hosts = {name: replace(host, settings={**host.settings, "group": "zq-group"}) for name, host in hosts.items()}
    hosts["h1"].facts["nccl_settings"] = [{"source": "/etc/nccl.conf", "env": {"NCCL_SITE": "zq-site"}}]
    hosts["h1"].facts["not_run"].append({"probe": "torch", "reason": "zq-box: no zq-project", "hung": False})
    hosts["h1"].facts["system"]["state"] = {"/zq-key": [{"name": "zq-later", "kind": "stuck", "count": 3}]}
    hosts["h6"] = HostRecord({"group": "zq-group"}, problems=(finding("setup.python", "h6", "zq-box said zq"),))
    for host in hosts.values():
        if host.profile:
            host.profile.env["NCCL_IB_TIMEOUT"] = "22"
    results = {"h1": {"figures": {"value": 9}}, "h5": {"figures": {"value": 9}}}
    results["h2"] = {"status": "error", "phase": "run", "error": "h2: exit code 3: zq-words", "output": "zq-output"}
    results["h3"] = {"status": "error", "phase": "run", "error": "h3: exit code 127: zq: not found", "output": "zq"}
    marks = {"group": "zq-group", "launch": "host", "unit": "", "better": "higher", "component": "host"}
    measured = [Measurement("zq-name", (host,), round=n, **marks, **results[host]) for n in (1, 2) for host in results]
    report = as_stored(build_report(Run(**{**RUN, "settings": shared}, groups_left_out=("zq-other",)), hosts, measured))
    report["later_field"] = report["run"]["settings"]["later_setting"] = {"zq-key": "zq-later"}
    change = {"what": "project", "before": "zq-before", "now": "zq-project", "hosts": ["h1"]}
    report["baseline"] = {"id": "preflight-0", "started": RUN["started"], "figures_compared": 0, "changes": [change]}
    return report


def test_the_copy_has_none_of_the_users_own_text_and_is_judged_alike(tmp_path):
    original = stored(tmp_path, with_the_users_own_text())
    package = write_package(original)
    assert re.findall(r".{0,30}\bzq.{0,30}", readable(contents(package.folder))) == []
    copy = assert_judged_alike(original, package)
    assert not_good(copy) == {"host2": "bad", "host3": "untested", "host4": "bad", "host6": "untested"}
    assert "(host2: exit code 3), twice" in said(copy)
    assert copy["hosts"]["host1"]["env"]["NCCL_IB_TIMEOUT"] == "22"
    ((later,),) = copy["hosts"]["host1"]["facts"]["system"]["state"].values()
    assert (later["kind"], later["count"]) == ("stuck", 3)
    assert json.loads(package.key.read_text())["groups"] == {"zq-group": "group1", "zq-other": "group2"}


def test_a_mount_keeps_its_place_within_others_and_a_server_that_is_one_of_the_hosts(small):
    report = json.loads(json.dumps(small))
    mounts = {"/zq": "zq-map", "/zq/zq-a": "zq-filer.example:/zq-export", "/zq-b": "h2.example:/zq-export"}
    report["hosts"]["c1"]["facts"]["mounts"] = [
        {"mount_point": path, "mount_source": source, "type": "nfs", "kind": "network"}
        for path, source in mounts.items()
    ]
    hosts = anonymized(report).report["hosts"]
    outer, inner, served = hosts["host1"]["facts"]["mounts"]
    assert "zq" not in json.dumps(hosts)
    assert inner["mount_point"].startswith(f"{outer['mount_point']}/")
    assert served["mount_source"].startswith(f"{hosts['host3']['facts']['hostname']}:/")


def test_no_reading_of_the_hardware_is_withheld(small):
    """A new fact that holds text needs its line in `anonymous/fields.py`, or the judge may read the copy wrongly."""
    facts = anonymized(small).report["hosts"]["host1"]["facts"]
    for of_the_user in ("mounts", "stuck_processes"):
        facts.pop(of_the_user, None)
    del facts["system"]["instance"], facts["system"]["free_bytes"]
    assert re.findall(r".{0,40}withheld[0-9]+", json.dumps(facts)) == []


def test_a_copy_is_not_another_run_in_the_history(tmp_path):
    original = stored(tmp_path, simulated_report(4, Fabric().set_nic("h2", "bnxt_re0", 0)))
    before = read_history(tmp_path).markdown()
    assert write_package(original).folder != write_package(original).folder
    assert read_history(tmp_path).markdown() == before


@pytest.mark.parametrize(
    "names",
    [
        ["1", "2", "184", "400"],
        ["bad", "hosts", "peers", "rail", "zeus"],
        ["10.200.0.1", "10.200.0.2", "10.200.0.3", "10.200.0.10"],
        ["host2", "host3", "lan0", "mi300x"],
    ],
)
def test_awkward_host_names_corrupt_nothing(tmp_path, names):
    report = site_report(names, Fabric().set_nic(names[1], "bnxt_re1", 0.5))
    original = stored(tmp_path, report)
    copy = assert_judged_alike(original, write_package(original))
    assert set(copy["hosts"]).isdisjoint(names)
    assert copy["references"] == {"group1": report["references"]["g"]}
    assert {json.dumps(host["env"]) for host in copy["hosts"].values()} == {
        json.dumps(host["env"]) for host in report["hosts"].values()
    }
    assert "sends at 184 Gb/s and receives at 184 Gb/s; its peers reach 368" in said(copy)
    assert not re.search(r"zeus|acme|10\.200\.0\.", json.dumps(copy))


def test_a_run_of_the_lab_is_judged_alike(tmp_path):
    path = tmp_path / "report.json"
    path.write_bytes(gzip.decompress((Path(__file__).parents[1] / "schema-1.json.gz").read_bytes()))
    package = write_package(path)
    assert_judged_alike(path, package)
    assert not re.search(r"\bh[1-8]\b|198\.18\.", (package.folder / "report.json").read_text())


def test_a_failed_switch_is_renamed_whatever_it_is_called(tmp_path):
    hosts = records([f"h{number}" for number in range(1, 7)], {})
    for number, (name, host) in enumerate(hosts.items()):
        hosts[name] = replace(host, settings={**host.settings, "switch": str(number // 2)})
    measured = simulate(layout_of(hosts).groups["g"], Fabric(uplinks={"2": 0.3}), tests=())
    original = stored(tmp_path, as_stored(build_report(Run(**RUN), hosts, measured.measurements)))
    assert (None, "switch.failed", "switch3") in findings_of(assert_judged_alike(original, write_package(original)))


def test_waivers_keep_their_hosts_and_the_baseline_is_not_needed(tmp_path):
    rule = {"name": "old", "when": "hostname == 'h1' || hostname == 'h3'", "message": "It is old.", "severity": "fail"}
    waiver = {"check": "rule.fail", "host": "kite?", "reason": "known"}
    report = simulated_report(["kite1", "kite2", "kite10"], level="inspect", rules=[rule], waivers=[waiver])
    report["run"]["settings"]["baseline"] = "/home/alice/gone"
    package = write_package(stored(tmp_path, report))
    assert not_good(as_stored(rejudge(package.folder, {})[0])) == {"host3": "bad"}
    assert "kite" not in readable(contents(package.folder))


@pytest.mark.parametrize(
    "text",
    [
        "firmware 22.39.10.2, or 218.0.219.13, in libibverbs.so.1.14.44.0 with nvidia-cudnn-cu12==9.1.0.70",
        "0000:c1:00.0 and PCI:0000:c1:00 at 07:00:31, VBIOS 96.00.74.00.01",
        "std::bad_alloc in c10d::Store of torch.distributed.run, at 0x00007f3a12345678",
        "undefined symbol: ibv_reg_mr@IBVERBS_1.1",
        "127.0.1.1, ::1, 0.0.0.0/0, 255.255.255.0 and localhost",
        "rail.slow on gpu011 and python[12], see https://download.pytorch.org/whl",
    ],
)
def test_what_names_nobody_stays(small, text):
    assert rewritten(small, text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gpu[01-02],c1", r"host2,host3,host1"),
        ("GPU01:7:9 [0] gpu02-ib\\ngpu01_a.log", r"host2:7:9 \[0\] host3-ib\\nhost2_a\.log"),
        ("gpu01.hpc.acme.example and acme.example", r"host2\.domain\d\.invalid and domain\d\.invalid"),
        ("https://bob:pw@mirror/simple /home/bob /data/bob", r"https://\*\*\*@other1/simple /home/(user\d) /data/\1"),
        ("10.1.2.3<45> remoteGids::ffff:10.1.2.3 10.1.2.3.", r"(?!10\.1\.2)([\d.]+)<45> remoteGids::ffff:\1 \1\."),
        ("[fd12::7]:22 fd12::7: remoteGidsfd12::7", r"\[(?!fd12::)([\w:]+)\]:22 \1: remoteGids\1"),
        ("0c:42:a1:00:11:22 enx0c42a1001122", r"(?!0c:42:a1)(..):(..):(..):(..):(..):(..) enx\1\2\3\4\5\6"),
        ("3c6e:0000:00aa:0001 0x3c6e000000aa0001", r"(?!3c6e)(\w+):(\w+):(\w+):(\w+) 0x\1\2\3\4"),
        ("GPU-5a1b2c3d-1111-2222-3333-444455556666", r"GPU-(?!5a1b2c3d)[0-9a-f-]{36}"),
        ("EFA addr: fi_addr_efa://[fe80::c5:2eff:fe44:db5]:0:14", r"EFA addr: \w+://\[fe80::(?!c5:)[\w:]+\]:0:14"),
        ("My host id: i-0123456789abcdef0 Peer", r"My host id: serial1 Peer"),
        ("Board Serial Number: 1652922014738", r"Board Serial Number: serial1"),
        ("GID: 00:00:00:00:00:00:00:00:00:00:255:255:10:01:02:03", r"GID: (00:){10}255:255:(?!10:01)[\d:]+"),
    ],
)
def test_each_way_of_writing_is_replaced(small, text, expected):
    assert re.fullmatch(expected, rewritten(small, text))


def test_addresses_share_as_many_leading_bits_as_before(small):
    def shared(addresses):
        numbers = [int(ipaddress.ip_address(address)) for address in addresses]
        return [(one ^ other).bit_length() for one in numbers for other in numbers]

    for old in (["10.0.0.1", "10.0.0.2", "10.0.3.1", "126.0.0.1", "192.168.0.1"], ["fd00::1", "fd00:1::1", "fe80::1"]):
        new = rewritten(small, old)
        assert shared(new) == shared(old)
        assert set(new).isdisjoint(old)
    assert new[-1].startswith("fe80::")


def test_an_export_that_fails_is_left_out_with_its_error(tmp_path, small, monkeypatch):
    def fail(figures):
        raise OSError("/home/alice")

    original = stored(tmp_path, small)
    monkeypatch.setattr(outputs, "_ALWAYS", (outputs.Export(("report.md",), fail), *outputs._ALWAYS[1:]))
    package = write_package(original)
    assert package.left_out == ["report.md"]
    assert "alice" not in readable(contents(package.folder))


def test_a_missing_or_broken_run_is_refused_and_nothing_is_written(tmp_path, small):
    with pytest.raises(PreflightError, match=r"cannot read .*latest"):
        write_package(tmp_path / "latest")
    path = tmp_path / "report.json"
    for text, why in ((json.dumps(small)[:999], "is truncated"), (json.dumps({**small, "run": {}}), "is damaged")):
        path.write_text(text)
        with pytest.raises(PreflightError, match=why):
            write_package(path)
    assert list(tmp_path.iterdir()) == [path]


def test_the_playbook_takes_the_latest_run_although_it_failed(tmp_path, site):
    (tmp_path / "reports").mkdir()
    (tmp_path / "reports/latest").symlink_to(stored(tmp_path / "reports", site[0]))
    result = tool("anonymize", tmp_path)
    (archive,) = (tmp_path / "reports/anonymized").glob("*.tar.gz")
    assert result.code == 0
    assert f"Send {archive}" in result.output
