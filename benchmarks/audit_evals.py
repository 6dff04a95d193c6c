"""Seeded, sound evals of many shapes, for audit.py to plant faults in.

What each agent will answer is drawn in advance, from its skill and the scenario's difficulty, and
is then served as recorded rows, by a Python function or by a loopback model server.
"""

import json
import math
import random
from functools import cache
from pathlib import Path

WORDS = "amber birches cedar delta ember fjord grove heath inlet jade knoll larch marsh".split()  # noqa: SIM905
TAGS = ["bug", "docs", "speed", "safety", "style", "tests"]
FILES = ["app.py", "cli.py", "db.py", "web.py"]
STYLES = ["python", "python", "recorded", "prompt", "retrying"]
PROMPT = "{{ scenario.question }}|{{ scenario.context }}"
ANSWERS = {"actual": "{{ output.answer }}", "expected": "{{ scenario.answer }}"}
TAGGED = {"actual": "{{ output.tags }}", "expected": "{{ scenario.tags }}"}
CITED = {"actual": "{{ output.cites }}", "expected": "{{ vars.files }}"}
PRIMARY = [
    {"use": "exact_match", "with": ANSWERS, "reference": {"answer": "{{ scenario.answer }}"}},
    {"use": "contains", "with": ANSWERS},
    {"use": "token_f1", "with": ANSWERS},
    {"value": "{{ output.answer | trim | lower == scenario.answer }}"},
]
OTHERS = {
    "grounding": {"use": "set_precision", "with": CITED},
    "grade": {"value": "{{ output.grade }}", "range": [0, 10]},
    "tokens": {"value": "{{ trial.tokens }}", "better": "lower"},
    "length": {"value": "{{ output.answer | length }}", "better": "neither"},
    "untagged": {"use": "set_missing", "with": TAGGED, "range": [0, 3]},
}
FIELDS = {
    "answer": {"type": "string"},
    "tags": {"type": "array", "items": {"enum": TAGS}},
    "cites": {"type": "array", "items": {"type": "string"}},
    "grade": {"type": "number", "minimum": 0, "maximum": 10},
    "draft": {"type": "boolean"},
}


def copy(value):
    return json.loads(json.dumps(value))


def schema(**fields):
    return {"type": "object", "properties": fields, "required": list(fields)}


