"""How a spec's results have moved from run to run."""

from collections.abc import Iterator, Sequence
from typing import Any

from evalspec.compare.stored import read_results
from evalspec.errors import EvalspecError, suggest
from evalspec.report.model import Report, outline
from evalspec.store.queries import fetch, find_run
from evalspec.store.schema import Connection
from evalspec.values import Row

_OF_RUN = ("run_id", "name", "started_at", "git_commit", "spec_hash")
_OF_REPORT = ("status", "primary", "agents", "comparisons", "gates")


def history(
    db: Connection, name: str, tags: Sequence[str] = (), limit: int | None = None
) -> list[Row]:
    """The spec's runs that have all these tags, newest first, each as its latest scoring has it.

    `status`, `primary`, `agents`, `comparisons` and `gates` are those of the JSON report.
    """
    runs = (find_run(db, run_id) for run_id in runs_of(db, name, tags)[:limit])
    return [_entry(outline(db, run, lambda s: read_results(db, s, sliced=False))) for run in runs]


def runs_of(db: Connection, name: str, tags: Sequence[str] = ()) -> list[str]:
    """The ids of the spec's runs that have all these tags, newest first."""
    query = "select run_id, name, tags from runs where planned > 0 order by started_at desc"
    runs = fetch(db, query)
    if name not in (names := {run["name"] for run in runs}):
        hint = suggest(name, sorted(names)) if names else "`evalspec run` makes one"
        raise EvalspecError(f'there is no run of "{name}" here. {hint}')
    chosen = [run for run in runs if run["name"] == name and {*tags} <= {*(run["tags"] or ())}]
    return [run["run_id"] for run in chosen]


def _entry(report: Report) -> Row:
    whole = report.to_dict()
    return {
        **{key: report.run[key] for key in _OF_RUN},
        "tags": report.run["tags"] or [],
        **{key: whole[key] for key in _OF_REPORT},
        "warnings": list(dict.fromkeys(finding.code for finding in report.warnings)),
    }


def history_rows(runs: list[Row], metric: str | None) -> tuple[list[str], list[Row]]:
    """Column names, and a row for each run and agent. The verdict is on `metric`, if given."""
    held = [name for run in runs for agent in run["agents"].values() for name in agent["metrics"]]
    if metric and runs and metric not in held:
        raise EvalspecError(f'these runs have no metric "{metric}". {suggest(metric, {*held})}')
    before = ["run_id", "started_at", "git_commit", "tags", "status", "agent", "n"]
    after = ["verdict", "warnings"]
    shown = [metric] if metric else held
    titles = {name: f"{name}_score" if name in before + after else name for name in shown}
    rows = [row for run in runs for row in _rows(run, metric or run["primary"], titles)]
    return [*before, *titles.values(), *after], rows


def _rows(run: Row, decisive: str | None, titles: dict[str, str]) -> Iterator[Row]:
    verdicts = {c["agent"]: c["verdict"] for c in run["comparisons"] if c["metric"] == decisive}
    agents: dict[str, Any] = run["agents"] or {"": {"metrics": {}}}
    for agent, result in agents.items():
        scores = result["metrics"]
        yield {
            "run_id": run["run_id"],
            "started_at": run["started_at"].replace(microsecond=0),
            "git_commit": (run["git_commit"] or "")[:7],
            "tags": " ".join(run["tags"]),
            "status": run["status"],
            "agent": agent,
            "n": scores.get(decisive, {}).get("n"),
            **{title: scores.get(name, {}).get("mean") for name, title in titles.items()},
            "verdict": verdicts.get(agent, ""),
            "warnings": len(run["warnings"]),
        }
