"""Turns on open connections: real runners and workers on loopback, under a leader whose turns follow a script."""

import asyncio
import os
import signal
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import Measurement, Member, Rail, Trial
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.suite import SPECS
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.turns import Transfer
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.coordination.channel import listen
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.coordination.roster import Roster
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.coordination.trial_control import TrialControl
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.coordination.turn_taking import TurnTaking

from lab.cluster import ROOT
from unit.real_runners import start_runner

pytestmark = pytest.mark.matrix
HOSTS = ("h1", "h2", "h3", "h4")
DEADLINE_S = 3
SETTINGS = {"tests": ["rail", "allreduce"], "measure_timeout_s": DEADLINE_S, "init_timeout_s": 20}
MIB = 2**20
ONE, OTHER = Trial("rail", ("h2", "h1"), (MIB,), "lo"), Trial("rail", ("h3", "h4"), (MIB,), "lo")
BOTH_PAIRS = [Transfer(ONE, ONE.hosts), Transfer(OTHER, OTHER.hosts)]


class Script:
    """In place of `Turns`. A generator gives the turns, and may do anything between them."""

    def __init__(self, turns):
        self._turns, self._taken = turns, []

    def next_turn(self):
        return next(self._turns, [])

    def take(self, transfer, measured):
        self._taken.append(measured)

    def measurements(self):
        return self._taken


class Hosts:
    def __init__(self, folder, stack, env):
        self._loop = asyncio.new_event_loop()
        self.roster = Roster(HOSTS, secret="secret", timeout_s=30, record=lambda _: None)
        server, port = self._loop.run_until_complete(listen(self.roster.welcome, "127.0.0.1", ()))
        stack.callback(self._close, server)
        self.runners = {}
        for name in HOSTS:
            member = Member(name, rails=(Rail("lo", "lo", netdev="lo"),))
            self.runners[name] = stack.enter_context(start_runner(folder, member, port, SETTINGS, env=env.get(name)))
            stack.callback(self.runners[name].kill)
        self.until(lambda: len(self.roster.ready) == len(HOSTS))

    def _close(self, server):
        server.close()
        self.until(lambda: len(self.roster.lost) == len(HOSTS))
        self._loop.close()

    def until(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            self._loop.run_until_complete(asyncio.sleep(0.05))

    def round(self, trials, turns):
        """What each transfer gave, in order."""
        controls = []
        for trial in trials:
            blank = Measurement(trial.test, trial.hosts, trial.rail)
            controls.append(TrialControl(self.roster, trial, SPECS[trial.test], dict.fromkeys(HOSTS, 1), blank))
        taking = TurnTaking(self.roster, Script(iter(turns)), controls, own_host="h1")
        taken = self._loop.run_until_complete(asyncio.wait_for(taking.run(), 120))
        assert self.roster.inboxes == {}
        return taken

    def workers(self, host):
        (fork_server,) = children(self.runners[host].pid)
        return [pid for pid in children(fork_server) if is_running(pid)]

    def signal_workers(self, host, number):
        for pid in self.workers(host):
            os.kill(pid, number)


def children(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def stat(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def is_running(pid):
    try:
        return stat(pid)[0] != "Z"
    except OSError:
        return False


def cpu_s(pid):
    return sum(map(int, stat(pid)[11:13])) / os.sysconf("SC_CLK_TCK")


def statuses(taken):
    return [[item.status for item in measured] for measured in taken]


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    with ExitStack() as stack:
        yield Hosts(tmp_path_factory.mktemp("hosts"), stack, {})


def test_a_transfer_measures_the_directions_that_it_names(hosts):
    taken = hosts.round([ONE], [[Transfer(ONE, senders)] for senders in (("h1",), ("h2",), ONE.hosts, ("h1",))])
    forth, back = ("h1", "h2"), ("h2", "h1")
    assert [[item.hosts for item in measured] for measured in taken] == [[forth], [back], [back, forth], [forth]]
    assert [item.retransmitted is None for measured in taken for item in measured] == [False, False, True, True, False]
    assert all(item.busbw_gb_per_s > 0 and item.size_bytes == MIB for measured in taken for item in measured)


def test_a_later_turn_of_a_collective_measures_only_its_largest_size(hosts):
    trial = Trial("allreduce", ("h4", "h1", "h3"), (4096, 65536))
    taken = hosts.round([trial], [[Transfer(trial)]] * 2)
    assert [[item.size_bytes for item in measured] for measured in taken] == [[4096, 65536], [65536]]
    assert {(item.status, item.hosts) for measured in taken for item in measured} == {("ok", trial.hosts)}


def test_a_pair_waits_longer_than_its_deadline_and_uses_no_cpu(hosts):
    def turns():
        yield BOTH_PAIRS
        before = {pid: cpu_s(pid) for pid in hosts.workers("h1")}
        time.sleep(DEADLINE_S + 1)
        assert max(cpu_s(pid) - then_s for pid, then_s in before.items()) < 0.2
        yield BOTH_PAIRS
        assert hosts.workers("h1") == list(before)

    assert statuses(hosts.round([ONE, OTHER], turns())) == [["ok", "ok"]] * 4


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGKILL, "crashed"), (signal.SIGSTOP, "timeout")])
def test_a_worker_that_is_lost_while_it_waits_fails_its_own_pair_alone(hosts, sent, status):
    def turns():
        hosts.signal_workers("h2", sent)
        yield BOTH_PAIRS
        yield BOTH_PAIRS[1:]

    assert statuses(hosts.round([ONE, OTHER], turns())) == [[status], ["ok", "ok"], ["ok", "ok"]]
    assert statuses(hosts.round([ONE], [BOTH_PAIRS[:1]])) == [["ok", "ok"]]


def test_a_worker_that_dies_after_its_last_turn_is_heard_of(hosts):
    def turns():
        yield BOTH_PAIRS[:1]
        hosts.signal_workers("h1", signal.SIGKILL)

    assert statuses(hosts.round([ONE], turns())) == [["ok", "ok"], ["crashed"]]


def test_wrong_values_a_lost_runner_and_a_lost_leader(tmp_path):
    faulty = {"PYTHONPATH": str(ROOT / "tests/lab/faulty_torch"), "LAB_TORCH_FAULT": "wrong in a stream"}
    with ExitStack() as stack:
        hosts = Hosts(tmp_path, stack, {"h1": faulty})
        taken = hosts.round([ONE], [[Transfer(ONE, ("h2",))], [Transfer(ONE, ("h1",))]])
        assert statuses(taken) == [["ok"], ["wrong"]]

        def lose_a_runner():
            hosts.runners["h1"].kill()
            yield BOTH_PAIRS

        assert statuses(hosts.round([ONE, OTHER], lose_a_runner())) == [["lost"], ["ok", "ok"]]
        assert statuses(hosts.round([ONE, OTHER], [BOTH_PAIRS[1:]])) == [["lost"], ["ok", "ok"]]

        waiting = hosts.workers("h3") + hosts.workers("h4")

        def lose_the_leader():
            yield BOTH_PAIRS[1:]
            for channel in hosts.roster.joined.values():
                hosts._loop.call_soon_threadsafe(channel.close)

        assert statuses(hosts.round([OTHER], lose_the_leader())) == [["ok", "ok"], ["lost"]]
        hosts.until(lambda: not any(map(is_running, waiting)))
        assert [hosts.runners[name].wait(30) for name in HOSTS[1:]] == [0, 0, 0]
