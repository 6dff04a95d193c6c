"""What an environment adds to a trial, and whether a busy one holds up the other trials.

python -m benchmarks.environments
"""

import json
import sys
from pathlib import Path

import duckdb
import yaml

from benchmarks.timing import EVALSPEC, workload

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


def run(environment: dict | None, steps: list[dict]) -> tuple[float, float]:
    """The seconds of the whole run, and the longest that any trial's model call took."""
    with workload(TRIALS) as work:
        flow = {"steps": [*steps, {"name": "answer", "agent": "solo"}]}
        work.write_spec({"flow": flow})
        spec = json.loads((path := work.folder / "spec.yaml").read_text())
        spec |= {"environments": {"env": environment}} if environment else {}
        path.write_text(json.dumps(spec))
        seconds = work.time([*EVALSPEC, "run", "spec.yaml"]).seconds
        with duckdb.connect(work.folder / "results/evalspec.duckdb", read_only=True) as db:
            ((calls, slowest),) = db.execute(
                "select count(*), max(latency_s) from calls"
            ).fetchall()
        assert calls >= TRIALS - 1
        return seconds, slowest


def main() -> None:
    bare, _ = run(None, [])
    missed = False
    for kind, (environment, quick, busy) in KINDS.items():
        seconds, _ = run(environment, [{"name": "act", **quick}])
        added = (seconds - bare) / TRIALS * 1000
        hog = {"name": "hog", "when": "{{ scenario.id == 'n0' }}", **busy}
        with_hog, slowest = run(environment, [hog, {"name": "act", **quick}])
        print(
            f"{kind}: adds {added:.0f} ms to each of {TRIALS} trials ({seconds:.1f} s in all). "
            f"While one computes for {BUSY_SECONDS} s, the run takes {with_hog:.1f} s, and no "
            f"instant model call takes over {slowest * 1000:.0f} ms."
        )
        missed |= added > MOST_MILLISECONDS or slowest > 1
    sys.exit("missed a target" if missed else 0)


if __name__ == "__main__":
    main()
