"""Chat transcripts in OpenAI's or Anthropic's shape, however a script happened to save them."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from evalspec.importers.log_file import LogFile
from evalspec.importers.sample import Entry, Sample, amount, is_number, number_in
from evalspec.importers.spans import Spans, text_of, usage_of
from evalspec.plugins import Score, importer
from evalspec.trace import OBSERVABLE, Exchange, Message, Usage
from evalspec.transcripts import is_message, read_transcript
from evalspec.values import Row, digest, first, shorten, to_text, truth

_IDS = (
    "id", "scenario_id", "task_id", "sample_id", "example_id", "question_id", "instance_id",
    "custom_id",
)  # fmt: skip
_ID_OF_REPLY = ("chatcmpl-", "resp_", "msg_")  # new for each call, so it would pair nothing
_REPEATS = ("repeat", "trial", "epoch")
_EXPECTED = ("expected", "ideal", "target", "reference", "ground_truth")
_ANSWERS = ("answer", "gold", "label")  # which may be the model's or the expected one
_REPLIES = ("response", "completion", "output")
_SPENDING = re.compile(r"(.*_)?tokens|cost|cost_usd|total_cost|(latency|duration)_m?s")
_MAIN_SCORE = re.compile(
    r"(.*_)?(reward|score|correct|correctness|success|passed|pass|resolved|acc|accuracy|match|f1)"
)
_NO_SCORE = re.compile(
    r"(.*_)?(id|idx|index|at|time|timestamp|created|tokens|cost|usd|latency|duration|elapsed|ms|s"
    r"|seconds|utc|seed|temperature|penalty|version|repeat|trial|epoch)|top_[pk]|n|stream|store"
    r"|error|parallel_tool_calls|logprobs"
)


def _is_conversation(given: Any) -> bool:
    return isinstance(given, list) and bool(given) and is_message(given[0])


def _messages_key(row: Any) -> str | None:
    keys = [key for key in row if _is_conversation(row[key])] if isinstance(row, dict) else []
    return max(keys, key=lambda k: (k == "messages", k not in _REPLIES, len(row[k])), default=None)


def _opened(row: Any) -> Any:
    """A bare conversation as a row, and a logged request's members as the row's own."""
    if isinstance(row, list):
        return {"messages": row}
    if isinstance(row, dict) and _messages_key(inner := first(row, "request", "body", "params")):
        return {k: v for k, v in (row | inner).items() if v is not inner}
    return row


def _holds_rows(given: Any) -> bool:
    return isinstance(given, list) and any(_messages_key(_opened(row)) for row in given)


def _is_crash(row: Any) -> bool:
    """A trial that was logged without its messages."""
    if not isinstance(row, dict):
        return False
    is_empty = [] in row.values() and _id(row) is not None and bool(_scores(row))
    return is_empty or truth(row.get("error"))


def _find_rows(log: LogFile) -> Iterator[Any] | None:
    head = log.head
    if is_message(head) and not _messages_key(head):  # one message on each line
        return ([*lines.rows()] for lines in [log])
    if _messages_key(_opened(head)):
        return log.documents()
    if _holds_rows(head) or (_is_crash(head) and _holds_rows([*islice(log.rows(), 100)])):
        return log.rows()
    if isinstance(head, dict) and (keys := [key for key in head if _holds_rows(head[key])]):
        return (row for address, row in log.walk(lists=keys[:1]) if address[1] == keys[0])
    return None


def _rows(log: LogFile) -> Iterator[Row]:
    for row in map(_opened, _find_rows(log) or ()):
        if not (_messages_key(row) or _is_crash(row)):
            raise log.error("has a row with no list of messages")
        yield row
    log.forget_head()


@importer(
    "chat transcripts", recognises=lambda log: bool(_find_rows(log)), last=True, together=True
)
def read(logs: list[LogFile]) -> Iterator[Entry]:
    folders = _folders_as_agents(logs)
    common = os.path.commonpath([log.path.parent.resolve() for log in logs])
    for log in logs:
        with log.reading("chat transcripts"):
            folder, examples = log.path.parent.resolve(), _examples(log)
            agent = folder.name if log in folders else log.stem
            place = {"folder": os.path.relpath(folder, common)}
            has_several = _compares_models(log, examples)
            for row in _rows(log):
                sample = _sample(row, agent, examples)
                model = row.get("model") if has_several else None
                sample.settings, sample.source = {"model": model} | place, str(log)
                yield sample


def _compares_models(log: LogFile, examples: int) -> bool:
    """Whether several models answer one scenario. A router or a fallback uses one for each."""
    if len({to_text(row.get("model") or "") for row in _rows(log)} - {""}) < 2:
        return False
    models: dict[str, str] = {}
    for row in _rows(log):
        if model := to_text(row.get("model") or ""):
            about = [_id(row), text_of(_conversation(row)[examples:], "user")]
            keys = (digest([n, part]) for n, part in enumerate(about) if part is not None)
            if any(models.setdefault(key, model) != model for key in keys):
                return True
    return False


def _folders_as_agents(logs: list[LogFile]) -> set[LogFile]:
    """The files of each folder that holds one agent's conversations, a file for each."""
    by_folder: dict[Path, dict[LogFile, str]] = defaultdict(dict)
    for log in logs:
        with log.reading("chat transcripts"):
            row, *others = islice(_rows(log), 2)
            if not others:
                sample = _sample(row, "", 0)
                about = [sample.input if sample.id is None else sample.id, sample.repeat]
                by_folder[log.path.parent][log] = to_text(about)
        log.forget_head()
    distinct = (files for files in by_folder.values() if 1 < len(files) == len({*files.values()}))
    return {log for files in distinct for log in files}


