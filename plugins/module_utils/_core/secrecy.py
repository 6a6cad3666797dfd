"""Keep tokens, keys and passwords out of reports and logs.

A secret is recognised where it is given: by a name, by its place in a URL or a command, or by its own form.
`secrets_in` learns the values from there, and `without_secrets` then hides them wherever else they appear.
"""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from typing import Any
from urllib.parse import quote, unquote

from .secret_lines import Span, lines_below, private_keys
from .secret_names import (
    SHORTEST,
    is_secret,
    is_secret_although_apart,
    is_secret_in_text,
    is_written_out,
    may_name_a_secret,
    reads_as_ordinary,
)

HIDDEN = "***"
_SHORTEST_WORD = 3  # from this length a known value is hidden where it is a whole word

# NAME=, --name=, --name, "name": and Name:
_NAME = re.compile(
    r"""(?<![\w-])(?: (?P<flag>--?[A-Za-z][\w-]{0,99}) (?:(?:[ \t]|\\\n|["'],)+ | (?=\r?\n))
                    | (?P<name>[\w-]{1,100}) (?:\\?["'])? (?P<sign> =(?!=) | [ \t]+=(?!=)[ \t]* | :(?![:/])[ \t]* ))""",
    re.VERBOSE,
)
_WORD_BEFORE = re.compile(r"(?<!\S)[A-Za-z]+ \Z")
_END_OF_A_SENTENCE = re.compile(r"""\b[A-Z]?[a-z]+ [\w-]+:[^|>'"]*\Z""")  # up to the text below it
_SCHEME = r"(?:(?i:bearer|basic|token|(?:api-?)?key|splunk|digest|negotiate|oauth)[ ]+)"
_HEADER_OF_MANY_WORDS = re.compile(r"(?:[\w-]*-)?(?:authorization|cookie)", re.IGNORECASE)
# By the quote that stands before the header's name.
_HEADER_VALUE = {
    "'": re.compile(rf"{_SCHEME}?(?P<value>[^'\r\n]*)"),
    '"': re.compile(rf'{_SCHEME}?(?P<value>(?:\\[^\r\n]|[^"\\\r\n])*)'),
    "": re.compile(rf"{_SCHEME}?(?P<value>(?:(?! --?[A-Za-z])[^\r\n])*)"),  # an echoed command goes on with its flags
}
_PIECE = re.compile(r"(?:[\w.-]{1,100}=(?![=\s]|$))?(\$\([^)]{0,200}\)|[^\s;,]+)")  # a word, or one cookie's value
_VALUE = re.compile(
    _SCHEME
    + r"""?
        (?: \\"(?P<escaped>[^"\n]*)\\" | (?P<word>(?:'[^']*'|"(?:\\.|[^"\\])*")+(?!\w))
          | \[(?P<items>(?:'[^'\n]*'|"[^"\n]*") (?:,[ ]?(?:'[^'\n]*'|"[^"\n]*"))*)\]
          | (?P<bare>(?:\\\r?\n(?=\S)|(?!&&|\|\||[&;][\w-]+=)\S)+) )""",
    re.VERBOSE,
)
# Between a name and a value that stands apart: spaces, or one line break with what a shell or YAML puts around it.
_GAP = re.compile(r"[ \t]*(?:\\\r?\n|(?P<new_line>\r?\n))[ \t]*(?:- +)?|[ \t]+")
_SPACE = re.compile(r"\s")
_END_OF_A_BARE_VALUE = re.compile(r"""["']?[,;)\]}]{1,9}$|["']$""")
_PATTERN_FOR_GREP = re.compile(r"[*+?]|[.][*+]|\\[sSdw]|\[[0-9[]|\w+\|\w+:")  # as after `pass: `
_WORD = r"""(?P<secret>'[^']*'|"[^"]*"|[^\s'"]+)"""
_BY_PLACE_OR_FORM = tuple(
    map(
        re.compile,
        (
            r"://(?P<secret>[^/\s]+)@",
            # A password with a slash, but not a port and a path.
            r"://(?![\w-]+\.[\w.-]+:[0-9]+/)(?P<secret>[\w.%+-]{0,100}:[^\s'\"@]{1,200})(?<![0-9]/)@(?!sha256:)",
            r"://(?:hooks\.[\w.-]+|[^\s'\"]{1,100}?/(?i:webhook)\w*)/(?P<secret>[^\s'\"]{12,})",
            r"\bBearer +(?P<secret>[\w.~+/=-]{12,})",
            # The command login, but not a host of that name.
            r"\b(?:sshpass|mysql|(?<!ssh )(?<!-[wJ] )(?<!@)login(?:\.sh|\.py)?(?!\S))\b"
            rf"[^;&|\n]{{0,200}}?(?<!mkdir) -p ?{_WORD}",
            r"\bwandb +login(?: +--host +\S{1,200}| +--\S{1,200}){0,9} +['\"]?(?P<secret>\w[\w-]{11,})",
            rf"\bconfigure +set +[\w.]{{0,50}}(?:secret_access_key|session_token) +{_WORD}",
            r"\bmachine\s+\S{1,200}\s+login\s+\S{1,200}\s+password\s+(?P<secret>\S+)",  # .netrc
            r"\bcurl\b[^;&|\n]{0,200}? -b ?['\"]?[\w.-]{1,100}=(?P<secret>[^\s'\"]+)",
            r"(?<!\S)(?:-u|--user)[ =]['\"]?(?P<secret>[\w-]{12,}):(?![^\s'\"])",  # a token in place of the user
            rf"\bredis-cli\b[^;&|\n]{{0,200}}? -a {_WORD}",
            rf"\bipmitool\b[^;&|\n]{{0,200}}? -P ?{_WORD}",
            r"\b(?P<secret>(?:hf_|gh[opsu]_|github_pat_|glpat-|nvapi-|xox[abp]-|sk-)(?=[\w-]{0,30}[A-Z])[\w-]{30,})",
            r"(?<![\w-])(?P<secret>eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]+)",
        ),
    )
)
_USER = re.compile(
    r"(?<!\S)(?:-u|-U|--user|--proxy-user)[ =]*['\"]?(?![0-9]+:[0-9]+\s)(?P<user>[\w.@\\-]+):(?P<secret>[^\s'\"]+)"
)
_PROGRAM_OR_USER = re.compile(r"\b(?:curl|docker|podman|nerdctl|python)|[;&|]| -u | --user\b")
_LONGEST_REFERENCE = 300  # a longer header is hidden, so that no line is read again and again
_LONGEST_COMMAND = 500  # how far before a flag its program is looked for


