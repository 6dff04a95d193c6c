"""Compares answers with math-verify, a line of JSON each. Run as a script.

The library's time limit is a signal, which works only on a main thread and cannot stop a huge
power. So it runs here, where the operating system ends it.
"""

import json
import logging
import math
import resource
import signal
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Any

MAX_BYTES = 2_000_000_000


def _read(text: str) -> list[Any]:
    from math_verify import LatexExtractionConfig, parse

    config = LatexExtractionConfig()
    # Its list of units has single letters, which would make 2t equal to 2.
    config = replace(config, normalization_config=replace(config.normalization_config, units=False))
    return list(parse(f"$${text}$$", [config], parsing_timeout=None)) if text else []


def _compare(actual: str, expected: str) -> dict[str, Any]:
    from math_verify import verify

    wanted, found = _read(expected), _read(actual)
    equal = not _tiny_and_apart(wanted, found) and verify(
        wanted,
        found,
        allow_set_relation_comp=True,
        float_rounding=_places(wanted),
        timeout_seconds=None,
    )
    return {"equal": equal, "found": str(found[-1]) if found else None, "readable": bool(wanted)}


def _tiny_and_apart(wanted: list[Any], found: list[Any]) -> bool:
    """The library takes a difference under 1e-15 for none, as between two physical constants."""
    try:
        pair = float(wanted[0]), float(found[0])
    except (TypeError, IndexError, ValueError, OverflowError):
        return False
    return max(map(abs, pair)) < 1e-9 and not math.isclose(*pair, rel_tol=1e-3, abs_tol=1e-100)


def _places(wanted: list[Any]) -> int:
    """Decimals are compared to six places, and to more where that would round to nothing."""
    try:
        size = abs(float(wanted[0]))
    except (TypeError, IndexError, ValueError, OverflowError):
        return 6
    return 6 if not 0 < size < 0.001 else 3 - int(f"{size:e}".partition("e")[2])


def _serve(seconds: float) -> None:
    logging.disable()
    _compare("x^2", "1")  # the imports do not count against the first answer
    resource.setrlimit(
        resource.RLIMIT_DATA, (MAX_BYTES, resource.getrlimit(resource.RLIMIT_DATA)[1])
    )
    for line in sys.stdin:
        signal.setitimer(signal.ITIMER_PROF, seconds)  # CPU time, so that load changes no score
        with redirect_stdout(sys.stderr):
            verdict = _compare(*json.loads(line))
        print(json.dumps(verdict), flush=True)


if __name__ == "__main__":
    _serve(float(sys.argv[1]))
