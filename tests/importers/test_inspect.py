import json

import pytest

from evalspec.trace import Image, ToolCall
from tests.importers.logs import FIXTURES, caveats, data_of, means, members, samples, write_archive

LOGS = FIXTURES / "inspect"
PLAIN = "openai-api/lab/plain"


def test_means_and_tokens_are_inspects_own(project):
    report = project.json("import", LOGS / "capitals")

    for path in (LOGS / "capitals").iterdir():
        header = members(path)["header.json"]
        agent = header["eval"]["model"]
        for score in header["results"]["scores"]:
            own = score["metrics"].get("accuracy") or score["metrics"]["mean"]
            assert means(report)[agent, score["name"]] == pytest.approx(own["value"])
        assert (
            report["agents"][agent]["tokens"]
            == header["stats"]["model_usage"][agent]["total_tokens"]
        )
    assert len(means(report)) == 6
    assert not caveats(report)
    assert report["comparisons"][0]["n"] == 4
    assert project.sql("select max(repeat) as epochs from trials") == [{"epochs": 2}]
    assert project.sql("select data from scenarios where scenario_id = 'Peru'")[0]["data"] == {
        "id": "Peru", "input": "What is the capital of Peru?", "expected": "Lima", "letters": 4,
    }  # fmt: skip


def test_a_tool_loop_is_stored_call_by_call_with_its_grader_apart(project):
    held = members(LOGS / "tools.eval")
    events = [e for name, s in held.items() if name.startswith("samples/") for e in s["events"]]

    report = project.json("import", LOGS / "tools.eval")

    spent = report["spending"]
    total = held["header.json"]["stats"]["model_usage"][PLAIN]["total_tokens"]
    assert spent["agent"]["tokens"] + spent["judge"]["tokens"] == total
    assert report["agents"][PLAIN]["tokens"] == spent["agent"]["tokens"]
    assert spent["judge"]["calls"] == 4
    assert report["calls"] == sum(event["event"] == "model" for event in events)
    tools = project.sql("from tool_calls order by trial_id, seq")
    assert len(tools) == sum(event["event"] == "tool" for event in events)
    assert [(t["result"], t["is_error"]) for t in tools[1:2]] == [("There is no such city.", True)]
    (last,) = project.sql("select request from calls where trial_id like '%-1' and turn = 2")
    sent = last["request"]["messages"]
    assert [message["role"] for message in sent] == ["system", "user", "assistant", "tool"]
    assert sent[0]["content"].startswith("Answer with the name alone.")
    assert "attachment://" not in json.dumps([sent, tools], default=str)


def test_every_layout_gives_the_same_samples():
    def seen(path):
        return [
            (
                s.id,
                s.input,
                s.expected,
                s.output,
                s.values,
                s.messages,
                s.usage.tokens,
                [span.data for span in s.spans if span.purpose == "agent"],
            )
            for s in samples(path)
        ]

    archived = seen(LOGS / "tools.eval")

    assert seen(LOGS / "chunked/tools.eval") == archived
    assert seen(LOGS / "tools.json") == archived[:2]


def test_images_and_limits_are_kept():
    *_, looping, picture = samples(LOGS / "tools.eval")

    assert (looping.status, looping.reason) == ("ok", "reached its message limit of 7")
    (image,) = (part for part in picture.messages[1].parts if isinstance(part, Image))
    assert image.url.startswith("data:image/png;base64,")
    assert picture.input == "What is the weather in Oslo?"


def test_an_errored_sample_and_an_unscored_one_are_left_out_as_inspect_does(project):
    report = project.json("import", LOGS / "errors.eval", exit_code=3)

    assert means(report) == pytest.approx({(PLAIN, "match"): 2 / 3, (PLAIN, "undecided"): 1})
    assert report["agents"][PLAIN]["errors"] == 1
    assert not caveats(report)
    assert "--resume" not in project.cli("report").stdout


