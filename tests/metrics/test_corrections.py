"""Labels on a run's trials correct the judge's figures."""

import json

import pytest

from evalspec.metrics.labels import fingerprint
from tests.metrics.test_judge import FENCED, judged


def set_up(project, outputs, labels=None, judge=(), **sections):
    """The judge passes "right", and is fooled by "slick". An output of None fails."""

    def answer(request):
        passes = FENCED.findall(request.prompt)[-1][1].startswith(("right", "slick"))
        return {"reasoning": "Hidden reasons.", "score": int(passes)}

    project.provider.answer = answer
    for name, said in outputs.items():
        rows = ({"id": n, "text": x, "bad": "" if x else "broke"} for n, x in enumerate(said))
        project.write(f"{name}.jsonl", "\n".join(map(json.dumps, rows)))
    if labels is not None:
        project.write("labels.jsonl", "\n".join(map(json.dumps, labels)))
    size = len(next(iter(outputs.values())))
    sections.setdefault("scenarios", [{"id": n, "group": n // 4} for n in range(size)])
    mapped = {"output": "{{ reply.text }}", "error": "{{ reply.bad }}"}
    project.spec(
        prompts={"grade": "Is task {{ scenario.id }} done well? {{ output }}"},
        agents={name: {"recorded": f"{name}.jsonl", "map": mapped} for name in outputs},
        metrics={"good": {"judge": {"prompt": "grade", "labels": "labels.jsonl", **dict(judge)}}},
        **sections,
    )


def truth(outputs, size):
    return [
        {"scenario": n, "agent": name, "score": int(x == "right"), "output_hash": fingerprint(x)}
        for name, said in outputs.items()
        for n, x in enumerate(said[:size])
        if x
    ]


def said(project, *flags):
    return " ".join(project.cli("report", *flags).stdout.split())


LENIENT = ["right"] * 5 + ["slick"] * 3 + ["wrong"] * 2


def test_a_lenient_judge_is_corrected_named_and_stopped_by_a_gate(project):
    outputs = {"solo": LENIENT * 10}
    gates = [{"metric": "good", "min": 0.75}, {"metric": "good", "min": 0.75, "corrected": True}]
    set_up(project, outputs, truth(outputs, 30), gates=gates)
    report = project.run(exit_code=1)
    summary = report["agents"]["solo"]["metrics"]["good"]
    corrected = summary["corrected"]
    assert (summary["mean"], corrected["mean"], corrected["labels"]) == pytest.approx(
        (0.8, 0.5, 30)
    )
    assert 0.3 < corrected["low"] < 0.5 < corrected["high"] < 0.7
    assert [gate["passed"] for gate in report["gates"]] == [True, False]
    (finding,) = (f for f in report["findings"] if f["severity"] == "warning")
    assert finding["code"] == "judge-biased" and "lenient: it scored 9 of 30" in finding["message"]
    assert finding["effect"]["corrected"] == pytest.approx(0.5)
    (labels,) = report["labels"]
    assert labels["confusion"]["label_low"] == {"judge_low": 6, "judge_high": 9}
    assert len(labels["disagreements"]) == 9
    assert "taken to be a random sample: solo 0.500" in said(project)
    assert "label 0 6 9 label 1 0 15" in said(project, "--full")
    assert project.sql("select count(*) n from labels where label < judge")[0]["n"] == 9
    assert len(judged(project)) == 100


def test_a_judge_that_flatters_one_agent_has_its_verdict_overturned(project):
    outputs = {"plain": ["right"] * 7 + ["wrong"] * 3, "smooth": ["right"] * 2 + ["slick"] * 8}
    outputs = {name: some * 6 for name, some in outputs.items()}
    gates = [{"metric": "good", "no_regression": True, "corrected": flag} for flag in (False, True)]
    set_up(project, outputs, truth(outputs, 40), gates=gates)
    report = project.run(exit_code=1)
    (found,) = report["comparisons"]
    assert (found["verdict"], found["corrected"]["verdict"]) == ("better", "worse")
    assert (found["corrected"]["diff"], found["corrected"]["labels"]) == pytest.approx((-0.5, 80))
    assert [gate["passed"] for gate in report["gates"]] == [True, False]


def test_a_run_that_may_stop_early_is_not_corrected(project):
    outputs = {"a": LENIENT * 2, "b": LENIENT * 2}
    set_up(project, outputs, truth(outputs, 20))
    assert project.run("--stop-early")["comparisons"][0]["corrected"] is None
    set_up(project, outputs, gates=[{"metric": "good", "no_regression": True, "corrected": True}])
    assert "needs the whole run" in project.cli("run", "spec.yaml", "--stop-early").stderr


def test_a_fair_judge_gets_no_finding_and_failures_still_count(project):
    outputs = {"solo": ["right", "right", "wrong", None] * 10}
    set_up(project, outputs, truth(outputs, 20))
    report = project.run()
    assert report["agents"]["solo"]["metrics"]["good"]["corrected"]["mean"] == pytest.approx(0.5)
    assert not {"judge-biased", "judge-disagrees"} & {f["code"] for f in report["findings"]}


def test_too_few_labels_say_how_many_are_needed_and_clusters_count_once(project):
    outputs = {"solo": LENIENT * 6}
    gates = [{"metric": "good", "min": 0.1, "corrected": True}]
    set_up(project, outputs, truth(outputs, 24), gates=gates, compare={"cluster": "group"})
    report = project.run(exit_code=1)
    assert report["agents"]["solo"]["metrics"]["good"]["corrected"] is None
    assert "labels on 6 clusters, and needs 4 more" in report["gates"][0]["reason"]
    assert "needs 4 more" in said(project)


def test_a_label_lapses_with_its_output_and_those_left_are_no_random_sample(project):
    labels = truth({"solo": LENIENT * 3}, 20)
    set_up(project, {"solo": ["right again", *(LENIENT * 3)[1:]]}, labels)
    assert project.run()["agents"]["solo"]["metrics"]["good"]["corrected"]["labels"] == 19
    assert "1 label of good lapsed" in said(project)
    set_up(project, {"solo": [x if x == "right" else "other" for x in LENIENT * 3]})
    assert project.run()["agents"]["solo"]["metrics"]["good"]["corrected"] is None
    assert "the output has changed under 10 of solo's 20 labels" in said(project)


def test_labels_of_made_up_outputs_correct_nothing(project):
    labels = [{"scenario": n, "output": "slick one", "score": 0} for n in range(12)]
    set_up(project, {"solo": ["right"] * 12}, labels)
    report = project.run()
    assert report["agents"]["solo"]["metrics"]["good"]["corrected"] is None
    assert report["metrics"]["good"]["agreement"]["n"] == 12


def test_a_file_that_is_yet_to_be_made_is_announced_and_a_gate_needs_one_named(project):
    set_up(project, {"solo": LENIENT})
    project.run()
    assert "good has no labels yet in labels.jsonl" in said(project)
    set_up(project, {"solo": LENIENT}, gates=[{"metric": "good", "min": 0, "corrected": True}])
    spec = project.folder / "spec.yaml"
    spec.write_text(spec.read_text().replace("labels: labels.jsonl", ""))
    assert "`corrected` needs a judge with `labels`" in project.errors()


def test_a_slice_is_corrected_by_its_own_labels_if_it_has_enough(project):
    outputs = {"a": ["right"] * 45, "b": ["right"] * 20 + ["slick"] * 25}
    scenarios = [{"id": n, "part": n // 20} for n in range(45)]
    set_up(project, outputs, truth(outputs, 45), scenarios=scenarios, compare={"slices": ["part"]})

    fair, flattered, small = project.run()["slices"]

    assert fair["agents"]["b"]["good"]["corrected"]["mean"] == pytest.approx(1)
    assert flattered["agents"]["b"]["good"]["corrected"]["mean"] == pytest.approx(0)
    assert flattered["comparisons"][0]["corrected"]["verdict"] == "worse"
    assert small["agents"]["b"]["good"]["corrected"] is None
    assert "part = 1 b 1.000 0.000 [" in said(project, "--full")
