"""What an environment adds to a trial, and whether a busy one holds up the other trials.

Each scenario has one trial, so every sandbox also needs a second one for its untouched state.

python -m benchmarks.environments
"""

import json
import sys
from pathlib import Path

import duckdb
import yaml

from benchmarks.timing import EVALSPEC, Timing, workload

TRIALS = 100
MOST_MILLISECONDS = 100
BUSY_SECONDS = 10
SPECS = Path(__file__).resolve().parents[1] / "specs"

SHOP = yaml.safe_load((SPECS / "shop.yaml").read_text())["environments"]["shop"]
SHOP["tables"]["orders"] = str(SPECS / SHOP["tables"]["orders"])
SHOP["tools"]["wait"] = {"sql": f"select sum(hash(range)) from range({10**12})"}
SANDBOX = {
    "sandbox": {"files": {"a.txt": "{{ scenario.question }}"}, "timeout": BUSY_SECONDS},
    "state": {"text": ["cat", "a.txt"]},
}
# Each with a quick call, and one that computes until its time limit.
KINDS = {
    "tables": (
        SHOP | {"timeout": BUSY_SECONDS},
        {"tool": "env.cancel_order", "with": {"id": "A101"}},
        {"tool": "env.wait"},
    ),
    "sandbox": (
        SANDBOX,
        {"tool": "env.bash", "with": {"command": "echo more >> a.txt"}},
        {"tool": "env.bash", "with": {"command": "while :; do :; done"}},
    ),
}


def run(environment: dict | None, steps: list[dict]) -> tuple[Timing, float]:
    """The whole run, and the longest that any trial's model call took."""
    with workload(TRIALS) as work:
        flow = {"steps": [*steps, {"name": "answer", "agent": "solo"}]}
        work.write_spec({"flow": flow})
        spec = json.loads((path := work.folder / "spec.yaml").read_text())
        spec |= {"environments": {"env": environment}} if environment else {}
        path.write_text(json.dumps(spec))
        timing = work.time([*EVALSPEC, "run", "spec.yaml"])
        with duckdb.connect(work.folder / "results/evalspec.duckdb", read_only=True) as db:
            query = "select count(*), max(latency_s) from calls"
            ((calls, slowest),) = db.execute(query).fetchall()
        assert calls >= TRIALS - 1
        return timing, slowest


def main() -> None:
    bare, _ = run(None, [])
    missed = False
    for kind, (environment, quick, busy) in KINDS.items():
        timing, _ = run(environment, [{"name": "act", **quick}])
        wall = (timing.seconds - bare.seconds) / TRIALS * 1000
        cpu = (timing.cpu_seconds - bare.cpu_seconds) / TRIALS * 1000
        hog = {"name": "hog", "when": "{{ scenario.id == 'n0' }}", **busy}
        with_hog, slowest = run(environment, [hog, {"name": "act", **quick}])
        print(
            f"{kind}: adds {wall:.0f} ms to each of {TRIALS} trials, and {cpu:.0f} ms of CPU "
            f"({timing.seconds:.1f} s in all). While one computes for {BUSY_SECONDS} s, the run "
            f"takes {with_hog.seconds:.1f} s, and no instant model call takes over "
            f"{slowest * 1000:.0f} ms."
        )
        missed |= wall > MOST_MILLISECONDS or slowest > 1
    sys.exit("missed a target" if missed else 0)


if __name__ == "__main__":
    main()
