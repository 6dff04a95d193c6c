"""How long the viewer's pages take on a large run: `python benchmarks/viewer.py [TRIALS]`."""

import asyncio
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from aiohttp.test_utils import TestClient, TestServer

from evalspec.store.database import Store
from evalspec.view.server import Viewer

SPEC = """
agents:
  old: {recorded: rows.jsonl, map: {output: "{{ reply.old }}", tokens: "{{ reply.tokens }}"}}
  new: {recorded: rows.jsonl, map: {output: "{{ reply.new }}", tokens: "{{ reply.tokens }}"}}
scenarios: rows.jsonl
metrics:
  quality: {value: "{{ output.quality }}", range: [0, 1]}
  tokens: {value: "{{ trial.tokens }}", better: lower}
compare: {agents: [old, new], slices: [topic]}
"""


def record(folder: Path, trials: int) -> str:
    chance = random.Random(0)
    with (folder / "rows.jsonl").open("w") as file:
        for n in range(trials // 2):
            row = {"id": f"s{n}", "topic": f"t{n % 8}", "tokens": chance.randrange(200, 2000)}
            for agent in ("old", "new"):
                row[agent] = {"quality": chance.random(), "text": chance.randbytes(100).hex()}
            print(json.dumps(row), file=file)
    (folder / "large.yaml").write_text(SPEC)
    argv = [sys.executable, "-m", "evalspec", "run", "large.yaml", "--format", "json"]
    report = subprocess.run(argv, cwd=folder, stdout=subprocess.PIPE, check=True).stdout
    return json.loads(report)["run_id"]


async def measure(store: Store, run_id: str, trials: int) -> None:
    run = f"/runs/{run_id}"
    pages = {
        "run list": ("/", 5),
        "overview, first visit": (run, 1),
        "overview, afterwards": (run, 5),
        "scenarios by disagreement": (f"{run}/scenarios", 5),
        "scenarios, filtered": (f"{run}/scenarios?slice=topic%3Dt3&agent=new&max=0.5", 5),
        "trials, last page": (f"{run}/trials?sort=tokens&page={trials // 25}", 5),
        "one trial": (f"/trials/{run_id}-{trials // 2}", 5),
    }
    print(f"{'median seconds':28}{'CPU':>6}{'wall':>6}")
    async with TestClient(TestServer(Viewer(store).application())) as client:
        for title, (path, visits) in pages.items():
            cpu, wall = [], []
            for _ in range(visits):
                started = time.process_time(), time.perf_counter()
                await (await client.get(path, raise_for_status=True)).read()
                cpu.append(time.process_time() - started[0])
                wall.append(time.perf_counter() - started[1])
            print(f"{title:28}{statistics.median(cpu):6.2f}{statistics.median(wall):6.2f}")


if __name__ == "__main__":
    size = int(sys.argv[1]) if sys.argv[1:] else 100_000
    with tempfile.TemporaryDirectory() as scratch:
        recorded = record(Path(scratch), size)
        asyncio.run(measure(Store(Path(scratch, "results/evalspec.duckdb")), recorded, size))
