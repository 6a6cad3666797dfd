"""The one shell through which the watcher makes all of its calls."""

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.run.kept_shell import KeptShell


def test_one_shell_runs_every_command_whatever_they_read_or_return():
    shell = KeptShell(list)
    first = shell("echo $$")
    assert shell(r"""cat; printf %s 'a\b "c"'; echo ' d' >&2; exit 3""").strip() == r'a\b "c" d'
    assert shell("echo $$") == first


def test_a_shell_that_has_ended_is_started_again():
    shell = KeptShell(list)
    with pytest.raises(PreflightError, match="last words"):
        shell("echo last words; kill $$")
    assert shell("echo back").strip() == "back"


def test_a_step_that_cannot_start_gives_its_reason():
    shell = KeptShell(lambda command: ["sh", "-c", "echo Invalid job id >&2; exit 1"])
    with pytest.raises(PreflightError, match="Invalid job id"):
        shell("true")
