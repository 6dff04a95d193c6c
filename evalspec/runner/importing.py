"""Everything that happens between a folder of logs and the first trace that is scored.

Logs are read whole before anything is stored, and the run's journal joins the store only once it
is scored. So an import that is refused, interrupted or killed leaves nothing behind.
"""

import hashlib
import os
import secrets
import shutil
import tempfile
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, closing, contextmanager
from pathlib import Path

from filelock import FileLock
from msgspec import Struct

from evalspec.compare.scoring import utc_now
from evalspec.errors import EvalspecError, Location, SpecError
from evalspec.importers.caveats import caveats_of, figures_of
from evalspec.importers.collection import Collection
from evalspec.importers.folders import Logs, importers_of
from evalspec.importers.log_file import LogFile
from evalspec.importers.spec_files import SpecFiles
from evalspec.metrics.registry import load_registry
from evalspec.redaction import keep_environment_secrets
from evalspec.report.model import Report, build_report
from evalspec.runner.prepare import Prepared, prepare
from evalspec.runner.progress import say
from evalspec.runner.run import Run, Settings, import_journals, open_run
from evalspec.runner.starting import describe_run
from evalspec.spec.declarations import Declared, Overrides
from evalspec.store.cache import Cache
from evalspec.store.database import Store
from evalspec.store.queries import fetch
from evalspec.store.scratch import workspace
from evalspec.store.traces import plan_row, trace_rows
from evalspec.trace import Trace
from evalspec.values import Row, clean, count, digest, listed

_QUICK = 5000  # fewer samples need no progress bar
_EARLIER = """
    select run_id, name from runs where options->'imported'->>'fingerprint' = $fingerprint
      and name = coalesce($name, name) order by started_at limit 1
"""


class Stopped(EvalspecError):
    exit_code = 3


class ImportSettings(Struct, frozen=True):
    paths: Sequence[Path]
    name: str | None = None
    tasks: Sequence[str] = ()
    baseline: str | None = None
    primary: str | None = None
    plugins: Sequence[str] = ()
    write_spec: Path | None = None
    quiet: bool = False


class Import(Struct, frozen=True):
    collection: Collection
    prepared: Prepared
    about: Row  # kept as `imported` in the run's options
    earlier: Report | None  # if these logs are in the store already
    draft: Store  # holds the journal until it is whole; no reader sees it


@contextmanager
def read_logs(settings: ImportSettings, store: Store) -> Iterator[Import]:
    keep_environment_secrets()
    wanted = SpecFiles(settings.write_spec) if settings.write_spec else None
    if wanted:
        wanted.refuse_to_overwrite()
    logs, collection = _find_logs(settings), Collection()
    with closing(collection.spool), _writing():
        collection.read(logs.entries(), settings.tasks)
        about = _describe(logs, collection, settings)
        with _turn(store) as folder:
            earlier = _earlier(store, about["fingerprint"], settings)
            name = earlier.name if earlier else settings.name or _name_of(settings.paths)
            chosen: Row = {"name": name, "baseline": settings.baseline, "primary": settings.primary}
            chosen["plugins"] = _relative(settings.plugins, folder)
            draft = SpecFiles(folder / "import.yaml")
            draft.write(collection, chosen, with_trials=False)
            prepared = prepare(draft.path, Overrides(), store, "rescore")  # which loads no agent
            yield Import(collection, prepared, about, earlier, Store(folder / store.file.name))
        if wanted:
            chosen["plugins"] = _relative(settings.plugins, wanted.path.parent)
            wanted.write(collection, chosen, with_trials=True)
            if not settings.quiet:
                say(f"Wrote {wanted.path}, with its data in {wanted.folder}.")


