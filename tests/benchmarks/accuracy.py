"""`make accuracy`: the real planner and judge against a simulated fabric. It fails on a missed target."""

import math
import random
import statistics
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from simulation import Fabric, make_group, simulate

RAILS = 8
NOISE = (0.02, 0.04)  # the widest spread seen in the lab, taken as one standard deviation; and twice that
DIPS = 0.01
SIZES = (8, 64, 512, 4096)
HEALTHY_NICS = 100_000
LEAST_RUNS = 20


def one_run(hosts, noise, seed, share=None):
    """Each rail has from none to a quarter of its NICs faulty: half at `share` or 75%, the rest slower or dead."""
    chance = random.Random(f"{hosts} {noise} {seed}")
    group, fabric = make_group(hosts, RAILS, gpus=True), Fabric(noise=noise, dips=DIPS, seed=chance.random())
    for rail in group.labels:
        for member in chance.sample(group.members, chance.randint(0, hosts // 4)):
            worse = chance.choice([0, chance.uniform(0.1, 0.75)])
            fabric.set_nic(member.name, rail, share or chance.choice([0.75, worse]))
    result = simulate(group, fabric)
    faulty, sick = set(fabric.sends), {host for host, _ in fabric.sends}
    named = {(item.hosts[0], item.component) for item in result.findings if item.check in ("rail.slow", "rail.dead")}
    counts = Counter(
        runs=1,
        faulty=len(faulty),
        named=len(named & faulty),
        healthy=hosts * RAILS - len(faulty),
        convicted=len(named - faulty),
        healthy_hosts=hosts - len(sick),
        held=len(result.not_good.keys() - sick),
        passed=len(sick - result.not_good.keys()),
    )
    return counts, *count_rounds(result, group.labels)


def count_rounds(result, rails):
    """The most that any rail needs of each kind of round, and then the rounds of the whole run."""
    per_rail = []
    for rail in rails:
        purposes = [{trial.purpose for trial in trials if trial.rail == rail} for trials in result.rounds]
        pairing = sum(1 for seen in purposes if seen & {"survey", "retest"})
        confirming = sum(1 for seen in purposes if "confirm" in seen and not seen & {"survey", "retest"})
        per_rail.append((pairing + min(1, confirming), max(0, confirming - 1), purposes.count({"recheck"})))
    return *map(max, zip(*per_rail)), sum(1 for trials in result.rounds if trials[0].rail)


def row(pool, hosts, noise, *, healthy_nics=HEALTHY_NICS, share=None):
    total, distributions = Counter(), [Counter() for _ in range(4)]
    while total["healthy"] < healthy_nics or total["runs"] < LEAST_RUNS:
        batch = max(2, math.ceil((healthy_nics - total["healthy"]) / (hosts * RAILS)))
        seeds = range(total["runs"], total["runs"] + batch)
        for counts, *rounds in pool.map(one_run, [hosts] * batch, [noise] * batch, seeds, [share] * batch):
            total.update(counts)
            for distribution, number in zip(distributions, rounds):
                distribution[number] += 1
    return total, distributions


def spread(distribution):
    return f"{statistics.median_high(distribution.elements())} ({max(distribution)})"


def main():
    missed, rounds_table = [], []
    print(
        "| Hosts | Noise | Runs | Faulty NICs named | Healthy NICs convicted | Bad hosts passed | Healthy hosts held |"
    )
    print("|---|---|---|---|---|---|---|")
    with ProcessPoolExecutor() as pool:
        for hosts in SIZES:
            for noise in NOISE:
                total, rounds = row(pool, hosts, noise)
                named = total["named"] / total["faulty"]
                print(
                    f"| {hosts} | {noise:.0%} | {total['runs']} | {named:.3%} of {total['faulty']:,} "
                    f"| {total['convicted']} of {total['healthy']:,} | {total['passed']} "
                    f"| {total['held']} of {total['healthy_hosts']:,} |",
                    flush=True,
                )
                in_three = sum(count for number, count in rounds[0].items() if number <= 3) / total["runs"]
                rounds_table.append(f"| {hosts} | {noise:.0%} | {in_three:.1%} | {' | '.join(map(spread, rounds))} |")
                targets = {
                    "99.9% named": named >= 0.999,
                    "1 in 10,000 convicted": total["convicted"] * 10_000 <= total["healthy"],
                    f"three rounds in 95% of runs ({in_three:.1%})": hosts < 64 or in_three >= 0.95,
                }
                missed += [f"{hosts} hosts, noise {noise:.0%}: {name}" for name, met in targets.items() if not met]
        print("\n| Hosts | Noise | Found in three | Search | Waiting | Repeats | In all |")
        print("|---|---|---|---|---|---|---|", *rounds_table, sep="\n")
        print(
            "\n| A NIC's speed | " + " | ".join(f"Named at {noise:.0%} noise" for noise in NOISE) + " |\n|---|---|---|"
        )
        for share in (0.75, 0.78, 0.8, 0.82, 0.85, 0.9):
            totals = [row(pool, 64, noise, healthy_nics=20_000, share=share)[0] for noise in NOISE]
            print(
                f"| {share:.0%} | " + " | ".join(f"{t['named'] / t['faulty']:.1%}" for t in totals) + " |", flush=True
            )
    print("", *(f"Missed: {line}" for line in missed), "" if missed else "All targets are met.", sep="\n")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
