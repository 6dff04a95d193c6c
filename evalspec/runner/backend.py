"""The one way to a model: the cache first, then the budget, and every reply into the journal."""

import asyncio
from functools import partial
from typing import Any

from msgspec.structs import asdict, replace

from evalspec.cancellation import Cancellation
from evalspec.compare.scoring import utc_now
from evalspec.errors import OverLimit, TrialError
from evalspec.messages import Message
from evalspec.providers.chat import Reply
from evalspec.providers.endpoint import Endpoint
from evalspec.providers.replies import broke_off, split_reasoning
from evalspec.runner.budget import Budget
from evalspec.runner.keys import Keys, Thread, lasting
from evalspec.spec.declarations import Spec
from evalspec.store.cache import Cache
from evalspec.store.journal import Journal, WriteError
from evalspec.store.redacting import was_redacted
from evalspec.store.traces import reply_of, span_row
from evalspec.trace import Exchange, ModelCall, Position, Span, Trace, Trial, Usage
from evalspec.values import Row


class RunBackend:
    """What the backends of a run's trials share."""

    def __init__(self, spec: Spec, journal: Journal, cache: Cache) -> None:
        self.spec = spec
        self.journal = journal
        self.cache = cache
        self.keys = Keys(spec)
        self.cancellation = Cancellation()
        self.budget = Budget(spec.limits, self.cancellation)
        self.may_call = True
        self.sources: list[str] = []  # their hashes, on which stored tool results depend
        self.write_error: WriteError | None = None
        self.endpoints: dict[str, Endpoint] = {}
        self.addresses: dict[str, list[str]] = {}
        self.taken: dict[str, str] = {}  # by a stored reply's keys, the call that has reused it
        self.slots: dict[str, asyncio.Semaphore] = {}

    def endpoint(self, model: str) -> Endpoint:
        if model not in self.endpoints:
            self.endpoints[model] = Endpoint(self.spec.models[model], self.cancellation)
            self.endpoints[model].on_retry = partial(self._retried, model)
            self.addresses[model] = lasting(self.endpoints[model].identity)
        return self.endpoints[model]

    def _retried(self, model: str, fault: str) -> None:
        row = {"model": model, "fault": fault, "retried_at": utc_now()}
        self.write("retries", [{"run_id": self.journal.run_id} | row])

    def write(self, table: str, rows: list[Row]) -> None:
        try:
            self.journal.append(table, *rows)
        except WriteError as error:  # a reply that cannot be kept must not be paid for
            self.write_error = error
            self.cancellation.cancel(str(error))

    async def close(self) -> None:
        for endpoint in self.endpoints.values():
            await endpoint.close()


