"""An environment that is an instance of the user's class."""

import inspect
from collections.abc import Callable, Iterable
from copy import deepcopy
from types import MethodType
from typing import Any

from msgspec.structs import replace

from evalspec.environments.base import Environment, Instance, in_scenario
from evalspec.errors import EvalspecError, SpecError, TrialError, describe
from evalspec.spec.environments import mistake
from evalspec.spec.templates import Scope, Template
from evalspec.tools.definitions import ToolDefinition, ToolResult, python_definition
from evalspec.tools.functions import find_function, wait_for
from evalspec.values import Row, clean, to_text

_NOT_TOOLS = ("state", "close")


class PythonEnvironment(Environment):
    key = "python"

    def prepare(self, scopes: Iterable[tuple[str, Scope]]) -> list[ToolDefinition]:
        node = self.node["python"]
        try:
            if not inspect.isclass(self.make):
                raise EvalspecError(f'"{node.value}" is not a class')
            definitions = [self._definition(name) for name in _public_methods(self.make)]
        except EvalspecError as error:
            raise mistake(node, str(error)) from None
        try:
            inspect.signature(self.make).bind(**self.node.get("with", {}))
        except TypeError as error:
            raise mistake(self.node["with"], f"{self.make.__name__}() {error}") from None
        for scenario_id, scope in scopes:
            try:
                self.render(self.node["with"], scope)
            except SpecError as error:
                raise in_scenario(scenario_id, error) from None
        return definitions

    @property
    def make(self) -> Any:
        """Found anew in each process."""
        return find_function(self.node.get("python"), self.declared.folder)

    def _definition(self, name: str) -> ToolDefinition:
        method = getattr(self.make, name)
        if inspect.isfunction(inspect.getattr_static(self.make, name)):
            method = MethodType(method, self.make)  # so that `self` is no argument
        unbound = Template({}, self.node.where)
        alone = replace(self.declared, name=name, description=None, bind=unbound)
        try:
            return replace(python_definition(alone, method)[0], tool=self.declared)
        except EvalspecError as error:
            raise EvalspecError(f'the method "{name}": {error}') from None

    def instance(self, scope: Scope) -> Instance:
        # Copied, or trials would share the lists and mappings of their scenario.
        return _Object(lambda: self.make(**deepcopy(self.render(self.node["with"], scope) or {})))


def _public_methods(kind: type) -> list[str]:
    """In the order written, less those that a Pydantic model inherits."""
    bases = [base for base in kind.__mro__[::-1] if not base.__module__.startswith("pydantic.")]
    names = dict.fromkeys(name for base in bases for name in vars(base))
    methods = [name for name in names if name[0] != "_" and name not in _NOT_TOOLS]
    found = {name: getattr(kind, name, None) for name in methods}
    return [name for name, it in found.items() if inspect.isfunction(it) or inspect.ismethod(it)]


class _Object(Instance):
    def __init__(self, make: Callable[[], Any]) -> None:
        self._make = make
        self._object: Any = None

    def start(self) -> None:
        self._object = self._make()

    def call(self, tool: str, arguments: Row) -> ToolResult:
        from pydantic import validate_call

        try:
            method = validate_call(getattr(self._object, tool))
            value = clean(wait_for(method(**deepcopy(arguments))))
        except TrialError:
            raise
        except (Exception, SystemExit) as error:
            return ToolResult.error(describe(error))
        return ToolResult(value, to_text(value))

    def state(self) -> Any:
        state = getattr(self._object, "state", None)
        return clean(wait_for(state()) if callable(state) else state)

    def interrupt(self) -> None:
        """Python cannot stop a thread."""

    def close(self) -> None:
        if callable(close := getattr(self._object, "close", None)):
            wait_for(close())
