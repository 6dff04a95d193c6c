"""A small project to read and test, and an index of wheels so that nothing is downloaded."""

import zipfile
from importlib.metadata import distribution
from pathlib import Path
from textwrap import dedent

import pytest

BACKEND = """
import os, zipfile

def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    with open("src/shop/_built.py", "w") as file:
        file.write(f"SEEN_BY_BUILD = {sorted(os.environ)!r}")
    name = "shop-1.0-py3-none-any.whl"
    with zipfile.ZipFile(os.path.join(wheel_directory, name), "w") as wheel:
        info = "shop-1.0.dist-info/"
        wheel.writestr("shop.pth", os.path.abspath("src"))
        wheel.writestr(info + "METADATA", "Metadata-Version: 2.1\\nName: shop\\nVersion: 1.0\\n")
        wheel.writestr(info + "WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr(info + "RECORD", "")
    return name
"""
PROJECT = {
    "backend.py": BACKEND,
    "pyproject.toml": """
        [build-system]
        requires = []
        build-backend = "backend"
        backend-path = ["."]
        [dependency-groups]
        tests = ["shop-fixtures"]
        [tool.pytest.ini_options]
        addopts = "-m 'not slow'"
        markers = ["slow"]
        """,
    "uv.lock": """
        [[package]]
        name = "pluggy"
        version = "1.999"
        [[package]]
        name = "shop-fixtures"
        version = "1"
        """,
    "src/shop/__init__.py": """
        from .cart import Cart as Basket
        from .prices import *
        """,
    "src/shop/prices.py": """
        from collections import namedtuple
        __all__ = ["TAX_RATE"]
        TAX_RATE = 0.2
        Price = namedtuple("Price", "amount currency")
        def round_price(amount, half_up=True):
            # apply_coupon is gone
            return "legacy_rounding"
        """,
    "src/shop/cart.py": """
        from typing import TYPE_CHECKING
        if TYPE_CHECKING:
            from .prices import Price
        class Container:
            __slots__ = ("capacity",)
            def empty(self):
                self.lines = []
        class Cart(Container):
            def add_item(self, item):
                self.owner, self.total = None, 0
                self.empty()
        class GiftCart(Cart):
            def wrap(self): ...
        class CartError(ValueError): ...
        """,
    "src/shop/order.py": """
        from vendor.models import Model
        class Order(Model):
            def place(self, cart):
                self.save_row()
        """,
    "src/shop/pay/card.py": "def charge_card(): ...",
    "src/shop/types.py": "import typing\nclass Money(typing.NamedTuple): ...",
    "src/shop/loop.py": """
        from .loop import *
        from .loop import Ring, Knot
        class Knot(Knot.Inner, Ring): ...
        first = second
        second = first
        """,
    "src/shop/broken.py": "def (:",
    "src/shop/long.py": "\n".join(f"value_{n} = len('{'x' * 30}')" for n in range(500)),
    "tests/test_import.py": "import absent_module",
    "tests/test_shop.py": """
        import os, pathlib, subprocess, sys, time
        import pytest

        def test_passes():
            import shop_fixtures, shop._built, importlib.metadata
            assert importlib.metadata.version("shop") == "1.0"
            assert shop_fixtures.VERSION == 1
        def test_fails(tmp_path):
            raise AssertionError(f"{object()} {tmp_path} {__file__} {time.time()}")
        @pytest.mark.parametrize("n", [1, "a b/c.py -x"])
        def test_cases(n):
            assert n != 1
        def test_skips():
            pytest.skip("not today")
        @pytest.mark.xfail
        def test_known_bug():
            assert False
        @pytest.mark.slow
        def test_deselected(): ...
        def test_bad_fixture(absent): ...
        def test_sees_no_secret():
            from shop._built import SEEN_BY_BUILD
            assert "SHOP_API_KEY" not in [*os.environ, *SEEN_BY_BUILD]
            assert "PIP_FIND_LINKS" not in os.environ
            assert not list(pathlib.Path.home().iterdir())
        def test_writes():
            import shop
            assert not os.path.exists("litter")
            pathlib.Path("litter").touch()
            pathlib.Path(shop.__file__).write_text("raise SystemExit")
        """,
    "tests/test_trouble.py": """
        import os, pathlib, subprocess, sys, time
        def test_passes(): ...
        def test_exits():
            os._exit(0)
        def test_hangs():
            child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)"])
            pathlib.Path(PIDS).write_text(f"{os.getpid()} {child.pid} {os.getppid()} {os.getcwd()}")
            time.sleep(100)
        """,
}


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    root = tmp_path_factory.mktemp("code") / "shop-1.0"
    for name, text in PROJECT.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        text = dedent(text).lstrip().replace("PIDS", repr(str(root.parent / "pids")))
        (root / name).write_text(text)
    (root.parent / "outside.py").write_text("def test_outside(): ...\nprivate_word = 1")
    (root / "link.py").symlink_to(root.parent / "outside.py")
    (root / "up").symlink_to(root.parent)
    return root


@pytest.fixture(scope="session")
def offline_pip(tmp_path_factory):
    """Variables under which pip finds only the installed pytest, repacked, and one more library."""
    wheels = tmp_path_factory.mktemp("wheels")
    for name in ("pytest", "pluggy", "iniconfig", "packaging", "pygments"):
        installed = distribution(name)
        with zipfile.ZipFile(wheels / f"{name}-{installed.version}-py3-none-any.whl", "w") as wheel:
            for file in installed.files:
                if file.parts[0] != ".." and file.suffix != ".pyc":
                    wheel.writestr(str(file), Path(file.locate()).read_bytes())
    for version in (1, 2):
        stem = f"shop_fixtures-{version}"
        with zipfile.ZipFile(wheels / f"{stem}-py3-none-any.whl", "w") as wheel:
            metadata = f"Metadata-Version: 2.1\nName: shop-fixtures\nVersion: {version}\n"
            wheel.writestr("shop_fixtures.py", f"VERSION = {version}")
            wheel.writestr(f"{stem}.dist-info/METADATA", metadata)
            wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{stem}.dist-info/RECORD", "")
    return {
        "PIP_CONFIG_FILE": "/dev/null",
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(wheels),
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "EVALSPEC_CACHE": str(tmp_path_factory.mktemp("cache")),
        "SHOP_API_KEY": "made-up",
    }
