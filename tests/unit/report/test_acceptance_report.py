"""The acceptance report says what is so, on the screen and on paper."""

import io
import re

import pypdf
import pytest
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.content.acceptance import headline, sheet_of
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.content.acceptance_tables import leading_tables
from playwright.sync_api import expect

from simulation import Fabric
from unit.report.scenarios import GPU, NIC, accepted, troubled_soak, written

ON_ALL = {"expect": {"allreduce_gb_per_s": {"all": 100}}, "soak": "1m"}
OPEN = "Not shown to be met: All-reduce bus bandwidth."


@pytest.fixture(scope="module")
def troubled(tmp_path_factory):
    return written(troubled_soak(), tmp_path_factory.mktemp("soak"))


def test_a_criterion_for_all_hosts_is_open_until_all_have_run_together():
    first = accepted(5, Fabric().set_nic("h5", NIC, 0.5), **ON_ALL)
    second = accepted(["h3", "h4", "h5"], amends=first, **ON_ALL)
    assert headline(sheet_of(second)).endswith(OPEN)
    assert headline(sheet_of(accepted(5, amends=second, **ON_ALL))) == "Accepted: 5 hosts, all good."


def criterion(sheet, title):
    return next([str(cell) for cell in row] for row in leading_tables(sheet)[0].rows if row[0] == title)


def test_an_amended_report_says_who_ran_when_and_why_the_criterion_is_open_now():
    first = accepted(5, Fabric().set_nic("h5", NIC, 0.5), **ON_ALL)
    sheet = sheet_of(accepted(["h3", "h4", "h5"], amends=first, **ON_ALL))
    assert criterion(sheet, "All-reduce bus bandwidth")[2:4] == ["not run", "no run measured all the hosts together"]
    assert "It covers 3 hosts: h3, h4 and h5." in sheet["runs"][1]["lines"]


def test_a_test_that_was_chosen_and_could_not_run_is_not_accepted():
    sheet = sheet_of(accepted(3, soak="1m", perftest=False))
    assert headline(sheet) == "Only partly accepted: no fault is open on 3 hosts. Not run: rdma."
    assert criterion(sheet, "Tests")[2:5] == ["not run", "without rdma", "all"]


def test_a_missed_criterion_is_told_in_words():
    expect = {"gemm_tflops": 600, "allreduce_gb_per_s": {"all": 900}}
    repairs = leading_tables(sheet_of(accepted(4, Fabric(gpus={("h1", GPU): 0.8}), soak=0, expect=expect)))[-1]
    faults = " ".join(row[3] for row in repairs.rows)
    assert f"GPU {GPU} multiplies at 560 TFLOPS; the criterion is at least 600 TFLOPS (gemm_tflops)." in faults
    assert "; the criterion is at least 900 GB/s on all hosts (allreduce_gb_per_s)." in faults


def test_a_slowdown_of_one_nic_is_not_told_as_that_of_several_parts():
    def script(cluster):
        cluster.fabric.set_nic("h2", NIC, 0.5 if 100 < cluster.at_s < 125 else 1)

    (warning,) = leading_tables(sheet_of(accepted(4, soak="4m", script=script)))[1].rows
    assert warning[2].startswith("3 NICs slowed down")  # h2, and its partner in each of two cycles
    assert warning[2].endswith("A NIC also slows down its partner in a test, so some of them may be healthy.")


def test_hosts_that_join_later_open_it_again():
    first = accepted(3, **ON_ALL)
    assert headline(sheet_of(first)) == "Accepted: 3 hosts, all good."
    assert headline(sheet_of(accepted(["h3", "h4"], amends=first, **ON_ALL))).endswith(OPEN)


def test_a_warning_stays_until_its_host_has_run_again(visit, tmp_path):
    first = accepted(4, soak="5m", script=lambda cluster: cluster.hotter_c.update({("h1", GPU): 20}))
    second = accepted(["h3", "h4"], amends=first, soak="5m")
    page = visit(written(second, tmp_path) / "acceptance.html")
    expect(page.locator("h1")).to_have_text("Accepted: 4 hosts, all good. Read the 1 warning.")
    expect(page.locator("section", has_text="Read them before you sign")).to_contain_text(f"GPU {GPU} runs at")
    page.get_by_role("link", name="report.html").click()
    expect(page.locator("h1")).to_contain_text("Preflight passed")
    assert headline(sheet_of(accepted(["h1", "h2"], amends=second, soak="5m"))) == "Accepted: 4 hosts, all good."


def test_what_was_measured_under_load_stands_beside_the_criterion(visit, troubled):
    page = visit(troubled / "acceptance.html")
    compute = page.locator("tr", has_text="Matrix multiplication speed")
    expect(compute).to_contain_text(re.compile(r"best of up to three short tests.*sustained 63\d TFLOPS"))
    expect(page.locator("tr", has_text="That is below the 660 TFLOPS")).to_have_count(1)
    expect(page.locator("tr", has_text="Link rate")).to_contain_text(f"{NIC} of h6 carried no traffic")


def test_too_much_heat_is_dated_from_its_start(visit, troubled):
    said = visit(troubled / "acceptance.html").locator("tr", has_text="first exceeded").inner_text()
    began, peak = map(int, re.findall(r"[Aa]fter (\d+) min", said))
    assert 12 <= began <= 15 < 30 <= peak


def test_the_plots_name_a_removed_host_and_draw_the_criteria(visit, troubled):
    soak = visit(troubled / "acceptance.html").locator("#soak")
    expect(soak).to_contain_text("h2 left the soak")
    compute = soak.locator("figure").first
    expect(compute.locator("svg[role=img] text", has_text="h2")).to_be_visible()
    expect(compute.locator(".legend")).to_contain_text("slow until its host was removed")
    expect(compute.locator(".legend")).not_to_contain_text("transient")
    expect(soak.locator(".legend")).to_contain_text(["criterion, 660 TFLOPS", "criterion, 90 °C"])


def assert_each_page_stands_alone(pdf):
    pages = [" ".join(page.extract_text().split()) for page in pypdf.PdfReader(io.BytesIO(pdf)).pages]
    (signed,) = (page for page in pages if "For the buyer" in page)
    for words in ("Not accepted: 3 hosts", "Run day-1, started 2026-01-01", "6 hosts in group"):
        assert words in signed
    assert all(re.search(r"h\d \((good|bad)\)", page) for page in pages if "MI300X" in page)


def test_the_printed_page(visit, troubled):
    page = visit(troubled / "acceptance.html")
    expect(page.locator("tr", has_text="Transfers on")).to_contain_text(re.compile(r"\w{4}:0000:0006:0001"))
    assert_each_page_stands_alone(page.pdf())


@pytest.mark.matrix
def test_the_pdf(tmp_path):
    assert_each_page_stands_alone((written(troubled_soak(), tmp_path, ["pdf"]) / "acceptance.pdf").read_bytes())
