"""A judge that scores one output at a time, and is set against its labels if it has any."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from evalspec.metrics.judge import JudgeScorer
from evalspec.metrics.labels import Label, agreement, fingerprint, read_labels
from evalspec.metrics.paid import made_up
from evalspec.metrics.rules import Rule
from evalspec.metrics.scorer import Scored, ScorerContext, view_of
from evalspec.spec.declarations import Metric, Spec
from evalspec.stats.groups import grouped
from evalspec.trace import Trace
from evalspec.values import Row, to_json


class _Labels:
    """A metric's labels during one scoring, and the rows of `label_history` that they have made."""

    def __init__(self, labels: list[Label]) -> None:
        self.all = labels
        self.by_place = grouped(((label.scenario_id, label.repeat), label) for label in labels)
        self.rows: dict[int, list[Row]] = defaultdict(list)  # by the label's id

    def add(self, label: Label, status: str, judged: float | None, **trial: str) -> None:
        row = {"scenario_id": label.scenario_id, "agent": label.agent, "repeat": label.repeat}
        known = {"line": label.line, "label": label.score, "judge": judged, "status": status}
        self.rows[id(label)].append(row | known | trial)


class PointwiseScorer(JudgeScorer, frozen=True):
    @staticmethod
    def takes(metric: Metric) -> bool:
        return metric.judge is not None and not metric.judge.pairwise

    def mistakes(self, spec: Spec) -> Iterator[str]:
        if self.judge.labels:
            read_labels(self.judge.labels, self.bounds, spec)  # raises what is wrong with them
        yield from ()

    def _labels(self, context: ScorerContext) -> _Labels:
        if (key := f"labels of {self.metric.name}") not in context.shared:
            file = self.judge.labels
            labels = read_labels(file, self.bounds, context.spec) if file else []
            context.shared[key] = _Labels(labels)
        return context.shared[key]  # type: ignore[no-any-return]

    async def score(self, traces: list[Trace], context: ScorerContext) -> list[Scored]:
        scores, labels = await super().score(traces, context), self._labels(context)
        for trace, scored in zip(traces, scores, strict=True):
            trial = trace.trial
            for label in labels.by_place.get((trial.scenario_id, trial.repeat), ()):
                status = label.status(trial.label, fingerprint(trace.output))
                if status and scored.status == "ok":
                    labels.add(label, status, scored.value, trial_id=trial.id, agent=trial.label)
        return scores

    async def finish(self, context: ScorerContext) -> Rule:
        """With how well it agrees with its labels."""
        if not self.judge.labels:
            return self.rule
        labels = self._labels(context)
        await self._judge_outputs(labels, context)
        for label in labels.all:
            if id(label) not in labels.rows:
                labels.add(label, "unmatched", None)
        rows = [row for label in labels.all for row in labels.rows[id(label)]]
        context.record("label_history", [row | {"metric": self.metric.name} for row in rows])
        pairs = [(r["label"], r["judge"]) for r in rows if r["status"] in ("trial", "output")]
        current = len(labels.all) - sum(row["status"] == "lapsed" for row in rows)
        found = agreement(pairs, current, self.bounds[1] - self.bounds[0]) if current > 0 else None
        return replace(self.rule, agreement=found)

    async def _judge_outputs(self, labels: _Labels, context: ScorerContext) -> None:
        """Labels that bring an output which no trial gave. One verdict serves all alike."""
        unmatched = (it for it in labels.all if it.scenario and id(it) not in labels.rows)
        alike = grouped(
            (to_json([it.scenario, it.output]), it) for it in unmatched if it.output is not None
        )

        async def compare(same: list[Label]) -> None:
            first = same[0]
            sources = context.folders.of(first.scenario) if "sources" in self.reads else {}
            view = view_of(context.spec, first.scenario, sources, output=first.output)
            value = (await self.assess(view, made_up(f"label {first.scenario_id}"), context)).value
            for label in same if value is not None else ():
                labels.add(label, "output", value)

        await asyncio.gather(*map(compare, alike.values()))
