"""Which replies held a secret, and so are not stored whole."""

from evalspec.report.model import Report
from evalspec.report.section import Section
from evalspec.store.queries import fetch
from evalspec.store.schema import Connection
from evalspec.values import count, listed

_TRIALS = """
    with changed as (
      select trial_id, redacted from trials where run_id = $run
      union all select trial_id, redacted from call_log where run_id = $run and purpose != 'judge'
      union all select trial_id, redacted from tool_calls where run_id = $run
    )
    select trial_id from changed
    where redacted::varchar[] && ['output', 'step_results', 'response', 'result', 'text']
    group by trial_id order by length(trial_id), trial_id
"""


def section(db: Connection, report: Report) -> Section:
    trials = [row["trial_id"] for row in fetch(db, _TRIALS, run=report.run_id)]
    alert = (
        f"A reply or a tool's result held a secret in {count(len(trials), 'trial')} "
        f"({listed(trials, 3)}). It is stored as [redacted], so those replies are neither reused "
        "nor rescored."
    )
    return Section(alerts=[alert] if trials else [], json={"redacted_trials": trials})
