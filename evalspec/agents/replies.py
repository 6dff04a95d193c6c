"""An outside agent's reply, read through its `map`."""

from dataclasses import dataclass, field
from typing import Any

from evalspec.spec.declarations import MappedAgent
from evalspec.spec.templates import Scope, TemplateFault
from evalspec.values import shorten, to_number, to_text


@dataclass(frozen=True, slots=True)
class Outcome:
    status: str = "ok"
    reason: str | None = None
    output: Any = None
    steps: dict[str, Any] = field(default_factory=dict)
    tokens: int | None = None
    cost_usd: float | None = None
    latency_s: float | None = None


def read_reply(agent: MappedAgent, scope: Scope) -> Outcome:
    """Raises TemplateFault if the map does not fit a reply that reports no error."""
    error = agent.map["error"].render(scope) if "error" in agent.map else None
    reason = shorten(to_text(error), 500) if error else None

    def mapped(key: str, default: Any = None) -> Any:
        if key not in agent.map:
            return default
        try:
            value = agent.map[key].render(scope)
            if key == "steps" and not isinstance(value, dict):
                raise ValueError("it must give a mapping")
            if key in ("output", "steps"):
                return value
            return None if value is None or not str(value).strip() else to_number(value)
        except (TemplateFault, ValueError) as fault:
            if reason:  # an error reply need not have the fields of a good one
                return None
            raise TemplateFault(f"map.{key}: {fault}") from None

    output, tokens = mapped("output", scope["reply"]), mapped("tokens")
    if agent.output and not reason:
        try:
            output = agent.output.read(to_text(output))
        except ValueError as fault:
            reason = f'the output does not fit schema "{agent.output.name}": {fault}'
    return Outcome(
        status="failed" if reason else "ok",
        reason=reason,
        output=output,
        steps=mapped("steps") or {},
        tokens=None if tokens is None else round(tokens),
        cost_usd=mapped("cost_usd"),
        latency_s=mapped("latency_s"),
    )
