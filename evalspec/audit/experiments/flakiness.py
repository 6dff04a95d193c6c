"""A metric that gives one output two scores."""

from collections.abc import Iterator

from evalspec.audit.evidence import After
from evalspec.audit.experiment import experiments_of
from evalspec.audit.wording import finding_of
from evalspec.plugins import Correction, Finding, finding


@finding("flaky-metric", rank=13, explains=["format-miss", "lenient-metric", "trivial-answer"])
def flaky_metric(evidence: After) -> Iterator[Finding]:
    for on in experiments_of(evidence):
        if not on.reading.metric.use or not on.can_rescore:
            continue
        trials = on.sample[:: max(1, len(on.sample) // 12)]
        again = ((trial, on.score(trial.view)) for trial in trials)
        moved = {
            t: s for t, s in again if s is not None and abs(on.gain(t.score, Correction(s))) > 0.01
        }
        if len(moved) >= 2:
            yield finding_of(
                evidence,
                on.name,
                f"{on.name} gives another score to {len(moved)} of {len(trials)} outputs when it "
                "scores them again.",
                {trial.id: Correction(score) for trial, score in moved.items()},
                "",
                (f"{t.scenario_id}: {t.score:g}, then {score:g}" for t, score in moved.items()),
                "It keeps something from one trial to the next, or draws at random. Look for a "
                "global, a cache or a mutable default.",
            )
