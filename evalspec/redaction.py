"""Which texts are secrets, and hiding them where text leaves for a file or the terminal.

Nothing within a run is redacted, so models, tools and metrics get text as it is.
"""

import json
import os
import re
import sys
import threading
from collections import deque
from functools import cache
from itertools import chain
from typing import Any
from urllib.parse import quote, unquote

REDACTED = "[redacted]"
MIN_SECRET_LENGTH = 8  # hiding a shorter text would garble ordinary ones
MIN_WORD_LENGTH = 6
MAX_QUOTED = 200

_CREDENTIAL_NAME = re.compile(
    r"(TOKEN|SECRET|PASS(WORD|WD|PHRASE)|[_-](PASS|PWD)"
    r"|(API|ACCESS|AUTH|MASTER|PRIVATE|SECRET)[_-]?KEY)([_-]?\d+)?$",
    re.IGNORECASE,
)
# These are as often a column, a path or a label.
_DOUBTFUL_NAME = re.compile(r"(KEY|_PAT|_AUTH|CREDENTIALS?|WEBHOOK(_URL)?)$", re.IGNORECASE)
# As the manuals of local servers and of databases write them.
_PLACEHOLDER = re.compile(
    r"anything|(dummy|fake).key|lm.studio|(sk.)?no.key.required|not.(needed|required|used)"
    r"|placeholder|ollama|postgres|(my|your)?.?pass(word)?|pwd|[x*.]+"
    r"|<[\w|/ -]+>|\[\w+\]|\$?\{+ ?\w+ ?\}+|\$[a-z_]+|%s",
    re.IGNORECASE,
)
_TELLTALE = re.compile(r"^sk[-_]|secret(?!ar|ion|ive|ly)", re.IGNORECASE)
_WORD = re.compile(r"[A-Za-z][a-z]{1,11}|[A-Z]{1,12}")
_PART = re.compile(r"(?:[A-Z]?[a-z]{1,15}|[A-Z]{1,15})\d{0,4}|\d{0,8}")
_CAMEL_CASE = re.compile(r"[A-Z]?[a-z]{2,15}(?:[A-Z][a-z]{1,15}){1,3}")
_UNSPEAKABLE = re.compile("[b-df-hj-np-tv-xz]{6}", re.IGNORECASE)
# A password may hold a bare @, and a token may stand in place of both user and password.
_USER_INFO = re.compile(r"://(?:([^\s:/@\"\\]{0,200}):)?([^\s/\"\\?]{1,2000})@(?=[\w\[])")
_PARAMETER = re.compile(
    r"(?:[?&;][\w.-]{0,40}?(?:key|token|secret|pwd|sig|signature|credential)="
    r"|(?:password|api_?key)=|\bBearer )([\w.~%+/=-]{8,2000})",
    re.IGNORECASE,
)
_CALLED_A_CREDENTIAL = r"(?i:(?:pass(?:word|wd)?|pwd|secret|token|api.?key)(?: is)?[ :='\"\\]{1,6})"

_as_json = json.JSONEncoder(ensure_ascii=False).encode


class _Secrets:
    """Each text to hide, with what takes its place. Readers take no lock."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._given: dict[str, str] = {}
        self._quoted: deque[tuple[str, str]] = deque(maxlen=MAX_QUOTED)  # a run may quote no end
        self.pairs: list[tuple[str, str]] = []  # the longest first, as one may hold another
        self.in_json: list[str] = []
        self.words: dict[str, re.Pattern[str]] = {}  # too plain to hide wherever they stand

    def add(self, secret: str, instead: str = REDACTED, quoted: bool = False) -> None:
        if secret in self._given or (secret, instead) in self._quoted:
            return
        with self._lock:
            if quoted:
                self._quoted.append((secret, instead))
            else:
                self._given |= dict.fromkeys(_spellings(secret), instead)
            every = dict(self._quoted) | self._given
            self.pairs = sorted(every.items(), key=lambda pair: -len(pair[0]))
            self.in_json = [_as_json(text)[1:-1] for text in every]

    def add_word(self, word: str) -> None:
        plain = re.escape(word)
        named = re.compile(rf"({_CALLED_A_CREDENTIAL}|:(?={plain}@)){plain}(?!\w)")
        with self._lock:
            self.words = self.words | {word: named}


_secrets = _Secrets()


def _spellings(secret: str) -> set[str]:
    in_json, in_url = json.dumps(secret)[1:-1], quote(secret, "", errors="replace")
    return {secret, in_json, in_json.replace("/", "\\/"), in_url}


def keep_secret(secret: str) -> None:
    """Hide a text that was given as a credential, also where it is escaped for JSON or a URL."""
    if len(secret) < MIN_WORD_LENGTH or _PLACEHOLDER.fullmatch(secret):
        return
    if len(secret) < MIN_SECRET_LENGTH or _is_word(secret):
        _secrets.add_word(secret)
    else:
        _secrets.add(secret)


def keep_variable(name: str, value: str) -> None:
    """Hide a variable's value if both look like a credential's, and any that its text holds."""
    value = value.strip()
    if _CREDENTIAL_NAME.search(name) or (_DOUBTFUL_NAME.search(name) and not _is_name(value)):
        keep_secret(value)
    for secret in _in_parameters(value):
        keep_secret(secret)
    if re.match(r"[\w+:]+://", value):
        for secret, instead in _in_urls(value, error=False):
            _secrets.add(secret, instead)


def keep_url(url: str) -> None:
    """Hide the credentials of a URL that evalspec is to call."""
    for secret, instead in _in_urls(url, error=True):
        _secrets.add(secret, instead)


def note_credentials(text: str, error: bool) -> None:
    """Hide from now on the credentials that an error or a tool's result quotes."""
    for secret, instead in _in_urls(text, error):
        _secrets.add(secret, instead, quoted=True)
    if error and (words := [word for word in _secrets.words if word in text]):
        found = re.compile(rf"(?<!\w)({'|'.join(map(re.escape, words))})(?!\w)")
        for line in filter(found.search, text.splitlines()):  # so elsewhere it is only a word
            _secrets.add(line, found.sub(REDACTED, str(redact(line))), quoted=True)


