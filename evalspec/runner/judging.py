"""Has judges score a run's trials, their examples and their labels."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from evalspec.errors import SpecError
from evalspec.metrics.checks import example_mismatch, example_view
from evalspec.metrics.judge import judge
from evalspec.metrics.labels import AGREEING, Label, agreement, read_labels
from evalspec.metrics.rules import Rule
from evalspec.metrics.scorer import Scored, Scorer, conclude, view_of
from evalspec.metrics.views import Views
from evalspec.runner.ledger import Ledger, TrialCaller
from evalspec.runner.prepare import Prepared
from evalspec.runner.progress import Progress
from evalspec.runner.scheduling import for_each
from evalspec.spec.templates import Scope
from evalspec.store.loading import load_table
from evalspec.store.queries import fetch

Row = dict[str, Any]


class Judging:
    def __init__(self, prepared: Prepared, ledger: Ledger) -> None:
        self.spec, self.folders, self.ledger = prepared.spec, prepared.folders, ledger
        self.judges = [(s, s.metric.judge) for s in prepared.scorers.values() if s.metric.judge]
        self.window = 2 * sum(self.spec.models[j.model].concurrency for _, j in self.judges)

    async def _ask(self, scorer: Scorer, view: Scope, trial: Row | None = None) -> Scored:
        assert scorer.metric.judge is not None
        if trial:
            identity = (trial["agent"], trial["scenario_id"], trial["repeat"])
            caller = TrialCaller(self.ledger, trial["trial_id"], identity)
        else:
            caller = TrialCaller(self.ledger, None, ("", "", 0))
        return await judge(scorer, self.spec.models[scorer.metric.judge.model], view, caller)

    async def check_examples(self) -> None:
        """A judge is never exact, so it need only agree with each example."""
        problems = []
        for scorer, _ in self.judges:
            for example in scorer.metric.examples:
                view = example_view(self.spec, scorer, example, self.folders)
                got = scorer.settle(view, next(iter(scorer.rule.agents or [""])), "ok")
                got = got or await self._ask(scorer, view)
                problems += example_mismatch(scorer, example, got, AGREEING * _width(scorer))
        if problems and not self.ledger.halt.reason:
            raise SpecError(problems)

    async def score(
        self, views: Views, keep: Callable[[Row, str, Scored], None], quiet: bool
    ) -> dict[str, Rule]:
        """Give each score to `keep`. Returns the judges' rules, with their agreement."""
        if not self.judges:
            return {}
        (size,) = fetch(views.db, "select count(*) as trials from trials")
        progress = Progress("verdicts", size["trials"] * len(self.judges), self.ledger, quiet)
        given: dict[tuple[str, str], list[tuple[Row, float]]] = {}

        async def work(job: tuple[Scorer, Row, Scope]) -> None:
            scorer, trial, view = job
            scored = scorer.settle(view, trial["agent"], trial["status"])
            scored = scored or conclude(await self._ask(scorer, view, trial), trial["status"])
            keep(trial, scorer.metric.name, scored)
            progress.advance(scored.status)
            labelled = scorer.metric.judge and scorer.metric.judge.labels
            if labelled and scored.status == "ok" and scored.value is not None:
                key = (scorer.metric.name, trial["scenario_id"])
                given.setdefault(key, []).append((trial, scored.value))

        jobs = ((s, trial, view) for trial, view in views.where("true") for s, _ in self.judges)
        try:
            await for_each(jobs, work, self.window)
        finally:
            progress.close()
        rules = {s.rule.name: await self._checked(s, given) for s, _ in self.judges}
        load_table(views.db, self.ledger.journal.folder, "call_log", where="purpose = 'judge'")
        return rules

    async def _checked(
        self, scorer: Scorer, given: dict[tuple[str, str], list[tuple[Row, float]]]
    ) -> Rule:
        declared = scorer.metric.judge
        if not declared or not declared.labels or not scorer.rule.range:
            return scorer.rule
        labels = read_labels(self.spec, declared.labels, scorer.rule.range)
        pairs: list[tuple[float, float]] = []

        async def work(label: Label) -> None:
            if label.output is None:
                pairs.extend(
                    (label.score, value)
                    for trial, value in given.get((scorer.metric.name, label.scenario_id), ())
                    if label.agent in (None, trial["agent"])
                    and label.repeat in (None, trial["repeat"])
                )
            elif label.scenario:
                sources = (
                    self.folders.of(label.scenario) if "sources" in scorer.metric.names else {}
                )
                view = view_of(self.spec, label.scenario, sources, output=label.output)
                if (value := (await self._ask(scorer, view)).value) is not None:
                    pairs.append((label.score, value))

        await for_each(labels, work, self.window)
        return replace(scorer.rule, agreement=agreement(pairs, len(labels), _width(scorer)))


def _width(scorer: Scorer) -> float:
    low, high = scorer.rule.range or (0, 1)
    return high - low
