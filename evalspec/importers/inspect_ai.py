"""Inspect AI's logs, `.eval` and `.json`."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from evalspec.importers.inspect_events import Events, total_usage
from evalspec.importers.inspect_files import is_archive, samples_in
from evalspec.importers.log_file import LogFile
from evalspec.importers.sample import Caveat, Entry, Figure, Sample, amount, number_in
from evalspec.importers.spans import text_of
from evalspec.plugins import Score, importer
from evalspec.trace import OBSERVABLE
from evalspec.values import Row, count, digest, shorten

_LETTERS = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_SPREADS = ("stderr", "std", "var", "bootstrap_stderr", "bootstrap_std")
_OPERATIONAL = ("max_connections", "max_retries", "timeout", "attempt_timeout", "batch", "cache")


def _recognises(log: LogFile) -> bool:
    return is_archive(log) or (log.head_has("eval", "version") or log.head_has("eval", "plan"))


@importer("Inspect", recognises=_recognises)
def read(log: LogFile) -> Iterator[Entry]:
    header: Row = {}
    about: Row = {}
    names: dict[tuple[str, str], str] = {}
    total = 0
    for row in samples_in(log, header):
        about = about or _about(header)
        total += 1
        yield _sample(row, about, header["eval"].get("task_id"), names)
    if not total:
        yield Caveat(f"{log} has no samples. Inspect leaves them out with --no-log-samples.")
        return
    yield from _figures(header, about, names)
    if (status := header.get("status", "started")) != "success":
        yield _unfinished(log, header, status, total)


def _about(header: Row) -> Row:
    """The agent and the task. Settings that users choose come before those that follow."""
    spec, plan = header["eval"], header.get("plan") or {}
    steps = plan.get("steps") or []
    config = (spec.get("model_generate_config") or {}) | (plan.get("config") or {})
    solver = spec.get("solver") or "+".join(step["solver"].rpartition("/")[2] for step in steps)
    settings = {
        **(spec.get("task_args") or {}),
        "solver": solver,
        **(spec.get("solver_args") or {}),
        **{key: value for key, value in config.items() if key not in _OPERATIONAL},
        **(spec.get("model_args") or {}),
        **{key: (spec.get("config") or {}).get(key) for key in ("message_limit", "token_limit")},
    }
    for step in steps:
        for key, value in (step.get("params") or {}).items():
            settings[f"{step['solver'].rpartition('/')[2]}.{key}"] = value
    return {"agent": spec["model"], "task": spec["task"], "settings": settings}


def _sample(row: Row, about: Row, task_id: Any, names: dict[tuple[str, str], str]) -> Sample:
    events = Events(row)
    spans, messages = events.spans(), events.read(row.get("messages") or [])
    if not any(event.get("event") == "tool" for event in row.get("events") or ()):
        spans.tool_calls_of(messages)
    asked = given = events.resolved(row["input"])
    if isinstance(given, list):
        opening = events.read(given)
        asked, given = text_of(opening, "user", last=True), [m.to_wire() for m in opening]
    choices = {"choices": row["choices"]} if row.get("choices") else {}
    fields = (row.get("metadata") or {}) | choices
    if isinstance(given, list) or row.get("files"):  # there is more to it than its text
        fields["input_hash"] = digest([given, row.get("files")])
    output = events.output()
    sample = Sample(
        **about,
        id=row["id"],
        repeat=row.get("epoch"),
        input=asked,
        expected=row.get("target"),
        fields=fields,
        output=output,
        scores=dict(_scores(row.get("scores") or {}, output, names)),
        messages=messages,
        spans=spans.all,
        observed=OBSERVABLE,
        usage=spans.usage() if events.has_calls else total_usage(row.get("model_usage") or {}),
        latency_s=amount(events.seconds()),
        identity=[given, choices, row.get("target")],
        key=task_id and [task_id, row["id"], row.get("epoch")],  # a retry keeps the task's id
    )
    if limit := row.get("limit"):
        sample.reason = f"reached its {limit['type']} limit of {limit['limit']:g}"
    if error := row.get("error"):  # Inspect leaves it out of the mean, unless told to score it
        sample.status = "failed" if sample.scores else "error"
        sample.reason = shorten(error["message"], 500)
    return sample


def _scores(
    scores: Row, output: str | None, names: dict[tuple[str, str], str]
) -> Iterator[tuple[str, Score]]:
    """A mapping gives a metric for each key, which takes its scorer's name only if it must."""
    parts = {
        scorer: score["value"] if isinstance(score["value"], dict) else {scorer: score["value"]}
        for scorer, score in scores.items()
    }
    uses = Counter(key for values in parts.values() for key in values)
    for scorer, values in parts.items():
        for key, value in values.items():
            name = key if uses[key] == 1 or key == scorer else f"{scorer}/{key}"
            detail = {part: scores[scorer].get(part) for part in ("answer", "explanation")}
            if detail["explanation"] == output:
                del detail["explanation"]
            if (number := number_in(_LETTERS.get(str(value), value))) is None:
                detail["value"] = value
            detail = {part: held for part, held in detail.items() if held is not None}
            yield names.setdefault((scorer, key), name), Score(number, detail)


def _figures(header: Row, about: Row, names: dict[tuple[str, str], str]) -> Iterator[Figure]:
    config = header["eval"].get("config") or {}
    for score in (header.get("results") or {}).get("scores") or ():
        values = {name: metric["value"] for name, metric in score["metrics"].items()}
        chosen = sorted(values.keys() - _SPREADS, key=lambda n: (n not in ("accuracy", "mean"), n))
        name = names.get((score.get("scorer"), score["name"]))
        if not chosen or name is None:
            continue
        reducer = score.get("reducer") or (config.get("epochs_reducer") or ["mean"])[0]
        why = ""
        if chosen[0] not in ("accuracy", "mean"):
            why = f"Inspect's figure is its metric {chosen[0]}, which is not a mean."
        elif reducer not in ("mean", "avg") and (config.get("epochs") or 1) > 1:
            why = f"Inspect reduces a sample's epochs with {reducer}, and evalspec averages them."
        yield Figure(**about, metric=name, value=values[chosen[0]], why=why)


def _unfinished(log: LogFile, header: Row, status: str, total: int) -> Caveat:
    spec = header["eval"]
    dataset, epochs = spec.get("dataset") or {}, (spec.get("config") or {}).get("epochs") or 1
    planned = len(dataset.get("sample_ids") or ()) * epochs
    held = f"{total:,} of {count(planned, 'sample')}" if planned else count(total, "sample")
    return Caveat(
        f'{log} is an unfinished log: its status is "{status}", and it holds {held}. Those that '
        "finish first are seldom typical. Complete it with `inspect eval-retry`.",
        spec["task"],
    )
