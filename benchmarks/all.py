"""Runs every benchmark behind a figure in the manual. Use an idle machine."""

import subprocess
import sys
from pathlib import Path

BENCHMARKS = (
    "-m benchmarks.speed",
    "-m benchmarks.scale",
    "-m benchmarks.growth",
    "-m benchmarks.importing",
    "-m benchmarks.environments",
    "-m benchmarks.soak",
    "-m benchmarks.viewer",
    "benchmarks/intervals.py",
    "benchmarks/judges.py",
    "-m benchmarks.stopping",
    "benchmarks/audit.py",
    "-m benchmarks.real_faults",
    "-m benchmarks.audit_speed",
    "benchmarks/citations.py",
    "benchmarks/check_codebase_tasks.py",
)

missed = []
for benchmark in BENCHMARKS:
    print(f"\n$ python {benchmark}", flush=True)
    argv = [sys.executable, *benchmark.split()]
    if subprocess.run(argv, cwd=Path(__file__).parents[1], check=False).returncode:
        missed.append(benchmark)
sys.exit(f"missed a target: {', '.join(missed)}" if missed else 0)
