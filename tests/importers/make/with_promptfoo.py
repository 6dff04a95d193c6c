import json
import os
import subprocess
from pathlib import Path

from model import CAPITALS, question


def provider(model, **config):
    config["apiBaseUrl"] = os.environ["OPENAI_BASE_URL"]
    return {"id": f"openai:chat:{model}", "config": config}


def run(outputs, config, *flags):
    Path("promptfooconfig.json").write_text(json.dumps(config))
    written = [part for name in outputs for part in ("-o", f"out/{name}")]
    command = ["promptfoo", "eval", "--no-cache", "--no-table", "-j", "1", *written, *flags]
    if subprocess.run(command, check=False).returncode not in (0, 100):  # 100: some tests failed
        raise SystemExit("promptfoo broke")


def test(country, city):
    return {"vars": {"question": question(country), "answer": city}}


tests = [test(*pair) for pair in CAPITALS.items()]
exact = {"type": "equals", "value": "{{answer}}", "metric": "exact"}
loose = {"type": "icontains", "value": "{{answer}}", "metric": "mentions", "weight": 3}
run(
    ["two_providers.json"],
    {
        "prompts": ["{{question}}"],
        "providers": [provider("plain"), provider("bold")],
        "defaultTest": {"assert": [exact, loose]},
        "tests": tests[:4],
    },
)
chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "{{question}}"}]
run(
    ["two_prompts.json"],
    {
        "prompts": [{"raw": "{{question}}", "label": "bare"}, json.dumps(chat)],
        "providers": [provider("plain")],
        "defaultTest": {"assert": [exact]},
        "tests": [tests[0] | {"description": "an easy one"}, tests[1]],
    },
    *("--repeat", "2"),
)
rubric = {"type": "llm-rubric", "value": "It is brief.", "provider": provider("judge")}
definition = {"name": "weather", "parameters": {"type": "object", "properties": {}}}
run(
    ["errors.json", "errors.jsonl"],
    {
        "prompts": ["{{question}}"],
        "providers": [provider("gpt-4o", tools=[{"type": "function", "function": definition}])],
        "tests": [
            tests[0] | {"assert": [exact, rubric]},
            tests[1] | {"assert": [exact]},
            test("Narnia", "Cair Paravel") | {"assert": [exact]},
            {"vars": {"question": "What is the weather in Oslo?"}},
        ],
    },
)
