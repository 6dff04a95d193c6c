"""The one interface of metrics: from the traces of one scenario to a score for each.

Functions, judges and SQL are kinds of `Scorer`, a file each. An error is never a score.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, ClassVar

from msgspec import Struct, field
from msgspec.structs import replace

from evalspec.context import Backend
from evalspec.errors import Problem
from evalspec.metrics.rules import Rule
from evalspec.metrics.views import view_of as view_of
from evalspec.metrics.views import views_of
from evalspec.plugins import MetricFunction, Score
from evalspec.redaction import redact_message
from evalspec.spec.builders import GRADED
from evalspec.spec.declarations import Example, Metric, Spec
from evalspec.spec.loader import spellings
from evalspec.spec.templates import RenderError, Scope
from evalspec.store.schema import Connection
from evalspec.tools.folders import Folders
from evalspec.trace import OBSERVABLE, Trace, Trial
from evalspec.values import Row, clean, to_number, truth

_OF_THE_TRIAL = GRADED | {"trial", "state"}
_BOOLEANS = {"true": True, "false": False}
_ROUNDING = 1e-9
_UNKNOWN = {
    "tool_calls": "its tool calls could not be observed; an external agent gives them in "
    "`map.tool_calls` or `map.messages`",
    "messages": "its messages could not be observed; an external agent gives them in "
    "`map.messages`, and a workflow has none of its own",
    "state": "it did not act on that environment, so its state is not known",
    "tokens": "its tokens were not reported; an external agent gives them in `map.tokens`",
    "cost_usd": "its cost is not known; a model needs a `price`, an external agent `map.cost_usd`",
    "latency_s": "its latency is not known; a recorded agent gives it in `map.latency_s`",
}


class Scored(Struct, frozen=True):
    status: str
    value: float | None = None
    detail: Any = None
    boolean: bool = False
    by_scorer: bool = False  # an error of the judge or the query, whatever the trial holds

    @property
    def excluded(self) -> bool:
        """Whether the spec itself says that the metric does not apply here."""
        return self.value is None and isinstance(self.detail, dict) and "excluded" in self.detail


def error(message: str, **detail: Any) -> Scored:
    return Scored("error", None, clean({"error": redact_message(message), **detail}))


def scorer_error(message: str, **detail: Any) -> Scored:
    return replace(error(message, **detail), by_scorer=True)


def excluded(why: str) -> Scored:
    return Scored("not_applicable", None, {"excluded": why})


def unknown(what: str) -> Scored:
    return Scored("not_applicable", None, {"excluded": _UNKNOWN[what], "unknown": what})


class ScorerContext(Struct, frozen=True):
    """What scorers share during one scoring of a run."""

    scoring_id: str
    spec: Spec
    folders: Folders
    backend: Callable[[Trial], Backend]  # for a judge's calls about that trial
    may_call: bool = True  # or else only stored replies are to be had
    unpaid: Counter[str] = field(default_factory=Counter)  # by metric, the calls not allowed
    excuses: dict[str, str] = field(default_factory=dict)  # why its replies may not be stored
    shared: dict[str, Any] = field(default_factory=dict)  # for scorers of one kind
    record: Callable[[str, list[Row]], None] = lambda table, rows: None  # as this scoring's


class Scorer(Struct, frozen=True, dict=True):
    """A kind says which metrics it `takes`, and overrides `measure`, `assess` or `score`."""

    kinds: ClassVar[list[type["Scorer"]]] = []  # the most special first
    needs_whole_run: ClassVar[bool] = False
    outputs_per_call: ClassVar[int] = 1  # of the agents', in each request that it makes

    metric: Metric
    rule: Rule
    function: MetricFunction | None
    schemas: dict[str, Any]
    environments: frozenset[str] = frozenset()  # the names of the spec's

    def __init_subclass__(cls) -> None:
        Scorer.kinds.insert(0, cls)

    @staticmethod
    def takes(metric: Metric) -> bool:
        return False

    async def score(self, traces: list[Trace], context: ScorerContext) -> list[Scored]:
        """A score for each trace of one scenario."""
        views = views_of(traces, self.reads, context.spec, context.folders, bool(self.models))
        pending = [
            self._score(trace, view, context) for trace, view in zip(traces, views, strict=True)
        ]
        return await asyncio.gather(*pending) if self.waits else [await one for one in pending]

    async def _score(self, trace: Trace, view: Scope, context: ScorerContext) -> Scored:
        if settled := self.settle(view, trace.trial.label, trace.status):
            return settled
        scored = await self.assess(view, trace.trial, context)
        if scored.value is None and not scored.by_scorer:
            lacking = (name for name in self._spending if view["trial"][name] is None)
            scored = next(map(unknown, lacking), scored)
        return conclude(scored, trace.status)

    async def assess(self, view: Scope, trial: Trial, context: ScorerContext) -> Scored:
        """The score of a trial to which the metric applies."""
        return self.measure(view)

    def measure(self, view: Scope) -> Scored:
        """The same, for a kind that needs only the view. The audit experiments with it."""
        return error("this metric scores only whole, stored trials")

    def probe(self, view: Scope) -> Scored:
        """The score of a made-up trial that finished."""
        return self.settle(view, next(iter(self.rule.agents or [""])), "ok") or self.measure(view)

    # A kind overrides those of the following that it needs.

    @cached_property
    def reads(self) -> frozenset[str]:
        """The names of the view that it depends on."""
        return self.metric.names

    @property
    def models(self) -> list[str]:
        """Those that it calls."""
        return []

    @cached_property
    def waits(self) -> bool:
        """Whether it waits for a model or a process, so that its work is best done side by side."""
        return bool(self.models)

    def most_calls(self, trials: list[Trial]) -> int:
        """For one scenario."""
        return 0

    def mistakes(self, spec: Spec) -> Iterator[str]:
        """What is wrong with its declaration, each as the text that follows the metric's name."""
        yield from ()

    def check_examples(self, spec: Spec, folders: Folders) -> Iterator[Problem]:
        """Those that it gets wrong, if trying them is free."""
        yield from ()

    async def check_paid_examples(self, context: ScorerContext) -> list[Problem]:
        return []

    def read_run(self, db: Connection, context: ScorerContext) -> "Scorer":
        """For a kind that `needs_whole_run`: itself, now able to score."""
        return self

    async def finish(self, context: ScorerContext) -> Rule:
        """Its rule, with whatever it has learnt by the end of the scoring."""
        return self.rule

    # What all kinds share.

    @cached_property
    def _spending(self) -> list[str]:
        snippets = [snippet for template in self.metric.templates for snippet in template.snippets]
        return sorted(spellings(snippets, "trial") & (_UNKNOWN.keys() - OBSERVABLE))

    @cached_property
    def _environments(self) -> frozenset[str]:
        """Those whose state it reads."""
        snippets = [snippet for template in self.metric.templates for snippet in template.snippets]
        return self.environments & spellings(snippets, "state")

    def settle(self, view: Scope, agent: str, status: str) -> Scored | None:
        """The score, if it does not depend on measuring the trial."""
        metric, rule = self.metric, self.rule
        if not rule.covers(agent):
            return excluded("it is for other agents")
        if rule.reads_baseline and view["baseline"] is None:
            return excluded("there is no finished baseline trial to set against this one")
        for name in sorted(OBSERVABLE & self.reads):
            if view[name] is None:
                return unknown(name)
        if status != "error" and self._environments - view["state"].keys():
            return unknown("state")
        measured = status == "ok" or (status == "failed" and rule.on_failure == "score")
        if metric.when and (measured or not metric.when.names & _OF_THE_TRIAL):
            try:
                if not truth(metric.when.render(view)):
                    return excluded("`when` is false")
            except RenderError as wrong:
                return conclude(error(str(wrong)), status)
        if measured:
            return None
        return error("the trial is an error") if status == "error" else failure(rule)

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

    def example_view(self, example: Example, spec: Spec, folders: Folders) -> Scope:
        scenario = next(iter(spec.scenarios.rows.values())) | example.given.get("scenario", {})
        given = {k: v for k, v in example.given.items() if k not in ("scenario", "expect")}
        sources = folders.of(scenario) if "sources" in self.reads else {}
        return view_of(spec, scenario, sources, **given)

    def mismatch(self, example: Example, got: Scored, tolerance: float) -> Iterator[Problem]:
        if got.value is not None and example.expect is not None:
            right = abs(got.value - example.expect) <= tolerance
        else:
            right = got.status == "not_applicable" and example.expect is None
        if not right:
            gave, wanted = (
                "not applicable" if v is None else f"{v:g}" for v in (got.value, example.expect)
            )
            gave = f"an error ({got.detail['error']})" if got.status == "error" else gave
            message = f"gives {gave} on this example, which expects {wanted}"
            yield Problem(example.where, f"metrics.{self.metric.name} {message}")


def failure(rule: Rule) -> Scored:
    """What a failed trial gets when it is not measured."""
    given = rule.worst if rule.on_failure == "worst" else rule.on_failure
    value = None if isinstance(given, str) else given
    return Scored("failed", value, {"on_failure": rule.on_failure})


def conclude(measured: Scored, trial_status: str) -> Scored:
    """A failed trial keeps its status, whatever its partial trace yields or lacks."""
    if trial_status != "failed" or measured.by_scorer:
        return measured
    return Scored("failed", measured.value, measured.detail, measured.boolean)