def _named_spans(text: str, *, with_doubtful: bool) -> Iterator[Span]:
    done = 0  # so that no text is read again and again
    for named in _NAME.finditer(text):
        if named.end() <= done or not may_name_a_secret(named["flag"] or named["name"]):
            continue
        for start, end in _secrets_of(named, with_doubtful=with_doubtful):
            may_be_the_next_name = text[start - 1].isspace() and not _SPACE.search(text, start, end)
            done = start if may_be_the_next_name else end
            yield start, end


def _secrets_of(named: re.Match[str], *, with_doubtful: bool) -> list[Span]:
    if named["name"] and (lines := lines_below(named.string, named.start(), named.end())):
        return _secrets_below(named, lines)
    if _is_a_header_of_many_words(named):
        span = _secret_of_header(named)
    else:
        span = _secret_after(named, with_doubtful=with_doubtful)
    return [span] if span else []


def _secrets_below(named: re.Match[str], lines: list[Span]) -> list[Span]:
    """A value is hidden with all its lines. Of a message, only a line that looks like a secret is."""
    text, name = named.string, _whole_name(named)
    is_a_value = not _goes_on_as_a_message(named, lines[0])
    written = [(start, end) for start, end in lines if is_written_out(text[start:end])]
    secret = [
        span for span in written if is_secret_although_apart(name, text[slice(*span)], is_in_its_place=is_a_value)
    ]
    return written if secret and is_a_value else secret


def _goes_on_as_a_message(named: re.Match[str], first_line: Span) -> bool:
    """The name ends a sentence, as in `Enter password:`, and several ordinary words follow without quotes."""
    text, (start, end) = named.string, first_line
    before = _WORD_BEFORE.search(text, max(0, named.start() - 20), named.start())
    if not before or not _END_OF_A_SENTENCE.match(text, before.start(), start):
        return False
    words = [word.strip("'\",.:;()") for word in text[start:end].split()]
    if any(is_secret_although_apart(named["name"], word, is_in_its_place=False) for word in words):
        return False
    return len(words) > 1


