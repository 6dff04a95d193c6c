"""Kills `evalspec run` at random moments and checks the store after each.

    python -m benchmarks.soak [--kills 50] [--seed 0]

Every reply carries a serial number, and each trial's second call quotes its first reply. A reply
is *lost* if it is not in the store although it had been there before, or although a later request
quoted it, which proves that it had arrived. A call is *repaid* if the provider got it and its reply
was never stored; one kill may cost at most the model's concurrency.

The store is checked on a copy, so the next run meets the files just as the kill left them. The
seed fixes the choices; the exact instants also depend on the machine.
"""

import argparse
import itertools
import json
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import evalspec
from tests.provider import Provider

CONCURRENCY = 8
ADDED_PER_RUN = 12
SERIAL = re.compile(r"#(\d+)")
AIMS = ("calls", "import", "scoring", "any moment", "first write")
SPEC = {
    "prompts": {"draft": "draft {{ scenario.id }}", "check": "check {{ input.draft }}"},
    "agents": {
        "drafter": {"prompt": "draft"},
        "checker": {"prompt": "check"},
        "pair": {
            "steps": [
                {"name": "draft", "agent": "drafter"},
                {"name": "check", "agent": "checker", "with": {"draft": "{{ steps.draft }}"}},
            ]
        },
    },
    "metrics": {"own": {"value": "{{ output.split()[2] | int == scenario.id }}"}},
    "compare": {"agents": ["pair"]},
}
_DOUBLED = """
    select count(*) - count(distinct trial_id) as n from trials union all
    select count(*) - count(distinct key) from calls where not reused union all
    select count(*) - count(distinct (trial_id, key)) from calls union all
    select count(*) - count(distinct (trial_id, metric)) from scores
"""
_WITHOUT_TRACE = """
    select trial_id from trials left join calls using (trial_id)
    where status = 'ok' group by all having count(key) != 2
"""


@dataclass
class Tally:
    kills: Counter = field(default_factory=Counter)
    repaid: list[int] = field(default_factory=list)
    stored: int = 0
    faults: list[str] = field(default_factory=list)


class Soak:
    def __init__(self, folder: Path, provider: Provider, seed: int) -> None:
        self.folder, self.provider, self.dice = folder, provider, random.Random(seed)
        self.tally, self.size, self.took = Tally(), 0, 1.0
        self.kept: set[str] = set()
        self.runs: set[str] = set()
        serials = itertools.count()

        def answer(request):
            time.sleep(random.Random(request.prompt).uniform(0, 0.02))
            return f"{request.prompt} #{next(serials)}"

        provider.answer = answer

    def start(self) -> subprocess.Popen:
        """Each run has a few more scenarios than the last, so there is always a call to make."""
        self.size += ADDED_PER_RUN
        spec = SPEC | {
            "models": {"default": self.provider.model(concurrency=CONCURRENCY)},
            "scenarios": [{"id": number} for number in range(self.size)],
        }
        (self.folder / "spec.yaml").write_text(json.dumps(spec))
        resume = ["--resume"] if self.dice.random() < 0.5 and self.runs else []
        argv = [sys.executable, "-m", "evalspec", "run", "spec.yaml", "--db", "db/soak", *resume]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(argv, cwd=self.folder, **quiet)

    def _database_files(self) -> list:
        try:
            files = [path for path in self.folder.glob("db/*") if path.is_file()]
            files += self.folder.glob("db/*/*.duckdb*")
            return [(path, path.stat().st_mtime_ns) for path in files]
        except FileNotFoundError:
            return [None]

    def wait_for_moment(self, process: subprocess.Popen, aim: str) -> None:
        def until(condition):
            while process.poll() is None and not condition():
                time.sleep(0.002)

        share, sent = self.dice.random(), len(self.provider.requests)
        if aim in ("scoring", "import"):
            any(" trials, " in line and ", in " in line for line in process.stderr)
        if aim == "calls":
            until(lambda: len(self.provider.requests) > sent + share * (2 * ADDED_PER_RUN - 1))
        elif aim in ("import", "first write"):
            before = self._database_files()
            until(lambda: self._database_files() != before)
        time.sleep(share * {"any moment": self.took, "scoring": self.took / 5}.get(aim, 0.02))

    def check(self, when: str) -> Path:
        copy = self.folder / "copy"
        shutil.rmtree(copy, ignore_errors=True)
        (self.folder / "db").mkdir(exist_ok=True)
        db = shutil.copytree(self.folder / "db", copy) / "soak"
        rows = evalspec.query(
            "select response ->> 'content' t from call_log where not reused", db=db
        )
        stored = {SERIAL.findall(row["t"])[-1] for row in rows}
        quoted = {n for request in self.provider.requests for n in SERIAL.findall(request.prompt)}
        runs = {row["run_id"] for row in evalspec.query("from runs where planned > 0", db=db)}
        repaid = len(self.provider.requests) - len(stored) - sum(self.tally.repaid)
        faults = {
            "replies lost": len((self.kept | quoted) - stored),
            "runs lost": len(self.runs - runs),
            "rows doubled": sum(row["n"] for row in evalspec.query(_DOUBLED, db=db)),
            "trials without their calls": len(evalspec.query(_WITHOUT_TRACE, db=db)),
            "calls repaid beyond those in flight": max(0, repaid - CONCURRENCY),
        }
        self.tally.faults += [f"{when}: {n} {what}" for what, n in faults.items() if n]
        self.tally.repaid.append(repaid)
        self.kept, self.runs, self.tally.stored = stored, runs, len(stored)
        return db

    def one_run(self, aim: str | None) -> Path:
        started = time.monotonic()
        with self.start() as process:
            if aim:
                self.wait_for_moment(process, aim)
                process.kill()
            said = process.communicate()[1]
        if process.returncode == -9:
            self.tally.kills[aim] += 1
        elif process.returncode:
            raise SystemExit(f"a run that was not killed exited {process.returncode}:\n{said}")
        else:
            self.took = time.monotonic() - started
        time.sleep(0.1)  # for requests still on their way to the provider
        return self.check(f"after {self.tally.kills.total()} kills")


def soak(folder: Path, kills: int, seed: int) -> Tally:
    provider = Provider()
    try:
        state, aims = Soak(folder, provider, seed), itertools.cycle(AIMS)
        while state.tally.kills.total() < kills:
            state.one_run(next(aims))
        db = state.one_run(None)
    finally:
        provider.close()
    last = "run_id = (select arg_max(run_id, started_at) from runs)"
    right = len(evalspec.query(f"from scores where value = 1 and {last}", db=db))
    if (right, state.tally.stored) != (state.size, 2 * state.size):
        state.tally.faults.append(f"{right} of {state.size} right, {state.tally.stored} replies")
    return state.tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        tally = soak(Path(folder), given.kills, given.seed)
    print(f"{tally.kills.total()} kills, aimed at: {dict(tally.kills)}")
    print(f"{tally.stored} replies stored")
    print(f"{sum(tally.repaid)} calls repaid, at most {max(tally.repaid)} for one kill")
    print("\n".join(tally.faults) or "nothing lost, nothing doubled")
    sys.exit(bool(tally.faults))


if __name__ == "__main__":
    main()
