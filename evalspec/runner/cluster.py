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
from dataclasses import replace
from typing import Any

import dask.config
from dask.utils import parse_timedelta
from distributed import Client
from distributed.utils import silence_logging_cmgr

from evalspec.agents.replies import Outcome
from evalspec.errors import EvalspecError, TrialError, TrialFailed, describe
from evalspec.plan import Trial
from evalspec.runner.ledger import TrialCaller
from evalspec.runner.prepare import Prepared
from evalspec.runner.remote import RemoteTrial
from evalspec.runner.scheduling import window
from evalspec.runner.worker import Janitor, Message, Station, check, deliver, run_trial
from evalspec.spec.scenarios import Scenarios
from evalspec.values import clean

_WATCH_SECONDS = 0.5
_DISCONNECTED = "the connection to the Dask scheduler was lost"


def _patience() -> float:
    """Seconds to wait for the scheduler, or for a worker."""
    return float(parse_timedelta(dask.config.get("distributed.comm.timeouts.connect")))


class Cluster:
    def __init__(self, client: Any, name: str) -> None:
        self.client, self.name = client, name
        self.trials: dict[str, RemoteTrial] = {}
        self.answering: dict[asyncio.Task[None], Message] = {}
        self.slots: dict[str, asyncio.Semaphore] = {}
        self.leases: dict[str, Message] = {}
        self.lost: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.watching = asyncio.create_task(self._watch())
        client.subscribe_topic(name, self._receive)

    async def run(self, trial: Trial, caller: TrialCaller) -> Outcome:
        remote = self.trials[trial.id] = RemoteTrial(caller)
        submitted = asyncio.create_task(self._submit(trial))
        go = None
        try:
            either: list[asyncio.Future[Any]] = [submitted, self.lost]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if self.lost.done():
                caller.ledger.cancellation.cancel(self.lost.result())
            if submitted.done():
                go, outcome = submitted.result()
            else:
                outcome = Outcome("error", self.lost.result())
            del self.trials[trial.id]
            await asyncio.gather(*remote.calls.values(), return_exceptions=True)  # they are paid
        finally:
            self.trials.pop(trial.id, None)
            for task in (submitted, *remote.calls.values()):
                task.cancel()
            remote.finish(go)
        return outcome

    async def _submit(self, trial: Trial) -> tuple[str | None, Outcome]:
        key = f"evalspec-{trial.id}"
        try:
            done = await self.client.submit(run_trial, self.name, pickle.dumps(trial), key=key)
        except Exception as error:
            if isinstance(error, CancelledError) or self.client.status != "running":
                self._lose(_DISCONNECTED)  # even if it connects again, the run has been cleared
            return None, Outcome("error", clean(f"the cluster lost it: {describe(error)}"))
        go, outcome = pickle.loads(done)
        texts = {"reason": outcome.reason, "output": outcome.output, "steps": outcome.steps}
        return go, replace(outcome, **clean(texts))  # of this machine's secrets too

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
            self._drop({message.worker for message in known} - set(workers))
            staffed_at = time.monotonic() if workers else staffed_at
        self._lose(f"the Dask cluster had no worker for {_patience():g} s")

    def _drop(self, workers: set[str]) -> None:
        """Give up the questions and slots of workers that have gone, and of ended trials."""
        for task, message in self.answering.items():
            if message.worker in workers:
                task.cancel()
        for lease, message in list(self.leases.items()):
            if message.worker in workers or message.trial_id not in self.trials:
                self._release(lease)

    def _release(self, lease: str) -> None:
        if message := self.leases.pop(lease, None):
            self.slots[message.arguments[1]].release()

    def _receive(self, event: tuple[float, bytes]) -> None:
        message: Message = pickle.loads(event[1])
        if message.ticket:
            task = asyncio.create_task(self._answer(message))
            self.answering[task] = message
            task.add_done_callback(self.answering.pop)
        elif message.method == "release":
            self._release(*message.arguments)
        elif remote := self.trials.get(message.trial_id):
            remote.record(message.go, *message.arguments)

    async def _answer(self, message: Message) -> None:
        try:
            answer = await self._serve(message)
        except (TrialError, TrialFailed) as fault:
            answer = fault
        except Exception as error:
            answer = TrialError(clean(describe(error)))
        arguments = (self.name, message.ticket, pickle.dumps(answer))
        while True:  # the worker waits for this; if it has gone, the watch cancels this task
            with suppress(Exception):
                await self.client.run(deliver, *arguments, workers=[message.worker])
                return
            await asyncio.sleep(_WATCH_SECONDS)

    async def _serve(self, message: Message) -> Any:
        if (remote := self.trials.get(message.trial_id)) is None:
            raise TrialError("this trial has already ended")
        if message.method != "acquire":
            return await getattr(remote, message.method)(*message.arguments)
        lease, agent, concurrency = message.arguments
        await self.slots.setdefault(agent, asyncio.Semaphore(concurrency)).acquire()
        self.leases[lease] = message
        return None

    async def close(self) -> None:
        for task in (self.watching, *self.answering):
            task.cancel()
        if not self.lost.done():  # so that commands have ended when the run has
            with suppress(Exception):
                removed = self.client.unregister_worker_plugin(self.name)
                await asyncio.wait_for(removed, _patience())


async def _set_up(client: Any, name: str, prepared: Prepared) -> None:
    spec = prepared.spec
    models = {key: replace(m, api_key=None, api_base=None) for key, m in spec.models.items()}
    sent = replace(spec, models=models, scenarios=Scenarios(), metrics={}, document={})
    await client
    await client.wait_for_workers(1, timeout=_patience())
    await client.register_plugin(Janitor(name, client.id))
    await client.register_plugin(Station(name, sent, prepared.recorded))
    for worker, problem in (await client.run(check, name)).items():
        if problem:
            raise EvalspecError(f"on worker {worker}: {problem}")


async def _disconnect(client: Any) -> None:
    with suppress(Exception):
        await asyncio.wait_for(client.close(), _patience())


@asynccontextmanager
async def connect(address: str, prepared: Prepared) -> AsyncIterator[tuple[Cluster, int]]:
    """The cluster, and how many trials keep it busy."""
    name = f"evalspec-{uuid.uuid4().hex}"
    async with AsyncExitStack() as stack:
        # Dask logs tracebacks for a lost connection, which the run reports in its own words.
        stack.enter_context(silence_logging_cmgr(logging.CRITICAL))
        try:
            client: Any = Client(address, asynchronous=True, set_as_default=False)  # type: ignore[no-untyped-call]
            stack.push_async_callback(_disconnect, client)
            await _set_up(client, name, prepared)
            threads = sum((await client.nthreads()).values())
        except Exception as error:
            why = error if isinstance(error, EvalspecError) else describe(error)
            raise EvalspecError(f"cannot use the Dask cluster at {address}: {why}") from None
        cluster = Cluster(client, name)
        stack.push_async_callback(cluster.close)
        yield cluster, max(window(prepared.spec), 2 * threads)
