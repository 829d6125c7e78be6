"""Turning a JSON Schema as written into its canonical form, which stands alone."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import jsonschema_rs

from adx_conformance.contract import ecma
from adx_conformance.contract.discriminators import SUBTYPES, TAG, subtypes, tag_of
from adx_conformance.contract.model import Notes, Schema
from adx_conformance.contract.source import PROSE, Members, Node, Source, canonical

RESULT = "x-adx-result-schema"

BRANCHES = ("allOf", "anyOf", "oneOf")
# Keywords that hold one schema, a mapping of them, or plain data.
ONE_SCHEMA = frozenset(
    {"additionalProperties", "contains", "contentSchema", "else", "if", "items", "not", "propertyNames"}
    | {"then", "unevaluatedItems", "unevaluatedProperties"}
)
NAMED_SCHEMAS = frozenset({"properties", "patternProperties", "dependentSchemas"})
SCHEMA_LISTS = frozenset({*BRANCHES, "prefixItems"})
LOWER_BOUNDS = frozenset({"minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties"})
UPPER_BOUNDS = frozenset({"maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties"})
_DATA = (
    LOWER_BOUNDS
    | UPPER_BOUNDS
    | {"const", "contentEncoding", "contentMediaType", "default", "dependentRequired", "enum", "format"}
    | {"maxContains", "minContains", "multipleOf", "pattern", "required", "type", "uniqueItems", RESULT}
)
_IDENTITY = frozenset({"$anchor", "$defs", "$id", "$ref", "$schema", "definitions"})
_KNOWN = ONE_SCHEMA | NAMED_SCHEMAS | _DATA | _IDENTITY | SCHEMA_LISTS

# Keywords that judge the value itself and not a part of it.
IN_PLACE = frozenset({*BRANCHES, "not", "if", "then", "else", "dependentSchemas"})
UNEVALUATED = frozenset({"unevaluatedItems", "unevaluatedProperties"})
# Keywords that read each other, so moving one beside another changes what it means.
FAMILIES = (
    frozenset({"properties", "patternProperties", "additionalProperties"}),
    frozenset({"items", "prefixItems"}),
    frozenset({"if", "then", "else"}),
    frozenset({"contains", "minContains", "maxContains"}),
)
_SAYS_NOTHING: dict[str, Any] = {
    **dict.fromkeys(("minLength", "minItems", "minProperties"), 0),
    **dict.fromkeys(("uniqueItems", "deprecated", "readOnly", "writeOnly", "nullable"), False),
    **{keyword: {} for keyword in (*NAMED_SCHEMAS, "propertyNames")},
    "required": [],
}
_EXCLUSIVE = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}
_TYPES = {type(None): "null", bool: "boolean", int: "integer", float: "number", str: "string", list: "array"}

# Each level costs a few Python frames here and in drift. Upstream's deepest schema has 12.
MAX_DEPTH = 64

# What a reference leads to, by its id, and whether an `unevaluated` keyword watches it there.
_Target = tuple[int, bool]


class Normaliser:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.places = source.origins.places
        # Whether the document being read is OpenAPI 3.0, and with it the files that it refers to.
        self.is_30 = False
        self.checked: set[_Target] = set()
        # Reference targets with no cycle in them, each with how many values it stands for.
        self.inlined: dict[tuple[int, int, bool, bool], tuple[Schema | bool, int]] = {}
        # For the schema in hand: the reference targets being inlined, each with how many parts deep it
        # began; the names of those that turned out to contain themselves; and their definitions.
        self.open: dict[_Target, int] = {}
        self.cycles: dict[_Target, str] = {}
        self.definitions: dict[str, Schema | bool] = {}
        # The finished targets that lead into a cycle. Inlining those again would multiply the cycle.
        self.recursive: dict[_Target, Schema | bool] = {}
        self.references = 0

    def schema(self, node: Node) -> Schema:
        if node.value is None:
            return {}
        self.cycles, self.definitions, self.recursive = {}, {}, {}
        schema = self._target(node, 0, 0, False)
        if schema is False:
            return {"not": {}}
        assert isinstance(schema, dict)
        return self.joined(schema, {"$defs": self.definitions}) if self.definitions else schema

    def joined(self, first: Schema, second: Schema) -> Schema:
        """The keywords of both, with their places. The second wins."""
        schema = dict(sorted((first | second).items()))
        places = self.places(schema)
        if second:
            places |= self.places(second)
        places |= {
            key: place for key, place in self.places(first).items() if key not in second or key not in places
        }
        return schema

    def _inline(self, node: Node, depth: int, parts: int, watched: bool) -> Schema | bool:
        key, before = (id(node.value), depth, watched, self.is_30), self.source.inlined
        if key in self.inlined:
            schema, count = self.inlined[key]
            self.source.spend(node, count)
            return schema
        references = self.references
        schema = self._target(node, depth, parts, watched)
        if self.references == references:
            self.inlined[key] = schema, self.source.inlined - before
        return schema

    def _target(self, node: Node, depth: int, parts: int, watched: bool) -> Schema | bool:
        key = id(node.value), watched
        if self.open.get(key) == parts:
            raise node.error("this schema is defined as itself")
        if key in self.open or key in self.cycles or key in self.recursive:
            self.references += 1
            name = self.cycles.setdefault(key, f"cycle{len(self.cycles) + 1}")
            if key in self.recursive:
                self.definitions[name] = self.recursive[key]
            return {"$ref": f"#/$defs/{name}"}
        if key not in self.checked:
            self.checked.add(key)
            _check(node, self.is_30)
        self.open[key], before = parts, self.references
        schema = self._normalise(node, depth, parts, watched)
        del self.open[key]
        if self.references > before:
            self.recursive[key] = schema
        if key in self.cycles:
            self.definitions[self.cycles[key]] = schema
        return schema

    def _normalise(
        self, node: Node, depth: int, parts: int, watched: bool, extended: bool = False
    ) -> Schema | bool:
        """`watched` says that an `unevaluated` keyword looks at which parts this schema mentions.

        `extended` says that it is in an `allOf`, where a parent stands for itself and not for its subtypes.
        """
        self.source.spend(node)
        if isinstance(node.value, bool):
            return {} if node.value else False
        if depth > MAX_DEPTH:
            raise node.error(f"schemas nest more than {MAX_DEPTH} deep, with references inlined")
        members = Members(node, node.members())
        if "$dynamicRef" in members:
            raise members["$dynamicRef"].error("$dynamicRef is not supported; use $ref")
        watched = watched or not UNEVALUATED.isdisjoint(members)
        schema = self.source.notes(members, _KNOWN)
        for keyword, member in members.items():
            within = (depth + 1, parts, watched) if keyword in IN_PLACE else (depth + 1, parts + 1, False)
            if keyword in ONE_SCHEMA:
                schema[keyword] = self._normalise(member, *within)
            elif keyword in NAMED_SCHEMAS:
                children = member.members()
                schema[keyword] = {name: self._normalise(child, *within) for name, child in children.items()}
                self.places(schema[keyword]).update({name: child.place for name, child in children.items()})
            elif keyword in SCHEMA_LISTS:
                schema[keyword] = [self._normalise(child, *within, keyword == "allOf") for child in member]
            elif keyword in _DATA:
                schema[keyword] = self._data(member)
        if RESULT in members:
            # The reader of actions follows it, and takes it out.
            self.source.follow(members[RESULT])
        if "$ref" in members:
            target = self.source.follow(members["$ref"])
            schema["allOf"] = [*schema.get("allOf", ()), self._inline(target, depth + 1, parts, watched)]
            for child, tag in () if extended else subtypes(self.source, target):
                subtype = self._inline(child, depth + 1, parts + 1, False)
                schema.setdefault(SUBTYPES, []).append(self._tagged(subtype, tag, target["discriminator"]))
        if isinstance((discriminator := members["discriminator"]).value, dict):
            # This tells it from a discriminator in an older lock, whose schemas have no tags.
            schema["discriminator"][TAG] = True
            for keyword in {"oneOf", "anyOf"} & members.keys():
                references = [isinstance(each, dict) and each.get("$ref") for each in members[keyword].value]
                schema[keyword] = [
                    self._tagged(branch, tag_of(discriminator, reference or None), discriminator)
                    for branch, reference in zip(schema[keyword], references, strict=True)
                ]
        if self.is_30:
            _upgrade(schema)
        _tidy(schema, watched)
        if "required" in schema:
            self.places(schema["required"]).update({item.value: item.place for item in members["required"]})
        return self._flattened(schema)

    def _tagged(self, schema: Schema | bool, tag: Notes, discriminator: Node) -> Schema | bool:
        if not isinstance(schema, dict):
            return schema
        # A branch that is a union may have become one of its own branches, and so have a tag already.
        tagged = self.joined({"allOf": [schema]} if TAG in schema else schema, {TAG: tag})
        written = discriminator["mapping"][tag["mapped"][0]] if "mapped" in tag else discriminator
        self.places(tagged)[TAG] = written.place
        return tagged

    def _data(self, node: Node) -> Any:
        self.source.spend(node)
        if isinstance(node.value, dict):
            return {key: self._data(member) for key, member in node.members().items()}
        if isinstance(node.value, list):
            return [self._data(item) for item in node]
        whole = isinstance(node.value, float) and node.value.is_integer() and abs(node.value) < 2**63
        return int(node.value) if whole else node.value

    def _flattened(self, schema: Schema) -> Schema | bool:
        """Fold in each list of branches that one schema can stand for."""
        for keyword in BRANCHES:
            inner = self._as_one(keyword, schema[keyword]) if keyword in schema else None
            if inner is None:
                continue
            outer = self.joined(schema, {})
            del outer[keyword]
            if inner is False:
                return False
            assert isinstance(inner, dict)
            if _can_join(inner, outer):
                for key in PROSE & inner.keys() & outer.keys():
                    if inner[key] != outer[key]:
                        prose = self.source.origins.prose
                        outer[key] = self.source.prose(f"{prose[outer[key]]} {prose[inner[key]]}")
                schema = self.joined(inner, outer)
        for keyword in sorted(schema):
            schema[keyword] = schema.pop(keyword)
        return False if schema == {"not": {}} else schema

    def _as_one(self, keyword: str, branches: list[Any]) -> Schema | bool | None:
        if len(branches) == 1:
            return branches[0]  # type: ignore[no-any-return]
        # A choice between types, of which at most one says more, is a list of types.
        if keyword == "allOf" or not all(branch and "type" in branch for branch in branches):
            return None
        *bare, main = sorted(branches, key=len)
        types = [name for branch in branches for name in types_of(branch)]
        if len({name.replace("integer", "number") for name in types}) < len(types):
            return None
        if any(len(branch) > 1 for branch in bare) or not IN_PLACE.isdisjoint(main) or "$ref" in main:
            return None
        if len(main) > 1 and bare != [{"type": "null"}]:
            return None
        schema = self.joined(main, {"type": sorted(types)})
        if "enum" in schema:
            schema["enum"] = _distinct([*schema["enum"], None])
        return schema


def types_of(schema: Schema) -> list[str]:
    types = schema.get("type", [])
    return [types] if isinstance(types, str) else list(types)


def subschemas(schema: Schema) -> Iterator[Any]:
    """The schemas directly inside one."""
    for keyword, value in schema.items():
        if keyword in ONE_SCHEMA:
            yield value
        elif keyword in NAMED_SCHEMAS or keyword == "$defs":
            yield from value.values()
        elif keyword in SCHEMA_LISTS or keyword == SUBTYPES:
            yield from value


def _upgrade(schema: Schema) -> None:
    """Say in JSON Schema what OpenAPI 3.0 says in words of its own."""
    if schema.get("nullable") is True and "type" in schema:
        schema["type"] = [*types_of(schema), "null"]
        del schema["nullable"]
    for flag, bound in _EXCLUSIVE.items():
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)


def _tidy(schema: Schema, watched: bool) -> None:
    """Choose one spelling wherever JSON Schema has several."""
    if "pattern" in schema:
        schema["pattern"] = ecma.portable(schema["pattern"])
    if not all(map(ecma.compiles, patterns := schema.get("patternProperties", {}))):
        schema["patternProperties"] = {ecma.portable(pattern): part for pattern, part in patterns.items()}
    if "const" in schema:
        value = schema.pop("const")
        schema["enum"] = [each for each in schema.get("enum", [value]) if canonical(each) == canonical(value)]
    if schema.get("enum") and "type" not in schema:
        schema["type"] = [_TYPES.get(type(value), "object") for value in schema["enum"]]
    if "type" in schema:
        types = set(types_of(schema))
        first, *rest = sorted(types - {"integer"} if "number" in types else types)
        schema["type"] = [first, *rest] if rest else first
    for keyword in ("enum", "required", "allOf", "anyOf"):
        if keyword in schema:
            schema[keyword] = _distinct(schema[keyword])
    if "oneOf" in schema:
        schema["oneOf"].sort(key=canonical)
    for names in schema.get("dependentRequired", {}).values():
        names.sort()
    for keyword, value in list(schema.items()):
        opens = keyword in ("additionalProperties", "items") and value == {} and not watched
        if opens or (keyword in _SAYS_NOTHING and value == _SAYS_NOTHING[keyword]):
            del schema[keyword]


def _distinct(values: list[Any]) -> list[Any]:
    return [value for _, value in sorted({canonical(value): value for value in values}.items())]


def _can_join(inner: Schema, outer: Schema) -> bool:
    if not UNEVALUATED.isdisjoint(inner) and not _KNOWN.isdisjoint(outer.keys() - _DATA):
        return False
    if any(not family.isdisjoint(inner) and not family.isdisjoint(outer) for family in FAMILIES):
        return False
    shared = (inner.keys() & outer.keys()) - PROSE - {"default"}
    return all(canonical(inner[key]) == canonical(outer[key]) for key in shared)


@cache
def _metaschema() -> jsonschema_rs.Validator:
    # Only `regex` is asserted among formats: real references hold braces, which no URI may.
    lenient = dict.fromkeys(("uri", "uri-reference"), lambda _: True) | {"regex": ecma.is_pattern}
    reference = {"$ref": "https://json-schema.org/draft/2020-12/schema"}
    return jsonschema_rs.Draft202012Validator(reference, validate_formats=True, formats=lenient)


def fault_in(schema: Schema) -> str | None:
    """What is wrong with a schema that claims to be canonical, if anything."""
    try:
        _metaschema().validate(schema)
    except ValueError as error:
        return f"{error!s:.200}".partition("\n")[0]
    targets = {None, *(f"#/$defs/{name}" for name in schema.get("$defs", ()))}
    waiting: list[tuple[Any, int]] = [(schema, 0)]
    while waiting:
        part, depth = waiting.pop()
        if part is False:
            continue
        if part is True or depth > MAX_DEPTH or "$dynamicRef" in part or part.get("$ref") not in targets:
            return "a schema is not as `lock` writes it"
        waiting += [(each, depth + 1) for each in subschemas(part)]
    return None


def _check(node: Node, is_30: bool) -> None:
    for error in _metaschema().iter_errors(node.value):
        path = error.instance_path
        keyword = path[-1] if path else node.key
        is_blank = keyword in PROSE and error.instance is None and "properties" not in path[-2:-1]
        if (
            is_blank
            or keyword == "examples"
            or (is_30 and keyword in _EXCLUSIVE and isinstance(error.instance, bool))
        ):
            continue
        line = node.document.line_under(node.value, path) if path else node.line
        raise node.document.error(line, f"not a valid schema at {keyword!r}: {error.message:.200}")
