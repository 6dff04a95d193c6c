"""A plan, as text or JSON."""

import math
import textwrap
from dataclasses import asdict, dataclass
from typing import Any

from evalspec.analysis.calls import Calls
from evalspec.messages import Message
from evalspec.plugins import Finding
from evalspec.report import figures as f
from evalspec.report.section import Table
from evalspec.report.text import lay_out, paragraph, render_findings
from evalspec.values import count, printable

REPLY_TOKENS = 300  # assumed, unless `max_tokens` is lower


@dataclass(frozen=True)
class AgentPreview:
    agent: str
    trials: int
    calls: Calls
    tokens: int | None  # rough, like the cost
    cost_usd: float | None
    tree: list[str]
    prompts: list[dict[str, Any]]  # the first of each step
    unrehearsed: str | None  # why the prompts stop short


@dataclass(frozen=True)
class JudgePreview:
    metric: str
    calls: int  # at most
    tokens: int | None
    cost_usd: float | None


@dataclass(frozen=True)
class Preview:
    scenarios: int
    agents: list[AgentPreview]
    judge_calls: int
    findings: list[Finding]
    judges: list[JudgePreview]
    stops_early: bool = False

    @property
    def cost_usd(self) -> float | None:
        """Of all model calls; unknown if that of any is."""
        costs = [agent.cost_usd for agent in self.agents if agent.calls.most]
        costs += [judge.cost_usd for judge in self.judges]
        return sum(filter(None, costs)) if costs and None not in costs else None

    @property
    def trials(self) -> int:
        return sum(agent.trials for agent in self.agents)

    @property
    def calls(self) -> Calls:
        return sum((agent.calls for agent in self.agents), Calls())

    def to_dict(self) -> dict[str, Any]:
        agents = {agent.agent: asdict(agent) | _bounds(agent.calls) for agent in self.agents}
        totals = {"trials": self.trials, "agents": agents, "cost_usd": self.cost_usd}
        return asdict(self) | totals | _bounds(self.calls)

    def to_text(self) -> str:
        judged = f", and up to {self.judge_calls:,} of judges" if self.judge_calls else ""
        rows = [[a.agent, f"{a.trials:,}", str(a.calls), *_rough(a)] for a in self.agents]
        rows += [
            [f"judge of {j.metric}", "", f"up to {j.calls:,}", *_rough(j)] for j in self.judges
        ]
        costing = "" if self.cost_usd is None else f" They cost roughly {f.money(self.cost_usd)}."
        header = ["agent", "trials", "calls", "rough tokens", "rough cost"]
        blocks = [
            f"{count(self.trials, 'trial')} over {count(self.scenarios, 'scenario')}: "
            f"{self.calls} model calls{judged}.{costing}",
            lay_out(Table(header, rows, frozenset(range(1, 5)))),
            paragraph(
                f"Rough figures are for the least number of calls, from the first scenario, with "
                f"replies of {REPLY_TOKENS} tokens. Stored calls are reused for free."
                + (" Early stopping may leave most scenarios out." if self.stops_early else "")
            ),
            *(printable("\n".join([a.agent, *a.tree])) for a in self.agents if a.tree),
            *(block for agent in self.agents for block in _prompts(agent)),
        ]
        return "\n\n".join(blocks + ([render_findings(self.findings, "")] if self.findings else []))


def _rough(part: AgentPreview | JudgePreview) -> tuple[str, str]:
    return f.whole(part.tokens), f.money(part.cost_usd)


def _bounds(calls: Calls) -> dict[str, Any]:
    most = None if calls.most == math.inf else int(calls.most)
    return {"calls": {"least": int(calls.least), "most": most}}


def _prompts(agent: AgentPreview) -> list[str]:
    blocks: list[str] = []
    for prompt in agent.prompts:
        title = " ".join(filter(None, [agent.agent, prompt["path"]]))
        made_up = ", with made-up earlier replies" if blocks else ""
        lines = [f"── {title} to {prompt['model']}{made_up}"]
        for message in map(Message.from_wire, prompt["messages"]):
            said = [getattr(part, "text", "[an image]") for part in message.parts]
            said += [f"[calls {call.name} with {call.arguments}]" for call in message.tool_calls]
            lines += [f"{message.role}:", textwrap.indent("\n".join(said), "  ")]
        blocks.append(printable("\n".join(lines)))
    if agent.unrehearsed and agent.calls.most:
        blocks.append(paragraph(f"{agent.agent} was not previewed to its end: {agent.unrehearsed}"))
    return blocks
