"""How hosts meet through a shared folder, also on a volume that shows another owner and has no hard links."""

import errno
import json
import os

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.settings import run_settings
from ansible_collections.gpufleet.preflight.plugins.module_utils._node.files import write_atomically
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._direct import rendezvous
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._direct.placement import Placement


def host(folder, name, *, started_by="kubernetes", secret=None):
    place = Placement(started_by, "ab12", name, gates_its_pod=started_by == "kubernetes")
    return rendezvous.Rendezvous(place, run_settings({"report_dir": str(folder)}), secret)


@pytest.fixture
def volume(tmp_path, monkeypatch):
    def not_permitted(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", not_permitted)
    monkeypatch.setattr(os, "fchmod", not_permitted)
    monkeypatch.setattr(os, "geteuid", lambda: tmp_path.stat().st_uid + 1)
    return tmp_path


@pytest.mark.parametrize(("started_by", "secret"), [("kubernetes", None), ("kubernetes", "s3"), ("srun", "s3")])
def test_one_host_leads_and_the_others_find_it(volume, started_by, secret):
    first, second = (host(volume, name, started_by=started_by, secret=secret) for name in ("h1", "h2"))
    assert (first.announce("198.18.0.1", 20001), second.announce("198.18.0.2", 20002)) == (True, False)
    assert second.find() == rendezvous.Note("h1", "198.18.0.1", 20001, first.secret)


def test_a_report_can_be_written_where_its_mode_cannot_be_set(volume):
    write_atomically(volume / "report.json", b"{}", 0o644)
    assert (volume / "report.json").read_text() == "{}"


def test_outside_pods_a_secret_is_not_taken_from_another_users_file(volume):
    host(volume, "h1", started_by="srun").announce("198.18.0.1", 20001)
    with pytest.raises(PreflightError, match=r"not private to you.*PREFLIGHT_SECRET"):
        host(volume, "h2", started_by="srun").find()


def test_a_given_secret_stays_out_of_the_note_and_signs_it(tmp_path):
    host(tmp_path, "h1", secret="madeUp1").announce("198.18.0.1", 20001)
    (note,) = tmp_path.iterdir()
    assert "madeUp1" not in note.read_text()
    note.write_text(json.dumps({**json.loads(note.read_text()), "address": "198.18.0.9"}))
    with pytest.raises(PreflightError, match="another PREFLIGHT_SECRET"):
        host(tmp_path, "h2", secret="madeUp1").find()


def test_a_note_that_its_writer_never_finished_gives_way(tmp_path, monkeypatch):
    (tmp_path / ".meeting-ab12").touch()
    second = host(tmp_path, "h2")
    assert (second.find(), second.find(), second.announce("198.18.0.2", 20002)) == (None, None, False)
    monkeypatch.setattr(rendezvous, "_TO_WRITE_A_NOTE_S", 0)
    assert (second.find(), second.announce("198.18.0.2", 20002)) == (None, True)
