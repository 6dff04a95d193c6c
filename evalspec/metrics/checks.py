"""Builds a spec's scorers, and finds what is wrong with its metrics before anything runs."""

import inspect
import re
from collections.abc import Iterator
from dataclasses import replace

from evalspec.analysis.flow import Flow
from evalspec.errors import EvalspecError, Problem, SpecError, suggest
from evalspec.metrics.labels import read_labels
from evalspec.metrics.rules import Rule
from evalspec.metrics.scorer import Scored, Scorer, view_of
from evalspec.metrics.sql import columns_of, queries_of
from evalspec.plugins import MetricFunction, Registry
from evalspec.spec.declarations import Example, Metric, Spec
from evalspec.spec.outputs import schema_mistakes
from evalspec.spec.templates import Scope, Template
from evalspec.tools.folders import Folders

EXAMPLE_TOLERANCE = 0.001

# Without its braces, this would be compared as text and score 0 on every trial.
_BARE_EXPRESSION = re.compile(r"(output|scenario|steps|sources)\.(?!(txt|json|csv)$)\S+|tool_calls")


def build_scorers(
    spec: Spec, flow: Flow, registry: Registry, folders: Folders
) -> tuple[dict[str, Scorer], list[Problem]]:
    scorers, problems = {}, []
    columns = columns_of(queries_of(spec))
    for name, metric in spec.metrics.items():
        try:
            boolean = _is_boolean(columns[name]) if name in columns else flow.metrics[name].boolean
            scorer = scorers[name] = _scorer(spec, metric, registry, boolean)
            faults = list(_faults(spec, scorer))
            problems += [Problem(metric.where, f"metrics.{name}{fault}") for fault in faults]
            if metric.template and not faults and spec.scenarios.rows:
                for example in metric.examples:
                    got = scorer.probe(example_view(spec, scorer, example, folders))
                    problems += example_mismatch(scorer, example, got, EXAMPLE_TOLERANCE)
        except SpecError as error:
            problems += error.named_at(metric.where).problems
        except EvalspecError as error:
            problems.append(Problem(metric.where, f"metrics.{name}: {error}"))
    for gate in spec.gates:
        rule = scorers[gate.metric].rule if gate.metric in scorers else None
        if gate.needs_baseline and rule and rule.better == "neither":
            message = f'gates: "{gate.metric}" has `better: neither`, so nothing is worse'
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
        prompt = spec.document.get("prompts", {}).get(rule.definition["judge"]["prompt"])
        rule = replace(rule, definition=rule.definition | {"prompt_text": prompt})
    schemas = {name: output.schema for name, output in spec.schemas.items()}
    return Scorer(metric, rule.for_booleans() if boolean else rule, function, schemas)


def _faults(spec: Spec, scorer: Scorer) -> Iterator[str]:
    metric, rule = scorer.metric, scorer.rule
    if scorer.function and metric.template:
        yield from _argument_faults(scorer, scorer.function, metric.template.parts)
    if rule.on_failure == "worst" and rule.worst is None:
        yield ": `on_failure: worst` needs a `range`, and `better` higher or lower"
    for key, value in (("on_failure", rule.on_failure), ("default", metric.default)):
        if isinstance(value, int | float) and scorer.read(value).status == "error":
            yield f".{key} is outside the metric's range"
    if metric.sql is not None and (metric.examples or metric.reference):
        yield ": SQL reads stored traces, so it takes no `examples` or `reference`"
    if metric.judge and metric.judge.labels and rule.range:
        read_labels(spec, metric.judge.labels, rule.range)


def _argument_faults(
    scorer: Scorer, function: MetricFunction, given: dict[str, object]
) -> Iterator[str]:
    signature = inspect.signature(function.function)
    try:
        signature.bind(**given)
    except TypeError as error:
        takes_any = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
        unknown = [name for name in given if name not in signature.parameters]
        if unknown and not takes_any:
            hint = suggest(unknown[0], signature.parameters)
            yield f'.with: {function.name} takes no "{unknown[0]}". {hint}'
        else:
            yield f".with: {function.name} is {error}"
    for name, value in given.items():
        if isinstance(value, str) and _BARE_EXPRESSION.fullmatch(value):
            yield f'.with.{name} is plain text; write "{{{{ {value} }}}}"'
        elif value == "output" and name in ("actual", "text", "edges", "claims"):
            yield f'.with.{name} is plain text; write "{{{{ output }}}}"'
    schema, pattern = given.get("schema"), given.get("pattern")
    if function.name == "matches_schema":
        if isinstance(schema, str) and schema not in scorer.schemas:
            yield f'.with: there is no schema "{schema}". {suggest(schema, scorer.schemas)}'
        elif isinstance(schema, dict) and not Template(schema, scorer.metric.where).snippets:
            yield from (f".with.schema {mistake}" for mistake in schema_mistakes(schema))
    if function.name == "regex_match" and isinstance(pattern, str):
        try:
            re.compile(pattern)
        except re.error as error:
            yield f".with.pattern is no regular expression: {error}"


def example_view(spec: Spec, scorer: Scorer, example: Example, folders: Folders) -> Scope:
    scenario = next(iter(spec.scenarios.rows.values())) | example.given.get("scenario", {})
    given = {k: v for k, v in example.given.items() if k not in ("scenario", "expect")}
    sources = folders.of(scenario) if "sources" in scorer.metric.names else {}
    return view_of(spec, scenario, sources, **given)


def example_mismatch(
    scorer: Scorer, example: Example, got: Scored, tolerance: float
) -> list[Problem]:
    if got.value is not None and example.expect is not None:
        right = abs(got.value - example.expect) <= tolerance
    else:
        right = got.status == "not_applicable" and example.expect is None
    if right:
        return []
    gave, wanted = (
        "not applicable" if v is None else f"{v:g}" for v in (got.value, example.expect)
    )
    gave = f"an error ({got.detail['error']})" if got.status == "error" else gave
    message = f"metrics.{scorer.metric.name} gives {gave} on this example, which expects {wanted}"
    return [Problem(example.where, message)]
