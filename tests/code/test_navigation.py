import re

import pytest

from evalspec.code.navigation import find_definition, find_references, map_repository, read_file


def test_the_map_opens_the_projects_package_and_outlines_a_file(shop):
    listing = map_repository(shop).splitlines()
    assert "tests/ (3 files)" in listing
    assert "src/shop/prices.py: round_price, Price" in listing
    assert "link.py" not in listing
    assert "8-11 class Cart(Container)\n  9-11 add_item" in map_repository(shop, "src/shop/cart.py")


def test_a_definition_is_found_through_exports_and_inheritance(shop):
    assert find_definition(shop, "shop.Basket.empty()").splitlines() == [
        "src/shop/cart.py:6-7 function Container.empty",
        "6     def empty(self):",
        "7         self.lines = []",
    ]
    assert "Similar names: add_item" in find_definition(shop, "add_items")
    assert find_definition(shop, "Order.empty").startswith("No definition is reached by")


def test_definitions_on_one_line_come_in_the_order_written(tmp_path):
    owners = "ABCDEFGH"
    classes = "".join(f"class {owner}: ...\n" for owner in owners)
    (tmp_path / "sizes.py").write_text(classes + "".join(f"{o}.size = " for o in owners) + "1")
    assert re.findall(r"attribute (\w)\.size", find_definition(tmp_path, "size")) == [*owners]


def test_references_are_code_not_comments(shop):
    assert "src/shop/cart.py:11 in Cart.add_item: self.empty()" in find_references(shop, "empty")
    assert find_references(shop, "apply_coupon").startswith("No code uses")


@pytest.mark.parametrize(
    "tool, first, hint",
    [
        (lambda shop, at: read_file(shop, "src/shop/long.py", int(at)), 1, r"start_line=(\d+)"),
        (map_repository, "src/shop/long.py", r'path="(.+)"'),
        (find_references, "len", r'name="(.+)"'),
    ],
)
def test_following_the_hints_shows_everything_once_in_small_pages(shop, tool, first, hint):
    pages = [tool(shop, first)]
    while more := re.search(hint, pages[-1].splitlines()[-1]):
        pages.append(tool(shop, more[1]))
    assert max(map(len, pages)) < 4200
    assert re.findall(r"value_(\d+)", "".join(pages)) == [str(n) for n in range(500)]


@pytest.mark.parametrize("tool", [read_file, map_repository])
@pytest.mark.parametrize("path", ["../outside.py", "link.py", "up/outside.py", "{}/outside.py"])
def test_paths_stay_inside_the_source(shop, tool, path):
    with pytest.raises(ValueError, match="outside the source"):
        tool(shop, path.format(shop.parent))


def test_mistakes_say_what_to_do(shop):
    for arguments, message in [
        (["shop/cart.py"], "Did you mean src/shop/cart.py"),
        (["src"], "is a folder"),
        (["src/shop/cart.py", 90], "has lines 1 to 14"),
        (["a\0b"], "not a usable path"),
    ]:
        with pytest.raises(ValueError, match=message):
            read_file(shop, *arguments)
