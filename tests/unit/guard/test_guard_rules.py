"""The guard's decisions, without any process."""

import signal
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.topology import Place, Topology
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._guard.rules.choice import choose
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._guard.rules.ending import HostState, Limits, ending_of

LIMITS = Limits(stall_s=600, unreachable_s=5, start_skew_s=10)
WORKING = HostState(traffic_s=999)
WAITING = HostState(traffic_s=980)
TOLD_TO_END = replace(WAITING, signal=signal.SIGTERM, signal_s=990)
WARNED = replace(WAITING, signal=signal.SIGUSR1, signal_s=990)


def exited(state, code, at_s=990):
    return replace(state, code=code, exited_s=at_s)


@pytest.mark.parametrize(
    ("states", "how"),
    [
        pytest.param([WORKING, WORKING], None, id="quiet, with traffic"),
        pytest.param([HostState(output_s=401), HostState()], None, id="one host prints"),
        pytest.param([HostState(output_s=399), HostState(traffic_s=399)], "stalled", id="neither"),
        pytest.param([exited(WORKING, 0), WORKING], None, id="one is done"),
        pytest.param([exited(WORKING, 0), exited(WORKING, 0)], "succeeded", id="all are done"),
        pytest.param([exited(WAITING, 1, 999), WAITING], None, id="the others get their last words"),
        pytest.param([exited(WAITING, 1, 997), WAITING], "failed", id="one has failed"),
        pytest.param([exited(HostState(output_s=995), 1, 995), HostState()], None, id="the others still start"),
        pytest.param([replace(WAITING, is_gone=True), WAITING], "failed", id="our task was killed"),
        pytest.param([replace(WAITING, unreachable_s=996), WAITING], None, id="a short silence"),
        pytest.param([replace(WAITING, unreachable_s=995), WAITING], "host_lost", id="a long silence"),
        pytest.param([replace(WAITING, unreachable_s=900), WORKING], None, id="only its management link is down"),
        pytest.param([replace(exited(WAITING, 0), unreachable_s=900), WAITING], None, id="lost when it was done"),
        pytest.param([exited(TOLD_TO_END, 1), TOLD_TO_END], None, id="one still saves"),
        pytest.param([exited(TOLD_TO_END, 1), exited(TOLD_TO_END, 1)], "signalled", id="all have saved"),
        pytest.param([exited(TOLD_TO_END, 1), replace(WAITING, unreachable_s=990)], "signalled", id="and one is lost"),
        pytest.param([exited(TOLD_TO_END, -15), WAITING], "failed", id="one host shuts down"),
        pytest.param([replace(TOLD_TO_END, unreachable_s=995), WAITING], "host_lost", id="and then powers off"),
        pytest.param([replace(TOLD_TO_END, traffic_s=1)] * 2, None, id="it saves in silence"),
        pytest.param([replace(WAITING, unreachable_s=900), WAITING], None, id="a lull while that link is down"),
        pytest.param([exited(WARNED, 1), exited(WARNED, 1)], "signalled", id="it obeys a warning"),
        pytest.param([exited(replace(WARNED, signal_s=1), 1)] * 2, "failed", id="it fails long after a warning"),
    ],
)
def test_how_an_attempt_ends(states, how):
    ending = ending_of(dict(zip(["h1", "h2"], states)), 1000, LIMITS)
    assert (ending and ending.how) == how


@pytest.mark.parametrize(
    ("first", "how"),
    [(HostState(), None), (exited(HostState(), 1, 900), "failed"), (HostState(unreachable_s=900), "host_lost")],
)
def test_silence_is_no_stall_where_the_traffic_cannot_be_seen(first, how):
    ending = ending_of({"h1": first, "h2": HostState()}, 1000, LIMITS._replace(sees_traffic=False))
    assert (ending and ending.how) == how


def test_the_cause_names_the_host_that_failed_first():
    ending = ending_of({"h1": exited(WAITING, 1, 992), "h2": exited(WAITING, -9, 991)}, 1000, LIMITS)
    assert (ending.cause, ending.hosts) == ("The command was killed by SIGKILL on h2.", ("h2", "h1"))


LEAVES = Topology({f"h{number}": Place({}, f"leaf{(number - 1) // 3}") for number in range(1, 10)}, ())


def hosts(numbers):
    return [f"h{number}" for number in numbers]


@pytest.mark.parametrize(
    ("usable", "before", "doubted", "chosen"),
    [
        pytest.param("123456", "", "", "123", id="one leaf"),
        pytest.param("123456", "", "2", "456", id="a leaf without a doubted host"),
        pytest.param("1234", "", "23", "124", id="no more doubted hosts than it must"),
        pytest.param("123", "", "123", "123", id="doubt is no reason to give up"),
        pytest.param("13456", "124", "", "134", id="the spare of the same leaf"),
        pytest.param("12356", "124", "", "125", id="of the lost host's leaf, where the job spans two"),
        pytest.param("12678", "412", "", "612", id="rank 0 is replaced like any other"),
        pytest.param("13456", "124", "3", "154", id="a doubted spare is the last"),
        pytest.param("3789", "123", "", "783", id="two at once"),
        pytest.param("123456", "421", "2", "421", id="survivors keep their ranks"),
        pytest.param("12", "123", "", None, id="too few"),
    ],
)
def test_which_hosts_are_chosen(usable, before, doubted, chosen):
    doubts = dict.fromkeys(hosts(doubted), 1)
    assert choose([hosts(usable)], 3, LEAVES, doubts, hosts(before)) == (chosen and hosts(chosen))


def test_a_spare_never_comes_from_another_node_group():
    assert choose([hosts("12"), hosts("4")], 3, LEAVES, {}, hosts("123")) is None
    assert choose([hosts("12"), hosts("456")], 3, LEAVES, {}, hosts("123")) == hosts("456")
