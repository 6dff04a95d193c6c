"""Whether a metric's definition shows that it is never negative. Scores alone cannot show that."""

import re
from functools import cache
from typing import Any

from jinja2 import Environment, TemplateSyntaxError, nodes

from evalspec.analysis.sql_paths import parse_sql
from evalspec.metrics.rules import Rule
from evalspec.stats.intervals import Sample

_COUNTING = ("set_missing", "set_extra", "distinct_pairs")
_AMOUNTS = {
    *("tokens", "input_tokens", "output_tokens", "cost_usd", "latency_s", "start_s"),
    *("attempt", "attempts", "turn", "round"),
}
_SIZES = {"length", "count", "wordcount", "abs", "count_star", "count_if", "len", "strlen"}
_KEEPING = {
    *("+", "*", "/", "//", "sum", "avg", "min", "max", "median", "any_value", "greatest", "least"),
    *("round", "ceil", "floor", "sqrt", "int", "float", "default", "d"),
}
"""Functions and filters that give nothing negative when given nothing negative."""


def never_negative(rule: Rule) -> bool:
    use, value, sql = (str(rule.definition.get(key, "")).strip() for key in ("use", "value", "sql"))
    return use in _COUNTING or _template_gives_amount(value) or _query_gives_amount(sql)


def is_free(rule: Rule, sample: Sample) -> bool:
    """Whether it is a cost that was always 0. Any width of its interval would be made up."""
    return sample.scale == 0 and reads(rule, "cost_usd")


def reads(rule: Rule, column: str) -> bool:
    """Whether the metric reads a trial's `tokens`, `cost_usd` or `latency_s`."""
    if rule.kind == "sql":
        return re.search(rf"(\b|put_){column}\b", rule.definition["sql"], re.I) is not None
    return f"trial.{column}" in str([rule.definition.get("value"), rule.definition.get("with")])


@cache
def _template_gives_amount(source: str) -> bool:
    try:
        outputs = list(Environment().parse(source).find_all(nodes.Output))
    except TemplateSyntaxError:
        return False
    return bool(outputs) and all(_is_amount(node) for output in outputs for node in output.nodes)


def _is_amount(node: nodes.Node | None) -> bool:
    match node:
        case nodes.Const(value=value):
            return value is None or (isinstance(value, int | float) and value >= 0)
        case nodes.TemplateData(data=text):
            return "-" not in text
        case nodes.Getattr(node=nodes.Name(name="trial"), attr=name):
            return name in _AMOUNTS
        case nodes.Getitem(node=nodes.Name(name="trial"), arg=nodes.Const(value=name)):
            return name in _AMOUNTS
        case nodes.Filter(
            name="sum" | "max" | "min", node=nodes.Filter(name="pluck" | "map") as of
        ):
            keys = [*of.args, *(keyword.value for keyword in of.kwargs)]
            return any(isinstance(k, nodes.Const) and k.value in _AMOUNTS | _SIZES for k in keys)
        case nodes.Filter(name=name, node=given, args=others):
            return name in _SIZES or (name in _KEEPING and all(map(_is_amount, [given, *others])))
        case nodes.CondExpr(expr1=one, expr2=other):
            return _is_amount(one) and _is_amount(other)
        case nodes.BinExpr(left=left, right=right):
            return not isinstance(node, nodes.Sub) and _is_amount(left) and _is_amount(right)
    return isinstance(node, nodes.Compare | nodes.Test | nodes.Not)


@cache
def _query_gives_amount(sql: str) -> bool:
    if not sql:
        return False
    statements = parse_sql(sql).get("statements", [])
    columns = [column for each in statements for column in each["node"].get("select_list", [])]
    return any(c.get("alias", "").lower() == "value" and _is_sql_amount(c) for c in columns)


def _is_sql_amount(node: dict[str, Any]) -> bool:
    match node:
        case {"class": "CONSTANT"}:
            return not str(node.get("literal", {}).get("text")).startswith("-")
        case {"class": "COLUMN_REF", "column_names": [*_, name]}:
            return name.lower() in _AMOUNTS
        case {"class": "CAST", "child": child}:
            return _is_sql_amount(child)
        case {"type": "OPERATOR_COALESCE", "children": children}:
            return all(map(_is_sql_amount, children))
        case {"class": "CASE", "case_checks": checks, "else_expr": otherwise}:
            return all(map(_is_sql_amount, [otherwise, *(each["then_expr"] for each in checks)]))
        case {"function_name": name, "arguments": arguments}:
            given = (argument["expression"] for argument in arguments)
            return name in _SIZES or (name in _KEEPING and all(map(_is_sql_amount, given)))
    return False
