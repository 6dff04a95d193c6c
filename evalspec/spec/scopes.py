"""Whose fault it is when an agent's template cannot be rendered: the agent's, or the data's."""

from typing import Any

from evalspec.errors import TrialError, TrialFailed
from evalspec.spec.templates import Scope, Template, TemplateFault

PRODUCED = frozenset(
    [
        *("input", "steps", "output", "reply", "item", "key"),
        *("previous", "history", "problems", "rejected"),
    ]
)
"""The names in a template's scope whose values can come from what an agent did."""

_GIVEN = "given names"  # a key of the scope that no template can spell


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
    except TemplateFault as fault:
        raise blame(fault.names, scope)(str(fault)) from None
