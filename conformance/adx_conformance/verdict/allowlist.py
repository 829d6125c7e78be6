"""The allowlist: differences that are accepted, each pinned to where it shows and proved on every run."""

import re
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal, cast, get_args

from msgspec import UNSET, Meta, Struct
from msgspec.structs import asdict, replace

from adx_conformance.scenarios.library import FIXTURES
from adx_conformance.scenarios.scenario import Record, Scenario
from adx_conformance.values import documents, pointers
from adx_conformance.values.difference import ABSENT_TEXT, Difference, same
from adx_conformance.values.errors import CannotRun
from adx_conformance.values.schemas import check_written, validator
from adx_reports.record import EntryKind

FORMAT = 2
BUILT_IN = FIXTURES / "allowlist"
Text = Annotated[str, Meta(pattern=r"\S")]
Pointer = Annotated[str, Meta(pattern="^(/|$)")]
IN_CONTEXT = re.compile(
    r"/scenario|/request(/(json|args|chunked|whole_floats|invalid)(/.*)?)?|/(answer|reference)(/status|/json(/.*)?)?"
)
# What a JSON Schema cannot say: that a text is the right one with some words replaced, or how a number stands
# to the one at another pointer.
REPLACING = "replacing"
RELATIONS: dict[str, Callable[[float, float], bool]] = {
    "negative_of": lambda value, other: value == -other,
    "above": lambda value, other: value > other,
}


class Sign(Record, frozen=True, kw_only=True):
    """One way in which an entry shows. A value is a literal, a JSON Schema, or a relation."""

    operations: Annotated[list[str], Meta(min_length=1)]
    check: str
    # As the finding shows it.
    kind: str | None = None
    pointer: Pointer | list[Pointer]
    value: object
    expected: object = UNSET
    # Values at pointers into the exchange: `/scenario`, `/request`, `/answer` and `/reference`.
    when: dict[Pointer, object] = {}
    # It shows only now and then, so a run without it proves nothing.
    intermittent: bool = False

    def __post_init__(self) -> None:
        places = list(self.when)
        for wanted in (self.value, self.expected, *self.when.values()):
            if isinstance(wanted, dict) and len(wanted) == 1 and wanted.keys() & RELATIONS:
                places += wanted.values()
            elif isinstance(wanted, dict) and wanted and not _replacements(wanted):
                check_written(wanted)
        for place in places:
            if not IN_CONTEXT.fullmatch(str(place)):
                raise ValueError(f"no exchange has {place}; try /request/args/NAME or /answer/json/NAME")

    @property
    def pointers(self) -> list[str]:
        return [self.pointer] if isinstance(self.pointer, str) else self.pointer

    def covers(self, operation: str) -> bool:
        return any(fnmatchcase(operation, pattern) for pattern in self.operations)

    def shows_in(self, difference: Difference, context: Callable[[], object]) -> bool:
        return bool(
            self.kind in (None, difference.kind)
            and any(pointers.pattern(pattern).fullmatch(difference.pointer) for pattern in self.pointers)
            and _fits(_replaced(self.value, difference.expected), difference.got, context)
            and (self.expected is UNSET or _fits(self.expected, difference.expected, context))
            and all(
                _fits(wanted, pointers.resolve(context(), at), context) for at, wanted in self.when.items()
            )
        )


def _replacements(wanted: object) -> dict[str, str]:
    words = wanted.get(REPLACING) if isinstance(wanted, dict) and len(wanted) == 1 else None
    return {old: str(new) for old, new in words.items()} if isinstance(words, dict) else {}


def _replaced(wanted: object, expected: object) -> object:
    if not (words := _replacements(wanted)):
        return wanted
    return {"const": re.sub(r"\w+", lambda word: words.get(word[0], word[0]), str(expected))}


