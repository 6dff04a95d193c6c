"""The one way to a model: reuse first, then the budget, and every reply into the journal."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from evalspec.cancellation import Cancellation
from evalspec.errors import OverLimit, TrialError
from evalspec.providers.caller import Position
from evalspec.providers.catalogue import cost, price_of
from evalspec.providers.chat import Reply, Request
from evalspec.providers.endpoint import OVERFLOW, Endpoint
from evalspec.providers.wire import rough_tokens
from evalspec.spec.declarations import Spec
from evalspec.store.cache import Cache
from evalspec.store.journal import Journal, WriteError
from evalspec.values import Row, digest


class Ledger:
    """What the callers of one run share."""

    def __init__(self, spec: Spec, run_id: str, journal: Journal, stored: Cache) -> None:
        self.spec = spec
        self.run_id = run_id
        self.journal = journal
        self.stored = stored
        self.cancellation = Cancellation()
        self.may_call = True
        self.sources: list[str] = []  # their hashes, on which stored tool results depend
        self.write_error: WriteError | None = None
        self.calls = self.tokens = 0
        self.cost_usd: float | None = None
        self.endpoints: dict[str, Endpoint] = {}

    def endpoint(self, model: str) -> Endpoint:
        if model not in self.endpoints:
            self.endpoints[model] = Endpoint(self.spec.models[model], self.cancellation)
        return self.endpoints[model]

    def write(self, table: str, row: Row) -> None:
        if self.write_error and table == "trials":  # its trace may have a hole, so it runs again
            return
        try:
            self.journal.append(table, row)
        except WriteError as error:  # a reply that cannot be kept must not be bought
            self.write_error = error
            self.cancellation.cancel(str(error))

    def charge(self, tokens: int | None, cost_usd: float | None) -> None:
        limits = self.spec.limits
        self.tokens += tokens or 0
        if cost_usd is not None:
            self.cost_usd = (self.cost_usd or 0) + cost_usd
        if limits.tokens and self.tokens >= limits.tokens:
            self.cancellation.cancel(f"the limit of {limits.tokens:,} tokens was reached")
        if limits.cost_usd and (self.cost_usd or 0) >= limits.cost_usd:
            self.cancellation.cancel(f"the limit of ${limits.cost_usd:g} was reached")

    async def buy(self, endpoint: Endpoint, request: Request) -> Reply:
        if not self.may_call:
            raise TrialError("this verdict is not stored; `rescore --judge` pays for it")
        reply = await endpoint.chat(request)
        self.calls += 1
        # A limit must hold even if the provider reports no usage.
        sent, back = reply.input_tokens, reply.output_tokens
        if sent is None or back is None:
            sent = int(rough_tokens(request))
            back = int(rough_tokens([reply.content, reply.tool_calls]))
        paid = reply.cost_usd
        if paid is None and self.spec.limits.cost_usd and (price := price_of(endpoint.model)):
            paid = cost(price, sent, back)
        self.charge(sent + back, paid)
        return reply

    async def close(self) -> None:
        for endpoint in self.endpoints.values():
            await endpoint.close()


@dataclass(slots=True)
class TrialCaller:
    """The Caller of one trial. It counts what the agent itself spends."""

    ledger: Ledger
    trial_id: str | None
    identity: tuple[str, str, int]  # agent, scenario and repeat
    tokens: int | None = 0
    cost_usd: float | None = 0.0
    _rows: int = 0
    _asked: int = 0
    _threads: dict[tuple[str, int], tuple[str, int, list[Any]]] = field(default_factory=dict)

    def _key(self, at: Position, what: Any) -> str:
        place = [at.purpose, at.path, at.attempt, at.turn, at.sample]
        return digest([self.ledger.spec.name, self.identity, place, what])

    async def chat(self, model: str, request: Request, at: Position, start_s: float) -> Reply:
        if at.purpose == "agent":
            self._asked += 1
            if (most := self.ledger.spec.limits.trial_calls) and self._asked > most:
                raise OverLimit(f"passed the limit of {most} model calls")
        endpoint = self.ledger.endpoint(model)
        key = self._key(at, [endpoint.identity, endpoint.model.structured_output, request])
        stored = self.ledger.stored.get(key)
        reply = _stored_reply(stored) if stored else await self.ledger.buy(endpoint, request)
        if not stored or stored["run_id"] != self.ledger.run_id:
            row = self._conversation(key, request, at, endpoint.id) | _reply_row(reply)
            reusable = None if reply.finish_reason == OVERFLOW else key  # contexts can grow
            row.update(start_s=start_s, reused=bool(stored), key=reusable)
            self.keep("call_log", row, self.next_seq())
        if at.purpose == "agent":
            self._count(_total([reply.input_tokens, reply.output_tokens]), reply.cost_usd)
        return reply

    def _conversation(self, key: str, request: Request, at: Position, model: str) -> Row:
        """Only the messages that are new to the thread are stored, so a long loop stays linear."""
        messages = request["messages"]
        thread, turn, earlier = self._threads.get((at.path, at.sample), (key, 0, []))
        if at.turn != turn + 1 or messages[: len(earlier)] != earlier:
            thread, earlier = key, []
        self._threads[at.path, at.sample] = (thread, at.turn, messages)
        return {
            "purpose": at.purpose,
            "path": at.path,
            "step": at.step,
            "attempt": at.attempt,
            "turn": at.turn,
            "sample": at.sample,
            "model": model,
            "thread": thread[:12],
            "messages": messages[len(earlier) :],
            "options": {"model": model} | {k: v for k, v in request.items() if k != "messages"},
        }

    async def admit(self) -> None:
        self.ledger.cancellation.check()

    async def recall(self, what: Any, at: Position) -> tuple[str, Row | None]:
        declared = self.ledger.spec.document["tools"][what[0]]
        key = self._key(at, [what, declared, self.ledger.sources])
        return key, self.ledger.stored.get(key)

    def record(self, table: str, row: Row) -> None:
        self.charge(table, row)
        self.keep(table, row, self.next_seq())

    def charge(self, table: str, row: Row) -> None:
        """What a live outside agent says that it spent counts against the run's limits."""
        if table == "exchanges" and row["request"] is not None:
            self.ledger.charge(row["tokens"], row["cost_usd"])

    def next_seq(self) -> int:
        self._rows += 1
        return self._rows

    def keep(self, table: str, row: Row, seq: int) -> None:
        if table == "exchanges" and row["purpose"] == "agent":
            self._count(row["tokens"], row["cost_usd"])
        named = {"trial_id": self.trial_id, "run_id": self.ledger.run_id, "seq": seq}
        self.ledger.write(table, named | row)

    def _count(self, tokens: int | None, cost_usd: float | None) -> None:
        self.tokens = _total([self.tokens, tokens])
        self.cost_usd = _total([self.cost_usd, cost_usd])


def _total(parts: Iterable[Any]) -> Any:
    """A sum with an unknown part is unknown."""
    return None if None in parts else sum(parts)


def _reply_row(reply: Reply) -> Row:
    extras = {"tool_calls": reply.tool_calls, "reasoning": reply.reasoning}
    response = {"content": reply.content, "finish_reason": reply.finish_reason}
    return {
        "response": response | {key: value for key, value in extras.items() if value},
        "input_tokens": reply.input_tokens,
        "output_tokens": reply.output_tokens,
        "cost_usd": reply.cost_usd,
        "latency_s": reply.latency_s,
    }


def _stored_reply(row: Row) -> Reply:
    measures = {key: row[key] for key in ("input_tokens", "output_tokens", "cost_usd", "latency_s")}
    response = row["response"]
    return Reply(**response | {"tool_calls": tuple(response.get("tool_calls", ()))}, **measures)
