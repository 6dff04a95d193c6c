import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalspec.importers.json_stream import CUT_SHORT, BadJson, JsonStream

scalars = st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | st.text(max_size=90)
values = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=6,
)


def stream(text, step):
    file = io.StringIO(text)
    return JsonStream(lambda size: file.read(min(size, step)))


@given(st.lists(values, max_size=4), st.integers(1, 70), st.sampled_from([None, 1]))
def test_rows_do_not_depend_on_where_the_chunks_end(rows, step, indent):
    text = json.dumps({"before": 1.5, "rows": rows, "after": rows}, indent=indent)

    walked = [*stream(text, step).walk(lists=["rows"])]

    assert [value for _, value in walked] == [1.5, *rows, rows]
    assert [*stream(json.dumps(rows, indent=indent), step).rows()] == rows


@given(st.lists(values, min_size=1, max_size=3), st.data())
def test_a_document_cut_anywhere_is_called_cut_short(rows, data):
    text = json.dumps({"rows": rows}, indent=1)
    cut = text[: data.draw(st.integers(1, len(text) - 1))]

    with pytest.raises(BadJson) as raised:
        list(stream(cut, 50).walk(lists=["rows"]))

    assert str(raised.value) == CUT_SHORT


def test_a_mistake_has_its_line():
    reader = stream('{"a": NaN}\n{"a": "\\ud800"}\n{"a": 1,}\n{"a": 2}\n', 7)
    rows = reader.rows()

    assert [next(rows), next(rows)] == [{"a": None}, {"a": "\ufffd"}]
    with pytest.raises(BadJson, match="not valid JSON"):
        next(rows)
    assert reader.line == 3
