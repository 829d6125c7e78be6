"""Finding a small value that one version accepts and the other refuses.

The search tries the edges of the schemas that an edit is between, and puts each inside the smallest whole
value. It only guesses: a value counts when the validator has judged it against both whole schemas.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from adx_conformance.contract.model import Schema
from adx_conformance.contract.source import canonical
from adx_conformance.drift import proofs, strings
from adx_conformance.drift.edits import Edit
from adx_conformance.drift.fields import schema_of
from adx_conformance.drift.meaning import ANYTHING, Meaning, Part, allowed_types, union_of
from adx_conformance.drift.proofs import Values
from adx_conformance.drift.rules import Effect
from adx_reports.change import Witness

# In characters of JSON. A longer one shows a reader nothing.
_LONGEST = 1_200
# The schemas that one search may look into, which ends it on recursive ones too.
_VISITS = 400
_DEPTH = 12
_TRIES = 60
_TYPES = ("string", "integer", "number", "boolean", "object", "array", "null")
_FORMATS = {
    "date": "2000-01-01",
    "date-time": "2000-01-01T00:00:00Z",
    "time": "00:00:00Z",
    "duration": "P1D",
    "email": "a@example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uri": "https://example.com",
    "iri": "https://example.com",
    "uuid": "00000000-0000-4000-8000-000000000000",
}


def witness_of(edit: Edit, operation: str) -> Witness | None:
    """A breaking edit gets a witness of its harm, or none."""
    if (scene := edit.scene) is None or edit.rule == "field-added":
        return None
    effect = edit.effect & edit.spot.harm if edit.impact == "breaking" else edit.effect
    for way in effect:
        accepting, refusing = (scene.old, scene.new) if way == Effect.NARROWS else (scene.new, scene.old)
        refusing_part = _refusing_part(edit, refusing)
        whole, other = (side.like(side.meaning.root) for side in (accepting, refusing))
        for inner in islice(_differing(accepting, refusing_part), 8):
            for value in islice(
                _Examples(accepting.meaning, accepting.schema).around(whole.written, scene.pointer, inner), 8
            ):
                same_text = _same_text(value) if scene.as_text else [value]
                if (
                    len(canonical(value)) <= _LONGEST
                    and whole.accepts(value)
                    and all(other.accepts(each, formats=False) is False for each in same_text)
                    and not (scene.as_text and value in (None, "", [], {}))
                ):
                    where = f"{edit.spot.side} {edit.spot.label or 'body'}"
                    return Witness(
                        operation=operation,
                        where=where,
                        value=value,
                        accepted_by="old" if accepting is scene.old else "new",
                    )
    return None


def _refusing_part(edit: Edit, refusing: Values) -> Values:
    """Only the keyword that changed, so that the witness shows this edit and not one beside it."""
    schema, name = refusing.schema or {}, edit.spot.pointer[-1:]
    if "required" in edit.rule or "optional" in edit.rule:
        return refusing.like({"required": name}) if set(name) & set(schema.get("required", ())) else refusing
    is_own = any(holder is schema for holder in edit.holders) and edit.key in schema
    if is_own and edit.rule.startswith(("bound-", "enum-", "pattern-", "type-", "null-")):
        return refusing.like({key: value for key, value in schema.items() if key == edit.key})
    return refusing


def _same_text(value: Any) -> list[Any]:
    """A lone value in a query is also a list of one."""
    if isinstance(value, dict):
        return [value, {name: proofs.spellings(each)[-1] for name, each in value.items()}]
    if not isinstance(value, list):
        return [each for spelling in proofs.spellings(value) for each in (spelling, [spelling])]
    return [value, [proofs.spellings(each)[-1] for each in value], *(value if len(value) == 1 else ())]


def _differing(accepting: Values, refusing: Values) -> Iterator[Any]:
    def guesses() -> Iterator[Any]:
        if "string" in allowed_types(accepting.schema) and refusing.strings() != strings.Strings():
            yield from _strings(accepting.strings(), refusing.strings())
        listed = [(side.schema or {}).get("enum") for side in (accepting, refusing)]
        if listed[0] and listed[1]:
            kept = set(map(canonical, listed[1]))
            yield from islice((value for value in listed[0] if canonical(value) not in kept), _TRIES)
        if rest := proofs.difference(accepting, refusing):
            meaning = Meaning(rest)
            yield from islice(_Examples(meaning).guesses(meaning.root), _TRIES)
        yield from islice(_Examples(accepting.meaning).guesses(accepting.written), _TRIES)

    return (
        value
        for value in guesses()
        if accepting.may_accept(value) and not refusing.accepts(value, quick=True)
    )


class _Examples:
    def __init__(self, meaning: Meaning, goal: Part = False) -> None:
        """`goal` is the schema of the value that `around` is given."""
        self._meaning, self._goal = meaning, goal
        self._leads: dict[tuple[int, int], bool] = {}
        self._visits = 0

    def guesses(self, written: Part, depth: int = 0) -> Iterator[Any]:
        """Values that a schema is likely to accept, the smallest first."""
        for schema in self._choices(written, depth):
            if "enum" in schema:
                yield from schema["enum"]
                continue
            for name in filter(allowed_types(schema).__contains__, _TYPES):
                yield from self._of_type(schema, name, depth + 1)

    def around(self, written: Part, pointer: Sequence[str], inner: Any, depth: int = 0) -> Iterator[Any]:
        """Values that have `inner` at the pointer, and as little else as a schema needs."""
        if not pointer:
            yield inner
            if isinstance(inner, dict):
                # The edit may be in a branch, which needs what stands beside it.
                yield from (
                    least | inner for least in self._valid(written, 3, depth) if isinstance(least, dict)
                )
            return
        step, types = pointer[0], allowed_types(self._meaning.resolve(written))
        for schema in self._choices(written, depth, pointer):
            least = self._least(schema, depth) if "object" in types & allowed_types(schema) else None
            if least is not None:
                for name in _other_names(schema) if step == "*" else [step]:
                    beside = (
                        self._least(schema, depth, schema.get("dependentRequired", {}).get(name, ())) or least
                    )
                    values = self.around(_field(schema, name), pointer[1:], inner, depth)
                    yield from (beside | {name: each} for each in values)
                if tuple(pointer) == ("*",) and isinstance(inner, str) and "propertyNames" in schema:
                    yield from (
                        least | {inner: each} for each in self._valid(_field(schema, inner), 1, depth)
                    )
            if "array" in allowed_types(schema) and (step == "*" or step.isdecimal()):
                at = len(schema.get("prefixItems", ())) if step == "*" else int(step)
                items = self._items(schema, max(at + 1, schema.get("minItems", 0)), depth) or [None] * (
                    at + 1
                )
                for each in self.around(_item(schema, at), pointer[1:], inner, depth):
                    yield [*items[:at], each, *items[at + 1 :]]

    def _choices(self, written: Part, depth: int, pointer: Sequence[str] = ()) -> Iterator[Schema]:
        """The branches of a schema, down to those that are no union, and first those with the goal."""
        self._visits += 1
        schema = self._meaning.resolve(written)
        if schema is False or depth > _DEPTH or self._visits > _VISITS:
            return
        if not (union := union_of(schema)):
            yield schema
            return
        branches = zip(schema[union], self._meaning.spread(schema), strict=True)
        for _, branch in sorted(branches, key=lambda pair: not self._leads_to_goal(pair[0], pointer)):
            yield from self._choices(branch, depth + 1, pointer)

    def _leads_to_goal(self, written: Part, pointer: Sequence[str]) -> bool:
        if not (schema := self._meaning.resolve(written)) or (schema is self._goal and not pointer):
            return bool(schema)
        if (key := (id(schema), len(pointer))) not in self._leads:
            self._leads[key] = False
            ways = [(branch, pointer) for branch in schema.get(union_of(schema) or "", ())]
            if pointer:
                inner = schema.get("items") or schema_of(schema, pointer[0])
                ways.append((inner, pointer[1:]))
            self._leads[key] = any(self._leads_to_goal(*way) for way in ways)
        return self._leads[key]

    def _valid(self, schema: Part, count: int, depth: int) -> list[Any]:
        guesses = islice(self.guesses(schema, depth), _TRIES)
        small = (guess for guess in guesses if len(canonical(guess)) <= _LONGEST)
        return list(islice(filter(Values(self._meaning, schema).may_accept, small), count))

    def _of_type(self, schema: Schema, name: str, depth: int) -> Iterable[Any]:
        match name:
            case "string":
                allowed = Values(self._meaning, schema).strings()
                known = [_FORMATS[schema["format"]]] if schema.get("format") in _FORMATS else []
                return chain(known, _strings(allowed, strings.NO_STRINGS), ("b", "aa", "0", "A", ""))
            case "integer" | "number":
                return _numbers(schema, 1 if name == "integer" else 0.5)
            case "boolean":
                return True, False
            case "object":
                return self._objects(schema, depth)
            case "array":
                return self._arrays(schema, depth)
        return [None]

    def _least(self, schema: Schema, depth: int, more: Iterable[str] = ()) -> dict[str, Any] | None:
        fields, least = schema.get("properties", {}), {}
        names = list(dict.fromkeys([*schema.get("required", ()), *more]))
        missing = min(schema.get("minProperties", 0), _LONGEST) - len(names)
        names += [name for name in (*fields, *_fresh(fields, missing)) if name not in names][
            : max(missing, 0)
        ]
        if len(canonical(names)) > _LONGEST:
            return None
        for name in names:
            part = _field(schema, name)
            if not (values := self._valid(part, 1, depth + 1)):
                return None
            least[name] = values[0]
        return least

    def _objects(self, schema: Schema, depth: int) -> Iterator[dict[str, Any]]:
        fields = list(schema.get("properties", ()))
        for more in ([], *([name] for name in (*fields, *_other_names(schema))), fields):
            if (found := self._least(schema, depth, more)) is not None:
                yield found
            elif not more:
                return

    def _items(self, schema: Schema, count: int, depth: int) -> list[Any] | None:
        items: list[Any] = []
        for at in range(min(count, _LONGEST)):
            if at <= len(schema.get("prefixItems", ())):
                values = self._valid(_item(schema, at), count if schema.get("uniqueItems") else 1, depth + 1)
            if not values:
                return None
            items.append(values[at % len(values)])
        return items

    def _arrays(self, schema: Schema, depth: int) -> Iterator[list[Any]]:
        least = schema.get("minItems", 0)
        for count in (least, least + 1, least + 2):
            if (items := self._items(schema, count, depth)) is None:
                return
            yield items
            if "contains" in schema:
                wanted = self._meaning.of(schema["contains"], schema.get("items", ANYTHING))
                yield from ([*items[1:], each] for each in self._valid(wanted, 1, depth + 1))


def _field(schema: Schema, name: str) -> Part:
    patterns: dict[str, Part] = schema.get("patternProperties", {})
    matching = (part for pattern, part in patterns.items() if proofs.matches(pattern, name))
    return schema_of(schema, name) or next(matching, schema_of(schema, name))


def _other_names(schema: Schema) -> list[str]:
    """A name that is not among the properties, and one for each pattern."""
    patterns = (strings.Strings((pattern,)) for pattern in schema.get("patternProperties", ()))
    matching = [name for each in patterns for name in islice(_strings(each, strings.NO_STRINGS), 1)]
    return [*_fresh(schema.get("properties", ()), 1), *matching]


def _item(schema: Schema, at: int) -> Part:
    first: list[Part] = schema.get("prefixItems", [])
    return first[at] if at < len(first) else schema.get("items", ANYTHING)


def _fresh(taken: Iterable[str], count: int) -> list[str]:
    names = ("other" + str(number or "") for number in range(_LONGEST))
    return list(islice((name for name in names if name not in taken), max(count, 0)))


def _strings(inside: strings.Strings, outside: strings.Strings) -> Iterator[str]:
    """One that can be seen, before the empty one."""
    for shortest in dict.fromkeys((max(inside.shortest, 1), inside.shortest)):
        with suppress(strings.Undecided):
            bounded = strings.Strings(inside.patterns, shortest, min(inside.longest, _LONGEST))
            if (found := strings.find(bounded, outside)) is not None:
                yield found


def _numbers(schema: Schema, step: float) -> Iterator[float]:
    """The bounds, and what lies next to them."""
    bounds = [
        schema[key] for key in ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum") if key in schema
    ]
    step = schema.get("multipleOf", step)
    for bound in bounds or [step]:
        with suppress(OverflowError):
            near = bound if isinstance(bound, int) and step == 1 else math.ceil(bound / step) * step
            for number in (bound, near, near + step, near - step, near + 2 * step, near - 2 * step):
                yield int(number) if number == int(number) and abs(number) < 2**53 else number
    if len(bounds) > 1:
        with suppress(OverflowError):
            yield (bounds[0] + bounds[-1]) / 2
