"""How often the audit finds a planted fault, and how often it warns of a sound eval.

    python benchmarks/audit.py [--seed N] [--faulty N] [--sound N] [--only CODE] [--jobs N]

Every eval goes through the real engine, by its Python API. audit_evals.py makes the evals and
audit_faults.py plants the faults. A fault counts as found if its own code is reported.
"""

import argparse
import contextlib
import io
import json
import os
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

from audit_evals import Eval, drawn, seeded
from audit_faults import FAULTS

import evalspec
from evalspec.runner.prepare import prepare
from evalspec.runner.scheduling import wait_for
from evalspec.spec.declarations import Overrides
from evalspec.store.database import Store

sys.path.append(str(Path(__file__).resolve().parents[1]))
from tests.provider import Provider, completion

LEAST_FOUND, MOST_WARNED = 0.95, 0.05
SOUND = "sound"


def serve(ev, request):
    if request["model"] == "grader":
        return {"reasoning": "", "score": ev.verdict(request.prompt)}
    agent, repeat, text = request.prompt.split("|", 2)
    trial = drawn(agent, text, repeat)
    usage = (1, trial["tokens"] - 1) if trial["tokens"] else None
    content = json.dumps(trial["output"])
    return completion(content, "length" if trial["error"] else "stop", usage=usage)


@cache
def provider():
    return Provider()


def audit(ev, needs_run=True):
    provider().answer = partial(serve, ev)
    provider().requests.clear()
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        spec, db = ev.write(Path(folder)), Path(folder) / "results.duckdb"
        try:
            if not needs_run:
                return wait_for(prepare(spec, Overrides(), Store(db), "check").audit())[0]
            report = evalspec.run(spec, db=db)
        except evalspec.SpecError as error:
            if any(problem.code != "unknown-field" for problem in error.problems):
                raise
            return [evalspec.Finding(str(p), code=p.code) for p in error.problems]
    if report.status == "interrupted":
        raise KeyboardInterrupt
    return report.findings


def examine(seed, case):
    """The findings on one eval, which is sound or has the fault of this code."""
    code, number = case
    plant, needs_run, shape = FAULTS.get(code, (None, True, {"judged": None}))
    rng = seeded(seed, code, number)
    picked = {key: rng.choice(v) if isinstance(v, list) else v for key, v in shape.items()}
    ev = Eval(rng, provider().url, **{"judged": False} | picked)
    if plant:
        plant(ev)
    size = f"{len(ev.agents)} {ev.style} agents, {ev.size} scenarios × {ev.repeats}"
    return code, f"{code} {number} ({size})", audit(ev, needs_run)


def tally(results, verbose):
    """Outcomes by kind of fault, and the codes of each sound eval that got a warning."""
    outcomes, alarms = defaultdict(Counter), []
    for code, name, findings in results:
        if code == SOUND:
            wrong = [found for found in findings if found.severity == "warning"]
            alarms += [{found.code for found in wrong}] if wrong else []
            remarks = [f"{found.code}: {found.message}" for found in wrong]
        else:
            outcome = max((f.severity for f in findings if f.code == code), default="missed")
            outcomes[code][outcome] += 1
            remarks = [] if outcome == "warning" else [f"{outcome}; {[f.code for f in findings]}"]
        for remark in remarks if verbose else ():
            print(f"{name}: {remark}", file=sys.stderr)
    return outcomes, alarms


def row(name, outcomes):
    counts = [outcomes.total(), *(outcomes[key] for key in ("warning", "note", "missed"))]
    return f"| {name} | {' | '.join(map(str, counts))} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=200, help="lower seeds were used to tune")
    parser.add_argument("--faulty", type=int, default=20, help="evals for each kind of fault")
    parser.add_argument("--sound", type=int, default=200, help="sound evals")
    parser.add_argument("--only", action="append", choices=FAULTS, help="plant only this kind")
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    parser.add_argument("--verbose", action="store_true", help="list misses and false alarms")
    options = parser.parse_args()
    cases = [(code, n) for code in options.only or FAULTS for n in range(options.faulty)]
    cases += [(SOUND, n) for n in range(options.sound)]
    with ProcessPoolExecutor(options.jobs) as pool:
        outcomes, alarms = tally(pool.map(partial(examine, options.seed), cases), options.verbose)
    total = sum(outcomes.values(), Counter())
    print("| Fault | Planted | Warning | Note | Missed |\n|---|---|---|---|---|")
    print(*(row(f"`{code}`", own) for code, own in outcomes.items()), row("All", total), sep="\n")
    planted, warned = max(total.total(), 1), len(alarms) / max(options.sound, 1)
    found = 1 - total["missed"] / planted
    print(f"\nFound: {found:.1%}; as a warning: {total['warning'] / planted:.1%}")
    codes = dict(Counter(code for codes in alarms for code in codes))
    print(f"Sound evals with a warning: {len(alarms)} of {options.sound} ({warned:.1%}) {codes}")
    print(f"CPU: {sum(os.times()[:4]):.0f} s")
    return 0 if found >= LEAST_FOUND and warned <= MOST_WARNED else 1


if __name__ == "__main__":
    sys.exit(main())
