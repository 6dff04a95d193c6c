"""Every exception that evalspec raises on purpose, and the wording they share."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

from evalspec.redaction import redact_message

MAX_PROBLEMS_SHOWN = 100
STOPPED = "Stopped. What had arrived is stored; `run --resume` goes on."


class EvalspecError(Exception):
    """Something the user can fix. The message says how."""

    exit_code = 2

    def __str__(self) -> str:
        return redact_message(super().__str__())


@dataclass(frozen=True, order=True)
class Location:
    """A line of a user's file; line 0 means the file as a whole."""

    file: str
    line: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


@dataclass(frozen=True, order=True)
class Problem:
    """One mistake in a spec. `code` is set when the audit has a name for it."""

    where: Location
    message: str
    code: str = "spec-error"

    def __str__(self) -> str:
        return redact_message(f"{self.where}: {self.message}")


class SpecError(EvalspecError):
    """All that is wrong with a spec and its files."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(set(problems))
        super().__init__(self.problems)

    def __str__(self) -> str:
        lines = [str(problem) for problem in self.problems[:MAX_PROBLEMS_SHOWN]]
        if hidden := len(self.problems) - len(lines):
            lines.append(f"… and {hidden:,} more")
        return "\n".join(lines)

    @classmethod
    def at(cls, where: Location, message: str) -> "SpecError":
        return cls([Problem(where, message)])

    def named_at(self, place: Location) -> "SpecError":
        """The same, with faults of a whole file moved to the line that names the file."""
        return SpecError(
            problem if problem.where.line else Problem(place, str(problem), problem.code)
            for problem in self.problems
        )


class TrialFailed(Exception):
    """The agent's own doing. The trial is `failed` and counts against it."""

    def __init__(self, reason: str | None, output: object = None) -> None:
        super().__init__(reason)
        self.output = output


class OverLimit(TrialFailed):
    """A limit on the whole trial was passed, so no retry or quorum can save it."""


class TrialError(Exception):
    """Not the agent's doing. The trial is an `error`: left out, counted and run again."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence with the nearest valid spelling, or else the valid names."""
    names = {str(option)[:100].casefold(): str(option)[:100] for option in known}
    if nearest := get_close_matches(name[:100].casefold(), names, n=1):
        return f'Did you mean "{names[nearest[0]]}"?'
    if not names:
        return "There are none."
    listed = sorted(names.values())
    return f"Choose from: {', '.join(listed[:20])}{', …' if len(listed) > 20 else '.'}"


def describe(error: BaseException) -> str:
    """A foreign exception in one line, without the groups that wrap it."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
