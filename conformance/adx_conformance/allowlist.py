"""The allowlist: differences that are accepted, each pinned to where it shows and proved on every run."""

import re
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, cast, get_args

from msgspec import UNSET, Meta, Struct
from msgspec.structs import asdict

from adx_conformance.checks.difference import Check, Difference, same
from adx_conformance.checks.schemas import check_written, validator
from adx_conformance.library import FIXTURES
from adx_conformance.scenario import Record, TrustedScenario
from adx_conformance.values import documents, pointers
from adx_conformance.values.errors import CannotRun
from adx_reports.record import EntryKind, TargetName

Text = Annotated[str, Meta(pattern=r"\S")]
Pointer = Annotated[str, Meta(pattern="^(/|$)")]
Context = dict[str, Any]
IN_CONTEXT = re.compile(
    r"/request(/(json|args|chunked|whole_floats)(/.*)?)?|/(answer|reference)(/status|/json(/.*)?)?"
)
# What a JSON Schema cannot say: how a number stands to the one at another pointer.
RELATIONS: dict[str, Callable[[float, float], bool]] = {
    "negative_of": lambda value, other: value == -other,
    "above": lambda value, other: value > other,
}


class Sign(Record, frozen=True, kw_only=True):
    """One way in which an entry shows. A value is a literal, a JSON Schema, or a relation."""

    operations: Annotated[list[str], Meta(min_length=1)]
    check: Check
    pointer: Pointer
    value: Any
    expected: Any = UNSET
    # Values at pointers into the exchange: `/request`, `/answer` and `/reference`.
    when: dict[Pointer, Any] = {}

    def __post_init__(self) -> None:
        if self.check == "no-answer":
            raise ValueError("a target that hangs cannot be allowlisted")
        places = list(self.when)
        for wanted in (self.value, self.expected, *self.when.values()):
            if isinstance(wanted, dict) and len(wanted) == 1 and wanted.keys() & RELATIONS:
                places += wanted.values()
            elif isinstance(wanted, dict):
                check_written(wanted)
        for place in places:
            if not IN_CONTEXT.fullmatch(str(place)):
                raise ValueError(f"no exchange has {place}; try /request/args/NAME or /answer/json/NAME")

    def covers(self, operation: str) -> bool:
        return any(fnmatchcase(operation, pattern) for pattern in self.operations)

    def shows_in(self, difference: Difference, context: Context) -> bool:
        return bool(
            pointers.pattern(self.pointer).fullmatch(difference.pointer)
            and _fits(self.value, difference.got, context)
            and (self.expected is UNSET or _fits(self.expected, difference.expected, context))
            and all(_fits(wanted, pointers.resolve(context, at), context) for at, wanted in self.when.items())
        )


def _fits(wanted: Any, value: Any, context: Context) -> bool:
    if not isinstance(wanted, dict):
        return same(wanted, value)
    for name, holds in RELATIONS.items():
        if name in wanted:
            other = pointers.resolve(context, wanted[name])
            return isinstance(value, int | float) and isinstance(other, int | float) and holds(value, other)
    return validator(wanted).is_valid(value)


class WrittenEntry(Record, frozen=True, kw_only=True):
    name: Text
    target: TargetName
    reason: Text
    # The id of a built-in scenario, or a scenario.
    proof: str | TrustedScenario
    signs: Annotated[list[Sign], Meta(min_length=1)]


class Entry(WrittenEntry, frozen=True, kw_only=True):
    kind: EntryKind
    file: str

    def covers(self, operation: str) -> bool:
        return any(sign.covers(operation) for sign in self.signs)


class File(Record, frozen=True, kw_only=True):
    format: Literal[1]
    entries: list[WrittenEntry] | None


def load(paths: Sequence[Path] = ()) -> list[Entry]:
    """A folder replaces the built-in allowlist. A file replaces the file of its name, or joins the others."""
    given = [path for path in paths if not path.is_dir()]
    folders = [path for path in paths if path.is_dir()] or [FIXTURES / "allowlist"]
    replaced = {path.stem for path in given}
    kept = [path for folder in folders for path in documents.files_in(folder) if path.stem not in replaced]
    entries: dict[str, Entry] = {}
    # By name, so that a file stands where the one that it replaces did.
    for path in sorted({*kept, *given}, key=lambda path: (path.stem, path)):
        kind = cast(EntryKind, path.stem) if path.stem in get_args(EntryKind) else "known"
        for written in documents.decode(path, File).entries or []:
            if twin := entries.get(written.name):
                raise CannotRun(f"{path}: the entry {written.name!r} is also in {twin.file}")
            entries[written.name] = Entry(**asdict(written), kind=kind, file=str(path))
    return list(entries.values())


class Match(Struct, frozen=True):
    entry: str
    pointer: str


class Allowlist:
    def __init__(self, entries: Iterable[Entry]) -> None:
        self.entries = list(entries)
        self._signs: dict[tuple[str, str, str], list[tuple[Entry, Sign]]] = {}

    def matches(
        self, target: TargetName, operation: str, difference: Difference, context: Callable[[], Context]
    ) -> list[Match]:
        key = target, operation, difference.check
        if key not in self._signs:
            self._signs[key] = [
                (entry, sign)
                for entry in self.entries
                for sign in entry.signs
                if entry.target == target and sign.check == difference.check and sign.covers(operation)
            ]
        return [
            Match(entry.name, sign.pointer)
            for entry, sign in self._signs[key]
            if sign.shows_in(difference, context())
        ]
