"""`similarity`, on each route to an embedding model."""

import pytest

from tests.provider import Raw

VECTORS = {"north": [0, 2], "north-east": [3, 3], "east": [1, 0], "south": [0, -1], "nan": [None]}


def embeddings(project):
    return [request["input"][0] for request in project.provider.requests if "input" in request]


def set_up(project, says, expected="north", given=(), metric=(), **model):
    def answer(request):
        if "input" not in request:
            return request.prompt
        data = [{"object": "embedding", "index": 0, "embedding": VECTORS[request["input"][0]]}]
        usage = {"prompt_tokens": 4, "total_tokens": 4}
        return Raw(200, {"object": "list", "model": "m", "data": data, "usage": usage})

    project.provider.answer = answer
    embedder = project.provider.model(price={"input": 1000, "output": 0}, retries=0, **model)
    given = {"actual": "{{ output }}", "expected": expected, "model": "embedder", **dict(given)}
    given = {key: value for key, value in given.items() if value}
    project.spec(
        models={"default": project.provider.model(), "embedder": embedder},
        prompts={"say": "{{ scenario.say }}"},
        agents={"a": {"prompt": "say"}, "b": {"prompt": "say", "params": {"seed": 1}}},
        scenarios=[{"id": n, "say": say} for n, say in enumerate(says)],
        metrics={"close": {"use": "similarity", "with": given, **dict(metric)}},
    )


def values(project):
    rows = project.sql("select value from scores where agent = 'a' order by scenario_id::int")
    return [row["value"] for row in rows]


@pytest.mark.parametrize("transport", ["http", "litellm"])
def test_embeddings_are_planned_counted_apart_and_paid_for_once(project, transport):
    set_up(project, ["north", "north-east", "east", "south"], transport=transport)
    (planned,) = project.json("plan", "spec.yaml")["judges"]
    assert planned["calls"] == 12 and planned["cost_usd"] > 0
    report = project.run()
    assert values(project) == pytest.approx([1, 0.5**0.5, 0, 0])
    spent = report["spending"]["judge"]
    assert (spent["calls"], spent["tokens"], spent["cost_usd"]) == pytest.approx((12, 48, 0.048))
    assert report["agents"]["a"]["tokens"] == 60
    project.json("rescore", "spec.yaml")
    project.run()
    assert len(embeddings(project)) == 12


def test_a_new_expected_text_is_embedded_only_when_asked_and_alone(project):
    set_up(project, ["east"])
    project.run()
    set_up(project, ["east"], ["north", "north-east"], {"any_of": True})
    assert (
        "rescore --judge"
        in project.json("rescore", "spec.yaml", exit_code=3)["unscored"][0]["reason"]
    )
    project.json("rescore", "spec.yaml", "--judge")
    assert (values(project), embeddings(project)[3:]) == ([pytest.approx(0.5**0.5)], ["north-east"])


def test_a_reply_that_is_no_vector_is_an_error(project):
    set_up(project, ["nan", "north"])
    project.run(exit_code=3)
    assert values(project) == [None, 1]


def test_examples_and_mistakes_stop_it_before_any_agent_runs(project):
    set_up(project, ["east"], metric={"examples": [{"output": "east", "expect": 0.9}]})
    assert "gives 0 on this example" in project.cli("run", "spec.yaml").stderr
    assert len(project.provider.requests) == 2
    set_up(project, ["east"], given={"model": "embeder"})
    assert 'Did you mean "embedder"?' in project.errors()


def test_a_plugin_of_the_same_name_still_works(project):
    project.write("own.py", "import evalspec\n@evalspec.metric\ndef similarity(**given): return 7")
    set_up(project, ["east"], given={"model": "anything"})
    project.write("spec.yaml", (project.folder / "spec.yaml").read_text() + "plugins: own.py\n")
    project.run()
    assert (values(project), embeddings(project)) == ([7], [])


@pytest.mark.live
def test_the_default_model_knows_a_paraphrase_and_reads_a_long_text_to_its_end(project):
    filler = "The quarterly tax report is due soon. " * 15
    expected = "The cat is asleep on the sofa."
    says = [expected, "A kitten naps on the couch.", filler, filler + f"{expected} " * 30]
    set_up(project, says, expected, {"model": None})
    project.run()
    same, paraphrase, other, late = values(project)
    assert same == pytest.approx(1) and paraphrase > 0.5 and other < 0.2 and late > other + 0.3
