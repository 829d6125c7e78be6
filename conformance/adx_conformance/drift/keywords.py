"""Naming the change to one keyword of a schema."""

from collections.abc import Iterator
from typing import Any

from adx_conformance.contract.model import Schema
from adx_conformance.contract.schemas import (
    LOWER_BOUNDS,
    NAMED_SCHEMAS,
    ONE_SCHEMA,
    SCHEMA_LISTS,
    UPPER_BOUNDS,
)
from adx_conformance.contract.source import canonical
from adx_conformance.drift.edits import NOTHING, Edit, Holders, Spot, edits_of_note, named, same, suffix
from adx_conformance.drift.meaning import HIDDEN, Part, allowed_types, inside, is_note
from adx_conformance.drift.proofs import INTEGER_FORMATS
from adx_conformance.drift.rules import Effect

_CONSTRAINTS = frozenset(
    {"anyOf", "contains", "contentEncoding", "contentMediaType", "dependentRequired", "dependentSchemas"}
    | {"multipleOf", "not", "oneOf", "uniqueItems"}
)
# These also decide which values their neighbours judge, or how.
_CONDITIONS = frozenset({"if", "maxContains", "minContains", "patternProperties", "prefixItems"})
# Each format, and one that has all its values.
_WIDER_FORMATS = {
    ("float", "double"),
    ("int32", "double"),
    ("uri", "uri-reference"),
    ("uri", "iri"),
    ("uri", "iri-reference"),
    ("iri", "iri-reference"),
    ("uri-reference", "iri-reference"),
    ("email", "idn-email"),
    ("hostname", "idn-hostname"),
}


def edits(old: Schema, new: Schema, keyword: str, spot: Spot) -> Iterator[Edit]:
    before, after = old.get(keyword, NOTHING), new.get(keyword, NOTHING)
    how = suffix(before, after)

    def edit(rule: str, effect: Effect | None = None, *, sealed: bool = False) -> Edit:
        shown = (named(keyword, _outline(side).get(keyword, NOTHING)) for side in (old, new))
        return Edit(rule, spot, (old, new), keyword, *shown, found_effect=effect, sealed=sealed)

    if same(before, after) and keyword not in ONE_SCHEMA | NAMED_SCHEMAS | SCHEMA_LISTS:
        return
    if keyword == "type":
        yield from map(edit, _type_rules(old, new))
    elif keyword == "enum":
        yield from map(edit, _enum_rules(before, after))
    elif keyword in LOWER_BOUNDS | UPPER_BOUNDS:
        raised = how == "changed" and after > before
        tighter = how == "added" or (how == "changed" and raised == (keyword in LOWER_BOUNDS))
        yield edit("bound-tightened" if tighter else "bound-loosened")
    elif keyword == "format":
        widens, narrows = (before, after) in _WIDER_FORMATS, (after, before) in _WIDER_FORMATS
        effect = Effect.WIDENS if widens else Effect.NARROWS if narrows else None
        yield edit(f"format-{how}", effect, sealed=not (_format_is_proved(old) and _format_is_proved(new)))
    elif keyword in ("pattern", "default"):
        yield edit(f"{keyword}-{how}")
    elif keyword == "contentSchema":
        yield edit(f"content-schema-{how}")
    elif keyword in _CONDITIONS:
        yield edit("constraint-changed")
    elif keyword in _CONSTRAINTS:
        yield edit(f"constraint-{how}", sealed=keyword.startswith("content"))
    elif keyword == "discriminator":
        # Only a lock from before discriminators were read leaves one to compare as text.
        yield edit("unknown-change")
    else:
        yield from edits_of_note(old, new, keyword, spot)


def refusal_edit(old: Part, new: Part, spot: Spot, holders: Holders, key: str | None) -> Edit:
    """One of the two allows nothing."""
    shown = brief(old), brief(new)
    if key not in ("additionalProperties", "unevaluatedProperties"):
        return Edit("type-widened" if old is False else "type-narrowed", spot, holders, key, *shown)
    rule, effect = ("object-opened", Effect.WIDENS) if old is False else ("object-closed", Effect.NARROWS)
    return Edit(
        rule, Spot(spot.side, spot.label, spot.pointer[:-1]), holders, key, *shown, found_effect=effect
    )


def brief(schema: Part) -> str:
    """A schema in one line, with names only for its fields, and the value of a field that has only one."""
    if schema is False:
        return "nothing allowed"
    shown = _outline(schema)
    return canonical(shown) if shown else "anything allowed"


def _outline(schema: Any) -> Any:
    """Without prose, so that the id of a change to a constraint outlasts a change of words."""
    if not schema:
        return schema
    if "$ref" in schema:
        return "(recursive)"
    shown = {key: value for key, value in schema.items() if key == "default" or not is_note(key)}
    shown.pop(HIDDEN, None)
    fields = shown.pop("properties", {})
    shown = inside(shown, _outline)
    if fields:
        shown["properties"] = [
            f"{name}={part['enum'][0]}" if part and len(part.get("enum", ())) == 1 else name
            for name, part in sorted(fields.items())
        ]
    return shown


def _format_is_proved(schema: Schema) -> bool:
    """Proofs know every format of a string, and the sizes of an integer."""
    types = allowed_types(schema)
    if "format" not in schema or types.isdisjoint(("integer", "number")):
        return True
    return schema["format"] in INTEGER_FORMATS and "number" not in types


def _type_rules(old: Schema, new: Schema) -> Iterator[str]:
    before, after = allowed_types(old), allowed_types(new)
    if "type" in old and "type" in new:
        if ("null" in before) != ("null" in after):
            yield "null-allowed" if "null" in after else "null-forbidden"
        before, after = before - {"null"}, after - {"null"}
    if before != after:
        yield "type-widened" if before < after else "type-narrowed" if after < before else "type-changed"


def _enum_rules(old: list[object], new: list[object]) -> Iterator[str]:
    if old is NOTHING or new is NOTHING:
        yield "enum-narrowed" if old is NOTHING else "enum-widened"
        return
    before, after = set(map(canonical, old)), set(map(canonical, new))
    if before - after:
        yield "enum-narrowed"
    if after - before:
        yield "enum-widened"
