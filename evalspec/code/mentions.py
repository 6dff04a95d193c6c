"""Pick out of an answer what looks like a symbol or a file. No source is consulted here."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

Setting = Literal["code", "prose", "block"]

EXTENSIONS = "py|pyi|pyx|toml|cfg|ini|md|rst|txt|yaml|yml|json|html|lock|typed"
NAME = r"[^\W\d]\w*"
ARGUMENTS = r"\((?:[^()\n]|\((?:[^()\n]|\([^()\n]*\))*\))*\)"
SUFFIX = rf"(?:{ARGUMENTS}|\[[^\[\]\n]*\](?!\())"
CHAIN = rf"{NAME}{SUFFIX}*(?:(?:\.|::){NAME}{SUFFIX}*)*"
LINES = r"(?:(?::L?|#L)(?P<line>\d{1,9})(?:[-–]L?(?P<last>\d{1,9}))?)?"
FILE = (
    rf"(?P<path>/?(?:[\w.-]+/)*[\w.-]*\w\.(?:{EXTENSIONS})|(?:[\w.-]+/)+[\w.-]+\.(?:c|h|js|css|sh))"
    rf"(?![\w(]|\.\w){LINES}(?:::?(?P<inner>{CHAIN}))?"
)
TOKEN = re.compile(
    rf"(?<![\w./$~-])(?:{FILE}|(?P<folder>(?:[\w.-]+/)+(?:[\w-]+)?)|(?P<chain>{CHAIN})(?!-\w))"
)
WHOLE = re.compile(
    rf"(?:(?:async def|def|class|await|raise|import|return) +|@|\*{{1,2}}|\.)?(?P<chain>{CHAIN})"
    r"(?: *(?:=(?!=)|->|:(?= |$)).*)?"
)
SEGMENT = re.compile(
    r"(?P<fence>```|~~~)[^\n`]*\n(?P<block>.*?)(?:(?P=fence)|\Z)"
    r"|(?P<ticks>`{1,3})(?P<code>[^`\n]+)(?P=ticks)",
    re.DOTALL,
)
ADDRESS = re.compile(
    r"(?<![\w.+-])(?:[a-zA-Z][\w+]*://[^\s`<>)\]]+|www\.[^\s`]+|[\w.+-]+@[\w-]+\.[\w.]+"
    r"|(?!self\.)(?:[a-z0-9-]+\.)+(?:com|org|net|edu|gov|io|dev|ai)\b(?![.(]\w)(?:/[^\s`)]*)?)"
)
NOT_CODE = re.compile(
    r"(?i:e\.g|i\.e|a\.k\.a|n\.b|p\.s|[ap]\.m|u\.[sk]|ph\.d|w\.r\.t|v\d+(\.\w+)*|x86_64)"
    r"|[A-Z]\w+\.js|(Git|Type|Java|Power|You|Open|Mac|Dev|Linked|Stack|Word|Drop)"
    r"(Hub|Lab|Script|Shell|Tube|Telemetry|Book|Ops|In|Overflow|Press|Box)"
    r"|[CI]Python|PyPy|NumPy|SciPy|PyTorch|PyCharm|PyTest|OAuth\d?|SQLite|SQLAlchemy|WebSockets?"
    r"|(Camel|Pascal)Case|camelCase|snake_case|[ri]e?StructuredText|[im]\w{0,3}(OS|Phone|Pad)"
)
CODE_SHAPED = re.compile(
    r"\w*[^\W_]_+[^\W_]\w*|_[^\W_]+|__[a-z]+__"
    r"|(?:[A-Z]+[a-z0-9]+){2,}|[A-Z]{3,}[a-z]{2,}|[a-z]{2,}(?:[A-Z][a-z]{2,})+"
)
LONGEST_WORD = 300


@dataclass(frozen=True)
class Mention:
    """A dotted name in `parts`, a file or folder in `path`, or a name within a file."""

    text: str
    setting: Setting
    parts: tuple[str, ...] = ()
    path: str = ""
    lines: tuple[int, ...] = ()
    is_folder: bool = False


def mentions(text: str) -> Iterator[Mention]:
    text = ADDRESS.sub(" ", re.sub(rf"\S{{{LONGEST_WORD},}}", " ", text))
    text = re.sub(r"\\(?=[\w.-]+(?:\\[\w.-]+)*\.py\b)", "/", text.replace("\\_", "_"))
    position = 0
    for match in SEGMENT.finditer(text):
        yield from _scan(text[position : match.start()], "prose")
        if match["code"]:
            yield from _span(match["code"].strip())
        else:
            yield from _scan(match["block"], "block")
        position = match.end()
    yield from _scan(text[position:], "prose")


def name_parts(chain: str) -> tuple[str, ...]:
    """`A(x).b[0]::c()` as ("A", "b", "c")."""
    return tuple(re.split(r"\.|::", re.sub(SUFFIX, "", chain)))


def _span(code: str) -> Iterator[Mention]:
    token = TOKEN.fullmatch(code)
    if token and not token["chain"]:
        yield _path(token, "code")
    elif imported := re.fullmatch(r"from +(\w[\w.]*) +import +(\w[\w, ]*)", code):
        for name in re.findall(r"(?:^|,) *(\w+)", imported[2]):
            yield from _symbol(f"{imported[1]}.{name}", "code")
    elif whole := WHOLE.fullmatch(code):
        yield from _symbol(whole["chain"], "code")
    else:
        # A command line or a statement: its plain words and its strings are not citations.
        yield from _scan(re.sub(r"""(["']).*?\1|\{[{%].*?[%}]\}""", " ", code), "prose")


def _scan(text: str, setting: Setting) -> Iterator[Mention]:
    for token in TOKEN.finditer(text):
        chain = token["chain"]
        if chain and (emphasised := re.fullmatch(r"_([^_].*[^_])_", chain)):
            chain = emphasised[1]
        if not chain:
            yield _path(token, setting)
        elif _looks_like_code(chain) or _is_called_a_class(token):
            yield from _symbol(chain, setting)


def _looks_like_code(chain: str) -> bool:
    parts = name_parts(chain)
    if len(parts) > 1:
        return any(len(part) > 1 for part in parts)
    called = re.match(r"\w{2,}\((?!(e?s|ies)\))", chain)
    return bool(called or CODE_SHAPED.fullmatch(parts[0]))


def _is_called_a_class(token: re.Match[str]) -> bool:
    before = token.string[max(token.start() - 4, 0) : token.start()]
    after = token.string[token.end() : token.end() + 7]
    named = re.fullmatch(r"(?!Python|Base|Abstract)[A-Z][a-z]+", token["chain"])
    return bool(named and before.lower() == "the " and re.match(r" class\b", after))


def _symbol(chain: str, setting: Setting) -> Iterator[Mention]:
    parts = name_parts(chain)
    text = ".".join(parts)
    if not NOT_CODE.fullmatch(text) or (setting == "code" and re.fullmatch(r"[A-Z]\w+", text)):
        yield Mention(text, setting, parts)


def _path(token: re.Match[str], setting: Setting) -> Mention:
    if token["folder"]:
        return Mention(token[0], setting, path=token["folder"], is_folder=True)
    lines = tuple(int(number) for number in token.group("line", "last") if number)
    parts = name_parts(token["inner"]) if token["inner"] else ()
    return Mention(re.sub(SUFFIX, "", token[0]), setting, parts, token["path"], lines)
