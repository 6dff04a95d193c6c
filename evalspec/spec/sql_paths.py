"""The JSON paths that an SQL metric reads, as templates that the same analysis can check."""

import re

from evalspec.errors import Location
from evalspec.spec.templates import Snippet, Template

_READ = re.compile(
    r"""(?:(?<![\w.])(?P<json>json_\w+\(\s*))?(?:\w+\.)?\b(?P<column>output|step_results)
        (?P<path>(?(json)\s*,\s*'[^']*'
          |(?:(?:\s*->>?\s*(?:'[^']*'|\d+))+|(?:\.[a-z_]\w*\b(?!\())+)))""",
    re.VERBOSE | re.IGNORECASE,
)
_PART = re.compile(r'"([^"]+)"|\[[^\]]*\]|(\*|[^\s.\[\]/$\',>-][^.\[\]/\']*)')


def json_reads(sql: str, where: Location) -> Template:
    """DuckDB reads a missing key as NULL, so a misspelt one would pass silently."""
    if re.search(r"\b(from|join|,)\s+(steps|attempts)\b|\bas\s+output\b", sql, re.IGNORECASE):
        return Template([], where)  # `output` may then be another table's
    reads = []
    for found in _READ.finditer(sql):
        read = "output" if found["column"].lower() == "output" else "steps"
        for part in _PART.finditer(re.sub(r"\s*->>?\s*", "/", found["path"])):
            name = part[1] or part[2] or "*"
            read += "[0]" if name == "*" or name.isdigit() else f"[{name!r}]"
        reads.append(Snippet(f"{{{{ {read} | default(none) }}}}", where))
    return Template(reads, where)
