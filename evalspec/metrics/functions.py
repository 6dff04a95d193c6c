"""Metrics that are pure functions of one trial: `use` and `value`."""

import inspect
import re
from collections.abc import Iterator
from typing import Any

from evalspec.errors import Problem, suggest
from evalspec.metrics.scorer import Scored, Scorer, error
from evalspec.plugins import MetricFunction, describe_in_plugin
from evalspec.spec.declarations import Metric, Spec
from evalspec.spec.outputs import schema_mistakes
from evalspec.spec.templates import RenderError, Scope, Template
from evalspec.tools.folders import Folders
from evalspec.values import shorten

EXAMPLE_TOLERANCE = 0.001

# Without its braces, this would be compared as text and score 0 on every trial.
_BARE_EXPRESSION = re.compile(r"(output|scenario|steps|sources)\.(?!(txt|json|csv)$)\S+|tool_calls")


class FunctionScorer(Scorer, frozen=True):
    @staticmethod
    def takes(metric: Metric) -> bool:
        return metric.template is not None

    def measure(self, view: Scope) -> Scored:
        """Whatever goes wrong is an error, never a number."""
        assert self.metric.template is not None
        try:
            given = self.metric.template.render(view)
            if self.function:
                given = self.function.function(**self._arguments(given))
            return self.read(given)
        except RenderError as wrong:
            return error(str(wrong))
        except (Exception, SystemExit) as raised:
            return error(shorten(describe_in_plugin(raised), 500))

    def _arguments(self, given: dict[str, Any]) -> dict[str, Any]:
        if self.metric.use == "matches_schema" and isinstance(given["schema"], str):
            if (name := given["schema"]) not in self.schemas:
                raise ValueError(f'there is no schema "{name}". {suggest(name, self.schemas)}')
            return given | {"schema": self.schemas[name]}
        return given

    def mistakes(self, spec: Spec) -> Iterator[str]:
        if self.function and self.metric.template:
            yield from _argument_mistakes(self, self.function, self.metric.template.parts)

    def check_examples(self, spec: Spec, folders: Folders) -> Iterator[Problem]:
        for example in self.metric.examples:
            got = self.probe(self.example_view(example, spec, folders))
            yield from self.mismatch(example, got, EXAMPLE_TOLERANCE)


def _argument_mistakes(
    scorer: Scorer, function: MetricFunction, given: dict[str, object]
) -> Iterator[str]:
    if function.requires and (missing := function.requires(given)):
        yield f": {function.name} {missing}"
    signature = inspect.signature(function.function)
    try:
        signature.bind(**given)
    except TypeError as wrong:
        takes_any = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
        unknown = [name for name in given if name not in signature.parameters]
        if unknown and not takes_any:
            hint = suggest(unknown[0], signature.parameters)
            yield f'.with: {function.name} takes no "{unknown[0]}". {hint}'
        else:
            yield f".with: {function.name} is {wrong}"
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
        except re.error as wrong:
            yield f".with.pattern is no regular expression: {wrong}"
