"""The report that a terminal gets by default."""

import subprocess
import sys

from tests.recordings import FAILS, SCORE, flat, record
from tests.specs.shipped import Shipped
from tests.specs.test_council import DOMAINS, Script, report_on


def screen(project, *arguments, exit_code=0):
    result = project.cli(*arguments or ("run", "spec.yaml"))
    assert result.exit_code == exit_code, result.output
    lines = result.stdout.splitlines()
    assert len(lines) <= 30 and max(map(len, lines)) <= 100, result.stdout
    return flat(result.stdout)


def test_the_quickstart_fits(project, provider):
    provider.answer = lambda request: {"topic": "food" if len(request.prompt) % 2 else "sports"}
    quickstart = Shipped(project, "quickstart")
    said = screen(project, "run", quickstart.path, *quickstart.flags)
    assert "metric one_call panel difference [95%] verdict correct" in said
    assert "total tokens 480 2,400 5.0× a trial" in said


def test_the_council_fits_with_its_warnings_and_every_metric(project, provider):
    script = provider.answer = Script()
    script.chair = lambda prompt: report_on(DOMAINS[1:])
    council = Shipped(project, "council")
    said = screen(project, "run", council.path, *council.flags, "--repeats", 1, "--limit", 6)
    assert "warning constant: " in said
    assert "domains_covered 5.000 4.000 -1.000" in said
    assert "conflicts" in said and "more metric" not in said
    assert "Next: `evalspec audit" in said


def test_a_wide_spec_keeps_its_best_agent_and_counts_what_is_left_out(project):
    scores = {f"a{n}": [n / 50 + s % 3 / 100 for s in range(7)] + [FAILS] for n in range(40)}
    metrics = {f"metric_{n}": dict(SCORE) for n in range(8)}
    record(project, scores, metrics=metrics, gates=[{"metric": "score", "min": 0.5}])
    said = screen(project, exit_code=1)
    assert "a39 ranks first of 40 on score" in said
    assert "more agents" in said and "more failed gates" in said
    assert "40 trials of a0, a1, a10 and 37 more failed: gave up" in said
    whole = project.cli("report", "--full", "--save", "all.txt").stdout
    assert all(f"\n{name} " in whole for name in scores)
    assert project.cli("report", "--save", "all.txt").stderr == "Wrote all.txt.\n"
    assert (project.folder / "all.txt").read_text() == whole


def test_a_mean_over_only_some_trials_says_so(project):
    record(project, {"a": [1, 0, {"score": None}], "b": [1, 1, 0]})
    assert "score 0.500 (2 of 3) 0.667" in screen(project)


def test_one_agent_over_a_matrix_is_ranked(project):
    value = {"score": "{{ matrix.level + scenario.id % 2 / 100 }}"}
    project.spec(
        matrix={"level": [0.1, 0.9, 0.89]},
        agents={"solo": {"steps": [{"name": "out", "value": value}]}},
        scenarios=[{"id": n} for n in range(20)],
        metrics={"score": SCORE},
    )
    said = screen(project)
    assert said.startswith(
        "solo[level=0.9] ranks first of 3 on score: 0.905 over 20 scenarios, against 0.895 for "
        "solo[level=0.89]. The lead over solo[level=0.89] is not settled."
    )
    places = project.json("report")["leaderboard"]
    assert [(place["rank"], place["against_first"]) for place in places] == [
        (1, None),
        (2, "inconclusive"),
        (3, "worse"),
    ]


def test_a_rescoring_of_many_metrics_shows_what_moved_and_still_fits(project):
    def write(value):
        metrics = {f"metric_{n}": SCORE | {"value": value} for n in range(30)}
        record(project, {"a": [0.2, 0.4] * 4, "b": [0.6, 0.3] * 4}, metrics=metrics)

    write("{{ output.score }}")
    assert "more metrics" in screen(project)
    write("{{ output.score / 2 }}")
    said = screen(project, "rescore", "spec.yaml")
    assert "before after moved metric_0 a" in said and "Also moved: " in said


def test_a_plain_run_does_not_load_diffs_or_other_formats(project):
    record(project, {"solo": [0, 1, 1]})
    program = """if True:
        import sys
        from evalspec.cli import main
        try:
            main(["run", "spec.yaml"])
        finally:
            print(*sys.modules)
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    loaded = {name.removeprefix("evalspec.") for name in done.stdout.split()}
    assert "report.screen" in loaded
    assert not loaded & {"compare.changes", "report.html", "report.junit", "report.markdown"}
