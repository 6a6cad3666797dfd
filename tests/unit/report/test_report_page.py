"""report.html, in Chromium."""

import shutil
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.checks import finding
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import HostRecord
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.report import Report
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.content.document import build_report
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.storage.folder import write_report
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.storage.stored import snapshot_of
from playwright.sync_api import expect, sync_playwright

from simulation import Fabric
from simulation.cluster import facts_numbered, simulated_report, simulated_run
from unit.hosts import as_stored

MARKUP = "<img src=x onerror=document.title='run'></script>&amp;"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def show(browser, tmp_path):
    page, trouble = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.on("pageerror", trouble.append)
    page.on("console", trouble.append)
    page.on("request", lambda request: request.url.endswith("/report.html") or trouble.append(request.url))

    def open_(report):
        write_report(tmp_path, Report.load(report))
        assert report["output_errors"] == []
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield open_
    page.close()
    assert trouble == []


@pytest.fixture(scope="module")
def faulty():
    fabric = Fabric(noise=0.01).set_nic("h3", "bnxt_re1", 0.7).set_nic("h6", "bnxt_re4", 0)
    for number in range(1, 9):
        fabric.set_nic(f"h{number}", "bnxt_re7", 0.4)
    return simulated_report(8, fabric, skip_checks="host.shm")


def test_the_first_screen_says_what_to_do(show, faulty):
    page = show(faulty)
    expect(page.locator("h1")).to_contain_text("Preflight failed")
    problems = page.locator("#problems article")
    expect(problems).to_contain_text(["bnxt_re1", "bnxt_re4", "bnxt_re7"])
    for problem in problems.all():
        expect(problem.locator(".remedy")).to_be_in_viewport(ratio=1)
    expect(page.locator("#left-out")).to_contain_text("host.shm")
    expect(page.locator(".heat").first).to_contain_text("▼")
    expect(page.locator("#convictions")).to_contain_text("h3")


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
    page.fill("#search", "h1024")
    page.locator(".host:visible summary").click()
    expect(page.locator(".host:visible")).to_contain_text("Best figures")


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
        expect(row.locator("pre").first).to_contain_text("pci: 0000:23:00.0")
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
