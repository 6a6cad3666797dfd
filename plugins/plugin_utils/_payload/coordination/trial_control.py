"""The leader's side of one trial: bring its ranks together, and turn their reports into measurements."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ....module_utils._core import nccl_errors
from ....module_utils._core.records import Json, Measurement, Trial
from ....module_utils._core.spec import Spec
from .roster import Roster
from .samples import merge

_NEAREST_THE_CAUSE_FIRST = ("wrong", "crashed", "invalid", "timeout", "error")


class TrialControl:
    """A trial is started, takes its turns, and is ended. Each of these steps has one result from every host.

    No deadline is needed here: each runner has its own, and one that falls silent is reported as lost. A step that
    fails ends the trial, and `failure` then says why.
    """

    def __init__(self, roster: Roster, trial: Trial, spec: Spec, ranks: Mapping[str, int], blank: Measurement) -> None:
        """`blank` holds what all the trial's measurements share."""
        self.trial, self.stays_connected = trial, spec.runs_in_workers
        self.number = -1  # by which the runners know it, once it is started
        self.turn_s: float | None = None  # how long a turn should last, where its test streams for a given time
        self.failure: Measurement | None = None
        self._roster, self._ranks, self._blank = roster, ranks, blank

    async def conduct(self) -> list[Measurement]:
        """From its start to its end, with no regard to other trials."""
        results = await self._start(in_turns=False)
        await self.end()
        return self._measurements(results)

    async def connect(self) -> None:
        """Its workers then wait for turns, with no deadline, until it is ended."""
        if results := await self._start(in_turns=True):
            self.turn_s = results[0].get("turn_s")

    async def outcome_of_turn(self) -> list[Measurement]:
        """The orders for a turn go out by host, and not by trial."""
        return self._measurements(await self._from_every_host())

    async def end(self) -> None:
        if self.failure:
            return
        self._tell_hosts("end")
        if await self._from_every_host():
            self._roster.close_inbox(self.number, self.trial.hosts)

    async def _start(self, *, in_turns: bool) -> list[Json]:
        hosts = self.trial.hosts
        self.number = next(self._roster.numbers)
        self._roster.open_inbox(self.number, hosts)
        ranks_by_host = [self._ranks[host] for host in hosts]
        self._tell_hosts("prepare", trial=vars(self.trial), ranks_by_host=ranks_by_host, in_turns=in_turns)
        prepared = await self._from_every_host()
        if not prepared:
            return []
        # Ranks start to connect only now, so that a slow start on one host is not a timeout on another.
        endpoints = [message["endpoint"] for message in prepared]
        for host in hosts:
            told_of = endpoints if self._blank.launch and host == hosts[0] else endpoints[:2]
            self._roster.joined[host].send("go", number=self.number, endpoints=told_of)
        return await self._from_every_host()

    def _tell_hosts(self, kind: str, **details: object) -> None:
        for host in self.trial.hosts:
            self._roster.joined[host].send(kind, number=self.number, **details)

    async def _from_every_host(self) -> list[Json]:
        """In the order of the hosts. Empty if one has failed."""
        inbox = self._roster.inboxes[self.number]
        messages: dict[str, Json] = {}
        while len(messages) < len(self.trial.hosts):
            host, message = await inbox.get()
            if message["kind"] == "result" and message["status"] != "ok":
                await self._abort(message)
                return []
            messages[host] = message
        return [messages[host] for host in self.trial.hosts]

    async def _abort(self, first: Json) -> None:
        self._tell_hosts("abort")
        cause = await self._root_cause(first)
        self._roster.close_inbox(self.number, self.trial.hosts)
        details: Json = {key: cause.get(key) for key in ("status", "phase", "error", "component", "output")}
        self.failure = replace(self._blank, size_bytes=max(self.trial.sizes_bytes), **details)

    async def _root_cause(self, first: Json) -> Json:
        """Wait until every host has let go of the trial. The first error is often only the echo of another."""
        roster, failures = self._roster, [first]
        pending = {host for host in self.trial.hosts if host not in roster.lost}
        while pending:
            host, message = await roster.inboxes[self.number].get()
            if message["kind"] == "aborted" or message.get("status") == "lost":
                pending.discard(host)
            elif message["kind"] == "result" and message["status"] != "ok":
                failures.append(message)
        if any(host in roster.lost for host in self.trial.hosts):
            return {"status": "lost"}
        return min(failures, key=_distance_from_cause)

    def _measurements(self, results: list[Json]) -> list[Measurement]:
        if self.failure:
            return [self.failure]
        return merge(self._blank, [item for result in results for item in result["samples"]])


def _distance_from_cause(failure: Json) -> int:
    quotes_a_payload = failure.get("output") is not None  # whose words must not choose which failure counts
    if failure["status"] != "wrong" and not quotes_a_payload and nccl_errors.is_local(failure.get("error") or ""):
        return _NEAREST_THE_CAUSE_FIRST.index("crashed")
    return _NEAREST_THE_CAUSE_FIRST.index(failure["status"])
