"""A score over a test split together with the rows that agents are trained or tuned on."""

import re
from collections.abc import Iterator

from evalspec.audit.effects import LEFT_OUT, scores_of
from evalspec.audit.evidence import After
from evalspec.audit.wording import finding_of, quote
from evalspec.patterns import Regex
from evalspec.plugins import Finding, finding
from evalspec.values import count, listed

_SEEN_BEFORE = Regex(r"train(ing)?|dev(elopment)?|val(id(ation)?)?", re.I)


@finding("skewed-sample", rank=36)
def pooled_splits(evidence: After) -> Iterator[Finding]:
    metric, rows = evidence.scoring.compare.primary, evidence.views.scenarios
    fields = set(evidence.spec.scenarios.fields) - set(evidence.scoring.compare.slices)
    if not metric:
        return
    for name in sorted(fields & {"split", "subset", "partition"}):
        scored = [row for row in scores_of(evidence, metric) if row["value"] is not None]
        splits = {row["scenario_id"]: str(rows[row["scenario_id"]].get(name)) for row in scored}
        seen = {key: split for key, split in splits.items() if _SEEN_BEFORE.fullmatch(split)}
        if seen and "test" in map(str.lower, splits.values()):
            yield finding_of(
                evidence,
                metric,
                f"{metric} is a mean over the test {name} and {count(len(seen), 'scenario')} of "
                f"{listed(map(quote, sorted(set(seen.values()))))}, which agents may be tuned on.",
                {row["trial_id"]: LEFT_OUT for row in scored if row["scenario_id"] in seen},
                "Without those",
                (),
                f"Score the test rows alone with `when`, or add {name} to `compare.slices`.",
                len(seen) >= 0.05 * len(splits),
            )
