"""The client's side of a run on Dask.

Workers send every model call here. So the journal, reuse, budgets, rate limits and API keys stay
in one place, and a trial that Dask runs again after a worker dies gets its earlier replies back.
"""

import asyncio
import logging
import pickle
import time
import uuid
from collections.abc import AsyncIterator
from concurrent.futures import CancelledError
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import dask.config
from dask.utils import parse_timedelta
from distributed import Client
from distributed.utils import silence_logging_cmgr
from msgspec.structs import replace

from evalspec.errors import EvalspecError, TrialError, TrialFailed, describe
from evalspec.runner.backend import TrialBackend
from evalspec.runner.dask.remote import RemoteTrial
from evalspec.runner.dask.worker import (
    Cleanup,
    Event,
    RunPlugin,
    check,
    deliver,
    run_on_worker,
    unpacked,
)
from evalspec.runner.scheduling import trials_at_once
from evalspec.spec.declarations import Spec
from evalspec.spec.scenarios import Scenarios
from evalspec.trace import Trace, Trial
from evalspec.values import clean

_WATCH_SECONDS = 0.5
_DISCONNECTED = "the connection to the Dask scheduler was lost"


def _patience() -> float:
    """Seconds to wait for the scheduler, or for a worker."""
    return float(parse_timedelta(dask.config.get("distributed.comm.timeouts.connect")))


class Cluster:
    def __init__(self, client: Any, name: str, at_once: int, tools_hash: str) -> None:
        self.client, self.name = client, name
        self.at_once, self.tools_hash = at_once, tools_hash
        self.trials: dict[str, RemoteTrial] = {}
        self.answering: dict[asyncio.Task[None], Event] = {}
        self.slots: dict[str, asyncio.Semaphore] = {}
        self.leases: dict[str, Event] = {}
        self.lost: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.watching = asyncio.create_task(self._watch())
        client.subscribe_topic(name, self._receive)

    async def run(self, trial: Trial, backend: TrialBackend) -> Trace:
        remote = self.trials[trial.id] = RemoteTrial(backend)
        submitted = asyncio.create_task(self._submit(trial))
        try_id = None
        try:
            either: list[asyncio.Future[Any]] = [submitted, self.lost]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if self.lost.done():
                backend.run.cancellation.cancel(self.lost.result())
            if submitted.done():
                try_id, trace = submitted.result()
            else:
                trace = Trace(trial, "error", self.lost.result())
            del self.trials[trial.id]
            await asyncio.gather(*remote.calls.values(), return_exceptions=True)  # they are paid
        finally:
            self.trials.pop(trial.id, None)
            for task in (submitted, *remote.calls.values()):
                task.cancel()
            remote.finish(try_id)
        return trace

    async def _submit(self, trial: Trial) -> tuple[str | None, Trace]:
        key = f"evalspec-{trial.id}"
        try:
            done = await self.client.submit(run_on_worker, self.name, pickle.dumps(trial), key=key)
        except Exception as error:
            if isinstance(error, CancelledError) or self.client.status != "running":
                self._lose(_DISCONNECTED)  # even if it connects again, the run has been cleared
            return None, Trace(trial, "error", clean(f"the cluster lost it: {describe(error)}"))
        try_id, trace = unpacked(done)
        return try_id, trace

    def _lose(self, reason: str) -> None:
        if not self.lost.done():
            self.lost.set_result(reason)

    async def _watch(self) -> None:
        """Dask waits for ever for a worker, and for a scheduler that has gone silent."""
        staffed_at = time.monotonic()
        while time.monotonic() - staffed_at < _patience():
            await asyncio.sleep(_WATCH_SECONDS)
            known = [*self.answering.values(), *self.leases.values()]
            try:
                workers = await asyncio.wait_for(self.client.nthreads(), _patience())
            except Exception:
                self._lose(_DISCONNECTED)
                return
            self._drop({event.worker for event in known} - set(workers))
            staffed_at = time.monotonic() if workers else staffed_at
        self._lose(f"the Dask cluster had no worker for {_patience():g} s")

    def _drop(self, workers: set[str]) -> None:
        """Give up the questions and slots of workers that have gone, and of ended trials."""
        for task, event in self.answering.items():
            if event.worker in workers:
                task.cancel()
        for lease, event in list(self.leases.items()):
            if event.worker in workers or event.trial_id not in self.trials:
                self._release(lease)

    def _release(self, lease: str) -> None:
        if event := self.leases.pop(lease, None):
            self.slots[event.arguments[1]].release()

    def _receive(self, logged: tuple[float, bytes]) -> None:
        event: Event = unpacked(logged[1])
        if event.ticket:
            task = asyncio.create_task(self._answer(event))
            self.answering[task] = event
            task.add_done_callback(self.answering.pop)
        elif event.method == "release":
            self._release(*event.arguments)
        elif remote := self.trials.get(event.trial_id):
            remote.record(event.try_id, *event.arguments)

    async def _answer(self, event: Event) -> None:
        try:
            answer = await self._serve(event)
        except (TrialError, TrialFailed) as error:
            answer = error
        except Exception as error:
            answer = TrialError(clean(describe(error)))
        arguments = (self.name, event.ticket, pickle.dumps(answer))
        while True:  # the worker waits for this; if it has gone, the watch cancels this task
            with suppress(Exception):
                await self.client.run(deliver, *arguments, workers=[event.worker])
                return
            await asyncio.sleep(_WATCH_SECONDS)

    async def _serve(self, event: Event) -> Any:
        if (remote := self.trials.get(event.trial_id)) is None:
            raise TrialError("this trial has already ended")
        if event.method != "acquire":
            return await getattr(remote, event.method)(*event.arguments)
        lease, agent, concurrency = event.arguments
        await self.slots.setdefault(agent, asyncio.Semaphore(concurrency)).acquire()
        self.leases[lease] = event
        return None

    async def close(self) -> None:
        for task in (self.watching, *self.answering):
            task.cancel()
        if not self.lost.done():  # so that commands have ended when the run has
            with suppress(Exception):
                removed = self.client.unregister_worker_plugin(self.name)
                await asyncio.wait_for(removed, _patience())


