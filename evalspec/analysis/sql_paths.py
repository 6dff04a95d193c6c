"""The JSON paths that an SQL metric reads, as templates that the same analysis can check."""

import json
import re
from collections.abc import Iterator
from typing import Any

from evalspec.analysis.samples import leaves
from evalspec.errors import Location
from evalspec.spec.templates import Snippet, Template

Node = dict[str, Any]
Tables = dict[str, str]  # by alias
Path = list[str | int]

_NAMES = {
    ("trials", "output"): "output",
    ("trials", "step_results"): "steps",
    ("steps", "output"): "step_output",
    ("attempts", "output"): "step_output",
    ("scenarios", "data"): "scenario",
}
_GIVE_TEXT = ("->>", "json_extract_string", "json_extract_path_text")
_TAKE_A_PATH = (*_GIVE_TEXT, "json_extract", "json_extract_path", "json_value", "json_exists",
                "json_array_length", "json_keys", "json_type", "json_each")  # fmt: skip
_PART = re.compile(r'\.(?:"([^"]*)"|([^.\[]+))|\[[^\]]*\]')


def parse_sql(sql: str) -> Node:
    """DuckDB's syntax tree of a query, which is not run."""
    import duckdb

    with duckdb.connect() as db:
        ((tree,),) = db.execute("select json_serialize_sql(?)", [sql]).fetchall()
    return dict(json.loads(tree))


def json_reads(sql: str, where: Location) -> Template:
    """DuckDB reads a missing key as NULL, so a misspelt one would pass silently."""
    try:
        parsed = parse_sql(sql)
        nodes = (node for node in leaves(parsed) if isinstance(node, dict))
        ctes = (cte for node in nodes for cte in node.get("cte_map", {}).get("map", ()))
        paths = list(_reads(parsed, {}, {cte["key"].lower() for cte in ctes}))
    except RecursionError:  # DuckDB takes deeper queries than Python can walk
        paths = []
    reads = (f"{root}{''.join(f'[{key!r}]' for key in keys)}" for root, *keys in paths)
    return Template([Snippet(f"{{{{ {read} | default(none) }}}}", where) for read in reads], where)


def _tables(source: Node) -> Tables:
    if source["type"] == "JOIN":
        return _tables(source["left"]) | _tables(source["right"])
    name = source.get("table_name", "").lower()
    return {(source.get("alias") or name).lower(): name}


def _reads(node: Any, tables: Tables, own: set[str]) -> Iterator[Path]:
    """`own` names the query's own tables, whose columns may hold anything."""
    if isinstance(node, dict):
        if node.get("type") == "SELECT_NODE":
            tables = {a: t for a, t in _tables(node["from_table"]).items() if t not in own}
        if path := _path(node, tables):
            if len(path) > 1:
                yield path
            return
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        yield from _reads(child, tables, own)


def _path(node: Node, tables: Tables) -> Path | None:
    """The template name and the keys that the expression reads, if that is all it does."""
    if node.get("type") == "COLUMN_REF":
        return _column(node["column_names"], tables)
    if node.get("type") == "LAMBDA":  # how `->` is parsed
        operands = [node["lhs"], node["expr"]]
    elif node.get("type") in ("ARRAY_EXTRACT", "STRUCT_EXTRACT"):
        operands = node["children"]
    elif node.get("function_name", "").lower() in _TAKE_A_PATH:
        operands = [argument["expression"] for argument in node.get("arguments", ())]
    else:
        return None
    if len(operands) != 2 or "literal" not in operands[1]:
        return None
    if operands[0].get("function_name", "").lower() in _GIVE_TEXT:
        return None  # JSON within a text, of which the schema says nothing
    start, key = _path(operands[0], tables), operands[1]["literal"]
    if not start:
        return None
    return start + (_keys(key["text"]) if key["kind"] == "STRING" else [0])


def _column(names: list[str], tables: Tables) -> Path | None:
    if len(names) > 1 and names[0].lower() in tables:
        alias, column, *keys = names
        candidates = [tables[alias.lower()]]
    else:
        column, *keys = names
        candidates = list(tables.values())
    for table in candidates:
        if root := _NAMES.get((table, column.lower())):
            return [root, *keys]
    return None


def _keys(path: str) -> Path:
    """Of a JSONPath, a JSON pointer or a plain key; 0 stands for any element."""
    if path.startswith("/"):
        return [0 if key.isdigit() else key for key in path[1:].split("/") if "~" not in path]
    if not path.startswith("$"):
        return [path]
    before_descent = re.split(r"\.\.|\.\*\*", path[1:])[0]
    keys = (part[1] or part[2] or "*" for part in _PART.finditer(before_descent))
    return [0 if key == "*" else key for key in keys]
