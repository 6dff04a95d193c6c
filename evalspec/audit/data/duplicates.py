"""Scenarios that give an agent the same input: copies, and those that conflict."""

from collections.abc import Iterator
from itertools import islice

from evalspec.audit.data.scenarios import (
    answer_fields,
    expected_values,
    graded_fields,
    live_agents,
    rows_of,
    unsent_fields,
)
from evalspec.audit.evidence import Before, shared
from evalspec.audit.reading import given_fields
from evalspec.audit.wording import quote
from evalspec.plugins import Finding, finding
from evalspec.spec.loader import spellings
from evalspec.values import Row, count, listed, to_json, to_text


@shared
def same_inputs(evidence: Before) -> list[list[str]]:
    """The groups of scenarios that give every agent the same, white space aside."""
    rows, scenarios = rows_of(evidence), evidence.spec.scenarios
    attached = (s for a in evidence.spec.agents.values() if a.attach for s in a.attach.snippets)
    unsent = {scenarios.id_field} - spellings(attached, "scenario")  # an id may name an image
    given = sorted(evidence.flow.inputs - unsent)
    if not evidence.flow.inputs:  # recorded agents were given whatever reads like a question
        first = list(islice(rows.values(), 50))
        unsent |= answer_fields(evidence)
        given = sorted(given_fields(evidence.spec, evidence.flow) - unsent)
        texts = [n for n in given if all(len(to_text(row.get(n)).split()) > 2 for row in first)]
        if not any(len({to_text(row.get(n)) for row in first}) > 2 for n in texts):
            return []
    groups: dict[int, list[str]] = {}
    for key, row in rows.items() if given else ():
        words = [" ".join(to_text(row.get(name)).split()) for name in given]
        groups.setdefault(hash(tuple(words)), []).append(key)
    return [keys for keys in groups.values() if len(keys) > 1]


def _agree(rows: dict[str, Row], keys: list[str], fields: list[str]) -> bool:
    return len({to_json([rows[key].get(name) for name in fields]) for key in keys}) == 1


@finding("duplicate-scenario", stage="before", rank=34)
def duplicate_scenario(evidence: Before) -> Iterator[Finding]:
    rows, spec, groups = rows_of(evidence), evidence.spec, []
    graded = sorted(
        answer_fields(evidence).union(*(m.compared for m in evidence.flow.metrics.values()))
        - evidence.flow.inputs
        - {spec.scenarios.id_field}
    )
    for keys in same_inputs(evidence):
        clusters = {to_text(rows[key].get(spec.compare.cluster or "") or key) for key in keys}
        if len(clusters) > 1 and _agree(rows, keys, graded):
            groups.append(keys)
    if copies := [key for keys in groups for key in keys[1:]]:
        yield Finding(
            f"{len(copies):,} of {count(len(rows), 'scenario')} repeat another under a new id, so "
            f"there are only {len(rows) - len(copies):,} distinct ones and the intervals are too "
            f"narrow. See {'; '.join(' = '.join(keys[:4]) for keys in groups[:3])}. Remove the "
            "copies; `repeats` is the way to ask again.",
            severity="warning" if len(copies) >= max(2, 0.05 * len(rows)) else "note",
            scenarios=tuple(copies),
        )


@finding("same-input", stage="before", rank=8)
def conflicting_expected(evidence: Before) -> Iterator[Finding]:
    """The same question with two answers, and no field that could tell them apart."""
    rows, spec = rows_of(evidence), evidence.spec
    fields, unsent = sorted(answer_fields(evidence)), unsent_fields(evidence)
    groups = [
        keys
        for keys in same_inputs(evidence)
        if not _agree(rows, keys, fields)
        if not any(rows[key].get(n) != rows[keys[0]].get(n) for key in keys for n in unsent)
    ]
    if groups and (evidence.flow.inputs or not spec.compare.cluster):
        values = expected_values(evidence)
        shown = (
            ", but ".join(f"{key} expects {quote(values.get(key))}" for key in keys[:2])
            for keys in groups[:3]
        )
        keys = [key for keys in groups for key in keys]
        yield Finding(
            f"{count(len(keys), 'scenario')} have the same input as another but a conflicting "
            f"expected value: {listed(keys, 8)}. See {'; '.join(shown)}. Nothing else tells them "
            "apart, so one label of each pair is wrong. Correct it, and drop the copy.",
            scenarios=tuple(keys),
        )


@finding("same-input", stage="before", rank=8, explains=["suspect-expected"])
def same_input(evidence: Before) -> Iterator[Finding]:
    """Where no field tells the scenarios apart, the labels conflict, which is reported above."""
    spec, rows, seen = evidence.spec, evidence.spec.scenarios.rows, set()
    answers = evidence.expected | (graded_fields(evidence) - evidence.flow.inputs)
    for agent in live_agents(spec):
        given = evidence.flow.agents[agent].read
        if given in seen or not (hidden := sorted(answers - given - {spec.scenarios.id_field})):
            continue
        seen.add(given)
        unsent = sorted(
            unsent_fields(evidence) | (evidence.flow.inputs - given - {spec.scenarios.id_field})
        )
        pairs = _clashes(rows, sorted(given), hidden) if unsent or not given else []
        telling = [name for name in unsent if any(rows[a][name] != rows[b][name] for a, b in pairs)]
        if pairs and (telling or not given):
            clashing = list(dict.fromkeys(key for pair in pairs for key in pair))
            yield Finding(
                f"{count(len(clashing), 'scenario')} expect different things but give {agent} the "
                f"same input: {listed(clashing)}. It gets {listed(sorted(given)) or 'no field'}, "
                f"so it can only guess. Send what tells them apart "
                f"({listed(telling) or 'a field'}); if that is no part of the question, their "
                "expected values conflict.",
                agent=agent,
            )


def _clashes(rows: dict[str, Row], given: list[str], hidden: list[str]) -> list[tuple[str, str]]:
    first: dict[int, str] = {}
    pairs = []
    for key, row in rows.items():
        twin = first.setdefault(hash(to_json([row[name] for name in given])), key)
        if twin != key and any(rows[twin][name] != row[name] for name in hidden):
            pairs.append((twin, key))
    return pairs
