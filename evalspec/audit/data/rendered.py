"""What agents and judges would be sent for a scenario, seen without calling anything."""

from contextlib import suppress
from typing import Any

from msgspec import Struct, field

from evalspec.analysis.samples import leaves
from evalspec.audit.data.scenarios import live_agents
from evalspec.audit.evidence import Before, shared
from evalspec.metrics.judge import JudgeScorer
from evalspec.metrics.scorer import view_of
from evalspec.spec.declarations import Cell, Metric
from evalspec.spec.templates import RenderError
from evalspec.trace import Trial
from evalspec.values import Row, to_text

REPLY = "<the reply>"
NEXT_CALL = "\n\f\n"
_CELLS = 6


class Recipient(Struct):
    """An agent in one cell of the matrix, or a judge."""

    evidence: Before
    name: str
    fields: frozenset[str]  # of a scenario, that it is given
    cell: Cell
    judge: Metric | None = None
    _texts: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"the judge of {self.name}" if self.judge else self.cell.label(self.name)

    async def prompt(self, key: str) -> str:
        if key not in self._texts:
            self._texts[key] = await self.prompt_for(self.evidence.spec.scenarios.rows[key])
        return self._texts[key]

    async def calls(self, key: str) -> list[str]:
        return (await self.prompt(key)).split(NEXT_CALL)

    async def prompt_for(self, scenario: Row) -> str:
        """Every message, in turn; empty where none can be known before the run."""
        spec = self.evidence.spec
        with suppress(RenderError):
            if self.judge and self.judge.judge:
                reply: Any = _Anything()
                seen = {"output": reply, "steps": reply, "baseline": reply}
                scorer = self.evidence.scorers[self.name]
                assert isinstance(scorer, JudgeScorer)
                return scorer.prompt(scorer.scope(view_of(spec, scenario, {}, **seen)))
            if request := getattr(spec.agents[self.name], "request", None):
                known = {"vars": spec.vars, "data": spec.data, "matrix": self.cell.values}
                known["input"] = {}
                given = request.render(known | {"scenario": scenario, "trial": {"repeat": 1}})
                return "\n".join(part for part in leaves(given) if isinstance(part, str))
            key = to_text(scenario.get(spec.scenarios.id_field))
            trial = Trial("probe", self.name, key, scenario, 1, self.cell.variant, self.cell.values)
            _, mock = await self.evidence.probes.dry_run.play(trial, [REPLY], 0, REPLY, hollow=True)
            own = (call.messages for call in mock.requests if call.at.purpose == "agent")
            calls = ("\n".join(message.text for message in sent) for sent in own)
            return NEXT_CALL.join(dict.fromkeys(calls))
        return ""


class _Anything(dict[str, Any]):
    """Stands for an output of any shape: each of its fields is itself."""

    def __contains__(self, _: object) -> bool:
        return True

    def __missing__(self, _: str) -> "_Anything":
        return self


@shared
def agents_of(evidence: Before) -> list[Recipient]:
    """The compared agents whose input the spec decides."""
    spec = evidence.spec
    return [
        Recipient(evidence, name, evidence.flow.agents[name].read, cell)
        for name in live_agents(spec)
        for cell in spec.cells[:_CELLS]
    ]


def judges_of(evidence: Before) -> list[Recipient]:
    spec, flows = evidence.spec, evidence.flow.metrics
    judged = (metric for metric in spec.metrics.values() if metric.judge)
    return [Recipient(evidence, m.name, flows[m.name].read, spec.cells[0], m) for m in judged]
