"""Runs whose scores a test dictates, as recorded agents."""

import json

FAILS = {"error": "gave up"}
"""As a score: the trial fails."""

SCORE = {"value": "{{ output.score }}", "range": [0, 1]}


def record(project, scores, metric=SCORE, fields=None, compare=None, file="spec.yaml", **sections):
    """Write a spec. `scores` has a list for each agent, with an entry for each scenario.

    An entry is a score, a mapping for the recorded row, None for no row, or a list of repeats.
    `fields` has a list of values for each scenario field.
    """
    size = max(map(len, scores.values()))
    columns = {"id": range(size), **(fields or {})}
    scenarios = [{name: values[n] for name, values in columns.items()} for n in range(size)]
    read = {key: f"{{{{ reply.{key} }}}}" for key in ("error", "tokens", "cost_usd", "latency_s")}
    agents = {}
    for number, (name, entries) in enumerate(scores.items()):
        rows = [
            dict.fromkeys(read)
            | {"id": scenario["id"], "score": None}
            | (given if isinstance(given, dict) else {"score": given})
            for scenario, entry in zip(scenarios, entries, strict=False)
            for given in (entry if isinstance(entry, list) else [entry])
            if given is not None
        ]
        project.write(f"{file}.{number}.jsonl", "\n".join(map(json.dumps, rows)))
        agents[name] = {"recorded": f"{file}.{number}.jsonl", "map": read}
    agents = sections.pop("agents", {}) | agents
    project.spec(
        name=file,
        agents=agents,
        scenarios=scenarios,
        metrics={"score": metric} | sections.pop("metrics", {}),
        compare={"agents": list(agents)} | (compare or {}),
        **sections,
    )


def flat(text):
    """Without the line breaks and padding of a report."""
    return " ".join(text.split())
