"""report.html, in Chromium."""

import io
from dataclasses import replace

import pypdf
import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.checks import finding
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import HostRecord
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.report import Report
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.content.document import build_report
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.storage.stored import snapshot_of
from playwright.sync_api import expect

from simulation import Fabric
from simulation.cluster import facts_numbered, simulated_report, simulated_run
from unit.hosts import as_stored
from unit.report.scenarios import with_a_narrow_leaf, written

MARKUP = "<img src=x onerror=document.title='run'></script>&amp;"


@pytest.fixture
def show(visit, tmp_path):
    return lambda report: visit(written(Report.load(report), tmp_path) / "report.html")


@pytest.fixture(scope="module")
def faulty():
    fabric = Fabric(noise=0.01).set_nic("h3", "bnxt_re1", 0.7).set_nic("h6", "bnxt_re4", 0)
    for number in range(1, 9):
        fabric.set_nic(f"h{number}", "bnxt_re7", 0.4)
    return simulated_report(8, fabric, skip_checks="host.shm")


def test_the_first_screen_says_what_to_do(show, faulty):
    page = show(faulty)
    expect(page.locator("h1")).to_contain_text("Preflight failed")
    problems = page.locator("#problems article, #network article")
    expect(problems).to_contain_text(["bnxt_re1", "bnxt_re4", "bnxt_re7"])
    for problem in problems.all():
        expect(problem.locator(".remedy")).to_be_in_viewport(ratio=1)
    expect(page.locator("#left-out")).to_contain_text("host.shm")
    expect(page.locator(".heat").first).to_contain_text("▼")
    expect(page.locator("#proofs")).to_contain_text("h3")


def test_search_filter_and_details_by_keyboard(show, faulty):
    page = show(faulty)
    page.select_option("#verdict", "bad")
    expect(page.locator(".host:visible b")).to_have_text(["h3", "h6"])
    page.fill("#search", "BNXT_RE4")
    expect(page.locator("#shown")).to_have_text("1 of 8 hosts")
    page.keyboard.press("Enter")
    expect(page.locator(".host:visible > summary")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator(".host:visible")).to_contain_text("NCCL_IB_HCA==bnxt_re0:1")


def test_a_phone_needs_no_sideways_scrolling(show, faulty):
    page = show(faulty)
    page.set_viewport_size({"width": 360, "height": 700})
    page.locator(".host summary").first.click()
    expect(page.locator(".host").first).to_contain_text("Facts")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_markup_from_hosts_and_users_stays_text(show):
    fabric = Fabric().set_nic(MARKUP, "bnxt_re1", 0.5)
    page = show(simulated_report([MARKUP, "h2", "h3", "h4"], fabric, env={"NOTE": MARKUP}))
    expect(page.locator("#problems")).to_contain_text(MARKUP)
    page.locator(".host summary").first.click()
    expect(page.locator(".host").first).to_contain_text(f"NOTE={MARKUP}")
    assert page.locator("img[src=x]").count() == 0


def test_a_thousand_hosts_fit_in_5_mb_and_one_cause_is_one_entry(show, tmp_path):
    fabric = Fabric(noise=0.02)
    for number in range(1, 1001, 5):
        fabric.set_nic(f"h{number}", "bnxt_re2", 0.6)
    page = show(simulated_report(1024, fabric, check=dict))
    assert (tmp_path / "report.html").stat().st_size < 5e6
    expect(page.locator("#problems article")).to_have_count(1)
    expect(page.locator(".axis").first).to_contain_text("h1024")
    expect(page.locator(".slow-hosts a")).to_have_count(200)
    page.fill("#search", "h77")
    expect(page.locator(".host:visible b")).to_have_text(["h77"])
    page.fill("#search", "h1024")
    page.locator(".host:visible summary").click()
    expect(page.locator(".host:visible")).to_contain_text("Best results")


