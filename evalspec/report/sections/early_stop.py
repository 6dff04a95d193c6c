"""Where a run with early stopping ended, and which of its intervals allow for that."""

from evalspec.report.model import Report
from evalspec.report.section import Section
from evalspec.store.schema import Connection
from evalspec.values import count


def section(db: Connection, report: Report) -> Section:
    assert report.scoring is not None
    stopped = report.run["stopped_early"]
    if not report.scoring.compare.stop_early:
        return Section(json={"stopped_early": None})
    valid = (
        f"Only the interval of the difference on {report.primary} allows for "
        "early stopping; the other intervals are exploratory."
    )
    if stopped is None:
        return Section(alerts=[valid], json={"stopped_early": None})
    share = f"{stopped['scenarios']:,} of {count(stopped['of'], 'scenario')}"
    return Section(
        alerts=[f"It stopped early, after {share} in random order. {valid}"],
        notes=["A run tends to stop when the gap looks large, so quote its interval, not the gap."],
        json={"stopped_early": stopped},
    )
