"""Whether a variable, flag, header or key holds a secret, by its name and its value.

`--hf-token` holds one and `--num_tokens` does not, so a name is read word by word.
"""

from __future__ import annotations

import re
from enum import Enum
from functools import lru_cache

SHORTEST = 6  # a shorter value would be found by chance in other text
ONE_WORD = re.compile(r"[\w+/.~@!#%^*$&?-]+=*")  # and so not the next name, assignment or time

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ALWAYS_SECRET = re.compile(
    r"\w*(?:secret|passw(?:or)?d|passphrase|credential)s?|(?:api|access|secret|private)keys?|sshpass|authorization"
)
_OFTEN_SECRET = re.compile(
    r"(?:\w*token|key|\w*pwd|pw|pat|o?auth|sig|signature|cookie|webhook|cred|jwt)s?"
    r"|(?!(?:com|by|ask|low|high|band|multi)pass)\w*pass"
)
_SELDOM_SECRET = re.compile(r"\w+keys?")  # WANDBKEY, but also NCCL_IB_PKEY
# Anywhere before one of those words, as in max_new_tokens.
_COUNTING = re.compile(r"max|min|num|per|total")
# Directly before it, as in pad_token and sort_key.
_KINDS_OF_DATA = "text|label|image|prompt|input|output|metric"
_ORDINARY_BEFORE = re.compile(
    rf"bos|eos|pad|unk|sep|cls|mask|stop|special|pub(?:lic)?|sort|partition|forward|backward|{_KINDS_OF_DATA}"
)
# After any of them, as in TOKEN_FILE and --password-stdin.
_ORDINARY_AFTER = re.compile(
    r"file|path|dir|sock|stdin|env|name|type|method|mode|size|len(?:gth)?|count|limit|budget|per|error"
)
# An argument such as --target_key names a field of the data, unless it is a key of one of these kinds.
_KEY_OF_A_FIELD = re.compile(
    r"(?!.*(?:crypt|sign|licen|master|auth|admin|app|client|shared|session|account))\W*\w.*[ _-]keys?", re.IGNORECASE
)
# No option of ssh_config takes a secret, although these have a secret's word in their names.
_OPTION_OF_SSH = re.compile(
    r"(?:-o)?(?:HostKey(?:Algorithms|Alias)|(?:Pubkey|Hostbased)(?:Accepted)?(?:KeyTypes|Algorithms)"
    r"|(?:Pubkey|Password)Authentication|StrictHostKeyChecking|(?:Revoked|Update)HostKeys|VerifyHostKeyDNS"
    r"|AddKeysToAgent|SecurityKeyProvider|NumberOfPasswordPrompts|RekeyLimit|XAuthLocation"
    r"|GSSAPI(?:DelegateCredentials|KeyExchange|RenewalForcesRekey))",
    re.IGNORECASE,
)

_SWITCH = re.compile(r"[01]|true|false|yes|no|on|off|none|null|\*+|\s*", re.IGNORECASE)
_FROM_ELSEWHERE = re.compile(
    r"\$(?:[A-Z_][A-Z0-9_]*|[a-z_][a-z0-9_]*|[A-Za-z_]+|\{\w+(?::?\?[^}]{0,999})?\}|\(.{0,999})|`.{0,999}|\*+",
    re.DOTALL,
)
_COUNT = re.compile(r"(?![0-9]{16})[0-9][0-9.,_e+-]{0,30}[kKMGBT]?|0x[0-9a-fA-F]{1,8}")
_MEASUREMENT = re.compile(r"[0-9]{1,9}\.[0-9]{1,20}(?:e[+-]?[0-9]+)?(?:[mun]?s|%)?")
_SPECIAL_TOKEN = re.compile(r"<\|\w+\|>")
_PATH = re.compile(
    r"(?:~|\.\.?|\$\w+|\$\{\w+\})/[\w./@-]*|/[a-z][a-z0-9_.-]+(?:/[\w./@-]*)?"
    r"|[\w./-]+\.(?:py|sh|pem|key|crt|pub|txt|jsonl?|ya?ml|toml|cfg|conf|bin|csv|pt)"
)
_BASE64 = re.compile(r"(?=.*[A-Z])[A-Za-z0-9+/=]{20,}")  # which may begin as a path does
_PLAIN_WORD = re.compile(r"[A-Z]?[a-z]{0,11}|[A-Z]{1,11}")
_NUMBERED_WORD = re.compile(r"[a-z]{1,8}[0-9]{1,5}")  # as ed25519 and python3 are
_FLAG = re.compile(r"--[a-z][a-z0-9_.-]*(?:[A-Z][a-z]+)*")
_NAME_OF_A_SWITCH = re.compile(r"--?(?:no|use|ask|skip|with|without|enable|disable)[_-]")
_HEADER_AND_VALUE = re.compile(r"(?:^|,) ?[\w-]+=([^,]+)")
_SEPARATORS = re.compile(r"[ _.,/<>\[\]-]+")
_LONGEST_PHRASE = 100
_LONGEST_HEADERS = 500  # a longer list is hidden, so that no line is read again and again


class _Doubt(Enum):
    NEVER = "it names no secret"
    UNLIKELY = "another word says what it is, as in TOKEN_FILE and pad_token, so only its value can give it away"
    MAYBE = "a word such as token is in it, but is not what it names: GITHUB_TOKEN_RO, or --tokens"
    LIKELY = "it names a token, a key or the like, which may also be an ordinary thing"
    SURE = "it names a password or the like"


