"""Scores of made-up trials, which show what a metric is able to say."""

import random
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any

from jinja2 import nodes

from evalspec.agents.dry_run import DryRun
from evalspec.analysis.samples import leaves
from evalspec.metrics.scorer import Scored, Scorer, view_of
from evalspec.spec.declarations import Spec
from evalspec.spec.templates import RenderError, Template
from evalspec.tools.folders import Folders
from evalspec.trace import Trace, Trial

_MAX_KNOWN = 200
_MISHAPS = 0.15
_PLAIN_METHODS = ("get", "items", "keys", "values", "strip", "lower", "upper")
_PLAIN_FILTERS = ("lower", "upper", "trim", "string", "default", "d", "list")
_ORDERINGS = ("lt", "lteq", "gt", "gteq")
_PARSERS = ("regex_findall", "from_json", "int", "float", "wordcount")


class Probes:
    def __init__(self, spec: Spec, folders: Folders) -> None:
        self.spec, self.folders = spec, folders
        self.dry_run = DryRun(spec)
        self._played: dict[tuple[str, int, bool], Trace] = {}
        ids = list(spec.scenarios.rows)
        self.scenario_ids = random.Random(0).sample(ids, min(len(ids), 200))

    def agents(self, scorer: Scorer) -> list[str]:
        exempt = self.spec.compare.baseline if scorer.rule.reads_baseline else None
        return [a for a in self.spec.compare.agents if scorer.metric.covers(a) and a != exempt]

    def can_show(self, scorer: Scorer) -> bool:
        """Tool calls, spending, fetched sources and an external agent's steps cannot be made up."""
        names, sources = scorer.metric.names, self.spec.sources.values()
        mapped = (getattr(self.spec.agents[a], "map", {}) for a in self.spec.compare.agents)
        unknown = {
            "tool_calls": True,
            "messages": True,
            "state": bool(scorer.environments),
            "trial": True,
            "sources": any("path" not in source.origin.parts for source in sources),
            "steps": any("steps" in keys for keys in mapped),
        }
        return is_quick(scorer) and not any(map(unknown.get, names))

    def sources(self, scorer: Scorer, scenario: dict[str, Any]) -> dict[str, str]:
        return self.folders.of(scenario) if "sources" in scorer.metric.names else {}

    async def scores(
        self, scorer: Scorer, agent: str, rounds: int, hollow: bool = False
    ) -> AsyncIterator[Scored | None]:
        """One per made-up trial of the agent; None where no finished one could be made up."""
        for seed in range(rounds):
            outcome = await self._play(agent, seed, hollow)
            if hollow and outcome.status == "error" and self.spec.agents[agent].is_external:
                outcome = Trace(outcome.trial, output="")  # the emptiest answer without a schema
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

    def _scenario_id(self, seed: int) -> str:
        return self.scenario_ids[seed % len(self.scenario_ids)]

    async def _play(self, agent: str, seed: int, hollow: bool) -> Trace:
        if (agent, seed, hollow) not in self._played:
            key, cell = self._scenario_id(seed), self.spec.cells[seed % len(self.spec.cells)]
            trial = Trial(
                "probe", agent, key, self.spec.scenarios.rows[key], 1, cell.variant, cell.values
            )
            known = self._known(trial.scenario, seed)
            mishaps = _MISHAPS if seed % 4 == 1 and not hollow else 0.0
            outcome, _ = await self.dry_run.play(trial, known, seed, None, hollow, mishaps)
            self._played[agent, seed, hollow] = outcome
        return self._played[agent, seed, hollow]

    def _known(self, scenario: dict[str, Any], seed: int) -> list[Any]:
        """Values for a reply to draw on. Now and then just one, so that a reply is all right."""
        graded = [v for name, v in scenario.items() if any(name in s for s in self._metric_texts)]
        own = [*islice(leaves([*self._answers(scenario), *graded]), 1, _MAX_KNOWN)]
        if own and seed % 3 == 0:
            return [own[seed // 3 % len(own)]]
        return own + self._literals

    def _answers(self, scenario: dict[str, Any]) -> Iterator[Any]:
        """Each `expected` and `reference`, which may be worked out from the scenario."""
        for metric in self.spec.metrics.values():
            given = metric.template.parts if metric.use and metric.template else {}
            expected = Template(given["expected"], metric.where) if "expected" in given else None
            for template in filter(None, [expected, metric.reference]):
                with suppress(RenderError):  # it reads the trial or a source too
                    known = {"vars": self.spec.vars, "data": self.spec.data}
                    yield template.render(known | {"scenario": scenario})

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


def is_quick(scorer: Scorer) -> bool:
    """Whether it may be asked for many more scores: it calls no model, and runs no code."""
    return scorer.metric.template is not None and not (scorer.function and scorer.function.slow)


def needs_luck(scorer: Scorer) -> bool:
    """Whether the metric may look for a form or a value that made-up ones would never have."""
    if scorer.function and scorer.function.parses_text:
        return True
    trees = [snippet.tree for template in scorer.metric.templates for snippet in template.snippets]
    found = [node for tree in trees for node in tree.find_all(nodes.Expr)]
    tests = [node for node in found if isinstance(node, nodes.Compare)]
    matches = [test for test in tests if test.ops[0].op not in _ORDERINGS]
    operands = [side for match in matches for side in (match.expr, match.ops[0].expr)]
    combines = any(isinstance(node, nodes.BinExpr | nodes.Concat) for node in found)
    return (
        any(map(_parses, found))
        or not all(map(_is_plain, operands))
        or (combines and bool(tests or scorer.function))
    )


def _parses(node: nodes.Node) -> bool:
    if isinstance(node, nodes.Call) and isinstance(node.node, nodes.Getattr):
        return node.node.attr not in _PLAIN_METHODS
    if isinstance(node, nodes.Test):
        return node.name not in ("none", "defined", "undefined")
    return isinstance(node, nodes.Filter) and node.name in _PARSERS


def _is_plain(node: nodes.Node | None) -> bool:
    """Whether a value is compared much as it was given."""
    if isinstance(node, nodes.Filter):
        return node.name in _PLAIN_FILTERS and _is_plain(node.node)
    if isinstance(node, nodes.Getattr | nodes.Getitem | nodes.Call):
        return _is_plain(node.node)
    return isinstance(node, nodes.Name | nodes.Literal)
