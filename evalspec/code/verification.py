"""Check claims against the tests that a trial really ran."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from evalspec.code.outcomes import node_id

AGREEING_OUTCOME = {
    **dict.fromkeys(("confirmed", "verified", "supported", "true"), "passed"),
    **dict.fromkeys(("refuted", "contradicted", "false"), "failed"),
}
# A model sees a server's tool under a prefix, such as `code.run_test` or `code__run_test`.
RUN_TEST = re.compile(r"(.*(\.|__|/|:))?run_test")


def check_claims(claims: object, tool_calls: object) -> list[dict[str, Any]]:
    outcomes = _outcomes(_mappings(tool_calls, "tool_calls", "{tool, arguments, result}"))
    return [
        _check(claim, outcomes) for claim in _mappings(claims, "claims", "{text, verdict, test}")
    ]


def _mappings(value: object, name: str, shape: str) -> Sequence[Mapping[str, Any]]:
    if value is None:
        return []
    if not isinstance(value, list | tuple) or not all(isinstance(v, Mapping) for v in value):
        raise ValueError(f"{name} must be a list of {shape}, not {value!r:.80}.")
    return value


def _outcomes(calls: Sequence[Mapping[str, Any]]) -> dict[str, set[str]]:
    outcomes: dict[str, set[str]] = {}
    for call in calls:
        if not RUN_TEST.fullmatch(str(call.get("tool"))):
            continue
        result = _mapping(call.get("result"))
        outcome = result.get("outcome")
        if not isinstance(outcome, str) or (
            call.get("is_error") and outcome in ("passed", "failed")
        ):
            continue
        asked = _mapping(call.get("arguments")).get("test")
        for test in {node_id(t) for t in (asked, result.get("test")) if isinstance(t, str)}:
            outcomes.setdefault(test, set()).add(outcome)
            for inner, names in _mapping(result.get("tests")).items():
                for name in names:
                    outcomes.setdefault(f"{test}::{name}", set()).add(inner)
    return outcomes


def _mapping(value: object) -> Mapping[str, Any]:
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except ValueError:
            return {}
    return value if isinstance(value, Mapping) else {}


def _check(claim: Mapping[str, Any], outcomes: dict[str, set[str]]) -> dict[str, Any]:
    test = node_id(claim["test"]) if isinstance(claim.get("test"), str) else ""
    wanted = AGREEING_OUTCOME.get(str(claim.get("verdict")).strip().rstrip(".").lower())
    seen = outcomes.get(test, set())
    decisive = seen & {"passed", "failed"}
    # A broken machine must not become the agent's zero.
    if "environment_failed" in seen and not decisive:
        raise ValueError(
            f"{test} could not run, because the source's test environment could not be built."
            " See that run_test call's result, fix it and run the trial again."
        )
    if not test:
        why = "it names no test"
    elif not seen:
        why = "the test was not run"
    elif not decisive:
        why = f"the test's outcome was {min(seen)}"
    elif len(decisive) > 1:
        why = "the test both passed and failed"
    elif not wanted:
        why = "the verdict neither confirms nor refutes"
    else:
        why = f"the test {min(decisive)}" + ("" if wanted in decisive else ", against the verdict")
    return {
        **{key: claim.get(key) for key in ("text", "verdict", "test")},
        "verified": bool(test) and decisive == {wanted},
        "why": why,
    }
