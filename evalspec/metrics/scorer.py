"""A score is a pure function of a metric and a view of one trial."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from evalspec.errors import suggest
from evalspec.metrics.rules import Rule
from evalspec.plugins import MetricFunction, Score, describe_in_plugin
from evalspec.spec.builders import GRADED
from evalspec.spec.declarations import Metric, Spec
from evalspec.spec.templates import Scope, TemplateFault
from evalspec.values import clean, shorten, to_number, truth

_OF_THE_TRIAL = GRADED | {"trial"}
_BOOLEANS = {"true": True, "false": False}
_ROUNDING = 1e-9


@dataclass(frozen=True, slots=True)
class Scored:
    status: str
    value: float | None = None
    detail: Any = None
    boolean: bool = False
    fault: bool = False  # an error of the judge or the query, whatever the trial holds

    @property
    def excluded(self) -> bool:
        """Whether the spec itself says that the metric does not apply here."""
        return self.value is None and isinstance(self.detail, dict) and "excluded" in self.detail


def error(message: str, **detail: Any) -> Scored:
    return Scored("error", None, clean({"error": message, **detail}))


def fault(message: str, **detail: Any) -> Scored:
    return replace(error(message, **detail), fault=True)


def excluded(why: str) -> Scored:
    return Scored("not_applicable", None, {"excluded": why})


def view_of(spec: Spec, scenario: dict[str, Any], sources: dict[str, str], **trial: Any) -> Scope:
    """What a metric's templates see. It never holds the agent's name."""
    unknown = {"tokens": None, "cost_usd": None, "latency_s": None}
    blank: Scope = {
        "output": None,
        "steps": {},
        "tool_calls": [],
        "baseline": None,
        "trial": unknown,
    }
    return {**blank, **trial, "scenario": scenario, "vars": spec.vars, "sources": sources}


@dataclass(frozen=True)
class Scorer:
    metric: Metric
    rule: Rule
    function: MetricFunction | None
    schemas: dict[str, Any]

    def settle(self, view: Scope, agent: str, status: str) -> Scored | None:
        """The score, if it does not depend on measuring the trial."""
        metric, rule = self.metric, self.rule
        if not rule.covers(agent):
            return excluded("it is for other agents")
        if rule.reads_baseline and view["baseline"] is None:
            return excluded("there is no finished baseline trial to set against this one")
        measured = status == "ok" or (status == "failed" and rule.on_failure == "score")
        if metric.when and (measured or not metric.when.names & _OF_THE_TRIAL):
            try:
                if not truth(metric.when.render(view)):
                    return excluded("`when` is false")
            except TemplateFault as wrong:
                return conclude(error(str(wrong)), status)
        if measured:
            return None
        if status == "error":
            return error("the trial is an error")
        given = rule.worst if rule.on_failure == "worst" else rule.on_failure
        value = None if isinstance(given, str) else given
        return Scored("failed", value, {"on_failure": rule.on_failure})

    def measure(self, view: Scope) -> Scored:
        """For `use` and `value` metrics. Whatever goes wrong is an error, never a number."""
        assert self.metric.template is not None
        try:
            given = self.metric.template.render(view)
            if self.function:
                given = self.function.function(**self._arguments(given))
            return self.read(given)
        except TemplateFault as wrong:
            return error(str(wrong))
        except (Exception, SystemExit) as raised:
            return error(shorten(describe_in_plugin(raised), 500))

    def _arguments(self, given: dict[str, Any]) -> dict[str, Any]:
        if self.metric.use == "matches_schema" and isinstance(given["schema"], str):
            if (name := given["schema"]) not in self.schemas:
                raise ValueError(f'there is no schema "{name}". {suggest(name, self.schemas)}')
            return given | {"schema": self.schemas[name]}
        return given

    def read(self, given: Any) -> Scored:
        value, detail = (given.value, given.detail) if isinstance(given, Score) else (given, None)
        if isinstance(value, str):
            value = _BOOLEANS.get(value.strip().lower(), value)
        try:
            detail = clean(detail)
            if value is None:
                return Scored("not_applicable", None, detail)
            value = value if isinstance(value, float) else clean(value)  # such as numpy's types
            number = to_number(value)
        except ValueError as wrong:
            return error(str(wrong))
        if abs(number) > 1e100:  # its square must still be a number
            return error(f"{number:g} is too large for a score")
        if bounds := self.rule.range:
            if not bounds[0] - _ROUNDING <= number <= bounds[1] + _ROUNDING:
                return error(f"{number:g} is outside the range {bounds[0]:g} to {bounds[1]:g}")
            number = min(max(number, bounds[0]), bounds[1])
        return Scored("ok", number, detail, isinstance(value, bool))

    def score(
        self, view: Scope, agent: str, status: str, measure: Callable[[], Scored] | None = None
    ) -> Scored:
        settled = self.settle(view, agent, status)
        return settled or conclude(measure() if measure else self.measure(view), status)

    def probe(self, view: Scope) -> Scored:
        """The score of a made-up trial that finished."""
        return self.score(view, next(iter(self.rule.agents or [""])), "ok")


def conclude(measured: Scored, trial_status: str) -> Scored:
    """A failed trial keeps its status, whatever its partial trace yields or lacks."""
    if trial_status != "failed" or measured.fault:
        return measured
    return Scored("failed", measured.value, measured.detail, measured.boolean)
