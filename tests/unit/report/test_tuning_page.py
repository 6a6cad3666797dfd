"""What the page and tuned.yml say of a tuning."""

import pytest
import yaml
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.content.tuning import tuned_groups
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.terminal import summary
from playwright.sync_api import expect

from lab.schema import validated
from simulation.cluster import simulated_run
from unit.hosts import as_stored
from unit.report.scenarios import tuned, written


@pytest.fixture(scope="module")
def finished():
    return tuned({"a": 1, "slow": 0.8, "c": 1, "d": 1, "e": 1, "f": 1, "best": 1.2})


@pytest.mark.parametrize("rounds", [0, 5])
def test_a_tuning_that_is_cut_short_has_no_winner(visit, tmp_path, rounds):
    report = tuned({"best": 1.2}, rounds=rounds)
    section = visit(written(report, tmp_path) / "report.html").locator(".tuning")
    expect(section).to_contain_text("Not finished")
    expect(section.page.locator("#problems h3")).to_contain_text("Failure: group “g”")
    expect(section.get_by_role("cell", name="winner")).to_have_count(0)
    adopted = (tmp_path / "tuned.yml").read_text()
    assert ("# Not finished" in adopted, yaml.safe_load(adopted)) == (True, {"preflight_env": {}})
    assert validated(as_stored(report))["tuning"]["g"]["winner"] is None
    assert not [line for _, line in summary(report, tmp_path, silent=False) if "adopt" in line]


def test_a_slower_variant_is_called_so_and_the_range_holds_the_true_gain(finished):
    (group,) = tuned_groups(finished)
    assert [group.standing(name) for name in ("slow", "a", "best")] == ["slower by 20%", "no clear gain", "winner"]
    low, high = group.result["variants"]["best"]["gain_range"]
    assert 0.15 < low < 0.2 < high < 0.25


@pytest.mark.parametrize(("width", "media"), [(1280, "screen"), (360, "screen"), (700, "print")])
def test_the_winners_settings_are_in_view(visit, tmp_path, finished, width, media):
    page = visit(written(finished, tmp_path) / "report.html")
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(media=media)
    expect(page.locator(".tuning pre")).to_have_text("NCCL_MIN_NCHANNELS=7")
    assert page.locator(".tuning .scroll").first.evaluate("box => box.scrollWidth <= box.clientWidth")
    colours = page.locator(".tuning .legend path").evaluate_all("all => all.map(each => getComputedStyle(each).color)")
    assert (len(colours), colours.count(colours[0]), colours.count(colours[1])) == (8, 1, 1)


def test_a_variant_that_changes_nothing_or_is_misspelt_is_marked():
    present = simulated_run(1, level="inspect").records["h1"].profile.env["GLOO_SOCKET_IFNAME"]
    variants = {"same": {"GLOO_SOCKET_IFNAME": present}, "typo": {"GLOO_SOCKET_IFNAM": "x"}}
    (group,) = tuned_groups(tuned({}, variants=variants))
    current, same, typo = group.table.rows
    assert current[-2] == f"GLOO_SOCKET_IFNAME={present}"
    assert same[-1] == "The current settings already have these values."
    assert typo[-1] == "GLOO_SOCKET_IFNAM may be a misspelling of GLOO_SOCKET_IFNAME."
