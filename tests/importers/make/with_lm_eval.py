import json
import os
import subprocess
import sys
from pathlib import Path

from model import CAPITALS, WRONG, question

URL = os.environ["OPENAI_BASE_URL"]
rows = []
for number, (country, city) in enumerate(CAPITALS.items()):
    options = [WRONG[number % 5], WRONG[(number + 1) % 5]]
    options.insert(number % 3, city)
    row = {"question": question(country), "answer": city}
    rows.append(row | {"options": options, "label": number % 3, "names": [city, f"{city} City"]})


def task(name, documents, fields, **config):
    lines = (json.dumps({key: row[key] for key in ("question", *fields)}) for row in documents)
    Path(f"{name}.jsonl").write_text("\n".join(lines))
    config |= {
        "task": name,
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": f"{name}.jsonl"}},
        "test_split": "test",
        "doc_to_text": "{{question}}\nAnswer:",
    }
    Path("tasks").mkdir(exist_ok=True)
    Path("tasks", f"{name}.yaml").write_text(json.dumps(config))


def metrics(*names):
    return [{"metric": name} for name in names]


def run(out, route, model, tasks, *flags):
    chat = "chat" in route
    arguments = f"model={model},base_url={URL}/{'chat/' if chat else ''}completions"
    arguments += "" if chat else ",tokenizer_backend=remote"
    command = [sys.executable, "-m", "lm_eval", "--model", route, "--model_args", arguments]
    command += ["--tasks", tasks, "--include_path", "tasks", "--output_path", f"out/{out}"]
    subprocess.run([*command, "--log_samples", *flags], check=True)


generates = {"output_type": "generate_until", "generation_kwargs": {"until": ["\n"]}}
exact = metrics("exact_match")
task("capitals", rows, ["answer"], doc_to_target="answer", metric_list=exact, **generates)
first = {"function": "take_first"}
filters = [
    {"name": "strict-match", "filter": [{"function": "regex", "regex_pattern": r"^(\w+)$"}, first]},
    {"name": "flexible", "filter": [{"function": "regex", "regex_pattern": r"(\w+)"}, first]},
]
filtered = {"metric_list": exact, "filter_list": filters, **generates}
task("filtered", rows[:6], ["names"], doc_to_target="names", **filtered)
task(
    "choices",
    rows[:6],
    ["options", "label"],
    output_type="multiple_choice",
    doc_to_choice="options",
    doc_to_target="label",
    metric_list=metrics("acc", "acc_norm", "brier_score"),
)
likely = {"output_type": "loglikelihood", "metric_list": metrics("perplexity", "acc")}
task("last_word", rows[:4], ["answer"], doc_to_target=" {{answer}}", **likely)
rolling = {"output_type": "loglikelihood_rolling", "metric_list": metrics("word_perplexity")}
task("rolling", rows[:2], [], doc_to_target="question", **rolling)

for name in ("plain", "bold"):
    run("capitals", "local-chat-completions", name, "capitals", "--apply_chat_template")
run("filters", "local-chat-completions", "bold", "filtered", "--apply_chat_template")
run("likelihoods", "local-completions", "plain", "choices,last_word,rolling")

for path in Path("out").rglob("results_*.json"):  # these describe the machine
    results = json.loads(path.read_text().replace(f"{Path.cwd()}/", ""))
    path.write_text(json.dumps(results | {"pretty_env_info": ""}, indent=2))
