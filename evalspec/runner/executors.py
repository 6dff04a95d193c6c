"""Where trials run: in this process, or on a cluster."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from importlib.util import find_spec
from typing import Protocol

from msgspec import Struct

from evalspec.agents.base import resources_of
from evalspec.context import Resources, run_trial
from evalspec.errors import EvalspecError
from evalspec.runner.backend import TrialBackend
from evalspec.runner.prepare import Prepared
from evalspec.runner.scheduling import trials_at_once
from evalspec.trace import Trace, Trial


class Executor(Protocol):
    at_once: int  # the trials that keep it busy
    tools_hash: str

    async def run(self, trial: Trial, backend: TrialBackend) -> Trace: ...


class _InProcess(Struct):
    resources: Resources
    at_once: int
    tools_hash: str

    async def run(self, trial: Trial, backend: TrialBackend) -> Trace:
        return await run_trial(trial, self.resources, backend)


@asynccontextmanager
async def open_executor(prepared: Prepared, dask: str | None) -> AsyncIterator[Executor]:
    """With its tools started."""
    if dask:
        if find_spec("distributed") is None:
            raise EvalspecError('--dask needs the extra: in the clone, pip install ".[dask]"')
        from evalspec.runner.dask.cluster import connect

        async with connect(dask, prepared.spec) as cluster:
            yield cluster
        return
    async with aclosing(resources_of(prepared.spec, prepared.folders)) as resources:
        await resources.toolbox.open()
        yield _InProcess(resources, trials_at_once(prepared.spec), resources.toolbox.fingerprint())