@asynccontextmanager
async def start_import(imported: Import, store: Store, quiet: bool) -> AsyncIterator[Run]:
    prepared, collection = imported.prepared, imported.collection
    early, run_id = await prepared.audit(), f"r{secrets.token_hex(4)[:7]}"
    rows = prepared.spec.scenarios.rows
    with workspace() as db, closing(Cache()) as cache:
        async with open_run(imported.draft, run_id, prepared, early, db, cache) as run:
            run.row = describe_run(run, Settings(), utc_now(), {})
            run.row.update(planned=collection.size, agents_hash=None)
            run.row["options"]["imported"] = clean(imported.about)
            run.journal.append("runs", run.row)
            scenarios = ({"run_id": run_id, "scenario_id": k, "data": v} for k, v in rows.items())
            run.journal.extend("scenarios", scenarios)
            planned = (trial for trials in collection.trials(run_id, rows) for trial, _ in trials)
            run.journal.extend("plan", map(plan_row, planned))
            run.progress.total = 0 if quiet or collection.size < _QUICK else collection.size
            yield run
        run.journal.folder.rename(store.journals / run.journal.folder.name)
    import_journals(store)


def store_whole(run: Run, traces: list[Trace]) -> list[Trace]:
    """Their spans too, which a running trial stores one by one."""
    if reason := run.cancellation.reason:
        raise Stopped(f"Nothing was imported: {reason}")
    tables: dict[str, list[Row]] = defaultdict(list)
    for trace in traces:
        run.progress.advance(trace.status)
        for table, row in trace_rows(trace):
            tables[table].append(row)
    for table, rows in tables.items():
        run.calls.write(table, rows)
    return traces


def _find_logs(settings: ImportSettings) -> Logs:
    plugins = [
        Declared(name=n, where=Location("--plugin"), folder=Path()) for n in settings.plugins
    ]
    registry, problems = load_registry(plugins)
    if problems:
        raise SpecError(problems)
    logs = Logs(settings.paths, importers_of(registry))
    if logs.skipped and not settings.quiet:
        say(f"Skipped {count(len(logs.skipped), 'file')} of no known kind: {listed(logs.skipped)}.")
    return logs


def _describe(logs: Logs, collection: Collection, settings: ImportSettings) -> Row:
    """The fingerprint does not depend on where the files are, or on their order."""
    files = []
    for importer, log in logs.found:
        with log.path.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
        files.append({"path": str(log), "kind": importer.name, "sha256": content})
    figures = figures_of(collection)
    held = [{file["sha256"] for file in files}, collection.agents, collection.tasks]
    asked = [collection.size, settings.baseline, settings.primary, *settings.plugins]
    return {
        "fingerprint": digest([*map(sorted, held), asked]),
        "files": files,
        "figures": figures,
        "caveats": [*caveats_of(collection, figures)],
    }


def _earlier(store: Store, fingerprint: str, settings: ImportSettings) -> Report | None:
    if store.is_empty():
        return None
    with store.reader() as db:
        for run in fetch(db, _EARLIER, fingerprint=fingerprint, name=settings.name):
            if not settings.quiet:
                say(f"These logs are already imported, as run {run['run_id']}.")
            return build_report(db, run["run_id"])
    return None


def _name_of(paths: Sequence[Path]) -> str:
    common = Path(os.path.commonpath([path.absolute() for path in paths])).resolve()
    return (common.name if common.is_dir() else LogFile(common).stem) or "logs"


def _relative(plugins: Sequence[str], folder: Path) -> list[str]:
    """As a spec in this folder names them."""
    return [
        os.path.relpath(Path(n).resolve(), folder.resolve()) if n.endswith(".py") else n
        for n in plugins
    ]


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        where = error.filename or f"to {tempfile.gettempdir()}"
        raise EvalspecError(f"cannot write {where}: {error.strerror}") from None


@contextmanager
def _turn(store: Store) -> Iterator[Path]:
    """Gives a scratch folder. Imports take turns, so that two of the same logs make one run."""
    folder = store.journals / "import"
    store.journals.mkdir(parents=True, exist_ok=True)
    with FileLock(store.journals / "import.lock"):
        shutil.rmtree(folder, ignore_errors=True)  # of an import that was killed
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
