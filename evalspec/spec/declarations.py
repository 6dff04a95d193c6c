"""What a spec declares, checked and frozen."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar, Literal

from msgspec import Struct, field

from evalspec.errors import Location
from evalspec.plugins import Better
from evalspec.spec.data_file import DataFile
from evalspec.spec.outputs import OutputSchema
from evalspec.spec.scenarios import Scenarios
from evalspec.spec.templates import Scope, Template
from evalspec.values import to_text

DEFAULT_CONCURRENCY = 8


class Declared(Struct, frozen=True, kw_only=True):
    name: str
    where: Location
    folder: Path


class Model(Declared, frozen=True, kw_only=True):
    """`model`, `api_base` and `api_key` still hold their `${VAR}`."""

    model: str
    api_base: str | None = None
    api_key: str | None = None
    params: dict[str, Any] = field(default_factory=dict)
    price: dict[str, float] | None = None
    concurrency: int = DEFAULT_CONCURRENCY
    rpm: float | None = None
    timeout: float = 300.0
    retries: int = 10
    backoff: float = 0.25
    transport: str | None = None
    structured_output: bool = True


class Switch(Struct, frozen=True):
    on: Template
    cases: dict[str, str]
    default: str | None


class ToolUse(Struct, frozen=True):
    name: str


class Block(Struct, frozen=True):
    steps: tuple["Step", ...]
    result: Template | None


class Step(Struct, frozen=True, kw_only=True):
    name: str
    where: Location
    does: str | Switch | ToolUse | Template | Block  # text is an agent's name
    input: Template | None = None
    when: Template | None = None
    each: Template | None = None
    min_ok: Template | None = None
    rounds: Template | None = None
    until: Template | None = None
    attempts: Template | None = None
    problems: Template | None = None
    environment: bool = False
    converses: bool = False  # it is one side of a conversation
    max_items: int | None = None  # of `each`, taken in turn; `until` may end them sooner


class Agent(Declared, frozen=True, kw_only=True):
    """What can be said of any agent without running it. The kinds in agents/ fill it in."""

    is_external: ClassVar[bool] = False  # evalspec sees only its reply
    is_recorded: ClassVar[bool] = False  # its trials exist already
    reply_names: ClassVar[tuple[str, ...]] = ("reply",)  # what `reads_reply` may read

    block: Block | None = None  # the steps that it takes
    model: Template | None = None  # the name of the model that it calls itself
    params: Template | None = None
    tools: tuple[str, ...] = ()  # those that its model is given
    max_turns: int = 0  # in which it may call them
    attach: Template | None = None  # the images that it sends
    output: OutputSchema | None = None
    concurrency: int = 0  # how many requests it takes at once, if it is external

    @property
    def steps(self) -> tuple[Step, ...]:
        return self.block.steps if self.block else ()

    @property
    def prompts(self) -> list[Template]:
        """The named prompts that it uses."""
        return []

    @property
    def sends(self) -> list[Template]:
        """All templates whose values it sends out."""
        return []

    @property
    def reads_reply(self) -> list[Template]:
        return []

    @property
    def most_calls(self) -> int:
        """Of its own model, in one run of the agent."""
        return 0

    def repeats_of(self, scenario_id: str, repeats: int) -> Iterable[int]:
        return range(1, repeats + 1)


class Tool(Declared, frozen=True, kw_only=True):
    mcp: dict[str, Any] | None
    python: str | None
    agent: str | None
    description: str | None
    bind: Template
    reuse: bool
    timeout: float
    max_chars: int


class Source(Declared, frozen=True, kw_only=True):
    origin: Template


class Judge(Struct, frozen=True):
    prompt: Template
    model: str
    params: dict[str, Any]
    samples: int
    labels: DataFile | None
    pairwise: Literal["all", "baseline"] | None = None
    rubric: str | None = None  # then `prompt` is its text
    arguments: Template | None = None  # `with`: further names for the prompt
    graded: frozenset[str] = frozenset()  # the names whose text is fenced
    attach: Template | None = None

    def scope(self, view: Scope) -> Scope:
        """What the prompt sees."""
        return {**view, **self.arguments.render(view)} if self.arguments else view


class Example(Struct, frozen=True):
    given: dict[str, Any]
    expect: float | None
    where: Location


class Metric(Declared, frozen=True, kw_only=True):
    use: str | None
    template: Template | None  # the arguments of `use`, or `value`
    sql: str | None
    imported: str | None = None  # the name of another tool's score
    default: float | None
    judge: Judge | None
    embedding_model: str | None = None  # of `similarity`
    better: Better | None
    range: tuple[float, float] | None
    on_failure: str | float | None
    when: Template | None
    agents: tuple[str, ...] | None
    margin: float | None
    reference: Template | None
    examples: tuple[Example, ...]
    allow: dict[str, str]

    @property
    def templates(self) -> list[Template]:
        """Those that give the score and say where it applies."""
        asked = (judge.arguments, judge.prompt, judge.attach) if (judge := self.judge) else ()
        return [template for template in (self.template, self.when, *asked) if template]

    @property
    def names(self) -> frozenset[str]:
        return frozenset().union(*(template.names for template in self.templates))

    def covers(self, agent: str) -> bool:
        return self.agents is None or agent in self.agents


class Compare(Struct, frozen=True):
    agents: tuple[str, ...]
    baseline: str
    primary: str | None
    slices: tuple[str, ...] = ()
    cluster: str | None = None
    interval: Literal["guarded", "t"] = "guarded"
    stop_early: bool = False
    seed: int = 0


class Gate(Struct, frozen=True):
    metric: str
    agent: str | None = None
    min: float | None = None
    max: float | None = None
    not_worse_by: float | None = None
    no_regression: bool = False
    corrected: bool = False

    @property
    def conditions(self) -> dict[str, float | None]:
        """Each with its limit; `no_regression` has none."""
        limits = {"min": self.min, "max": self.max, "not_worse_by": self.not_worse_by}
        given = {name: limit for name, limit in limits.items() if limit is not None}
        return {**given, "no_regression": None} if self.no_regression else {**given}

    @property
    def needs_baseline(self) -> bool:
        return self.no_regression or self.not_worse_by is not None


class Limits(Struct, frozen=True):
    cost_usd: float | None = None
    tokens: int | None = None
    trial_seconds: float | None = None
    trial_calls: int | None = None


class Cell(Struct, frozen=True):
    """One combination of the matrix's values."""

    values: dict[str, Any]

    @property
    def variant(self) -> str | None:
        return ",".join(f"{key}={to_text(value)}" for key, value in self.values.items()) or None

    def label(self, agent: str) -> str:
        return f"{agent}[{self.variant}]" if self.values else agent


