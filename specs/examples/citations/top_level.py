"""A resolver with a common mistake: it knows only top-level functions and classes."""

import ast
import re
from pathlib import Path

import evalspec


@evalspec.metric(range=(0, 1))
def top_level_grounding(text, source):
    """The share of the names in backticks that are top-level functions or classes."""
    defined = {
        node.name
        for file in Path(source).rglob("*.py")
        for node in ast.parse(file.read_bytes()).body
        if isinstance(node, ast.FunctionDef | ast.ClassDef)
    }
    cited = dict.fromkeys(re.findall(r"`([^`]+)`", text))
    citations = [{"text": name, "found": name in defined} for name in cited]
    found = sum(citation["found"] for citation in citations)
    return evalspec.Score(found / len(cited) if cited else None, {"citations": citations})