def _is_a_header_of_many_words(named: re.Match[str]) -> bool:
    """Not where the value has quotes of its own, as in JSON."""
    if not named["name"] or not named["sign"].startswith(":") or not _HEADER_OF_MANY_WORDS.fullmatch(named["name"]):
        return False
    return not named.string.startswith(("'", '"', '\\"'), named.end())


def _secret_of_header(named: re.Match[str]) -> Span | None:
    text = named.string
    pattern = _HEADER_VALUE.get(text[named.start() - 1 : named.start()], _HEADER_VALUE[""])
    header = pattern.match(text, named.end())
    if not header:
        return None
    value = header["value"]
    if len(value) > _LONGEST_REFERENCE or any(is_written_out(piece.strip("\\'\"")) for piece in _PIECE.findall(value)):
        return header.span("value")
    return None


def _whole_name(named: re.Match[str]) -> str:
    """A label in a program's output may have two words, as `forward pass:` has."""
    name: str = named["flag"] or named["name"]
    if name.isalpha() and name.islower() and named["sign"].startswith(":"):
        before = _WORD_BEFORE.search(named.string, max(0, named.start() - 20), named.start())
        if before:
            return before[0] + name
    return name


def _secret_after(named: re.Match[str], *, with_doubtful: bool) -> Span | None:
    text = named.string
    gap = _GAP.match(text, named.end())
    span = _value_at(gap.end() if gap else named.end(), named)
    if not span:
        return None
    name, value = _whole_name(named), text[span[0] : span[1]].rstrip("'\";")
    if gap and gap["new_line"] and named["name"]:
        is_quoted = text.startswith(("'", '"'), gap.end())
        is_the_next_name = text.startswith(":", span[1] + is_quoted)
        is_secret_here = not is_the_next_name and is_secret_although_apart(name, value, is_in_its_place=is_quoted)
    elif gap or (named["flag"] and text.startswith("-", named.end())):
        is_secret_here = is_secret_although_apart(name, value, is_in_its_place=with_doubtful)
    else:
        is_secret_here = is_secret_in_text(name, value)
    return span if is_secret_here else None


def _value_at(place: int, named: re.Match[str]) -> Span | None:
    """Without its quotes. None for a reference to a value that is elsewhere."""
    text = named.string
    value = _VALUE.match(text, place)
    if not value:
        return None
    if value["escaped"] is not None:
        start, end = value.span("escaped")
    elif value["items"]:
        start, end = value.start("items") + 1, value.end("items") - 1
    elif value["word"]:
        start, end = value.start("word") + 1, value.end() - 1
        is_in_json = text.startswith('":', named.end("name")) and named["name"]
        if is_in_json or value["word"].startswith("'"):
            return start, end
    else:
        bare, start = value["bare"], value.start("bare")
        if bare == "[" or not is_written_out(bare) or (named[0].endswith(": ") and _PATTERN_FOR_GREP.match(bare)):
            return None
        ending = _END_OF_A_BARE_VALUE.search(bare)
        end = start + (ending.start() if ending else len(bare))
    return (start, end) if is_written_out(text[start:end].rstrip("'\";")) else None


def _is_a_login(user: re.Match[str]) -> bool:
    """`-u a:b` is a login for curl, but a user and a group for docker."""
    before = _PROGRAM_OR_USER.findall(user.string, max(0, user.start() - _LONGEST_COMMAND), user.start())
    program = "".join(before[-1:])
    if program == "curl":
        return True
    if user["user"] == user["secret"]:
        return False
    return not (program.isalpha() and reads_as_ordinary(user["secret"]))


def _spans(text: str, *, with_doubtful: bool = True) -> Iterator[Span]:
    """Where the text holds what can be recognised as a secret."""
    yield from _named_spans(text, with_doubtful=with_doubtful)
    yield from ((start, end) for start, end in private_keys(text) if is_written_out(text[start:end]))
    matches = list(filter(_is_a_login, _USER.finditer(text)))
    for pattern in _BY_PLACE_OR_FORM:
        matches += pattern.finditer(text)
    for match in matches:
        if is_written_out(match["secret"].strip('"')):  # in single quotes, `$` is literal
            yield match.span("secret")


