"""Has judges score a run's trials, their examples and their labels."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace

from evalspec.errors import SpecError
from evalspec.metrics.checks import example_mismatch, example_view
from evalspec.metrics.judge import judge, unanswered
from evalspec.metrics.labels import AGREEING, Label, agreement, read_labels
from evalspec.metrics.rules import Rule
from evalspec.metrics.scorer import Scored, Scorer, conclude, fault, view_of
from evalspec.metrics.views import Views
from evalspec.runner.ledger import Ledger, TrialCaller
from evalspec.runner.prepare import Prepared
from evalspec.runner.progress import Progress
from evalspec.runner.scheduling import for_each
from evalspec.spec.templates import Scope
from evalspec.store.loading import load_table
from evalspec.store.queries import fetch
from evalspec.values import Row, to_json

Verdicts = dict[tuple[str, str, int], dict[str, float]]
"""By metric, scenario and repeat, each agent's score."""


class Judging:
    def __init__(self, prepared: Prepared, ledger: Ledger) -> None:
        self.spec = prepared.spec
        self.folders = prepared.folders
        self.ledger = ledger
        self.judges = [(s, s.metric.judge) for s in prepared.scorers.values() if s.metric.judge]
        self.window = 2 * sum(self.spec.models[j.model].concurrency for _, j in self.judges)
        self.unstored: Counter[str] = Counter()  # the calls that each judge was not allowed
        self.excuses: dict[str, str] = {}  # for each judge, why a verdict may not be stored

    async def _ask(self, scorer: Scorer, view: Scope, about: Row | str) -> Scored:
        """`about` is a trial, or else says what kind of made-up output this is."""
        assert scorer.metric.judge is not None
        if isinstance(about, str):
            caller = TrialCaller(self.ledger, None, ("", about, 0))
        else:
            identity = (about["agent"], about["scenario_id"], about["repeat"])
            caller = TrialCaller(self.ledger, about["trial_id"], identity)
        name = scorer.metric.name
        scored = await judge(scorer, self.spec.models[scorer.metric.judge.model], view, caller)
        if not self.ledger.may_call and (missed := unanswered(scored.detail.get("samples", []))):
            self.unstored[name] += len(missed)
            why = self.excuses.get(name, "this verdict is not stored")
            mend = "only `evalspec rescore --judge` may call the judge"
            return fault(f"{why}, and {mend}", unpaid=True)
        return scored

    async def check_examples(self) -> None:
        """A judge is never exact, so it need only agree with each example."""
        problems = []
        for scorer, _ in self.judges:
            for example in scorer.metric.examples:
                view = example_view(self.spec, scorer, example, self.folders)
                got = scorer.settle(view, next(iter(scorer.rule.agents or [""])), "ok")
                got = got or await self._ask(scorer, view, "example")
                problems += example_mismatch(scorer, example, got, AGREEING * _width(scorer))
        if problems and not self.ledger.cancellation.reason:
            raise SpecError(problems)

    async def score(
        self, views: Views, keep: Callable[[Row, str, Scored], None], quiet: bool
    ) -> dict[str, Rule]:
        """Give each score to `keep`. Returns the judges' rules, with their agreement."""
        if not self.judges:
            return {}
        (size,) = fetch(views.db, "select count(*) as trials from trials")
        progress = Progress("verdicts", size["trials"] * len(self.judges), self.ledger, quiet)
        given: Verdicts = defaultdict(dict)

        async def work(job: tuple[Scorer, Row, Scope]) -> None:
            scorer, trial, view = job
            scored = scorer.settle(view, trial["agent"], trial["status"])
            scored = scored or conclude(await self._ask(scorer, view, trial), trial["status"])
            keep(trial, scorer.metric.name, scored)
            progress.advance(scored.status)
            labelled = scorer.metric.judge and scorer.metric.judge.labels
            if labelled and scored.status == "ok" and scored.value is not None:
                key = (scorer.metric.name, trial["scenario_id"], trial["repeat"])
                given[key][trial["agent"]] = scored.value

        jobs = ((s, trial, view) for trial, view in views.where("true") for s, _ in self.judges)
        try:
            await for_each(jobs, work, self.window)
        finally:
            progress.close()
        rules = {s.rule.name: await self._checked(s, given) for s, _ in self.judges}
        load_table(views.db, self.ledger.journal.folder, "call_log", where="purpose = 'judge'")
        return rules

    async def _checked(self, scorer: Scorer, given: Verdicts) -> Rule:
        declared = scorer.metric.judge
        if not declared or not declared.labels or not scorer.rule.range:
            return scorer.rule
        labels = read_labels(self.spec, declared.labels, scorer.rule.range)
        pairs: list[tuple[float, float]] = []
        alike: dict[str, list[Label]] = defaultdict(list)  # one verdict serves them all
        for label in labels:
            if label.output is None:
                scores = given[scorer.metric.name, label.scenario_id, label.repeat]
                pairs += [(label.score, v) for a, v in scores.items() if label.agent in (None, a)]
            elif label.scenario:
                alike[to_json([label.scenario, label.output])].append(label)

        async def work(same: list[Label]) -> None:
            scenario = same[0].scenario
            sources = self.folders.of(scenario) if "sources" in scorer.metric.names else {}
            view = view_of(self.spec, scenario, sources, output=same[0].output)
            value = (await self._ask(scorer, view, f"label {same[0].scenario_id}")).value
            pairs.extend((label.score, value) for label in same if value is not None)

        await for_each(alike.values(), work, self.window)
        return replace(scorer.rule, agreement=agreement(pairs, len(labels), _width(scorer)))


def _width(scorer: Scorer) -> float:
    low, high = scorer.rule.range or (0, 1)
    return high - low
