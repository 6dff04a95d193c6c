import re

import pytest

from evalspec.patterns import Regex
from evalspec.plugins import modules_of


def test_a_pattern_is_not_compiled_until_it_is_used():
    unbalanced = Regex("(")
    with pytest.raises(re.error):
        unbalanced.search("")


def test_a_pattern_keeps_its_flags():
    assert Regex("yes", re.I).findall("Yes, YES") == ["Yes", "YES"]


def test_every_pattern_compiles():
    modules = modules_of("evalspec.audit") + modules_of("evalspec.metrics")
    members = [value for module in modules for value in vars(module).values()]
    members += [value for table in members if isinstance(table, dict) for value in table.values()]
    patterns = [member for member in members if isinstance(member, Regex)]
    assert len(patterns) > 80
    assert all(member.groups >= 0 for member in patterns)  # which compiles each
