"""A round as the leader runs it: lone hosts by themselves, and all other trials in turns."""

from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.rounds import chains
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.turns import Turns, takes_turns


def run_round(trials, specs, *, alone, turn):
    """`alone` measures one trial. `turn` takes the transfers of a turn, and returns the measurements of each."""
    measured = []
    for chain in chains([trial for trial in trials if not takes_turns(trial)]):
        for trial in chain:
            measured += (records := alone(trial))
            if any(item.status != "ok" for item in records):
                break
    turns = Turns(list(filter(takes_turns, trials)), specs)
    while transfers := turns.next_turn():
        assert len({transfer.trial for transfer in transfers}) == len(transfers), "a trial is twice in one turn"
        for transfer, records in zip(transfers, turn(transfers)):
            turns.take(transfer, records)
    return measured + turns.measurements()
