"""How the hosts of a direct launch find their coordinator, and the run's secret.

Given PREFLIGHT_SECRET, they go to the job's first host, where that is known. Otherwise the coordinator leaves a note in
the shared report folder. Under srun and in pods, another host leaves it when the first does not.

The folder may be on a volume that has no hard links, and that forces one owner and one mode on all files.
"""

from __future__ import annotations

import hmac
import json
import os
import secrets
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.settings import RunSettings
from ...module_utils._node.files import write_atomically
from .._schedulers.slurm.commands import address_of
from .placement import PODS, Placement

_PORTS = range(20000, 29000)  # below the ephemeral ports, and torchrun's
_TO_WRITE_A_NOTE_S = 20  # after so long, the writer of an unfinished note is taken to be dead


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
        self._unfinished_since: float | None = None

    def announce(self, address: str, port: int) -> bool:
        """Returns whether this host is the coordinator."""
        if self.known:
            return True
        note = Note(self._place.host, address, port, self.secret)
        if self._given:
            note = replace(note, secret=self._signature(note))
        content = json.dumps(asdict(note)).encode()
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            if self.has_deputies:
                return self._write_unless_there(content)
            write_atomically(self._path, content)  # a note that is there already is left from a launch that was killed
        except OSError as error:
            raise PreflightError(f"preflight_report_dir: cannot write to {self.folder}: {error}.") from None
        return True

    def _write_unless_there(self, content: bytes) -> bool:
        try:
            descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        except FileExistsError:
            return False
        try:
            with open(descriptor, "wb") as stream:
                stream.write(content)
        except OSError:
            self.close()
            raise
        return True

    def find(self) -> Note | None:
        if self.known:
            return self.known
        try:
            os.scandir(self.folder).close()  # makes NFS forget that the note was not there
            with open(self._path, "rb", opener=lambda path, flags: os.open(path, flags | os.O_NOFOLLOW)) as stream:
                self._check_privacy(os.fstat(stream.fileno()))
                note = Note(**json.load(stream))
        except (FileNotFoundError, NotADirectoryError):
            self._unfinished_since = None
            return None
        except (TypeError, ValueError):
            self._remove_if_never_finished()
            return None
        self._unfinished_since = None
        if self._given and not hmac.compare_digest(str(note.secret).encode(), self._signature(note).encode()):
            raise PreflightError(f"{self._path} was written by a host that has another PREFLIGHT_SECRET, or none.")
        return replace(note, secret=self._given or note.secret)

    def _signature(self, note: Note) -> str:
        """It stands in the note in place of a secret that all hosts were given."""
        signed = repr((self._place.key, note.host, note.address, note.port))
        return hmac.new(os.fsencode(self.secret), signed.encode(), "sha256").hexdigest()

    def _check_privacy(self, about: os.stat_result) -> None:
        """In a pod, owner and mode say nothing: whoever may mount the volume can run a pod as any user."""
        if self._given or self._place.gates_its_pod:
            return
        if about.st_uid != os.geteuid() or about.st_mode & 0o077:
            raise PreflightError(
                f"{self._path} is not private to you. Use a report folder of your own, "
                "or give all hosts the same PREFLIGHT_SECRET."
            )

    def _remove_if_never_finished(self) -> None:
        if self._unfinished_since is None:
            self._unfinished_since = time.monotonic()
        elif time.monotonic() - self._unfinished_since > _TO_WRITE_A_NOTE_S:
            self._unfinished_since = None
            self.close()

    def forget(self) -> None:
        """A job's pods may be started again under the same key, after the one that led was killed."""
        if self._place.started_by == PODS and self.has_deputies:
            self.close()

    def close(self) -> None:
        with suppress(OSError):
            self._path.unlink()
