"""Times one workload through evalspec, on both its routes, and its peers, as whole processes.

    python -m benchmarks.speed [--peers PYTHON] [--times N]

The Python peers are installed into .venv-peers, unless --peers names an interpreter that has
them. promptfoo is timed if it is on PATH. Exits 1 if evalspec misses a target.
"""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import mean, median

from benchmarks.timing import EVALSPEC, HERE, Workload, workload

PEERS = ["pydantic_evals", "inspect_ai", *(["promptfoo"] if shutil.which("promptfoo") else [])]
ROUTES = {"evalspec": "direct", "evalspec_litellm": "through litellm"}
# Trials, the stub's delay, calls at once; then, for a route that has a target, what it is held
# against and the most that it may take as a multiple of the quickest of those.
CONTESTS = [
    (20, 0, 64, {"evalspec": (PEERS, 1 / 1.5)}),
    (2000, 0, 64, {"evalspec": (PEERS, 1 / 10), "evalspec_litellm": (["bare_litellm"], 1.25)}),
    (2000, 1, 256, {"evalspec": (["bare_http"], 1.25)}),
]
TURN_SECONDS = 8
QUIET = ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")
PROMPTFOO = {f"PROMPTFOO_DISABLE_{part}": "1" for part in QUIET} | {
    "PROMPTFOO_CONFIG_DIR": "promptfoo",
    "PROMPTFOO_FAILED_TEST_EXIT_CODE": "0",
}


def install_peers() -> Path:
    python = HERE.parent / ".venv-peers/bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
    install = [python, "-m", "pip", "install", "-qr", HERE / "peers/requirements.txt"]
    subprocess.run(install, check=True)
    return python


def command(harness: str, work: Workload, at_once: int, peers: Path) -> list:
    if harness.startswith("evalspec"):
        transport = "litellm" if harness.endswith("litellm") else "http"
        work.write_spec(concurrency=at_once, transport=transport)
        return [*EVALSPEC, "run", "spec.yaml"]
    if harness != "promptfoo":
        python = sys.executable if harness.startswith("bare") else peers
        return [python, HERE / "peers/harnesses.py", harness, work.url, str(at_once)]
    provider = {"id": "openai:chat:stub", "config": {"apiBaseUrl": work.url, "apiKey": "none"}}
    tests = [{"vars": r, "assert": [{"type": "equals", "value": r["answer"]}]} for r in work.rows]
    config = {"providers": [provider], "prompts": ["{{question}}"], "tests": tests}
    (work.folder / "eval.json").write_text(json.dumps(config))
    return ["promptfoo", "eval", "-c", "eval.json", "--no-cache", "--no-table", "-j", str(at_once)]


def seconds(harness: str, trials: int, delay: float, at_once: int, peers: Path) -> float:
    with workload(trials, delay) as work:
        timing = work.time(command(harness, work, at_once, peers), PROMPTFOO)
        scored = "0.800" in timing.printed or "(80" in timing.printed
        if not scored or work.tally()["replies"] != trials:
            sys.exit(f"{harness} did not do the whole job:\n{timing.printed[-2000:]}")
    return timing.seconds


def turn(*job) -> float:
    """The mean of the runs that fill a turn. One short run may fall wholly in a slow moment."""
    runs = [seconds(*job)]
    while sum(runs) < TURN_SECONDS:
        runs.append(seconds(*job))
    return mean(runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path)
    parser.add_argument("--times", type=int, default=3, help="turns to take the median of")
    options = parser.parse_args()
    peers, missed = (options.peers or install_peers()).absolute(), False
    for harness in [*ROUTES, *PEERS]:  # warm the disk and bytecode caches
        seconds(harness, 5, 0, 1, peers)
    for trials, delay, at_once, targets in CONTESTS:
        runs = {harness: [] for harness in ["bare_http", "bare_litellm", *PEERS, *ROUTES]}
        for _ in range(options.times):  # in turns, so that a slow minute falls on all alike
            for harness, own in runs.items():
                own.append(turn(harness, trials, delay, at_once, peers))
        took = {harness: median(own) for harness, own in runs.items()}
        print(f"{trials:,} trials, replies after {delay} s, {at_once} at once")
        print("  " + ", ".join(f"{name} {value:.2f} s" for name, value in took.items()))
        best = min(PEERS, key=took.get)
        for ours, route in ROUTES.items():
            print(f"  {route}: {took[best] / took[ours]:.1f}× as fast as {best}, the quickest peer")
        for ours, (rivals, allowed) in targets.items():
            rival = min(rivals, key=took.get)
            ratio = took[ours] / took[rival]
            missed |= ratio > allowed
            print(f"  target, {ROUTES[ours]}: {ratio:.2f} of {rival}'s time; at most {allowed:.2f}")
    sys.exit(int(missed))


main()
