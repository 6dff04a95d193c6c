"""The result of running a test: what `run_test` writes and `verification_rate` reads."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, NamedTuple

from evalspec.stats.groups import grouped

Outcome = Literal[
    "passed", "failed", "error", "skipped", "not_found", "timed_out", "environment_failed"
]
GRAVEST_FIRST: tuple[Outcome, ...] = ("failed", "error", "passed", "skipped")
LISTED_TESTS = 25
EXPLAINED_TESTS = 3


class Case(NamedTuple):
    test: str
    outcome: Outcome
    message: str


@dataclass(frozen=True)
class Run:
    """`tests` names the test functions under each outcome when `test` covered several."""

    test: str
    outcome: Outcome
    message: str = ""
    counts: dict[str, int] = field(default_factory=dict)
    tests: dict[str, list[str]] = field(default_factory=dict)

    def as_dict(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value}


def node_id(test: str) -> str:
    """One spelling for a test, however a model wrote it."""
    name, bracket, parameters = test.strip().strip("`").partition("[")
    name = re.sub(r"^(\./)+|\(\)$", "", name.replace("\\", "/"))
    return name + bracket + parameters


def summarise(test: str, cases: Sequence[Case]) -> Run:
    by_case = grouped((case.test, case.outcome) for case in cases)
    finals = {name: _gravest(outcomes) for name, outcomes in by_case.items()}
    by_function = grouped((name.partition("[")[0], final) for name, final in finals.items())
    outcome = _gravest(finals.values())
    notes = [
        case.message if case.test == test else f"{_within(test, case.test)}: {case.message}"
        for case in sorted(cases)
        if case.outcome == outcome and case.message
    ][:EXPLAINED_TESTS]
    functions = {
        _within(test, name): _gravest(outcomes)
        for name, outcomes in sorted(by_function.items())
        if name.startswith(f"{test}::")
    }
    names = sorted(functions, key=lambda name: GRAVEST_FIRST.index(functions[name]))
    listed: dict[str, list[str]] = grouped((functions[name], name) for name in names[:LISTED_TESTS])
    if len(functions) > LISTED_TESTS:
        notes.append(f"{len(functions) - LISTED_TESTS} tests are not listed; run one by its id.")
    return Run(
        test, outcome, "\n".join(notes), dict(sorted(Counter(finals.values()).items())), listed
    )


def _gravest(outcomes: Iterable[Outcome]) -> Outcome:
    return min(outcomes, key=GRAVEST_FIRST.index)


def _within(test: str, name: str) -> str:
    return name.removeprefix(test).removeprefix("::")
