"""What a kind of agent provides, beyond the facts that `Agent` declares."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self, cast

from msgspec import Struct, field

from evalspec.context import Context, Resources
from evalspec.environments.trials import Environments
from evalspec.errors import OverLimit, TrialError, TrialFailed
from evalspec.spec.builders import AGENT_BUILDERS
from evalspec.spec.declarations import Agent, Spec
from evalspec.spec.documents import Node
from evalspec.spec.names import Names
from evalspec.store.database import Store
from evalspec.tools.folders import Folders
from evalspec.tools.toolbox import Toolbox
from evalspec.trace import Message, Trace
from evalspec.values import Row, to_text


class History(Struct):
    """A conversation as one side sees it. That side is the assistant."""

    messages: list[Message] = field(default_factory=list)
    is_opening: bool = False  # its first message only stands in for a prompt
    replies: int = 0
    kept: Any = None  # whatever the agent needs for its next reply

    @property
    def input(self) -> Row:
        said = [message.to_wire() for message in self.messages]
        return {"message": self.messages[-1].text, "messages": said}

    @staticmethod
    def message(role: str, output: Any) -> Message:
        """Providers refuse an empty one."""
        text = "" if output is None else to_text(output)
        return Message.of(role, text if text.strip() else "(nothing)")

    def add(self, role: str, output: Any) -> None:
        self.messages.append(self.message(role, output))

    def place(self, context: Context) -> Context:
        """For an agent that begins anew with each reply."""
        return context.moved(path=f"{context.at.path}@{self.replies + 1}")


class AgentKind(Agent, frozen=True):
    """A subclass is used for the agents that have its `key` in a spec."""

    key: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if "key" in vars(cls):
            AGENT_BUILDERS[cls.key] = cls.build

    @classmethod
    @abstractmethod
    def build(cls, names: Names, node: Node) -> Self:
        """From its part of the spec, which already fits the schema."""

    @abstractmethod
    async def run(self, context: Context, input: Any) -> Any: ...

    async def reply(self, context: Context, history: History) -> Any:
        """Its output for the last message of a conversation. It adds its turns to the history."""
        output = await history.place(context).run_agent(self.name, history.input)
        history.add("assistant", output)
        return output

    def check(self, spec: Spec) -> None:
        """Raise EvalspecError if it could not run. This is asked before anything is spent."""

    def loaded(self, spec: Spec, store: Store, to_run: bool) -> Self:
        """The agent with whatever it reads from files or earlier runs."""
        return self

    def notes(self) -> Iterator[str]:
        """What the user is told as a run starts."""
        yield from ()

    @property
    def overlap(self) -> dict[str, int] | None:
        """If it answers only some scenarios: how many are shared, added, changed and removed."""
        return None

    def earlier_traces(self, spec: Spec) -> Iterator[tuple[str, Trace]]:
        """Whole trials that need not be run, each with the label that it gets in this run."""
        yield from ()


def agents_of(spec: Spec) -> dict[str, AgentKind]:
    return cast(dict[str, AgentKind], spec.agents)


def resources_of(spec: Spec, folders: Folders) -> Resources:
    return Resources(spec, agents_of(spec), Toolbox(spec), folders, Environments(spec))


def gravest(results: Sequence[Any]) -> TrialFailed | TrialError | None:
    """Of what `in_parallel` gave. An error outranks a failure, since running again may fix it."""
    for kind in (TrialError, OverLimit, TrialFailed):
        for result in results:
            if isinstance(result, kind):
                return result
    return None
