"""What every kind of environment is, and what one trial's copy of it does."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar

from evalspec.errors import SpecError
from evalspec.spec.documents import Node
from evalspec.spec.environments import DeclaredEnvironment, mistake
from evalspec.spec.templates import RenderError, Scope
from evalspec.tools.definitions import ToolDefinition, ToolResult
from evalspec.values import Row


class Instance(ABC):
    """One trial's copy. Its methods block, and all but `interrupt` run on a thread of its own."""

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def call(self, tool: str, arguments: Row) -> ToolResult: ...

    @abstractmethod
    def state(self) -> Any: ...

    @abstractmethod
    def interrupt(self) -> None:
        """Make the method that is running return soon, if that can be done."""

    @abstractmethod
    def close(self) -> None:
        """Called once, even if `start` failed."""


class Environment(ABC):
    """A kind of environment. To add one, subclass this in a new module of this package.

    Once prepared, it must pickle, since it is sent to Dask's workers.
    """

    key: ClassVar[str]  # the key that chooses it in a spec
    reading_state_changes_it = False

    def __init__(self, declared: DeclaredEnvironment, folders: Sequence[Path]) -> None:
        """`folders` are those in which scenarios may name files."""
        self.declared, self.node, self.folders = declared, declared.node, folders
        self.timeout: float | None = declared.timeout  # of each method of an instance
        self.definitions: list[ToolDefinition] = []  # as `prepare` gave them
        self.files: set[Path] = set()  # those that the spec itself names, as `prepare` finds them

    @abstractmethod
    def prepare(self, scopes: Iterable[tuple[str, Scope]]) -> list[ToolDefinition]:
        """Check it against each scenario's id and scope, and give its tools. Raises SpecError."""

    def fetch(self, scopes: Iterable[tuple[str, Scope]]) -> None:  # noqa: B027
        """Download what it needs. A run does this, but `validate` and `plan` do not."""

    @abstractmethod
    def instance(self, scope: Scope) -> Instance:
        """A copy that has not started."""

    def render(self, node: Node, scope: Scope) -> Any:
        try:
            return self.declared.part(node).render(scope)
        except RenderError as error:
            raise mistake(node, str(error).removeprefix(f"{node.where}: ")) from None

    def fingerprint(self) -> list[str]:
        """Of its files, so that a run is not resumed on other data."""
        from evalspec.tools.sources import content_hash, tree_hash

        paths = sorted(self.files)
        return [tree_hash(path) if path.is_dir() else content_hash(path).hex() for path in paths]


def in_scenario(scenario_id: str, error: SpecError) -> SpecError:
    first = error.problems[0]
    return SpecError.at(first.where, f"{first.message} (in scenario {scenario_id})")
