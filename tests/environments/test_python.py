import pytest

from tests.environments.scripted import states, write_spec
from tests.tools.scripting import told, trials

CLASS = '''
import asyncio, pathlib, sqlite3, time
from evalspec.errors import TrialError

class Base:
    def add(self, item: str, times: int = 1) -> list[str]:
        """Put something in."""
        self.db.execute("select 1")  # raises on any thread but the one that opened it
        self.items += [item] * times
        return self.items

class Basket(Base):
    size = 3

    def __init__(self, name, items):
        if name == "broken":
            raise OSError("no disk")
        self.name, self.items, self.db = name, items, sqlite3.connect(":memory:")

    async def later(self) -> str:
        await asyncio.sleep(0)
        return "done"

    def trouble(self, kind: str):
        if kind == "hang":
            time.sleep(5)
        raise {"mine": KeyError, "outage": TrialError}[kind]("gone")

    def _hidden(self): ...

    def state(self):
        return {"items": self.items}

    def close(self):
        with pathlib.Path("closed").open("a") as log:
            print(self.name, file=log)
'''
BASKET = {
    "python": "basket:Basket",
    "with": {"name": "{{ scenario.id }}", "items": "{{ vars.items }}"},
}


def write(project, scripts, environment=BASKET, **sections):
    project.write("basket.py", CLASS)
    write_spec(project, environment, scripts, vars={"items": ["tea"]}, **sections)


def closed(project):
    return sorted((project.folder / "closed").read_text().split())


def test_each_trial_has_its_own_instance_whose_public_methods_are_the_tools(project):
    calls = [["add", {"item": "jam", "times": "2"}], ["later", {}], ["trouble", {"kind": "mine"}]]
    write(project, {"a": [calls], "b": [[["add", {"item": "egg"}], ["close", {}]]]}, repeats=2)
    project.run()
    tools = [tool["function"] for tool in project.provider.requests[0]["tools"]]
    assert [tool["name"] for tool in tools] == ["add", "later", "trouble"]
    assert (tools[0]["description"], tools[0]["parameters"]["required"]) == (
        "Put something in.",
        ["item"],
    )
    assert told(trials(project)["a"]) == [
        '["tea", "jam", "jam"]',
        "done",
        "Error: KeyError: 'gone'",
    ]
    assert states(project) == {
        "a": {"items": ["tea", "jam", "jam"]},
        "b": {"items": ["tea", "egg"]},
    }
    assert states(project, "initial_state")["a"] == {"items": ["tea"]}
    assert closed(project) == ["a", "a", "b", "b"]


def test_it_is_closed_after_a_failure_an_error_and_a_time_limit(project):
    scripts = {
        "loops": [[["later", {}]]] * 4,
        "outage": [[["trouble", {"kind": "outage"}]]],
        "hangs": [[["trouble", {"kind": "hang"}]]],
        "broken": [],
    }
    agents = {"react": {"prompt": "script", "tools": ["env"], "max_turns": 3}}
    write(project, scripts, agents=agents, limits={"trial_seconds": 1})
    project.run(exit_code=3)
    found = trials(project)
    statuses = {name: trial["status"] for name, trial in found.items()}
    assert statuses == {"loops": "failed", "outage": "error", "hangs": "failed", "broken": "error"}
    assert found["broken"]["reason"] == "environment env: setting up failed: OSError: no disk"
    assert "time limit" in found["hangs"]["reason"]
    assert closed(project) == ["hangs", "loops", "outage"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"python": "basket:Baskt"}, 'Did you mean "Basket"?'),
        ({"python": "json:dumps"}, "is not a class"),
        ({"with": {"name": "a"}}, "missing a required argument: 'items'"),
    ],
)
def test_a_mistake_is_a_spec_error(project, change, message):
    write(project, {"a": []}, BASKET | change)
    assert message in project.errors()


def test_a_state_that_exists_only_after_the_agent_has_acted(project):
    write(project, {"a": [[["add", {"item": "jam"}]]]})
    project.write("basket.py", CLASS.replace('{"items": self.items}', "self.items[1]"))
    project.run()
    assert (states(project, "initial_state"), states(project)) == ({"a": None}, {"a": "jam"})
