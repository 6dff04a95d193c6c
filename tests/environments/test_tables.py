import json
import threading

import pytest

from tests.environments.scripted import states, write_spec
from tests.tools.scripting import follow_script, told, trials

ORDERS = [{"id": "A1", "status": "open"}, {"id": "A2", "status": "open"}]
CANCEL = {
    "description": "Cancel an order.",
    "parameters": {"id": {"type": "string"}},
    "sql": "update orders set status = 'cancelled' where id = $id returning id",
}
SHOP = {"tables": {"orders": ORDERS}, "tools": {"cancel": CANCEL}}
CANCELLED = "{{ state.env.orders | selectattr('status', 'eq', 'cancelled') | list | length }}"


def tool(sql, /, **parameters):
    return {"description": "A tool.", "sql": sql, "parameters": parameters}


def results(project, tools, calls, tables=None, **environment):
    """What the model is told of these calls, all made in one turn."""
    declared = {"tables": tables or {"orders": ORDERS}, "tools": tools, **environment}
    write_spec(project, declared, {"only": [calls]}, {"only": {"owner": "A2"}})
    project.run()
    return told(trials(project)["only"])


def test_a_rerun_reuses_replies_but_builds_the_state_again(project):
    scripts = {"one": [[["cancel", {"id": "A1"}]]], "none": []}
    write_spec(project, SHOP, scripts, metrics={"cancelled": {"value": CANCELLED}})
    for _ in range(2):
        assert project.run()["agents"]["react"]["metrics"]["cancelled"]["mean"] == 0.5
        assert states(project)["one"]["orders"] == [ORDERS[0] | {"status": "cancelled"}, ORDERS[1]]
        assert states(project, "initial_state")["one"] == {"orders": ORDERS}
        assert len(project.provider.requests) == 3
    calls = project.sql("select distinct purpose, reused from tool_calls")
    assert calls == [{"purpose": "agent", "reused": False}]


def test_rescoring_needs_no_environment(project):
    table = project.write("orders.csv", "id,status\nA1,open\n")
    shop, scripts = SHOP | {"tables": {"orders": "orders.csv"}}, {"a": [[["cancel", {"id": "A1"}]]]}
    write_spec(project, shop, scripts)
    project.run()
    table.unlink()
    write_spec(project, shop, scripts, metrics={"cancelled": {"value": CANCELLED}})
    report = project.json("rescore", "spec.yaml")
    assert report["agents"]["react"]["metrics"]["cancelled"]["mean"] == 1


def test_sql_in_an_argument_stays_text(project):
    texts = ["A1' or '1'='1", "'); drop table orders; --", "$id", "{{ 7 * 7 }}"]
    add = tool("insert into orders values ($id, 'new')", id={"type": "string"})
    calls = [[name, {"id": text}] for text in texts for name in ("cancel", "add")]
    results(project, {"cancel": CANCEL, "add": add}, calls)
    assert states(project)["only"]["orders"] == ORDERS + [{"id": t, "status": "new"} for t in texts]


def test_the_calls_of_one_turn_run_in_the_models_order(project):
    append = tool("update log set text = text || $n returning text", n={"type": "integer"})
    calls = [["append", {"n": n}] for n in range(20)]
    results(project, {"append": append}, calls, {"log": [{"text": ""}]})
    assert states(project)["only"]["log"] == [{"text": "".join(map(str, range(20)))}]
    starts = [
        row["start_s"] for row in project.sql("from tool_calls order by (arguments->>'n')::int")
    ]
    assert starts == sorted(set(starts))


