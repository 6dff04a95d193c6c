import base64
import json
import random

import pytest

from tests.specs.shipped import ROOT

PNG = (ROOT / "specs/data/pictures/01.png").read_bytes()
URL = f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
SPEC = """
prompts: {ask: How many?, grade: "Is it {{ output }}?"}
scenarios: data/rows.jsonl
"""
ATTACH = ["{{ scenario.picture }}"]


def write(project, pictures, agent=None, judge=None):
    project.write("data/rows.jsonl", "\n".join(json.dumps({"picture": p}) for p in pictures))
    (project.folder / "data/a.jpg").write_bytes(PNG)  # the content says what it is
    metric = {"judge": {"prompt": "grade", "attach": judge}} if judge else {"value": "{{ true }}"}
    solo = {"prompt": "ask"} | ({"attach": agent} if agent else {})
    project.spec(SPEC, agents={"solo": solo}, metrics={"m": metric})
    project.provider.answer = lambda r: {"reasoning": "", "score": 1} if r.schema else "6"


def images(request):
    parts = request.prompt if isinstance(request.prompt, list) else []
    return [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]


def test_an_agent_and_a_judge_are_sent_the_images(project):
    write(project, ["a.jpg", ["data/a.jpg", URL], None], ATTACH, ATTACH)
    project.run()
    for judged in (False, True):
        sent = [images(r) for r in project.provider.requests if bool(r.schema) == judged]
        assert sorted(sent) == [[], [URL], [URL, URL]]


def test_a_changed_image_is_asked_about_again(project):
    write(project, ["a.jpg"], ATTACH)
    project.run()
    project.run()
    (project.folder / "data/a.jpg").write_bytes(PNG + b"more")
    project.run()
    assert len(project.provider.requests) == 2


@pytest.mark.parametrize("owner", ["agent", "judge"])
@pytest.mark.parametrize(
    ("picture", "message"),
    [
        ("lost.png", 'no file "lost.png"'),
        ("rows.jsonl", "is not a PNG"),
        ("huge.png", "over the limit of 20 MB"),
        ("link.png", "is outside"),
        ("../../a.png", "is outside"),
        (".", "is not a file"),
        (7, "is not a path"),
    ],
)
def test_a_bad_image_stops_the_run_before_any_call(
    project, tmp_path_factory, owner, picture, message
):
    write(project, ["a.jpg", picture], **{owner: ATTACH})
    with (project.folder / "huge.png").open("wb") as huge:
        huge.write(PNG)
        huge.truncate(20_000_001)
    (outside := tmp_path_factory.mktemp("outside") / "a.png").write_bytes(PNG)
    (project.folder / "link.png").symlink_to(outside)
    result = project.cli("run", "spec.yaml")
    assert (result.exit_code, project.provider.requests) == (2, [])
    assert message in result.stderr and "in scenario 2" in result.stderr


def test_a_large_image_is_stored_once_and_is_not_priced_by_its_bytes(project):
    write(project, ["big.png"] * 3, ATTACH, ATTACH)
    (project.folder / "big.png").write_bytes(data := PNG + random.Random(0).randbytes(600_000))
    assert project.json("plan", "spec.yaml")["agents"]["solo"]["tokens"] < 5000
    project.run()
    project.run("--fresh")
    calls = project.sql("select request from calls")
    sent = {call["request"]["messages"][-1]["content"][1]["image_url"]["url"] for call in calls}
    assert (len(calls), sent) == (12, {f"data:image/png;base64,{base64.b64encode(data).decode()}"})
    ((stored,),) = (row.values() for row in project.sql("select sum(len(text)) from packed_chunks"))
    assert 800_000 < stored < 850_000
