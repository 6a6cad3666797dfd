"""An inventory of made-up hosts that the real playbook can inspect, through the connection `made_up`."""

import json
from pathlib import Path

from .cluster import facts_numbered

ENVIRONMENT = {"ANSIBLE_CONNECTION_PLUGINS": str(Path(__file__).with_name("connection"))}


def write_inventory(path, count, change=lambda facts: None):
    """`change` gets each host's facts. It may add `takes_s`, for which the inspection then waits."""
    hosts = {}
    for number in range(1, count + 1):
        facts = facts_numbered(number)
        change(facts)
        file = path.with_name(f"facts-{number}.json")
        file.write_text(json.dumps(facts))
        hosts[f"h{number}"] = {"ansible_host": str(file)}
    variables = {"ansible_connection": "made_up", "ansible_python_interpreter": "python3", "preflight_level": "inspect"}
    path.write_text(json.dumps({"all": {"hosts": hosts, "vars": variables}}))
    return path


def with_a_rail_down(facts):
    if facts["hostname"] == "h2":
        port = next(port for port in facts["rdma"] if port["device"] == "bnxt_re2")
        port.update(state="DOWN", physical_state="Polling")
