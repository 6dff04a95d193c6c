"""The parts of an Inspect log, from its JSON or from its `.eval` archive."""

import io
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from evalspec.importers.json_stream import CUT_SHORT, MAX_RECORD_BYTES, TOO_LARGE, JsonStream
from evalspec.importers.log_file import LogFile
from evalspec.values import Row

VERSION = 2
_HEADERS = ("header.json", "_journal/start.json")  # a log that was never closed has only the second
_SAMPLE = re.compile(r"(samples/.*_epoch_\d+)(?:\.json|/(.+)\.json)", re.DOTALL)


def is_archive(log: LogFile) -> bool:
    is_zip = log.start.startswith(b"PK\x03\x04")
    named = any(name.encode() in log.start[:200] for name in (*_HEADERS, "samples/"))
    return log.path.suffix == ".eval" or (is_zip and named)


def samples_in(log: LogFile, header: Row) -> Iterator[Row]:
    """Fills in `header`, which has `eval` and `plan` by the first sample."""
    for sample in _archived(log, header) if is_archive(log) else _listed(log, header):
        _check_version(log, header.get("version", VERSION))
        yield sample
    _check_version(log, header.get("version"))


def _check_version(log: LogFile, version: Any) -> None:
    if version != VERSION:
        raise log.error(
            f"is an Inspect log of version {version}, and evalspec reads version {VERSION}. "
            "Upgrade evalspec for a later log; `inspect log convert` updates an earlier one"
        )


def _listed(log: LogFile, header: Row) -> Iterator[Row]:
    for address, value in log.walk(lists=["samples", "reductions"]):
        if len(address) == 2:
            header[str(address[1])] = value
        elif address[1] == "samples":
            yield value


def _archived(log: LogFile, header: Row) -> Iterator[Row]:
    if sys.version_info >= (3, 14):
        import zipfile
    else:
        from backports.zstd import zipfile

    try:
        archive = zipfile.ZipFile(log.path)
    except zipfile.BadZipFile:
        is_cut = b"PK".startswith(log.start[:2])
        raise log.error(
            CUT_SHORT if is_cut else "is not a zip archive, as .eval logs are"
        ) from None

    def load(name: str) -> Any:
        with io.TextIOWrapper(archive.open(name), "utf-8") as text:
            (value,) = JsonStream(text.read).documents()
            return value

    with archive:
        sizes = {member.filename: member.file_size for member in archive.infolist()}
        log.check_expansion(sum(sizes.values()))
        if (name := next((name for name in _HEADERS if name in sizes), None)) is None:
            raise log.error("is not an Inspect log: it has no header.json")
        members: dict[str, dict[str, str]] = defaultdict(dict)
        for found in filter(None, map(_SAMPLE.fullmatch, sizes)):
            members[found[1]][found[2] or ""] = found[0]
        groups = [[name], *(parts.values() for parts in members.values())]
        if any(sum(sizes[n] for n in names) > MAX_RECORD_BYTES for names in groups):
            raise log.error(TOO_LARGE)
        header.update(load(name))
        for key in _in_order(members, header):
            parts = {part: load(name) for part, name in members[key].items()}
            yield parts[""] if "" in parts else _joined(parts)


def _in_order(members: dict[str, Any], header: Row) -> list[str]:
    """The archive has samples as they finished, and the header as the dataset has them."""
    ids = (header["eval"].get("dataset") or {}).get("sample_ids") or []
    places = {f"samples/{key}": place for place, key in enumerate(ids)}
    return sorted(members, key=lambda name: places.get(name.rpartition("_epoch_")[0], len(ids)))


def _joined(parts: Row) -> Row:
    """A large sample may be stored as chunks of its messages, events and attachments."""

    def sequence(name: str) -> list[Any]:
        found = filter(None, (re.fullmatch(rf"{name}/(\d+)", part) for part in parts))
        return [item for f in sorted(found, key=lambda f: int(f[1])) for item in parts[f[0]]]

    sample, pool = parts["sample"], sequence("messages")
    whole: Row = sample | {
        "messages": [m for start, end in sample.get("message_refs") or () for m in pool[start:end]],
        "events": sequence("events"),
        "events_data": {"messages": pool},
        "attachments": {str(n): text for n, text in enumerate(sequence("attachments"))},
        "metadata": parts.get("metadata"),
    }
    return whole
