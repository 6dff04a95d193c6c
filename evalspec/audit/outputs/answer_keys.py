"""An agent that finds the expected value with its tools."""

from collections.abc import Iterator

from evalspec.audit.data.leaks import holds
from evalspec.audit.evidence import After
from evalspec.audit.experiment import experiments_of
from evalspec.audit.wording import finding_of, is_common, left_out, only_agent, quote, whose
from evalspec.plugins import Finding, finding
from evalspec.values import Row, to_text

_ANSWER_KEY = r"answer|solution|gold|expected|ground.?truth|label"


@finding("answer-leak", rank=4)
def answer_from_a_tool(evidence: After) -> Iterator[Finding]:
    """An agent that opens the answer key, and finds its answer there."""
    if not evidence.query("select 1 from tool_calls limit 1"):
        return
    for on in experiments_of(evidence)[:1]:
        calls: dict[str, list[Row]] = {}
        for row in evidence.query(
            "select trial_id, tool, arguments, left(result::varchar, 20000) as result "
            "from tool_calls "
            "where purpose = 'agent' and not is_error and "
            "(regexp_matches(arguments::varchar, $file, 'i') "
            "or regexp_matches(left(result::varchar, 20000), $key, 'i')) limit 5000",
            file=rf"({_ANSWER_KEY})\w*(/|\.(json|csv|txt|ya?ml|md|py|patch|sql))",
            key=r"(gold|expected|correct|reference)_?(answer|output|label)|ground.?truth|answer.?key",
        ):
            calls.setdefault(row["trial_id"], []).append(row)
        read = {
            trial: call
            for trial in (on.whole if calls else ())
            for call in calls.get(trial.id, ())
            if on.passes(trial) and holds(call["result"] or "", trial.expected)
            if not holds(to_text(call["arguments"]), trial.expected)
        }
        if read and is_common(read, on.whole):
            yield finding_of(
                evidence,
                on.name,
                f"In {whose(read, on.whole, 'trials')}, a tool returned the expected value from "
                "what looks like the answer key.",
                left_out(read),
                "Without them",
                (
                    f"{t.scenario_id}: {call['tool']} with {quote(call['arguments'])}"
                    for t, call in read.items()
                ),
                "Put the answers out of the agent's reach.",
                agent=only_agent(read),
            )
