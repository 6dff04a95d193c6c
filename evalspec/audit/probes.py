"""Scores of made-up trials, which show what a metric is able to say."""

import random
import re
from collections.abc import AsyncIterator
from functools import cached_property
from typing import Any

from jinja2 import nodes

from evalspec.agents.rehearsal import Rehearsal
from evalspec.agents.replies import Outcome
from evalspec.metrics.scorer import Scored, Scorer, view_of
from evalspec.plan import Trial
from evalspec.spec.declarations import MappedAgent, Spec
from evalspec.spec.samples import leaves
from evalspec.spec.templates import Template
from evalspec.tools.folders import Folders

_MAX_KNOWN = 200


class Probes:
    def __init__(self, spec: Spec, folders: Folders) -> None:
        self.spec, self.folders = spec, folders
        self._rehearsal = Rehearsal(spec)
        self._played: dict[tuple[str, int, bool], Outcome] = {}
        ids = list(spec.scenarios.rows)
        self.scenario_ids = random.Random(0).sample(ids, min(len(ids), 200))

    def agents(self, scorer: Scorer) -> list[str]:
        exempt = self.spec.compare.baseline if scorer.rule.reads_baseline else None
        return [a for a in self.spec.compare.agents if scorer.metric.covers(a) and a != exempt]

    def sources(self, scorer: Scorer, scenario: dict[str, Any]) -> dict[str, str]:
        return self.folders.of(scenario) if "sources" in scorer.metric.names else {}

    async def scores(
        self, scorer: Scorer, agent: str, rounds: int, hollow: bool = False
    ) -> AsyncIterator[Scored | None]:
        """One per made-up trial of the agent; None where no finished one could be made up."""
        for seed in range(rounds):
            outcome = await self._play(agent, seed, hollow)
            if hollow and outcome.status == "error" and self._is_outside(agent):
                outcome = Outcome(output="")  # the emptiest answer of an agent with no schema
            seen = {"output": outcome.output, "steps": outcome.steps}
            if scorer.rule.reads_baseline:
                other = await self._play(self.spec.compare.baseline, seed, False)
                seen["baseline"] = {"output": other.output, "steps": other.steps}
                outcome = outcome if other.status == "ok" else other
            if outcome.status != "ok":
                yield None
                continue
            scenario = self.spec.scenarios.rows[self._scenario_id(seed)]
            yield scorer.probe(view_of(self.spec, scenario, self.sources(scorer, scenario), **seen))

    def _is_outside(self, agent: str) -> bool:
        return isinstance(self.spec.agents[agent], MappedAgent)

    def _scenario_id(self, seed: int) -> str:
        return self.scenario_ids[seed % len(self.scenario_ids)]

    async def _play(self, agent: str, seed: int, hollow: bool) -> Outcome:
        if (agent, seed, hollow) not in self._played:
            key, cell = self._scenario_id(seed), self.spec.cells[seed % len(self.spec.cells)]
            trial = Trial("probe", agent, cell, key, self.spec.scenarios.rows[key], 1)
            known = self._known(trial.scenario, seed)
            outcome, _ = await self._rehearsal.play(trial, known, seed, hollow=hollow)
            self._played[agent, seed, hollow] = outcome
        return self._played[agent, seed, hollow]

    def _known(self, scenario: dict[str, Any], seed: int) -> list[Any]:
        """Values for a reply to draw on. Now and then just one, so that a reply is all right."""
        graded = [v for name, v in scenario.items() if any(name in s for s in self._metric_texts)]
        own = [*leaves(graded)][1:_MAX_KNOWN]
        if own and seed % 3 == 0:
            return [own[seed // 3 % len(own)]]
        return own + self._literals

    @cached_property
    def _templates(self) -> list[Template]:
        return [t for metric in self.spec.metrics.values() for t in metric.templates]

    @cached_property
    def _metric_texts(self) -> list[str]:
        return [snippet.source for template in self._templates for snippet in template.snippets]

    @cached_property
    def _literals(self) -> list[Any]:
        trees = [snippet.tree for template in self._templates for snippet in template.snippets]
        found = [node.value for tree in trees for node in tree.find_all(nodes.Const)]
        found += [part for template in self._templates for part in leaves(template.parts)]
        found += leaves(self.spec.vars)
        return [value for value in found if isinstance(value, str | int | float)][:_MAX_KNOWN]


def parses_text(scorer: Scorer) -> bool:
    """Whether the metric may look in text for a form that made-up text would never have."""
    if scorer.function and scorer.function.parses_text:
        return True
    sources = " ".join(s.source for t in scorer.metric.templates for s in t.snippets)
    methods = set(re.findall(r"\.(\w+)\(", sources)) - {"get", "items", "keys", "values", "strip"}
    parsers = re.search(r"\|\s*(regex_findall|from_json|int|float|wordcount)\b| is ", sources)
    return bool(methods or parsers)
