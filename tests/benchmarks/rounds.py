"""`make rounds`: what lies one after another in a healthy `quick` run, on simulated hosts with 8 GPUs and 8 rails."""

from ansible_collections.gpufleet.preflight.plugins.module_utils._core.suite import SPECS
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.rounds import chains

from simulation import Fabric, make_group, simulate

HOSTS = (2, 8, 9, 64, 65, 512, 4096)
HOSTS_A_SWITCH = 4


def communicator_starts(trials):
    return max(sum(SPECS[trial.test].makes_communicator for trial in chain) for chain in chains(trials))


def counts(hosts, switches):
    result = simulate(make_group(hosts, 8, gpus=True, switches=switches), Fabric(), tests=())
    return len(result.rounds), sum(map(communicator_starts, result.rounds)), result.turns


def main():
    print("| Hosts | Rounds | Communicator starts | Turns | The same three, with switches | | |")
    for hosts in HOSTS:
        switches = {f"h{number + 1}": f"leaf{number // HOSTS_A_SWITCH}" for number in range(hosts)}
        print("|", " | ".join(map(str, (hosts, *counts(hosts, None), *counts(hosts, switches)))), "|", flush=True)


main()
