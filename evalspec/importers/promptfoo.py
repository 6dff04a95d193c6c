"""promptfoo's results, as `promptfoo eval -o` writes them in JSON or JSON lines."""

import re
from collections.abc import Iterator
from typing import Any

from evalspec.importers.log_file import LogFile
from evalspec.importers.sample import Entry, Figure, Sample, amount, is_number
from evalspec.importers.spans import Spans, text_of, usage_of
from evalspec.plugins import Score, importer
from evalspec.stats.groups import grouped
from evalspec.trace import OBSERVABLE, Message, ModelCall, Usage
from evalspec.transcripts import is_message, read_transcript
from evalspec.values import Row, count, first, json_or_text, shorten, to_text

VERSIONS = (2, 3)
_ERROR = 2  # as `failureReason`; 1 is a failed assertion
_HOLDING_ANSWERS = ("contains", "icontains", "contains-any", "icontains-any", "factuality")
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")


def _is_lines(log: LogFile) -> bool:
    return log.head_has("promptIdx", "provider")


def _recognises(log: LogFile) -> bool:
    results = log.head.get("results") if isinstance(log.head, dict) else None
    nested = isinstance(results, dict) and {"version", "timestamp"} <= results.keys()
    bare = log.head_has("version", "timestamp", "results")
    return nested or bare or log.head_has("evalId") or _is_lines(log)


@importer("promptfoo", recognises=_recognises)
def read(log: LogFile) -> Iterator[Entry]:
    header = {} if _is_lines(log) else _header(log)
    columns = _Columns(header)
    for row in log.rows() if _is_lines(log) else _rows(log):
        yield _sample(row, columns.about(row))
    for index, prompt in enumerate(header.get("prompts") or ()):
        if index in columns.seen and prompt.get("metrics"):
            yield from _figures(prompt["metrics"], columns.seen[index])


def _members(log: LogFile) -> Iterator[tuple[Any, Any]]:
    walked = log.walk(lists=["results", "body", "tests"], through=["results", "table", "config"])
    return ((address[1:], value) for address, value in walked)


def _header(log: LogFile) -> Row:
    header = {}
    for address, value in _members(log):
        if address[-1] in ("version", "prompts") and address[0] != "config":
            header[address[-1]] = value
        elif address == ("config", "providers"):
            header["providers"] = value
    if header.get("version") not in VERSIONS:
        raise log.error(
            f"holds promptfoo results of version {header.get('version')}, and evalspec reads "
            f"versions {VERSIONS[0]} and {VERSIONS[1]}"
        )
    return header


def _rows(log: LogFile) -> Iterator[Row]:
    return (
        value
        for address, value in _members(log)
        if address[-2:-1] == ("results",) and isinstance(address[-1], int)
    )


class _Columns:
    """Each provider with each prompt is a column of promptfoo's table, and an agent here."""

    def __init__(self, header: Row) -> None:
        providers = header["providers"] if isinstance(header.get("providers"), list) else []
        self._providers = [provider for provider in providers if isinstance(provider, dict)]
        prompts = dict(enumerate(header.get("prompts") or ()))
        self._templates = {index: prompt.get("raw") for index, prompt in prompts.items()}
        self._twins = grouped(((p.get("provider"), p.get("label")), n) for n, p in prompts.items())
        self.seen: dict[Any, Row] = {}

    def about(self, row: Row) -> Row:
        name = row["provider"].get("label") or row["provider"]["id"]
        label = first(row["prompt"], "label", "display")
        shown = re.sub(r"^([\w./-]+\.\w+): .*", r"\1", label or "", flags=re.DOTALL)  # a file
        index: Any = row.get("promptIdx", (name, label))
        if index not in self.seen:
            twins = self._twins.setdefault((name, label), [])
            twins += [] if index in twins else [index]
            number = twins.index(index)
            alike = [p for p in self._providers if (p.get("label") or p.get("id")) == name]
            config = (alike[number].get("config") if number < len(alike) else None) or {}
            config = {key: value for key, value in config.items() if not key.startswith("api")}
            template = self._templates.get(index)
            settings = {"prompt": shown, **config, "template": template, "copy": number + 1}
            self.seen[index] = {"agent": name, "settings": settings}
        return self.seen[index]


def _sample(row: Row, about: Row) -> Sample:
    test, response = row.get("testCase") or {}, row.get("response") or {}
    given = test.get("vars") or row.get("vars") or {}
    variables = {k: v for k, v in given.items() if not k.startswith("_") and k != "sessionId"}
    checks = [*_assertions(test.get("assert") or [])]
    expected = _expected(checks, variables)
    asked = [to_text(value) for value in variables.values()]
    sent = _prompt(row["prompt"].get("raw"))
    sample = Sample(
        **about,
        id=test.get("description") or ", ".join(v for v in asked if v != expected) or None,
        input=text_of(sent, "user", last=True),
        expected=expected,
        fields=(test.get("metadata") or {}) | variables,
        output=response.get("output"),
        messages=sent,
        observed=frozenset(["messages"]),
        latency_s=None if response.get("cached") else _seconds(row.get("latencyMs")),
        identity=[variables, [[check.get("type"), check.get("value")] for check in checks]],
        key=row.get("id"),
    )
    is_error = (
        row["failureReason"] == _ERROR if "failureReason" in row else not row.get("gradingResult")
    )
    if is_error and row.get("error"):
        sample.status, sample.reason = "error", shorten(str(row["error"]), 500)
    else:
        sample.scores = _scores(row)
    if "output" in response:
        _add_calls(sample, row, sent)
    return sample


