"""Runs every benchmark behind a figure in the manual. Use an idle machine."""

import subprocess
import sys
from pathlib import Path

BENCHMARKS = ("speed", "scale", "soak", "intervals", "audit", "citations", "check_codebase_tasks")

missed = []
for name in BENCHMARKS:
    print(f"\n== {name}", flush=True)
    argv = [sys.executable, "-m", f"benchmarks.{name}"]
    if subprocess.run(argv, cwd=Path(__file__).parents[1], check=False).returncode:
        missed.append(name)
sys.exit(f"missed a target: {', '.join(missed)}" if missed else 0)
