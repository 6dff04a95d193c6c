"""A Dask worker's side of a run. It runs agents and tools, and asks the client for the rest."""

import asyncio
import pickle
import uuid
from collections.abc import Mapping
from typing import Any

from distributed import Worker, WorkerPlugin, get_worker

from evalspec.agents.recorded import Outcomes
from evalspec.agents.replies import Outcome
from evalspec.agents.runtime import Runtime
from evalspec.errors import EvalspecError
from evalspec.models.caller import Position
from evalspec.models.chat import Reply, Request
from evalspec.plan import Trial
from evalspec.spec.declarations import Spec
from evalspec.tools.folders import Folders
from evalspec.values import keep_environment_secret

Records = list[tuple[str, dict[str, Any]]]


class Station(WorkerPlugin):
    """One run's state on one worker. As a plugin, it also reaches workers that join later."""

    def __init__(self, name: str, spec: Spec, recorded: Mapping[str, Outcomes]) -> None:
        self.name, self.spec, self.recorded = name, spec, recorded

    def setup(self, worker: Worker) -> None:
        keep_environment_secret()
        self.worker = worker
        self.runtime = Runtime(self.spec, self.recorded, Folders(self.spec))
        self.opened: asyncio.Task[None] | None = None
        self.waiting: dict[str, asyncio.Future[Any]] = {}
        self.running: set[asyncio.Task[Any]] = set()

    async def teardown(self, worker: Worker) -> None:
        for task in self.running:
            task.cancel()
        await asyncio.gather(*self.running, return_exceptions=True)
        await self.runtime.close()

    async def run(self, trial: Trial) -> tuple[Outcome, Records]:
        self.opened = self.opened or asyncio.create_task(self.runtime.toolbox.open())
        caller = _Remote(self, trial.id)
        try:
            await asyncio.shield(self.opened)
            await asyncio.to_thread(self.runtime.folders.of, trial.scenario)
            self.running.add(task := asyncio.create_task(self.runtime.run(trial, caller)))
            task.add_done_callback(self.running.discard)
            return await task, caller.records
        except EvalspecError as error:
            return Outcome("error", f"on worker {self.worker.address}: {error}"), caller.records

    async def ask(self, trial_id: str, method: str, *arguments: Any) -> Any:
        ticket = uuid.uuid4().hex
        answer = self.waiting[ticket] = asyncio.get_running_loop().create_future()
        question = pickle.dumps((self.worker.address, ticket, trial_id, method, arguments))
        self.worker.log_event(self.name, question)
        try:
            result = await answer
        finally:
            del self.waiting[ticket]
        if isinstance(result, Exception):
            raise result
        return result


class _Remote:
    """Rows go back with the trial's outcome, so one that is run twice is not recorded twice."""

    def __init__(self, station: Station, trial_id: str) -> None:
        self.station, self.trial_id = station, trial_id
        self.records: Records = []

    async def chat(self, model: str, request: Request, at: Position, start_s: float) -> Reply:
        reply: Reply = await self.station.ask(self.trial_id, "chat", model, request, at, start_s)
        return reply

    async def admit(self) -> None:
        await self.station.ask(self.trial_id, "admit")

    async def recall(self, what: Any, at: Position) -> tuple[str, dict[str, Any] | None]:
        key, stored = await self.station.ask(self.trial_id, "recall", what, at)
        return key, stored

    def record(self, table: str, row: dict[str, Any]) -> None:
        self.records.append((table, row))


async def run_trial(station: str, trial: bytes) -> bytes:
    plugin = get_worker().plugins[station]
    assert isinstance(plugin, Station)
    return pickle.dumps(await plugin.run(pickle.loads(trial)))


def deliver(station: str, ticket: str, answer: bytes, dask_worker: Worker) -> None:
    plugin = dask_worker.plugins.get(station)
    if isinstance(plugin, Station) and (waiting := plugin.waiting.get(ticket)):
        waiting.set_result(pickle.loads(answer))
