"""The search through patterns, against the validator's own engine."""

from itertools import product

import jsonschema_rs
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from adx_conformance.contract.ecma import portable
from adx_conformance.drift.strings import Strings, Undecided, find

ATOMS = [*"ab1.^$", r"\d", r"\w", r"\W", r"\s", r"\-", "[ab]", "[^a]", r"[\d-a]", "[+-1]", "[^]", r"\x61"]
TEXTS = ["".join(letters) for length in range(4) for letters in product("ab1- \n", repeat=length)]


def pattern_of(random, depth=2):
    def piece():
        atom = (
            f"({pattern_of(random, depth - 1)})" if depth and random.random() < 0.25 else random.choice(ATOMS)
        )
        return atom + (
            "" if atom in "^$" else random.choice(["", "", "*", "+", "?", "{2}", "{1,2}", "{2,}", "*?"])
        )

    options = ["".join(piece() for _ in range(random.randint(0, 3))) for _ in range(random.choice([1, 1, 2]))]
    return "|".join(options) if depth < 2 or random.random() < 0.4 else f"^({'|'.join(options)})$"


@settings(max_examples=100)
@given(st.randoms(use_true_random=True))
def test_a_string_is_found_exactly_when_there_is_one(random):
    sets = [Strings((pattern_of(random),), random.randint(0, 1), random.choice([2, 3, 9])) for _ in range(2)]
    inside, outside = (
        jsonschema_rs.validator_for(
            {"pattern": portable(pattern), "minLength": least, "maxLength": most}
        ).is_valid
        for (pattern,), least, most in sets
    )
    try:
        found = find(*sets)
    except Undecided:
        reject()
    assert found is None or (inside(found) and not outside(found)), sets
    shorter = [text for text in TEXTS if found is None or len(text) < len(found)]
    assert not [text for text in shorter if inside(text) and not outside(text)], sets


@pytest.mark.parametrize(
    "pattern", ["(?=a)b", r"(a)\1", r"\bword", r"\p{L}", "(?i)a", "^(a{99}){99}$", "^[ab]*a[ab]{40}c$"]
)
def test_what_cannot_be_decided_is_not_guessed(pattern):
    with pytest.raises(Undecided):
        find(Strings((pattern,)), Strings((pattern + "x?",)))


@pytest.mark.parametrize(
    ("pattern", "matches", "misses"),
    [
        (r"^[\w-.]+$", "a-b.c", "a,b"),
        (r"^[.-\d]+$", "1.-", "/"),
        (r"^[\d-a-c]+$", "1-ac", "b"),
        ("^{id}$", "{id}", "id"),
        ("^a{,2}$", "a{,2}", "aa"),
        ("^[^]$", "\n", ""),
        ("^a[]?$", "a", "ab"),
        (r"^\y[\b]\0$", "y\b\0", "y"),
        (r"^\ud83d\ude00$", "😀", "x"),
        (r"^(?<n>a|b)\k<n>$", "aa", "ab"),
    ],
)
def test_a_pattern_is_read_as_javascript_reads_it(pattern, matches, misses):
    validator = jsonschema_rs.validator_for({"pattern": portable(pattern)})
    assert (validator.is_valid(matches), validator.is_valid(misses)) == (True, False)
