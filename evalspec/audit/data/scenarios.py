"""The scenarios as the checks read them: their rows, expected values and fields."""

import re
from itertools import islice
from typing import Any

from evalspec.audit.evidence import Before, shared
from evalspec.audit.reading import Reading, at, readings_of
from evalspec.metrics.scorer import view_of
from evalspec.spec import declarations as d
from evalspec.spec.references import reachable
from evalspec.spec.templates import RenderError
from evalspec.values import Row, truth

MAX_ROWS = 20_000


@shared
def rows_of(evidence: Before) -> dict[str, Row]:
    return dict(islice(evidence.spec.scenarios.rows.items(), MAX_ROWS))


@shared
def expecting(evidence: Before) -> list[Reading]:
    """One for each expected value that metrics check."""
    found = (r for r in readings_of(evidence.spec, evidence.flow) if r.has_expected)
    return list({tuple(r.expected_paths): r for r in reversed(list(found))}.values())[::-1]


@shared
def expected_of(evidence: Before, number: int) -> dict[str, Any]:
    """By scenario, where the metric applies."""
    reading, rows = expecting(evidence)[number], rows_of(evidence)
    when, spec = reading.metric.when, evidence.spec
    if reading.expects_a_field and not when:
        path = reading.expected_paths[0][1:]
        return {key: at(row, path) for key, row in rows.items()}
    if "sources" in reading.metric.names:
        return {}
    views = ((key, view_of(spec, row, {})) for key, row in rows.items())
    return {key: reading.expected(view) for key, view in views if _applies(reading, view)}


def _applies(reading: Reading, view: Any) -> bool:
    try:
        return not reading.metric.when or truth(reading.metric.when.render(view))
    except RenderError:
        return False


def expected_values(evidence: Before) -> dict[str, Any]:
    """Those of the first metric that has any."""
    return expected_of(evidence, 0) if expecting(evidence) else {}


def answer_fields(evidence: Before) -> set[str]:
    return set(evidence.expected).union(*(reading.fields for reading in expecting(evidence)))


def unsent_fields(evidence: Before) -> set[str]:
    """Those that no agent gets, and that hold neither an answer nor a grouping."""
    spec = evidence.spec
    known = {spec.scenarios.id_field, spec.compare.cluster, *spec.compare.slices}
    return set(spec.scenarios.fields) - known - evidence.flow.inputs - answer_fields(evidence)


def live_agents(spec: d.Spec) -> list[str]:
    """The compared agents whose input this spec decides."""
    return [
        name
        for name in spec.compare.agents
        if not any(agent.is_recorded for agent in reachable(spec, [name]))
    ]


def graded_fields(evidence: Before) -> set[str]:
    """Scenario fields that some metric reads."""
    queries = " ".join(metric.sql or "" for metric in evidence.spec.metrics.values())
    fields = (name for name in evidence.spec.scenarios.fields if name in queries)
    in_sql = {name for name in fields if re.search(rf"\b{re.escape(name)}\b", queries)}
    return in_sql.union(*(metric.read for metric in evidence.flow.metrics.values()))
