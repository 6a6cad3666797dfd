"""Made-up hosts under the real leader's soak, on a clock that does not wait."""

import asyncio
import math
import random
from dataclasses import dataclass, field

from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import Measurement
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.soak_log import new_soak
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.turns import Transfer
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.coordination.soaking import Soaking

from .fabric import HEALTHY_GB_PER_S, Fabric, measure_round

_ROUND_S, _START_S = 5, 4  # of a round of trials, and of starting the load
_WARMING_S = 90  # a GPU loses a tenth of its cold speed, and gains 35 degrees, with this time constant


@dataclass
class SoakedCluster:
    """`script` is called with this object before each step, and changes its faults as time passes."""

    group: object
    fabric: Fabric = field(default_factory=lambda: Fabric(noise=0.02))
    script: object = lambda cluster: None
    at_s: float = 0
    gpu_shares: dict = field(default_factory=dict)  # by host and GPU; None stands for all
    hotter_c: dict = field(default_factory=dict)
    events: dict = field(default_factory=dict)  # by host, for its next reading
    lost: set = field(default_factory=set)

    def __post_init__(self):
        self._random = random.Random(self.fabric.seed)
        self._switches = {member.name: member.switch for member in self.group.members}
        self._loaded_since, self._busy_s = {}, dict.fromkeys(self._switches, 0)

    def soak(self, settings, hosts):
        self._settings = settings
        soak = new_soak(self._switches, hosts, settings.soak)
        assert asyncio.run(Soaking(self, self.group, settings, soak, lambda event: None).hold())
        return soak

    def present(self):
        return self._switches.keys() - self.lost

    def now_s(self):
        return self.at_s

    async def ask(self, kind, hosts, wait_s=0):
        self.at_s += wait_s + (_START_S if kind == "load" and hosts else 0)
        for host in hosts:
            if host in self._loaded_since:
                self._busy_s[host] += self.at_s - self._loaded_since.pop(host)
            if kind != "unload":
                self._loaded_since[host] = self.at_s
        return {host: self._reading(host) for host in hosts if host not in self.lost} if kind == "read" else {}

    def _reading(self, host):
        warmth, gpus = 1 - math.exp(-self.at_s / _WARMING_S), {}
        for slot, rail in enumerate(self.group.members[0].rails):
            share = self.gpu_shares.get((host, rail.gpu), self.gpu_shares.get(None, 1))
            gpus[rail.gpu] = {
                "tflops": 700 * (1 - warmth / 10) * share * self._random.gauss(1, 0.02),
                "temp_c": round(35 + (35 + 2.5 * slot) * warmth + self.hotter_c.get((host, rail.gpu), 0)),
                "power_w": 700,
                "busy_s": self._busy_s[host],
            }
        self._busy_s[host] = 0
        return {"gpus": gpus, "events": self.events.pop(host, [])}

    async def measure(self, number, trials):
        self.script(self)
        self.at_s += _ROUND_S * bool(trials) + max((trial.hold_s for trial in trials), default=0)
        trials = [trial for trial in trials if not self.lost.intersection(trial.hosts)]
        if not any(trial.hold_s for trial in trials):
            return measure_round(trials, number, self.group, self._settings, self.fabric)[0]
        self.fabric.begin_round(trials, self.group, self._switches)
        self.fabric.load([Transfer(trial) for trial in trials], self.group, self._switches)
        return [item for trial in trials for item in self._held(trial)]

    def _held(self, trial):
        ways = (trial.hosts, trial.hosts[::-1])
        share = min(self.fabric._share(*way, trial.rail, self._switches, "both") for way in ways)
        if not share:
            return [Measurement(trial.test, trial.hosts, trial.rail, status="timeout", phase="init", purpose="soak")]
        share *= 0.5 if self._random.random() < self.fabric.dips else self._random.gauss(1, self.fabric.noise)
        return [Measurement(trial.test, way, trial.rail, busbw_gb_per_s=share * HEALTHY_GB_PER_S) for way in ways]
