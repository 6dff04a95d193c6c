"""A keyword search over the help pages of an invented ferry company. Put your own in its place."""

import json
import re
from pathlib import Path

LINES = Path(__file__).with_name("pages.jsonl").read_text(encoding="utf-8").splitlines()
PAGES = [json.loads(line) for line in LINES]


def _words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"\w{3,}", text.lower())}


def search(query: str, k: int) -> list[dict[str, str]]:
    """The k pages that share the most words with the query."""
    return sorted(PAGES, key=lambda page: -len(_words(query) & _words(page["text"])))[:k]
