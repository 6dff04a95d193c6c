"""Finds the logs among files and folders, tells their kinds from their content, and reads them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from evalspec.errors import EvalspecError
from evalspec.importers.json_stream import CUT_SHORT, BadJson
from evalspec.importers.log_file import LogFile
from evalspec.importers.sample import Caveat, Entry, Figure, Sample
from evalspec.plugins import Importer, Registry, modules_of
from evalspec.values import listed

_JSON = (".json", ".jsonl", ".ndjson")


def importers_of(plugins: Registry) -> list[Importer]:
    """A plugin's are asked first, so one can take over a format."""
    own = Registry()
    own.add(modules_of("evalspec.importers"))
    return sorted([*plugins.importers, *own.importers], key=lambda importer: importer.last)


class Logs:
    def __init__(self, paths: Sequence[Path], importers: list[Importer]) -> None:
        self.found: list[tuple[Importer, LogFile]] = []
        self.skipped: list[Path] = []  # JSON files in a folder that are no logs
        kinds = ", ".join(importer.name for importer in importers)
        kinds += ". For results of another shape, write a spec with a `recorded` agent"
        for path, is_named in _files(paths):
            log = LogFile(path)
            if importer := _importer_for(log, importers):
                self.found.append((importer, log))
            elif is_named and len(paths) == 1:
                raise log.error(f"is no log of a kind that evalspec knows: {kinds}")
            elif is_named or _is_json(log):
                self.skipped.append(path)
        if not self.found:
            raise EvalspecError(f"there is no log in {listed(paths)}. evalspec reads: {kinds}")

    def entries(self) -> Iterator[Entry]:
        done = set()
        for importer, log in self.found:
            if importer in done:
                continue
            with log.reading(importer.name):
                if importer.together:
                    done.add(importer)
                    entries = importer.function([x for i, x in self.found if i is importer])
                else:
                    entries = importer.function(log)
                yield from (_checked(entry, log) for entry in entries)
            log.forget_head()


def kind_of(path: Path) -> str | None:
    """The tool whose log this is, if evalspec knows one that writes such files."""
    known = [importer for importer in importers_of(Registry()) if not importer.last]
    with suppress(EvalspecError):
        found = _importer_for(LogFile(path), known) if path.is_file() else None
        return found.name if found else None
    return None


def _files(paths: Sequence[Path]) -> Iterator[tuple[Path, bool]]:
    """Each file once, and whether it was named itself."""
    seen = set()
    for path in paths:
        if not path.is_file() and not path.is_dir():
            raise EvalspecError(f"there is no file or folder {path}")
        for file in _inside(path) if path.is_dir() else [path]:
            if (real := file.resolve()) not in seen:
                seen.add(real)
                yield file, file is path


def _inside(path: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(path):
        folders[:] = sorted(name for name in folders if not _is_skipped(name, names))
        files = (Path(folder, name) for name in sorted(names) if name[0] != ".")
        yield from (file for file in files if file.is_file())


def _is_skipped(folder: str, files: list[str]) -> bool:
    """A store's journals and a written spec's data hold messages too, but are no logs."""
    stem, _, ending = folder.rpartition(".")
    is_data = ending == "data" and any(f"{stem}.{kind}" in files for kind in ("yaml", "yml"))
    return is_data or ending == "journals" or folder.startswith(".") or folder == "node_modules"


def _is_json(log: LogFile) -> bool:
    return log.path.name.lower().removesuffix(".gz").endswith(_JSON)


def _importer_for(log: LogFile, importers: list[Importer]) -> Importer | None:
    if log.path.suffix == ".duckdb":  # opening a store that this process holds would unlock it
        return None
    with log.reading("a log"):
        importer = next((each for each in importers if each.recognises(log)), None)
        if importer is None and _is_json(log):
            _refuse_if_damaged(log)
    log.forget_head()
    return importer


def _refuse_if_damaged(log: LogFile) -> None:
    """A log that is damaged before it shows its kind must not pass for some other file."""
    if log.start.startswith(b"version https://git-lfs"):
        raise log.error("is a Git LFS pointer. Run `git lfs pull`")
    if b"\0" in log.start[:4]:
        raise log.error("looks like UTF-16. Save it as UTF-8")
    try:
        next(log.documents(), None)
    except BadJson as bad:
        if str(bad) == CUT_SHORT or log.head is None:
            raise


def _checked(entry: object, log: LogFile) -> Entry:
    if isinstance(entry, Sample):
        entry.source = entry.source or str(log)
        entry.clean()
        return entry
    if isinstance(entry, Figure):
        return replace(entry, source=entry.source or str(log))
    if isinstance(entry, Caveat):
        return entry
    raise TypeError(f"an importer must yield evalspec.Sample, not {entry!r:.60}")
