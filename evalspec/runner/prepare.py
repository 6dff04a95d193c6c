"""Everything that can be checked before money is spent, reported together."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from evalspec.agents.recorded import Outcomes, Recording, read_earlier_run, read_recorded
from evalspec.audit.auditor import checks_of, conclude, examine, unknown_codes
from evalspec.audit.evidence import Before
from evalspec.audit.probes import Probes
from evalspec.errors import EvalspecError, Problem, SpecError, suggest
from evalspec.metrics.checks import build_scorers
from evalspec.metrics.registry import load_registry
from evalspec.metrics.scorer import Scorer
from evalspec.models.catalogue import model_id, price_of, route_kind
from evalspec.plugins import Check, Finding
from evalspec.spec import declarations as d
from evalspec.spec.environment import unset_variables
from evalspec.spec.flow import Flow, trace_flow
from evalspec.spec.loader import load, only_agents
from evalspec.spec.references import models_of, reachable, tools_of
from evalspec.store.database import Store
from evalspec.tools.folders import Folders
from evalspec.tools.functions import find_function
from evalspec.tools.offers import python_offer
from evalspec.tools.programs import locate
from evalspec.values import keep_environment_secret


@dataclass(frozen=True)
class Prepared:
    spec: d.Spec
    flow: Flow
    scorers: dict[str, Scorer]
    checks: list[Check]
    folders: Folders
    recordings: dict[str, Recording] = field(default_factory=dict)

    @property
    def recorded(self) -> dict[str, Outcomes]:
        return {name: recording.outcomes for name, recording in self.recordings.items()}

    @property
    def expected_fields(self) -> list[str]:
        graded = (metric.read - self.flow.inputs for metric in self.flow.metrics.values())
        passed = (metric.expected for metric in self.flow.metrics.values())
        return sorted(self.spec.scenarios.expected.union(*graded, *passed))

    async def audit(self) -> tuple[list[Finding], list[str]]:
        """The "before" findings, and the metrics that could not be probed."""
        evidence = Before(self.spec, self.flow, self.scorers, Probes(self.spec, self.folders))
        findings = conclude(self.spec, await examine(self.checks, evidence))
        return findings, [name for name in self.scorers if name not in evidence.probed]


def prepare(path: Path, overrides: d.Overrides, store: Store, purpose: str) -> Prepared:
    """`purpose` is check, run or rescore: only a run needs keys, and rescoring needs no agent."""
    keep_environment_secret()
    spec, problems = load(path, overrides)
    sound = not problems
    flow = trace_flow(spec)
    registry, broken_plugins = load_registry(spec.plugins)
    folders, checks = Folders(spec), checks_of(registry)
    scorers, broken_metrics = build_scorers(spec, flow, registry, folders)
    if overrides.agents and sound:
        spec = only_agents(spec, overrides.agents)
        flow = flow.narrowed(spec)
    problems += flow.problems + broken_plugins + broken_metrics + unknown_codes(spec, checks)
    recordings: dict[str, Recording] = {}
    for agent in reachable(spec, spec.compare.agents) if purpose != "rescore" else ():
        try:
            _check_agent(spec, agent)
            if isinstance(agent, d.RecordedAgent) and sound:
                recordings[agent.name] = read_recorded(spec, agent)
            elif isinstance(agent, d.RunAgent) and sound:
                recordings[agent.name] = _earlier(spec, agent, store, purpose)
        except SpecError as error:
            problems += error.named_at(agent.where).problems
        except EvalspecError as error:
            problems.append(Problem(agent.where, f"agents.{agent.name}: {error}"))
    if sound and purpose != "rescore":
        problems += _model_problems(spec)
        problems += _unset_variables(spec) if purpose == "run" else ()
    if problems:
        raise SpecError(problems)
    return Prepared(spec, flow, scorers, checks, folders, recordings)


def _earlier(spec: d.Spec, agent: d.RunAgent, store: Store, purpose: str) -> Recording:
    if purpose == "check" and unset_variables([agent.run, agent.agent, agent.db]):
        return Recording({})
    return read_earlier_run(spec, agent, store)


def _check_agent(spec: d.Spec, agent: d.Agent) -> None:
    if isinstance(agent, d.PythonAgent):
        signature = inspect.signature(find_function(agent.function, agent.folder))
        try:
            if isinstance(agent.request.parts, dict):
                signature.bind(**agent.request.parts)
        except TypeError as error:
            takes = ", ".join(signature.parameters) or "nothing"
            raise EvalspecError(
                f"`request` does not fit {agent.function}({takes}): {error}"
            ) from None
    if isinstance(agent, d.CommandAgent) and isinstance(program := agent.argv.parts[0], str):
        locate([program], agent.folder)
    for name in tools_of(agent):
        if (tool := spec.tools.get(name)) and tool.python:
            try:
                python_offer(tool, find_function(tool.python, tool.folder))
            except EvalspecError as error:
                raise SpecError.at(tool.where, f"tools.{name}: {error}") from None


def used_models(spec: d.Spec) -> list[d.Model]:
    judges = [spec.models[metric.judge.model] for metric in spec.metrics.values() if metric.judge]
    return list({m.name: m for m in [*models_of(spec, spec.compare.agents), *judges]}.values())


def _model_problems(spec: d.Spec) -> Iterator[Problem]:
    for model in used_models(spec):
        if spec.limits.cost_usd and price_of(model) is None:
            message = (
                f'limits.cost_usd needs a `price` for model "{model.name}" ({model_id(model)})'
            )
            yield Problem(spec.place("limits"), message)
        if model.transport == "http" and route_kind(model) != "direct":
            message = f"models.{model.name}: `transport: http` is for `openai/…` with an `api_base`"
            yield Problem(model.where, message)
    for agent in reachable(spec, spec.compare.agents):
        if isinstance(agent, d.PromptAgent):
            for model in (spec.model_of(agent, cell) for cell in spec.cells):
                if route_kind(model) == "embedded":
                    yield from _beyond_embedded(agent, model)


def _beyond_embedded(agent: d.PromptAgent, model: d.Model) -> Iterator[Problem]:
    from evalspec.models.embedded import PARAMS

    if agent.tools:
        yield Problem(
            agent.where,
            f"agents.{agent.name} has tools, which a `local/` model cannot call. Serve the model "
            "with llama.cpp, Ollama or vLLM, and use `openai/NAME` with an `api_base`",
        )
    for name in (model.params | agent.params.parts).keys() - PARAMS:
        message = (
            f'agents.{agent.name}: a `local/` model takes no "{name}". {suggest(name, PARAMS)}'
        )
        yield Problem(agent.where, message)


def _unset_variables(spec: d.Spec) -> Iterator[Problem]:
    agents = reachable(spec, spec.compare.agents)
    tools = [spec.tools[name.partition(".")[0]] for agent in agents for name in tools_of(agent)]
    declared: list[tuple[d.Declared, object]] = [
        *((model, [model.model, model.api_base, model.api_key]) for model in used_models(spec)),
        *((tool, tool.mcp) for tool in tools),
        *((a, spec.document["agents"][a.name]) for a in agents if isinstance(a, d.LiveAgent)),
    ]
    for owner, declaration in declared:
        for name in unset_variables(declaration):
            yield Problem(owner.where, f'"{owner.name}" needs the environment variable {name}')
