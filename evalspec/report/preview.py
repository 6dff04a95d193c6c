"""A plan, as text or JSON."""

import math
import textwrap
from dataclasses import asdict, dataclass
from typing import Any

from evalspec.plan import Calls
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
class Preview:
    scenarios: int
    agents: list[AgentPreview]
    judge_calls: int
    findings: list[Finding]

    @property
    def trials(self) -> int:
        return sum(agent.trials for agent in self.agents)

    @property
    def calls(self) -> Calls:
        return sum((agent.calls for agent in self.agents), Calls())

    def to_dict(self) -> dict[str, Any]:
        agents = {agent.agent: asdict(agent) | _bounds(agent.calls) for agent in self.agents}
        return asdict(self) | {"trials": self.trials, "agents": agents} | _bounds(self.calls)

    def to_text(self) -> str:
        judged = f", and up to {self.judge_calls:,} of judges" if self.judge_calls else ""
        rows = [
            [a.agent, f"{a.trials:,}", str(a.calls), f.whole(a.tokens), f.money(a.cost_usd)]
            for a in self.agents
        ]
        header = ["agent", "trials", "calls", "rough tokens", "rough cost"]
        blocks = [
            f"{count(self.trials, 'trial')} over {count(self.scenarios, 'scenario')}: "
            f"{self.calls} model calls{judged}.",
            lay_out(Table(header, rows, frozenset(range(1, 5)))),
            paragraph(
                f"Rough figures are for the least number of calls, from the first scenario, with "
                f"replies of {REPLY_TOKENS} tokens and no judges. Stored calls are reused for free."
            ),
            *(printable("\n".join([a.agent, *a.tree])) for a in self.agents if a.tree),
            *(block for agent in self.agents for block in _prompts(agent)),
        ]
        return "\n\n".join(blocks + ([render_findings(self.findings, [])] if self.findings else []))


def _bounds(calls: Calls) -> dict[str, Any]:
    most = None if calls.most == math.inf else int(calls.most)
    return {"calls": {"least": int(calls.least), "most": most}}


def _prompts(agent: AgentPreview) -> list[str]:
    blocks: list[str] = []
    for prompt in agent.prompts:
        title = " ".join(filter(None, [agent.agent, prompt["path"]]))
        made_up = ", with made-up earlier replies" if blocks else ""
        lines = [f"── {title} to {prompt['model']}{made_up}"]
        for message in prompt["messages"]:
            lines += [f"{message['role']}:", textwrap.indent(message["content"], "  ")]
        blocks.append(printable("\n".join(lines)))
    if agent.unrehearsed and agent.calls.most:
        blocks.append(paragraph(f"{agent.agent} was not previewed to its end: {agent.unrehearsed}"))
    return blocks
