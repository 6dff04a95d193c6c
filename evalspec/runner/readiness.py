"""Whether what a spec names can be used: functions, programs, prices and variables."""

from collections.abc import Iterator, Mapping

from evalspec.errors import EvalspecError, Problem, SpecError, suggest
from evalspec.metrics.scorer import Scorer
from evalspec.providers.catalogue import model_id, price_of, route_kind
from evalspec.providers.endpoint import identity_of
from evalspec.runner.keys import lasting
from evalspec.spec import declarations as d
from evalspec.spec.references import models_of, reachable, tools_of
from evalspec.spec.variables import unset_variables
from evalspec.tools.definitions import python_definition
from evalspec.tools.functions import find_function

Scorers = Mapping[str, Scorer]


def check_tools(spec: d.Spec, agent: d.Agent) -> None:
    for name in tools_of(agent):
        if (tool := spec.tools.get(name)) and tool.python:
            try:
                python_definition(tool, find_function(tool.python, tool.folder))
            except EvalspecError as error:
                raise SpecError.at(tool.where, f"tools.{name}: {error}") from None


def model_problems(spec: d.Spec, scorers: Scorers) -> Iterator[Problem]:
    for model in used_models(spec, scorers):
        yield from _unpriced(spec, model)
        if model.transport == "http" and route_kind(model) != "direct":
            message = f"models.{model.name}: `transport: http` is for `openai/…` with an `api_base`"
            yield Problem(model.where, message)
    for agent in reachable(spec, spec.compare.agents):
        if agent.model:
            for model in (spec.model_of(agent, cell.values) for cell in spec.cells):
                if route_kind(model) == "embedded":
                    yield from _beyond_embedded(agent, model)
    for name, metric in spec.metrics.items():
        judge = metric.judge
        if judge and judge.attach and route_kind(spec.models[judge.model]) == "embedded":
            yield Problem(metric.where, f"metrics.{name}: a `local/` model cannot see images")


def judge_problems(spec: d.Spec, scorers: Scorers) -> Iterator[Problem]:
    """What stands in the way of calling the judges alone."""
    for model in _judge_models(spec, scorers):
        yield from _unpriced(spec, model)
        yield from _unset_for_model(model)


def missing_variables(spec: d.Spec, scorers: Scorers) -> Iterator[Problem]:
    for model in used_models(spec, scorers):
        yield from _unset_for_model(model)
    for agent in reachable(spec, spec.compare.agents):
        if agent.is_external and not agent.is_recorded:
            yield from _unset(agent, spec.document["agents"][agent.name])
        for name in tools_of(agent):
            tool = spec.tools[name.partition(".")[0]]
            yield from _unset(tool, tool.mcp)


def _judge_models(spec: d.Spec, scorers: Scorers) -> list[d.Model]:
    names = (name for scorer in scorers.values() for name in scorer.models)
    return [spec.models[name] for name in names if name in spec.models]  # or its scorer objects


def used_models(spec: d.Spec, scorers: Scorers) -> list[d.Model]:
    models = [*models_of(spec, spec.compare.agents), *_judge_models(spec, scorers)]
    return list({model.name: model for model in models}.values())


def whereabouts(model: d.Model) -> str:
    """Where requests go, since `--api-base` moves one model and not the others."""
    name, address = lasting(identity_of(model))
    where = f"at {address}" if address else "at its provider"
    where = "in this process" if route_kind(model) == "embedded" else where
    return f'Model "{model.name}" is {name}, {where}.'


def _unpriced(spec: d.Spec, model: d.Model) -> Iterator[Problem]:
    if spec.limits.cost_usd and price_of(model) is None:
        message = f'limits.cost_usd needs a `price` for model "{model.name}" ({model_id(model)})'
        yield Problem(spec.place("limits"), message)


def _unset_for_model(model: d.Model) -> Iterator[Problem]:
    return _unset(model, [model.model, model.api_base, model.api_key])


def _unset(owner: d.Declared, declaration: object) -> Iterator[Problem]:
    for name in unset_variables(declaration):
        yield Problem(owner.where, f'"{owner.name}" needs the environment variable {name}')


def _beyond_embedded(agent: d.Agent, model: d.Model) -> Iterator[Problem]:
    from evalspec.providers.embedded import PARAMS

    if agent.tools:
        yield Problem(
            agent.where,
            f"agents.{agent.name} has tools, which a `local/` model cannot call. Serve the model "
            "with llama.cpp, Ollama or vLLM, and use `openai/NAME` with an `api_base`",
        )
    if agent.attach:
        yield Problem(agent.where, f"agents.{agent.name}: a `local/` model cannot see images")
    for name in (model.params | (agent.params.parts if agent.params else {})).keys() - PARAMS:
        message = (
            f'agents.{agent.name}: a `local/` model takes no "{name}". {suggest(name, PARAMS)}'
        )
        yield Problem(agent.where, message)
