"""What differs between two canonical schemas, or between two sets of notes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Literal

from adx_conformance.contract.model import Notes, Schema
from adx_conformance.contract.schemas import LOWER_BOUNDS, UPPER_BOUNDS, types_of
from adx_conformance.contract.source import PROSE, canonical
from adx_conformance.drift.rules import RULES
from adx_conformance.values import pointers
from adx_reports.change import Impact

# Stands for a side that has nothing, as None is a value that a default may have.
NOTHING: Any = object()

# One object, so that a cycle compared with it is seen to repeat.
_ANYTHING: Schema = {}
_ALL_TYPES = frozenset({"array", "boolean", "integer", "null", "number", "object", "string"})
# Keywords whose schema, when left out, allows everything; with the step that each adds to a pointer.
_OPEN_BY_DEFAULT = {
    **dict.fromkeys(("additionalProperties", "unevaluatedProperties", "items", "unevaluatedItems"), ("*",)),
    "propertyNames": ("*",),
    "then": (),
    "else": (),
}
_CONSTRAINTS = frozenset(
    {"contains", "contentEncoding", "contentMediaType", "dependentRequired", "dependentSchemas", "if"}
    | {"multipleOf", "not", "patternProperties", "prefixItems", "uniqueItems"}
)
_NOTE_RULES = {
    **dict.fromkeys(("externalDocs", "info", "openapi", "tags"), "label-changed"),
    **dict.fromkeys(("unlisted", "unpaired"), "result-union-changed"),
    "deprecated": "deprecation-changed",
    "operationId": "operation-renamed",
}
# Finding the most alike pair is quadratic. Beyond this many pairs, branches are paired in order.
_MAX_PAIRS = 2_500


@dataclass(frozen=True, slots=True)
class Spot:
    """A place in an operation, such as `/args/depth` in the request."""

    side: Literal["request", "response", "operation"]
    label: str = ""
    pointer: tuple[str, ...] = ()
    # Under `not`, narrowing a schema widens the whole. Under `if`, it could do either.
    sense: Literal[1, -1, 0] = 1

    def under(self, *steps: str) -> "Spot":
        return replace(self, pointer=(*self.pointer, *steps))

    def about(self, words: str) -> "Spot":
        return replace(self, label=f"{self.label} {words}".strip())

    def __str__(self) -> str:
        words = ("" if self.side == "operation" else self.side, self.label, pointers.join(self.pointer))
        return " ".join(filter(None, words)) or self.side


@dataclass(frozen=True, slots=True)
class Edit:
    rule: str
    spot: Spot
    # The old and the new object that hold the change, and its key in them: these give the file and line.
    holders: tuple[Any, Any]
    key: str | None
    old: Any = NOTHING
    new: Any = NOTHING

    @property
    def subject(self) -> str:
        return f"{self.spot} ({self.key})" if self.rule == "prose-changed" else str(self.spot)

    @property
    def impact(self) -> Impact:
        request, response = RULES[self.rule]
        if self.spot.sense == 1 or request == "wording":
            return response if self.spot.side == "response" else request
        if self.spot.sense == 0 or request == response:
            return "breaking"
        return request if self.spot.side == "response" else response


def note_edits(old: Notes, new: Notes, spot: Spot, rule: str = "unknown-change") -> Iterator[Edit]:
    for key in sorted(old.keys() | new.keys()):
        yield from _note_edits(old, new, key, spot, rule)


def _note_edits(old: Notes, new: Notes, key: str, spot: Spot, rule: str) -> Iterator[Edit]:
    before, after = old.get(key, NOTHING), new.get(key, NOTHING)
    if same(before, after):
        return
    if key in PROSE and not isinstance(before, dict) and not isinstance(after, dict):
        rule = "prose-changed"
    elif rule == "unknown-change":
        rule = "extension-changed" if key.startswith("x-") else _NOTE_RULES.get(key, rule)
    sides: list[Any] = [{} if side is NOTHING else side for side in (before, after)]
    if all(isinstance(side, dict) for side in sides) and any(sides):
        yield from note_edits(sides[0], sides[1], spot.about(key), rule)
    elif rule == "prose-changed":
        yield Edit(rule, spot, (old, new), key, before, after)
    else:
        yield Edit(rule, spot, (old, new), key, _named(key, before), _named(key, after))


def same(old: Any, new: Any) -> bool:
    """Equal as JSON, where true is not 1."""
    return bool(old == new) and (old is new or canonical(old) == canonical(new))


def _named(key: str, value: Any) -> Any:
    return value if value is NOTHING else f"{key}: {canonical(value)}"


def _suffix(old: Any, new: Any) -> str:
    return "added" if old is NOTHING else "removed" if new is NOTHING else "changed"


def schema_edits(old: Schema, new: Schema, spot: Spot) -> Iterator[Edit]:
    if not same(old, new):
        yield from _Walk(old.get("$defs", {}), new.get("$defs", {})).schemas(old, new, spot, (old, new), None)


class _Walk:
    def __init__(self, old_definitions: dict[str, Schema], new_definitions: dict[str, Schema]) -> None:
        self.definitions = old_definitions, new_definitions
        # Pairs already compared through a cycle. Following both sides makes the names in `$defs` irrelevant.
        self.followed: dict[tuple[int, int, int], tuple[Any, Any]] = {}

    def is_new_pair(self, old: Any, new: Any, spot: Spot) -> bool:
        pair = old, new
        return self.followed.setdefault((id(old), id(new), spot.sense), pair) is pair

    def schemas(
        self, old: Any, new: Any, spot: Spot, holders: tuple[Any, Any], key: str | None
    ) -> Iterator[Edit]:
        if old is False or new is False:
            if old is not new:
                closes = key in ("additionalProperties", "unevaluatedProperties")
                rules = ("object-closed", "object-opened") if closes else ("type-narrowed", "type-widened")
                where = replace(spot, pointer=spot.pointer[:-1]) if closes else spot
                yield Edit(rules[old is False], where, holders, key, _brief(old), _brief(new))
            return
        if "$ref" in old or "$ref" in new:
            if self.is_new_pair(old, new, spot):
                yield from self.cycle(old, new, spot)
            return
        yield from self.keywords(old, new, spot)

    def cycle(self, old: Schema, new: Schema, spot: Spot) -> Iterator[Edit]:
        """Compare what the references lead to, and then what stands beside them."""
        sides = old, new
        targets = [
            definitions[side["$ref"].rpartition("/")[2]] if "$ref" in side else side
            for side, definitions in zip(sides, self.definitions, strict=True)
        ]
        if "$ref" in old and "$ref" in new:
            if self.is_new_pair(targets[0], targets[1], spot):
                yield from self.schemas(targets[0], targets[1], spot, sides, "$ref")
            yield from self.keywords(old, new, spot)
            return
        merged = []
        for side, target in zip(sides, targets, strict=True):
            beside = {} if side is target else {key: side[key] for key in side.keys() - {"$ref", "$defs"}}
            joins = isinstance(target, dict) and (beside.keys() & target.keys()) <= PROSE
            merged.append(target if not beside else target | beside if joins else {"allOf": [target, beside]})
        yield from self.schemas(merged[0], merged[1], spot, sides, "$ref")

    def keywords(self, old: Schema, new: Schema, spot: Spot) -> Iterator[Edit]:
        if _is_only_a_union(old) != _is_only_a_union(new):
            union, plain = (old, new) if _is_only_a_union(old) else (new, old)
            if "anyOf" not in plain and "oneOf" not in plain:
                yield from self.into_union(old, new, union, plain, spot)
                return
        yield from self.fields(old, new, spot)
        done = {"properties", "required", "$ref", "$defs"}
        if {len({"anyOf", "oneOf"} & side.keys()) for side in (old, new)} == {1}:
            before, after = ("anyOf" if "anyOf" in side else "oneOf" for side in (old, new))
            if before != after:
                rule = "constraint-added" if after == "oneOf" else "constraint-removed"
                yield Edit(rule, spot, (old, new), after, before, after)
                yield from self.branches(old[before], new[after], after, spot, (old, new))
                done |= {before, after}
        for keyword in sorted((old.keys() | new.keys()) - done):
            yield from self.keyword(old, new, keyword, spot)

    def into_union(
        self, old: Schema, new: Schema, union: Schema, plain: Schema, spot: Spot
    ) -> Iterator[Edit]:
        """One side is a choice, and the other is at best one of its variants."""
        keyword = "anyOf" if "anyOf" in union else "oneOf"
        sides = [union[keyword] if side is union else [plain] for side in (old, new)]
        yield from self.branches(sides[0], sides[1], keyword, spot, (old, new))
        for key in sorted(union.keys() - {keyword, "$defs"}):
            yield from self.keyword(old, new, key, spot)

    def keyword(self, old: Schema, new: Schema, keyword: str, spot: Spot) -> Iterator[Edit]:
        before, after = old.get(keyword, NOTHING), new.get(keyword, NOTHING)
        holders, suffix = (old, new), _suffix(before, after)

        def edit(rule: str) -> Edit:
            return Edit(rule, spot, holders, keyword, _named(keyword, before), _named(keyword, after))

        if keyword in _OPEN_BY_DEFAULT:
            inside = spot.under(*_OPEN_BY_DEFAULT[keyword])
            old_part, new_part = old.get(keyword, _ANYTHING), new.get(keyword, _ANYTHING)
            yield from self.schemas(old_part, new_part, inside, holders, keyword)
            if suffix != "changed" and {} in (before, after):
                yield edit("constraint-changed")
        elif keyword == "allOf" or (keyword in ("anyOf", "oneOf") and suffix == "changed"):
            yield from self.branches(old.get(keyword, []), new.get(keyword, []), keyword, spot, holders)
        elif suffix == "changed" and (nested := _nested(keyword, before, after, spot)):
            for old_part, new_part, inside in nested:
                yield from self.schemas(old_part, new_part, inside, holders, keyword)
        elif same(before, after):
            return
        elif keyword == "type":
            yield from map(edit, _type_rules(old, new))
        elif keyword == "enum":
            yield from map(edit, _enum_rules(before, after))
        elif keyword in LOWER_BOUNDS | UPPER_BOUNDS:
            raised = suffix == "changed" and after > before
            tighter = suffix == "added" or (suffix == "changed" and raised == (keyword in LOWER_BOUNDS))
            yield edit("bound-tightened" if tighter else "bound-loosened")
        elif keyword in ("pattern", "format", "default"):
            yield edit(f"{keyword}-{suffix}")
        elif keyword == "contentSchema":
            yield edit(f"content-schema-{suffix}")
        elif keyword in ("if", "patternProperties", "prefixItems"):
            # These also decide which values their neighbours judge.
            yield edit("constraint-changed")
        elif keyword in _CONSTRAINTS or keyword in ("anyOf", "oneOf"):
            yield edit(f"constraint-{suffix}")
        else:
            yield from _note_edits(old, new, keyword, spot, "unknown-change")

    def fields(self, old: Schema, new: Schema, spot: Spot) -> Iterator[Edit]:
        holders = before, after = old.get("properties", {}), new.get("properties", {})
        was_required, is_required = set(old.get("required", ())), set(new.get("required", ()))
        for name in sorted(before.keys() | after.keys() | was_required | is_required):
            inside = spot.under(name)
            if name in after and name not in before:
                rule = "required-field-added" if name in is_required - was_required else "field-added"
                yield Edit(rule, inside, holders, name, new=_brief(after[name]))
                if name in is_required:
                    continue
            elif name in before and name not in after:
                yield Edit("field-removed", inside, (before, after or new), name, old=_brief(before[name]))
                continue
            elif name in before:
                yield from self.schemas(before[name], after[name], inside, holders, name)
            yield from requirement_edits(name in was_required, name in is_required, inside, (old, new))

    def branches(
        self, old: list[Any], new: list[Any], keyword: str, spot: Spot, holders: tuple[Any, Any]
    ) -> Iterator[Edit]:
        noun = "constraint" if keyword == "allOf" else "variant"
        for before, after in _paired(old, new):
            if before is NOTHING or after is NOTHING:
                rule = f"{noun}-{_suffix(before, after)}"
                yield Edit(rule, spot, holders, keyword, _brief(before), _brief(after))
            else:
                yield from self.schemas(before, after, spot, holders, keyword)


def requirement_edits(old: bool, new: bool, spot: Spot, holders: tuple[Any, Any]) -> Iterator[Edit]:
    if old != new:
        before, after = ("required" if side else "optional" for side in (old, new))
        yield Edit(f"now-{after}", spot, holders, "required", before, after)


def _nested(keyword: str, old: Any, new: Any, spot: Spot) -> list[tuple[Any, Any, Spot]]:
    """The pairs of schemas inside a keyword that both sides have in the same shape."""
    if keyword == "contentSchema":
        return [(old, new, spot)]
    if keyword == "not":
        return [(old, new, replace(spot, sense=-spot.sense))]
    if keyword in ("if", "contains"):
        return [(old, new, replace(spot, sense=0))]
    if keyword == "prefixItems" and len(old) == len(new):
        return [(old[index], new[index], spot.under(str(index))) for index in range(len(old))]
    if keyword in ("patternProperties", "dependentSchemas") and old.keys() == new.keys():
        inside = spot.under("*") if keyword == "patternProperties" else spot
        return [(old[key], new[key], inside) for key in old]
    return []


def _is_only_a_union(schema: Schema) -> bool:
    return schema.keys() - PROSE - {"default", "$defs"} in ({"anyOf"}, {"oneOf"})


def _allowed_types(schema: Any) -> frozenset[str]:
    types = frozenset(types_of(schema) or _ALL_TYPES) if schema is not False else frozenset()
    return types | {"integer"} if "number" in types else types


def _type_rules(old: Schema, new: Schema) -> Iterator[str]:
    before, after = _allowed_types(old), _allowed_types(new)
    if "type" in old and "type" in new:
        if ("null" in before) != ("null" in after):
            yield "null-allowed" if "null" in after else "null-forbidden"
        before, after = before - {"null"}, after - {"null"}
    if before != after:
        yield "type-widened" if before < after else "type-narrowed" if after < before else "type-changed"


def _enum_rules(old: Any, new: Any) -> Iterator[str]:
    if old is NOTHING or new is NOTHING:
        yield "enum-narrowed" if old is NOTHING else "enum-widened"
        return
    before, after = set(map(canonical, old)), set(map(canonical, new))
    if before - after:
        yield "enum-narrowed"
    if after - before:
        yield "enum-widened"


def _paired(old: list[Any], new: list[Any]) -> Iterator[tuple[Any, Any]]:
    """Pair equal branches, then the most alike. A branch that has no partner is paired with NOTHING."""
    unmatched: dict[str, list[Any]] = {}
    for branch in new:
        unmatched.setdefault(canonical(branch), []).append(branch)
    left = {}
    for index, branch in enumerate(old):
        if twins := unmatched.get(canonical(branch)):
            yield branch, twins.pop()
        else:
            left[index] = branch
    right = dict(enumerate(branch for twins in unmatched.values() for branch in twins))
    if len(left) * len(right) > _MAX_PAIRS:
        candidates = list(zip(left, right, strict=False))
    else:
        facts = {id(branch): set(_facts(branch)) for branch in (*left.values(), *right.values())}

        def distance(pair: tuple[int, int]) -> float:
            first, second = facts[id(left[pair[0]])], facts[id(right[pair[1]])]
            return len(first ^ second) / (len(first | second) or 1)

        candidates = sorted(product(left, right), key=distance)
    for first, second in candidates:
        if first in left and second in right and _allowed_types(left[first]) & _allowed_types(right[second]):
            yield left.pop(first), right.pop(second)
    yield from ((branch, NOTHING) for branch in left.values())
    yield from ((NOTHING, branch) for branch in right.values())


def _facts(value: Any, path: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _facts(member, f"{path}/{key}")
    elif isinstance(value, list):
        for item in value:
            yield from _facts(item, path)
    else:
        yield f"{path}={value}"


def _brief(schema: Any) -> Any:
    """A schema in one line, with names only for its fields."""
    if schema is NOTHING or schema is False:
        return "nothing allowed" if schema is False else schema
    shown = {key: value for key, value in schema.items() if key not in PROSE and key != "$defs"}
    if "properties" in shown:
        shown["properties"] = list(shown["properties"])
    return canonical(shown) if shown else "anything allowed"
