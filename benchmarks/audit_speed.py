"""What the audit adds to a run of 2,000 trials against the instant stub.

    python -m benchmarks.audit_speed [--runs N]

Whole processes are timed, in turn with every check and with none, on a fresh store each time.
"""

import argparse
import shutil
import sys
from statistics import median

from benchmarks.timing import workload

TRIALS, MOST_ADDED = 2000, 0.15
_START = "from evalspec.cli import main; main()"
PROGRAMS = {
    "with the audit": _START,
    "without": f"from evalspec.audit import auditor; auditor.built_in = tuple; {_START}",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=9)
    timings = {name: [] for name in PROGRAMS}
    with workload(TRIALS) as work:
        work.write_spec(concurrency=64)
        for _ in range(parser.parse_args().runs + 1):
            for name, program in PROGRAMS.items():
                shutil.rmtree(work.folder / "results", ignore_errors=True)
                timings[name].append(work.time([sys.executable, "-c", program, "run", "spec.yaml"]))
    cpu, wall = (
        [median(getattr(timing, what) for timing in own[1:]) for own in timings.values()]
        for what in ("cpu_seconds", "seconds")
    )
    for what, (audited, bare) in {"CPU": cpu, "Wall": wall}.items():
        print(f"{what}: {audited:.2f} s against {bare:.2f} s, so {audited / bare - 1:+.1%}")
    return 0 if cpu[0] / cpu[1] - 1 <= MOST_ADDED else 1


if __name__ == "__main__":
    sys.exit(main())
