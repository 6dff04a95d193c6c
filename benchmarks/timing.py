"""What the speed and scale benchmarks share: the workload, the stub, and timing a process."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.request import urlopen

HERE = Path(__file__).resolve().parent
EVALSPEC = [sys.executable, "-m", "evalspec"]


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float
    printed: str
    cpu_seconds: float


@dataclass(frozen=True)
class Workload:
    """A folder with rows.jsonl, and a stub of its own. A harness that scores it gets 0.8."""

    folder: Path
    url: str
    rows: list[dict]

    def tally(self) -> dict:
        with urlopen(self.url) as reply:
            return json.load(reply)

    def write_spec(self, agents: dict | None = None, **model) -> None:
        answer = {"actual": "{{ output }}", "expected": "{{ scenario.answer }}"}
        endpoint = {"model": "openai/stub", "api_base": self.url, "api_key": "none"}
        spec = {
            "models": {"default": endpoint | model},
            "prompts": {"ask": "{{ scenario.question }}"},
            "agents": {"solo": {"prompt": "ask"}} | (agents or {}),
            "scenarios": "rows.jsonl",
            "metrics": {"correct": {"use": "exact_match", "with": answer}},
        }
        (self.folder / "spec.yaml").write_text(json.dumps(spec))

    def time(self, argv: list, env: dict | None = None) -> Timing:
        """The whole process, from its start to its exit."""
        # Installed programs have their bytecode cached, so a checkout must be let to cache its own.
        inherited = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
        with tempfile.TemporaryFile("w+") as log:
            started = time.perf_counter()
            child = subprocess.Popen(
                argv, cwd=self.folder, env=inherited | (env or {}), stdout=log, stderr=log
            )
            _, status, usage = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - started
            log.seek(0)
            printed = log.read()
        if status:
            sys.exit(f"{argv} failed:\n{printed[-2000:]}")
        return Timing(seconds, usage.ru_maxrss / 1024, printed, usage.ru_utime + usage.ru_stime)


@contextmanager
def workload(trials: int, delay: float = 0):
    argv = [sys.executable, HERE / "stub.py", str(delay)]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(argv, stdout=subprocess.PIPE) as stub,
    ):
        rows = [
            {"id": f"n{n}", "question": f"Double {n}.", "answer": str(2 * n)} for n in range(trials)
        ]
        Path(folder, "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        try:
            yield Workload(Path(folder), f"http://127.0.0.1:{int(stub.stdout.readline())}/v1", rows)
        finally:
            stub.terminate()
