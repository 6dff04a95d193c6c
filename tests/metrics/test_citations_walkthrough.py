"""docs/rescoring.md, followed step by step."""

import re
import shutil
from pathlib import Path

ROOT = Path(__file__).parents[2]
EXAMPLE = "specs/examples/citations"


def blocks(kind):
    page = (ROOT / "docs/rescoring.md").read_text(encoding="utf-8")
    return [text.splitlines() for text in re.findall(rf"```{kind}\n(.*?)```", page, re.DOTALL)]


def prints(project, arguments, shown):
    result = project.cli(*arguments)
    assert result.exit_code == 0, result.output
    said = " ".join(result.stdout.split())
    assert [line for line in shown if " ".join(line.split()) not in said] == []
    return said


def test_swapping_the_resolver_shows_the_rise_and_its_citations_with_no_model_call(project):
    shutil.copytree(ROOT / EXAMPLE, project.folder / EXAMPLE)
    (run, *first), (rescore, *second) = blocks("console")
    prints(project, run.split()[2:], first)

    spec, ((old, new),) = project.folder / EXAMPLE / "spec.yaml", blocks("diff")
    spec.write_text(spec.read_text().replace(old[1:], new[1:]))
    behind = [
        "Cart.add_item",
        "self.lines",
        "MAX_DISCOUNT",
        "GiftCart.check_out",
        "shop/cart.py:13",
    ]
    assert "no model call" in prints(project, rescore.split()[2:], second + behind)
    assert project.sql("from calls") == []

    refused, history = map("\n".join, blocks("sql"))
    prints(project, ["sql", refused], blocks("text")[0])
    assert len(project.sql(refused)) == 2
    assert [round(row["mean"], 3) for row in project.sql(history)] == [0.333, 0.889]