def _doubt_about_word(word: str, before: list[str], after: list[str]) -> _Doubt:
    previous = "".join(before[-1:])
    is_sure = _ALWAYS_SECRET.fullmatch(word) or _ALWAYS_SECRET.fullmatch(previous + word)
    if not is_sure and not _OFTEN_SECRET.fullmatch(word):
        return _Doubt.UNLIKELY if _SELDOM_SECRET.fullmatch(word) else _Doubt.NEVER
    if any(map(_ORDINARY_AFTER.fullmatch, after)):
        return _Doubt.UNLIKELY
    if is_sure:
        return _Doubt.SURE
    if _ORDINARY_BEFORE.fullmatch(previous) or any(map(_COUNTING.fullmatch, before)):
        return _Doubt.UNLIKELY
    is_plural = word.endswith("s") and not word.endswith("pass")
    return _Doubt.MAYBE if after or is_plural else _Doubt.LIKELY


@lru_cache(maxsize=4096)
def _doubt_about(name: str) -> _Doubt:
    """The strongest that any of its words gives."""
    if name in ("PWD", "OLDPWD") or _OPTION_OF_SSH.fullmatch(name):  # the first two are the shell's folders
        return _Doubt.NEVER
    words = [word.lower() for word in _WORD.findall(name)]
    doubts = [_doubt_about_word(word, words[:place], words[place + 1 :]) for place, word in enumerate(words)]
    return max(doubts, key=list(_Doubt).index, default=_Doubt.NEVER)


def _names_headers(name: str) -> bool:
    return name.lower().endswith(("header", "headers"))


def may_name_a_secret(name: str) -> bool:
    return _doubt_about(name) is not _Doubt.NEVER or _names_headers(name)


def is_written_out(value: str) -> bool:
    """In a command, `$HF_TOKEN` only says where the secret is."""
    return bool(value.strip()) and not _FROM_ELSEWHERE.fullmatch(value)


def _is_a_path(value: str) -> bool:
    return bool(_PATH.fullmatch(value)) and not _BASE64.fullmatch(value)


def reads_as_ordinary(value: str) -> bool:
    """Whether it is a number, a path or a few words, such as `model.layers.0`."""
    if _COUNT.fullmatch(value) or _is_a_path(value):
        return True
    if len(value) > _LONGEST_PHRASE:
        return False
    return all(len(piece) <= 2 or _PLAIN_WORD.fullmatch(piece) for piece in _SEPARATORS.split(value))


def _reads_as_words(value: str) -> bool:
    """As `reads_as_ordinary`, but its words may be numbered, as in `layer1.conv2`."""
    if reads_as_ordinary(value):
        return True
    return all(_NUMBERED_WORD.fullmatch(piece) or reads_as_ordinary(piece) for piece in _SEPARATORS.split(value))


def _lists_a_secret_header(name: str, value: str) -> bool:
    """Each service has its own name for the header with its key, so in `a=1,b=2` only the values can tell."""
    if not _names_headers(name):
        return False
    if len(value) > _LONGEST_HEADERS and _HEADER_AND_VALUE.match(value):
        return True
    for given in _HEADER_AND_VALUE.findall(value):
        if len(given) >= SHORTEST and is_written_out(given) and not _reads_as_words(given):
            return True
    return False


def _may_be_the_login_of_a_service(name: str) -> bool:
    """IMAGE_TOKEN may be a registry's. INPUT_KEY names a field, and PROMPT_TOKENS is a number."""
    *before, word = name.lower().split("_")
    if not name.isupper() or not before or not re.fullmatch(_KINDS_OF_DATA, before[-1]) or word == "key":
        return False
    return _doubt_about_word(word, before[:-1], []) is _Doubt.LIKELY


def is_secret(name: str, value: str) -> bool:
    """For a variable or a mapping's entry. The value is taken literally, also where it begins with `$`."""
    if _lists_a_secret_header(name, value):
        return True
    doubt = _doubt_about(name)
    if doubt is _Doubt.NEVER or _SWITCH.fullmatch(value):
        return False
    if doubt is _Doubt.SURE:
        return True
    if _is_a_path(value) or _MEASUREMENT.fullmatch(value) or _SPECIAL_TOKEN.fullmatch(value):
        return False
    if len(value) < SHORTEST:
        return doubt is _Doubt.LIKELY and name.isupper() and not reads_as_ordinary(value)
    if doubt is _Doubt.LIKELY:
        return True
    if doubt is _Doubt.MAYBE:
        return not _PLAIN_WORD.fullmatch(value) and not _COUNT.fullmatch(value)
    if value[0].isalpha() and _may_be_the_login_of_a_service(name):  # a model's token is a number, or has brackets
        return True
    return not reads_as_ordinary(value)


def is_secret_in_text(name: str, value: str) -> bool:
    """As `is_secret`, but a flag, or a label in a program's output, is more often ordinary than a variable is."""
    if not is_secret(name, value):
        return False
    doubt = _doubt_about(name)
    if name.isupper() or doubt is _Doubt.SURE:
        return True
    if doubt is _Doubt.UNLIKELY:
        return not _NUMBERED_WORD.fullmatch(value)  # as in --key-type ed25519
    is_a_field = value.islower() and reads_as_ordinary(value) and not _ALWAYS_SECRET.search(value[:_LONGEST_PHRASE])
    return not (is_a_field and _KEY_OF_A_FIELD.fullmatch(name))


def is_secret_although_apart(name: str, value: str, *, is_in_its_place: bool) -> bool:
    """For what may also be the next flag, command or line, after a name that was given no value.

    Where a secret would stand, it is taken for one. Anywhere else it must also look like one.
    """
    if is_in_its_place and _doubt_about(name) in (_Doubt.LIKELY, _Doubt.SURE) and not _NAME_OF_A_SWITCH.match(name):
        return is_secret_in_text(name, value)
    if len(value) < SHORTEST or not ONE_WORD.fullmatch(value) or _FLAG.fullmatch(value) or _reads_as_words(value):
        return False
    return is_secret_in_text(name, value)
