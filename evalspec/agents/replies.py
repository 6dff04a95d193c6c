"""An outside agent's reply, read through its `map`."""

from dataclasses import dataclass, field, replace
from typing import Any

from evalspec.spec.declarations import LiveAgent, MappedAgent
from evalspec.spec.templates import Scope, TemplateFault
from evalspec.values import shorten, to_number, to_text, truth

_SPENDING = ("tokens", "cost_usd", "latency_s")
_MOST = 1e12  # so that totals fit the store's columns


@dataclass(frozen=True, slots=True)
class Outcome:
    status: str = "ok"
    reason: str | None = None
    output: Any = None
    steps: dict[str, Any] = field(default_factory=dict)
    tokens: int | None = None
    cost_usd: float | None = None
    latency_s: float | None = None


class Misfit(Exception):
    """The map does not fit a reply that reports no error. `outcome` keeps what could be read."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.reason)
        self.outcome = outcome


def read_reply(agent: MappedAgent, scope: Scope) -> Outcome:
    found: dict[str, Any] = {"output": scope["reply"]}
    faults = {}
    for key in ("error", "output", "steps", *_SPENDING):
        try:
            if key in agent.map:
                found[key] = _checked(key, agent.map[key].render(scope))
        except (TemplateFault, ValueError) as fault:
            # Many services send their error field only when there is an error.
            absent = isinstance(fault.__cause__, LookupError) and isinstance(agent, LiveAgent)
            if not (key == "error" and absent):
                faults[key] = f"map.{key}: {fault}"
    outcome = Outcome(**{key: value for key, value in found.items() if key != "error"})
    if truth(found.get("error")):  # an error reply need not have the fields of a good one
        output = None if "output" in faults else outcome.output
        reason = shorten(to_text(found["error"]), 500)
        return replace(outcome, status="failed", reason=reason, output=output)
    for key, reason in faults.items():
        # A reply with no answer is the agent's doing. Unreadable bookkeeping must not cost it one.
        status = "error" if key in _SPENDING else "failed"
        raise Misfit(replace(outcome, status=status, reason=reason))
    return _validated(agent, outcome)


def _checked(key: str, value: Any) -> Any:
    if key == "steps":
        if not isinstance(value, dict | None):
            raise ValueError("it must give a mapping")
        return value or {}
    if key not in _SPENDING:
        return value
    if value is None or not str(value).strip():
        return None
    if not 0 <= (number := to_number(value)) <= _MOST:
        raise ValueError(f"{number:g} is not between 0 and {_MOST:g}")
    if key == "tokens" and isinstance(value, str) and not number.is_integer():
        raise ValueError(f"{number:g} is not a whole number")  # "1.234" may mean 1,234
    return round(number) if key == "tokens" else number


def _validated(agent: MappedAgent, outcome: Outcome) -> Outcome:
    if agent.output is None:
        return outcome
    try:
        return replace(outcome, output=agent.output.read(to_text(outcome.output)))
    except ValueError as fault:
        reason = f'the output does not fit schema "{agent.output.name}": {fault}'
        return replace(outcome, status="failed", reason=reason)
