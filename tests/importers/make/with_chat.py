"""Transcripts as a script would save them, from the objects of the two providers' own clients."""

import json
import os
from pathlib import Path

import anthropic
import openai
from model import question, weather

ASKED = {"paris": "What is the weather in Paris?", "peru": question("Peru")}


def with_openai(text):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": text}]
    tokens = 0
    while True:
        reply = openai.OpenAI().chat.completions.create(model="plain", messages=messages)
        tokens += reply.usage.total_tokens
        messages.append(reply.choices[0].message.model_dump())
        if not messages[-1]["tool_calls"]:
            return {"messages": messages, "usage": {"total_tokens": tokens}}
        for call in messages[-1]["tool_calls"]:
            result = weather(**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


def with_anthropic(text):
    url = os.environ["OPENAI_BASE_URL"].removesuffix("/v1")
    client = anthropic.Anthropic(base_url=url, api_key="none")
    messages = [{"role": "user", "content": text}]
    while True:
        reply = client.messages.create(model="bold", max_tokens=99, messages=messages)
        messages.append({"role": "assistant", "content": reply.model_dump()["content"]})
        results = [
            {"type": "tool_result", "tool_use_id": block.id, "content": weather(**block.input)}
            for block in reply.content
            if block.type == "tool_use"
        ]
        if not results:
            return {"system": "Be brief.", "messages": messages}
        messages.append({"role": "user", "content": results})


def rows(converse):
    for key, text in ASKED.items():
        row = converse(text)
        last = json.dumps(row["messages"][-1])
        yield {"id": key, **row, "reward": float("mild" in last or "Lima" in last)}


Path("out/openai.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows(with_openai)))
Path("out/anthropic.json").write_text(json.dumps([*rows(with_anthropic)], indent=1) + "\n")
