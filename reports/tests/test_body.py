import html
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adx_reports.page import body


def visible(markup):
    return html.unescape(re.sub("</?mark>", "", markup))


def places(value, pointer=""):
    yield pointer, value
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(inner, f"{pointer}/{str(key).replace('~', '~0').replace('/', '~1')}")


awkward = st.text('*/~"{[],: <0', max_size=3)
documents = st.recursive(
    st.integers(0, 1) | awkward,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(awkward, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=50)
@given(documents)
def test_exactly_the_value_at_the_pointer_is_marked(value):
    document = {"a": value, "twin": value, "padding": "x" * 200}
    for pointer, expected in places(value, "/a"):
        shown = str(body.render(json.dumps(document), pointer))
        assert json.loads(visible(shown)) == document
        marked = visible(shown[shown.index("<mark>") : shown.rindex("</mark>")])
        in_array = isinstance(dict(places(document))[pointer.rpartition("/")[0]], list)
        inside = json.loads(f"[{marked}]") if in_array else json.loads(f"{{{marked}}}").values()
        assert list(inside) == [expected]
        assert shown.rindex("</mark>") < shown.index("twin")


@settings(max_examples=50)
@given(documents, st.integers(0, 60))
def test_a_body_that_was_cut_loses_nothing_and_keeps_its_mark(value, length):
    cut = f'{{"a": [0, {{"b": 7, "c": {json.dumps([value, value])[:length]}... (9 more)'
    shown = str(body.render(cut, "/a/1/b"))
    assert "".join(visible(shown).split()) == "".join(cut.split())
    assert re.findall("<mark>(.*)</mark>", shown) == ["&#34;b&#34;: 7"]


@pytest.mark.parametrize("depth", [900, 100_000])
def test_a_deeply_nested_answer_does_not_blow_up_the_page(depth):
    deep = "[" * depth + "]" * depth
    assert body.render(deep, "/0") == deep
