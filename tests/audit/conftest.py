import json
import random

import pytest

SIZE = 30
TOWNS = [
    a + b
    for a in ("Bram", "Cold", "Dun", "Elver", "Fen", "Gal")
    for b in ("wick", "mere", "stow", "ford", "ley")
]
LETTERS = random.Random(3).sample("ABCD" * 8, SIZE)


def knows(n, agent):
    """The old agent is right on 18 scenarios, and the new on 24."""
    return n % 5 < 3 if agent == "old" else n % 5 != 1


def town(n, agent):
    return TOWNS[n] if knows(n, agent) else f"Nowhere{agent}{'abcdefghijklmnopqrstuvwxyzABCD'[n]}"


def letter(n, agent):
    step = 0 if knows(n, agent) else 1 + (n // 5 + len(agent) + (agent == "old")) % 3
    return "ABCD"[("ABCD".index(LETTERS[n]) + step) % 4]


def matching(use, actual="{{ output }}", expected="{{ scenario.answer }}", **more):
    return {"use": use, "with": {"actual": actual, "expected": expected, **more}}


def warned(findings):
    return [found for found in findings if found["severity"] == "warning"]


@pytest.fixture
def recorded(project):
    """The findings on the agents old and new, whose outputs are a function of scenario and name."""

    def findings(
        output, metrics, answers=TOWNS, fields=lambda n: {}, agents=("old", "new"), **more
    ):
        for agent in agents:
            rows = ({"id": n, "output": output(n, agent)} for n in range(len(answers)))
            project.write(f"{agent}.jsonl", "\n".join(map(json.dumps, rows)))
        mapped = {"output": "{{ reply.output }}"}
        project.spec(
            agents={agent: {"recorded": f"{agent}.jsonl", "map": mapped} for agent in agents},
            scenarios=[
                {"id": n, "question": f"Where is stop {n}?", "answer": answer, **fields(n)}
                for n, answer in enumerate(answers)
            ],
            metrics=metrics,
            **more,
        )
        return project.run()["findings"]

    return findings
