"""What an agent's templates see, and who is to blame when one cannot be rendered."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from evalspec.errors import TrialError, TrialFailed
from evalspec.spec.declarations import Spec
from evalspec.spec.templates import RenderError, Scope, Template

PRODUCED = frozenset(
    [
        *("input", "steps", "output", "reply", "item", "key"),
        *("previous", "history", "problems", "rejected"),
    ]
)
"""The names in a template's scope whose values can come from what an agent did."""

_GIVEN = "given names"  # a key of the scope that no template can spell


def scopes_before_run(spec: Spec, template: Template) -> Iterator[tuple[str, Scope]]:
    """To try the template on: each scenario's id and scope, in each cell, as far as it varies."""
    sources = {name: f"<the folder of {name}>" for name in spec.sources}  # not fetched yet
    known = {"vars": spec.vars, "data": spec.data, "sources": sources}
    rows = islice(spec.scenarios.rows.items(), None if "scenario" in template.names else 1)
    for key, row in rows:
        for cell in spec.cells if "matrix" in template.names else spec.cells[:1]:
            trial = {"id": "check", "repeat": 1}
            yield key, known | {"scenario": row, "matrix": cell.values, "trial": trial}


def blame(names: frozenset[str], scope: Scope) -> type[TrialFailed | TrialError]:
    """What to raise when a template that reads these names goes wrong."""
    produced = PRODUCED - scope.get(_GIVEN, frozenset())
    return TrialFailed if names & produced else TrialError


def extended(scope: Scope, given: bool, **values: Any) -> Scope:
    """The scope with these values. `given` says that no agent had a part in them."""
    known = scope.get(_GIVEN, frozenset())
    known = known.union(values) if given else known.difference(values)
    return {**scope, **values, _GIVEN: known}


def render(template: Template, scope: Scope) -> Any:
    try:
        return template.render(scope)
    except RenderError as error:
        raise blame(error.names, scope)(str(error)) from None
