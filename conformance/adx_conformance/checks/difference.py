"""A difference, and how to find all of them between an answer and what it should be."""

from collections.abc import Callable, Iterator
from typing import Any, Literal

from msgspec import Struct

from adx_conformance.values.pointers import ABSENT, join

Check = Literal[
    "no-answer",
    "dropped",
    "server-error",
    "accepts-invalid",
    "content-type",
    "schema",
    "envelope",
    "request-id",
    "search-limit",
    "times",
    "status",
    "header",
    "value",
    "order",
    "setup",
]
# These are about the answer as a whole, which then cannot serve as a reference for another.
WHOLE_ANSWER = frozenset({"no-answer", "dropped", "server-error", "accepts-invalid", "request-id", "status"})
# The key that pairs the items of a list, so that one missing item is one difference.
ITEM_KEYS = {"/entries": "path"}


class Difference(Struct, frozen=True):
    check: Check
    pointer: str
    got: Any
    expected: Any = None
    # In words, where no single value is expected.
    wanted: str | None = None


class Loose(Struct, frozen=True):
    """An expected value of which only something is certain."""

    wanted: str
    accepts: Callable[[Any], bool]
    example: Any = None


def same(left: Any, right: Any) -> bool:
    return bool(left == right) and isinstance(left, bool) == isinstance(right, bool)


def example_of(expected: Any) -> Any:
    if isinstance(expected, dict):
        return {key: example_of(value) for key, value in expected.items()}
    if isinstance(expected, list):
        return [example_of(item) for item in expected]
    return expected.example if isinstance(expected, Loose) else expected


def compare(expected: Any, got: Any, *, exact: bool, at: str = "") -> Iterator[Difference]:
    """With `exact`, a key that is not expected is a difference too."""
    if isinstance(expected, Loose):
        if not expected.accepts(got):
            yield Difference("value", at, got, expected.example, expected.wanted)
    elif isinstance(expected, dict) and isinstance(got, dict):
        for key in {**expected, **got} if exact else expected:
            wanted, value = expected.get(key, ABSENT), got.get(key, ABSENT)
            if isinstance(wanted, dict | list) or not same(wanted, value):
                yield from compare(wanted, value, exact=exact, at=at + join([key]))
    elif isinstance(expected, list) and isinstance(got, list):
        key = ITEM_KEYS.get(at)
        if key and all(isinstance(item, dict) and isinstance(item.get(key), str) for item in expected + got):
            yield from _compare_keyed(expected, got, key, exact, at)
            return
        for index in range(max(len(expected), len(got))):
            wanted, value = (items[index] if index < len(items) else ABSENT for items in (expected, got))
            yield from compare(wanted, value, exact=exact, at=f"{at}/{index}")
    elif not same(expected, got):
        yield Difference("value", at, got, example_of(expected))


def _compare_keyed(
    expected: list[Any], got: list[Any], key: str, exact: bool, at: str
) -> Iterator[Difference]:
    waiting: dict[str, list[int]] = {}
    for index, item in enumerate(expected):
        waiting.setdefault(item[key], []).append(index)
    paired = []
    for index, item in enumerate(got):
        if waiting.get(item[key]):
            paired.append(waiting[item[key]].pop(0))
            yield from compare(expected[paired[-1]], item, exact=exact, at=f"{at}/{index}")
        else:
            yield Difference("value", f"{at}/{index}", item, ABSENT)
    for indexes in waiting.values():
        for index in indexes:
            yield Difference("value", f"{at}/-", ABSENT, example_of(expected[index]))
    if paired != sorted(paired):
        found, right = ([expected[index][key] for index in order] for order in (paired, sorted(paired)))
        yield Difference("order", at, found, right)
