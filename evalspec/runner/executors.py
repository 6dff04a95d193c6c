"""Where trials run: in this process, or on a cluster."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.util import find_spec
from typing import Protocol

from evalspec.agents.replies import Outcome
from evalspec.agents.runtime import Runtime
from evalspec.errors import EvalspecError
from evalspec.plan import Trial
from evalspec.runner.ledger import TrialCaller
from evalspec.runner.prepare import Prepared
from evalspec.runner.scheduling import window


class Executor(Protocol):
    async def run(self, trial: Trial, caller: TrialCaller) -> Outcome: ...


@asynccontextmanager
async def open_executor(
    prepared: Prepared, dask: str | None
) -> AsyncIterator[tuple[Executor, int]]:
    """An executor with its tools started, and how many trials at once keep it busy."""
    if dask:
        if find_spec("distributed") is None:
            raise EvalspecError('--dask needs the extra: in the clone, pip install ".[dask]"')
        from evalspec.runner.cluster import connect

        async with connect(dask, prepared) as connected:
            yield connected
        return
    runtime = Runtime(prepared.spec, prepared.recorded, prepared.folders)
    try:
        await runtime.toolbox.open()
        yield runtime, window(prepared.spec)
    finally:
        await runtime.close()
