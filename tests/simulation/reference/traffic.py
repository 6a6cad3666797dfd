"""What a reference cluster's trials measure: its published speeds, with 2% of noise, and any planted fault."""

import math
import statistics
from collections import Counter
from dataclasses import replace

from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import Measurement

from ..curves import share_of_the_rails
from ..fabric import Fabric

_NOISE = 0.02
_GEMM_SHARE = 0.85  # assumed: what one fixed shape reaches of the best
# In issue 322 of NVIDIA/nccl-tests, a ring all-reduce of 1,024 ranks takes 19 ms for any size up to 2 GiB.
_RING_STEP_S = 19.3e-3 / (2 * 1023)
_HALF_SPEED_BYTES = 8 * 2**20  # assumed, for a host alone and for a send
_DUPLEX_SHARE = 770 / 2 / 390  # from the two pass marks for perftest in ROCm/system-acceptance-docs
_RINGS = ("allgather", "reducescatter", "broadcast")


class Traffic(Fabric):
    def __init__(self, speeds, hosts, seed=0, *, has_racks=False):
        super().__init__(noise=_NOISE, seed=seed)
        self._speeds, self._hosts, self._has_racks = speeds, hosts, has_racks
        self._slow_nics = {name: _shares_of_slow_nics(host) for name, host in hosts.items()}

    def begin_round(self, trials, group, switches):
        self._members = {member.name: member for member in group.members}

    def measure(self, trial, number, group, switches):
        blank = Measurement(trial.test, trial.hosts, trial.rail, trial.sizes_bytes[-1])
        blank = replace(blank, group=group.name, round=number, purpose=trial.purpose)
        members = {name: self._members[name] for name in trial.hosts}
        if trial.test in ("gemm", "memory"):
            return self._of_the_gpus(blank, members[trial.hosts[0]])
        if trial.test == "rdma":
            return self._of_perftest(replace(blank, size_bytes=65536), members)
        if trial.rail:
            return self._of_a_rail(blank, min(self._rail_share(each, trial.rail) for each in members.values()))
        shares = {name: min(self._rail_share(each, label) for label in group.labels) for name, each in members.items()}
        if len(trial.hosts) > 1 and not min(shares.values()):
            return [replace(blank, status="timeout", phase="init")]
        ranks = sum(member.ranks for member in members.values())
        records = []
        for size_bytes in trial.sizes_bytes:
            sized = replace(blank, size_bytes=size_bytes, ranks=ranks)
            records += self._of_hops(sized, shares) if trial.test in ("p2p", "ring") else self._of_a_set(sized, shares)
        return records

    def _rail_share(self, member, label):
        """A GPU spreads its data evenly over the NICs of its rail, so it waits for the slowest."""
        slow = self._slow_nics[member.name]
        return min(slow.get(device, 1) for device in member.rail(label).devices) if slow else 1

    def _of_the_gpus(self, blank, member):
        records = []
        for gpu in self._hosts[member.name].gpus:
            record = replace(blank, component=gpu.function.address)
            if blank.test == "gemm":
                tflops = _GEMM_SHARE * self._speeds.best_gemm_tflops * gpu.share * self._scatter()
                records.append(replace(record, tflops=tflops, detail="c0de"))
            else:
                records.append(self._at(replace(record, variant="device"), self._speeds.device_copy))
                record = replace(record, variant="host to device", size_bytes=blank.size_bytes // 4)
                records.append(self._at(record, self._speeds.host_to_device))
        return records

    def _of_perftest(self, blank, members):
        """Each NIC of a rail writes by itself, and together they get no more than the way to the host's memory."""
        refusing = [name for name in members if self._hosts[name].perftest_refusal]
        if refusing:
            skipped = replace(blank, status="skipped", size_bytes=0)
            return [replace(skipped, hosts=(name,), error=self._hosts[name].perftest_refusal) for name in refusing]
        speeds = []
        for name, member in members.items():
            rail = member.rail(blank.rail)
            shares = [self._slow_nics[name].get(device, 1) for device in rail.devices]
            if not min(shares):
                return [replace(blank, status="timeout", phase="write")]
            speeds.append(min(self._speeds.perftest, rail.rate_gbps / 8 * statistics.fmean(shares)))
        return [self._at(replace(blank, hosts=way), min(speeds)) for way in (blank.hosts, blank.hosts[::-1])]

    def _of_a_rail(self, blank, share):
        if not share:
            return [replace(blank, status="timeout", phase="init")]
        speed, records = self._speeds.rail * share, []
        for way in (blank.hosts, blank.hosts[::-1]):
            both = {"duplex_gb_per_s": speed * _DUPLEX_SHARE * self._scatter()}
            records.append(self._at(replace(blank, hosts=way, figures=both), speed))
        return records

    def _of_hops(self, blank, shares):
        hosts, records = blank.hosts, []
        usual = self._speeds.send.on(len(hosts)) * _ramp(blank.size_bytes)
        hops = [hosts] if len(hosts) == 2 else list(zip(hosts, hosts[1:] + hosts[:1]))
        for hop in hops:
            speed = self._speeds.rail * _ramp(blank.size_bytes) if self._racks_crossed(hop) else usual
            for way in (hop, hop[::-1]):
                records.append(self._at(replace(blank, hosts=way), speed * self._mean_of_ranks(blank, hop, shares)))
        if blank.test == "ring":
            records += [self._at(replace(blank, variant=way), usual) for way in ("forward", "backward")]
        return records

    def _mean_of_ranks(self, blank, hop, shares):
        """A hop's time is the mean over its ranks, and only one of them waits for a slow NIC."""
        ranks = blank.ranks // len(blank.hosts)
        return ranks / (ranks - 1 + 1 / min(shares[host] for host in hop))

    def _of_a_set(self, blank, shares):
        hosts = len(blank.hosts)
        speed = min(self._collective(blank), self._between_racks(blank)) * (min(shares.values()) if hosts > 1 else 1)
        if blank.test == "mesh":
            return [self._at(replace(blank, variant="dp"), speed)]
        if blank.test == "gradsync":
            return [replace(blank, variant="ddp", time_s=2 * blank.size_bytes / speed / 1e9 * self._scatter())]
        return [self._at(blank, speed)]

    def _racks_crossed(self, hosts):
        """By NVLink rack, how many of the hosts it holds. Empty where they need no NIC, or there are no such racks."""
        racks = Counter(self._hosts[host].identity.rack for host in hosts)
        return racks if len(racks) > 1 and self._has_racks else {}

    def _between_racks(self, blank):
        """What leaves a rack goes through the NICs of its hosts in the set. The rack with the fewest limits it."""
        racks = self._racks_crossed(blank.hosts)
        if not racks:
            return math.inf
        nics = blank.ranks // len(blank.hosts)
        rails = 1 if blank.test == "alltoall" else nics * min(racks.values())
        return rails * self._speeds.rail * share_of_the_rails(len(racks), blank.size_bytes)

    def _collective(self, blank):
        hosts, size_bytes, allreduce = len(blank.hosts), blank.size_bytes, self._speeds.allreduce
        ramp = share_of_the_rails(hosts, size_bytes) if hosts > 1 else _ramp(size_bytes)
        if blank.test == "alltoall":
            return self._speeds.alltoall.on(hosts) * ramp
        if blank.test in _RINGS:
            # No switch adds up for these, and they have no tree: each piece passes every rank.
            by_latency = size_bytes / ((blank.ranks - 1) * _RING_STEP_S) / 1e9
            return min(min(allreduce.one, allreduce.more) * ramp, by_latency)
        return allreduce.on(hosts) * ramp

    def _at(self, record, gb_per_s):
        speed = gb_per_s * self._scatter()
        return replace(record, busbw_gb_per_s=speed, time_s=record.size_bytes / speed / 1e9)


def _ramp(size_bytes):
    return size_bytes / (size_bytes + _HALF_SPEED_BYTES)


def _shares_of_slow_nics(host):
    return {nic.device: nic.share for nic in host.rails if nic.share < 1}
