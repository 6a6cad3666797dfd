"""The next command logs in as the present one did. Every secret here is made up."""

import json

import pytest
from ansible import context
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._next_commands import next_commands


@pytest.fixture
def repeated(monkeypatch):
    def flags(**options):
        monkeypatch.setattr(context, "CLIARGS", options)
        return next_commands({}, with_inventory=False).flags

    return flags


@pytest.mark.parametrize(
    "option",
    [
        "PubkeyAcceptedKeyTypes=+ssh-rsa",
        "HostKeyAlgorithms=+ssh-rsa,ecdsa-sha2-nistp256",
        "StrictHostKeyChecking=accept-new",
        "NumberOfPasswordPrompts=2",
        "SecurityKeyProvider=libsk-libfido2.so",
    ],
)
def test_an_ordinary_option_of_ssh_is_repeated(repeated, option):
    given = f"-o {option} -J jump"
    assert repeated(ssh_extra_args=given) == (f"--ssh-extra-args={given}",)
    variable = json.dumps({"ansible_ssh_common_args": given})
    assert repeated(extra_vars=[f'ansible_ssh_common_args="{given}"']) == ("-e", variable)


def test_a_secret_for_the_login_is_repeated_as_a_gap_to_fill(repeated):
    form = "-o ProxyCommand='connect --password {} %h' -J jump"
    assert repeated(ssh_extra_args=form.format("hunter2")) == (f"--ssh-extra-args={form.format('***')}",)
    given = {"ansible_ssh_extra_args": form.format("hunter2"), "ansible_become_pass": 1234, "other": "hunter2"}
    assert list(map(json.loads, repeated(extra_vars=[json.dumps(given)])[1::2])) == [
        {"ansible_ssh_extra_args": form.format("***")},
        {"ansible_become_pass": "***"},
    ]


@pytest.mark.parametrize("given", ['{"ansible_user": null}', '{"ansible_become": false}', '{"ansible_port": 2222}'])
def test_a_variable_keeps_its_type(repeated, given):
    assert repeated(extra_vars=[given]) == ("-e", given)
