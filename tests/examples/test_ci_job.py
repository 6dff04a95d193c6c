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
    steps = {step.get("name"): step.get("run") for step in job["steps"]}
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GITHUB_ENV": str(project.folder / "variables"),
        "BASELINE_DB": str(project.folder / "baseline" / "evalspec.duckdb"),
        "RUNNER_TEMP": str(project.folder / "temp"),
    }

    def step(script, **variables):
        return subprocess.run(["sh", "-ec", script], env=environment | variables).returncode

    def base_commit(pull_request):
        assert not step(steps["Find the base commit"], PR=pull_request)
        return Path("variables").read_text().split("BASE=")[-1].strip()

    # The main branch moves on after the change has forked from it.
    assert not step("""
        git init -qb main; git config user.name a; git config user.email a@b
        git add specs; git commit -qm first; git branch change; git commit -qm later --allow-empty
    """)
    pushed = base_commit(pull_request="")
    assert not step(steps["Run the base commit"], BASE=pushed)
    assert not step("""
        git checkout -q change; git commit -qm change --allow-empty
        git checkout -q --detach main; git merge -q --no-ff -m merge change
    """)
    assert base_commit(pull_request="7") == pushed  # so the cache of that push serves it
    spec["scenarios"].append({"id": "added", "question": "New", "fact": "30 days"})
    project.write("specs/support.yaml", yaml.safe_dump(spec))
    assert step(steps["Run the change and check the gates"]) == 0
    assert "Left out: 1 added" in Path("results/report.md").read_text()
    project.write("specs/support_agent.py", "def answer(question): return 'Never.'")
    assert step(steps["Run the change and check the gates"]) == 1
    assert "it is worse than base" in Path("results/report.md").read_text()
