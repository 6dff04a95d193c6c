"""Trials that end while the agent still waits for its user, or has yet to answer."""

import re
from collections.abc import Iterator

from evalspec.audit.evidence import After
from evalspec.audit.experiment import Experiment, experiments_of
from evalspec.audit.graded import Graded, by_agent
from evalspec.audit.wording import finding_of, is_common, left_out, quote, whose
from evalspec.plugins import Finding, finding
from evalspec.spec.declarations import agent_of
from evalspec.store.schema import literal

_AGREES = r"(?i)\W*(yes|yeah|yep|sure|correct|confirm|I confirm|go ahead|proceed|please (do|go))\b"
_FAREWELL = r"(?i)anything else|is that all|will that be all"
_ANNOUNCES = (  # in the last sentence
    r"(?i)\b((let me|I\Wll|I will|I\Wm going to)( now| first)? "
    r"(check|look|search|fetch|get back|call|run|query|report back)"
    r"|will follow|one moment|please (wait|hold)|working on (it|that))\b[^.!?\n]*[.!…\s]*\Z"
)
_BRIEF = 300  # characters


@finding("unconverged", rank=30)
def user_leaves_early(evidence: After) -> Iterator[Finding]:
    for on in experiments_of(evidence)[:1]:
        agreed = _agreed_and_left(evidence, _failed_by_agents_with(on, "until"))
        if is_common(agreed, on.sample, 0.05):
            yield finding_of(
                evidence,
                on.name,
                f"In {whose(agreed, on.sample, 'trials')}, the user agrees to what the agent asks "
                "and ends the conversation in one message, so the agent fails with no turn to act.",
                left_out(agreed),
                "Without them",
                (f"{trial.scenario_id}: {quote(last)}" for trial, last in agreed.items()),
                "Tell the simulated user to wait until the agent says that it is done.",
            )


def _agreed_and_left(evidence: After, trials: list[Graded]) -> dict[Graded, str]:
    """The user's last message, where it is a yes to a question."""
    by_id, found = {trial.id: trial for trial in trials}, {}
    chosen = ", ".join(map(literal, by_id))
    for traces in evidence.views.traces(f"t.trial_id in ({chosen})") if trials else ():
        for trace in (trace for trace in traces if trace.history[1:]):
            asked, last = trace.history[-2:]
            waits = "?" in asked.text and not re.search(_FAREWELL, asked.text)
            if waits and last.role == "user" and re.match(_AGREES, last.text):
                found[by_id[trace.trial.id]] = last.text
    return found


@finding("unconverged", rank=30)
def asks_nobody(evidence: After) -> Iterator[Finding]:
    for on in experiments_of(evidence)[:1]:
        acts = on.reading.metric.names & {"state", "tool_calls"}
        failed = _failed_by_agents_with(on, "model")
        asking = [trial for trial in failed if str(trial.view["output"]).endswith("?")]
        if acts and is_common(asking, on.sample, 0.2):
            yield finding_of(
                evidence,
                on.name,
                f"{whose(asking, on.sample, 'trials')} fail {on.name} after the agent asks a "
                "question, which nobody is there to answer.",
                left_out(asking),
                "Without them",
                (f"{trial.scenario_id}: {quote(trial.view['output'])}" for trial in asking),
                "Give it a user with `conversation`, or put what it needs in the prompt.",
                weighty=len(by_agent(asking)) == len(by_agent(on.sample)),
            )


@finding("unconverged", rank=30)
def only_announces(evidence: After) -> Iterator[Finding]:
    """Unless such a reply can pass, as where the task is to put a customer on hold."""
    for on in experiments_of(evidence)[:1]:
        brief = (t for t in on.sample if isinstance(t.raw, str) and len(t.raw) < _BRIEF)
        found = [trial for trial in brief if re.search(_ANNOUNCES, trial.raw)]
        all_fail = on.rewards_matching and not any(map(on.passes, found))
        if all_fail and is_common(found, on.sample, 0.1):
            yield finding_of(
                evidence,
                on.name,
                f"{whose(found, on.sample)} only announce work, and fail {on.name}.",
                left_out(found),
                "Without them",
                (f"{trial.scenario_id}: {quote(trial.raw)}" for trial in found),
                "If the answer comes in a later reply, score that one. If none comes, see whether "
                "the agent has its tools. If it just stops there, `allow` this.",
            )


def _failed_by_agents_with(on: Experiment, setting: str) -> list[Graded]:
    agents = on.evidence.spec.agents
    failed = (trial for trial in on.sample if not on.passes(trial))
    return [trial for trial in failed if getattr(agents.get(agent_of(trial.agent)), setting, None)]