def _examples(log: LogFile) -> int:
    """How many messages of few-shot examples every row opens with, before its own question."""
    conversations = filter(None, map(_conversation, _rows(log)))
    opening = next(conversations, [])
    size = len(opening)
    for other in conversations:
        pairs = enumerate(zip(opening[:size], other, strict=False))
        size = next((n for n, (ours, theirs) in pairs if ours != theirs), size)
        if not text_of(opening[:size], "assistant"):
            return 0
    return size if size < len(opening) and opening[size].role == "user" else 0


def _sample(row: Row, agent: str, examples: int) -> Sample:
    key, error = _messages_key(row), row.get("error")
    if not (key or truth(error)):
        error = "its log has no messages"
    messages, spans, scores = _conversation(row), Spans(), _scores(row)
    own = messages[examples:]
    named = {_snake_case(k): v for k, v in (_under(row, "metrics") | row).items()}
    spans.tool_calls_of(own)
    spans.add(Exchange(agent), usage=(usage := _usage(named)))
    used = {key, "model", "system", "tools", "usage", "error", "scores", "metrics", *scores}
    used |= {*_REPLIES, *_REPEATS}
    scenario, repeat = _id(row), first(row, *_REPEATS)
    return Sample(
        agent=agent,
        id=scenario,
        repeat=repeat if isinstance(repeat, int) else None,
        input=text_of(own, "user") if key or scenario is None else None,
        expected=first(row, *_EXPECTED),
        fields={k: v for k, v in row.items() if k not in used and _is_field(k, v)},
        output=text_of(own, "assistant", last=True),
        scores=scores,
        status="ok" if not truth(error) else "failed" if scores else "error",
        reason=shorten(to_text(error), 500) if truth(error) else None,
        messages=messages,
        spans=spans.all,
        observed=OBSERVABLE if key else frozenset(),
        usage=usage,
        latency_s=_seconds(named),
    )


def _id(row: Row) -> Any:
    ids = (row[key] for key in _IDS if row.get(key) is not None)
    return next((given for given in ids if not str(given).startswith(_ID_OF_REPLY)), None)


def _is_field(name: str, value: Any) -> bool:
    if isinstance(value, str):
        return not value.startswith(_ID_OF_REPLY)
    if name == "choices" and _reply({name: value}):
        return False
    return name in _ANSWERS or (isinstance(value, list | dict) and not _is_conversation(value))


def _conversation(row: Row) -> list[Message]:
    """With the system prompt, the question and the reply, where those are beside the messages."""
    key = _messages_key(row)
    messages = read_transcript(row[key] if key else [])
    asked = first(row, "prompt", "input", "question")
    if isinstance(asked, str) and not any(message.role == "user" for message in messages):
        messages.insert(0, Message.of("user", asked))
    if system := row.get("system"):
        messages[:0] = read_transcript([{"role": "system", "content": system}])
    if messages and messages[-1].role != "assistant" and key not in _REPLIES:
        messages += read_transcript(_reply(row))
    return messages


def _response(row: Row) -> Any:
    """A batch's results hold it one level down."""
    given = first(row, *_REPLIES)
    return given.get("body", given) if isinstance(given, dict) else given


def _reply(row: Row) -> list[Any]:
    """The messages of a response, whichever API gave it."""
    match _response(row) or row:
        case (
            {"choices": [{"message": dict(message)}, *_]}
            | {"candidates": [{"content": dict(message)}, *_]}
            | {"message": {"role": "assistant"} as message}
            | ({"role": "assistant"} as message)
        ):
            return [message]
        case {"output": [*items, dict(last)]} | [*items, dict(last)] if (
            is_message(last) or "call_id" in last
        ):
            return [*items, last]
    given = _response(row)
    return [] if given is None else [{"role": "assistant", "content": given}]


def _scores(row: Row) -> dict[str, Score | float | None]:
    """Those named like a grade come first, since the first gives the verdict."""
    found = {
        name: value
        for name, value in row.items()
        if name not in (*_EXPECTED, *_ANSWERS) and not _NO_SCORE.fullmatch(_snake_case(name))
    }
    measured = _under(row, "metrics").items()
    found |= _under(row, "scores")
    found |= {k: v for k, v in measured if not _SPENDING.fullmatch(_snake_case(k))}
    main = {
        name: number_in(value) if isinstance(value, str) else value
        for name, value in found.items()
        if _MAIN_SCORE.fullmatch(_snake_case(name))
    }
    others = {name: value for name, value in found.items() if name not in main}
    return {name: value for name, value in (main | others).items() if is_number(value)}


def _under(row: Row, key: str) -> Row:
    return row[key] if isinstance(row.get(key), dict) else {}


@lru_cache
def _snake_case(name: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _usage(row: Row) -> Usage:
    reply = _response(row)
    usage = row.get("usage") or (reply.get("usage") if isinstance(reply, dict) else None)
    usage = row | {_snake_case(k): v for k, v in usage.items()} if isinstance(usage, dict) else row
    sent = amount(first(usage, "prompt_tokens", "input_tokens"))
    read, written = (amount(usage.get(f"cache_{n}_input_tokens")) for n in ("read", "creation"))
    if "prompt_tokens" not in usage and sent is not None:  # Anthropic counts cached input apart
        sent += (read or 0) + (written or 0)
    back = first(usage, "completion_tokens", "output_tokens")
    total = first(usage, "total_tokens", "tokens")
    return usage_of(sent, back, total, first(usage, "cost_usd", "cost", "total_cost"), read)


def _seconds(row: Row) -> Any:
    if (milliseconds := amount(first(row, "latency_ms", "duration_ms"))) is not None:
        return milliseconds / 1000
    return amount(first(row, "latency_s", "duration_s"))
