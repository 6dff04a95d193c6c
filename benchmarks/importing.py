"""Time and memory of `evalspec import`, on the real tools' logs grown to many samples.

    python -m benchmarks.importing [--sizes 10000 100000] [KIND...]

Each log has two agents on half as many scenarios. Exits 1 if a target is missed.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import EVALSPEC, Workload
from tests.importers.logs import FIXTURES, lines, members, zipfile

AGENTS = ("first", "second")


def varied(template: dict | list, number: int, agent: str) -> str:
    """A sample about the capital of France, made to be about somewhere else."""
    text = json.dumps(template).replace("France", f"Land {number}").replace("plain", agent)
    return text.replace("Paris", f"Town {number}")


def each(template: dict, size: int, agent: str, change):
    for number in range(size):
        row = json.loads(varied(template, number, agent))
        change(row, number, float((number + len(agent)) % len(agent) > 1))
        yield json.dumps(row)


def write_list(path: Path, document: dict, rows) -> None:
    """With the rows in place of the text "ROWS", and never all of them in memory."""
    before, after = json.dumps(document).split('"ROWS"')
    with path.open("w") as file:
        file.write(f"{before}[{next(rows)}")
        file.writelines(f",\n{row}" for row in rows)
        file.write(f"]{after}")


def inspect_parts(size: int, agent: str):
    def change(row, number, score):
        row["id"], row["scores"]["match"]["value"] = number, score

    held = members(FIXTURES / "inspect/capitals/plain.eval")
    header = json.loads(varied(held["header.json"], 0, agent)) | {"results": None}
    return header, each(held["samples/France_epoch_1.json"], size, agent, change)


def inspect_eval(folder: Path, size: int, agent: str) -> None:
    header, rows = inspect_parts(size, agent)
    with zipfile.ZipFile(folder / f"{agent}.eval", "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("header.json", json.dumps(header))
        for number, row in enumerate(rows):
            archive.writestr(f"samples/{number}_epoch_1.json", row)


def inspect_json(folder: Path, size: int, agent: str) -> None:
    header, rows = inspect_parts(size, agent)
    write_list(folder / f"{agent}.json", header | {"samples": "ROWS"}, rows)


def lm_eval(folder: Path, size: int, agent: str) -> None:
    def change(row, number, score):
        row.update(doc_id=number, exact_match=score)
        row["resps"] = [row["filtered_resps"] if score else [f"Village {number}"]]
        row["filtered_resps"] = row["resps"][0]

    template = lines(next(FIXTURES.glob("lm_eval/capitals/plain/samples*")))[0]
    with (folder / f"{agent}.jsonl").open("w") as file:
        file.writelines(f"{row}\n" for row in each(template, size, agent, change))


def promptfoo(folder: Path, size: int, agent: str) -> None:
    def change(row, number, score):
        row.update(id=f"{agent}{number}", success=bool(score), score=score)

    document = json.loads((FIXTURES / "promptfoo/two_providers.json").read_text())
    template = next(row for row in document["results"]["results"] if row["promptIdx"] == 0)
    document["results"].update(results="ROWS", prompts=[])
    write_list(folder / f"{agent}.json", document, each(template, size, agent, change))


def otel(folder: Path, size: int, agent: str) -> None:
    (template,) = lines(FIXTURES / "otel/both.json")
    trace = template["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["traceId"]
    with (folder / f"{agent}.jsonl").open("w") as file:
        for number in range(size):
            text = varied(template, number, agent).replace("helper", agent)
            file.write(text.replace(trace, f"{agent}{number}") + "\n")


def chat(folder: Path, size: int, agent: str) -> None:
    def change(row, number, score):
        row.update(id=number, reward=score)

    template = lines(FIXTURES / "chat/openai.jsonl")[0]
    with (folder / f"{agent}.jsonl").open("w") as file:
        file.writelines(f"{row}\n" for row in each(template, size, agent, change))


KINDS = {
    kind.__name__: kind for kind in (inspect_eval, inspect_json, lm_eval, promptfoo, otel, chat)
}


def measure(kind: str, size: int):
    with tempfile.TemporaryDirectory() as folder:
        logs = Path(folder, "logs")
        logs.mkdir()
        for agent in AGENTS:
            KINDS[kind](logs, size // len(AGENTS), agent)
        on_disk = sum(path.stat().st_size for path in logs.iterdir()) / 1e6
        argv = [*EVALSPEC, "import", "logs", "--save", "report.json"]
        timing = Workload(Path(folder), "", []).time(argv)
        agents = json.loads(Path(folder, "report.json").read_text())["agents"].values()
        assert [agent["trials"] for agent in agents] == [size // len(AGENTS)] * len(AGENTS)
    print(
        f"{kind}, {size:,} samples, {on_disk:,.0f} MB of logs: {timing.seconds:.1f} s "
        f"({timing.cpu_seconds:.1f} s of CPU), {timing.megabytes:,.0f} MB",
        flush=True,
    )
    return timing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS))
    parser.add_argument("--sizes", nargs="+", type=int, default=[10_000, 100_000])
    given = parser.parse_args()
    met = []
    for kind in given.kinds:
        small, *larger = (measure(kind, size) for size in given.sizes)
        met += [small.seconds < 30, small.megabytes < 500]
        for size, timing in zip(given.sizes[1:], larger, strict=True):
            met.append(timing.seconds / small.seconds < 1.2 * size / given.sizes[0])
    sys.exit(int(not all(met)))


if __name__ == "__main__":
    main()
