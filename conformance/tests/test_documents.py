import json

import msgspec
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from adx_conformance.values import documents
from adx_conformance.values.errors import CannotRun

SAMPLE = """\
base: &base {size: 1, name: café}
responses:
  200:
    <<: *base
    size: 2
  list:
    - first
    - [no, 2024-01-02, 1e3, 0x10, 010, '7', ~, TRUE]
"""
VALUE = {
    "base": {"size": 1, "name": "café"},
    "responses": {
        "200": {"size": 2, "name": "café"},
        "list": ["first", ["no", "2024-01-02", 1000.0, 16, 10, "7", None, True]],
    },
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_is_saved(tmp_path, encoding, newline):
    path = tmp_path / "saved.yaml"
    path.write_text(SAMPLE, encoding=encoding, newline=newline)
    document = documents.read(path)
    assert document.value == VALUE
    assert document.line(["responses", "200", "size"]) == 5
    assert document.line(["responses", 200, "name"]) == 1
    assert document.line(["responses", "list", "1", 2]) == 8
    assert document.line(["responses", "list", 0, "absent"]) == 7


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@given(json_values, st.sampled_from([None, 2, "\t"]))
def test_json_reads_as_json(value, indent):
    value = {"value": value, "<<": "😀 \\ud83d\\ude00"}
    assert documents.parse(json.dumps(value, indent=indent).encode(), "a.json").value == value


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 12)
)
TOWER = "a0: &a0 []\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 200))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a: 1\nb: 2\na: 3\n", "3: duplicate key 'a', first on line 1"),
        (b"200: 1\n'200': 2\n", "2: duplicate key '200'"),
        (b"a: [1, 2\nb: 3\n", "2: did not find expected ',' or ']'"),
        (b"a: 1\nb: caf\xe9 noir\n", "2: .* save the file as UTF-8"),
        (b"a: &a [*a]\n", "1: nested more than 150 levels deep, with aliases"),
        (b"a: *b\n", "1: found undefined alias 'b'"),
        (b"a:\n  <<: 3\n", "2: `<<` takes a mapping"),
        (b"[a]: 1\n", "1: a key must be a string"),
        (b"a: !!python/object/apply:os.getcwd []\n", "1: the tag .* is not supported"),
        (b"a: 1\n---\nb: 2\n", "2: a second YAML document"),
        (b"a: 1e999\n", "1: this number is too large"),
        (BOMB.encode(), "1: more than 300,000 values"),
        (TOWER.encode(), "1: nested more than 150 levels"),
        (b"[" * 100_000, "1: .*nest"),
        (b" " * (documents.MAX_BYTES + 1), " larger than the limit of 8 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_refused_with_its_line(data, message):
    with pytest.raises(CannotRun, match=f"^bad.yaml:{message}"):
        documents.parse(data, "bad.yaml")


def test_an_anchor_may_be_used_again():
    assert documents.parse(b"[&a 1, *a, &a !!str 2, *a]", "a.yaml").value == [1, 1, "2", "2"]


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(CannotRun, match=r"absent\.yaml: No such file"):
        documents.read(tmp_path / "absent.yaml")


class Item(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    size: int = 0


class Items(msgspec.Struct):
    items: list[Item]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"name": "b", "size": "big"}, "4: Expected `int`, got `str`"),
        ({"name": "b", "sise": 1}, "4: Object contains unknown field `sise`"),
        ({"size": 1}, "3: Object missing required field `name`"),
    ],
)
def test_decoding_names_the_line_of_the_fault(tmp_path, second, message):
    path = tmp_path / "items.yaml"
    path.write_text(yaml.safe_dump({"items": [{"name": "a"}]}))
    assert documents.decode(path, Items) == Items([Item("a")])
    path.write_text(yaml.safe_dump({"items": [{"name": "a"}, second]}))
    with pytest.raises(CannotRun, match=f"items.yaml:{message}"):
        documents.decode(path, Items)
