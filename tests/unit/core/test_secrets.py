"""What is a secret and what is not. Every secret here is made up."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import Measurement
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.secrecy import secrets_in, without_secrets
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.settings import whole_settings
from ansible_collections.gpufleet.preflight.plugins.module_utils._node.env_files import write_env_files
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.run.zipapp import write_payload
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._profiles.render import env_files
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.content.document import build_report
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.formats.tuned_file import tuned_file

from simulation.cluster import records, simulated_run
from unit.hosts import as_stored

V = "madeUp7value9x"


@pytest.mark.parametrize(
    "given",
    [
        *(f"x --{flag} {V} y" for flag in ("api-key", "access-key", "hf-token", "db-password", "token", "apiKey")),
        f"x --password={V}",
        f"x -password '{V}'",
        f"x --token \\\n  {V}",
        f'sh -c "x --token \\"{V}\\""',
        f"API_TOKEN={V};./x",
        f"docker run --env=GITHUB_TOKEN_RO={V} x",
        f"curl -H 'Authorization: Bearer {V}' https://x.example",
        f'curl -H "X-Api-Key: {V}" -H "Accept: text/plain"',
        f"curl -H 'PRIVATE-TOKEN:{V}'",
        f"curl -u bob:{V} https://x.example",
        f"curl --user='bob:{V}' https://x.example",
        f"git clone https://bob:{V}@x.example/repo",
        f"wget 'https://x.example/blob?sv=2024&sig={V}&se=1'",
        f"docker login -u bob -p {V} x.example",
        f"ipmitool -I lanplus -U admin -P {V} sel list",
        f'{{"api_key": "{V}", "user": "bob"}}',
        f"Namespace(hf_token='{V}', steps=3)",
        f"['x', '--token', '{V}']",
        f"password: {V}",
        f"aws_secret_access_key = {V}",
        ["box", "--password", V, "image"],
        ["curl", "-u", f"bob:{V}"],
        *({name: V} for name in ("MYSQL_PWD", "GITHUB_PAT", "NGC_AUTH", "PGPASSWORD", "SECRET_KEY_BASE", "HF_TOKEN_2")),
        {"NOTIFY": f"https://hooks.chat.example/{V}"},
        {"NOTIFY": f"https://chat.example/api/webhooks/{V}"},
        {"DATA": f"https://x.example/blob?sig={V}"},
        {"ARGS": f"--token {V}"},
        {"HEADER_AUTH": f"Bearer {V}"},
        *(f'curl -H "Authorization: {scheme} {V}" u' for scheme in ("Api-Key", "ApiKey", "Key", "Splunk", "Own")),
        f"""curl -H 'Cookie: a="1"; session={V}' u""",
        f"> Cookie: a=1; session={V}; theme=dark\n> Accept: text/plain",
        f'{{"Cookie": "a=1; session={V}"}}',
        {"Authorization": f"Own {V}"},
        f"DBPASS={V} x",
        f"WANDBKEY={V} x",
        f'token   = "{V}"',
        f"wandb login {V}",
        f"wandb login --relogin --host https://x.example '{V}'",
        f"aws configure set aws_secret_access_key {V}",
        f"redis-cli -h db -a {V}",
        f"machine x.example login bob password {V}",
        f"curl -b session={V} u",
        f"curl -u {V}: u",
        f"x --input-key {V}",
        f"Using key: {V}",
        f"ssh login-01 docker login -p {V}",
        f"docker run -u bob:users image x -u bob:{V}",
        f"password:\n  {V}\nuser: bob",
        f"api_key: |\r\n  {V}\r\n",
        f'{{"api_key":\n  "{V}"}}',
        f'{{"api_keys": ["0f3a9c1e77b2", "{V}"], "user": "bob"}}',
        f"x --token\n  {V} --steps 3",
        f"args:\n- --password\n- {V}",
        f"Token:\n{V}",
        f"HF_TOKEN=\\\n{V} x",
        f"password= {V}",
        f"x --api-key= '{V}' y",
        f"OTEL_EXPORTER_OTLP_HEADERS=x-honeycomb-team={V} x",
        {"OTEL_EXPORTER_OTLP_TRACES_HEADERS": f"x-dataset=runs,x-honeycomb-team={V}"},
        {"variants": {"a": {"HF_TOKEN": V}}},
    ],
    ids=str,
)
def test_a_secret_is_hidden_where_it_is_given_and_where_it_is_echoed(given):
    assert V not in json.dumps(without_secrets(given))
    assert without_secrets(f"refused <{V}>.", secrets_in(given)) == "refused <***>."


@pytest.mark.parametrize(
    "given",
    [
        "x --max_new_tokens=128 --num_tokens 4096 --tokens 1048576 --tokens-per-batch 4194304 --max-tokens 1000000",
        "MAX_TOKENS=1000000 TOKENIZERS_PARALLELISM=false x --tokenizer meta/llama-3 --pad_token '<|pad|>'",
        "sort --key=2 | sort --key 2,2n | x --json-keys content --sort-key created_at",
        "x --token-file /run/token --key-path=keys/a.pem --password-stdin --use-auth-token true",
        'x --token "$HF_TOKEN" --password=${PASSWORD} -H "Authorization: Bearer $API_TOKEN" -u "bob:$PASSWORD"',
        'HF_TOKEN=$(cat /run/token) x --api-key "$(cat key)"',
        "docker run -u 1000:1000 -p 8080:80 x; python -u train.py; mkdir -p /data/out",
        "grep -Eq 'pass: *FALSE|met: *FALSE' log; grep -E 'pass: FALSE|met: FALSE|token: [0-9]+' log",
        "KeyError: 'learning_rate'; pass: FALSE; tokens: 4194304; 12345 tokens/s; Permission denied (publickey).",
        {"NCCL_PAT_ENABLE": "1", "NCCL_IB_PKEY": "0x8001", "PWD": "/home/bob", "SSH_AUTH_SOCK": "/tmp/agent.1234"},
        "x --input-key messages --metric_key eval_loss --json-keys text,title --key-type ed25519 --eod_token '<|end|>'",
        "x --key /etc/ssl/k.pem --ssh-key ~/.ssh/id_ed25519 --s3-key data/train.bin --use_auth_token train.py",
        "docker run --rm --user ubuntu:ubuntu x; podman run -u bob:users x; python -u train.py:main",
        ["docker", "run", "--user=ubuntu:ubuntu", "x"],
        "ssh login-01 mkdir -p /scratch/out; ssh login -p 2222 x; ssh -q login mkdir -p out",
        "forward pass: 123.456 ms, ms/token: 12.3456, sec/token: 0.012345s, backward pass: finished",
        "Missing key: model.layers.0, Unexpected token: <|eot_id|>",
        'curl -H "Authorization: Api-Key $(cat /run/key)" -H "Cookie: session=$SESSION" u; wandb login "$WANDB_KEY"',
        "x docker://registry:5000/image@sha256:ab12 https://x.example:8443/users/bob@x.example",
        {"MAX_NEW_TOKENS": "1000000", "TOKEN_FILE": "/run/token", "INPUT_KEY": "messages", "SECRET_NAME": "db-login"},
        "x --use-auth-token --fp16 --ask-password -vvv --use-key -verbose --password-stdin --batch-size=32",
        ["x", "--no-password", "--dryRun", "--eos-token", "-100000"],
        "HF_TOKEN= ./Run2.sh; MAX_TOKENS= python3 x; TOKEN_FILE= CUDA_VISIBLE_DEVICES=0 x",
        "DB_PASSWORD=\nnvidia-smi -L\nHF_TOKEN=\npython3 x --use-auth-token\nall_reduce_perf -b 8",
        "Password:\nPermission denied\nsecret:\n  secretName2: x\nMissing keys:\n  layer1.0.conv1.weight",
        "token:\n2026-03-02T07:16:01 started\nkey:\n[rank0]: done\npassword:\n  $PASSWORD\nsecrets:\n  - name: db",
        "if not password:\n    raise SystemExit(2)\nelif args.token:\n    return",
        "def login(user) -> Token:\n    with lock as key:\n        return",
        '{"password":\n"user": "bob", "credentials": [\n  {\n    "kind": "database"}]}',
        "OTEL_EXPORTER_OTLP_HEADERS=x-team=$TEAM,charset=utf8 x --headers content-type=application/json",
        "x --header a1B2c3",
        {"IMAGE_TOKEN": "<image>", "PROMPT_TOKEN": "151655", "EOS_TOKEN": "endoftext", "MAX_INPUT_TOKEN": "unlimited"},
        "x --image-token picture",
        'Error: invalid token:\n  File "t.py", line 3\n    main()\n  NCCL error: remote process exited',
        "Enter password:\n  Permission denied",
        "[rank0]: cannot read HF_TOKEN:\n  No such file or directory\n  Aborted",
        "ssh -o StrictHostKeyChecking=accept-new -oHostKeyAlias=gpu-01 -o numberofpasswordprompts=3 h1",
        "ssh -J login -p 2222 h1; ssh ops@login -p 2222",
        {"AUTHOR": "somebody", "KEYBOARD": "us-intl", "COMPASS": "north-east", "PATH": "/usr/bin:/bin"},
    ],
    ids=str,
)
def test_an_ordinary_argument_stays(given):
    assert (without_secrets(given), secrets_in(given)) == (given, set())


@pytest.mark.parametrize("value", [V, "0f3a9c1e77b2", "ZqXvBnRtYu", "/Zq8made+Up/x", "hunter22", "8392017483920174839"])
def test_no_word_in_a_variables_name_excuses_a_value_that_looks_like_a_secret(value):
    for before in ("", "IMAGE_PULL_", "LABEL_STUDIO_", "PUB_SUB_", "MAX_", "TEXT_"):
        for word in ("TOKEN", "TOKENS", "KEY", "APIKEY", "PASS", "SECRET", "PASSWORD", "CREDENTIALS"):
            for after in ("", "_2", "_RO", "_PER_USER", "_ENV", "_FILE"):
                name = before + word + after
                assert without_secrets({name: value}) == {name: "***"}
                assert without_secrets(f"{name}={value} x") == f"{name}=*** x"


@pytest.mark.parametrize(
    ("given", "secret"),
    [
        ({"DB_PASSWORD": "$Zq83madeUp"}, "$Zq83madeUp"),
        ({"DB_PASSWORD": "$madeup"}, "$madeup"),
        ("DB_PASSWORD='$madeup' x", "$madeup"),
        ("docker login -p '$madeup'", "$madeup"),
        ('{"password": "$madeup"}', "$madeup"),
        ("password: $Zq83madeUp", "$Zq83madeUp"),
        (f"postgres://bob:ab/{V}@db", f"ab/{V}"),
        (f"postgres://bob:12/{V}@db", f"12/{V}"),
        ({"IMAGE_PULL_TOKEN": "swordfish"}, "swordfish"),
        ({"IMAGE_TOKEN": "swordfish"}, "swordfish"),
        ("IMAGE_TOKEN=swordfish x", "swordfish"),
        ("LABEL_PASS=swordfish x", "swordfish"),
        (f"x --password -{V} y", f"-{V}"),
        (["x", "--token", f"--{V}"], f"--{V}"),
        ("x --password -swordfish", "-swordfish"),
        ("password:\n  swordfish\n", "swordfish"),
        ("password= hunter22", "hunter22"),
        ("x --password --swordfish y", "--swordfish"),
        (["x", "--token", "--swordfish"], "--swordfish"),
        ("TOKEN= swordfish", "swordfish"),
        ("DB_PASSWORD= swordfish x", "swordfish"),
        ("TOKEN= PASSWORD=swordfish x", "swordfish"),
        ("x --password --token='sword fish' y", "sword fish"),
        ("Password:\nswordfish\n", "swordfish"),
        ("Enter password:\n  swordfish\n", "swordfish"),
        ("password:\n  correct horse\n", "correct horse"),
        ("12:00 INFO password:\n  correct horse\n", "correct horse"),
        ("db password: |\n  correct horse\n", "correct horse"),
        ("db password:\n  'correct horse'\n", "correct horse"),
        (f"Your token:\n  {V} (for one hour)\n", V),
        (f"Your token:\n  Keep it safe\n  {V}\n", V),
        ("passwords:\n- swordfish\n", "swordfish"),
        ({"DB_PASS": "ab12"}, "ab12"),
        ("x --encryption-key swordfish", "swordfish"),
        ("curl -u admin:admin u", "admin"),
        ("docker run image curl -u bob:swordfish u", "swordfish"),
    ],
    ids=str,
)
def test_a_secret_that_looks_like_something_else_is_hidden(given, secret):
    assert secret not in json.dumps(without_secrets(given, secrets_in(given)))
    assert without_secrets(f"refused <{secret}>.", secrets_in(given)) == "refused <***>."


@pytest.mark.parametrize(
    "form",
    [
        "password: |\n  {}\n\n  {}\nuser: bob",
        "- token: >2-  # for the registry\r\n    {}\r\n    {}\r\n  user: bob",
        "db:\n  secret:\n    {}\n    {}\n  user: bob",
        "private_key: !!binary &first |\n  {}\n  {}\nuser: bob",
        "api_keys:\n- {}\n- {}\nuser: bob",
        '"api_keys": [\n  "{}",\n  "{}"\n],\n"user": "bob"',
        "Authorization: |\n  {}\n  {}\nuser: bob",
        "Private key:\n{}\n{}\nIt is saved.",
        "12:00:09 [rank0]: password: |\n12:00:10 [rank0]:   {}\n12:00:10 [rank0]:   {}\n12:00:10 [rank0]: user: bob",
    ],
)
@pytest.mark.parametrize("lines", [(V, "Zq8made+Up=="), ("swordfish", "marlin")])
def test_every_line_of_a_value_below_its_name_is_hidden(form, lines):
    given, expected = form.format(*lines), form.format("***", "***")
    assert without_secrets(given) == without_secrets(expected) == expected
    assert without_secrets(" or ".join(lines), secrets_in(given)) == "*** or ***"


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("password: |\n  note: correct horse\n  battery staple\nuser: bob", "password: |\n  ***\n  ***\nuser: bob"),
        (f"TOKEN=first\\\n{V} x", "TOKEN=*** x"),
    ],
)
def test_a_value_goes_on_as_yaml_or_a_shell_reads_it(given, expected):
    assert without_secrets(given) == expected


@pytest.mark.parametrize("kind", ["PRIVATE KEY", "RSA PRIVATE KEY", "PGP PRIVATE KEY BLOCK"])
@pytest.mark.parametrize("headers", ["", "Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,0F3A\n\n"])
def test_a_private_key_is_hidden_up_to_its_end(kind, headers):
    form = f"-----BEGIN {kind}-----\n{{}}\n-----END {kind}-----\nIt is saved"
    given = form.format(f"{headers}{V}\nZq8made+Up==")
    assert without_secrets(given) == form.format("***")
    assert without_secrets(f"refused <{V}>.", secrets_in(given)) == "refused <***>."


@pytest.mark.parametrize(
    "form",
    [
        "RSA PRIVATE KEY-----\n{}",
        "...GIN PGP PRIVATE KEY BLOCK-----\n{}\n-----END PGP PRIVATE KEY BLOCK-----\nIt is saved",
        "TE KEY-----\n{}\n-----END RSA PRIVATE KEY-----\nIt is saved",
        "{}\r\n-----END PRIVATE KEY-----\r\nIt is saved",
    ],
)
def test_a_private_key_is_hidden_although_its_beginning_is_cut_off(form):
    assert without_secrets(form.format(f"{V}\nZq8made+Up==")) == form.format("***")


@pytest.mark.parametrize(
    ("given", "word"),
    [("HF_TOKEN= ", "python3"), ("WANDB_API_KEY= ", "torchrun"), ("x --hf-token ", "--output_dir")],
)
def test_what_may_be_the_next_word_of_a_command_stays_in_the_other_settings(given, word):
    others = {"python": f"/opt/venv/bin/{word}"}
    settings = {**others, "payloads": [{"name": "a", "run": f"{given}{word} y; TOKEN= {V} z"}], "env": {"COPY": V}}
    run = simulated_run(1, level="inspect")
    stored = as_stored(build_report(replace(run.run, settings=settings), run.records, []))["run"]["settings"]
    assert stored == {
        **others,
        "payloads": [{"name": "a", "run": f"{given}*** y; TOKEN= *** z"}],
        "env": {"COPY": "***"},
    }
    assert without_secrets(f"+ {given}{word} y") == f"+ {given}*** y"


def test_a_header_ends_at_its_closing_quote_or_with_its_line():
    given = f'curl -H "Cookie: theme=darkest; id={V}" -v\nAuthorization: Api-Key {V}\nthe darkest hour'
    expected = 'curl -H "Cookie: ***" -v\nAuthorization: Api-Key ***\nthe darkest hour'
    assert without_secrets(given, secrets_in(given)) == without_secrets(expected) == expected


def test_a_header_that_is_echoed_without_quotes_ends_at_the_next_flag():
    echoed = f"-H Authorization: Bearer {V} -u bob:{V} --num_tokens 4096"
    assert without_secrets(echoed) == "-H Authorization: Bearer *** -u bob:*** --num_tokens 4096"


def test_what_surrounds_a_secret_stays():
    command = f"curl -H 'Authorization: Bearer {V}' 'https://x.example/?sig={V}&n=1' --token '{V} b' --steps 3"
    expected = "curl -H 'Authorization: Bearer ***' 'https://x.example/?sig=***&n=1' --token '***' --steps 3"
    assert without_secrets(command) == without_secrets(expected) == expected


@pytest.mark.parametrize(
    ("env", "printed", "expected"),
    [
        ({"A_TOKEN": "abcdef12", "B_TOKEN": "abcdef12-and-more"}, "abcdef12-and-more", "***"),
        ({"PASSWORD": "p@ss/word"}, "GET /?p=p%40ss%2Fword", "GET /?p=***"),
        ({"PASSWORD": "ab12"}, "ab12 is not cab123", "*** is not cab123"),
        ({"SSH_KEY": "first-line\nsecond-line"}, "first-line | second-line", "*** | ***"),
        ({}, f"using hf_{'aB3' * 12} and sk-{'aB3' * 12}", "using *** and ***"),
    ],
)
def test_other_forms_of_a_secret(env, printed, expected):
    assert without_secrets(printed, secrets_in(env)) == expected


@pytest.mark.parametrize("password", [V, "payload", "training"])
def test_a_report_holds_no_secret_and_keeps_its_own_names(password):
    payload = {"name": "training", "run": f"x --password {password} --num_tokens 4096"}
    run = simulated_run(3, payloads=[payload], level="inspect")
    settings = {"payloads": [payload], "tests": ["training"]}
    failure = {"status": "error", "phase": "run", "error": f"h2: exit code 1: <{password}>", "output": f"<{password}>"}
    measured = [
        Measurement("training", (host,), group="g", round=number, launch="host", better="higher", **result)
        for number, host, result in ((1, "h1", {}), (1, "h2", failure), (1, "h3", {}), (2, "h2", failure))
    ]
    report = as_stored(build_report(replace(run.run, settings=settings), run.records, measured))
    assert f"<{password}>" not in json.dumps(report)
    assert report["run"]["settings"]["payloads"] == [{"name": "training", "run": "x --password *** --num_tokens 4096"}]
    assert [item["check"] for item in report["hosts"]["h2"]["findings"]] == ["payload.host"]


@pytest.mark.parametrize("secret", [V, "ab12"])
def test_an_env_file_has_a_secret_only_where_it_was_asked_for_and_is_then_private(tmp_path, secret):
    given = {"env": {"DB_PASSWORD": secret, "MODE": "fast"}, "work_dir": str(tmp_path / "work")}
    profile = records(["h1"], given)["h1"].profile

    def written(**more):
        result = write_env_files(**env_files(profile, whole_settings({}, {**given, **more})), check_mode=False)
        assert secret not in json.dumps(result)
        return Path(result["env_file"])

    unasked = written().read_text()
    assert (secret in unasked, "export MODE=fast" in unasked, "DB_PASSWORD" in unasked) == (False, True, True)
    written(env_dir=str(tmp_path)).chmod(0o644)  # as a release left it that did not know this name
    asked = written(env_dir=str(tmp_path))
    assert (f"export DB_PASSWORD={secret}" in asked.read_text(), asked.stat().st_mode & 0o777) == (True, 0o600)


def test_a_file_for_a_direct_launch_that_carries_commands_is_private(tmp_path):
    path, payloads = tmp_path / "preflight.pyz", [{"name": "own", "run": f"x {V}"}]
    write_payload(path, check_mode=False, payloads=payloads)
    assert path.stat().st_mode & 0o777 == 0o600
    path.chmod(0o644)
    assert (write_payload(path, check_mode=False, payloads=payloads), path.stat().st_mode & 0o777) == (True, 0o600)


def test_tuned_yml_gives_back_any_character_and_no_secret():
    env = {"NOTE": 'a \U0001f680 \u00e9\x7f\x85\u2028 \\ud83d "b"', "HF_TOKEN": V}
    report = simulated_run(1, level="inspect", env=env)
    ((_, text),) = tuned_file(replace(report, run=replace(report.run, settings={"tune": True})))
    read = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))["preflight_env"]
    assert read == {"NOTE": env["NOTE"], "HF_TOKEN": "{{ lookup('env', 'HF_TOKEN', default=undef()) }}"}