def test_the_model_is_told_its_mistakes_and_a_failed_call_changes_nothing(project):
    half = tool("delete from orders; select error('That has shipped.')")
    count = tool("select $n + 1 as n", n={"type": "integer", "default": 4})
    slow = tool("select sum(hash(range)) from range($n)", n={"type": "integer"})
    calls = [["cancel", {}], ["cancel", {"id": 1}], ["half", {}], ["count", {}]]
    tools = {"cancel": CANCEL, "half": half, "count": count, "slow": slow}
    said = results(project, tools, [*calls, ["slow", {"n": 5 * 10**9}]], timeout=0.5)
    assert said[:4] == [
        "Error: 'id' is a required property",
        "Error: id: 1 is not of type 'string'",
        "Error: That has shipped.",
        '[{"n": 5}]',
    ]
    assert said[4].startswith("Error: ")
    assert states(project)["only"] == {"orders": ORDERS}


def test_a_bound_argument_is_hidden_and_cannot_be_changed(project):
    bind = {"id": "{{ scenario.owner }}"}
    said = results(project, {"cancel": CANCEL}, [["cancel", {"id": "A1"}]], bind=bind)
    assert said == ['[{"id": "A2"}]']
    assert project.provider.requests[0]["tools"][0]["function"]["parameters"]["properties"] == {}


def test_the_database_reaches_no_file(project):
    secret = project.write("secret.csv", "word\nmarker-7\n")
    run = tool("from query($sql)", sql={"type": "string"})
    asked = ["select count(*) as n from orders", f"from read_csv('{secret}')"]
    counted, refused = results(project, {"run": run}, [["run", {"sql": sql}] for sql in asked])
    assert counted == '[{"n": 2}]'
    assert "disabled" in refused and "marker-7" not in refused


def test_cells_get_the_types_that_people_mean(project):
    project.write(
        "items.csv",
        "\ufeffid;zip;stock;price;version;sold;day;note\r\n"
        "1001;007;10;19.90;1.10;TRUE;2026-01-31;N/A\r\n1002;120;9;5.00;1.9;false;2026-02-01;\r\n",
    )
    project.write("sales.csv", "item,amount\n")
    sql = (
        "update items set stock = stock - 1, price = price + 0.2, day = day + 1 where id = $item;"
        "insert into sales values ($item, 'one')"
    )
    tables = {"items": "items.csv", "sales": "sales.csv"}
    results(
        project, {"sell": tool(sql, item={"type": "string"})}, [["sell", {"item": "1001"}]], tables
    )
    state = states(project)["only"]
    assert [list(row.values()) for row in state["items"]] == [
        ["1001", "007", 9, 20.1, "1.10", True, "2026-02-01", "N/A"],
        ["1002", "120", 9, 5.0, "1.9", False, "2026-02-01", None],
    ]
    assert state["sales"] == [{"item": "1001", "amount": "one"}]


def test_rows_from_a_template_come_back_as_they_went_in(project):
    rows = [
        {'a "b"': "007", "tags": ["x, y", '"'], "place": {"city": "Oslo"}, "mixed": 1, "n": 1.5},
        {'a "b"': "", "tags": [], "place": {"zip": [1]}, "mixed": "1", "n": None},
    ]
    shop = {
        "tables": {"order": "{{ scenario.rows }}"},
        "tools": {"all": tool('select n from "order"')},
    }
    fields = {"full": {"rows": rows}, "empty": {"rows": []}, "cell": {"rows": json.dumps(rows)}}
    write_spec(project, shop, {name: [[["all", {}]]] for name in fields}, fields)
    project.run()
    assert told(trials(project)["empty"]) == ["[]"]
    assert states(project) == {
        "full": {"order": rows},
        "empty": {"order": []},
        "cell": {"order": rows},
    }


def test_steps_and_agents_of_one_trial_share_a_copy(project):
    steps = [
        {"name": "first", "tool": "env.cancel", "with": {"id": "A2"}},
        {"name": "then", "agent": "react"},
    ]
    agents = {"react": {"prompt": "script", "tools": ["env.cancel"]}, "both": {"steps": steps}}
    write_spec(project, SHOP, {"a": [[["cancel", {"id": "A1"}]]]}, agents=agents)
    project.run()
    assert {row["status"] for row in states(project)["a"]["orders"]} == {"cancelled"}