@pytest.fixture(scope="module")
def varied():
    """Every verdict, two groups, a baseline, and a sweep of sizes."""
    fabric = Fabric(noise=0.01, gpus={("gpu05", "0000:14:00.0"): 0.6}).set_nic("gpu03", "bnxt_re1", 0.7)
    fabric.paths[frozenset(("gpu07", "gpu08")), "bnxt_re2"] = 0
    first = simulated_run([f"gpu{number:02}" for number in range(1, 11)], fabric, level="full")
    records = first.records
    for number, name in enumerate(("other1", "other2"), 20):
        records[name] = replace(records["gpu01"], facts=facts_numbered(number), settings={"group": "other"})
    records["gone"] = HostRecord(problems=(finding("host.unreachable", "gone", "No route to host."),))
    return as_stored(build_report(first.run, records, first.measurements, snapshot_of(first)))


def test_lists_can_be_copied_and_a_card_leads_to_its_hosts_ticket(show, varied):
    assert all(varied["counts"].values())
    page = show(varied)
    expect(page.locator("#good")).to_have_value("gpu01,gpu02,gpu04,gpu06,gpu09,gpu10")
    page.locator("#lists button").first.click()
    expect(page.locator("#lists button").first).to_have_text("Copied")
    expect(page.locator(".heat").last).to_contain_text("gpu05")
    link, row = page.locator("#problems a", has_text="gpu03"), page.locator("#host-gpu03")
    for _ in range(2):
        page.select_option("#verdict", "good")
        link.click()
        expect(row.locator("pre").first).to_contain_text("PCI address: 0000:23:00.0")
        expect(page.locator("#verdict")).to_have_value("")
        row.locator("summary").first.click()
    page.select_option("#verdict", "good")
    page.evaluate("getSelection().selectAllChildren(document.getElementById('hosts'))")
    assert page.evaluate("String(getSelection())").split()[-2:] == ["gpu09", "gpu10"]
    page.emulate_media(media="print")
    expect(page.locator("#filtered")).to_have_text(", filtered by verdict good")


def test_after_back_the_filter_and_the_list_agree(show, varied):
    page = show(varied)
    page.select_option("#verdict", "good")
    page.goto("about:blank")
    page.go_back()
    expect(page.locator(".host:visible")).to_have_count(6 if page.input_value("#verdict") else 13)


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        ("gpu01,gpu03", ["gpu03", "gpu01"]),
        ("gpu[01-02,09] absent7", ["gpu01", "gpu02", "gpu09"]),
        ("23:00.0 other", ["other1", "other2"]),
        ("23:00.0", ["gpu03"]),
        ("gpu01 bad", []),
        ("mi300x other", ["other1", "other2"]),
        ("enp6 other", ["other1", "other2"]),
    ],
)
def test_search_is_one_tab_away_and_finds_lists_and_addresses(show, varied, typed, found):
    page = show(varied)
    page.keyboard.press("Tab")
    page.keyboard.type(typed)
    expect(page.locator(".host:visible > summary b")).to_have_text(found)


def test_a_phones_heat_map_keeps_its_names_and_there_is_a_dark_theme(show, varied):
    page = show(varied)
    page.set_viewport_size({"width": 360, "height": 700})
    page.locator(".heat").first.locator("tbody tr").first.locator("td").last.scroll_into_view_if_needed()
    expect(page.locator(".heat").first.locator("tbody th").first).to_be_in_viewport(ratio=0.9)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(21, 24, 28)")


def test_a_hosts_details_show_no_control_character(show):
    report = simulated_report(4, Fabric().set_nic("h1", "bnxt_re1", 0.5), tests="rail")
    report["hosts"]["h1"]["findings"][0]["message"] = "It said \x1b\x07\x00\u202e and ended."
    row = show(report).locator("#host-h1")
    row.locator("summary").click()
    expect(row).to_contain_text("Findings")
    assert "It said      and ended." in row.locator("p").first.text_content()
    assert "\n" in row.locator("pre").first.text_content()


