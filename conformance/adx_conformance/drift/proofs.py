"""Proofs about the values that schemas accept. Whatever cannot be proved is taken to be possible."""

import json
import sys
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import jsonschema_rs
from jsonschema_rs import CanonicalSchema
from jsonschema_rs.canonical import Containment, Satisfiability

from adx_conformance.contract import ecma
from adx_conformance.contract.model import Schema
from adx_conformance.contract.source import canonical
from adx_conformance.drift import strings
from adx_conformance.drift.meaning import Meaning, Part, allowed_types, inside, is_note
from adx_conformance.drift.rules import Effect

INTEGER_FORMATS = {"int32": (-(2**31), 2**31 - 1), "int64": (-(2**63), 2**63 - 1)}
# In schemas. Upstream's largest has 200, and the time of a proof grows faster than its size.
# The second of each pair is for one that is recursive, of which little can be proved.
_MAX_PROVED = 1_500, 60
_MAX_VALIDATED = 30_000, 5_000
_STRING_KEYWORDS = ("pattern", "minLength", "maxLength")
_AS_TEXT = {"integer": "^-?[0-9]+$", "number": r"^-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?$"}


class Values(NamedTuple):
    """The values that one part of a schema accepts."""

    meaning: Meaning
    written: Part

    @property
    def schema(self) -> Part:
        return self.meaning.resolve(self.written)

    def like(self, schema: Part) -> "Values":
        return Values(self.meaning, schema)

    def accepts(self, value: object, *, formats: bool = True, quick: bool = False) -> bool | None:
        """What the validator says. None if it cannot take the schema, or that is too large to be quick."""
        validator = _validator(self._text(_MAX_PROVED if quick else _MAX_VALIDATED, formats), formats)
        try:
            return validator.is_valid(value) if validator else None
        except ValueError:
            return None

    def may_accept(self, value: object) -> bool:
        return self.accepts(value, quick=True) is not False

    def canonical(self) -> CanonicalSchema | None:
        return _canonical(self._text(_MAX_PROVED, True))

    def strings(self) -> strings.Strings:
        """Its strings, and perhaps more."""
        if (schema := self.schema) is False:
            return strings.NO_STRINGS
        parts = filter(None, (schema, *schema.get("allOf", ())))
        patterns = tuple(part["pattern"] for part in parts if "pattern" in part)
        return strings.Strings(patterns, schema.get("minLength", 0), schema.get("maxLength", sys.maxsize))

    def _text(self, limit: tuple[int, int], formats: bool) -> str | None:
        texts, key = self.meaning.texts, (id(self.written), limit, formats)
        if key not in texts:
            whole = self.meaning.standalone(self.schema, *limit)
            texts[key] = self.written, canonical(constraints(whole, formats)) if whole else None
        return texts[key][1]


def constraints(schema: Part, formats: bool = True) -> Part:
    """Only what judges a value."""
    if not schema:
        return schema
    kept = {key: value for key, value in schema.items() if not is_note(key) and key != "contentSchema"}
    kept = inside(kept, lambda part: constraints(part, formats))
    if "$defs" in kept:
        kept["$defs"] = {name: constraints(part, formats) for name, part in kept["$defs"].items()}
    if formats and (bounds := INTEGER_FORMATS.get(kept.get("format", ""))):
        del kept["format"]
        kept["minimum"] = max(kept.get("minimum", bounds[0]), bounds[0])
        kept["maximum"] = min(kept.get("maximum", bounds[1]), bounds[1])
    return kept


def possible(old: Values, new: Values, *, as_text: bool) -> Effect:
    """The ways in which the accepted values may differ. In a query or a header, 1 and "1" are one value."""
    effect = Effect.NONE
    for way, wide, narrow in ((Effect.NARROWS, new, old), (Effect.WIDENS, old, new)):
        if not any(_covers(wide, each) for each in (narrow, *(_respellings(narrow) if as_text else ()))):
            effect |= way
    return effect


def difference(accepted: Values, refused: Values) -> Schema | None:
    """A schema of the values that one accepts and the other refuses, if the library can write one."""
    first, second = accepted.canonical(), refused.canonical()
    with suppress(ValueError):
        rest = first.subtract(second).to_json_schema() if first and second else None
        return rest if isinstance(rest, dict) else None
    return None


