"""`make accuracy`: the real planner and judge against a simulated fabric. It fails on a missed target."""

import argparse
import math
import random
import statistics
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

from simulation import Fabric, make_group, simulate
from simulation.leaves import leaves_of

RAILS = 8
DIPS = 0.01
HEALTHY_NICS = 100_000
LEAST_RUNS = 4
LEAF_HOSTS = 16
NAMING = ("rail.slow", "rail.dead")


@dataclass(frozen=True)
class Case:
    hosts: int
    noise: float = 0.02  # the widest spread seen in the lab, taken as one standard deviation
    heavy_tails: bool = False
    leaves: str | None = None  # 2:1 to 4:1, and "declared", "in order" or "shuffled"
    level: str = "quick"

    def __str__(self):
        kind = "heavy tails" if self.heavy_tails else f"2:1 to 4:1, {self.leaves}" if self.leaves else "ideal"
        return f"| {self.hosts:,} | {self.noise:.0%} | {kind} |"

    def build(self, seed):
        chance = random.Random(f"{self} {seed}")
        names, leaves = [f"h{number}" for number in range(1, self.hosts + 1)], {}
        if self.leaves:
            leaves = leaves_of(names, min(LEAF_HOSTS, self.hosts // 2), chance if self.leaves == "shuffled" else None)
        group = make_group(names, RAILS, gpus=True, switches=leaves if self.leaves == "declared" else None)
        scatter = {"noise": self.noise, "heavy_tails": self.heavy_tails, "dips": DIPS, "seed": chance.random()}
        return group, Fabric(leaves=leaves, oversubscription=chance.choice([2, 3, 4]), **scatter), chance


def faulty_nics(group, chance, most):
    return [
        (member.name, rail) for rail in group.labels for member in chance.sample(group.members, chance.randint(0, most))
    ]


def named_by(result, checks):
    return {(item.hosts[0], item.component) for item in result.findings if item.check in checks}


def tally(case, result, faulty, named):
    sick = {host for host, _ in faulty}
    return Counter(
        runs=1,
        faulty=len(faulty),
        named=len(named & faulty),
        healthy=case.hosts * RAILS - len(faulty),
        wrongly=len(named - faulty),
        passed=len(sick - result.not_good.keys()),
        failed=bool(result.failures or result.not_good),
    )


def slow_nics(case, seed, share=None, checks=NAMING):
    """Each rail has from none to a quarter of its NICs faulty: at `share`, or half at 75% and the rest slower."""
    group, fabric, chance = case.build(seed)
    for nic in faulty_nics(group, chance, case.hosts // 4):
        worse = chance.choice([0, chance.uniform(0.1, 0.75)])
        fabric.set_nic(*nic, share or chance.choice([0.75, worse]))
    result = simulate(group, fabric, tests=("rail",))
    return tally(case, result, set(fabric.sends), named_by(result, checks)), (len(result.rounds), result.turns)


def healthy(case, seed):
    group, fabric, _ = case.build(seed)
    result = simulate(group, fabric, tests=())
    return tally(case, result, set(), named_by(result, NAMING)), (len(result.rounds),)


def intermittent(case, seed):
    """Up to an eighth of each rail's NICs are dead half of the time. `quick` answers for those that it sees fail."""
    group, fabric, chance = case.build(seed)
    fabric.intermittent = dict.fromkeys(faulty_nics(group, chance, case.hosts // 8), 0)
    result = simulate(group, fabric, level=case.level)
    counts = tally(case, result, set(fabric.intermittent), named := named_by(result, NAMING))
    if case.level == "quick":
        failed = {(host, item.rail) for item in result.measurements if item.failed for host in item.hosts}
        counts["faulty"] = len(failed & fabric.intermittent.keys())
        counts["named"] = len(failed & fabric.intermittent.keys() & named)
    return counts, (len(result.rounds),)


class Pool(ProcessPoolExecutor):
    def __init__(self, sample):
        super().__init__()
        self.sample = sample


def repeat(pool, run, case, *arguments, runs=None, healthy_nics=HEALTHY_NICS):
    """Returns the totals, and the runs' counts of rounds."""
    runs = runs or max(LEAST_RUNS, math.ceil(healthy_nics / (0.87 * case.hosts * RAILS)))
    runs = math.ceil(runs * pool.sample)
    total, rounds = Counter(), []
    columns = [[value] * runs for value in arguments]
    for counts, own in pool.map(run, [case] * runs, range(runs), *columns, chunksize=max(1, runs // 20)):
        total.update(counts)
        rounds.append(own)
    return total, list(zip(*rounds))


def usual_and_most(rounds):
    return f"{statistics.median_high(rounds)} ({max(rounds)})"


def heading(*columns):
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")


def table_of_slow_nics(pool):
    heading("Hosts", "Noise", "Fabric", "Faulty NICs named", "Healthy NICs marked as bad", "Rounds", "Turns")
    cases = [Case(hosts, noise) for hosts in (8, 64, 512, 4096) for noise in (0.02, 0.04)]
    cases += [Case(hosts, heavy_tails=True) for hosts in (8, 64, 512)]
    cases += [Case(hosts, leaves=leaves) for hosts in (8, 64) for leaves in ("declared", "in order", "shuffled")]
    for case in [*cases, Case(512, leaves="in order")]:
        total, (rounds, turns) = repeat(pool, slow_nics, case, healthy_nics=20_000 if case.leaves else HEALTHY_NICS)
        print(
            f"{case} {total['named']:,} of {total['faulty']:,} | {total['wrongly']} of {total['healthy']:,} "
            f"| {usual_and_most(rounds)} | {usual_and_most(turns)} |"
        )
        yield case, "99.9% named", total["named"] >= 0.999 * total["faulty"]
        yield case, "1 in 10,000 marked as bad", total["wrongly"] * 10_000 <= total["healthy"]
        yield case, "at most 7 rounds in the median run", statistics.median_high(rounds) <= 7


def table_of_healthy_runs(pool):
    heading("Hosts", "Noise", "Fabric", "Healthy runs that pass", "Rounds")
    for hosts, runs in ((4, 300), (8, 300), (64, 100), (512, 100)):
        for case in (Case(hosts, 0.04), Case(hosts, heavy_tails=True), Case(hosts, leaves="in order")):
            total, (rounds,) = repeat(pool, healthy, case, runs=runs)
            print(f"{case} {total['runs'] - total['failed']} of {total['runs']} | {usual_and_most(rounds)} |")
            yield case, "99% of healthy runs pass", total["failed"] <= 0.01 * total["runs"]


def table_of_intermittent_nics(pool):
    heading("Hosts", "Level", "NICs named", "Healthy NICs marked as bad", "Rounds")
    for case in (Case(hosts, level=level) for hosts in (8, 64) for level in ("quick", "full")):
        total, (rounds,) = repeat(pool, intermittent, case, healthy_nics=20_000)
        print(
            f"| {case.hosts} | `{case.level}` | {total['named']:,} of {total['faulty']:,} "
            f"| {total['wrongly']} of {total['healthy']:,} | {usual_and_most(rounds)} |"
        )
        yield case, f"95% of intermittent NICs named at {case.level}", total["named"] >= 0.95 * total["faulty"]
        yield case, f"1 in 10,000 marked as bad at {case.level}", total["wrongly"] * 10_000 <= total["healthy"]
        if case.level == "quick":
            yield case, "at most 20 rounds in the median run", statistics.median_high(rounds) <= 20


def table_of_mild_faults(pool):
    heading("A NIC's speed", "Named at 2% noise", "at 4%", "Named or warned of at 2%", "at 4%")
    for share in (0.8, 0.85, 0.9):
        cells = []
        for checks in (NAMING, (*NAMING, "rail.weak")):
            for case in (Case(64), Case(64, 0.04)):
                total, _ = repeat(pool, slow_nics, case, share, checks, healthy_nics=10_000)
                cells.append(f"{total['named'] / total['faulty']:.1%}")
                if (share, case.noise) == (0.9, 0.02) and checks != NAMING:
                    yield case, "95% of NICs at 90% warned of", total["named"] >= 0.95 * total["faulty"]
                    yield case, "1 in 1,000 healthy NICs warned of", total["wrongly"] * 1000 <= total["healthy"]
                    warned = f"{total['wrongly']} of {total['healthy']:,}"
        print(f"| {share:.0%} | {' | '.join(cells)} |")
    print(f"\nBeside NICs at 90%, at 2% noise, {warned} healthy ones got a warning.")
    for leaves in ("declared", "in order", "shuffled"):
        case = Case(64, leaves=leaves)
        total, _ = repeat(pool, slow_nics, case, 0.9, (*NAMING, "rail.weak"), healthy_nics=5_000)
        print(f"At 2:1 to 4:1, {leaves}: {total['named']} of {total['faulty']}, and {total['wrongly']} healthy ones.")
        yield case, "95% of NICs at 90% warned of", total["named"] >= 0.95 * total["faulty"]
        yield case, "1 in 1,000 healthy NICs warned of", total["wrongly"] * 1000 <= total["healthy"]


TABLES = {
    "slow": table_of_slow_nics,
    "healthy": table_of_healthy_runs,
    "intermittent": table_of_intermittent_nics,
    "mild": table_of_mild_faults,
}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--sample", type=float, default=1, help="the share of each case's runs to make")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with Pool(options.sample) as pool:
        targets = [target for name in options.only for target in TABLES[name](pool)]
    missed = [f"Missed: {case} {name}" for case, name, met in targets if not met]
    print("", *missed or ["All targets are met."], sep="\n")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