def _fits(wanted: object, value: object, context: Callable[[], object]) -> bool:
    if not isinstance(wanted, dict):
        return value is UNSET if wanted == ABSENT_TEXT else same(wanted, value)
    for name, holds in RELATIONS.items():
        if name in wanted:
            other = pointers.resolve(context(), wanted[name])
            return isinstance(value, int | float) and isinstance(other, int | float) and holds(value, other)
    if value is UNSET:
        # Only a schema that names it takes an absent value, or `{type: string}` would.
        return not wanted or (ABSENT_TEXT in str(wanted) and validator(wanted).is_valid(ABSENT_TEXT))
    return validator(wanted).is_valid(value)


class WrittenEntry(Record, frozen=True, kw_only=True):
    name: Text
    target: Text
    reason: Text
    # Scenarios, or the ids of built-in ones.
    proof: str | Scenario | Annotated[list[str | Scenario], Meta(min_length=1)]
    signs: Annotated[list[Sign], Meta(min_length=1)]


class Entry(WrittenEntry, frozen=True, kw_only=True):
    kind: EntryKind
    file: Path

    @property
    def proofs(self) -> list[str | Scenario]:
        return self.proof if isinstance(self.proof, list) else [self.proof]

    @property
    def built_in(self) -> bool:
        return self.file.parent == BUILT_IN


class File(Record, frozen=True, kw_only=True):
    format: Literal[1, 2]
    entries: list[WrittenEntry] | None


def load(paths: Sequence[Path] = ()) -> list[Entry]:
    """A folder replaces the built-in allowlist. A file replaces the file of its name, or joins the others."""
    given = [path for path in paths if not path.is_dir()]
    folders = [path for path in paths if path.is_dir()] or [BUILT_IN]
    replaced = {path.stem for path in given}
    kept = [path for folder in folders for path in documents.files_in(folder) if path.stem not in replaced]
    entries: dict[str, Entry] = {}
    # By name, so that a file stands where the one that it replaces did.
    for path in sorted({*kept, *given}, key=lambda path: (path.stem, path)):
        kind = cast(EntryKind, path.stem) if path.stem in get_args(EntryKind) else "known"
        file = documents.decode(path, File, newest=FORMAT)
        for written in file.entries or []:
            if twin := entries.get(written.name):
                raise CannotRun(f"{path}: the entry {written.name} is also in {twin.file}")
            signs = written.signs if file.format == FORMAT else list(map(_upgraded, written.signs))
            entries[written.name] = Entry(**asdict(replace(written, signs=signs)), kind=kind, file=path)
    return list(entries.values())


def _upgraded(sign: Sign) -> Sign:
    """In format 1, an absent value was that text to every schema."""

    def upgraded(wanted: object) -> object:
        is_schema = isinstance(wanted, dict) and wanted and not wanted.keys() & {*RELATIONS, REPLACING}
        takes_absent = is_schema and isinstance(wanted, dict) and validator(wanted).is_valid(ABSENT_TEXT)
        return {"anyOf": [wanted, {"const": ABSENT_TEXT}]} if takes_absent else wanted

    when = {place: upgraded(wanted) for place, wanted in sign.when.items()}
    return replace(sign, value=upgraded(sign.value), expected=upgraded(sign.expected), when=when)


class Match(Struct, frozen=True):
    entry: str
    # The number of its sign, from 0.
    sign: int


class Allowlist:
    def __init__(self, entries: Iterable[Entry]) -> None:
        self.entries = list(entries)
        self._signs: dict[tuple[str, str, str], list[tuple[Match, Sign]]] = {}

    def matches(
        self, target: str, operation: str, difference: Difference, context: Callable[[], object]
    ) -> list[Match]:
        key = target, operation, difference.check
        if key not in self._signs:
            self._signs[key] = [
                (Match(entry.name, number), sign)
                for entry in self.entries
                for number, sign in enumerate(entry.signs)
                if entry.target == target and sign.check == difference.check and sign.covers(operation)
            ]
        return [match for match, sign in self._signs[key] if sign.shows_in(difference, context)]
