"""One difference at one spot of an operation, and the differences between two sets of notes."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, NamedTuple, TypeVar

from adx_conformance.contract.model import Notes
from adx_conformance.contract.source import PROSE, canonical
from adx_conformance.drift.proofs import Values
from adx_conformance.drift.rules import RULES, Effect
from adx_conformance.values import pointers
from adx_reports.change import Impact

T = TypeVar("T")

# The old and the new object that hold a change. With a key, these give its file and line.
Holders = tuple[object, object]

# Stands for a side that has nothing, as None is a value that a default may have.
NOTHING: Any = object()

_NOTE_RULES = {
    **dict.fromkeys(("externalDocs", "info", "links", "openapi", "tags"), "label-changed"),
    **dict.fromkeys(("bearerFormat", "discriminator", "jsonSchemaDialect"), "label-changed"),
    **dict.fromkeys(("unlisted", "unpaired"), "result-union-changed"),
    "deprecated": "deprecation-changed",
    "operationId": "operation-renamed",
}


@dataclass(frozen=True, slots=True)
class Spot:
    """A place in an operation, such as `/args/depth` in the request."""

    side: Literal["request", "response", "operation"]
    label: str = ""
    pointer: tuple[str, ...] = ()

    def under(self, *steps: str) -> "Spot":
        return Spot(self.side, self.label, (*self.pointer, *steps))

    def about(self, words: str) -> "Spot":
        return replace(self, label=f"{self.label} {words}".strip())

    @property
    def harm(self) -> Effect:
        """The effect that clients suffer from."""
        return Effect.WIDENS if self.side == "response" else Effect.NARROWS

    def __str__(self) -> str:
        words = ("" if self.side == "operation" else self.side, self.label, pointers.join(self.pointer))
        return " ".join(filter(None, words)) or self.side


class Scene(NamedTuple):
    """Where to look for a witness: the two schemas that an edit is between, and the way to them."""

    pointer: tuple[str, ...]
    old: Values
    new: Values
    as_text: bool


@dataclass(frozen=True, slots=True)
class Edit:
    rule: str
    spot: Spot
    holders: Holders
    key: str | None
    old: Any = NOTHING
    new: Any = NOTHING
    _: KW_ONLY
    # None for the effect of its rule.
    found_effect: Effect | None = None
    # True if no proof about the schemas around it can see it.
    sealed: bool = False
    scene: Scene | None = None

    @property
    def subject(self) -> str:
        return f"{self.spot} ({self.key})" if self.rule == "prose-changed" else str(self.spot)

    @property
    def effect(self) -> Effect:
        return RULES[self.rule].effect if self.found_effect is None else self.found_effect

    @property
    def impact(self) -> Impact:
        rule = RULES[self.rule]
        if rule.effect:
            return "breaking" if self.spot.harm in self.effect else "implementer"
        return rule.response if self.spot.side == "response" else rule.request


def same(old: object, new: object) -> bool:
    """Equal as JSON, where true is not 1."""
    return old is new or (old == new and canonical(old) == canonical(new))


def named(key: str, value: object) -> object:
    return value if value is NOTHING else f"{key}: {canonical(value)}"


def suffix(old: object, new: object) -> str:
    return "added" if old is NOTHING else "removed" if new is NOTHING else "changed"


def aligned(old: Mapping[str, T], new: Mapping[str, T]) -> Iterator[tuple[str, T | None, T | None]]:
    return ((key, old.get(key), new.get(key)) for key in sorted(old.keys() | new.keys()))


def requirement_edits(old: bool, new: bool, spot: Spot, holders: Holders) -> Iterator[Edit]:
    if old != new:
        before, after = ("required" if side else "optional" for side in (old, new))
        yield Edit(f"now-{after}", spot, holders, "required", before, after)


def note_edits(
    old: Notes, new: Notes, spot: Spot, rule: str = "unknown-change", without: Collection[str] = ()
) -> Iterator[Edit]:
    for key in sorted(old.keys() | new.keys()):
        if key not in without:
            yield from edits_of_note(old, new, key, spot, rule)


def edits_of_note(
    old: Notes, new: Notes, key: str, spot: Spot, rule: str = "unknown-change"
) -> Iterator[Edit]:
    before, after = old.get(key, NOTHING), new.get(key, NOTHING)
    if same(before, after):
        return
    if key in PROSE and not isinstance(before, dict) and not isinstance(after, dict):
        yield Edit("prose-changed", spot, (old, new), key, before, after)
        return
    if rule == "unknown-change":
        rule = "extension-changed" if key.startswith("x-") else _NOTE_RULES.get(key, rule)
    sides: list[Any] = [{} if side is NOTHING else side for side in (before, after)]
    if not (all(isinstance(side, dict) for side in sides) and any(sides)):
        yield Edit(rule, spot, (old, new), key, named(key, before), named(key, after))
        return
    added = sides[1].keys() - sides[0].keys() if key in ("callbacks", "webhooks") else set()
    yield from (
        Edit("callback-added", spot.about(key), (None, after), name, new=name) for name in sorted(added)
    )
    yield from note_edits(sides[0], sides[1], spot.about(key), rule, added)
