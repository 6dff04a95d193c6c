"""The terminal, the JSON, the viewer and the saved report give the same figures for a run."""

import json
import re
import signal
from html import unescape
from random import Random

import duckdb
import pytest

from evalspec.metrics.labels import fingerprint
from evalspec.report.figures import number
from tests.importers.logs import FIXTURES
from tests.provider import completion
from tests.recordings import flat
from tests.runner.trouble import Stall, ended, read_until, until
from tests.test_docs import ROOT

SIZE = 60
CORRECT = {"value": "{{ output == 'yes' }}"}
_FIGURE = re.compile(r"(?<![\w.,-])[-+]?\$?(\d[\d,]*(?:\.\d+)?)(?![\w-])")


def answer(request):
    if "Grade" in request.prompt:
        verdict = {"score": int("yes" in request.prompt), "winner": "AB"[len(request.prompt) % 2]}
        verdict.pop("score" if "winner" in str(request) else "winner")
        return completion(json.dumps({"reasoning": "So it is."} | verdict), usage=(900, 100))
    agent, scenario = request.prompt.split()
    rate = {"weak": 0.2, "strong": 0.9, "fair": 0.6, "silent": 0.7}[agent]
    usage = None if agent == "silent" and int(scenario) % 2 else (100 * len(agent), 50)
    return completion("yes" if Random(request.prompt).random() < rate else "no", usage=usage)


def write_spec(project, agents=("weak", "strong"), metrics=None, compare=None, **sections):
    project.provider.answer = answer
    project.spec(
        models={"default": project.provider.model(price={"input": 3, "output": 15}, concurrency=3)},
        prompts={name: name + " {{ scenario.id }}" for name in agents}
        | {"grade": "Grade {{ output }}", "match": "Grade them."},
        agents={name: {"prompt": name} for name in agents},
        scenarios=[{"id": n, "kind": "ab"[n % 2]} for n in range(SIZE)],
        metrics=metrics or {"correct": CORRECT, "good": {"judge": {"prompt": "grade"}}},
        compare={"agents": list(agents), "slices": ["kind"]} | (compare or {}),
        **sections,
    )


def complete(project):
    write_spec(project, gates=[{"metric": "correct", "min": 0.99}], repeats=2)
    return project.run("--limit", 30, exit_code=1), "Only 30 of 60 scenarios ran"


def interrupted(project):
    write_spec(project, metrics={"correct": CORRECT})
    stall = Stall(project.provider, after=48)
    process = project.start("run", "spec.yaml", "--format", "json")
    stall.wait(3)
    process.send_signal(signal.SIGINT)
    read_until(process, "Ctrl-C again")
    stall.lift()
    return json.loads(ended(process)[1]), "This result is partial"


def partly_priced(project):
    write_spec(project, ("weak", "strong", "silent"))
    return project.run(), "In all: ≥ $"


def imported(project):
    return project.json("import", FIXTURES / "inspect/capitals"), "Imported from 2 files"


def audited(project):
    return project.json("import", ROOT / "logs"), "SmolLM2-135M would score 0.97, not 0.00"


def stopped_early(project):
    write_spec(project, compare={"stop_early": True})
    return project.run(), "It stopped early"


def rescored(project):
    write_spec(project)
    project.run()
    write_spec(project, metrics={"correct": {"value": "{{ output == 'no' }}"}})
    return project.json("rescore", "spec.yaml"), "strong loses to weak"


def corrected(project):
    judge = {"judge": {"prompt": "grade", "labels": "labels.jsonl"}}
    write_spec(project, metrics={"good": judge})
    run_id = project.run()["run_id"]
    trials = project.sql(f"from trials where run_id = '{run_id}' and scenario_id::int < 40")
    labels = (
        {key: trial[key] for key in ("agent", "repeat")}
        | {"scenario": trial["scenario_id"], "score": int(trial["output"] == "yes" and n % 9 > 0)}
        | {"output_hash": fingerprint(trial["output"])}
        for n, trial in enumerate(trials)
    )
    project.write("labels.jsonl", "\n".join(map(json.dumps, labels)))
    return project.json("rescore", "spec.yaml"), "good corrected by 80 labels"


