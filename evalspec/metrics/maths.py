"""The built-in metric for answers that are equal as mathematics."""

import atexit
import json
import re
import signal
import subprocess
import sys
import threading
import unicodedata
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Any

from evalspec.metrics.answers import answer_text, expected_texts
from evalspec.plugins import Score, extra, metric
from evalspec.values import Row, shorten

CPU_SECONDS = 5.0
MAX_READ = 10_000  # characters at the end of a longer reply

_PLAIN_NUMBER = re.compile(r"-?(\d{1,3}(,\d{3})+|\d+)(\.\d+)?")
_BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")
_RIVAL_BOX = re.compile(r"(?:\\[()\[\]]|\\text\{|\}|\\quad|and|or|maybe|[\s$,])*")
_STATED = re.compile(
    r"(?:^#### |<answer>|\banswer(?: is:?|:)|^A:|答案[是为:]+)\s*(.+?)(?:</answer>|\.\s|$)",
    re.IGNORECASE | re.MULTILINE,
)
_DELIMITED = re.compile(r"(?<!\\)\$.*(?<!\\)\$|\\[(\[]", re.DOTALL)
_FUNCTIONS = "sqrt|sin|cos|tan|log|ln|exp|pi"
_TEXT = re.compile(rf"\\(?:text\w*|math\w+|mbox|begin|end)\s*\{{[^}}]*\}}|\\[a-zA-Z]+|{_FUNCTIONS}")
_PROSE = re.compile(
    r"[a-zA-Z]{4}|[a-zA-Z]{2}:|[a-zA-Z]{2} [a-zA-Z\d]|\d [a-zA-Z]{2}|[^\x00-\u2e7f]|\n"
)
_BARE_LATEX = re.compile(r"-?(?<![\w.])(?:[\d.]*\\[a-z]+ ?|[\w.]+\^)[^\s,]*(?<!\.)")
_SYMBOLS = {
    "−": "-", "–": "-", "×": r"\times ", "·": r"\cdot ", "÷": "/", "π": r"\pi ", "∞": r"\infty ",
    "≤": r"\le ", "≥": r"\ge ", "±": r"\pm ", "°": r"^\circ ", "\u222a": r"\cup ", "{,}": ",",
    "\\!": "", "\u2044": "/", "。": ". ", "€": "", "£": "", "`": "",
}  # fmt: skip
_REWRITES = [
    (r"(?<![\w)])\*\*(.+?)\*\*(?![\w(])", r"\1"),  # bold
    (r"\*\*", "^"),
    (r"(?<=\d)\.0+(?= ?\\?%)", ""),  # math-verify takes 10% for 10, but not 10.0%
    (r"(?<![\d.])(\d+) (\d+)/(\d+)", r"\1\\frac{\2}{\3}"),
    (r"(?<=[\u3040-\u9fff])(?=[-\d])|(?<=\d)(?=[\u3040-\u9fff])", " "),
    (r"\^\(([^()]*)\)|\^(-?\d+)", r"^{\1\2}"),
    (r"(?:√|(?<![\\a-z])sqrt)\s*(?:\(((?:[^()]|\([^()]*\))*)\)|(\d+|[a-z]))", r"\\sqrt{\1\2}"),
    (rf"(?<![\\a-zA-Z])({_FUNCTIONS})(?![a-zA-Z])", r"\\\1"),
    (r"(?<=\d)\\,(?=\d{3}\b)", ""),
    (r"\b(\d+(?:\.\d+)?)[eE]\+?(-?\d{1,3})\b", r"\1 \\times 10^{\2}"),
]


@metric(range=(0, 1), parses_text=False, requires=extra("math", "math_verify"))
def math_match(actual: Any, expected: Any, any_of: bool = False) -> Score:
    """Whether the final answer equals the expected one as mathematics, LaTeX included."""
    given = _final_answer(answer_text(actual).rpartition("</think>")[2][-MAX_READ:])
    scores = [_match(given, wanted) for wanted in expected_texts(expected, any_of)]
    return max(scores, key=lambda score: bool(score.value))


def _match(given: str, expected: str) -> Score:
    wanted = _final_answer(expected)
    if _PLAIN_NUMBER.fullmatch(wanted) and _PLAIN_NUMBER.fullmatch(given):
        numbers = {Decimal(text.replace(",", "")) for text in (given, wanted)}
        return Score(len(numbers) == 1, {"found": given})
    if wanted and wanted.casefold() == given.casefold() and (wanted == given or len(wanted) > 2):
        return Score(True, {"found": given})
    verdict = _compare(_delimited(given), _delimited(wanted, is_expected=True))
    if not (verdict or _compare("$0$", _delimited(wanted, is_expected=True))).get("readable"):
        raise ValueError(f'the expected "{shorten(expected, 40)}" cannot be read as mathematics')
    if not verdict:
        return Score(False, {"found": None, "note": f"not compared within {CPU_SECONDS:g} s"})
    return Score(verdict["equal"], {"found": verdict["found"] and shorten(verdict["found"], 200)})


def _final_answer(text: str) -> str:
    """The last box, else the last stated answer, else all the text, in LaTeX's spelling."""
    text = _in_latex(text)
    if boxes := _boxes(text):
        text = ", ".join(dict.fromkeys(boxes))
    elif stated := [
        found for found in _STATED.findall(text) if re.search(r"[\d\\$]|^\w+\W*$", found)
    ]:
        text = re.sub(r"(?<=[\d}])\$?,? or \$?(?=[-\d\\])", ", ", stated[-1])  # a hedge is a set
    text = text.strip().removesuffix(".").strip()
    if whole := re.fullmatch(r"\$+([^$]+)\$+|\\[(\[](.*)\\[)\]]|\\?\$([\d.,]+)", text, re.DOTALL):
        inner = str(whole[whole.lastindex or 0]).strip()
        text = text if _DELIMITED.search(inner) else inner
    words = re.fullmatch(r"\\text\w*\{([^{}]*)\}", text)
    return words[1].strip() if words else text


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


def _delimited(text: str, is_expected: bool = False) -> str:
    """math-verify reads LaTeX only between dollars: a bare 2\\pi would be 2."""
    if _DELIMITED.search(text):
        return text
    if not _PROSE.search(_TEXT.sub(" ", text)) or (is_expected and not re.search(r"\d", text)):
        return f"${text}$"
    return _BARE_LATEX.sub(lambda part: f"${part[0]}$", text)


class _Verifier:
    """The process of math_process.py, started on first use and again after it is ended."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None
        self._lock = threading.Lock()
        atexit.register(self.close)

    def compare(self, actual: str, expected: str) -> Row:
        """Empty if it passed the time limit."""
        with self._lock:
            try:
                return self._ask(json.dumps([actual, expected]))
            except BaseException:
                self.close()  # or its late answer would be taken for the next one
                raise

    def _ask(self, request: str) -> Row:
        if self._process is None:
            script = Path(__file__).with_name("math_process.py")
            self._process = subprocess.Popen(
                [sys.executable, "-P", str(script), str(CPU_SECONDS)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
                start_new_session=True,
            )
        process = self._process
        assert process.stdin and process.stdout
        print(request, file=process.stdin, flush=True)
        if line := process.stdout.readline():
            return dict(json.loads(line))
        if (code := process.wait()) != -signal.SIGPROF:
            raise RuntimeError(f"math-verify's process ended with status {code}")
        self.close()
        return {}

    def close(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            process.communicate()


_compare = lru_cache(maxsize=10_000)(_Verifier().compare)
