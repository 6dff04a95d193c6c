"""Tells metrics of quality from those of spending, where doing nothing rightly scores best."""

import re

from evalspec.metrics.rules import Rule
from evalspec.patterns import Regex

_RESOURCES = "cost|usd|price|spen[dt]|token|latency|second|duration|call|turn|round|attempt"
_IN_A_NAME = Regex(rf"(?<![a-z])({_RESOURCES}|time(?!out)|step|length|size|word|char)", re.I)
_IN_A_FORMULA = Regex(rf"(?<![a-z])({_RESOURCES})(s|d)?(?![a-z])", re.I)
# The length of something as it stands is its size; that of a selection counts faults.
_SIZE = Regex(r"\{\{[^|]*(\|\s*(string|trim|tojson)\s*)?\|\s*(length|count|wordcount)\s*\}\}")


def is_cost(rule: Rule) -> bool:
    if rule.reads_only_trial or rule.definition.get("use") == "tool_budget":
        return True
    if rule.better != "lower":
        return False
    formula = str(rule.definition.get("value") or rule.definition.get("sql") or "").strip()
    named = _IN_A_NAME.search(rule.name) or _IN_A_FORMULA.search(formula)
    return bool(named or _SIZE.fullmatch(formula))


def is_quality(rule: Rule) -> bool:
    return rule.better != "neither" and not is_cost(rule)
