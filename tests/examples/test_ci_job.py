"""The GitHub Actions job in docs/ci.md, as far as it runs without GitHub."""

import os
import re
import subprocess
import sys
from pathlib import Path

import yaml

PAGE = Path(__file__).parents[2] / "docs" / "ci.md"


def test_the_job_gates_a_change_on_a_run_of_its_base_commit(project):
    for text, name in re.findall(r"```\w+\n(# (\S+)\n.*?)```", PAGE.read_text(), re.S):
        project.write(name, text)
    spec = yaml.safe_load(Path("specs/support.yaml").read_text())
    spec["scenarios"] = [{"id": n, "question": f"Q{n}", "fact": "30 days"} for n in range(28)]
    project.write("specs/support.yaml", yaml.safe_dump(spec))
    job = yaml.safe_load(Path(".github/workflows/evals.yml").read_text())["jobs"]["gate"]
    base, change = (step["run"] for step in job["steps"] if "evalspec run" in step.get("run", ""))
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "GIT_CONFIG_GLOBAL": os.devnull,
        "BASE": "HEAD",
        "BASELINE_DB": str(project.folder / "baseline" / "evalspec.duckdb"),
        "RUNNER_TEMP": str(project.folder / "temp"),
    }

    def step(script):
        return subprocess.run(["sh", "-ec", script], env=environment).returncode

    assert not step("git init -q; git add specs; git -c user.name=a -c user.email=a@b commit -qm a")
    assert (step(base), step(change)) == (0, 0)
    project.write("specs/support_agent.py", "def answer(question): return 'Never.'")
    assert step(change) == 1
    assert "it is worse than base" in Path("results/report.md").read_text()
