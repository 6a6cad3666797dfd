"""history.html, in Chromium."""

import re

import pytest
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.history.summary import (
    read_history,
    write_history,
)
from playwright.sync_api import expect

from unit.report.scenarios import NIC, nights


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nights")
    nights(folder, count=14)
    write_history(folder, read_history(folder))
    return folder


def section(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title))


def test_a_decline_and_its_percentage_agree(visit, reports):
    row = section(visit(reports / "history.html"), "Getting worse").locator("tbody tr").inner_text()
    first, latest, change = map(int, re.search(r"(\d+) on \S+\s+(\d+) on \S+\s+(-\d+)%", row).groups())
    assert change == round(100 * (latest / first - 1)) < -10


def test_every_failed_run_is_listed(visit, reports):
    page = visit(reports / "history.html")
    faults = ["h4 is bad (rail.slow", "rail.failed bnxt_re7", "rail.failed bnxt_re7", "h3 is bad", "h3 is bad"]
    expect(section(page, "Runs that failed").locator("tbody tr")).to_contain_text(faults)
    expect(page.locator("#runs tbody tr")).to_have_count(14)
    assert "[2026-01-05 09:00](preflight-6N-20260105-090000/report.html)" in (reports / "history.md").read_text()


def test_a_flapping_nic_leads_to_the_night_on_which_it_failed(visit, reports):
    page = visit(reports / "history.html")
    flapping = section(page, "Flapping NICs")
    expect(flapping).to_contain_text("2026-01-02, 2026-01-04")
    flapping.get_by_role("link").click()
    expect(page.locator("#problems h3")).to_contain_text(f"h3 is bad: {NIC}")
    expect(page.locator("header")).to_contain_text("2026-01-04")
