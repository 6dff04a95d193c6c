"""How often citation_grounding agrees with the model-labelled citations in citations.tsv.

    python benchmarks/citations.py

Each row is a piece of an answer about an installed package. Its label is `real`, `invented`
(a near miss) or `none` (it cites nothing). A row is right only if the metric finds exactly one
citation with that verdict, or none for `none`.
"""

import csv
import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from evalspec.code.metrics import citation_grounding

TARGET = 0.97
EXPECTED = {"real": [True], "invented": [False], "none": []}
DISTRIBUTIONS = ("click", "jinja2", "pyyaml")


def labelled() -> list[dict[str, str]]:
    with Path(__file__).with_suffix(".tsv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def is_right(row: dict[str, str]) -> bool:
    package = find_spec(row["package"])
    if package is None or package.origin is None:
        raise SystemExit(f"{row['package']} is not installed.")
    score = citation_grounding(row["text"], str(Path(package.origin).parent))
    return [each["found"] for each in score.detail["citations"]] == EXPECTED[row["label"]]


def main() -> int:
    rows = labelled()
    wrong = [row for row in rows if not is_right(row)]
    print(", ".join(f"{name} {version(name)}" for name in DISTRIBUTIONS))
    for label in EXPECTED:
        total = sum(row["label"] == label for row in rows)
        print(f"{label:9} {total - sum(row['label'] == label for row in wrong)} of {total}")
    share = 1 - len(wrong) / len(rows)
    print(f"{'all':9} {len(rows) - len(wrong)} of {len(rows)} ({share:.1%})")
    for row in wrong:
        print(f"wrong: {row['package']}, labelled {row['label']}: {row['text']}")
    return 0 if share >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