def agent_of(label: str) -> str:
    """An agent's name in results, without its cell of the matrix."""
    return label.partition("[")[0]


class Overrides(Struct, frozen=True):
    """What the command line changes in a spec."""

    models: dict[str, str] = field(default_factory=dict)
    api_base: str | None = None
    vars: dict[str, Any] = field(default_factory=dict)
    repeats: int | None = None
    limit: int | None = None
    sample: int | None = None
    agents: tuple[str, ...] = ()
    concurrency: int | None = None
    stop_early: bool | None = None


class Spec(Struct, frozen=True, kw_only=True):
    name: str
    path: Path
    document: dict[str, Any]  # as declared, files read in, `${VAR}` unexpanded
    places: dict[str, Location]  # of the top-level keys
    vars: dict[str, Any]
    data: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    cells: tuple[Cell, ...]
    models: dict[str, Model]
    schemas: dict[str, OutputSchema]
    agents: dict[str, Agent]
    tools: dict[str, Tool]  # environments too
    environments: dict[str, Any] = field(default_factory=dict)  # once checked, each one's kind
    folders: tuple[Path, ...] = ()  # in which scenarios may name files
    sources: dict[str, Source]
    scenarios: Scenarios
    metrics: dict[str, Metric]
    compare: Compare
    repeats: int
    plugins: tuple[Declared, ...]
    limits: Limits
    gates: tuple[Gate, ...]
    allow: dict[str, str]

    def place(self, key: str) -> Location:
        return self.places.get(key, Location(str(self.path)))

    def model_of(self, agent: Agent, matrix: dict[str, Any]) -> Model:
        assert agent.model is not None
        name = to_text(agent.model.render({"matrix": matrix, "vars": self.vars}))
        # A spec's only declared model, which comes first, also answers to "default".
        return self.models[name if name in self.models else next(iter(self.models))]
