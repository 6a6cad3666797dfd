"""How the hosts of a direct launch find their coordinator, and the run's secret.

Given PREFLIGHT_SECRET, they go to the job's first host. Otherwise the coordinator leaves a private note in the
shared report folder. Under srun and in pods, another host leaves it when the first does not.
"""

from __future__ import annotations

import json
import os
import secrets
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.settings import RunSettings
from ...module_utils._node.files import write_atomically
from .._schedulers.slurm.commands import address_of
from .placement import PODS, Placement

_PORTS = range(20000, 29000)  # below the ephemeral ports, and torchrun's


@dataclass(frozen=True)
class Note:
    host: str
    address: str
    port: int
    secret: str


class Rendezvous:
    def __init__(self, place: Placement, settings: RunSettings, secret: str | None) -> None:
        self._place, self._given = place, secret
        self.folder = Path(settings.report_dir).expanduser().absolute()
        self._path = self.folder / f".meeting-{place.key}"
        self.secret = secret or secrets.token_hex(32)
        first = (place.leader_address or next(iter(place.hosts()), None)) if secret else None
        allowed = range(settings.ports[0], settings.ports[-1] + 1) if settings.ports else _PORTS
        agreed = settings.port or allowed[int(place.key, 16) % len(allowed)]
        self.ports = (agreed,) if first else settings.leader_ports
        self.known = Note(first, place.leader_address or address_of(first), agreed, self.secret) if first else None
        self.has_deputies = place.started_by in ("srun", PODS) and not first

    def announce(self, address: str, port: int) -> bool:
        """Returns whether this host is the coordinator."""
        if self.known:
            return True
        note = Note(self._place.host, address, port, "" if self._given else self.secret)
        draft = self._path.with_name(f"{self._path.name}-{self._place.rank}")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            write_atomically(draft, json.dumps(asdict(note)).encode())
            # Without deputies, a note that is there already is left from a launch that was killed.
            (os.link if self.has_deputies else os.replace)(draft, self._path)
        except OSError as error:
            if not (isinstance(error, FileExistsError) and self._path.exists()):
                raise PreflightError(f"preflight_report_dir: cannot write to {self.folder}: {error}.") from None
            return False
        finally:
            with suppress(OSError):
                draft.unlink()
        return True

    def find(self) -> Note | None:
        if self.known:
            return self.known
        try:
            os.scandir(self.folder).close()  # makes NFS forget that the note was not there
            with open(self._path, "rb", opener=lambda path, flags: os.open(path, flags | os.O_NOFOLLOW)) as stream:
                about = os.fstat(stream.fileno())
                if about.st_uid != os.geteuid() or about.st_mode & 0o077:
                    raise PreflightError(f"{self._path} is not private to you. Use a report folder of your own.")
                note = json.load(stream)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return Note(**{**note, "secret": self._given or note["secret"]})

    def forget(self) -> None:
        """A job's pods may be started again under the same key, after the one that led was killed."""
        if self._place.started_by == PODS and self.has_deputies:
            self.close()

    def close(self) -> None:
        with suppress(OSError):
            self._path.unlink()
