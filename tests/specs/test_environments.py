"""The shop, the coding agent and the pictures, with models that follow a script."""

import json
import threading

from evalspec.spec.documents import read_yaml
from tests.provider import calling
from tests.specs.shipped import ROOT, Shipped, means

TASKS = [*map(json.loads, (ROOT / "specs/data/shop/tasks.jsonl").read_text().splitlines())]
FIXED = "from statistics import median\n"


def right_calls(task):
    calls = [("find_orders", {"email": task["email"]})]
    calls += [("cancel_order", {"id": order}) for order in task["cancelled"]]
    calls += [("refund_order", {"id": order}) for order in task["refunded"]]
    moves = task["redirected"]
    return calls + [("redirect_order", {"id": m["order_id"], "store": m["store"]}) for m in moves]


def shopping(request):
    """The customer names its task. The clerk who has the policy does right, and the other idles."""
    system, last = request["messages"][0]["content"], request["messages"][-1]
    if "You are a customer" in system:
        wanted = (task["id"] for task in TASKS if task["want"] in system)
        return next(wanted) if len(request["messages"]) == 2 else "BYE"
    if last["role"] == "tool" or "Refuse anything else" not in system:
        return "That is all I can do."
    return calling(*right_calls(next(task for task in TASKS if task["id"] == last["content"])))


def test_the_shop_can_be_solved_and_the_audit_names_what_doing_nothing_passes(project, provider):
    provider.answer = shopping
    report = Shipped(project, "shop").run()
    assert means(report, "with_policy")["right_outcome"] == 1
    assert means(report, "no_policy")["right_outcome"] == 7 / 24
    found = {finding["code"]: finding for finding in report["findings"]}
    refused = {task["id"] for task in TASKS if task["kind"] == "refuse"}
    assert set(found["trivial-answer"]["scenarios"]) == refused
    assert "answer-leak" not in found


def test_the_customer_may_read_an_expected_field_but_the_clerk_may_not(project):
    shop = Shipped(project, "shop")
    shop.edit("Write one short", "You expect {{ scenario.cancelled }}. Write one short")
    assert "answer-leak" not in project.cli("validate", shop.path).output
    shop.edit("Refuse anything else", "Cancel {{ scenario.cancelled }}. Refuse anything else")
    assert '"cancelled" reaches with_policy' in project.cli("validate", shop.path).output


def test_200_trials_of_the_shop_at_once_never_see_each_others_state(project, provider):
    all_have_acted = threading.Barrier(200, timeout=120)

    def answer(request):
        if request["messages"][-1]["role"] == "tool":
            all_have_acted.wait()
        return shopping(request)

    provider.answer = answer
    flags = "--agent with_policy --limit 20 --repeats 10 --concurrency 200"
    report = Shipped(project, "shop").run(*flags.split())
    assert project.sql("select count(*) as n from trials where status = 'ok'") == [{"n": 200}]
    assert means(report, "with_policy")["right_outcome"] == 1


def test_every_bug_fails_its_tests_until_it_is_fixed(project, provider):
    first = read_yaml(ROOT / "specs/data/bugs.yaml").value[0]

    def answer(request):
        if first["report"].strip() in request.prompt:
            return calling(("write_file", {"path": "module.py", "content": FIXED}))
        return "Done."

    provider.answer = answer
    Shipped(project, "fix_bugs").run()
    passed = project.sql("select scenario_id from scores where value = 1")
    assert passed == [{"scenario_id": first["id"]}] * 2


def test_each_picture_is_sent_and_the_audit_tells_them_apart(project, provider):
    provider.answer = lambda request: "6"
    report = Shipped(project, "pictures").run()
    assert len({request.prompt[1]["image_url"]["url"] for request in provider.requests}) == 12
    assert not {"same-input", "duplicate-scenario"} & {f["code"] for f in report["findings"]}
