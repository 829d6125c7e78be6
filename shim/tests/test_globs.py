import fnmatch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adx_shim.guest.globs import Glob

NAMES = ["a", "b", "c", "z", "-", "]", "[", "^", "!", "\\", "~", "中", "[a", "a\nb", ".a", "{a,b}"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("[a-c--b]", ["a", "c"]),
        ("[^a]", ["a", "^"]),
        ("[]]", ["]"]),
        ("[!]a-z!-^]", ["~", "中"]),
        ("[a-]", ["a", "-"]),
        ("[--a]", ["a", "-"]),
        ("[\\]", ["\\"]),
        ("[a~~b]", ["a", "b", "~"]),
        ("[a", ["[a"]),
        ("[]", []),
        ("", []),
        ("a?b", ["a\nb"]),
        ("*a", ["a", "[a", ".a"]),
        ("{a,b}", ["{a,b}"]),
        ("/w?/z", ["z"]),
        ("ws/z", []),
    ],
)
def test_execd_rules(pattern, expected):
    assert [name for name in NAMES if Glob(pattern).matches("/ws/", name)] == expected


@pytest.mark.parametrize(("pattern", "reason"), [("[z-a]", "reversed"), ("?" * 200 + "*" * 35, "wildcards")])
def test_refused(pattern, reason):
    with pytest.raises(ValueError, match=reason):
        Glob(pattern)


@given(st.text("ab/*?[]!", max_size=7), st.text("ab/", max_size=3), st.text("ab[]!", min_size=1, max_size=3))
def test_agrees_with_fnmatch_and_the_clue_never_hides_a_match(pattern, directory, name):
    glob, prefix = Glob(pattern), directory + "/"
    expected = fnmatch.fnmatchcase(name, pattern) or fnmatch.fnmatchcase(prefix + name, pattern)
    assert glob.matches(prefix, name) == expected
    assert not expected or glob.clue(prefix) in name


@given(st.text("az-[]!^\\&|~*", max_size=9))
@pytest.mark.filterwarnings("error")
def test_any_pattern_compiles_or_has_a_reversed_range(pattern):
    try:
        Glob(pattern)
    except ValueError as error:
        assert "reversed" in str(error)  # noqa: PT017
