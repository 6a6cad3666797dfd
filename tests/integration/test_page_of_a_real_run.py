"""The pages in Chromium, from real traffic. The unit tests open simulated runs."""

import os
import re
import shutil
import signal

import pytest
from playwright.sync_api import expect, sync_playwright

from lab.cluster import ROOT
from lab.fabric import address
from lab.playbook import preflight, start, tool

SWEEP = {"preflight_tests": "rail,allreduce", "preflight_sizes_mb": "0.25,1,4", "preflight_group_sizes": "2,all"}
COLLECTION = {"env": {"ANSIBLE_COLLECTIONS_PATH": str(ROOT / "collections")}}


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        opened, errors = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        opened.on("pageerror", errors.append)
        yield opened
    assert errors == []


@pytest.mark.matrix
def test_a_sweep_of_sizes_in_two_groups_against_a_baseline(new_lab, page):
    lab = new_lab(7)
    lab.write_inventory(**{name: {"preflight_group": "a" if name <= "h4" else "b"} for name in lab.names})
    first = preflight(lab, **SWEEP).report["run"]["id"]
    result = preflight(lab, preflight_baseline="reports/latest", **SWEEP)
    page.goto((result.folder / "report.html").as_uri())
    expect(page.locator("#baseline")).to_contain_text(f"compared with {first}")
    plots = page.locator("#collectives figure")
    expect(plots.locator("figcaption")).to_contain_text(["allreduce in group “a”", "allreduce in group “b”"])
    by_size = plots.first.get_by_role("img", name="by message size")
    lines = [line.get_attribute("points").split() for line in by_size.locator("polyline").all()]
    assert [len(set(points)) for points in lines] == [3, 3]  # pairs, and all four
    expect(plots.first.get_by_role("img", name="by hosts")).to_be_visible()


@pytest.mark.matrix
def test_a_failing_run_leads_from_its_card_to_a_ticket_with_the_proof(new_lab, page):
    lab = new_lab(4)
    lab.fabric.slow("h3", "rail1", 0.5)
    page.goto((preflight(lab).folder / "report.html").as_uri())
    expect(page.locator("#problems article.bad h3")).to_contain_text(["h3 is bad: rail1"])
    expect(page.locator(".heat").first.locator("tr", has_text="h3 bad").locator(".slow")).to_have_count(1)
    page.locator("#problems article.bad").get_by_role("link", name="h3").click()
    ticket = page.locator("#host-h3 pre").first
    expect(ticket).to_contain_text(f"IP addresses: {address('h3', 'rail1')}")
    expect(ticket).to_contain_text(re.compile(r"round \d+ +h[124] +[\d.]+ Mb/s \(slow\)"))
    expect(page.locator("#proofs")).not_to_contain_text("Gb/s")


@pytest.mark.matrix
def test_an_amended_acceptance_its_proof_and_its_history(new_lab, page):
    lab = new_lab(4)
    lab.fabric.slow("h4", "rail1", 0.5)
    brief = {"preflight_tests": "rail,allreduce", "preflight_sizes_mb": 2, **COLLECTION}
    brief["playbook"] = ROOT / "playbooks/accept.yml"
    expected = {"rails": 2, "allreduce_gb_per_s": {"all": 0.001}}
    first = preflight(lab, preflight_soak="6s", preflight_expect=expected, **brief).folder.resolve()
    for name in ("evidence/h4.txt", "report.md"):
        proof = (first / name).read_text()
        assert re.search(r"The threshold is \d+ Mb/s, which is 85% of the expected \d+ Mb/s", proof)
        assert len(re.findall(r"round \d+\W+h[123]\W+[\d.]+ Mb/s \(slow\)", proof)) >= 2

    lab.fabric.slow("h4", "rail1", 1)
    second = preflight(lab, "--limit=h3,h4", preflight_amend=str(first), **brief)
    assert second.report["output_errors"] == []
    page.goto((second.folder / "acceptance.html").as_uri())
    expect(page.locator("h1")).to_contain_text("Not shown to be met: All-reduce bus bandwidth.")
    expect(page.locator("tr", has_text="passed since")).to_contain_text("rail1")
    expect(page.locator(".signatures")).to_contain_text(first.name)

    assert tool("history", lab.folder / "user").code == 0
    page.goto((first.parent / "history.html").as_uri())
    page.locator("tr", has_text="h4 is bad").first.get_by_role("link").click()
    expect(page.locator("#proofs h3")).to_contain_text(["h4: NIC rail1"])


@pytest.mark.matrix
def test_an_interrupted_tuning_has_no_winner(new_lab, page):
    lab = new_lab(2)
    run = 'echo speed "${SPEED:-100}"; sleep 1'
    tuning = start(
        lab,
        "-v",
        playbook=ROOT / "playbooks/tune.yml",
        preflight_tests="step",
        preflight_payloads=[{"name": "step", "run": run, "figure": r"speed (\d+)", "unit": "steps/s"}],
        preflight_tune_for="step",
        preflight_variants={"fast": {"SPEED": "120"}, "slow": {"SPEED": "80"}},
        **COLLECTION,
    )
    tuning.wait_for("tuning, test run 5 of at least 12")
    os.killpg(tuning.process.pid, signal.SIGINT)
    result = tuning.finish()
    page.goto((result.folder / "report.html").as_uri())
    expect(page.locator(".tuning")).to_contain_text("Not finished")
    expect(page.locator(".tuning tr", has_text="SPEED=120")).to_contain_text(["not finished"])
    expect(page.locator(".tuning tr", has_text="SPEED=120")).to_contain_text(["+20.0%"])
    assert "SPEED" not in (result.folder / "tuned.yml").read_text()
