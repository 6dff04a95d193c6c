import json

import pytest

from evalspec.trace import ToolCall
from tests.importers.logs import FIXTURES, caveats, data_of, lines, means, samples, write_lines

LOGS = FIXTURES / "promptfoo"


def columns(name):
    return json.loads((LOGS / name).read_text())["results"]["prompts"]


def test_means_and_tokens_are_promptfoos_own(project):
    report = project.json("import", LOGS / "two_providers.json")

    for column in columns("two_providers.json"):
        agent, own = column["provider"], column["metrics"]
        assert means(report)[agent, "pass"] == own["testPassCount"] / 4
        assert means(report)[agent, "score"] == own["score"] / 4
        for name in ("exact", "mentions"):
            assert (
                means(report)[agent, name]
                == own["namedScores"][name] / own["namedScoreWeights"][name]
            )
        assert report["agents"][agent]["tokens"] == own["tokenUsage"]["total"]
        assert report["agents"][agent]["cost_usd"] is None  # promptfoo writes 0 for no price
    assert report["primary"] == "pass"
    assert [row["why"] for row in report["imported"]["figures"]] == [None] * 8
    (peru,) = project.sql("select data from scenarios where scenario_id like '%Peru%'")
    assert peru["data"]["expected"] == "Lima"


def test_prompts_are_agents_and_repeats_are_repeats(project):
    report = project.json("import", LOGS / "two_prompts.json")

    assert list(report["agents"]) == [
        "openai:chat:plain (prompt=bare)",
        "openai:chat:plain (prompt 2)",
    ]
    assert project.sql(
        "select scenario_id, max(repeat) as n from trials group by all order by 1"
    ) == [
        {"scenario_id": "What is the capital of Peru?", "n": 2},
        {"scenario_id": "an easy one", "n": 2},
    ]


def test_an_error_is_no_failure_and_the_difference_is_explained(project):
    report = project.json("import", LOGS / "errors.json", exit_code=3)

    ((agent, result),) = report["agents"].items()
    own = columns("errors.json")[0]["metrics"]
    assert (result["errors"], result["failed"]) == (1, 0)
    assert means(report)[agent, "pass"] == pytest.approx(2 / 3)
    assert "0.667 on pass where its log reports 0.500" in caveats(report)
    assert "promptfoo counts 1 error as 0" in caveats(report)
    assert result["cost_usd"] == pytest.approx(own["cost"]) and own["cost"] > 0
    assert report["spending"]["judge"]["tokens"] == own["tokenUsage"]["assertions"]["total"]


def test_json_lines_and_sorted_keys_give_the_same_samples(tmp_path):
    document = json.loads((LOGS / "errors.json").read_text())
    (tmp_path / "sorted.json").write_text(json.dumps(document, sort_keys=True))

    whole, *others = (
        [
            (s.agent, s.input, s.status, s.values, s.usage, data_of(s, ToolCall))
            for s in samples(path)
        ]
        for path in (LOGS / "errors.json", LOGS / "errors.jsonl", tmp_path / "sorted.json")
    )

    assert others == [whole, whole]
    assert [(call.tool, call.arguments) for call in whole[3][-1]] == [("weather", {"city": "Oslo"})]


def test_the_tool_calls_of_a_custom_provider_are_unknown(tmp_path):
    document = json.loads((LOGS / "errors.json").read_text())
    document["results"]["results"][0]["response"] = {"output": "Paris"}
    (tmp_path / "log.json").write_text(json.dumps(document))

    custom, model, *_ = samples(tmp_path / "log.json")

    assert (custom.observed, custom.usage.tokens) == ({"messages"}, None)
    assert model.observed == {"messages", "tool_calls"}


@pytest.mark.parametrize(("others", "expected"), [([], "Lima"), ([{"type": "llm-rubric"}], None)])
def test_a_text_to_contain_is_the_expected_value_only_if_nothing_more_is_asked(
    tmp_path, others, expected
):
    row = lines(LOGS / "errors.jsonl")[0]
    row["testCase"]["assert"] = [{"type": "contains", "value": "Lima"}, *others]

    (sample,) = samples(write_lines(tmp_path / "log.jsonl", [row]))

    assert sample.expected == expected
