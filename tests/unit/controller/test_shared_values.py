"""Hosts that have equal values share files, memory and text. None of them may get another host's value."""

import errno
import json
import os
from dataclasses import asdict, replace

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import (
    Measurement,
    measurement_from_json,
    without_nones,
)
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.report import measurement_json
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.run.shelves import Shelf
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.content.host_texts import HostTexts

from simulation.cluster import simulated_run

VALUES = {
    "h1": {"gpus": ["a", "b"], "ports": [{"rate": 400, "gids": [1, 2]}, {"rate": 400, "gids": [3]}]},
    "h2": {"gpus": ["a", "b"], "ports": [{"rate": 400, "gids": [1, 2]}, {"rate": 400, "gids": [3]}]},
    "h3": {"gpus": ["a", "b"], "ports": [{"rate": 200, "gids": [1, 2]}], "busy": None},
    "h4": {"gpus": None, "ports": [{"rate": 200, "gids": [1, 2, 5]}, {}, []]},
    "h5": [],
}


@pytest.mark.parametrize("has_links", [True, False])
def test_each_host_keeps_its_own_value(tmp_path, monkeypatch, has_links):
    def refuse(*names):
        raise OSError(errno.EPERM, "Operation not permitted")

    if not has_links:
        monkeypatch.setattr(os, "link", refuse)
    shelf = Shelf(tmp_path, "facts")
    shelf.put_each(VALUES)
    assert shelf.path("h1").samefile(shelf.path("h2")) == has_links
    found = shelf.get_each(["h0", *VALUES])
    assert found == VALUES
    assert found["h3"]["gpus"] is found["h1"]["gpus"]
    shelf.put("h1", value="changed")
    assert shelf.get_each(["h1", "h2"]) == {"h1": "changed", "h2": VALUES["h2"]}
    shelf.put_each({"h1": 1, "h2": 1})
    assert shelf.get_each(["h1", "h2"]) == {"h1": 1, "h2": 1}


def test_the_text_of_a_host_is_that_of_the_whole_host():
    hosts = dict(simulated_run(4).hosts)
    hosts["h2"] = replace(hosts["h2"], verdict="unreachable", record=replace(hosts["h2"].record, facts=None))
    texts = HostTexts(hosts)
    assert [texts[name] for name in hosts] == [json.dumps(host.to_json()) for host in hosts.values()]


def test_a_measurement_is_stored_alike_however_it_was_made():
    made = Measurement("rail", ("h1", "h2"), "r0", settings_read=("A",), load=2, figures={"duplex": 1.5})
    stored = measurement_json(made)
    assert (stored["error"], list(stored)[-4:]) == (None, ["detail", "figures", "settings_read", "load"])
    for data in (without_nones(made), asdict(made), {**stored, "of_a_later_release": 1}):
        read = measurement_from_json(json.loads(json.dumps(data)))
        assert (read, vars(read)) == (made, vars(made))
        assert json.dumps(measurement_json(read)) == json.dumps(stored)
