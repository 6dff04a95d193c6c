"""A Dask worker's side of a run. It runs agents and tools, and asks the client for the rest."""

import asyncio
import pickle
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from distributed import Reschedule, Scheduler, SchedulerPlugin, Worker, WorkerPlugin, get_worker
from distributed.core import Status

from evalspec.agents.frame import Frame
from evalspec.agents.outside import Outside
from evalspec.agents.recorded import Outcomes
from evalspec.agents.replies import Outcome
from evalspec.agents.runtime import Runtime
from evalspec.errors import EvalspecError
from evalspec.plan import Trial
from evalspec.providers.caller import Position
from evalspec.providers.chat import Reply, Request
from evalspec.spec.declarations import LiveAgent, Spec
from evalspec.spec.templates import Scope
from evalspec.tools.folders import Folders
from evalspec.values import clean, keep_environment_secret


@dataclass(frozen=True)
class Message:
    """From a worker to the client. Dask starts a trial again, as a new `go`, if its worker dies."""

    worker: str
    trial_id: str
    go: str
    method: str
    arguments: tuple[Any, ...]
    ticket: str | None = None  # under which an answer is awaited


class Station(WorkerPlugin):
    """One run's state on one worker. As a plugin, it also reaches workers that join later."""

    def __init__(self, name: str, spec: Spec, recorded: Mapping[str, Outcomes]) -> None:
        self.name = name
        self.spec = spec
        self.recorded = recorded

    def setup(self, worker: Worker) -> None:
        keep_environment_secret()
        self.worker = worker
        self.runtime = Runtime(self.spec, self.recorded, Folders(self.spec))
        self.runtime.outside = _SharedOutside()
        self.opened = asyncio.create_task(self.runtime.toolbox.open())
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
        await self.runtime.close()

    async def run(self, trial: Trial, caller: "_Remote") -> Outcome:
        try:
            await asyncio.shield(self.opened)
            if self.spec.sources:
                async with self.fetching:
                    await asyncio.to_thread(self.runtime.folders.of, trial.scenario)
            return await self.runtime.run(trial, caller)
        except EvalspecError as error:
            return Outcome("error", clean(f"on worker {self.worker.address}: {error}"))


class Janitor(SchedulerPlugin):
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


class _Remote:
    """The Caller of one go at a trial."""

    def __init__(self, station: Station, trial_id: str) -> None:
        self.station = station
        self.trial_id = trial_id
        self.go = uuid.uuid4().hex

    def tell(self, method: str, *arguments: Any, ticket: str | None = None) -> None:
        worker = self.station.worker
        message = Message(worker.address, self.trial_id, self.go, method, arguments, ticket)
        worker.log_event(self.station.name, pickle.dumps(message))

    async def ask(self, method: str, *arguments: Any) -> Any:
        ticket = uuid.uuid4().hex
        answer = self.station.waiting[ticket] = asyncio.get_running_loop().create_future()
        self.tell(method, *arguments, ticket=ticket)
        try:
            result = await answer
        finally:
            del self.station.waiting[ticket]
        if isinstance(result, Exception):
            raise result
        return result

    async def chat(self, model: str, request: Request, at: Position, start_s: float) -> Reply:
        reply: Reply = await self.ask("chat", model, request, at, start_s)
        return reply

    async def admit(self) -> None:
        await self.ask("admit")

    async def recall(self, what: Any, at: Position) -> tuple[str, dict[str, Any] | None]:
        key, stored = await self.ask("recall", what, at)
        return key, stored

    def record(self, table: str, row: dict[str, Any]) -> None:
        if not self.station.closing:  # the trial is not cut short, but starts again elsewhere
            self.tell("record", table, row)


class _SharedOutside(Outside):
    """An agent's `concurrency` is for the whole run, so its slots are the client's to give."""

    async def ask(self, frame: Frame, agent: LiveAgent, scope: Scope) -> Outcome:
        caller, lease = frame.caller, uuid.uuid4().hex
        assert isinstance(caller, _Remote)
        try:
            await caller.ask("acquire", lease, agent.name, agent.concurrency)
            return await super().ask(frame, agent, scope)
        finally:
            caller.tell("release", lease)


def _station(worker: Worker, name: str) -> Station:
    station = worker.plugins[name]
    assert isinstance(station, Station)
    return station


async def run_trial(name: str, pickled: bytes) -> bytes:
    """Pickled both ways, so that Dask takes no scenario text for a key or a task."""
    worker = get_worker()
    if name not in worker.plugins and worker.status == Status.running:
        return pickle.dumps((None, Outcome("error", "the run was taken off the cluster")))
    if name not in worker.plugins or _station(worker, name).closing:
        raise Reschedule
    station, trial = _station(worker, name), pickle.loads(pickled)
    caller = _Remote(station, trial.id)
    task = asyncio.create_task(station.run(trial, caller))
    station.running.add(task)
    task.add_done_callback(station.running.discard)
    await asyncio.wait([task])
    if task.cancelled():  # the worker is closing
        raise Reschedule
    return pickle.dumps((caller.go, task.result()))


async def check(name: str, dask_worker: Worker) -> str | None:
    """Why this worker cannot start the run's tools, if it cannot."""
    try:
        await asyncio.shield(_station(dask_worker, name).opened)
    except EvalspecError as error:
        return str(clean(str(error)))
    return None


def deliver(name: str, ticket: str, answer: bytes, dask_worker: Worker) -> None:
    waiting = _station(dask_worker, name).waiting.get(ticket)
    if waiting and not waiting.done():
        waiting.set_result(pickle.loads(answer))