class TrialBackend:
    """The `Backend` of one trial. It keeps the trial's spans, and stores each as it ends."""

    def __init__(self, run: RunBackend, trial: Trial) -> None:
        self.run = run
        self.trial = trial
        self.spans: dict[int, Span] = {}  # by `seq`
        self._seq = self._asked = 0
        self._threads: dict[tuple[str, int], Thread] = {}

    async def generate(
        self, model: str, messages: list[Message], options: Row, at: Position, start_s: float
    ) -> Span:
        run, endpoint = self.run, self.run.endpoint(model)
        self._asked += at.purpose == "agent"
        if at.purpose == "agent" and self._asked > (run.spec.limits.trial_calls or self._asked):
            raise OverLimit(f"passed the limit of {run.spec.limits.trial_calls} model calls")
        thread = self._threads.get((at.path, at.sample))
        if thread is None or not thread.continues(messages, at.turn):
            thread = self._threads[at.path, at.sample] = Thread()
        new, so_far = thread.extend(messages, at.turn)
        structured = endpoint.model.structured_output
        asked = [run.addresses[model], structured, so_far, dict(sorted(options.items()))]
        keys = run.keys.of(self.trial, at, asked)
        thread.id = thread.id or keys[-1][:12]

        if not (stored := self._stored(keys)):
            request = {"messages": [message.to_wire() for message in messages], **options}
            stored = self._stored_by_format_1(at, [endpoint.identity, structured, request])
        if stored:
            reply = endpoint.priced(_stored_reply(stored))
        elif run.may_call:
            reply = await run.budget.spend(endpoint.model, request, endpoint.chat)
        else:
            raise TrialError("this verdict is not stored; `rescore --judge` pays for it")

        call = ModelCall(endpoint.id, new, reply_of(asdict(reply)), reply.finish_reason)
        call.reasoning, call.list_cost_usd = reply.reasoning, reply.list_cost_usd
        call.options, call.thread = {"model": endpoint.id} | options, thread.id
        call.step, call.attempt, call.turn, call.sample = at.step, at.attempt, at.turn, at.sample
        call.reused, call.key = bool(stored), " ".join(keys) if reply.reusable else None
        span, sizes = Span.begin(call, at, start_s), (reply.input_tokens, reply.output_tokens)
        span.usage = Usage.of_call(*sizes, reply.cost_usd, reply.cached_tokens)
        span.latency_s = reply.latency_s
        if not stored or stored["run_id"] != run.journal.run_id:  # a rescoring finds the run's own
            self.record(span)
        return span

    def _stored(self, keys: list[str]) -> Row | None:
        """One scenario may find a reply by its content, and another by its number. One gets it."""
        for stored in filter(None, map(self._whole, keys)):
            if len(keys) == 1 or self.run.taken.setdefault(stored["key"], keys[0]) == keys[0]:
                return stored
        return None

    def _stored_by_format_1(self, at: Position, what: Any) -> Row | None:
        if self.run.cache.is_empty:
            return None
        stored = self._whole(self.run.keys.format_1(self.trial, at, what))
        return None if stored and was_redacted(stored, what) else stored

    def _whole(self, key: str) -> Row | None:
        """Format 1 also kept the replies that a provider broke off."""
        stored = self.run.cache.get(key)
        return None if stored and broke_off(stored.get("response", {})) else stored

    async def cached_result(self, call: list[Any], at: Position) -> tuple[str, Row | None]:
        what = [call, self.run.spec.document["tools"][call[0]], self.run.sources]
        keys = self.run.keys.of(self.trial, at, what)
        return " ".join(keys), self._stored(keys) or self._stored_by_format_1(at, what)

    def record(self, span: Span) -> None:
        self.charge(span)
        self.store(span, self.next_seq())

    def charge(self, span: Span) -> None:
        """What a live external agent says that it spent counts against the run's limits."""
        if isinstance(span.data, Exchange) and span.data.request is not None and span.usage:
            self.run.budget.charge(span.usage.tokens, span.usage.cost_usd)

    def next_seq(self) -> int:
        self._seq += 1
        return self._seq

    def store(self, span: Span, seq: int) -> None:
        self.spans[seq] = span
        table, row = span_row(span, self.run.journal.run_id, self.trial.id or None, seq)
        self.run.write(table, [row])

    async def raise_if_cancelled(self) -> None:
        self.run.cancellation.check()

    def slot(self, agent: str, concurrency: int) -> asyncio.Semaphore:
        return self.run.slots.setdefault(agent, asyncio.Semaphore(concurrency))

    def completed(self, trace: Trace) -> Trace:
        """The trace with its spans, and with what the agent itself has spent."""
        trace.trial, trace.spans = self.trial, [self.spans[seq] for seq in sorted(self.spans)]
        own = [span.usage for span in trace.spans if span.usage and span.purpose == "agent"]
        trace.usage = Usage.total(own)
        return trace


def _stored_reply(row: Row) -> Reply:
    measures = ("input_tokens", "output_tokens", "cached_tokens", "list_cost_usd", "latency_s")
    reply = Reply(**row["response"], **{key: row[key] for key in measures})
    if reply.content and not reply.reasoning and not reply.tool_calls:
        # Format 1 left reasoning in the answer where only a closing tag marked it.
        answer, reasoning = split_reasoning(reply.content)
        return replace(reply, content=answer, reasoning=reasoning)
    return reply
