"""Specs whose model makes the tool calls that each scenario lists."""

from tests.tools.scripting import follow_script

DONE = {"done": {"value": "{{ output is not none }}"}}


def write_spec(project, environment, scripts, fields=None, **sections):
    """One agent with the tools of `env`. A script is a list of turns, each a list of calls."""
    project.provider.answer = follow_script
    scenarios = [{"id": name, "script": script} for name, script in scripts.items()]
    defaults = {
        "prompts": {"script": "{{ scenario.script }}"},
        "environments": {"env": environment},
        "agents": {"react": {"prompt": "script", "tools": ["env"]}},
        "scenarios": [row | (fields or {}).get(row["id"], {}) for row in scenarios],
        "metrics": DONE,
    }
    project.spec(**defaults | sections)


def states(project, column="state"):
    """Of `env` in each scenario's latest trial."""
    rows = project.sql(
        f"select scenario_id, {column} from trials join runs using (run_id) order by started_at"
    )
    return {row["scenario_id"]: (row[column] or {}).get("env") for row in rows}
