"""The parts of the audit that call a model. They add their findings to a run's latest scoring."""

import dataclasses
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from msgspec.structs import asdict, replace

from evalspec.audit.auditor import built_in
from evalspec.audit.causes import conclude
from evalspec.audit.evidence import After
from evalspec.audit.judges.experiments import findings_from
from evalspec.audit.judges.variants import Variant, variants_of
from evalspec.audit.review import Review, reviews_of
from evalspec.audit.stored import read_findings, write_findings
from evalspec.cancellation import Cancellation
from evalspec.compare.results import results_of
from evalspec.compare.scoring import Scoring, require_scorings
from evalspec.errors import EvalspecError, Location, TrialError
from evalspec.metrics.paid import made_up
from evalspec.plugins import Finding
from evalspec.providers.catalogue import model_id
from evalspec.providers.endpoint import Endpoint
from evalspec.runner.progress import say
from evalspec.runner.readiness import whereabouts
from evalspec.runner.rescoring import as_it_was_run, reopen_run
from evalspec.runner.run import Run, import_journals
from evalspec.runner.scheduling import for_each
from evalspec.spec.declarations import Model
from evalspec.spec.includes import merge
from evalspec.spec.loader import load
from evalspec.store.database import Store
from evalspec.store.journal import Journal
from evalspec.store.loading import SCORED_MARK
from evalspec.store.queries import find_run
from evalspec.store.schema import Connection
from evalspec.store.traces import reply_of, span_row
from evalspec.trace import ModelCall, Position, Span, Usage
from evalspec.values import Row, count, digest, listed, shorten

_AT_ONCE = 32
_REVIEW_TOKENS = 2000


async def cross_examine(store: Store, wanted: str | None, spec: Path | None) -> None:
    """`audit --judge`."""
    with store.reader() as db:
        row = find_run(db, wanted)
        scoring = require_scorings(db, row["run_id"])[-1]
    if not any(rule.kind == "judge" for rule in scoring.rules.values()):
        say(f"Run {row['run_id']} has no judge, so no model is called.")
        return
    if not (path := spec or _spec_of(row)):
        raise EvalspecError(
            f"the spec of run {row['run_id']} is not where it was; give --spec FILE"
        )
    async with reopen_run(path, store, row["run_id"], judge=True, quiet=True) as run:
        variants = variants_of(_evidence(run, scoring))
        calls = sum(
            v.on.reading.metric.judge.samples for v in variants if v.on.reading.metric.judge
        )
        names = listed(dict.fromkeys(variant.on.name for variant in variants)) or "the judges"
        say(f"Trying changed outputs on {names} takes up to {count(calls, 'judge call')}.")
        scored = await _judged(run, variants)
        found = conclude(run.spec, findings_from(scored), built_in())
        _add(run.db, run.journal, scoring, found)


def _spec_of(run: Row) -> Path | None:
    return path if run["spec_path"] and (path := Path(run["spec_path"])).is_file() else None


def _evidence(run: Run, scoring: Scoring) -> After:
    """Changed outputs are set against the stored scores, so the judges must be the same."""
    scorers = run.prepared.scorers
    judges = [name for name, rule in scoring.rules.items() if rule.kind == "judge"]
    stale = [
        name
        for name in judges
        if name not in scorers
        or {**scorers[name].rule.definition, "allow": None}
        != {**scoring.rules[name].definition, "allow": None}
    ]
    if stale:
        raise EvalspecError(
            f"{listed(stale)} changed since run {run.id} was scored. "
            f"`evalspec rescore {run.spec.path} --judge` comes first."
        )
    spec = replace(run.spec, metrics={name: run.spec.metrics[name] for name in judges})
    results = results_of(run.db, scoring)
    return After(spec, run.prepared.flow, scorers, scoring, results, run.views)


async def _judged(run: Run, variants: list[Variant]) -> list[Variant]:
    context, errors = run.scorer_context, []
    scored = list(variants)

    async def ask(place: int) -> None:
        variant = variants[place]
        about = made_up(f"audit {variant.trial.scenario_id}")
        got = await variant.on.scorer.assess(variant.view, about, context)
        scored[place] = replace(variant, score=got.value)
        errors.extend([got.detail["error"]] if got.status == "error" else [])

    await for_each(range(len(variants)), ask, _AT_ONCE)
    run.cancellation.check()
    if len(errors) > len(variants) / 2:
        raise TrialError(f"the judge scored too few of the changed outputs: {errors[0]}")
    if errors:
        say(f"{count(len(errors), 'changed output')} got no score: {shorten(errors[0], 200)}")
    return scored


