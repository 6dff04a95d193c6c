"""From a spec to its trials: every compared agent, in every cell of the matrix, on each scenario.

A matrix such as `{model: [a, b]}` has two cells; a spec without one has a single cell.
Trials are made as they are needed, so a long plan is never held in memory.
"""

from collections.abc import Iterable, Iterator
from itertools import count

from evalspec.spec.declarations import Spec
from evalspec.trace import Trial


def scenarios(spec: Spec, run_id: str, order: Iterable[str] | None = None) -> Iterator[list[Trial]]:
    """The trials of each scenario. They run together, so a run cut short can still compare."""
    numbers, cells = count(1), [(cell.variant, cell.values) for cell in spec.cells]
    for key in spec.scenarios.rows if order is None else order:
        scenario = spec.scenarios.rows[key]
        yield [
            Trial(f"{run_id}-{next(numbers)}", agent, key, scenario, repeat, variant, matrix)
            for variant, matrix in cells
            for agent in spec.compare.agents
            for repeat in spec.agents[agent].repeats_of(key, spec.repeats)
        ]


def trials(spec: Spec, run_id: str) -> Iterator[Trial]:
    return (trial for group in scenarios(spec, run_id) for trial in group)
