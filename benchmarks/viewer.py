"""How long each page takes on a run of 100,000 trials. Exits 1 if one takes a second or more.

    python -m benchmarks.viewer [--trials N] [--store FILE]

The store takes minutes to build. With `--store` it is kept, and used again if it is there.
"""

import argparse
import asyncio
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

from aiohttp.test_utils import TestClient, TestServer

from benchmarks.timing import EVALSPEC, workload
from evalspec.store.database import Store
from evalspec.view.server import Viewer

VISITS = 3
_WIDEST_FINDING = "select mode(rank) from finding_trials where scoring_id = ?"
SPEC = """
name: large
models:
  default:
    model: openai/stub
    api_base: URL
    api_key: none
    concurrency: 64
    price: {input: 1, output: 4}
prompts:
  plain: "{{ scenario.question }}"
  careless: "{{ 'Double 1.' if scenario.id[1:] | int % SLIPS == 0 else scenario.question }}"
agents: {old: {prompt: plain}, new: {prompt: careless}}
scenarios: rows.jsonl
metrics:
  correct: {use: exact_match, with: {actual: "{{ output }}", expected: "{{ scenario.answer }}"}}
  length: {value: "{{ output | length + EXTRA }}", better: lower}
compare: {agents: [old, new], slices: [topic]}
gates: [{metric: correct, min: 0.5}]
"""


def build(path: Path, trials: int) -> None:
    """Two runs that differ in a prompt. The second is then rescored with a changed metric."""
    with workload(trials // 2) as work:
        rows = (  # one expected value in nine has a full stop, which the audit finds
            row | {"topic": f"t{n % 8}", "answer": row["answer"] + "." * (n % 9 == 1)}
            for n, row in enumerate(work.rows)
        )
        (work.folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
        for command, slips, extra in (("run", 11, 0), ("run", 13, 0), ("rescore", 13, 1)):
            spec = SPEC.replace("SLIPS", str(slips)).replace("EXTRA", str(extra))
            (work.folder / "spec.yaml").write_text(spec.replace("URL", work.url))
            work.time([*EVALSPEC, command, "spec.yaml", "--db", path])


def pages(store: Store) -> dict[str, str]:
    with store.reader() as db:
        scorings = db.execute("select run_id, scoring_id from scoring_log order by scored_at")
        (earlier, _), (run_id, before), (_, after) = scorings.fetchall()
        ((trials,),) = db.execute("select max(planned) from runs").fetchall()
        ((rank,),) = db.execute(_WIDEST_FINDING, [after]).fetchall()
    run, trial = f"/runs/{run_id}", f"/trials/{run_id}-{trials // 2}"
    return {
        "run list": "/",
        "history": "/history?spec=large",
        "overview": run,
        "spec": f"{run}/spec",
        "scenarios by disagreement": f"{run}/scenarios",
        "scenarios, filtered": f"{run}/scenarios?slice=topic%3Dt3&agent=new&max=0.5",
        "scenarios, searched": f"{run}/scenarios?text=double+777",
        "scenarios lost": f"{run}/scenarios?outcome=losses",
        "one scenario": f"{run}/scenario?id=n77",
        "trials, last page": f"{run}/trials?sort=tokens&page={trials // 25}",
        "trials, newest first": f"{run}/trials?sort=newest",
        "a finding": f"{run}/findings/{rank}",
        "one trial": trial,
        "one trial, raw": f"{trial}/raw",
        "one call": f"{trial}/call-1",
        "compare form": "/diff",
        "two runs": f"/diff?before={earlier}&after={run_id}",
        "two scorings": f"/diff?before={before}&after={after}",
    }


async def visit_twice(store: Store, path: str) -> list[tuple[float, float]]:
    """The wall and CPU seconds of a new viewer's first request, and of the same one again."""
    timings = []
    async with TestClient(TestServer(Viewer(store).application())) as client:
        for _ in range(2):
            wall, cpu = time.perf_counter(), time.process_time()
            await (await client.get(path, raise_for_status=True)).read()
            timings.append((time.perf_counter() - wall, time.process_time() - cpu))
    return timings


def measure(store: Store) -> bool:
    print(f"{'median seconds (CPU)':28}{'first visit':>14}{'again':>14}")
    slowest = 0.0
    for title, path in pages(store).items():
        visits = [asyncio.run(visit_twice(store, path)) for _ in range(VISITS)]
        cells = []
        for timings in zip(*visits, strict=True):
            wall, cpu = map(statistics.median, zip(*timings, strict=True))
            cells.append(f"{wall:7.2f} ({cpu:.2f})")
            slowest = max(slowest, wall)
        print(f"{title:28}{''.join(cells)}", flush=True)
    return slowest < 1


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--trials", type=int, default=100_000)
    parser.add_argument("--store", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        path = (given.store or Path(scratch, "large.duckdb")).resolve()
        if not path.exists():
            build(path, given.trials)
        sys.exit(int(not measure(Store(path))))


if __name__ == "__main__":
    main()
