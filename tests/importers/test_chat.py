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
        [{"prompt": [ASKED], "completion": [REPLY]}],
        [{"prompt": "Hello?", "completion": [REPLY]}],
        [{"messages": [ASKED], "choices": [{"message": REPLY}]}],
        [{"messages": [ASKED], "response": {"message": REPLY, "done": True}}],
        [{"request": {"input": [ASKED]}, "response": {"output": [REPLY]}}],
        [{"body": {"messages": [ASKED]}, "response": {"body": {"choices": [{"message": REPLY}]}}}],
        [{"contents": [ASKED], "response": {"candidates": [{"content": REPLY}]}}],
        [{"messages": [{"type": "human", "content": "Hello?"}, {"type": "ai", "content": "Hi."}]}],
        [
            {
                "conversations": [
                    {"from": "human", "value": "Hello?"},
                    {"from": "gpt", "value": "Hi."},
                ]
            }
        ],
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
    fields |= {"answer": 18, "totalTokens": 50, "elapsed": 2.5}
    fields |= {"turns": 4, "correct": "true", "scores": {"tone": 0.5}, "cost": 0.1, "expected": 7}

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


def paired(project, *paths):
    (found,) = project.json("import", *paths)["comparisons"]
    return found["baseline"], found["agent"], found["n"], found["diff"]


def test_a_file_that_holds_two_models_is_two_agents(project, tmp_path):
    rows = [chat(f"Q{n}", model=m, score=int(m == "b")) for n in range(3) for m in "ab"]
    write_lines(tmp_path / "log.jsonl", rows)

    assert paired(project, "log.jsonl") == ("log (model=a)", "log (model=b)", 3, 1)


def test_a_folder_with_a_file_for_each_conversation_is_one_agent(project, tmp_path):
    for score, name in enumerate("ab"):
        for n in range(3):
            write_lines(tmp_path / "runs" / name / f"{n}.json", [chat(f"Q{n}", score=score)])
        write_lines(tmp_path / "two" / f"{name}.json", [chat("Q", score=score)])

    assert paired(project, "runs") == ("a", "b", 3, 1)
    assert paired(project, "two") == ("a", "b", 1, 1)


def test_neither_few_shot_examples_nor_a_replys_id_name_the_scenario(project, tmp_path):
    plain = [chat(f"Q{n}", id=f"chatcmpl-{n}", score=0) for n in range(3)]
    shots = [{"messages": [ASKED, REPLY, *row["messages"]], "score": 1} for row in plain]
    write_lines(tmp_path / "a.jsonl", plain)
    write_lines(tmp_path / "b.jsonl", shots)

    assert paired(project, "a.jsonl", "b.jsonl") == ("a", "b", 3, 1)


def test_an_error_that_was_logged_without_its_messages_keeps_its_scenario(project, tmp_path):
    rows = [chat(f"Q{n}", id=n, score=1, info={"level": n}) for n in range(2)]
    write_lines(tmp_path / "a.jsonl", [{"id": 0, "error": "429"}, rows[1]])
    write_lines(tmp_path / "b.jsonl", rows)

    project.json("import", "a.jsonl", "b.jsonl", exit_code=3)

    assert project.sql("select data from scenarios order by scenario_id") == [
        {"data": {"id": str(n), "input": f"Q{n}", "info": {"level": n}}} for n in range(2)
    ]


def test_files_of_one_name_are_told_apart_by_folder_however_the_path_is_written(project, tmp_path):
    for name in "ab":
        write_lines(tmp_path / "runs" / name / "log.jsonl", [chat("Q", name, score=1)])

    report = project.json("import", "runs")

    assert [*report["agents"]] == ["log (folder=a)", "log (folder=b)"]
    assert project.json("import", tmp_path / "runs")["run_id"] == report["run_id"]


@pytest.mark.parametrize("place", [0, 2])
@pytest.mark.parametrize(
    "crash", [{"error": "KeyError"}, {"messages": []}, {"error": "KeyError", "question": "Bare"}]
)
def test_a_scored_crash_without_messages_counts_against_its_agent(project, tmp_path, crash, place):
    rows = [chat(f"Q{n}", id=n, score=1) for n in range(4)]
    write_lines(tmp_path / "b.jsonl", rows)
    rows[place] = {"id": place, "score": 0, **crash}
    write_lines(tmp_path / "a.jsonl", rows)

    assert paired(project, "a.jsonl", "b.jsonl") == ("a", "b", 4, 0.25)
    assert project.sql("select data->>'input' as asked from scenarios order by 1") == [
        {"asked": f"Q{n}"} for n in range(4)
    ]


def test_an_agent_that_routes_between_models_stays_one_agent(project, tmp_path):
    for score, name in enumerate("ab"):
        rows = [chat(f"Q{n}", model=("small", "large")[n % 2], score=score) for n in range(4)]
        write_lines(tmp_path / f"{name}.jsonl", rows)

    assert paired(project, "a.jsonl", "b.jsonl") == ("a", "b", 4, 1)


def test_a_grade_comes_before_other_numbers_and_spending_under_metrics_is_no_score(tmp_path):
    spent = {"latency_ms": 250, "total_tokens": 50, "cost": 0.1, "on_time": 1}
    row = ROW | {"level": 3, "metrics": spent, "isCorrect": True}

    (sample,) = samples(write_lines(tmp_path / "log.jsonl", [row]))

    assert [*sample.values] == ["isCorrect", "level", "on_time"]
    assert (sample.latency_s, sample.usage.tokens, sample.usage.cost_usd) == (0.25, 50, 0.1)
