"""Which logs a run was imported from, and where it differs from what their tools reported."""

from evalspec.report.model import Report
from evalspec.report.section import Section
from evalspec.store.queries import fetch
from evalspec.store.schema import Connection
from evalspec.values import count, listed, shorten

_HELD = """
    select (select count(*) from trials where run_id = $run) as trials,
      (select count(*) from tool_calls where run_id = $run and purpose = 'agent') as tool_calls
"""


def section(db: Connection, report: Report) -> Section | None:
    if not (imported := report.imported):
        return None
    files, figures = imported["files"], imported["figures"]
    kinds = listed(dict.fromkeys(file["kind"] for file in files))
    notes = [f"Imported from {count(len(files), 'file')} ({kinds})."]
    if figures:
        equal = sum(row["why"] is None for row in figures)
        notes[0] += f" The means here agree with {equal:,} of their {len(figures):,} figures."
    for name, agent in report.run["spec"]["agents"].items():
        if told := agent.get("description"):
            notes.append(f"{name} has the settings {shorten(told, 300)}.")
    return Section(
        headlines=[] if report.rules else [_unscored(db, report)],
        alerts=imported["caveats"],
        notes=notes,
        json={"imported": imported},
    )


def _unscored(db: Connection, report: Report) -> str:
    (held,) = fetch(db, _HELD, run=report.run_id)
    return (
        f"Imported {count(held['trials'], 'trial')} of {listed(report.results.agents)}, with "
        f"{count(held['tool_calls'], 'tool call')} and no scores. To score them, import with "
        "`--write-spec FILE`, add a metric to that file, and `evalspec rescore` it."
    )
