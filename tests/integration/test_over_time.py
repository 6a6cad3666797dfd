"""The playbooks that read what earlier runs and jobs left."""

import pytest

from lab.playbook import preflight, tool


@pytest.mark.matrix
def test_an_even_slowdown_shows_against_the_baseline_and_in_the_history(new_lab):
    lab = new_lab(3)
    secret = {"preflight_env": {"HF_TOKEN": "hunter2hunter2"}, "preflight_tests": "rail"}
    first = preflight(lab, **secret).report["run"]["id"]
    for name in lab.names:
        for rail in ("rail0", "rail1"):
            lab.fabric.slow(name, rail, 0.6)
    second = preflight(lab, preflight_baseline="reports/latest", **secret)
    assert second.code != 0
    assert {check for check, _ in second.failures()} == {"baseline.group"}
    assert second.report["baseline"]["id"] == first
    assert "bad" not in second.not_good().values()

    user = lab.folder / "user"
    assert "hunter2" not in second.output
    assert not [path for path in user.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]
    assert tool("rejudge", user, preflight_report="reports/latest").code != 0
    assert tool("rejudge", user, preflight_report="reports/latest", preflight_baseline_ratio=0.5).code == 0
    assert tool("history", user).code == 0
    assert "# 2 runs" in (user / "reports/history.md").read_text()

    address = second.report["hosts"]["h2"]["facts"]["management"]["address"]
    (user / "job.out").write_text(f"[rank0]: RuntimeError: Connection closed by peer [{address}]:4242\n")
    assert "1. h2" in tool("triage", user, preflight_logs="job.out", preflight_report="reports/latest").output