async def review(store: Store, wanted: str | None, name: str, api_base: str | None) -> None:
    """`audit --review`."""
    with store.reader() as db:
        row = find_run(db, wanted)
        scoring = require_scorings(db, row["run_id"])[-1]
        reviews, model = list(reviews_of(db, row, scoring)), _reviewer(row, name, api_base)
        say(f"The review takes {count(len(reviews), 'call')}. {whereabouts(model)}")
        endpoint = Endpoint(model, Cancellation())
        try:
            with closing(store.begin(row["run_id"])) as journal:
                found = [item for one in reviews for item in await _ask(endpoint, one, journal)]
                _add(db, journal, scoring, found, row["spec"])
        finally:
            await endpoint.close()
    import_journals(store)


def _reviewer(run: Row, name: str, api_base: str | None) -> Model:
    """One of the spec's models, by its name or its id, or else any other."""
    if path := _spec_of(run):
        declared = load(path, as_it_was_run(run, merge(path)))[0].models
        for model in declared.values():
            if name in (model.name, model.model):
                return replace(model, api_base=api_base or model.api_base)
    return Model(
        name="reviewer", where=Location("--review"), folder=Path(), model=name, api_base=api_base
    )


async def _ask(endpoint: Endpoint, one: Review, journal: Journal) -> list[Finding]:
    messages, options = one.request
    # A model of the spec has limits that suit its agents' replies, not a review.
    params = {key: value for key, value in endpoint.model.params.items() if key != "stop"}
    limits = params.keys() & {"max_tokens", "max_completion_tokens"}
    options = params | {key: max(params[key] or 0, _REVIEW_TOKENS) for key in limits} | options
    reply = await endpoint.chat({"messages": [m.to_wire() for m in messages], **options})
    call = ModelCall(endpoint.id, messages, reply_of(asdict(reply)), reply.finish_reason)
    call.options, call.thread = (
        {"model": endpoint.id} | options,
        digest([journal.folder.name, one.metric])[:12],
    )
    span = Span.begin(call, Position(f"review of {one.metric}", purpose="judge"), 0.0)
    span.usage = Usage.of_call(reply.input_tokens, reply.output_tokens, reply.cost_usd)
    span.latency_s = reply.latency_s
    journal.append(*span_row(span, journal.run_id, None, 1))
    try:
        found, dropped = one.read(reply.content or "", model_id(endpoint.model))
    except ValueError as wrong:
        why = "the token limit cut the reply off" if reply.finish_reason == "length" else wrong
        say(f"{one.metric} was not reviewed: {why}. A stronger model may keep to the form.")
        return []
    lost = f" {count(dropped, 'other')} lacked true quotes." if dropped else ""
    say(f"The review of {one.metric} gave {count(len(found), 'claim')} with evidence.{lost}")
    return found


def _add(
    db: Connection,
    journal: Journal,
    scoring: Scoring,
    found: Iterable[Finding],
    spec: Row | None = None,
) -> None:
    """After those that the scoring has. One that is there already is not added twice."""
    stored = read_findings(db, scoring.scoring_id)
    known = {(item.code, item.message) for item in stored}
    new = [
        _allowed(item, scoring, spec) for item in found if (item.code, item.message) not in known
    ]
    ids = {"scoring_id": scoring.scoring_id, "run_id": scoring.run_id}
    write_findings(journal, ids, new, first=len(stored) + 1)
    journal.append(SCORED_MARK, ids)


def _allowed(item: Finding, scoring: Scoring, spec: Row | None) -> Finding:
    """By the spec as it was stored, since a review needs no other."""
    places = (scoring.rules[item.metric].definition, spec) if spec and item.metric else ()
    reasons = (place.get("allow", {}).get(item.code) for place in places)
    reason = next(filter(None, reasons), None)
    return dataclasses.replace(item, severity="note", allowed=reason) if reason else item
