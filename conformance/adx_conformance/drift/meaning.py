"""A schema as it applies to values that travel one way, in plain JSON Schema and with `allOf` merged.

Meaning is put here and not in the loader, so that a lock of any age is read in the same way as files are.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Literal

from adx_conformance.contract import ecma
from adx_conformance.contract.discriminators import SUBTYPES, TAG
from adx_conformance.contract.model import Origins, Place, Schema
from adx_conformance.contract.schemas import (
    FAMILIES,
    IN_PLACE,
    LOWER_BOUNDS,
    NAMED_SCHEMAS,
    ONE_SCHEMA,
    SCHEMA_LISTS,
    UPPER_BOUNDS,
    subschemas,
    types_of,
)
from adx_conformance.contract.source import PROSE, canonical, digest
from adx_conformance.values.errors import CannotRun

# A schema inside another, where `false` allows nothing.
Part = Schema | Literal[False]

# One object, so that it is the same in every pair that it is in. Never changed.
ANYTHING: Schema = {}
ALL_TYPES = frozenset({"array", "boolean", "integer", "null", "number", "object", "string"})
# The names of the fields that an object declares for the other direction only.
HIDDEN = "$hidden"
# Each is a combination of recursive schemas. A contract within the loader's limits has a few thousand.
_MAX_DEFINITIONS = 50_000

# Other spellings of a keyword. The last is only a hint for forms.
_SPELLINGS: list[tuple[Schema, Schema]] = [
    ({"format": "byte"}, {"contentEncoding": "base64"}),
    ({"contentMediaType": "application/octet-stream"}, {"format": "binary"}),
    ({"format": "password"}, {}),
]
_UNEVALUATED = {"unevaluatedProperties": "additionalProperties", "unevaluatedItems": "items"}


def allowed_types(schema: Part) -> frozenset[str]:
    types = frozenset() if schema is False else frozenset(types_of(schema)) or ALL_TYPES
    return types | {"integer"} if "number" in types else types


def union_of(schema: Schema) -> str | None:
    return next((keyword for keyword in ("oneOf", "anyOf") if keyword in schema), None)


@dataclass
class _Merged:
    """One level of a schema. Each schema inside it is a tuple of written schemas, which all apply."""

    keywords: dict[str, Any] = field(default_factory=dict)
    # By keyword, and by keyword and name for the members of `properties` and `required`.
    places: dict[Any, Place] = field(default_factory=dict)
    # What must hold as well, and cannot stand beside the keywords.
    rest: list["_Merged"] = field(default_factory=list)


class Meaning:
    def __init__(
        self,
        schema: Schema,
        hidden: str = "",
        origins: Origins | None = None,
        prose: dict[str, str] | None = None,
        *,
        nullable: bool = False,
        tags: bool = True,
    ) -> None:
        """A field with the flag `hidden` does not travel this way. `nullable` is for OpenAPI 3.0."""
        self._hidden, self._nullable, self._tags = hidden, nullable, tags
        self._origins, self._prose = origins or Origins(), {} if prose is None else prose
        self._written = schema.get("$defs", {})
        # These go by the ids of schemas, and hold on to the schemas so that no other gets the same id.
        self._merged: dict[int, tuple[Part, _Merged]] = {}
        self._results: dict[frozenset[int], Part] = {}
        self._sources: dict[int, tuple[Part, tuple[Part, ...]]] = {}
        self._spread: dict[int, tuple[Schema, list[Part]]] = {}
        # What each of our own references stands for, and the result once it has been asked for.
        self._definitions: dict[str, tuple[Part, ...]] = {}
        self._resolved: dict[str, Part] = {}
        # What proofs and pairing have worked out for a schema, by its id.
        self.texts: dict[Hashable, tuple[Part, str | None]] = {}
        self.facts: dict[int, tuple[Part, frozenset[str]]] = {}
        self.root = self.of(schema)

    def of(self, *parts: Part) -> Part:
        """What all of these schemas allow. If one is recursive, the result is a reference."""
        sources = [source for part in parts for source in self._sources.get(id(part), (part, (part,)))[1]]
        recursive = any(id(part) in self._sources and part and "$ref" in part for part in parts)
        recursive = recursive or any(map(_refers, sources))
        written = {id(part): part for part in map(self._plain, sources) if part not in (ANYTHING, True)}
        if not written or False in written.values():
            return False if written else ANYTHING
        key = frozenset([*written, int(recursive)])
        if key not in self._results:
            sources = list(written.values())
            result = self._results[key] = self._define(*sources) if recursive else self._build(*sources)
            if result:
                self._sources[id(result)] = result, tuple(sources)
        return self._results[key]

    def resolve(self, schema: Part) -> Part:
        if not schema or "$ref" not in schema:
            return schema
        if (name := schema["$ref"]) not in self._resolved:
            self._resolved[name] = self._build(*self._definitions[name])
        return self._resolved[name]

    def spread(self, schema: Schema) -> list[Part]:
        """The branches of a union, each with the constraints that stand beside the union."""
        if id(schema) not in self._spread:
            union = union_of(schema) or ""
            beside = self.without(schema, [union, *filter(is_note, schema)])
            self._spread[id(schema)] = schema, [self.of(branch, beside) for branch in schema[union]]
        return self._spread[id(schema)][1]

    def without(self, schema: Schema, keywords: list[str]) -> Schema:
        rest = {key: value for key, value in schema.items() if key not in keywords}
        self._origins.places(rest).update(self._origins.places(schema))
        return rest

    def standalone(self, schema: Part, limit: int, recursive_limit: int) -> Schema | None:
        """With its definitions, unless that is over its limit. Four constants count as a schema."""
        definitions: dict[str, Part] = {}
        waiting = [schema]
        size = 0
        while size <= (recursive_limit if definitions else limit):
            if not waiting:
                return {"allOf": [schema], "$defs": definitions}
            if part := waiting.pop():
                size += 1 + len(part.get("enum", ())) // 4
                waiting += subschemas(part)
                if "$ref" in part and (name := part["$ref"].rpartition("/")[2]) not in definitions:
                    definitions[name] = self.resolve(part)
                    waiting.append(definitions[name])
        return None

    def _plain(self, schema: Part) -> Part:
        """Past a reference that says nothing else."""
        is_reference = isinstance(schema, dict) and schema.keys() == {"$ref"}
        return self._target(schema) if schema and is_reference else schema

    def _target(self, schema: Schema) -> Part:
        target: Part = self._written[schema["$ref"].rpartition("/")[2]]
        return target

    def _define(self, *parts: Part) -> Schema:
        if len(self._definitions) == _MAX_DEFINITIONS:
            raise CannotRun(f"recursive schemas combine in more than {_MAX_DEFINITIONS:,} ways")
        self._definitions[name := f"#/$defs/part-{len(self._definitions)}"] = parts
        return {"$ref": name}

    def _build(self, *parts: Part) -> Part:
        return self._finish(reduce(_merge, map(self._level, parts)))

    def _level(self, schema: Part) -> _Merged:
        if not isinstance(schema, dict):
            return _Merged({} if schema else {"type": frozenset()})
        if id(schema) in self._sources:
            return reduce(_merge, map(self._level, self._sources[id(schema)][1]))
        if id(schema) not in self._merged:
            # A schema that is defined as itself adds nothing the second time.
            self._merged[id(schema)] = schema, _Merged()
            self._merged[id(schema)] = schema, self._with_parts(schema)
        return self._merged[id(schema)][1]

    def _with_parts(self, schema: Schema) -> _Merged:
        parts = [*schema.get("allOf", ()), *([self._target(schema)] if "$ref" in schema else ())]
        if self._tags and SUBTYPES in schema:
            parts.append({"anyOf": schema[SUBTYPES]})
        # In an order that a change to their constraints leaves alone, since their prose is joined.
        levels = sorted(map(self._level, parts), key=lambda level: level.keywords.get("description", ()))
        merged = reduce(_merge, levels, self._own(schema))
        if self._tags and TAG in schema:
            merged = _merge(merged, self._tag(schema, merged))
        keywords = dict(merged.keywords)
        for keyword, plain in _UNEVALUATED.items():
            if keyword in schema:
                watches_more = merged.rest or not (IN_PLACE - {"not"} | {"contains"}).isdisjoint(keywords)
                keywords.setdefault(keyword if watches_more else plain, (schema[keyword],))
        if self._nullable and schema.get("nullable") is True and "type" in keywords:
            keywords["type"] |= {"null"}
            if "enum" in keywords and parts:
                keywords["enum"] = [*keywords["enum"], None]
        return _Merged(keywords, merged.places, merged.rest)

    def _own(self, schema: Schema) -> _Merged:
        """The keywords that a schema has itself."""
        places = {key: place for key in (None, *schema) if (place := self._origins.find(schema, key))}
        own = _Merged(inside(schema, lambda part: (part,)), dict(places))
        keywords = own.keywords
        for keyword in ("allOf", "$ref", "$defs", "nullable", TAG, SUBTYPES, *_UNEVALUATED):
            keywords.pop(keyword, None)
        for spelling, usual in _SPELLINGS:
            if all(keywords.get(key) == value for key, value in spelling.items()):
                del keywords[next(iter(spelling))]
                keywords |= usual | keywords
        if self._tags:
            keywords.pop("discriminator", None)
        if "type" in keywords:
            keywords["type"] = allowed_types(schema)
        if "const" in keywords:
            keywords["enum"] = [keywords.pop("const")]
        if "pattern" in keywords:
            keywords["pattern"] = ecma.portable(keywords["pattern"])
        keywords |= {key: (keywords[key],) for key in PROSE & keywords.keys()}
        for keyword in ("properties", "required") if places else ():
            for name in schema.get(keyword, ()):
                own.places[keyword, name] = self._origins.find(schema[keyword], name) or places[keyword]
        return own

    def _tag(self, schema: Schema, merged: _Merged) -> _Merged:
        """What a discriminator asks of a value that selects this schema."""
        tag, place = schema[TAG], self._origins.find(schema, TAG)
        name, values = tag["property"], tag.get("mapped")
        declared = merged.keywords.get("properties", {}).get(name, ())
        # Many leave out the mapping where each branch has a constant of its own.
        if "name" in tag and not any("enum" in self._level(part).keywords for part in declared):
            values = [tag["name"]]
        keywords: dict[str, Any] = {"required": [name]}
        if values:
            keywords["properties"] = {name: (allowed := {"enum": values, "type": "string"},)}
            if place:
                self._origins.places(allowed).update({None: place})
        return _Merged(keywords, {("required", name): place} if place else {})

    def _finish(self, merged: _Merged) -> Part:
        keywords = {
            key: value for key, value in merged.keywords.items() if key not in ("readOnly", "writeOnly")
        }
        if keywords.get("type") == frozenset():
            return False
        fields = keywords.get("properties", {})
        if hidden := [name for name, parts in fields.items() if any(map(self._is_hidden, parts))]:
            keywords["properties"] = {name: parts for name, parts in fields.items() if name not in hidden}
            keywords["required"] = [name for name in keywords.get("required", ()) if name not in hidden]
            keywords[HIDDEN] = hidden
        schema = inside(keywords, lambda parts: self.of(*parts))
        if schema.get("additionalProperties") is False and "patternProperties" not in schema:
            fields = schema.get("properties", {})
            schema["properties"] = {name: part for name, part in fields.items() if part is not False}
        if "type" in schema:
            types = sorted(schema["type"] - {"integer"} if "number" in schema["type"] else schema["type"])
            schema["type"] = types if len(types) > 1 else types[0]
        if "required" in schema:
            schema["required"] = sorted(schema["required"])
        schema |= {key: self._joined(schema[key]) for key in PROSE & schema.keys()}
        if merged.rest:
            schema["allOf"] = list(map(self._finish, merged.rest))
        for key, place in merged.places.items():
            if not isinstance(key, tuple):
                self._origins.places(schema)[key] = place
            elif key[0] in schema:
                self._origins.places(schema[key[0]])[key[1]] = place
        return schema

    def _is_hidden(self, schema: Part) -> bool:
        return self._level(schema).keywords.get(self._hidden) is True

    def _joined(self, digests: tuple[str, ...]) -> str:
        """As the loader joins the prose on both sides of a reference."""
        if len(digests) == 1 or not all(each in self._prose for each in digests):
            return "+".join(digests)
        return digest(" ".join(self._prose[each] for each in digests), self._prose)


def is_note(keyword: str) -> bool:
    """Whether it only tells of a value, and judges none."""
    return (
        keyword in PROSE or keyword.startswith("x-") or keyword in ("default", "deprecated", "externalDocs")
    )


def _refers(schema: Part) -> bool:
    return isinstance(schema, dict) and ("$ref" in schema or any(map(_refers, schema.get("allOf", ()))))


def inside(schema: Schema, change: Callable[[Any], Any]) -> Schema:
    """A copy with each schema directly inside it changed."""
    changed = dict(schema)
    for keyword, value in schema.items():
        if keyword in ONE_SCHEMA:
            changed[keyword] = change(value)
        elif keyword in NAMED_SCHEMAS:
            changed[keyword] = {name: change(part) for name, part in value.items()}
        elif keyword in SCHEMA_LISTS:
            changed[keyword] = list(map(change, value))
    return changed


def _merge(first: _Merged, second: _Merged) -> _Merged:
    """What both allow. Where they only describe, the first wins."""
    if not _UNEVALUATED.keys().isdisjoint(second.keywords):
        second = _Merged(rest=[second])
    if not _UNEVALUATED.keys().isdisjoint(first.keywords):
        first = _Merged(rest=[first])
    ours, theirs = first.keywords, dict(second.keywords)
    merged = _Merged(dict(ours), second.places | first.places, [*first.rest, *second.rest])
    for family in _apart(ours, theirs):
        merged.rest.append(_Merged({key: theirs.pop(key) for key in family if key in theirs}, second.places))
    for keyword, value in theirs.items():
        both = _both(keyword, ours[keyword], value) if keyword in ours else value
        if both is _CONFLICT:
            merged.rest.append(_Merged({keyword: value}, second.places))
            continue
        merged.keywords[keyword] = both
        if keyword in second.places and both != ours.get(keyword):
            merged.places[keyword] = second.places[keyword]
    if "properties" in merged.keywords and any("additionalProperties" in side for side in (ours, theirs)):
        merged.keywords["properties"] = {
            name: tuple(
                part
                for side in (ours, theirs)
                for part in side.get("properties", {}).get(name) or side.get("additionalProperties", ())
            )
            for name in merged.keywords["properties"]
        }
    return merged


def _apart(ours: Schema, theirs: Schema) -> Iterator[frozenset[str]]:
    """The families of keywords that would change each other's meaning if they stood together."""
    for family in FAMILIES:
        used = family & (ours.keys() | theirs.keys())
        merges = used == {"items"} or (
            "properties" in family and not used >= {"patternProperties", "additionalProperties"}
        )
        if not (merges or family.isdisjoint(ours) or family.isdisjoint(theirs)):
            yield family


_CONFLICT = object()


def _both(keyword: str, ours: Any, theirs: Any) -> Any:
    if keyword in NAMED_SCHEMAS:
        return {name: ours.get(name, ()) + theirs.get(name, ()) for name in sorted(ours | theirs)}
    if keyword in ("additionalProperties", "items", "propertyNames"):
        return ours + theirs
    if keyword in PROSE:
        return tuple(dict.fromkeys(ours + theirs))
    if keyword in LOWER_BOUNDS | UPPER_BOUNDS:
        return (max if keyword in LOWER_BOUNDS else min)(ours, theirs)
    match keyword:
        case "type":
            return ours & theirs
        case "enum":
            allowed = set(map(canonical, theirs))
            return [value for value in ours if canonical(value) in allowed]
        case "required" | "$hidden":
            return sorted({*ours, *theirs})
        case "default":
            return ours
    return ours if canonical(ours) == canonical(theirs) else _CONFLICT