def disjoint(first: Values, second: Values) -> bool:
    if plainly_disjoint(first, second):
        return True
    with suppress(ValueError):
        ours, theirs = first.canonical(), second.canonical()
        return bool(ours and theirs and ours.intersect(theirs).satisfiability() == Satisfiability.NO)
    return False


def plainly_disjoint(first: Values, second: Values, depth: int = 2) -> bool:
    """By type, by constants, by patterns or by a required field. This is quick, and sees through cycles."""
    ours, theirs = first.schema, second.schema
    types = allowed_types(ours) & allowed_types(theirs)
    if not (types and ours and theirs):
        return not types
    if "enum" in ours and "enum" in theirs:
        return set(map(canonical, ours["enum"])).isdisjoint(map(canonical, theirs["enum"]))
    if types == {"string"} and "pattern" in ours and "pattern" in theirs:
        with suppress(strings.Undecided):
            return strings.find(strings.Strings((ours["pattern"], theirs["pattern"]))) is None
    if types != {"object"} or not depth:
        return False
    return any(
        plainly_disjoint(first.like(_field(ours, name)), second.like(_field(theirs, name)), depth - 1)
        for name in (*ours.get("required", ()), *theirs.get("required", ()))
    )


def matches(pattern: str, text: str) -> bool:
    validator = _validator(canonical({"pattern": pattern}), False)
    return validator is None or validator.is_valid(text)


def spellings(value: Any) -> list[Any]:
    """The values that are written as the same text."""
    if not isinstance(value, str):
        return [value, json.dumps(value)]
    with suppress(ValueError):
        if isinstance(parsed := json.loads(value), int | float) and json.dumps(parsed) == value:
            return [value, parsed]
    return [value]


def _field(schema: Schema, name: str) -> Part:
    other = {} if "patternProperties" in schema else schema.get("additionalProperties", {})
    part: Part = schema.get("properties", {}).get(name, other)
    return part


def _covers(wide: Values, narrow: Values) -> bool:
    with suppress(ValueError):
        ours, theirs = wide.canonical(), narrow.canonical()
        if ours and theirs and ours.covers(theirs) == Containment.YES:
            return True
    # The library takes two patterns for strangers.
    schema = wide.schema
    if (
        schema
        and "enum" in schema
        and allowed_types(narrow.schema) == {"string"}
        and narrow.strings().patterns
    ):
        words = (value for value in schema["enum"] if isinstance(value, str) and wide.accepts(value))
        schema = {
            "pattern": "^(" + "|".join("".join(map(ecma.literal, map(ord, word))) for word in words) + "|[])$"
        }
        wide = wide.like(schema)
    if not schema or schema.keys().isdisjoint(_STRING_KEYWORDS):
        return False
    if not (wide.strings().patterns or narrow.strings().patterns):
        return False
    with suppress(strings.Undecided):
        rest = {key: value for key, value in schema.items() if key not in _STRING_KEYWORDS}
        return strings.find(narrow.strings(), wide.strings()) is None and _covers(wide.like(rest), narrow)
    return False


def _respellings(values: Values) -> list[Values]:
    """Schemas that each have all of these values, in another spelling."""
    schema = values.schema or {}
    types = allowed_types(values.schema) - {"null"}
    if listed := schema.get("enum") or (types == {"boolean"} and [True, False]):
        return [values.like({"enum": [spellings(value)[-1] for value in listed]})]
    if not types or not types.isdisjoint(("array", "object")):
        return []
    pattern = {"pattern": _AS_TEXT[max(types)]} if types <= _AS_TEXT.keys() else {}
    return [values.like({"type": "string"} | pattern)]


@lru_cache(512)
def _canonical(text: str | None) -> CanonicalSchema | None:
    with suppress(ValueError):
        return jsonschema_rs.canonicalize(json.loads(text), validate_formats=True) if text else None
    return None


@lru_cache(512)
def _validator(text: str | None, formats: bool) -> jsonschema_rs.Validator | None:
    with suppress(ValueError):
        return (
            jsonschema_rs.Draft202012Validator(json.loads(text), validate_formats=formats) if text else None
        )
    return None
