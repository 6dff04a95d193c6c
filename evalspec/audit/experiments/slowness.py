"""Metrics that were too slow for all of the experiments."""

from collections.abc import Iterator

from evalspec.audit.evidence import After
from evalspec.audit.experiment import experiments_of
from evalspec.plugins import Finding, finding
from evalspec.values import listed


@finding("unexamined", rank=100)
def unexamined(evidence: After) -> Iterator[Finding]:
    """Its rank makes it the last check to run, when the others have used the metric's time."""
    slow = [on for on in experiments_of(evidence) if on.too_slow and not on.reading.metric.judge]
    if slow:
        tried = "only some" if any(on.probes for on in slow) else "no"
        yield Finding(
            f"{listed(on.name for on in slow)} had {tried} experiments, being slow or "
            "running code. Give such a metric `examples` that must pass and fail.",
            metric=slow[0].name,
            also=tuple(on.name for on in slow[1:]),
            severity="note",
        )
