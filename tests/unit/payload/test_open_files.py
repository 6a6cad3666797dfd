"""The first rank of a trial holds a connection from every other, and a login allows only 1,024 open files."""

import resource
import socket
from contextlib import ExitStack

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import Group, Member, Rail
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.verdict.judge import verdicts_from
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.verdict.startup import startup_findings
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.coordination.channel import Channel
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.coordination.leader import Leader

from unit.real_runners import run_group

pytestmark = pytest.mark.matrix  # each runner imports torch
OTHER_RANKS = 1200
ALLREDUCE = {"tests": ["allreduce"], "sizes_mb": [0.01], "init_timeout_s": 20}


def two_hosts(ranks=1):
    return Group("g", tuple(Member(name, ranks, (Rail("lo", "lo", netdev="lo"),)) for name in ("h1", "h2")))


@pytest.fixture
def other_ranks(monkeypatch):
    """Connections to the first trial's store, which are made just before its own ranks are told to connect."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    connections, send = [], Channel.send
    with ExitStack() as stack:

        def connect_first(channel, kind, **message):
            while kind == "go" and len(connections) < OTHER_RANKS:
                connections.append(stack.enter_context(socket.create_connection(message["endpoints"][0], timeout=30)))
            send(channel, kind, **message)

        monkeypatch.setattr(Channel, "send", connect_first)
        yield connections
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_a_store_holds_more_ranks_than_the_logins_soft_limit(tmp_path, other_ranks):
    login = {"open_files": (1024, 2048)}
    ran = run_group(tmp_path, two_hosts(), ALLREDUCE, {"h1": login, "h2": login})
    assert len(other_ranks) == OTHER_RANKS
    assert [(item.status, item.error) for item in ran.measurements] == [("ok", None)]


def test_a_hard_limit_that_is_too_low_for_the_ranks_is_the_set_ups_fault(tmp_path, monkeypatch):
    async def refuse(*_):
        raise AssertionError("a trial of 1,200 workers was about to start")

    monkeypatch.setattr(Leader, "measure", refuse)
    login = {"open_files": (1024, 1024)}
    ran = run_group(tmp_path, two_hosts(ranks=600), ALLREDUCE, {"h1": login, "h2": login})
    findings = startup_findings(ran.startups)
    assert (ran.measurements, verdicts_from(findings)) == ([], {"h1": "untested", "h2": "untested"})
    assert {item.check for item in findings} == {"setup.open_files"}
    assert "the hard limit is 1024" in findings[0].message
