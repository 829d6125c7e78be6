"""The allowlist: differences that are accepted, each pinned to where it shows and proved on every run."""

from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, cast, get_args

import jsonschema_rs
from msgspec import UNSET, Meta, Struct

from adx_conformance import documents, pointers
from adx_conformance.checks.difference import Check, Difference, same
from adx_conformance.checks.schemas import validator
from adx_conformance.errors import CannotRun
from adx_conformance.library import FIXTURES
from adx_conformance.scenario import Record, TrustedScenario
from adx_reports.record import EntryKind, TargetName

Text = Annotated[str, Meta(pattern=r"\S")]
Pointer = Annotated[str, Meta(pattern="^(/|$)")]
Context = dict[str, Any]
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
        for wanted in (self.value, self.expected, *self.when.values()):
            if isinstance(wanted, dict) and not jsonschema_rs.meta.is_valid(wanted):
                raise ValueError(f"{wanted} is not a JSON Schema")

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

    @property
    def operations(self) -> frozenset[str]:
        return frozenset(operation for sign in self.signs for operation in sign.operations)

    @property
    def pointers(self) -> frozenset[str]:
        return frozenset(sign.pointer for sign in self.signs)

    @property
    def proof_id(self) -> str:
        return self.proof if isinstance(self.proof, str) else self.proof.id

    def covers(self, operation: str) -> bool:
        return any(sign.covers(operation) for sign in self.signs)


class File(Record, frozen=True, kw_only=True):
    format: Literal[1]
    entries: list[WrittenEntry] | None


def _files_in(folder: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted(folder.iterdir()) if path.suffix in {".yaml", ".yml", ".json"}}


def load(paths: Sequence[Path] = ()) -> list[Entry]:
    """A folder replaces the built-in allowlist. A file replaces the file of its name, or joins the others."""
    files: dict[str, Path] = {}
    for folder in [path for path in paths if path.is_dir()] or [FIXTURES / "allowlist"]:
        files |= _files_in(folder)
    files |= {path.stem: path for path in paths if not path.is_dir()}
    entries: dict[str, Entry] = {}
    for stem, path in files.items():
        kind = cast(EntryKind, stem) if stem in get_args(EntryKind) else "known"
        for written in documents.decode(path, File).entries or []:
            if twin := entries.get(written.name):
                raise CannotRun(f"{path}: the entry {written.name!r} is also in {twin.file}")
            fields = {name: getattr(written, name) for name in written.__struct_fields__}
            entries[written.name] = Entry(**fields, kind=kind, file=str(path))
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