def _add_calls(sample: Sample, row: Row, sent: list[Message]) -> None:
    spans, response = Spans(), row["response"]
    reply = _reply(response["output"])
    reason, reused = response.get("finishReason") or "unknown", bool(response.get("cached"))
    call = ModelCall(row["provider"]["id"], sent, reply, reason, reused=reused)
    usage = _usage(response.get("tokenUsage"), response.get("cost"))
    spans.model_call(call, usage, start_s=0.0, latency_s=sample.latency_s)
    spans.tool_calls_of([reply])
    for result in (row.get("gradingResult") or {}).get("componentResults") or ():
        _add_judge_call(spans, result)
    sample.messages, sample.spans, sample.usage = [*sent, reply], spans.all, usage
    if reply.tool_calls or "finishReason" in response:  # or else it may be an agent with tools
        sample.observed = OBSERVABLE


def _add_judge_call(spans: Spans, result: Row) -> None:
    """For an assertion that spent tokens, but not for a set, which only sums its members'."""
    spent, check = _usage(result.get("tokensUsed")), result.get("assertion") or {}
    if not spent.tokens or result.get("componentResults"):
        return
    judge = check.get("provider") or "unknown"
    model = str(judge.get("id", "unknown") if isinstance(judge, dict) else judge)
    asked = _prompt((result.get("metadata") or {}).get("renderedGradingPrompt"))
    verdict = to_text({key: result.get(key) for key in ("pass", "score", "reason")})
    call = ModelCall(model, asked, Message.of("assistant", verdict), "unknown")
    spans.model_call(call, spent, purpose="judge", path=check.get("metric") or "pass")


def _scores(row: Row) -> dict[str, Score | float | None]:
    grading = row.get("gradingResult") or {}
    reasons = {
        (result.get("assertion") or {}).get("metric"): {"explanation": result.get("reason")}
        for result in grading.get("componentResults") or ()
    }
    named = {n: Score(v, reasons.get(n)) for n, v in (row.get("namedScores") or {}).items()}
    passed = Score(
        bool(row["success"]), grading.get("reason") and {"explanation": grading["reason"]}
    )
    own: dict[str, Score | float | None] = {"pass": passed, "score": row.get("score")}
    return own | {f"named {name}" if name in own else name: score for name, score in named.items()}


def _assertions(checks: list[Row]) -> Iterator[Row]:
    for check in checks:
        yield from _assertions(check["assert"]) if check.get("type") == "assert-set" else [check]


def _expected(checks: list[Row], variables: Row) -> Any:
    """What the output must equal, or what it must contain if the test asks nothing more."""
    kinds = ("equals", *(_HOLDING_ANSWERS if len(checks) == 1 else ()))
    values = [check.get("value") for check in checks if check.get("type") in kinds]
    value = values[0] if len(values) == 1 else None
    if isinstance(value, str):
        value = _VARIABLE.sub(lambda found: to_text(variables.get(found[1], found[0])), value)
        return None if "{{" in value or value.startswith("file://") else value
    return value


def _prompt(raw: Any) -> list[Message]:
    given = json_or_text(raw) if isinstance(raw, str) and raw.lstrip().startswith("[") else raw
    if isinstance(given, list) and given and all(map(is_message, given)):
        return read_transcript(given)
    return [] if raw is None else [Message.of("user", to_text(raw))]


def _reply(output: Any) -> Message:
    """In place of text, the output may be the tool calls or the whole message."""
    items = output if isinstance(output, list) else [output]
    if isinstance(output, dict) and output.get("tool_calls"):
        return read_transcript([output | {"role": "assistant"}])[0]
    if items and all(
        isinstance(i, dict) and i.get("type") in ("function", "tool_use") for i in items
    ):
        return read_transcript([{"role": "assistant", "tool_calls": items}])[0]
    return Message.of("assistant", None if output is None else to_text(output))


def _usage(tokens: Row | None, cost: Any = None) -> Usage:
    tokens = tokens or {}
    cached = (tokens.get("completionDetails") or {}).get("cacheReadInputTokens")
    return usage_of(
        tokens.get("prompt"), tokens.get("completion"), tokens.get("total"), cost, cached
    )


def _seconds(milliseconds: Any) -> float | None:
    return None if amount(milliseconds) is None else float(milliseconds) / 1000


def _figures(metrics: Row, about: Row) -> Iterator[Figure]:
    passes, fails, errors = (metrics.get(f"test{n}Count") or 0 for n in ("Pass", "Fail", "Error"))
    if not (total := passes + fails + errors):
        return
    why = f"promptfoo counts {count(errors, 'error')} as 0, and evalspec leaves errors out."
    for name, summed in (("pass", passes), ("score", metrics.get("score"))):
        if is_number(summed):
            yield Figure(**about, metric=name, value=summed / total, why=why if errors else "")
    weights = first(metrics, "namedScoreWeights", "namedScoresCount") or {}
    for name, summed in (metrics.get("namedScores") or {}).items():
        if weights.get(name) and is_number(summed) and name not in ("pass", "score"):
            why = "promptfoo weighs each assertion, and evalspec weighs each test equally."
            yield Figure(**about, metric=name, value=summed / weights[name], why=why)
