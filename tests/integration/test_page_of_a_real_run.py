"""report.html in Chromium, from real traffic. The unit tests open simulated runs."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from lab.playbook import preflight

SWEEP = {"preflight_tests": "rail,allreduce", "preflight_sizes_mb": "0.25,1,4", "preflight_group_sizes": "2,all"}


@pytest.mark.matrix
def test_a_sweep_of_sizes_in_two_groups_against_a_baseline(new_lab):
    lab = new_lab(7)
    lab.write_inventory(**{name: {"preflight_group": "a" if name <= "h4" else "b"} for name in lab.names})
    first = preflight(lab, **SWEEP).report["run"]["id"]
    result = preflight(lab, preflight_baseline="reports/latest", **SWEEP)
    with sync_playwright() as playwright:
        page, errors = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        page.on("pageerror", errors.append)
        page.goto((result.folder / "report.html").as_uri())
        expect(page.locator("#baseline")).to_contain_text(f"compared with {first}")
        plots = page.locator("#collectives figure")
        expect(plots.locator("figcaption")).to_contain_text(["allreduce in a", "allreduce in b"])
        by_size = plots.first.get_by_role("img", name="by message size")
        lines = [line.get_attribute("points").split() for line in by_size.locator("polyline").all()]
        assert [len(set(points)) for points in lines] == [3, 3]  # pairs, and all four
        expect(plots.first.get_by_role("img", name="by hosts")).to_be_visible()
    assert errors == []
