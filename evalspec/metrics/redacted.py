"""A stored reply that lost a secret is not scored as if it were whole."""

import re

from evalspec.metrics.scorer import Scored, Scorer, error
from evalspec.redaction import holds_secret
from evalspec.trace import Trace
from evalspec.values import to_json

_SEEN_AS = {"output": {"output", "messages"}, "step_results": {"steps"}, "state": {"state"}}
_WHY = "a secret was redacted from the stored reply, so only a new run can score it"


def will_be_redacted(traces: list[Trace]) -> bool:
    return holds_secret(to_json([[trace.output, trace.steps, trace.state] for trace in traces]))


def unless_redacted(scorer: Scorer, traces: list[Trace], scores: list[Scored]) -> list[Scored]:
    """The scores of one scenario, with an error for each that rests on a changed reply."""
    if not any(trace.redacted for trace in traces):
        return scores
    in_sql = set(re.findall(r"\w+", (scorer.metric.sql or "").lower()))
    read = {column for column, names in _SEEN_AS.items() if names & scorer.reads} | in_sql
    compares = "baseline" in scorer.reads or scorer.rule.pairwise
    any_changed = any(trace.redacted & _SEEN_AS.keys() for trace in traces)
    return [
        error(_WHY)
        if trace.status == "ok"
        and not scored.excluded
        and (trace.redacted & read & _SEEN_AS.keys() or (compares and any_changed))
        else scored
        for trace, scored in zip(traces, scores, strict=True)
    ]
