"""What long documents, long tool loops and many reruns cost. Exits 1 if a target is missed.

    python -m benchmarks.growth [documents] [loop] [--documents N]

Time is CPU time, so a busy machine does not change the ratios.
"""

import argparse
import json
import random
import string
import sys

from benchmarks.timing import EVALSPEC, Timing, Workload, workload

TRIALS, DOCUMENT_BYTES, RERUNS = 2000, 50_000_000, 7
missed = []


def check(what: str, value: float, unit: str, most: float) -> None:
    print(f"{what}: {value:,.{2 if unit == '×' else 0}f}{unit} (at most {most:g})", flush=True)
    if value > most:
        missed.append(what)


def run(work: Workload, *arguments: str) -> Timing:
    return work.time([*EVALSPEC, *arguments])


def least_cpu(work: Workload, *arguments: str) -> float:
    return min(run(work, *arguments).cpu_seconds for _ in range(3))


def write_documents(work: Workload, documents: int) -> None:
    """Random words. Each agent wraps every document in a prompt of its own."""
    chance = random.Random(0)
    letters = string.ascii_lowercase
    words = ["".join(chance.choices(letters, k=chance.randint(2, 9))) for _ in range(3000)]
    size = DOCUMENT_BYTES // documents
    with (work.folder / "documents.jsonl").open("w") as file:
        for row in work.rows[:documents]:
            text = " ".join(chance.choices(words, k=size // 6))[:size]
            print(json.dumps(row | {"document": text}), file=file)
    names = [f"reader_{n}" for n in range(TRIALS // documents)]
    ask = "{{ scenario.document }}\n\n{{ scenario.question }}"
    spec = json.loads((work.folder / "spec.yaml").read_text())
    spec["prompts"] = {
        name: f"You are {name}. {'Read well. ' * n}{ask}" for n, name in enumerate(names)
    }
    spec.update(agents={name: {"prompt": name} for name in names}, scenarios="documents.jsonl")
    (work.folder / "long.yaml").write_text(json.dumps(spec))


def long_documents(documents: int) -> None:
    print(f"50 MB in {documents:,} documents, {TRIALS:,} trials, then {RERUNS} reruns")
    with workload(TRIALS) as work:
        work.write_spec(concurrency=64)
        write_documents(work, documents)
        store = work.folder / "results/evalspec.duckdb"
        runs = [run(work, "run", "long.yaml")]
        first = store.stat().st_size
        runs += [run(work, "run", "long.yaml") for _ in range(RERUNS)]
        last = store.stat().st_size
        if work.tally()["replies"] != TRIALS or "0.800" not in runs[-1].printed:
            sys.exit(f"the reruns did not reuse every call:\n{runs[-1].printed}")
        check(f"the store, {first / 1e6:.0f} MB and then {last / 1e6:.0f}", last / first, "×", 1.5)
        check("a run's peak memory", max(timing.megabytes for timing in runs), " MB", 400)
        early, late = (min(t.cpu_seconds for t in part) for part in (runs[1:4], runs[-3:]))
        check(f"late reruns against early ones of {early:.1f} s", late / early, "×", 1.3)
        for command in (
            ("export", "--table", "calls", "-o", "calls.jsonl"),
            ("export", "--table", "calls", "-o", "calls.csv"),
            ("export", "--table", "calls", "-o", "calls.parquet"),
            ("sql", "select request from calls limit 1"),
            ("rescore", "long.yaml"),
            ("report",),
        ):
            check(" ".join(command), run(work, *command).megabytes, " MB", 500)
        beside = least_cpu(work, "run", "spec.yaml")
        alone = least_cpu(work, "run", "spec.yaml", "--db", "alone.duckdb")
        check(f"another spec on it, against {alone:.1f} s on its own", beside / alone, "×", 1.3)


def loop_seconds(turns: int) -> float:
    """Of 50 trials whose every call is reused. Each turn adds a tool result of 2 kB."""
    with workload(50) as work:
        work.write_spec(concurrency=64)
        tool = 'def page(number: int) -> str:\n    """A page."""\n    return f"{number:7} " * 256\n'
        (work.folder / "book.py").write_text(tool)
        spec = json.loads((work.folder / "spec.yaml").read_text())
        spec["prompts"]["ask"] = f"Read {turns} pages. {{{{ scenario.question }}}}"
        spec["agents"]["solo"].update(tools=["page"], max_turns=turns + 1)
        spec["tools"] = {"page": {"python": "book:page"}}
        (work.folder / "spec.yaml").write_text(json.dumps(spec))
        run(work, "run", "spec.yaml")
        seconds = least_cpu(work, "run", "spec.yaml")
        if work.tally()["replies"] != 50 * (turns + 1):
            sys.exit("the loop did not make each call once")
        return seconds


def long_loop() -> None:
    short, long = loop_seconds(20), loop_seconds(200)
    check(f"a loop of 200 turns, {long:.1f} s, against 20, {short:.1f} s", long / short, "×", 10)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["documents", "loop"])
    parser.add_argument("--documents", type=int, default=1000, help="a divisor of 2,000")
    options = parser.parse_args()
    if "documents" in options.cases:
        long_documents(options.documents)
    if "loop" in options.cases:
        long_loop()
    sys.exit(f"missed: {'; '.join(missed)}" if missed else 0)
