import re

import pytest

from evalspec.audit.patterns import regex
from evalspec.plugins import modules_of


def test_a_pattern_is_not_compiled_until_it_is_used():
    unbalanced = regex("(")
    with pytest.raises(re.error):
        unbalanced.search("")


def test_a_pattern_keeps_its_flags():
    assert regex("yes", re.I).findall("Yes, YES") == ["Yes", "YES"]


def test_every_pattern_of_the_audit_compiles():
    members = [value for module in modules_of("evalspec.audit") for value in vars(module).values()]
    members += [value for table in members if isinstance(table, dict) for value in table.values()]
    patterns = [member for member in members if type(member) is type(regex(""))]
    assert len(patterns) > 80
    assert all(member.pattern for member in patterns)
