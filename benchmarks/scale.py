"""How time and memory grow from 10,000 to 100,000 trials. Exits 1 if a target is missed."""

import subprocess
import sys

from benchmarks.timing import EVALSPEC, Timing, workload

COMMANDS = (["run", "spec.yaml"], ["rescore", "spec.yaml"], ["report"])


def at_size(trials: int) -> dict[str, Timing]:
    with workload(trials) as work:
        work.write_spec(concurrency=64)
        return {command[0]: work.time([*EVALSPEC, *command]) for command in COMMANDS}


def busy_share(at_once: int = 32, delay: float = 0.25) -> float:
    """How full a workflow of five branches and a last call keeps the provider."""
    branches = {"name": "branches", "agent": "solo", "each": 5}
    agents = {"panel": {"steps": [branches, {"name": "last", "agent": "solo"}]}}
    with workload(200, delay) as work:
        work.write_spec(agents, concurrency=at_once)
        whole = work.time([*EVALSPEC, "run", "spec.yaml"]).seconds
        return work.tally()["replies"] * delay / at_once / whole


def main() -> None:
    subprocess.run([*EVALSPEC, "--help"], check=True, capture_output=True)
    small, large = at_size(10_000), at_size(100_000)
    met = []
    for name in small:
        a, b = small[name], large[name]
        slower, bigger = b.seconds / a.seconds, b.megabytes / a.megabytes
        met += [slower <= 11, bigger <= 2]
        print(
            f"{name}: {a.seconds:.1f} s to {b.seconds:.1f} s ({slower:.1f}×), "
            f"{a.megabytes:.0f} MB to {b.megabytes:.0f} MB ({bigger:.2f}×)"
        )
    for size, timings in (("10,000", small), ("100,000", large)):
        share = timings["rescore"].seconds / timings["run"].seconds
        met.append(share <= 0.5)
        print(f"rescoring {size} trials takes {share:.2f} of the time of running them")
    print(f"a workflow keeps the provider {busy_share():.0%} busy, start-up and scoring included")
    with workload(1) as work:
        print(f"--help takes {work.time([*EVALSPEC, '--help']).seconds:.2f} s")
    sys.exit(int(not all(met)))


main()