async def _set_up(client: Any, name: str, spec: Spec) -> str:
    """Gives the hash of the tools, as the workers find them."""
    models = {key: replace(m, api_key=None, api_base=None) for key, m in spec.models.items()}
    sent = replace(spec, models=models, scenarios=Scenarios(), metrics={}, document={})
    await client
    await client.wait_for_workers(1, timeout=_patience())
    await client.register_plugin(Cleanup(name, client.id))
    await client.register_plugin(RunPlugin(name, sent))
    checked = await client.run(check, name)
    for worker, (problem, _) in checked.items():
        if problem:
            raise EvalspecError(f"on worker {worker}: {problem}")
    return str(min(tools_hash for _, tools_hash in checked.values()))


async def _disconnect(client: Any) -> None:
    with suppress(Exception):
        await asyncio.wait_for(client.close(), _patience())


@asynccontextmanager
async def connect(address: str, spec: Spec) -> AsyncIterator[Cluster]:
    name = f"evalspec-{uuid.uuid4().hex}"
    async with AsyncExitStack() as stack:
        # Dask logs tracebacks for a lost connection, which the run reports in its own words.
        stack.enter_context(silence_logging_cmgr(logging.CRITICAL))
        try:
            client: Any = Client(address, asynchronous=True, set_as_default=False)  # type: ignore[no-untyped-call]
            stack.push_async_callback(_disconnect, client)
            tools_hash = await _set_up(client, name, spec)
            threads = sum((await client.nthreads()).values())
        except Exception as error:
            why = error if isinstance(error, EvalspecError) else describe(error)
            raise EvalspecError(f"cannot use the Dask cluster at {address}: {why}") from None
        cluster = Cluster(client, name, max(trials_at_once(spec), 2 * threads), tools_hash)
        stack.push_async_callback(cluster.close)
        yield cluster
