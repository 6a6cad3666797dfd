"""The course of one log: which of its errors the job survived, and which only followed from an earlier one."""

from __future__ import annotations

import re
from typing import NamedTuple, Optional

from . import kinds
from .kinds import Kind, Role
from .placement import Who

Key = tuple[Kind, Who, Optional[str]]  # with who reports it, and the peer that it names

_STEP = re.compile(
    r"(?:\b|_)(?:[Ss]teps?|[Ii]ter(?:ation)?|[Ee]poch|[Ll]oss)['\"]?[:=]? *\[?(\d[\d.]*)|\| *(\d+)/\d+ \["
)
_GOES_ON = re.compile(r"(?i)\b(?:retry|trying again|falling back|skipping|continuing|finished|completed?\b)")
_STEPS_THAT_SHOW_PROGRESS = 2
_LINES_WATCHED = 1000  # after an error; to look at every line of a large log would be many times slower
_ERRORS_WATCHED = 20
_MOST_EVENTS = 200_000
_MOST_CHARACTERS = 400
_ENDS_LATE_OR_BY_FORCE = (kinds.TIMEOUT, kinds.ABORTED, kinds.TIME_LIMIT, kinds.PREEMPTED)


class Event(NamedTuple):
    line: str
    traceback: str | None = None
    is_uncaught: bool = False


class Course:
    """It keeps `events` to those that belong to the failure, each with its first line, in the order of the log."""

    def __init__(self, events: dict[Key, Event]) -> None:
        self.lines_to_watch = 0
        self._events = events
        self._recent: list[Key] = []  # since the job last made progress
        self._failed: set[Who] = set()
        self._has_a_cause = False  # no later exception is the program's own
        self._is_ending = False  # no later death says anything
        self._unconfirmed: list[Key] = []  # exceptions that the program may have caught and printed
        self._until_an_exit: dict[Key, Event] = {}  # errors that the job seems to have survived
        self._steps: set[str] = set()
        self._errors_watched = 0

    def wants_every_line(self) -> bool:
        """Asked after each line."""
        self.lines_to_watch -= 1
        return self.lines_to_watch > 0

    def watch(self) -> bool:
        """Asks for the lines that follow, whatever they hold. A flood of errors is refused."""
        if self._errors_watched < _ERRORS_WATCHED:
            self._errors_watched += 1
            self.lines_to_watch = _LINES_WATCHED
        return self.lines_to_watch > 0

    def add(self, key: Key, line: str, traceback: str | None = None, *, is_uncaught: bool = False) -> None:
        kind, writer, peer = key
        if key in self._events:
            return
        # Pairs of hosts are many. A flood of them must leave room for a host's own error.
        room = _MOST_EVENTS if peer else 2 * _MOST_EVENTS
        if len(self._events) >= room or self._is_a_consequence(kind, writer, is_uncaught):
            return
        if self._unconfirmed or self._until_an_exit:
            self._settle_exceptions(kind)
        self._events[key] = Event(line.strip()[-_MOST_CHARACTERS:], traceback, is_uncaught)
        self._recent.append(key)
        if not (peer and writer in self._failed):  # one more peer of the same writer changes nothing
            self._note(key, has_traceback=bool(traceback), is_uncaught=is_uncaught)

    def _note(self, key: Key, *, has_traceback: bool, is_uncaught: bool) -> None:
        kind, writer, __ = key
        if kind is kinds.EXCEPTION and not is_uncaught:
            self._unconfirmed.append(key)
        elif kind.role is Role.ENDED:
            self._is_ending = True
            # Where the logs of several hosts were joined, the one that failed may come after those that it ended.
            self._has_a_cause |= kind is not kinds.TOLD_TO_END
        elif kind.role is not Role.EXIT and (is_uncaught or has_traceback or not kind.survivable):
            self._failed.add(writer)
            self._has_a_cause |= kind.role in kinds.CAUSES and not kind.survivable
        self._steps.clear()
        self.watch()

    def _is_a_consequence(self, kind: Kind, writer: Who, is_uncaught: bool) -> bool:
        if kind is kinds.EXCEPTION:
            follows_another = bool(self._failed) and not is_uncaught
            return self._has_a_cause or follows_another or writer in self._failed
        if not self._is_ending or kind is kinds.TIMEOUT:
            return False
        return kind.role in (Role.EXIT, Role.VICTIM) or kind is kinds.KILLED

    def _settle_exceptions(self, following: Kind) -> None:
        """A process that an exception ends is reported at once, and with an exit code."""
        if following is kinds.EXITED:
            # Its last words came after the traceback, because a process flushes its output as it exits.
            self._events.update(self._until_an_exit)
        elif following in _ENDS_LATE_OR_BY_FORCE or following.role in kinds.CAUSES:
            for key in self._unconfirmed:
                self._events.pop(key, None)
        else:
            return
        self._unconfirmed, self._until_an_exit = [], {}

    def read_ordinary(self, line: str) -> None:
        """A line that is no error, and no part of a traceback."""
        if self._unconfirmed and _GOES_ON.search(line):
            self._set_aside(self._unconfirmed)
            self._unconfirmed = []
        for found in _STEP.finditer(line):
            self._steps.add(found[0])
            if line.count("\r") < _STEPS_THAT_SHOW_PROGRESS:  # only a progress bar has many steps on a line
                break
        if len(self._steps) >= _STEPS_THAT_SHOW_PROGRESS:
            self._went_on()

    def forget_quotes(self, writer: Who) -> None:
        """A gate has printed its summary into the job's log, and that quotes the errors of the hosts it left out."""
        for key in self._recent:
            if key[1] == writer and key in self._events and not self._events[key].traceback:
                del self._events[key]
        self._has_a_cause = self._is_ending = False
        self._failed.clear()

    def _set_aside(self, keys: list[Key]) -> None:
        for key in keys:
            if event := self._events.pop(key, None):
                self._until_an_exit[key] = event

    def _went_on(self) -> None:
        self._set_aside([key for key in self._recent if key[0].survivable])
        self._until_an_exit = {key: event for key, event in self._until_an_exit.items() if event.is_uncaught}
        if self._recent:  # or a traceback may be under way
            self.lines_to_watch = 0
        self._recent, self._unconfirmed = [], []
        self._failed.clear()
        self._steps.clear()
        self._has_a_cause = self._is_ending = False
        self._errors_watched = 0
