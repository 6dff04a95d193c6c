"""Writes the repository's `logs/`: lm-eval on two real models, asked for forty capitals.

    python tests/importers/make/example_logs.py NAME=URL NAME=URL

The URLs are OpenAI-compatible servers. The committed logs are of SmolLM2-135M-Instruct and
SmolLM2-360M-Instruct, at 8 bits behind llama.cpp. Only facts about the machine are removed.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from model import CAPITALS

LOGS = Path(__file__).resolve().parents[3] / "logs"
MORE = {
    "Portugal": "Lisbon", "Thailand": "Bangkok", "Hungary": "Budapest", "Sweden": "Stockholm",
    "Greece": "Athens", "Uganda": "Kampala", "Iran": "Tehran", "Belgium": "Brussels",
    "Venezuela": "Caracas", "Lebanon": "Beirut", "Croatia": "Zagreb", "Denmark": "Copenhagen",
    "Nigeria": "Abuja", "Pakistan": "Islamabad", "Uruguay": "Montevideo", "Romania": "Bucharest",
}  # fmt: skip
TASK = {
    "task": "capitals",
    "dataset_path": "json",
    "dataset_kwargs": {"data_files": {"test": "capitals.jsonl"}},
    "test_split": "test",
    "doc_to_text": "What is the capital of {{country}}? Answer with the city's name only.",
    "doc_to_target": "capital",
    "output_type": "generate_until",
    "generation_kwargs": {"until": ["\n"], "max_gen_toks": 40, "temperature": 0},
    "metric_list": [{"metric": "exact_match"}],
}

with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    rows = ({"country": country, "capital": city} for country, city in (CAPITALS | MORE).items())
    Path("capitals.jsonl").write_text("\n".join(map(json.dumps, rows)))
    Path("capitals.yaml").write_text(json.dumps(TASK))
    offline = {"HOME": folder, "HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1"}
    for name, _, url in (argument.partition("=") for argument in sys.argv[1:]):
        command = [sys.executable, "-m", "lm_eval", "--model", "local-chat-completions"]
        command += ["--model_args", f"model={name},base_url={url}/chat/completions"]
        command += ["--tasks", "capitals", "--include_path", ".", "--apply_chat_template"]
        subprocess.run([*command, "--log_samples", "--output_path", "out"], check=True, env=offline)
    for path in Path("out").rglob("results_*.json"):
        results = json.loads(path.read_text().replace(f"{Path.cwd()}/", ""))
        path.write_text(json.dumps(results | {"pretty_env_info": ""}, indent=2))
    shutil.rmtree(LOGS, ignore_errors=True)
    shutil.copytree("out", LOGS)