def test_a_failed_trial_keeps_its_state(project):
    agents = {"react": {"prompt": "script", "tools": ["env"], "max_turns": 2}}
    metrics = {"cancelled": {"value": CANCELLED, "on_failure": "score"}}
    write_spec(
        project, SHOP, {"a": [[["cancel", {"id": "A1"}]]] * 3}, agents=agents, metrics=metrics
    )
    project.run()
    assert project.sql("select status, value from scores") == [{"status": "failed", "value": 1}]


def test_trials_that_are_all_open_at_once_never_see_each_others_state(project):
    size = 200
    add = tool("insert into orders values ($id, 'new'); from orders", id={"type": "string"})
    scripts = {f"s{n}": [[["add", {"id": f"s{n}"}]]] for n in range(size)}
    models = {"default": project.provider.model(concurrency=size)}
    write_spec(project, SHOP | {"tools": {"add": add}}, scripts, models=models)
    all_have_written = threading.Barrier(size, timeout=120)

    def answer(request):
        if request["messages"][-1]["role"] == "tool":
            all_have_written.wait()
        return follow_script(request)

    project.provider.answer = answer
    project.run()
    assert states(project) == {
        s: {"orders": [*ORDERS, {"id": s, "status": "new"}]} for s in scripts
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tools": {"t": tool("select stats from orders")}}, 'column "stats" not found'),
        ({"tools": {"t": tool("selec 1")}}, "syntax error"),
        ({"tools": {"t": tool("select $idd", id={})}}, 'Did you mean "id"?'),
        ({"tools": {"t": tool("select '{{ scenario.id }}'")}}, "SQL is no template"),
        ({"tools": {"t": tool("begin; select 1")}}, "a transaction already"),
        ({"tools": {"t": tool("from read_csv('spec.yaml')")}}, "disabled"),
        ({"tools": {"t": tool("select $a", a={"type": "strng"})}}, 'Did you mean "string"?'),
        ({"tools": {"t": tool("from orders where id > $n", n={"type": "integer"})}}, "`types`"),
        ({"tables": {"orders": "lost.csv"}}, "no such file"),
        ({"tables": {"orders": {"file": "a.csv", "values": ORDERS}}}, "not both"),
        ({"tables": {"orders": []}}, "name its columns"),
        ({"tables": {"orders": "{{ scenario.script }}"}}, "list of rows, not [[]] (in scenario a)"),
        ({"tables": {"orders": "{{ scenario.scrpt }}"}}, 'Did you mean "script"?'),
        ({"tables": {"orders": "../{{ scenario.id }}.csv"}}, "is outside"),
        ({"tables": {"orders": {"values": ORDERS, "types": {"id": "integer"}}}}, "convert"),
        ({"bind": {"idd": 1}}, 'takes no "idd" to bind'),
        ({"state": {"a": ["ls"]}}, 'needs "sandbox"'),
    ],
)
def test_a_mistake_is_a_spec_error_with_its_line(project, change, message):
    write_spec(project, SHOP | change, {"a": [[]]})
    said = project.errors()
    assert message in said
    assert said.count("spec.yaml:") == 1


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"metrics": {"m": {"value": "{{ state.envv.orders | length }}"}}}, 'Did you mean "env"?'),
        ({"metrics": {"m": {"value": "{{ state.env.order | length }}"}}}, 'Did you mean "orders"?'),
        ({"agents": {"a": {"prompt": "script", "tools": ["env.cancl"]}}}, 'Did you mean "cancel"?'),
        ({"agents": {"a": {"prompt": "script", "tools": ["envv"]}}}, 'Did you mean "env"?'),
        ({"agents": {"a": {"steps": [{"name": "s", "tool": "env"}]}}}, '"env.TOOL"'),
        ({"tools": {"env": {"python": "json:dumps"}}}, "a tool has this name too"),
    ],
)
def test_a_misspelt_name_is_found_before_the_run(project, sections, message):
    write_spec(project, SHOP, {"a": []}, **sections)
    assert message in project.errors()


