import json

import pytest

from evalspec.trace import Image, ToolCall
from evalspec.transcripts import read_transcript
from tests.importers.logs import FIXTURES, chat, data_of, lines, means, samples, write_lines

LOGS = FIXTURES / "chat"
ROW = chat("Hello?", "Hi.")
ASKED, REPLY = ROW["messages"]


def test_both_shapes_give_the_same_conversation_and_tool_calls(project):
    report = project.json("import", LOGS)

    assert means(report) == {("anthropic", "reward"): 1, ("openai", "reward"): 0.5}
    own = sum(row["usage"]["total_tokens"] for row in lines(LOGS / "openai.jsonl"))
    assert [agent["tokens"] for agent in report["agents"].values()] == [None, own]
    for row in project.sql("select messages from trials where scenario_id = 'paris'"):
        roles = [message["role"] for message in row["messages"]]
        assert roles == ["system", "user", "assistant", "tool", "assistant"]
    assert project.sql("select tool, arguments, result from tool_calls") == 2 * [
        {"tool": "weather", "arguments": {"city": "Paris"}, "result": "It is 18 degrees in Paris."}
    ]


@pytest.mark.parametrize(
    "documents",
    [
        [ROW, ROW],
        [[ROW, ROW]],
        [ROW["messages"]],
        [[ROW["messages"], ROW["messages"]]],
        [ASKED, REPLY],
        [{"model": "m", "conversations": [ROW]}],
        [{"traj": ROW["messages"]}],
        [{"messages": [ASKED], "response": "Hi."}],
        [{"request": {"messages": [ASKED]}, "response": {"choices": [{"message": REPLY}]}}],
        [
            {
                "request": {"messages": [ASKED]},
                "response": {"role": "assistant", "content": [{"type": "text", "text": "Hi."}]},
            }
        ],
    ],
)
def test_the_usual_ways_to_save_a_conversation(tmp_path, documents):
    found = samples(write_lines(tmp_path / "log.json", documents))

    assert {(s.agent, s.input, s.output, len(s.messages)) for s in found} == {
        ("log", "Hello?", "Hi.", 2)
    }


def test_bookkeeping_is_no_score(tmp_path):
    fields = {"task_id": 3, "trial": 0, "created": 17, "temperature": 1, "latency_ms": 250}
    fields |= {"turns": 4, "correct": True, "scores": {"tone": 0.5}, "cost": 0.1, "expected": 7}

    (sample,) = samples(write_lines(tmp_path / "log.jsonl", [ROW | fields]))

    assert [*sample.values.items()] == [("correct", 1), ("turns", 4), ("tone", 0.5)]
    assert (sample.id, sample.expected, sample.latency_s, sample.usage.cost_usd) == (
        3,
        7,
        0.25,
        0.1,
    )


def test_numbered_trials_are_repeats_even_if_a_simulated_user_opens_differently(project, tmp_path):
    rows = [chat(f"Opening {n}", task_id=7, trial=n, reward=n % 2) for n in range(4)]
    write_lines(tmp_path / "log.jsonl", rows)

    project.json("import", "log.jsonl")

    assert project.sql(
        "select scenario_id, list(repeat order by repeat) as repeats from trials group by all"
    ) == [{"scenario_id": "7", "repeats": [1, 2, 3, 4]}]


def test_a_reused_call_id_gets_the_result_that_follows_it(tmp_path):
    said = [ASKED]
    for number in (1, 2):
        use = {"type": "tool_use", "id": "same", "name": "count", "input": {"n": number}}
        result = {
            "type": "tool_result",
            "tool_use_id": "same",
            "content": f"got {number}",
            "is_error": number == 2,
        }
        said += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]

    (sample,) = samples(write_lines(tmp_path / "log.jsonl", [{"messages": said}]))

    assert [(c.arguments["n"], c.result, c.is_error) for c in data_of(sample, ToolCall)] == [
        (1, "got 1", False), (2, "got 2", True),
    ]  # fmt: skip


def test_responses_items_images_and_data_are_read():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/gif", "data": "AA"}}
    rows = [{"id": 1, "text": "a row"}]

    user, asked, told, data = read_transcript(
        [
            {"role": "user", "content": [{"type": "input_text", "text": "Look."}, image]},
            {"type": "function_call", "call_id": "c", "id": "fc", "name": "see", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "c", "output": "A cat."},
            {"role": "tool", "content": rows},
        ]
    )

    assert (user.text, user.parts[1]) == ("Look.", Image("data:image/gif;base64,AA"))
    assert (asked.tool_calls[0].id, told.tool_call_id, told.text) == ("c", "c", "A cat.")
    assert json.loads(data.text) == rows


def test_a_recorded_agent_reads_anthropics_shape_too(project):
    file = str(LOGS / "anthropic.json")
    agent = {"recorded": file, "map": {"messages": "{{ reply.messages }}"}}
    project.spec(
        scenarios=file,
        agents={"a": agent},
        metrics={"calls": {"value": "{{ tool_calls | length }}"}},
    )

    assert means(project.run()) == {("a", "calls"): 0.5}
