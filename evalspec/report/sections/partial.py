"""That only some of the spec's scenarios were run."""

from evalspec.report.model import Report
from evalspec.report.section import Section
from evalspec.store.queries import fetch
from evalspec.store.schema import Connection


def section(db: Connection, report: Report) -> Section:
    (row,) = fetch(db, "select count(*) as n from scenarios where run_id = $run", run=report.run_id)
    if stopped := report.run["stopped_early"]:  # its own section tells of the rest
        row["n"] = stopped["of"]
    if row["n"] >= (total := report.run["scenarios_declared"] or 0):
        return Section(json={"partial": None})
    sampled = bool(report.run["options"].get("sample"))
    which = "a seeded sample" if sampled else "the first in the file"
    verb = "were planned" if stopped else "ran"
    return Section(
        alerts=[f"Only {row['n']:,} of {total:,} scenarios {verb}: {which}."],
        json={"partial": {"scenarios": row["n"], "of": total, "sampled": sampled}},
    )