def test_an_agent_with_no_tools_leaves_it_untouched_but_an_external_one_is_unknown(project):
    agents = {
        "react": {"prompt": "script", "tools": ["env"]},
        "plain": {"prompt": "script"},
        "service": {"command": ["echo", "done"]},
    }
    scripts = {"a": [[["cancel", {"id": "A1"}]]]}
    write_spec(project, SHOP, scripts, agents=agents, metrics={"n": {"value": CANCELLED}})
    project.provider.answer = lambda r: follow_script(r) if "tools" in r else "done"
    project.cli("run", "spec.yaml")
    scores = {row["agent"]: (row["status"], row["value"]) for row in project.sql("from scores")}
    assert scores == {"react": ("ok", 1), "plain": ("ok", 0), "service": ("not_applicable", None)}


def test_an_agent_used_as_a_tool_waits_its_turn_too(project):
    append = tool("update log set text = text || $n", n={"type": "integer"})
    agents = {name: {"prompt": name, "tools": ["env"]} for name in ("script", "helper")}
    agents["script"]["tools"].append("helper")
    write_spec(
        project,
        {"tables": {"log": [{"text": ""}]}, "tools": {"append": append}},
        {"a": [[["helper", {"task": "go"}], ["append", {"n": 2}]]]},
        prompts={"script": "{{ scenario.script }}", "helper": '[[["append", {"n": 1}]]]'},
        tools={"helper": {"agent": "helper", "description": "Helps."}},
        agents=agents,
    )
    project.run()
    assert states(project)["a"] == {"log": [{"text": "12"}]}


@pytest.mark.parametrize("changed", ["file", "sql"])
def test_a_run_is_not_resumed_on_another_environment(project, changed):
    project.write("orders.csv", "id,status\nA1,open\n")
    shop = SHOP | {"tables": {"orders": "orders.csv"}}
    write_spec(project, shop, {"a": []})
    project.run()
    project.run("--resume")
    if changed == "file":
        project.write("orders.csv", "id,status\nA1,shipped\n")
    else:
        write_spec(project, shop | {"tools": {"cancel": CANCEL | {"sql": "select $id"}}}, {"a": []})
    result = project.cli("run", "spec.yaml", "--resume")
    assert (result.exit_code, "cannot be resumed" in result.stderr) == (2, True)


def test_an_earlier_runs_state_is_scored_again_and_examples_may_give_one(project):
    example = {"state": {"env": {"orders": [{"status": "cancelled"}]}}, "expect": 1}
    metrics = {"n": {"value": CANCELLED, "examples": [example]}}
    write_spec(project, SHOP, {"a": [[["cancel", {"id": "A1"}]]]}, metrics=metrics)
    earlier = {"run": {"id": project.run()["run_id"], "agent": "react"}}
    agents = {"before": earlier, "react": {"prompt": "script", "tools": ["env"]}}
    write_spec(project, SHOP, {"a": [[["cancel", {"id": "A1"}]]]}, metrics=metrics, agents=agents)
    assert project.run()["agents"]["before"]["metrics"]["n"]["mean"] == 1


def test_a_join_loses_no_column(project):
    both = tool("from orders a, orders b where a.id < b.id")
    (said,) = results(project, {"both": both}, [["both", {}]])
    assert json.loads(said) == [{"id": "A1", "status": "open", "id_1": "A2", "status_1": "open"}]


def test_a_tool_may_make_and_drop_tables(project):
    results(
        project,
        {"move": tool("create table old as from orders; drop table orders")},
        [["move", {}]],
    )
    assert states(project)["only"] == {"orders": [], "old": ORDERS}
