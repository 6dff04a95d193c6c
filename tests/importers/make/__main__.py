"""Writes the logs in ../fixtures again, by running the real tools against a scripted model.

    python -m venv /tmp/tools && /tmp/tools/bin/pip install -r tests/importers/make/requirements.txt
    npm install --global promptfoo
    /tmp/tools/bin/python tests/importers/make [inspect] [lm_eval] [promptfoo] [otel] [chat]

Each script runs in an empty folder, and what it leaves in `out` becomes the fixtures of its kind.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from model import serve

HERE = Path(__file__).resolve().parent
KINDS = ("inspect", "lm_eval", "promptfoo", "otel", "chat")
OFFLINE = (
    "DO_NOT_TRACK", "HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "HF_HUB_DISABLE_TELEMETRY",
    "PROMPTFOO_DISABLE_TELEMETRY", "PROMPTFOO_DISABLE_UPDATE", "PROMPTFOO_DISABLE_SHARING",
    "PROMPTFOO_DISABLE_REMOTE_GENERATION",
)  # fmt: skip


def make(kind, url):
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(HERE, folder, dirs_exist_ok=True)  # so that logs name no path of ours
        Path(folder, "out").mkdir()
        variables = {
            **dict.fromkeys(OFFLINE, "1"),
            "PATH": os.environ["PATH"],
            "HOME": folder,
            "OPENAI_BASE_URL": f"{url}/v1",
            "OPENAI_API_KEY": "none",
        }
        subprocess.run([sys.executable, f"with_{kind}.py"], cwd=folder, env=variables, check=True)
        target = HERE.parent / "fixtures" / kind
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(Path(folder, "out"), target)


with serve() as address:
    for name in sys.argv[1:] or KINDS:
        make(name, address)
