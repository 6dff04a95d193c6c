"""Pins a release: `python -m tests.release.make FOLDER`, where FOLDER is a checkout of it.

It runs `project/` with that release, and keeps the store with what the release read from it.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import duckdb

from tests.provider import Provider, Raw, calling

HERE = Path(__file__).parent
PORT = 18131
_TABLES = (
    "select table_name from information_schema.tables "
    "where table_catalog = current_database() and table_schema = current_schema() order by all"
)


def answer(request):
    if request.schema == "verdict":
        return {"reasoning": "It adds up.", "score": 0.25 if "110" in request.prompt else 1}
    question = [m["content"] for m in request["messages"] if m["role"] == "user"]
    a, b = map(int, re.findall(r"(\d+) \+ (\d+)", " ".join(question))[-1])
    if "tools" in request and request["messages"][-1]["role"] != "tool":
        return calling(("add", {"a": a, "b": b}), ("colleague", {"task": f"Check {a} + {b}"}))
    if request.schema:
        unfit = {1: "Three, I think.", 2: "\n\n"} if len(question) == 1 else {}
        return unfit.get(a, {"sum": a + b})
    return str(a + b + (a == 30))


def main(release):
    provider = Provider(PORT)
    provider.answer = lambda r: answer(r) if len(provider.requests) > 1 else Raw(503, "busy")
    env = os.environ | {"PYTHONPATH": str(release), "SERVICE": provider.url}
    with tempfile.TemporaryDirectory() as folder:
        project = Path(shutil.copytree(HERE / "project", Path(folder, "project")))

        def evalspec(*arguments):
            argv = [sys.executable, "-m", "evalspec", *arguments, "--format", "json"]
            done = subprocess.run(argv, cwd=project, env=env, stdout=subprocess.PIPE, check=True)
            return json.loads(done.stdout)

        evalspec("run", "earlier.yaml")
        evalspec("run", "spec.yaml")
        sums = project / "sums.csv"
        sums.write_text(sums.read_text().replace(",70,", ",71,"))
        evalspec("rescore", "spec.yaml")
        with duckdb.connect(project / "results/evalspec.duckdb") as db:  # so a journal must wait
            ((version,),) = db.execute("from store_version").fetchall()
            evalspec("run", "waiting.yaml")
            tables = [row["table_name"] for row in evalspec("sql", _TABLES)]
            rows = {table: evalspec("sql", f"from {table}") for table in tables}
            reports = {name: evalspec("report", name) for name in ("release", "earlier", "waiting")}
        (project / "read.json").write_text(json.dumps({"rows": rows, "reports": reports}))
        with tarfile.open(HERE / f"{version}.tar.gz", "w:gz") as archive:
            for name in ("results", "read.json"):
                archive.add(project / name, name)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
