"""The built-in metric for answers that are equal as mathematics."""

import atexit
import json
import re
import signal
import subprocess
import sys
import threading
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Any

from evalspec.metrics.answers import expected_texts, reply_text
from evalspec.metrics.final_answers import SCALE, final_answer
from evalspec.plugins import Score, extra, metric
from evalspec.values import Row, shorten, to_text

CPU_SECONDS = 5.0
MAX_READ = 10_000  # characters at the end of a longer reply
MAX_ANSWER = 300

_WORDS = re.compile(r"(?!xyz|abc)[^\W\d]{3,}( [^\W\d]+)*|[Nn]o")
_CLOCK = re.compile(
    r"\b(\d\d?):(\d\d)(?:[ ~]|\\[ ,])*(\\\w+\{ ?)?(?:([ap])\.?m\b\.?)(?(3)\})", re.IGNORECASE
)
_PLAIN_NUMBER = re.compile(r"-?(\d{1,3}(,\d{3})+|\d+)(\.\d+)?")


@metric(range=(0, 1), parses_text=False, requires=extra("math", "math_verify"))
def math_match(actual: Any, expected: Any, any_of: bool = False) -> Score:
    """Whether the final answer equals the expected one as mathematics, LaTeX included."""
    reply = reply_text(to_text(actual) if isinstance(actual, list) else actual)[-MAX_READ:]
    scores = []
    for wanted in expected_texts(expected, any_of):
        if (clock := _clock(wanted)) and (told := _clock(reply)):  # or 4:30 would be a ratio
            scores.append(Score(told == clock, {"found": told}))
            continue
        scores.append(_match(final_answer(reply), wanted))
        if SCALE.search(reply) and not SCALE.search(wanted):  # a question may ask "in millions"
            scores.append(_match(final_answer(SCALE.sub("", reply)), wanted))
    return max(scores, key=lambda score: bool(score.value))


def _clock(text: str) -> str | None:
    """The time of day, if that is the final answer."""
    text = _CLOCK.sub(lambda time: f"{int(time[1])}:{time[2]}{time[4].lower()}", text)
    found = re.fullmatch(r"\d+:\d\d[ap]", final_answer(text))
    return f"{found[0]}m" if found else None


def _match(given: str, expected: str) -> Score:
    wanted = final_answer(expected)
    if _PLAIN_NUMBER.fullmatch(wanted) and _PLAIN_NUMBER.fullmatch(given):
        numbers = {Decimal(text.replace(",", "")) for text in (given, wanted)}
        return Score(len(numbers) == 1, {"found": given})
    if _WORDS.fullmatch(wanted):  # as a product of letters, "east" would equal "seat"
        return Score(given.casefold() == wanted.casefold(), {"found": shorten(given, 200)})
    if wanted and wanted == given:
        return Score(True, {"found": given})
    if len(given) > max(MAX_ANSWER, 10 * len(wanted)):  # a model that loops would cost seconds
        return Score(False, {"found": shorten(given, 200)})
    verdict = _compare(given, wanted)
    if not (verdict or _compare("0", wanted)).get("readable"):
        raise ValueError(f'the expected "{shorten(expected, 40)}" cannot be read as mathematics')
    if not verdict:
        return Score(False, {"found": None, "note": f"not compared within {CPU_SECONDS:g} s"})
    return Score(verdict["equal"], {"found": verdict["found"] and shorten(verdict["found"], 200)})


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
