"""report.html, in Chromium."""

import shutil

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.report import Report
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.folder import write_report
from playwright.sync_api import expect, sync_playwright

from simulation import Fabric
from simulation.cluster import simulated_report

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
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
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
    page.fill("#search", "h1024")
    page.locator(".host:visible summary").click()
    expect(page.locator(".host:visible")).to_contain_text("Best figures")
