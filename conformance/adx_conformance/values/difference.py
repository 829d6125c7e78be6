"""A difference, and how to find all of them between a value and what it should be."""

import json
import posixpath
from collections.abc import Callable, Iterator

from msgspec import UNSET, Struct
from msgspec.structs import replace

from adx_conformance.values.pointers import join
from adx_reports.record import Authority

# How files and reports spell a key that is not there. In the code it is UNSET.
ABSENT_TEXT = "(absent)"
# After one of these, the fields of the answer say nothing more.
WHOLE_ANSWER = frozenset({"no-answer", "dropped", "server-error", "accepts-invalid", "request-id", "status"})
# Items of this list are paired by path, so that one missing item is one difference.
ENTRIES = "/entries"


class Difference(Struct, frozen=True):
    check: str
    pointer: str
    got: object
    expected: object = UNSET
    # In words, where no single value is expected.
    wanted: str | None = None
    authority: Authority = "contract"
    # How it is wrong. Differences of two kinds have two causes.
    kind: str = ""


class Loose(Struct, frozen=True):
    """An expected value of which only something is certain."""

    wanted: str
    accepts: Callable[[object], bool]
    example: object = "..."


ANYTHING = Loose("anything", lambda value: True)
SOME_TEXT = Loose("some text", lambda value: isinstance(value, str) and value != "")


class Usual(Struct, frozen=True):
    """The value that execd gives, where the contract has `promised` less."""

    value: object
    promised: object = ANYTHING


def same(left: object, right: object) -> bool:
    return left == right and isinstance(left, bool) == isinstance(right, bool)


def shown(value: object) -> str:
    return ABSENT_TEXT if value is UNSET else json.dumps(value, ensure_ascii=False)


def example_of(expected: object) -> object:
    if isinstance(expected, dict):
        return {
            key: example for key, value in expected.items() if (example := example_of(value)) is not UNSET
        }
    if isinstance(expected, list):
        return [example_of(item) for item in expected]
    if isinstance(expected, Usual):
        return example_of(expected.value)
    return expected.example if isinstance(expected, Loose) else expected


def compare(expected: object, got: object, *, exact: bool = False, at: str = "") -> Iterator[Difference]:
    """With `exact`, a key that is not expected is a difference too."""
    if isinstance(expected, dict) and isinstance(got, dict):
        for key in {**expected, **got} if exact else expected:
            wanted, value = expected.get(key, UNSET), got.get(key, UNSET)
            plain = wanted.value if type(wanted) is Usual else wanted
            if type(plain) is not type(value) or type(plain) in (dict, list) or plain != value:
                yield from compare(wanted, value, exact=exact, at=at + join([key]))
    elif isinstance(expected, Usual):
        if unusual := list(compare(expected.value, got, exact=exact, at=at)):
            broken = list(compare(expected.promised, got, at=at))
            yield from broken or (replace(difference, authority="execd") for difference in unusual)
    elif isinstance(expected, Loose):
        if not expected.accepts(got):
            yield Difference("value", at, got, expected.example, expected.wanted)
    elif isinstance(expected, list) and isinstance(got, list):
        if at == ENTRIES and all(paths := [_path(item) for item in expected + got]):
            yield from _compare_entries(expected, got, paths, exact)
            return
        for index in range(max(len(expected), len(got))):
            wanted, value = (items[index] if index < len(items) else UNSET for items in (expected, got))
            yield from compare(wanted, value, exact=exact, at=f"{at}/{index}")
    elif not same(expected, got):
        yield Difference("value", at, got, example_of(expected))


def _path(item: object) -> str:
    entry = item.value if isinstance(item, Usual) else item
    path = example_of(entry.get("path")) if isinstance(entry, dict) else None
    return posixpath.normpath(path) if isinstance(path, str) else ""


def _compare_entries(
    expected: list[object], got: list[object], paths: list[str], exact: bool
) -> Iterator[Difference]:
    """An entry that is `Usual` as a whole may be left out. The order is never promised."""
    waiting: dict[str, list[int]] = {}
    for index, path in enumerate(paths[: len(expected)]):
        waiting.setdefault(path, []).append(index)
    paired = []
    for index, path in enumerate(paths[len(expected) :]):
        at = f"{ENTRIES}/{index}"
        if waiting.get(path):
            paired.append(waiting[path].pop(0))
            entry = expected[paired[-1]]
            yield from compare(
                entry.value if isinstance(entry, Usual) else entry, got[index], exact=exact, at=at
            )
        else:
            yield Difference("value", at, got[index])
    for indexes in waiting.values():
        for index in indexes:
            yield from compare(expected[index], UNSET, at=f"{ENTRIES}/-")
    if paired != sorted(paired):
        found, right = ([paths[index] for index in order] for order in (paired, sorted(paired)))
        yield Difference("order", ENTRIES, found, right, authority="execd")
