"""What the ticket, report.md and the PDF say of a verdict."""

import re
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.checks import CHECKS, finding
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.host_patterns import expand_hosts
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import HostRecord
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.suite import SPECS
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.anonymous.package import write_package
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.content.document import build_report
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.content.figures import Figures
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.content.masking import Mask
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.content.naming import host_ranges
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.formats.evidence_files import ticket
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.formats.markdown import markdown
from hypothesis import given
from hypothesis import strategies as st

from simulation import Fabric
from simulation.cluster import simulated_run
from unit.report.scenarios import GPU, NIC, with_a_narrow_leaf, with_bad_parts, written

NAMES = ["login", *(form.format(number) for form in ("gpu{}", "gpu{:02}", "r1n{}-ib") for number in range(7, 12))]


@pytest.fixture(scope="module")
def report():
    return with_bad_parts()


def ticket_of(report, name):
    return "\n".join(ticket(Figures(report), name))


def markdown_of(report):
    return markdown(Figures(report)).replace("\\", "")


def test_the_ticket_and_the_markdown_have_each_partner_and_the_threshold(report):
    partners = {host for item in report.measurements if item.rail == NIC and "h3" in item.hosts for host in item.hosts}
    assert len(partners) > 2
    for text in (ticket_of(report, "h3"), markdown_of(report)):
        assert "The threshold is 313 Gb/s, which is 85% of the expected 368 Gb/s." in text
        for partner in partners - {"h3"}:
            assert re.search(rf"round \d+\W+{partner}\W+258 Gb/s \(slow\).*368 Gb/s", text)
    assert re.search(r"420 TFLOPS \(slow\) +595 TFLOPS +700 TFLOPS", ticket_of(report, "h5"))


def test_a_partners_speed_with_others_leaves_out_the_bad_host(report):
    partner = next(item.hosts[1] for item in report.measurements if item.rail == NIC and item.hosts[0] == "h3")
    kept = [item for item in report.measurements if partner not in item.hosts or "h3" in item.hosts]
    assert re.search(rf"{partner} .*not tested in another pair", ticket_of(replace(report, measurements=kept), "h3"))


def test_a_nic_that_is_slow_only_in_both_directions_is_held_against_that_threshold():
    text = ticket_of(simulated_run(6, Fabric(duplex={("h3", NIC): 0.5}), tests="rail"), "h3")
    assert "While both directions run, the threshold is 276 Gb/s each way." in text
    assert re.search(r"368 Gb/s +368 Gb/s +184 Gb/s \(slow\) .* 368 Gb/s; 368 Gb/s each way at once", text)


def test_a_lossy_nic_is_held_against_the_share_that_may_be_retransmitted():
    report = simulated_run(6, Fabric(losses={("h3", NIC): 0.03}), tests="rail", loss_ratio=0.02)
    for text in (ticket_of(report, "h3"), markdown_of(report)):
        assert "At most 2.0% of the packets may be retransmitted." in text
        assert re.search(r"3.0% \(too many\)\W+368 Gb/s; 0.0% retransmitted", text)


def test_a_nic_on_a_slow_rail_is_held_against_the_threshold_that_the_judge_used():
    fabric = Fabric()
    for number in range(1, 7):
        fabric.set_nic(f"h{number}", NIC, 0.25 if number == 3 else 0.5)
    text = ticket_of(simulated_run(6, fabric, tests="rail"), "h3")
    assert "The threshold is 156 Gb/s, which is 85% of the expected 184 Gb/s." in text
    assert "184 Gb/s (slow)" not in text


def test_a_collective_that_is_slow_within_a_host_has_its_tests_and_threshold():
    report = simulated_run(6, Fabric(collectives={"h3": 0.5}), tests="allreduce")
    for text in (ticket_of(report, "h3"), markdown_of(report)):
        assert "The threshold is 276 GB/s." in text
        assert len(re.findall(r"round \d+\W+184 GB/s \(slow\)", text)) == 3


def test_a_nic_that_crawls_is_in_the_unit_of_its_peers():
    report = simulated_run(6, Fabric().set_nic("h3", NIC, 0.001), tests="rail")
    assert "sends at 0.368 Gb/s" in ticket_of(report, "h3")
    assert "Mb/s" not in ticket_of(report, "h3") + markdown_of(report)


def test_a_gpu_that_fails_in_the_soak_has_its_readings_in_the_ticket():
    report = simulated_run(4, soak="5m", script=lambda cluster: cluster.gpu_shares.update({("h2", GPU): 0.6}))
    assert re.search(rf"{GPU}: up to \d+ °C; .*slow from .* of the expected speed", ticket_of(report, "h2"))


def test_a_nic_that_fails_in_the_soak_has_the_soaks_tests_as_proof():
    report = simulated_run(6, soak="5m", script=lambda cluster: cluster.fabric.set_nic("h3", NIC, 0.5))
    assert re.search(r"soak, after .* \(slow\)", ticket_of(report, "h3"))


