"""Chat transcripts in OpenAI's or Anthropic's shape, however a script happened to save them."""

import re
from collections.abc import Iterator
from typing import Any

from evalspec.importers.log_file import LogFile
from evalspec.importers.sample import Entry, Sample, amount, is_number
from evalspec.importers.spans import Spans, text_of, usage_of
from evalspec.plugins import Score, importer
from evalspec.trace import OBSERVABLE, Exchange, Message, Usage
from evalspec.transcripts import is_message, read_transcript
from evalspec.values import Row, first, shorten, to_text, truth

_IDS = ("id", "scenario_id", "task_id", "sample_id", "question_id", "instance_id", "custom_id")
_REPEATS = ("repeat", "trial", "epoch")
_EXPECTED = ("expected", "ideal", "target", "reference", "ground_truth")
_REPLIES = ("response", "completion", "output")
_MAIN_SCORES = ("reward", "score", "correct", "success", "passed", "pass")
_NO_SCORE = re.compile(
    r"(.*_)?(id|idx|index|at|time|timestamp|created|tokens|cost|usd|latency|duration|ms|s|seconds"
    r"|seed|temperature|penalty|version|repeat|trial|epoch)|top_[pk]|n|stream|store|error"
    r"|parallel_tool_calls|logprobs"
)


def _is_conversation(given: Any) -> bool:
    return isinstance(given, list) and bool(given) and is_message(given[0])


def _messages_key(row: Any) -> str | None:
    if not isinstance(row, dict):
        return None
    keys = [key for key, value in row.items() if _is_conversation(value)]
    return "messages" if "messages" in keys else max(keys, key=lambda k: len(row[k]), default=None)


def _opened(row: Any) -> Any:
    """A bare conversation as a row, and a logged request's members as the row's own."""
    if isinstance(row, list):
        return {"messages": row}
    if isinstance(row, dict) and _messages_key(inner := first(row, "request", "body", "params")):
        return {k: v for k, v in (row | inner).items() if v is not inner}
    return row


def _holds_rows(given: Any) -> bool:
    return isinstance(given, list) and any(_messages_key(_opened(row)) for row in given)


def _rows(log: LogFile) -> Iterator[Any] | None:
    head = log.head
    if is_message(head) and not _messages_key(head):  # one message on each line
        return ([*lines.rows()] for lines in [log])
    if _messages_key(_opened(head)):
        return log.documents()
    if _holds_rows(head):
        return log.rows()
    if isinstance(head, dict) and (keys := [key for key in head if _holds_rows(head[key])]):
        return (row for address, row in log.walk(lists=keys[:1]) if address[1] == keys[0])
    return None


@importer("chat transcripts", recognises=lambda log: _rows(log) is not None, last=True)
def read(log: LogFile) -> Iterator[Entry]:
    for row in _rows(log) or ():
        yield _sample(_opened(row), log)


def _sample(row: Row, log: LogFile) -> Sample:
    key, error = _messages_key(row), row.get("error") if isinstance(row, dict) else None
    if key is None and not truth(error):
        raise log.error("has a row with no list of messages")
    messages = _conversation(row, row[key] if key else [])
    usage, spans, scores = _usage(row), Spans(), _scores(row)
    spans.tool_calls_of(messages)
    spans.add(Exchange(log.stem), usage=usage)
    used = {key, "system", "tools", "usage", "error", *_REPLIES, *_REPEATS, *scores}
    repeat = first(row, *_REPEATS)
    return Sample(
        agent=log.stem,
        settings={"folder": str(log.path.parent)},
        id=first(row, *_IDS),
        repeat=repeat if isinstance(repeat, int) else None,
        input=text_of(messages, "user"),
        expected=first(row, *_EXPECTED),
        fields={k: v for k, v in row.items() if k not in used and isinstance(v, str)},
        output=text_of(messages, "assistant", last=True),
        scores=scores,
        status="ok" if not truth(error) else "failed" if scores else "error",
        reason=shorten(to_text(error), 500) if truth(error) else None,
        messages=messages,
        spans=spans.all,
        observed=OBSERVABLE if key else frozenset(),
        usage=usage,
        latency_s=_seconds(row),
    )


def _conversation(row: Row, given: list[Any]) -> list[Message]:
    """With the system prompt and the reply, where those are kept beside the messages."""
    if system := row.get("system"):
        given = [{"role": "system", "content": system}, *given]
    reply = first(row, *_REPLIES)
    if reply is not None and given and given[-1].get("role") != "assistant":
        if isinstance(reply, dict) and reply.get("choices"):
            reply = reply["choices"][0]["message"]
        given = [*given, reply if is_message(reply) else {"role": "assistant", "content": reply}]
    return read_transcript(given)


def _scores(row: Row) -> dict[str, Score | float | None]:
    found = {k: v for k, v in row.items() if k not in _EXPECTED and not _NO_SCORE.fullmatch(k)}
    for holder in ("scores", "metrics"):
        found |= row[holder] if isinstance(row.get(holder), dict) else {}
    names = sorted((k for k in found if is_number(found[k])), key=lambda k: k not in _MAIN_SCORES)
    return {name: found[name] for name in names}


def _usage(row: Row) -> Usage:
    reply = first(row, *_REPLIES)
    usage = row.get("usage") or (reply.get("usage") if isinstance(reply, dict) else None)
    usage = row | usage if isinstance(usage, dict) else row
    sent = amount(first(usage, "prompt_tokens", "input_tokens"))
    read, written = (amount(usage.get(f"cache_{n}_input_tokens")) for n in ("read", "creation"))
    if "prompt_tokens" not in usage and sent is not None:  # Anthropic counts cached input apart
        sent += (read or 0) + (written or 0)
    back, total = (
        first(usage, "completion_tokens", "output_tokens"),
        first(usage, "total_tokens", "tokens"),
    )
    return usage_of(sent, back, total, first(usage, "cost_usd", "cost", "total_cost"), read)


def _seconds(row: Row) -> Any:
    milliseconds = amount(first(row, "latency_ms", "duration_ms"))
    return (
        amount(first(row, "latency_s", "duration_s"))
        if milliseconds is None
        else milliseconds / 1000
    )
