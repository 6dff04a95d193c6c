"""The Python API: what `evalspec run`, `rescore`, `import` and `sql` do, as functions."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from evalspec import engine
from evalspec.report.model import Report
from evalspec.runner.importing import ImportSettings
from evalspec.runner.prepare import prepare
from evalspec.runner.run import Settings
from evalspec.runner.scheduling import wait_for
from evalspec.spec.declarations import Overrides
from evalspec.spec.env_file import load_env_file
from evalspec.store.database import Store
from evalspec.store.guarded import run_query


def run(
    spec: str | Path,
    *,
    db: str | Path | None = None,
    model: str | Mapping[str, str] | None = None,
    api_base: str | None = None,
    vars: Mapping[str, Any] | None = None,
    repeats: int | None = None,
    limit: int | None = None,
    sample: int | None = None,
    agents: Sequence[str] = (),
    concurrency: int | None = None,
    stop_early: bool | None = None,
    fresh: bool = False,
    resume: bool = False,
    dask: str | None = None,
    progress: bool = False,
    tags: str | Sequence[str] = (),
) -> Report:
    """Run a spec. Raises SpecError, with every problem, before anything is spent."""
    load_env_file()
    models = {"default": model} if isinstance(model, str) else dict(model or {})
    overrides = Overrides(
        models=models,
        api_base=api_base,
        vars=dict(vars or {}),
        repeats=repeats,
        limit=limit,
        sample=sample,
        agents=tuple(agents),
        concurrency=concurrency,
        stop_early=stop_early,
    )
    tags = (tags,) if isinstance(tags, str) else tuple(tags)
    settings = Settings(overrides, fresh, resume, dask, quiet=not progress, tags=tags)
    store = Store(db)
    prepared = prepare(Path(spec), overrides, store, "run")
    return wait_for(engine.run_spec(prepared, store, settings))


def rescore(
    spec: str | Path, *, db: str | Path | None = None, run: str | None = None, judge: bool = False
) -> Report:
    """Score the spec's latest run, or `run`, anew. Only `judge=True` may call a model."""
    load_env_file()
    return wait_for(engine.rescore(Path(spec), Store(db), run, judge, quiet=True))


def import_logs(
    *paths: str | Path,
    db: str | Path | None = None,
    name: str | None = None,
    task: str | Sequence[str] = (),
    baseline: str | None = None,
    primary: str | None = None,
    plugins: Sequence[str] = (),
    write_spec: str | Path | None = None,
) -> Report:
    """Store other tools' logs as one run. If one is bad, raises EvalspecError and stores none."""
    settings = ImportSettings(
        paths=[*map(Path, paths)],
        name=name,
        tasks=[task] if isinstance(task, str) else task,
        baseline=baseline,
        primary=primary,
        plugins=plugins,
        write_spec=Path(write_spec) if write_spec else None,
        quiet=True,
    )
    return engine.import_logs(settings, Store(db))


def query(sql: str, *, db: str | Path | None = None) -> list[dict[str, Any]]:
    """The rows of one read-only SELECT over all stored results, with JSON columns parsed."""
    with Store(db).reader() as connection, run_query(connection, sql) as (_, rows):
        return list(rows)
