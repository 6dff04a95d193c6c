"""The final answer of a worked solution, as bare LaTeX."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from decimal import Decimal

from evalspec.patterns import Regex

_BOX = Regex(r"\\(?:boxed|fbox)\s*\{")
_RIVAL_BOX = Regex(r"(?:\\[()\[\]]|\\text\{|\}|\\quad|and|or|maybe|[\s$,])*")
_STATED = Regex(
    r"(?:(?<!\S)#### (?=.*+\s*\Z|[^a-z\n]+$)"  # any other opens a Markdown heading
    r"|^(?:#+ )?(?:final )?answer(?=\n+[^a-z\n]+$)|<answer>|\banswer(?: is:?|:)|^A:|答案[是为:]+)"
    r"\s*(?:\$\$\s+|\\\[\s+)?(.+?)"
    r"(?:</answer>|\.\s|$|,? (?:since|because|which|where|as|not)\b)",
    re.IGNORECASE | re.MULTILINE,
)
_OPENS_WORKING = Regex(  # a label before numbered steps, or before prose with a conclusion
    r"\A(?:A|Answer):\s*(?=1\. [A-Z].*\n+2\. |Step 1"
    r"|[A-Z][a-z](?s:.*)[.\n] ?(?:So|Thus|Therefore|Hence)\b[^\n\d]*+\d.*\Z)"
)
# A dollar after a space or before a digit closes nothing: it is money.
_DELIMITED = Regex(
    r"\$\$([^$]+)\$\$|(?<!\\)\$((?:\\\$|[^$\n]){1,500}?)(?<![\s\\])\$(?!\d)"
    r"|\\\((.{1,500}?)\\\)|\\\[(.{1,500}?)\\\]",
    re.DOTALL,
)
_FUNCTIONS = "sqrt|sin|cos|tan|log|ln|exp|pi"
_COMMAND = r"\\(?:text\w*|math\w+|mbox|begin|end)\s*\{[^}]*\}|\\[a-zA-Z]+"
_WORD = r"(?:(?<![\w^])[aAI] )?(?<![a-zA-Z\d)}])[a-zA-Z]{2,}(?:'[a-z]+)?(?: a\b)?|[^\x00-\u2e7f]+"
_PROSE = Regex(r"[a-zA-Z]{4}|[a-zA-Z]{2}(?::| [a-zA-Z\d])|\d [a-zA-Z]{2}|[^\x00-\u2e7f]")
_BREAK = Regex(rf"({_COMMAND}|[(\[][^()\[\]a-zA-Z]*[)\]])|\w+&\w+|{_WORD}|[.,:?!](?!\S)|[\n;<>]+")
_UNIT = Regex(
    r"(?<=[\d}a-z])(?:\s|\\[ ,;])*\\(?:text\w*|mbox|mathrm)\s*\{[^{}]*\}(?:\^\{?\d\}?)?$"
    r"|(?<=\d)(?: [msL]| ?(?:[ckm]m|[km]?gs?|m[lL]|ft|in|oz|lbs?|mph|st|nd|rd|th))"
    r"(?:/[hs]\b)?(?:\^\{?[23]\}?)?(?![\w^]| ?[-+*=])"
)


_POWERS = {"thousand": 3, "million": 6, "billion": 9, "trillion": 12}
SCALE = Regex(rf"(?: ({'|'.join(_POWERS)})\b| ?\\text\{{ ?({'|'.join(_POWERS)})[^{{}}]*\}})")
_SMALL = (
    "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven",
    "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen",
)  # fmt: skip
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_SPELT = {word: str(number) for number, word in enumerate(_SMALL)} | {
    f"{tens}-{_SMALL[units]}".removesuffix("-zero"): f"{number}{units}"
    for number, tens in enumerate(_TENS, 2)
    for units in range(10)
}
_LEADS = Regex(  # as in "42 eggs in 7 boxes"
    r"\\?\$?-?[\d,.]+\$?(?: [a-z]+){0,3} (?:in|for|per|after|on|at|each|from|with)"
    r"(?: (?!or |is )[^ =]+)+"
)
_REMARK = Regex(r" \((?!or |maybe )[^()\\]*[a-z]{3} [^()\\]*\)")


def _scaled(number: re.Match[str]) -> str:
    return f"{Decimal(number[1].replace(',', '')).scaleb(_POWERS[number[2] or number[3]]):f}"


def _repeating(decimal: re.Match[str]) -> str:
    whole, fixed, period = decimal.groups()
    above = int(f"0{whole}{fixed}{period}") - int(f"0{whole}{fixed}")
    return rf"\frac{{{above}}}{{{'9' * len(period)}{'0' * len(fixed)}}}"


_SYMBOLS = {
    "−": "-", "–": "-", "×": r"\times ", "·": r"\cdot ", "÷": "/", "π": r"\pi ", "∞": r"\infty ",
    "≤": r"\le ", "≥": r"\ge ", "±": r"\pm ", "°": r"^\circ ", "\u222a": r"\cup ", "{,}": ",",
    "\\!": "", "\u2044": "/", "。": ". ", "€": "", "£": "", "`": "",
}  # fmt: skip
_REWRITES: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"(?<![\w)])\*\*(.+?)\*\*(?![\w(])", r"\1"),  # bold
    (r"\*\*", "^"),
    (r"\\(?:mathrm|text)\{([ei])\}", r"\1"),  # constants, not units
    (r"\binfinity\b", r"\\infty"),
    (r"(?:^|(?<=boxed\{))-?\d{1,3}(?: \d{3})+(?=\}|$)", lambda found: found[0].replace(" ", "")),
    (r"\b(?:[Nn]egative|[Mm]inus) (?=\d)", "-"),
    (r"(?<=\d) squared\b", "^2"),
    (rf"(\d[\d,]{{0,20}}(?:\.\d{{1,20}})?){SCALE.pattern}", _scaled),
    (r"(\d{0,20})\.(\d{0,20})\\overline\{(\d{1,20})\}", _repeating),
    (r"(?<=\d)\.0+(?= ?\\?%)", ""),  # math-verify takes 10% for 10, but not 10.0%
    (r"(?<![\d.])(\d+) (\d+)/(\d+)", r"\1\\frac{\2}{\3}"),
    (r"(?<=[\u3040-\u9fff])(?=[-\d])|(?<=\d)(?=[\u3040-\u9fff])", " "),
    (r"\^\(([^()]*)\)|\^(-?\d+)", r"^{\1\2}"),
    (r"(?:√|(?<![\\a-z])sqrt)\s*(?:\(((?:[^()]|\([^()]*\))*)\)|(\d+|[a-z]))", r"\\sqrt{\1\2}"),
    (rf"(?<![\\a-zA-Z])({_FUNCTIONS})(?![a-zA-Z])", r"\\\1"),
    (r"(?<=\d)\\,(?=\d{3}\b)", ""),
    (r"\b(\d+(?:\.\d+)?)[eE]\+?(-?\d{1,3})\b", r"\1 \\times 10^{\2}"),
]


def final_answer(text: str) -> str:
    """The last box, else the last stated answer, else the last expression."""
    text = _OPENS_WORKING.sub("", _in_latex(text))
    stated = [found for found in _STATED.findall(text) if re.search(r"[\d\\$]|^[\w-]+\W*$", found)]
    if boxes := _boxes(text):
        text = ", ".join(dict.fromkeys(boxes))
    elif stated:
        text = _REMARK.sub("", stated[-1])
    text = _UNIT.sub("", text.strip().removesuffix(".").strip())
    if words := re.fullmatch(r"\\text\w*\{([^{}]*)\}", text):
        text = words[1].strip()
    if _DELIMITED.search(text) or _PROSE.search(re.sub(_COMMAND, " ", text)):
        text = (_answers(text) or [text])[0 if stated and _LEADS.fullmatch(text) else -1]
    text = (
        _SPELT.get(text.lower().replace(" ", "-"), text).removeprefix("≈").removeprefix("\\approx")
    )
    text = re.sub(r"^\\text\w*\{\(?[A-E]\)? ?\}(?:\\ |\s)*(?=\S)", "", text)  # an option's letter
    text = " ".join(_UNIT.sub("", re.sub(r"\\?\$", "", text)).split())
    return re.sub(r"(?<=\d) (?=i\b)", "", text)  # or math-verify takes it for a variable


def _answers(text: str) -> list[str]:
    """Two expressions that are joined by "or" or "and" are a list, which equals neither."""
    found: list[str] = []
    end = 0
    for start, stop, expression in _expressions(text):
        before = text[end:start].strip(" ,").lower()
        if found and before in ("or", "or maybe", "and"):
            found[-1] += f", {expression}"
        elif not re.search(r"(\bnot|n't)$", before):
            found.append(expression)
        end = stop
    return found


def _expressions(text: str) -> Iterator[tuple[int, int, str]]:
    """What stands between delimiters or, with a digit or a command in it, between words."""
    at = 0
    for delimited in (*_DELIMITED.finditer(text), None):
        end = delimited.start() if delimited else len(text)
        breaks = [found.span() for found in _BREAK.finditer(text, at, end) if not found[1]]
        for start, stop in (*breaks, (end, end)):
            run = text[at:start].strip(" \t*_#\"'`/+=:").rstrip("-( ").lstrip(") ")
            if re.search(r"\d|\\[a-z]", run):
                yield at, start, _result(run if "(" in run else run.rstrip(")"))
            at = stop
        if delimited:
            inner = delimited[delimited.lastindex or 0].strip().rstrip(".,")
            if not re.fullmatch("[a-zA-Z]", inner) or delimited.span() == (0, len(text)):
                yield *delimited.span(), _result(inner)
            at = delimited.end()


def _result(expression: str) -> str:
    """Of a calculation, what follows the last equals sign. An equation in unknowns stays whole."""
    left, _, right = expression.rpartition("=")
    has_unknown = re.search(r"[a-zA-Z](?! ?\$?\d)", re.sub(_COMMAND, "", _UNIT.sub("", left)))
    return expression if has_unknown and "=" not in left else right.strip()


def _in_latex(text: str) -> str:
    text = re.sub("[⁰¹²³⁴-⁹⁻]+", lambda power: f"^{{{power[0]}}}", text)
    text = re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", text)
    text = re.sub(r"(?<=\d)[\u2009\u202f\u00a0](?=\d{3}\b)", "", text)
    text = unicodedata.normalize("NFKC", text)
    for symbol, latex in _SYMBOLS.items():
        text = text.replace(symbol, latex)
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    return text


def _boxes(text: str) -> list[str]:
    """What the last box holds, and any boxes listed with it, as in "\\boxed{1} or \\boxed{2}"."""
    held: list[str] = []
    end = 0
    for box in _BOX.finditer(text):
        if box.start() >= end and (closing := _closing(text, box.end())):
            held = held if held and _RIVAL_BOX.fullmatch(text, end, box.start()) else []
            held += filter(None, [text[box.end() : closing].strip()])
            end = closing + 1
    return held


def _closing(text: str, start: int) -> int | None:
    depth = 1
    for brace in re.compile(r"(?<!\\)[{}]").finditer(text, start):
        if not (depth := depth + (1 if brace[0] == "{" else -1)):
            return brace.start()
    return None
