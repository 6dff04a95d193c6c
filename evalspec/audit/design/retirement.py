"""A model that its provider has retired, or soon will, by the dates that litellm ships."""

from collections.abc import Iterator
from datetime import date, timedelta

from evalspec.audit.evidence import Before
from evalspec.plugins import Finding, finding
from evalspec.providers.catalogue import model_id, retirement_of
from evalspec.spec.references import models_of

_NOTICE = timedelta(days=14)


@finding("retired-model", stage="before", rank=90)
def retired_model(evidence: Before) -> Iterator[Finding]:
    spec, today = evidence.spec, date.today()
    judges = [spec.models[metric.judge.model] for metric in spec.metrics.values() if metric.judge]
    days = {model_id(m): retirement_of(m) for m in [*models_of(spec, spec.compare.agents), *judges]}
    due = [
        f"{name} {'was' if day <= today else 'is to be'} retired on {day}"
        for name, day in days.items()
        if day and day <= today + _NOTICE
    ]
    if due:
        yield Finding(
            f"By litellm's table, {', and '.join(due)}. From that day, new calls may be refused "
            "or answered by another model. Name a current model under `models`.",
            severity="note",
        )
