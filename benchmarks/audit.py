"""How often the audit finds a planted fault, and how often it warns of a sound eval.

    python benchmarks/audit.py [--seed N] [--faulty N] [--sound N] [--only CODE] [--verbose]

Every eval goes through the real engine, in this process. audit_evals.py makes the evals and
audit_faults.py plants the faults. A fault counts as found if its own code is reported.
"""

import argparse
import contextlib
import io
import json
import sys
import tempfile
import time
from collections import Counter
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


def serve(ev, request):
    if request["model"] == "grader":
        return {"reasoning": "", "score": ev.verdict(request.prompt)}
    agent, repeat, text = request.prompt.split("|", 2)
    trial = drawn(agent, text, repeat)
    usage = (1, trial["tokens"] - 1) if trial["tokens"] else None
    content = json.dumps(trial["output"])
    return completion(content, "length" if trial["error"] else "stop", usage=usage)


def audit(ev, provider, needs_run=True):
    provider.answer = lambda request: serve(ev, request)
    provider.requests.clear()
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        spec, db = ev.write(Path(folder)), Path(folder) / "results.duckdb"
        try:
            if needs_run:
                return evalspec.run(spec, db=db).findings
            return wait_for(prepare(spec, Overrides(), Store(db), "check").audit())[0]
        except evalspec.SpecError as error:
            if any(problem.code != "unknown-field" for problem in error.problems):
                raise
            return [evalspec.Finding(str(p), code=p.code) for p in error.problems]


def planted(code, options, provider):
    """How many of the planted faults got a warning, a note or nothing."""
    plant, needs_run, shape = FAULTS[code]
    tally = Counter()
    for number in range(options.faulty):
        rng = seeded(options.seed, code, number)
        picked = {key: rng.choice(v) if isinstance(v, list) else v for key, v in shape.items()}
        ev = Eval(rng, provider.url, **{"judged": False} | picked)
        plant(ev)
        findings = audit(ev, provider, needs_run)
        outcome = max((f.severity for f in findings if f.code == code), default="missed")
        tally[outcome] += 1
        if options.verbose and outcome != "warning":
            print(f"  {outcome}: {describe(ev, number)}: {[f.code for f in findings]}")
    return tally


def false_alarms(options, provider):
    """The warning codes of each sound eval that got any."""
    for number in range(options.sound):
        ev = Eval(seeded(options.seed, "sound", number), provider.url)
        if warnings := [f for f in audit(ev, provider) if f.severity == "warning"]:
            yield {warning.code for warning in warnings}
        for warning in warnings if options.verbose else ():
            print(f"  {describe(ev, number)}: {warning.code}: {warning.message[:170]}")


def describe(ev, number):
    return f"#{number}, {len(ev.agents)} {ev.style} agents, {ev.size} scenarios × {ev.repeats}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=100, help="seeds below 100 were used to tune")
    parser.add_argument("--faulty", type=int, default=20, help="evals for each kind of fault")
    parser.add_argument("--sound", type=int, default=200, help="sound evals")
    parser.add_argument("--only", action="append", choices=FAULTS, help="plant only this kind")
    parser.add_argument("--verbose", action="store_true", help="list misses and false alarms")
    options = parser.parse_args()
    total = Counter()
    with contextlib.closing(Provider()) as provider:
        print("| Fault | Planted | Warning | Note | Missed |\n|---|---|---|---|---|")
        for code in options.only or FAULTS:
            total += (tally := planted(code, options, provider))
            print(row(f"`{code}`", tally), flush=True)
        print(row("All", total))
        alarms = list(false_alarms(options, provider))
    found = 1 - total["missed"] / max(total.total(), 1)
    warned = len(alarms) / max(options.sound, 1)
    print(f"\nFound: {found:.1%}; as a warning: {total['warning'] / max(total.total(), 1):.1%}")
    codes = dict(Counter(code for codes in alarms for code in codes))
    print(f"Sound evals with a warning: {len(alarms)} of {options.sound} ({warned:.1%}) {codes}")
    print(f"CPU: {time.process_time():.0f} s")
    return 0 if found >= LEAST_FOUND and warned <= MOST_WARNED else 1


def row(name, tally):
    counts = [tally.total(), *(tally[key] for key in ("warning", "note", "missed"))]
    return f"| {name} | {' | '.join(map(str, counts))} |"


if __name__ == "__main__":
    sys.exit(main())