def test_the_search_says_what_it_left_out(show, varied):
    page = show(varied)
    page.fill("#search", "gpu01,gpu77 gpu[10-11]")
    expect(page.locator("#remark")).to_have_text("Not in this run: gpu77, gpu11.")
    page.fill("#search", "23:00.0")
    expect(page.locator("#remark")).to_have_text("11 more have such a part, with no finding on it.")


def test_only_the_last_copy_is_confirmed_and_only_for_a_moment(show, faulty):
    page = show(faulty)
    page.clock.install()
    buttons = page.locator("#lists button")
    buttons.first.click()
    buttons.last.click()
    expect(buttons).to_have_text(["Copy", "Copied"])
    page.clock.fast_forward(3000)
    expect(buttons).to_have_text(["Copy", "Copy"])


def test_a_ticket_can_be_copied_and_links_to_its_file(show, faulty, tmp_path):
    page = show(faulty)
    page.locator("#problems a", has_text="h6").click()
    page.locator("#host-h6 h3", has_text="For the ticket").get_by_role("button").click()
    page.locator("#good").evaluate("box => { box.readOnly = false; box.select(); }")
    page.keyboard.press("Control+V")
    assert page.input_value("#good").strip() == (tmp_path / "evidence/h6.txt").read_text().strip()
    expect(page.locator("#host-h6 h3", has_text="Environment").get_by_role("button")).to_have_text("Copy")
    page.get_by_role("link", name="evidence/h6.txt").click()
    expect(page.locator("body")).to_contain_text("h6, tested")


def test_back_returns_from_a_host_to_the_cards(show, faulty):
    page = show(faulty)
    for name in ("h3", "h6", "h6"):
        card = page.locator("#problems a", has_text=name)
        card.click()
        expect(page.locator(f"#host-{name} summary").first).to_be_in_viewport()
        page.go_back()
        expect(card).to_be_in_viewport()
        card.click()
        expect(card).not_to_be_in_viewport()


def test_a_phone_shows_the_host_lists_and_every_column_of_the_heat_map(show, faulty):
    page = show(faulty)
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.locator("#not-good").bounding_box()["width"] > 300
    assert page.locator(".rails .scroll").first.evaluate("box => box.scrollWidth <= box.clientWidth")
    expect(page.locator(".heat").first.locator("tbody th", has_text="bad")).to_have_text(["h3 bad", "h6 bad"])


def test_a_collectives_chart_has_its_unit_size_and_threshold(show, varied):
    chart = show(varied).get_by_role("img", name="bus bandwidth, GB/s, by hosts, with messages of 1024 MiB").first
    expect(chart.locator("text", has_text="GB/s")).to_be_visible()
    assert chart.locator(".thresholds").get_attribute("d").count("M") > 1


def test_the_networks_owner_has_a_section_with_the_pairs(show):
    page = show(as_stored(with_a_narrow_leaf()))
    expect(page.locator("#network h3").first).to_contain_text("leaf L1")
    expect(page.locator("#network tbody a", has_text="h9").first).to_be_visible()
    expect(page.locator("#network .remedy").first).to_be_in_viewport()
    expect(page.locator("main")).not_to_contain_text("No problem was found")


def test_print_has_the_tickets_and_whole_host_lists_in_place_of_a_row_for_each_good_host(show):
    page = show(simulated_report(100, Fabric().set_nic("h7", "bnxt_re2", 0.6), tests="rail", check=dict))
    printed = " ".join(each.extract_text() for each in pypdf.PdfReader(io.BytesIO(page.pdf())).pages)
    assert ("h7, tested 2026" in printed, "h[1-6,8-100]" in printed) == (True, True)
    assert printed.count("good") < 10


def test_a_run_that_fails_for_lack_of_hosts_does_not_say_that_all_is_well(show):
    page = show(simulated_report(3, tests="gemm", min_good=4))
    expect(page.locator("#problems h2")).to_have_text("No fault was found, but the job needs more hosts")


def test_a_hosts_details_call_a_dead_nic_failed(show, faulty):
    row = show(faulty).locator("#host-h6")
    row.locator("summary").click()
    expect(row).to_contain_text("rail bnxt_re4 sending: failed")
