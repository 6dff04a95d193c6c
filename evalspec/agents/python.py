"""A Python function as an agent: the request is its keyword arguments."""

import inspect
from typing import Any, Self

from evalspec.agents.external import LiveAgent, Outcome, Stopwatch
from evalspec.context import Context
from evalspec.errors import EvalspecError, TrialError, TrialFailed, describe
from evalspec.spec.declarations import Spec
from evalspec.spec.documents import Node
from evalspec.spec.names import Names
from evalspec.spec.templates import Scope
from evalspec.tools.functions import UserException, call_function, find_function
from evalspec.trace import Exchange
from evalspec.values import clean


class PythonAgent(LiveAgent, frozen=True, kw_only=True):
    key = "python"
    function: str

    @classmethod
    def build(cls, names: Names, node: Node) -> Self:
        return cls(**cls.fields(names, node), function=node.get("python"))

    def check(self, spec: Spec) -> None:
        signature = inspect.signature(find_function(self.function, self.folder))
        try:
            if isinstance(self.request.parts, dict):  # or its keys are known only once rendered
                signature.bind(**self.request.parts)
        except TypeError as error:
            takes = ", ".join(signature.parameters) or "nothing"
            message = f"`request` does not fit {self.function}({takes}): {error}"
            raise EvalspecError(message) from None

    async def ask(self, context: Context, input: Any) -> tuple[Exchange, Outcome]:
        if self.name not in (shared := context.resources.shared):  # importing is not its time
            shared[self.name] = find_function(self.function, self.folder)
        return await super().ask(context, input)

    async def send(self, context: Context, scope: Scope, request: Any, watch: Stopwatch) -> Any:
        """Whatever it raises is its own doing, but for TrialError, by which it says otherwise."""
        if not isinstance(request, dict):
            raise TrialError("the `request` of a Python agent must give a mapping")
        try:
            reply = await call_function(context.resources.shared[self.name], request)
        except UserException as raised:
            raise raised.__cause__ if isinstance(raised.__cause__, TrialError) else raised from None
        try:
            return clean(reply)
        except Exception as error:  # turning an object into data runs the user's code
            raise TrialFailed(f"its reply is unusable: {describe(error)}") from None
