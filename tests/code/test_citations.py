import random
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from evalspec.code.index import index_of
from evalspec.code.metrics import citation_grounding

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "citations.py"


def verdicts(text, source):
    return [each["found"] for each in citation_grounding(text, str(source)).detail["citations"]]


def test_the_labelled_citations_are_at_least_97_percent_right():
    benchmark = runpy.run_path(str(BENCHMARK))
    rows = benchmark["labelled"]()
    labels = [row["label"] for row in rows]
    assert labels.count("real") == labels.count("invented") >= 60
    assert sum(map(benchmark["is_right"], rows)) / len(rows) >= 0.97


@pytest.mark.parametrize(
    "text",
    [
        "`Cart.lines`",
        "`Cart.total`",
        "`Cart.capacity`",
        "`Price.currency`",
        "`Money.index`",
        "`CartError.args`",
        "`shop.Basket.add_item(item, n=len(x))`",
        "`shop.TAX_RATE`",
        "`shop.pay`",
        "`shop.pay.card.charge_card`",
        "`from shop import Basket`",
        "`def round_price(amount) -> str:`",
        "`half_up=False`",
        "`types.Money`",
        "`cart.wrap()`",
        "`self.lines.append(x)`",
        "`self.save_row`",
        "`super().empty()`",
        "`pay/card.py`",
        "`shop-1.0/src/shop/cart.py:3-5`",
        "`src\\shop\\cart.py`",
        "`src/shop/pay/`",
        "`tests/test_shop.py::test_cases[1]`",
        "It calls Cart.add_item.",
        "It calls _round_price_ first.",
        "It calls round\\_price first.",
        "The Cart class does it.",
        "```python\nmine = shop.Basket()\nmy_function(mine)\n```",
    ],
)
def test_credits(shop, text):
    assert verdicts(text, shop) == [True]


@pytest.mark.parametrize(
    "text",
    [
        "`Container.add_item`",
        "`Cart.wrap`",
        "`Trolley.add_item`",
        "`Order.ship`",
        "`shop.round_price`",
        "`shop.cart.Price`",
        "`prices.add_item`",
        "`cart.place`",
        "`from shop import Cart`",
        "`types.Coin`",
        "`self.round_price`",
        "`self.half_up`",
        "`self.update`",
        "`apply_coupon`",
        "`legacy_rounding`",
        "`private_word`",
        "`shop/card.py`",
        "`art.py`",
        "`cart.py:400`",
        "`src/shop/refunds/`",
        "`prices.py::Cart`",
        "`../outside.py`",
        "`link.py`",
        "`Knot.untie`",
        "`shop.loop.absent`",
        "It calls remove_item() next.",
        "The Trolley class does it.",
        "```\nshop.Trolley()\n```",
    ],
)
def test_refuses(shop, text):
    assert verdicts(text, shop) == [False]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "It works, e.g. in v1.2.3, i.e. since 1.0. See https://example.com/shop/cart.py.",
        "Write to some_one@example.com or see docs.example.org/cart_api.",
        "`os.path.join`, `types.ModuleType`, `dict.get`, `len`, `None`, `namedtuple`, `self`",
        "`vendor.models.Model` and `Order.save_row` belong to a dependency.",
        "`pip install shop`, `--dry-run`, `text/html`, `/carts/<id>`, `'some_text'`",
        "It is done.Then the item(s) go in and/or out, in O(n), says __this__ GitHub page.",
    ],
)
def test_an_answer_that_cites_nothing_is_not_applicable(shop, text):
    score = citation_grounding(text, str(shop))
    assert (score.value, score.detail) == (None, {"citations": []})


def test_the_detail_says_where_and_a_repeat_counts_once(shop):
    score = citation_grounding("`Cart.empty()`, Cart.empty, `Cart.empty` and `Cart.x`", str(shop))
    assert score.value == 0.5
    assert score.detail["citations"] == [
        {
            "text": "Cart.empty",
            "found": True,
            "where": "src/shop/cart.py:6",
            "why": "method Container.empty",
        },
        {"text": "Cart.x", "found": False, "where": None, "why": "class Cart has no x"},
    ]


def test_the_index_is_built_once_until_a_file_changes(tmp_path):
    (tmp_path / "a.py").write_text("def old_name(): ...")
    assert index_of(tmp_path) is index_of(tmp_path)
    (tmp_path / "a.py").write_text("def newer_name(): ...")
    assert verdicts("`old_name` `newer_name`", tmp_path) == [False, True]


def test_bad_arguments_are_errors_not_scores(shop, tmp_path):
    for text, source, message in [
        ({"answer": "x"}, shop, "text must be text"),
        ("x", None, "source must be"),
        ("x", tmp_path / "absent", "not a folder"),
        ("x", tmp_path, "no Python files"),
    ]:
        with pytest.raises(ValueError, match=message):
            citation_grounding(text, source)


def test_any_text_gets_a_score(shop):
    pieces = [
        *"`().:/[]_\n '\\#-=@é\0",
        "```",
        "::",
        ".py",
        "self",
        "Cart",
        "shop",
        "os",
        "12",
        "..",
    ]
    chance = random.Random(0)
    texts = ["".join(chance.choices(pieces, k=200)) for _ in range(200)]
    for text in [*texts, *(piece * 5000 for piece in ["a.", "a( ", "` ", "a/", "aB", "```\n"])]:
        value = citation_grounding(text, str(shop)).value
        assert value is None or 0 <= value <= 1


def test_loading_the_plugin_imports_nothing_else_of_it():
    script = "import sys, evalspec.code.metrics; print(*(m for m in sys.modules if '.code.' in m))"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert loaded.split() == ["evalspec.code.metrics"]