def cut_out(text: str, start: int, end: int, mark: str) -> str:
    """The text with `mark` in place of this stretch. What that leaves of a secret is one too."""
    for secret, _ in _secrets.pairs:
        reach = len(secret) - 1
        if (at := text.find(secret, max(0, start - reach), start + reach)) >= 0:
            _secrets.add(text[at:start] + mark, REDACTED + mark, quoted=True)
        if (at := text.find(secret, max(0, end - reach), end + reach)) >= 0:
            _secrets.add(mark + text[end : at + len(secret)], mark + REDACTED, quoted=True)
    return text[:start] + mark + text[end:]


def _in_urls(text: str, error: bool) -> list[tuple[str, str]]:
    """Outside errors, URLs are often examples or links, so words and parameters are let be."""
    found: list[tuple[str, str]] = []
    if "://" not in text and not error:
        return found
    for match in _USER_INFO.finditer(text):
        user, secret = match.groups()
        if _PLACEHOLDER.fullmatch(secret) or (user is None and _is_name(secret)):
            continue
        if error or not _is_word(secret):
            found.append((match[0], match[0].removesuffix(f"{secret}@") + f"{REDACTED}@"))
        if len(secret) >= MIN_SECRET_LENGTH and not _is_word(secret):
            found += [(spelling, REDACTED) for spelling in {secret, unquote(secret)}]
    if error:
        found += [(value, REDACTED) for value in _in_parameters(text)]
    return found


def _in_parameters(text: str) -> list[str]:
    """Of a URL, a connection string or a header."""
    return [value for value in _PARAMETER.findall(text) if not _is_name(value)]


def _is_word(text: str) -> bool:
    return bool(_WORD.fullmatch(text)) and _is_name(text)


def _is_name(text: str) -> bool:
    """Whether it is made of words and short numbers, as customer_id and 2026/report.csv are."""
    if _TELLTALE.search(text) or _UNSPEAKABLE.search(text):
        return False
    parts = [] if _CAMEL_CASE.fullmatch(text) else re.split(r"[\W_]", text)
    return all(_PART.fullmatch(part) or not part.isascii() for part in parts)


@cache
def _watch_environment() -> None:
    """A user's module may set a token at any time, and even remove it again."""

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "os.putenv":
            keep_variable(*map(os.fsdecode, arguments))

    sys.addaudithook(on_event)


def keep_environment_secrets() -> None:
    _watch_environment()
    for name, value in os.environ.items():
        keep_variable(name, value)


def redact(value: Any) -> Any:
    """Plain data with its secrets hidden. It equals the value if that had none."""
    if isinstance(value, str):
        for secret, instead in _secrets.pairs:
            value = value.replace(secret, instead)
        for word, named in _secrets.words.items():
            value = named.sub(rf"\1{REDACTED}", value) if word in value else value
        return value
    if isinstance(value, dict):
        return {redact(key): _redact_field(key, item) for key, item in value.items()}
    return [*map(redact, value)] if isinstance(value, list | tuple) else value


def _redact_field(name: object, value: Any) -> Any:
    is_word = isinstance(value, str) and value in _secrets.words
    return REDACTED if is_word and _CREDENTIAL_NAME.search(str(name)) else redact(value)


def redact_message(text: str) -> str:
    """An error or an excerpt, without secrets or the credentials of any URL."""
    text = str(redact(text))
    for secret, instead in _in_urls(text, error=True):
        text = text.replace(secret, instead)
    return text


def holds_secret(encoded: str) -> bool:
    """Whether JSON text may. It is much quicker than `redact`, and nearly always false."""
    return any(map(encoded.__contains__, chain(_secrets.in_json, _secrets.words)))


def secrets_in(pickled: bytes) -> list[tuple[str, str]]:
    """What another process must hide before it stores this data. It learns nothing new by them."""
    return [pair for pair in _secrets.pairs if pair[0].encode(errors="replace") in pickled]


def adopt_secrets(pairs: list[tuple[str, str]]) -> None:
    for secret, instead in pairs:
        _secrets.add(secret, instead, quoted=True)
