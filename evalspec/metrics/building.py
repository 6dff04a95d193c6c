"""Builds a spec's scorers, and finds what is wrong with its metrics before anything runs."""

import inspect
from collections.abc import Iterator

from msgspec.structs import replace

from evalspec.analysis.flow import Flow
from evalspec.errors import EvalspecError, Problem, SpecError, suggest
from evalspec.metrics.rules import Rule
from evalspec.metrics.scorer import Scorer
from evalspec.metrics.similarity import similarity
from evalspec.metrics.sql import columns_of, queries_of
from evalspec.plugins import Registry, modules_of
from evalspec.spec.declarations import Metric, Spec
from evalspec.spec.environments import declared_environments
from evalspec.spec.judges import rubric_text
from evalspec.tools.folders import Folders


def build_scorers(
    spec: Spec, flow: Flow, registry: Registry, folders: Folders
) -> tuple[dict[str, Scorer], list[Problem]]:
    scorers, problems = {}, []
    columns = columns_of(queries_of(spec))
    for name, metric in spec.metrics.items():
        try:
            boolean = _is_boolean(columns[name]) if name in columns else flow.metrics[name].boolean
            scorer = scorers[name] = _scorer(spec, metric, registry, boolean)
            mistakes = list(_mistakes(spec, scorer))
            problems += [Problem(metric.where, f"metrics.{name}{mistake}") for mistake in mistakes]
            if not mistakes and spec.scenarios.rows:
                problems += scorer.check_examples(spec, folders)
        except SpecError as error:
            problems += error.named_at(metric.where).problems
        except EvalspecError as error:
            problems.append(Problem(metric.where, f"metrics.{name}: {error}"))
    for gate in spec.gates:
        rule = scorers[gate.metric].rule if gate.metric in scorers else None
        if gate.needs_baseline and rule and rule.better == "neither":
            message = f'gates: "{gate.metric}" has `better: neither`, so nothing is worse'
            problems.append(Problem(spec.place("gates"), message))
        if gate.corrected and rule and not rule.labels:
            message = f'gates: `corrected` needs a judge with `labels`, and "{gate.metric}" is none'
            problems.append(Problem(spec.place("gates"), message))
    return scorers, problems


def _is_boolean(columns: dict[str, str] | str) -> bool:
    """Of a query's values. Raises what is wrong with the query."""
    if isinstance(columns, str):
        raise EvalspecError(columns)
    if not {"trial_id", "value"} <= columns.keys():
        raise EvalspecError(f"the query must give trial_id and value, not {', '.join(columns)}")
    return columns["value"] == "BOOLEAN"


def _scorer(spec: Spec, metric: Metric, registry: Registry, boolean: bool) -> Scorer:
    function = registry.metrics.get(metric.use or "")
    if metric.use is not None and function is None:
        hint = suggest(metric.use, registry.metrics)
        own = "Your own needs `@evalspec.metric`, and its file under `plugins`."
        raise EvalspecError(f'there is no function "{metric.use}". {hint} {own}')
    rule = Rule.of(metric, spec.document["metrics"][metric.name], function)
    if function:
        boolean = inspect.signature(function.function).return_annotation in (bool, "bool")
    if metric.judge:
        prompts, rubric = spec.document.get("prompts", {}), metric.judge.rubric
        prompt = rubric_text(rubric) if rubric else prompts.get(rule.definition["judge"]["prompt"])
        rule = replace(rule, definition=rule.definition | {"prompt_text": prompt})
    if function and function.function is not similarity:  # which a plugin may have replaced
        metric = replace(metric, embedding_model=None)
    schemas = {name: output.schema for name, output in spec.schemas.items()}
    modules_of("evalspec.metrics")
    kind = next(kind for kind in Scorer.kinds if kind.takes(metric))
    environments = frozenset(declared_environments(spec))
    return kind(metric, rule.for_booleans() if boolean else rule, function, schemas, environments)


def _mistakes(spec: Spec, scorer: Scorer) -> Iterator[str]:
    metric, rule = scorer.metric, scorer.rule
    yield from scorer.mistakes(spec)
    if rule.on_failure == "worst" and rule.worst is None:
        yield ": `on_failure: worst` needs a `range`, and `better` higher or lower"
    for key, value in (("on_failure", rule.on_failure), ("default", metric.default)):
        if isinstance(value, int | float) and scorer.read(value).status == "error":
            yield f".{key} is outside the metric's range"
