"""The workload in other Python harnesses: `harnesses.py NAME URL AT_ONCE`, beside rows.jsonl.

Each imports only what it needs, and prints the share of right answers.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

NAME, URL, AT_ONCE = sys.argv[1], sys.argv[2], int(sys.argv[3])
ROWS = [json.loads(line) for line in Path("rows.jsonl").read_text().splitlines()]


async def share_right(ask) -> float:
    waiting, right = iter(ROWS), []

    async def worker():
        for row in waiting:
            reply = await ask([{"role": "user", "content": row["question"]}])
            right.append(reply["choices"][0]["message"]["content"] == row["answer"])

    await asyncio.gather(*(worker() for _ in range(AT_ONCE)))
    return sum(right) / len(right)


async def bare_http() -> float:
    from aiohttp import ClientSession, TCPConnector

    async with ClientSession(connector=TCPConnector(limit=0)) as session:

        async def ask(messages):
            body = {"model": "stub", "messages": messages}
            return await (await session.post(f"{URL}/chat/completions", json=body)).json()

        return await share_right(ask)


async def bare_litellm() -> float:
    os.environ["LITELLM_OFFLINE_MODE"] = "true"
    from litellm import acompletion

    endpoint = {"api_base": URL, "api_key": "none", "max_retries": 0}
    return await share_right(lambda messages: acompletion("openai/stub", messages, **endpoint))


async def pydantic_evals() -> float:
    os.environ |= {"OPENAI_BASE_URL": URL, "OPENAI_API_KEY": "none"}
    from pydantic_ai import Agent
    from pydantic_evals import Case, Dataset, evaluators

    agent = Agent("openai-chat:stub")

    async def task(question):
        result = await agent.run(question)
        return result.output

    dataset = Dataset(
        name="doubling",
        cases=[Case(inputs=row["question"], expected_output=row["answer"]) for row in ROWS],
        evaluators=[evaluators.EqualsExpected()],
    )
    report = await dataset.evaluate(task, max_concurrency=AT_ONCE, progress=False)
    return report.averages().assertions


def inspect_ai() -> float:
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.scorer import match

    os.environ |= {"STUB_BASE_URL": URL, "STUB_API_KEY": "none"}
    samples = [Sample(input=row["question"], target=row["answer"]) for row in ROWS]
    task = inspect_ai.Task(dataset=samples, scorer=match("exact"))
    logs = inspect_ai.eval(task, "openai-api/stub/stub", max_connections=AT_ONCE, display="none")
    return logs[0].results.scores[0].metrics["accuracy"].value


score = globals()[NAME]()
print(f"{asyncio.run(score) if asyncio.iscoroutine(score) else score:.3f}")