def test_an_unfinished_log_says_so(project, tmp_path):
    held = members(LOGS / "no_system_prompt.eval")
    del held["header.json"], held["samples/Japan_epoch_1.json"]
    write_archive(tmp_path / "killed.eval", held)

    stopped = project.json("import", LOGS / "unfinished.eval", exit_code=3)
    killed = project.json("import", "killed.eval")

    assert 'its status is "error", and it holds 4 of 5 samples' in caveats(stopped)
    assert 'its status is "started", and it holds 3 of 4 samples' in caveats(killed)


def test_a_figure_that_is_no_mean_is_explained(project, tmp_path):
    held = members(LOGS / "reducers.eval")
    held["samples/Peru_epoch_2.json"]["scores"]["match"]["value"] = "C"
    for score, value in zip(held["header.json"]["results"]["scores"], (0.75, 1), strict=True):
        score["metrics"]["accuracy"]["value"] = value
    write_archive(tmp_path / "log.eval", held)

    printed = " ".join(project.cli("import", "log.eval").stdout.split())

    assert "has 0.750 on match where its log reports 1.000. Inspect reduces" in printed
    assert "epochs with max" in printed


def test_one_model_is_two_agents_where_its_solver_differs(project):
    report = project.json("import", LOGS / "no_system_prompt.eval", LOGS / "capitals")

    assert list(report["agents"]) == [
        f"{PLAIN} (solver=generate)",
        "openai-api/lab/bold",
        f"{PLAIN} (solver=system_message+generate)",
    ]


def test_a_retry_replaces_the_samples_that_it_repeats(project, tmp_path):
    held = members(LOGS / "errors.eval")
    mended = held["samples/France_epoch_1.json"]
    held["samples/Narnia_epoch_1.json"].update(error=None, scores=mended["scores"])
    del held["header.json"]["results"]
    write_archive(tmp_path / "retry.eval", held)

    report = project.json("import", "retry.eval", LOGS / "errors.eval")

    assert report["agents"][PLAIN]["trials"] == 4
    assert means(report)[PLAIN, "match"] == 0.75
    assert caveats(report) == "Left out 4 samples that another of the logs has too."


def _altered(tmp_path, change):
    held = members(LOGS / "tools.eval")
    change(held["samples/1_epoch_1.json"])
    return samples(write_archive(tmp_path / "log.eval", held))[0]


def test_each_form_of_score_becomes_inspects_number_or_none(tmp_path):
    given = {"a": "P", "b": "N", "c": "Yes", "d": "0.25", "e": True, "f": "cat", "g": [1]}
    scores = {name: {"value": value} for name, value in given.items()}
    scores |= {"x": {"value": {"same": 1, "own": "C"}}, "y": {"value": {"same": 0}}}

    sample = _altered(tmp_path, lambda sample: sample.update(scores=scores))

    assert sample.values == {
        "a": 0.5, "b": 0, "c": 1, "d": 0.25, "e": 1, "f": None, "g": None,
        "x/same": 1, "own": 1, "y/same": 0,
    }  # fmt: skip


def test_a_call_made_inside_a_tool_has_that_tool_as_its_parent(tmp_path):
    def add_inner_call(sample):
        events = sample["events"]
        place = next(n for n, event in enumerate(events) if event["event"] == "tool")
        span = next(e for e in events if e["event"] == "span_begin" and e["type"] == "tool")
        call = next(event for event in events if event["event"] == "model")
        events.insert(place + 1, call | {"span_id": span["id"]})

    first, tool, inner, second, _ = _altered(tmp_path, add_inner_call).spans

    assert (inner.parent_id, first.parent_id, second.parent_id) == (tool.id, None, None)
    assert second.data.thread == first.data.thread != inner.data.thread


def test_a_sample_without_events_keeps_its_tokens_and_tool_calls(tmp_path):
    sample = _altered(tmp_path, lambda sample: sample.update(events=[]))

    own = members(LOGS / "tools.eval")["samples/1_epoch_1.json"]["model_usage"][PLAIN]
    assert sample.usage.tokens == own["total_tokens"]
    assert [call.arguments for call in data_of(sample, ToolCall)] == [{"city": "Paris"}]
