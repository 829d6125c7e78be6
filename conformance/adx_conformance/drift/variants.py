"""Telling which branch of one list of schemas became which of another."""

from collections.abc import Iterator, Sequence
from itertools import product

from adx_conformance.contract.source import canonical
from adx_conformance.drift.meaning import allowed_types
from adx_conformance.drift.proofs import Values, plainly_disjoint

# Finding the most alike pair is quadratic. Beyond this many pairs, branches are paired in order.
_MAX_PAIRS = 10_000


def paired(old: Sequence[Values], new: Sequence[Values]) -> Iterator[tuple[int | None, int | None]]:
    """Pair the indexes of equal branches, then of the most alike. None stands for a missing partner."""
    old_facts, new_facts = ([_facts_of(branch) for branch in side] for side in (old, new))
    twins: dict[frozenset[str], list[int]] = {}
    for index, facts in enumerate(new_facts):
        twins.setdefault(facts, []).append(index)
    left = {}
    for index, facts in enumerate(old_facts):
        if twins.get(facts):
            yield index, twins[facts].pop(0)
        else:
            left[index] = old[index]
    right = {index: new[index] for indexes in twins.values() for index in indexes}

    def distance(pair: tuple[int, int]) -> float:
        first, second = old_facts[pair[0]], new_facts[pair[1]]
        return len(first ^ second) / (len(first | second) or 1)

    few = len(left) * len(right) <= _MAX_PAIRS
    for first, second in (
        sorted(product(left, right), key=distance) if few else list(zip(left, right, strict=False))
    ):
        if first in left and second in right and _related(left[first], right[second]):
            del left[first], right[second]
            yield first, second
    yield from ((index, None) for index in left)
    yield from ((None, index) for index in sorted(right))


def _related(old: Values, new: Values) -> bool:
    """Objects that no value shares are two kinds, however alike they look."""
    types = allowed_types(old.schema) & allowed_types(new.schema)
    return bool(types) and not (types == {"object"} and plainly_disjoint(old, new))


def _facts_of(branch: Values) -> frozenset[str]:
    known, schema = branch.meaning.facts, branch.schema
    if id(schema) not in known:
        known[id(schema)] = schema, frozenset(_facts(schema))
    return known[id(schema)][1]


def _facts(value: object, path: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, member in value.items():
            # Each version numbers its references in its own way.
            yield from _facts(None if key == "$ref" else member, f"{path}/{key}")
    elif isinstance(value, list):
        for item in value:
            yield from _facts(item, path)
    else:
        yield f"{path}={canonical(value)}"