class Eval:
    """`spec`, `scenarios`, `trials` and `judge` may be changed until `write`."""

    def __init__(self, rng, url, style=None, least_agents=1, judged=None):
        self.rng, self.url, self.style = rng, url, style or rng.choice(STYLES)
        self.size = round(10 * 20 ** rng.random())  # 10 to 200, evenly on a log scale
        self.repeats = rng.choice([1, 1, 2, 3]) if self.size < 80 else 1
        self.agents = ["base", "new", "other"][: max(least_agents, rng.choice([1, 2, 2, 2, 3]))]
        self.topics = [f"t{n}" for n in range(rng.randint(2, min(6, self.size // 4)))]
        self.answers = rng.choice([WORDS[:2], WORDS[:4], WORDS, _phrases(rng)])
        self.scenarios = [self._scenario(number) for number in range(self.size)]
        by_topic = {topic: rng.gauss(0, 0.5) for topic in self.topics}
        difficulty = [by_topic[row["topic"]] + rng.gauss(0, 1) for row in self.scenarios]
        self.trials = [t for agent in self.agents for t in self._trials(agent, difficulty)]
        self.judge = {"noise": rng.uniform(0.02, 0.12), "flips": rng.uniform(0, 0.06), "bias": 0}
        self.labels = []
        self.spec = self._spec()
        self.metrics = self.spec["metrics"]
        if rng.random() < 0.15 if judged is None else judged:
            self._add_judge()

    def _scenario(self, number):
        return {
            "id": f"s{number}",
            "question": f"question {number}",
            "context": self.rng.choice(WORDS),
            "topic": self.topics[number % len(self.topics)],
            "answer": self.rng.choice(self.answers),
            "tags": self.rng.sample(TAGS, self.rng.randint(1, 3)),
        }

    def _trials(self, agent, difficulty):
        rng = self.rng
        skill, failing = rng.uniform(-1.2, 2.6), rng.choice([0, 0, 0, 0.02, 0.05, 0.1])
        tokens, spread = rng.uniform(200, 20_000), rng.uniform(0.2, 1)
        for row, hardness in zip(self.scenarios, difficulty, strict=True):
            for repeat in range(1, self.repeats + 1):
                yield {
                    "agent": agent,
                    "id": row["id"],
                    "topic": row["topic"],
                    "question": row["question"],
                    "repeat": repeat,
                    "output": self.output(row, 1 / (1 + math.exp(hardness - skill))),
                    "tokens": round(tokens * rng.lognormvariate(hardness * 0.3, spread)) + 1,
                    "error": "turn limit" if rng.random() < failing else "",
                    "drafts": rng.choices([0, 1, 2, 9], [70, 22, 7, 1])[0],
                }

    def output(self, row, chance):
        """An answer that is right with this chance, and is as good in other ways."""
        rng = self.rng
        wrong = rng.choice([answer for answer in self.answers if answer != row["answer"]])
        right, kept = rng.random() < chance, [t for t in row["tags"] if rng.random() < chance]
        cites = [
            rng.choice(FILES) if rng.random() < chance else f"made_up_{n}.py"
            for n in range(rng.choice([0, 1, 2, 3, 3, 4]))
        ]
        return {
            "answer": row["answer"] if right else "" if rng.random() < 0.03 else wrong,
            "tags": list(dict.fromkeys(kept + rng.sample(TAGS, rng.randint(0, 1)))),
            "cites": cites,
            "grade": min(10, max(0, round(rng.gauss(3 + 3 * chance + 3 * right, 1.5)))),
            "draft": False,
        }

    def _spec(self):
        rng = self.rng
        others = {name: metric for name, metric in OTHERS.items() if rng.random() < 0.4}
        tagging = {"use": rng.choice(["set_f1", "set_recall"]), "with": TAGGED}
        spec = {
            "vars": {"files": FILES},
            "models": {name: self.model(name) for name in ("default", "grader")},
            "prompts": {},
            "schemas": {"reply": schema(**FIELDS)},
            "agents": {},
            "scenarios": {"file": "scenarios.jsonl", "expected": ["answer"]},
            "repeats": self.repeats,
            "metrics": {"correct": rng.choice(PRIMARY), "tagging": tagging, **others},
            "compare": {"agents": self.agents, "slices": ["topic"]},
        }
        for agent in self.agents:
            self._declare(agent, spec)
        return copy(spec)

    def model(self, name):
        return {"model": f"openai/{name}", "api_base": self.url, "concurrency": 2}

    def _declare(self, agent, spec):
        mapped = {key: f"{{{{ reply.{key} }}}}" for key in ("output", "tokens", "error")}
        request = {"text": PROMPT, "agent": agent, "repeat": "{{ trial.repeat }}"}
        declared = {"python": f"{__file__}:respond", "request": request, "map": mapped}
        if self.style == "recorded":
            declared = {"recorded": f"{agent}.jsonl", "map": mapped}
        if self.style == "prompt":
            spec["prompts"][agent] = f"{agent}|{{{{ trial.repeat }}}}|{PROMPT}"
            declared = {"prompt": agent}
        spec["agents"][agent] = declared | {"output": "reply"}
        if self.style == "retrying":
            request["attempt"] = "{{ input.attempt }}"
            spec["agents"][f"{agent}_writer"] = spec["agents"][agent]
            step = {
                "name": "write",
                "agent": f"{agent}_writer",
                "with": {"attempt": "{{ rejected.attempt + 1 if rejected else 0 }}"},
                "retry": {"attempts": 3, "problems": "{{ ['a draft'] if output.draft else [] }}"},
            }
            spec["schemas"]["reply"]["properties"]["attempt"] = {"type": "integer"}
            spec["agents"][agent] = {"steps": [step]}

    def _add_judge(self):
        self.spec["prompts"]["rubric"] = "{{ scenario.answer }}|{{ output.answer }}"
        judge = {"prompt": "rubric", "model": "grader", "samples": self.rng.choice([1, 1, 2, 3])}
        self.metrics["judged"] = {"judge": judge}
        if self.rng.random() < 0.5:
            self.label(self.rng.randint(10, 40))

    def label(self, size):
        self.metrics["judged"]["judge"]["labels"] = "labels.jsonl"
        rows = [self.rng.choice(self.scenarios) for _ in range(size)]
        outputs = [self.output(row, 0.5) for row in rows]
        self.labels = [
            {"scenario": row["id"], "output": given, "score": int(given["answer"] == row["answer"])}
            for row, given in zip(rows, outputs, strict=True)
        ]

    def verdict(self, prompt):
        """The judge's score: about right, unless it slips or is lenient."""
        wanted, given = prompt.split("|", 1)
        good = f"\n{wanted}\n" in given or self.rng.random() < self.judge["bias"]
        good ^= self.rng.random() < self.judge["flips"]
        return min(1, max(0, self.rng.gauss(0.95 if good else 0.05, self.judge["noise"])))

    def write(self, folder):
        files = {"scenarios": self.scenarios, "labels": self.labels}
        files |= {agent: [t for t in self.trials if t["agent"] == agent] for agent in self.agents}
        for name, rows in files.items():
            (folder / f"{name}.jsonl").write_text("".join(f"{json.dumps(r)}\n" for r in rows))
        (folder / "spec.yaml").write_text(json.dumps(self.spec, indent=1))
        return folder / "spec.yaml"


def _phrases(rng):
    return [" ".join(rng.sample(WORDS, 3)) for _ in range(30)]


@cache
def _drawn(path):
    rows = map(json.loads, path.read_text().splitlines())
    return {(row["question"], row["repeat"]): row for row in rows}


def drawn(agent, text, repeat):
    return _drawn(Path.cwd() / f"{agent}.jsonl")[text.partition("|")[0], int(repeat)]


async def respond(agent, text, repeat, attempt=None, **_):
    trial = drawn(agent, text, repeat)
    if attempt is None:
        return trial
    progress = {"attempt": attempt, "draft": attempt < trial["drafts"]}
    return trial | {"output": trial["output"] | progress}


def seeded(*parts):
    return random.Random(repr(parts))
