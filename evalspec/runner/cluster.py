"""The client's side of a run on Dask.

Workers send every model call here. So the journal, reuse, budgets, rate limits and API keys stay
in one place, and a trial that Dask runs again after a worker dies gets its earlier replies back.
"""

import asyncio
import pickle
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any

from distributed import Client

from evalspec.agents.replies import Outcome
from evalspec.errors import EvalspecError, TrialError, TrialFailed, describe
from evalspec.plan import Trial
from evalspec.runner.ledger import TrialCaller
from evalspec.runner.prepare import Prepared
from evalspec.runner.scheduling import window
from evalspec.runner.worker import Station, deliver, run_trial
from evalspec.spec.scenarios import Scenarios
from evalspec.values import clean, digest

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60
_DELIVERIES = 3


class Cluster:
    def __init__(self, client: Any, name: str) -> None:
        self.client, self.name = client, name
        self.trials: dict[str, tuple[TrialCaller, dict[str, asyncio.Task[Any]]]] = {}
        self.answering: set[asyncio.Task[None]] = set()

    async def run(self, trial: Trial, caller: TrialCaller) -> Outcome:
        calls: dict[str, asyncio.Task[Any]] = {}
        self.trials[trial.id] = (caller, calls)
        key = f"evalspec-{trial.id}"
        try:
            done = await self.client.submit(run_trial, self.name, pickle.dumps(trial), key=key)
            outcome, records = pickle.loads(done)
        except Exception as error:
            outcome = Outcome("error", clean(f"the cluster lost this trial: {describe(error)}"))
            records = []
        del self.trials[trial.id]
        await asyncio.gather(*calls.values(), return_exceptions=True)  # a dead worker's, too
        for table, row in records:
            caller.record(table, clean(row))
        assert isinstance(outcome, Outcome)
        return outcome

    def on_question(self, event: tuple[float, bytes]) -> None:
        self.answering.add(task := asyncio.create_task(self._answer(*pickle.loads(event[1]))))
        task.add_done_callback(self.answering.discard)

    async def _answer(self, worker: str, ticket: str, trial_id: str, *question: Any) -> None:
        try:
            answer = await self._serve(trial_id, *question)
        except (TrialError, TrialFailed) as fault:
            answer = fault
        except Exception as error:
            answer = TrialError(describe(error))
        for _ in range(_DELIVERIES):
            with suppress(Exception):  # a worker that is gone needs no answer
                await self.client.run(
                    deliver, self.name, ticket, pickle.dumps(answer), workers=[worker]
                )
                return

    async def _serve(self, trial_id: str, method: str, arguments: tuple[Any, ...]) -> Any:
        if trial_id not in self.trials:
            raise TrialError("this trial has already ended")
        caller, calls = self.trials[trial_id]
        if method != "chat":
            return await getattr(caller, method)(*arguments)
        if (key := digest([*arguments[:2], repr(arguments[2])])) not in calls:
            calls[key] = asyncio.create_task(caller.chat(*arguments))
        return await asyncio.shield(calls[key])


@asynccontextmanager
async def connect(address: str, prepared: Prepared) -> AsyncIterator[tuple[Cluster, int]]:
    """The cluster, and how many trials keep it busy."""
    spec, name = prepared.spec, f"evalspec-{uuid.uuid4().hex}"
    models = {key: replace(m, api_key=None, api_base=None) for key, m in spec.models.items()}
    sent = replace(spec, models=models, scenarios=Scenarios(), metrics={}, document={})
    client: Any = Client(address, asynchronous=True, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    try:
        await client
        await client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        await client.register_plugin(Station(name, sent, prepared.recorded))
    except Exception as error:
        await client.close()
        raise EvalspecError(
            f"cannot use the Dask cluster at {address}: {describe(error)}"
        ) from None
    cluster = Cluster(client, name)
    client.subscribe_topic(name, cluster.on_question)
    try:
        yield cluster, max(window(spec), 2 * sum((await client.nthreads()).values()))
    finally:
        for task in cluster.answering:
            task.cancel()
        with suppress(Exception):
            await asyncio.wait_for(client.unregister_worker_plugin(name), _CONNECT_SECONDS)
        await client.close()
