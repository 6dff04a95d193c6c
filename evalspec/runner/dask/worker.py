"""A Dask worker's side of a run. It runs agents and tools, and asks the client for the rest."""

import asyncio
import pickle
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from distributed import Reschedule, Scheduler, SchedulerPlugin, Worker, WorkerPlugin, get_worker
from distributed.core import Status
from msgspec import Struct

from evalspec.agents.base import resources_of
from evalspec.context import run_trial
from evalspec.errors import EvalspecError
from evalspec.messages import Message
from evalspec.redaction import adopt_secrets, keep_environment_secrets, secrets_in
from evalspec.spec.declarations import Spec
from evalspec.tools.folders import Folders
from evalspec.trace import Position, Span, Trace, Trial
from evalspec.values import Row, clean


class Event(Struct, frozen=True):
    """From a worker to the client. Dask starts a trial again, as a new try, if its worker dies."""

    worker: str
    trial_id: str
    try_id: str
    method: str
    arguments: tuple[Any, ...]
    ticket: str | None = None  # under which an answer is awaited


class RunPlugin(WorkerPlugin):
    """One run's state on one worker. As a plugin, it also reaches workers that join later."""

    def __init__(self, name: str, spec: Spec) -> None:
        self.name = name
        self.spec = spec

    def setup(self, worker: Worker) -> None:
        keep_environment_secrets()
        self.worker = worker
        self.resources = resources_of(self.spec, Folders(self.spec))
        self.opened = asyncio.create_task(self.resources.toolbox.open())
        self.fetching = asyncio.Lock()
        self.waiting: dict[str, asyncio.Future[Any]] = {}
        self.running: set[asyncio.Task[Any]] = set()
        self.closing = False

    async def teardown(self, worker: Worker) -> None:
        self.closing = True
        tasks = [self.opened, *self.running]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self.resources.aclose()

    async def run(self, trial: Trial, backend: "_RemoteBackend") -> Trace:
        try:
            await asyncio.shield(self.opened)
            if self.spec.sources:
                async with self.fetching:
                    await asyncio.to_thread(self.resources.folders.of, trial.scenario)
            return await run_trial(trial, self.resources, backend)
        except EvalspecError as error:
            return Trace(trial, "error", clean(f"on worker {self.worker.address}: {error}"))


class Cleanup(SchedulerPlugin):
    """Clears a run from the cluster once its client has gone, even by being killed."""

    def __init__(self, name: str, client: str) -> None:
        self.name = name
        self.client = client

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        if client == self.client:
            scheduler.loop.add_callback(self._clear, scheduler)

    async def _clear(self, scheduler: Scheduler) -> None:
        scheduler.remove_plugin(self.name)
        if self.name in scheduler.worker_plugins:
            await scheduler.unregister_worker_plugin(None, self.name)
        scheduler._broker.truncate(self.name)  # or it keeps the last requests for good


class _RemoteBackend:
    """The Backend of one try at a trial."""

    def __init__(self, plugin: RunPlugin, trial_id: str) -> None:
        self.plugin = plugin
        self.trial_id = trial_id
        self.try_id = uuid.uuid4().hex

    def tell(self, method: str, *arguments: Any, ticket: str | None = None) -> None:
        worker = self.plugin.worker
        event = Event(worker.address, self.trial_id, self.try_id, method, arguments, ticket)
        worker.log_event(self.plugin.name, _packed(event))

    async def ask(self, method: str, *arguments: Any) -> Any:
        ticket = uuid.uuid4().hex
        answer = self.plugin.waiting[ticket] = asyncio.get_running_loop().create_future()
        self.tell(method, *arguments, ticket=ticket)
        try:
            result = await answer
        finally:
            del self.plugin.waiting[ticket]
        if isinstance(result, Exception):
            raise result
        return result

    async def generate(
        self, model: str, messages: list[Message], options: Row, at: Position, start_s: float
    ) -> Span:
        span: Span = await self.ask("generate", model, messages, options, at, start_s)
        return span

    async def raise_if_cancelled(self) -> None:
        await self.ask("raise_if_cancelled")

    async def cached_result(self, call: list[Any], at: Position) -> tuple[str, Row | None]:
        key, stored = await self.ask("cached_result", call, at)
        return key, stored

    def record(self, span: Span) -> None:
        if not self.plugin.closing:  # the trial is not cut short, but starts again elsewhere
            self.tell("record", span)

    @asynccontextmanager
    async def slot(self, agent: str, concurrency: int) -> AsyncIterator[None]:
        lease = uuid.uuid4().hex
        try:
            await self.ask("acquire", lease, agent, concurrency)
            yield
        finally:
            self.tell("release", lease)


def _packed(value: Any) -> bytes:
    """With those of this machine's secrets that it holds, for the client to hide in the store."""
    data = pickle.dumps(value)
    return pickle.dumps((data, secrets_in(data)))


def unpacked(packed: bytes) -> Any:
    data, secrets = pickle.loads(packed)
    adopt_secrets(secrets)
    return pickle.loads(data)


def _plugin(worker: Worker, name: str) -> RunPlugin:
    plugin = worker.plugins[name]
    assert isinstance(plugin, RunPlugin)
    return plugin


async def run_on_worker(name: str, pickled: bytes) -> bytes:
    """Pickled both ways, so that Dask takes no scenario text for a key or a task."""
    worker, trial = get_worker(), pickle.loads(pickled)
    if name not in worker.plugins and worker.status == Status.running:
        return _packed((None, Trace(trial, "error", "the run was taken off the cluster")))
    if name not in worker.plugins or _plugin(worker, name).closing:
        raise Reschedule
    plugin = _plugin(worker, name)
    backend = _RemoteBackend(plugin, trial.id)
    task = asyncio.create_task(plugin.run(trial, backend))
    plugin.running.add(task)
    task.add_done_callback(plugin.running.discard)
    await asyncio.wait([task])
    if task.cancelled():  # the worker is closing
        raise Reschedule
    return _packed((backend.try_id, task.result()))


async def check(name: str, dask_worker: Worker) -> tuple[str | None, str]:
    """Why this worker cannot start the run's tools, or else their hash."""
    try:
        await asyncio.shield(_plugin(dask_worker, name).opened)
    except EvalspecError as error:
        return str(clean(str(error))), ""
    return None, _plugin(dask_worker, name).resources.toolbox.fingerprint()


def deliver(name: str, ticket: str, answer: bytes, dask_worker: Worker) -> None:
    waiting = _plugin(dask_worker, name).waiting.get(ticket)
    if waiting and not waiting.done():
        waiting.set_result(pickle.loads(answer))