def ranked(project):
    pairwise = {"liked": {"judge": {"prompt": "match", "pairwise": "all"}}}
    write_spec(project, ("weak", "strong", "fair"), pairwise)
    return project.run("--limit", 12), "rating on liked"


def text_of(html):
    html = re.sub(r"</?(a|code|span|b|i)\b[^>]*>", "", html.rpartition("</head>")[2])
    return flat(unescape(re.sub(r"<[^>]*>", " ", html)))


def squeezed(text):
    return re.sub(r"[\s`]", "", text)


def dollars(usd, partial):
    if partial and not usd:
        return "unknown"
    return "≥ " * bool(partial) + (f"${usd:.2f}" if usd >= 0.1 or not usd else f"${usd:.4f}")


def figures_in(report):
    """As both the terminal and a page write them, from the JSON alone."""
    for name, agent in report["agents"].items():
        known = "≥ " * bool(agent["unmetered"]) + f"{agent['tokens'] or 0:,}"
        tokens = known if agent["tokens"] else "unknown"
        counts = " ".join(str(agent[key]) for key in ("trials", "failed", "errors"))
        yield f"{name} {counts} {tokens} {dollars(agent['cost_usd'], agent['unpriced'])}"
        for summary in agent["metrics"].values():
            ends = (number(summary[key]) for key in ("mean", "low", "high"))
            yield "{} {} [{}, {}]".format(name, *ends)
    for found in report["comparisons"]:
        yield number(found["diff"], signed=True)


def check(project, site):
    """Gives the JSON report, and the text of the terminal."""
    report = json.loads(project.cli("report", "--format", "json").stdout)
    screen, full = (project.cli("report", *flags).stdout for flags in ([], ["--full"]))
    saved = project.cli("report", "--format", "html", "--html-mb", 0).stdout
    pages = [text_of(html) for html in (site.get("/runs/latest").html, saved)]
    for figure in figures_in(report):
        for text in (flat(full), *pages):
            assert figure in text
    prose = re.findall(r"(?m)^- (.*(?:\n  .*)*)", full) + full.split("\n\n")[:1]
    prose += screen.split("\n\n")[:1]
    for page in pages[1:] if report["status"] == "running" else pages:
        assert set(_FIGURE.findall(full + screen)) <= set(_FIGURE.findall(page))
        assert [line for line in prose if squeezed(line) not in squeezed(page)] == []
    cost = dollars(report["cost"]["usd"], report["cost"]["unpriced"])
    listed = project.json("runs")[0]
    assert dollars(listed["total_cost_usd"], listed["unpriced"]) == cost
    for path in ("/", "/history"):
        row = text_of(site.get(path).html.partition("<tbody>")[2].partition("</tr>")[0])
        assert cost in row and report["run_id"] in row
    return report, flat(full), pages


@pytest.mark.parametrize(
    "make",
    [
        *(complete, interrupted, partly_priced, imported, audited),
        *(stopped_early, rescored, corrected, ranked),
    ],
    ids=lambda make: make.__name__,
)
def test_every_form_of_a_report_has_the_same_figures(project, view, make):
    printed, telling = make(project)
    with view(project) as site:
        report, terminal, pages = check(project, site)
    assert all(telling in text for text in (terminal, *pages))
    assert report == printed | {"changes": [], "edits": []}  # which only `rescore` gives
    with duckdb.connect("results/evalspec.duckdb") as db:  # as an older store has none
        assert db.execute("delete from result_cache").fetchall()[0][0] > 0
    assert json.loads(project.cli("report", "--format", "json").stdout) == report


def test_so_has_a_run_that_is_under_way(project, view):
    write_spec(project, metrics={"correct": CORRECT})
    stall = Stall(project.provider, after=20)
    with view(project) as site, project.start("run", "spec.yaml") as process:
        try:
            stall.wait(3)
            until(lambda: "20 of 120" in site.get("/runs/latest").text)
            report, terminal, pages = check(project, site)
        finally:
            stall.lift()
        ended(process)
    assert sum(agent["trials"] for agent in report["agents"].values()) == 20
    assert all("20 of 120 trials have finished" in text for text in (terminal, *pages))
