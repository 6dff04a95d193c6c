"""A finding on gates that are set up to fail."""

from bisect import bisect_left
from collections.abc import Iterator

from evalspec.audit.evidence import Before
from evalspec.compare.stopping import shuffled_units
from evalspec.plugins import Finding, finding
from evalspec.spec.declarations import Compare
from evalspec.stats.betting import ConfidenceSequence
from evalspec.stats.intervals import MAX_SCENARIOS, Sample, difference_interval
from evalspec.values import count


@finding("gate-underpowered", stage="before", rank=58)
def gate_underpowered(evidence: Before) -> Iterator[Finding]:
    spec = evidence.spec
    gates = [g for g in spec.gates if g.not_worse_by and g.metric in evidence.scorers]
    size = len(shuffled_units(spec.scenarios.rows, spec.compare)) if gates else 0
    unit = "cluster" if spec.compare.cluster else "scenario"
    for metric, limit in dict.fromkeys((gate.metric, gate.not_worse_by or 0) for gate in gates):
        if (bounds := evidence.scorers[metric].rule.range) is None:
            continue  # the width of its interval depends on the scores
        if size < (needed := _needed(limit / (bounds[1] - bounds[0]), spec.compare)):
            enough = f"{'over ' * (needed > MAX_SCENARIOS)}{min(needed, MAX_SCENARIOS):,}"
            yield Finding(
                f"With {count(size, unit)}, the gate `not_worse_by: {limit:g}` on {metric} cannot "
                f"pass for an agent that scores exactly as its baseline does. That takes {enough} "
                f"{unit}s, and more where the two disagree. Add {unit}s, or fail only on a clear "
                f"loss with `{{metric: {metric}, no_regression: true}}`."
            )


def _needed(share: float, compare: Compare) -> int:
    """How many ties rule out a loss of this share of the range."""

    def rules_it_out(n: int) -> bool:
        if compare.stop_early:
            return ConfidenceSequence(1, [0]).above(-share, times=n)
        interval = difference_interval(Sample(n, 0, 0, 0, 0, 1), (0, 1), compare.interval != "t")
        return interval is not None and interval.low >= -share

    return bisect_left(range(MAX_SCENARIOS + 1), True, lo=2, key=rules_it_out)
