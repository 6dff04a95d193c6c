"""Fields that nothing reads, and fields that are read where they do not exist."""

import re
from collections.abc import Iterator
from itertools import islice

from evalspec.audit.answers.forms import is_scalar
from evalspec.audit.data.scenarios import graded_fields, live_agents, rows_of
from evalspec.audit.evidence import Before
from evalspec.audit.reading import ANSWER_NAME, PASSAGE_NAME, QUESTION_NAME
from evalspec.patterns import Regex
from evalspec.plugins import Finding, finding
from evalspec.values import listed, to_json, to_text

_BOOKKEEPING = Regex(
    r"(\w+_)?(source|url|category|subject|topic|domain|split|difficulty|level|type|kind|tags?|id|idx"
    r"|index|author|date|version|license|canary|meta(data)?|notes?|comments?|dataset|rationale"
    r"|explanation)",
    re.I,
)


@finding("unknown-field", stage="before", rank=0, explains=["unscored"])
def field_of_some_agents(evidence: Before) -> Iterator[Finding]:
    """A field that no agent has is a spec error; this is one that only some have."""
    for name, metric in evidence.flow.metrics.items():
        for agent, misread in metric.lacking.items():
            yield Finding(
                f"{name} reads {misread.read}, which {agent} does not have, so each of its scores "
                f"will be an error. Limit the metric with `agents`, or give {agent} that field.",
                metric=name,
                agent=agent,
            )


@finding("unread-field", stage="before", rank=56)
def unread_field(evidence: Before) -> Iterator[Finding]:
    spec = evidence.spec
    grouping = {spec.scenarios.id_field, spec.compare.cluster, *spec.compare.slices}
    read = evidence.flow.declared_inputs | graded_fields(evidence) | grouping
    unread = [name for name in spec.scenarios.fields if name not in read]
    if unread and live_agents(spec):
        yield Finding(
            f"Nothing reads the scenarios' {listed(unread)}. If that is part of the question, no "
            "agent is ever asked it; if it is an answer, nothing is checked against it. Use it "
            "in a prompt, a metric or `compare.slices`, or remove it.",
            severity="note" if all(_is_bookkeeping(evidence, n) for n in unread) else "warning",
        )


def _is_bookkeeping(evidence: Before, name: str) -> bool:
    """By its name, or because it only sorts the rows into a few groups."""
    values = [row.get(name) for row in islice(rows_of(evidence).values(), 500)]
    if ANSWER_NAME.search(name) or QUESTION_NAME.search(name) or PASSAGE_NAME.search(name):
        return bool(_BOOKKEEPING.fullmatch(name))
    brief = all(is_scalar(value) and len(to_text(value).split()) <= 2 for value in values)
    grouping = brief and len(values) >= 20 and len(set(values)) <= min(12, len(values) / 5)
    return grouping or bool(_BOOKKEEPING.fullmatch(name))


@finding("unread-field", stage="before", rank=56)
def unread_matrix_key(evidence: Before) -> Iterator[Finding]:
    spec = evidence.spec
    if len(spec.cells) < 2:
        return
    text = to_json([part for key, part in spec.document.items() if key != "scenarios"])
    if re.search(r"\bmatrix\b(?!\.\w+\b(?!\())", text):
        return  # it may be read whole
    varied = (
        key for key in spec.cells[0].values if len({to_json(c.values[key]) for c in spec.cells}) > 1
    )
    if unread := [key for key in varied if f"matrix.{key}" not in text]:
        yield Finding(
            f"Nothing reads the matrix's {listed(unread)}, so its cells run the same agents again, "
            f"and differ only by chance. Use `{{{{ matrix.{unread[0]} }}}}` in a prompt, a `model` "
            "or `params`, or remove it."
        )
