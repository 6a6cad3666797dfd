"""The parent of one of the user's commands, below its supervisor.

Both adopt the orphans below them and end them. So when either is killed, the other leaves nothing running.
"""

from __future__ import annotations

import json
import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from typing import Callable, NoReturn

from ....module_utils._core.records import Json
from ....module_utils._node.process import adopt_orphans, ask_descendants_to_end, end_descendants

_LOOK_EVERY_S = 0.02
_AFTER_SIGTERM_S = 5
ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)


def end_all() -> None:
    """Without being cut short by a signal."""
    for number in ENDING_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    _end_descendants()


def _end_descendants() -> None:
    ask_descendants_to_end(_AFTER_SIGTERM_S)
    end_descendants()


class Keeper:
    def __init__(
        self,
        words: Sequence[str],
        folder: str,
        env: Mapping[str, str],
        *,
        output: int | None,
        is_wanted: Callable[[], bool],
    ) -> None:
        """Without `output`, the command gets all our descriptors, as a rank of mpirun's needs."""
        self._words, self._folder, self._env, self._output = words, folder, env, output
        self._supervisor, self._is_wanted = os.getpid(), is_wanted
        self._report, reporting = os.pipe()
        self._pid = os.fork()
        if self._pid == 0:
            self._keep(reporting)
        os.close(reporting)

    def ending(self) -> Json | None:
        """None while it runs. Then its exit `code`, why it was `not_started`, or nothing if the keeper was killed."""
        if os.waitpid(self._pid, os.WNOHANG)[0] == 0:
            return None
        _end_descendants()
        with open(self._report, "rb") as report:
            return dict(json.loads(report.read() or "{}"))

    def _keep(self, reporting: int) -> NoReturn:
        try:
            os.setsid()  # a signal to the supervisor's group must not take both
            adopt_orphans()
            os.write(reporting, json.dumps(self._run()).encode())
        finally:
            end_all()
            os._exit(0)

    def _run(self) -> Json:
        try:
            process = subprocess.Popen(
                self._words,
                cwd=self._folder,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                start_new_session=True,  # a script that signals its own group must not reach us
                close_fds=self._output is not None,
            )
        except OSError as error:
            return {"not_started": f"cannot start {self._words[0]}: {error.strerror}"}
        while process.poll() is None:
            if os.getppid() != self._supervisor or not self._is_wanted():
                return {}
            time.sleep(_LOOK_EVERY_S)
        return {"code": process.returncode}