def test_a_slow_network_is_in_megabits_everywhere(report):
    slow = [
        replace(item, busbw_gb_per_s=item.busbw_gb_per_s / 2000, figures=None) if item.busbw_gb_per_s else item
        for item in report.measurements
        if item.rail
    ]
    text = markdown_of(replace(report, measurements=slow, references={"g": {"rail": {NIC: 0.023}}}))
    assert "129 Mb/s (slow)" in text
    assert "| 129 / 129 |" in text
    assert "best speed in Mb/s" in text


def test_the_ticket_says_when_the_counters_were_read(report):
    once = ticket_of(report, "h3")
    assert ("before and after" in once, "Not checked: whether they grow under traffic" in once) == (False, True)
    after = {"counters": {f"{NIC}:1": {"link_downed": 0, "symbol_error": 7}}}
    records = {**report.records, "h3": replace(report.records["h3"], after=after)}
    twice = ticket_of(build_report(report.run, records, report.measurements), "h3")
    assert "before and after the traffic\n  link_downed: 0, then 0\n  symbol_error: 0, then 7" in twice


def test_the_ticket_has_the_gids_and_no_python(report):
    text = ticket_of(report, "h6")
    assert "GID 3: 0000:0000:0000:0000:0000:ffff:0a04:0006 RoCE v2" in text
    assert not set(text) & set("{}[]")


def test_collectives_that_a_host_ran_alone_do_not_seem_to_cover_it(report):
    assert "| h3 and h6 | bad | g | broadcom | gemm, memory, rail, allreduce (only within the host)" in markdown_of(
        report
    )


def test_no_private_word_is_shown_and_every_test_is_explained(report):
    text = markdown_of(report)
    assert not re.findall(r"survey|retest|convict|[Ss]at out|Figures|[Aa]greed| NCCL \|", text)
    assert all(f"| {name} | {spec.meaning} |" in text and spec.meaning for name, spec in SPECS.items())
    assert "Not run: rdma, allgather, reducescatter, broadcast, p2p, ring, mesh, gradsync (the level" in text
    assert "| RCCL | 2.27.7 |" in text


def test_a_collectives_threshold_is_the_one_that_the_judge_used():
    def is_good(share):
        report = simulated_run(6, Fabric(collectives={"h2": share}), tests="allreduce")
        speeds = [item.busbw_gb_per_s for item in report.measurements if item.hosts == ("h2",)]
        return report.hosts["h2"].verdict == "good", max(speeds) >= report.thresholds["g"]["allreduce"]["1"]

    assert (is_good(0.76), is_good(0.74)) == ((True, True), (False, False))


def test_a_finding_for_the_networks_owner_has_its_own_place_and_its_pairs():
    report = with_a_narrow_leaf()
    (narrow,) = (item for item in report.findings if item.check == "switch.narrow")
    text = markdown_of(report)
    assert "## What to do" not in text
    assert "**Failure: leaf L1**" in text.partition("## For the network's owner")[2]
    assert narrow.pairs
    for sender, receiver in narrow.pairs:
        best, loaded = re.search(rf"\| {sender} \| {receiver} \| {NIC} \| (\d+) Gb/s \| ([\d.]+) Gb/s", text).groups()
        assert float(loaded) < 0.5 * float(best)


def test_an_anonymized_copy_names_neither_the_leaf_nor_its_pairs(tmp_path):
    copy = write_package(written(with_a_narrow_leaf(), tmp_path / "run")).folder
    text = (copy / "report.md").read_text()
    assert re.search(r"Failure: leaf switch\d.*\| host\d+ \| host\d+ \|", text, re.DOTALL)
    assert not re.findall(r"\b(?:L1|h9)\b", text + (copy / "report.json").read_text())


def test_no_check_for_the_networks_owner_makes_a_host_bad():
    own = [check for check in CHECKS.values() if check.for_network_owner]
    assert own
    assert all(check.shared and check.verdict != "bad" for check in own)


@given(st.sets(st.sampled_from(NAMES), min_size=1))
def test_ranges_name_exactly_their_hosts(names):
    assert sorted(expand_hosts(host_ranges(names))) == sorted(names)


def test_ranges_are_short():
    assert host_ranges([*(f"gpu{number:02}" for number in range(1, 13)), "gpu20"]) == "gpu[01-12,20]"


def test_a_secret_within_a_hosts_name_leaves_a_findings_pairs_whole():
    report = simulated_run(1, level="inspect")
    item = replace(finding("rail.path", (), "It said hunter22."), pairs=(("hunter22-a", "h1"),))
    masked = Mask(report.run, [HostRecord({"env": {"HF_TOKEN": "hunter22"}})]).record(item)
    assert (masked.message, list(masked.pairs[0])) == ("It said ***.", ["hunter22-a", "h1"])
