"""The fixtures, and ways to read or alter them without evalspec's own readers."""

import json
import sys
from pathlib import Path

from evalspec.importers.folders import Logs, importers_of
from evalspec.importers.sample import Sample
from evalspec.plugins import Registry

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

FIXTURES = Path(__file__).with_name("fixtures")


def entries(*paths):
    return [*Logs([*map(Path, paths)], importers_of(Registry())).entries()]


def samples(*paths):
    return [entry for entry in entries(*paths) if isinstance(entry, Sample)]


def data_of(sample, kind):
    return [span.data for span in sample.spans if isinstance(span.data, kind)]


def means(report):
    return {
        (agent, metric): summary["mean"]
        for agent, result in report["agents"].items()
        for metric, summary in result["metrics"].items()
    }


def caveats(report):
    return " ".join(report["imported"]["caveats"])


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def write_lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: json.loads(archive.read(name)) for name in archive.namelist()}


def write_archive(path, held):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_ZSTANDARD) as archive:
        for name, value in held.items():
            archive.writestr(name, json.dumps(value))
    return path


def chat(question, answer="ok", **fields):
    said = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
    return {"messages": said, **fields}