def _forms(secret: str) -> set[str]:
    """As a program may print it. Of a login or a header, it may print only the password or one cookie."""
    secret = secret.strip("'\"")
    parts = {secret, *secret.splitlines()}
    parts.add(re.sub(rf"^(?:[\w.@-]*:(?!//)|{_SCHEME})", "", secret))
    parts.add(re.split(r"[;&|>]", secret)[0])  # where a shell takes it to end
    for quoted in _PIECE.findall(secret):
        piece = quoted.strip("\\'\"")
        if len(piece) >= SHORTEST and is_written_out(piece) and not reads_as_ordinary(piece):
            parts.add(piece)
    forms = set()
    for part in map(str.strip, parts):
        forms |= {part, unquote(part), quote(part, safe="", errors="replace"), json.dumps(part)[1:-1]}
    return {form for form in forms if len(form) >= _SHORTEST_WORD and form.strip("*")}


def _is_a_command(words: Collection[Any]) -> bool:
    return _is_text(words) and any(word.startswith("-") for word in words)


def secrets_in(value: Any, *, with_doubtful: bool = True) -> set[str]:
    """The secrets that a text, a command's words, an environment or any JSON gives.

    A doubtful one is an ordinary word that may as well be the command or its next flag, as in `HF_TOKEN= python3`.
    """
    found: set[str] = set()
    if isinstance(value, str):
        for start, end in _spans(value, with_doubtful=with_doubtful):
            is_only_a_user = value[end : end + 1] == "@" and value[start:end].isalpha()  # as in ssh://git@
            if not is_only_a_user:
                found |= _forms(value[start:end])
    elif isinstance(value, Mapping):
        for name, entry in value.items():
            if isinstance(entry, str) and is_secret(name, entry):
                found |= _forms(entry)
            found |= secrets_in(entry, with_doubtful=with_doubtful)
    elif isinstance(value, (list, tuple)):
        for entry in [shlex.join(value), *value] if _is_a_command(value) else value:
            found |= secrets_in(entry, with_doubtful=with_doubtful)
    return found


def secret_values(value: Any, *, with_doubtful: bool = True) -> set[str]:
    """Those that are long enough to be looked for in any text, and not only in the output of who was given them."""
    return {secret for secret in secrets_in(value, with_doubtful=with_doubtful) if len(secret) >= SHORTEST}


def _places_of(secret: str, text: str) -> Iterator[Span]:
    pattern = re.escape(secret)
    if len(secret) < SHORTEST:
        pattern = rf"(?<![A-Za-z0-9]){pattern}(?![A-Za-z0-9])"
    return (match.span() for match in re.finditer(pattern, text))


def _masked(text: str, known: Collection[str]) -> str:
    """All places are found first, because one secret may hold another."""
    spans = list(_spans(text))
    for secret in known:
        if secret in text:
            spans += _places_of(secret, text)
    parts: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start > done or not parts:
            parts += [text[done:start], HIDDEN]
        done = max(done, end)
    return "".join(parts) + text[done:]


def _is_text(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return all(map(_is_text, value))
    return isinstance(value, str)


def without_secrets(value: Any, known: Collection[str] = (), spared: Collection[str] = ()) -> Any:
    """A copy of text or JSON without the `known` values, and without any secret that is recognised where it stands.

    The text under a key of `spared` stays as it is.
    """
    if isinstance(value, str):
        return _masked(value, known)
    if isinstance(value, dict):
        copy = {}
        for name, entry in value.items():
            if name in spared and _is_text(entry):
                copy[name] = entry
            elif isinstance(entry, str) and is_secret(name, entry):
                copy[name] = HIDDEN
            else:
                copy[name] = without_secrets(entry, known, spared)
        return copy
    if isinstance(value, (list, tuple)):
        if _is_a_command(value):
            known = {*known, *secrets_in(value)}
        return [without_secrets(entry, known, spared) for entry in value]
    return value
