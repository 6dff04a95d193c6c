"""An agent whose trials already exist, as the rows of a file."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, Self

from msgspec import field
from msgspec.structs import replace

from evalspec.agents.external import ExternalAgent, Misfit, Outcome
from evalspec.context import Context
from evalspec.errors import EvalspecError, Location, Problem, SpecError
from evalspec.spec.data_file import DataFile, data_file
from evalspec.spec.declarations import Spec
from evalspec.spec.documents import Node
from evalspec.spec.loader import spellings
from evalspec.spec.names import Names
from evalspec.spec.rows import missing_header, read_rows
from evalspec.spec.scenarios import scenario_id
from evalspec.spec.templates import RenderError, Scope
from evalspec.store.database import Store
from evalspec.trace import Exchange
from evalspec.values import count, to_number

Outcomes = dict[str, dict[int, Outcome]]
"""By scenario id, then by repeat."""


class ReplayedAgent(ExternalAgent, frozen=True, kw_only=True):
    """One that looks its outcomes up. `loaded` fills them in."""

    is_recorded = True
    outcomes: Outcomes = field(default_factory=dict)

    def repeats_of(self, scenario_id: str, repeats: int) -> Iterable[int]:
        return sorted(self.outcomes.get(scenario_id, [1]))

    async def run(self, context: Context, input: Any) -> Any:
        repeats = self.outcomes.get(context.trial.scenario_id, {})
        outcome = repeats.get(context.trial.repeat)
        if outcome is None and len(repeats) == 1:  # one result serves every repeat of a step
            (outcome,) = repeats.values()
        outcome = outcome or Outcome("error", "there is no recorded result for this scenario")
        return self.conclude(context, Exchange(self.name), outcome)


class RecordedAgent(ReplayedAgent, frozen=True, kw_only=True):
    key = "recorded"
    file: DataFile
    unmatched: tuple[str, ...] = ()  # ids that no scenario has
    partial: bool = False

    @classmethod
    def build(cls, names: Names, node: Node) -> Self:
        return cls(
            **cls.fields(names, node),
            file=data_file(node["recorded"]),
            partial=node.get("partial", False),
        )

    def repeats_of(self, scenario_id: str, repeats: int) -> Iterable[int]:
        if self.partial and scenario_id not in self.outcomes:
            return []
        return super().repeats_of(scenario_id, repeats)

    def loaded(self, spec: Spec, store: Store, to_run: bool) -> Self:
        outcomes: Outcomes = defaultdict(dict)
        unmatched = []
        templates = [*self.map.values(), *(t for m in spec.metrics.values() for t in m.templates)]
        snippets = [snippet for template in templates for snippet in template.snippets]
        names = {"id", *spellings(snippets, "reply"), *spellings(snippets, "output")}
        rows = list(read_rows(self.file, names))
        blank = dict.fromkeys(name for _, row in rows for name in row)  # as in scenario files
        for number, (line, row) in enumerate(rows, 1):
            scope = {"reply": blank | row, "vars": spec.vars, "data": spec.data}
            try:
                if (key := self._scenario_of(spec, scope, number)) not in spec.scenarios.rows:
                    unmatched.append(key)
                    continue
                scope["scenario"] = spec.scenarios.rows[key]
                repeat = self._repeat_of(scope) if "repeat" in self.map else len(outcomes[key]) + 1
                if repeat in outcomes[key]:
                    raise ValueError(f'scenario "{key}" already has a row for repeat {repeat}')
                outcomes[key][repeat] = self.read(scope)
            except (Misfit, RenderError, ValueError) as fault:
                problem = Problem(Location(str(self.file), line), f"agents.{self.name}: {fault}")
                raise SpecError([problem, *missing_header(self.file, blank, names)]) from None
        if not outcomes:
            seen = f'its first is for "{unmatched[0]}"' if unmatched else "it is empty"
            raise EvalspecError(f"no row of {self.file} is for one of the scenarios; {seen}")
        return replace(self, outcomes=dict(outcomes), unmatched=tuple(unmatched))

    def notes(self) -> Iterator[str]:
        if self.unmatched:
            rows = count(len(self.unmatched), "recorded row")
            yield f'{self.name}: left out {rows} for no scenario, such as "{self.unmatched[0]}".'

    def _repeat_of(self, scope: Scope) -> int:
        number = to_number(self.map["repeat"].render(scope))
        if not number.is_integer() or not 0 <= number < 2**31:
            raise ValueError(f"map.repeat: {number:g} is not a whole number from 0")
        return int(number)

    def _scenario_of(self, spec: Spec, scope: Scope, number: int) -> str:
        if "scenario" in self.map:
            return scenario_id(self.map["scenario"].render(scope))
        for name in ("id", spec.scenarios.id_field):
            if scope["reply"].get(name) is not None:
                return scenario_id(scope["reply"][name])
        if self.file.has_rows_of(spec.scenarios.source):
            return str(number)
        raise ValueError(
            'this row has no "id"; say which field names its scenario in `map.scenario`'
        )
