"""Drift against an independent judge of meaning: which values a validator accepts."""

import copy
import re

import jsonschema_rs
import msgspec
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from adx_conformance.contract import lock
from adx_conformance.contract.load import read_lock
from adx_conformance.drift.compare import compare
from adx_conformance.values import documents
from small_contract import build

SCALARS = [None, True, False, 0, 1, 2, 3, -1, 1.5, "", "a", "b", "ab", "abc"]
SHALLOW = [*SCALARS, [], {}, [1], ["a"], [1, 1], [1, "a", None], {"a": 1}, {"b": "a"}, {"a": "a", "b": 1}]
VALUES = [*SHALLOW, *([value] for value in SHALLOW), *({key: value} for key in "abc" for value in SHALLOW)]
VALUES += [{"a": first, "b": second} for first in (1, 3, "a", "b", {}) for second in (0, "a", None, {"a": 1})]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
ROOT = "#/components/schemas/Root"

BOUNDS = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength"]
BOUNDS += ["minItems", "maxItems", "minProperties", "maxProperties", "minContains"]
DATA = {
    **{keyword: [0, 1, 2] for keyword in BOUNDS},
    "type": [*TYPES, ["string", "null"], ["integer", "number"], ["object", "array"]],
    "enum": [[1], [True], [1, "a"], [None, "a", "b"], [0, 1.5], [[1], {"a": 1}]],
    "const": [1, True, "a", None],
    "required": [[], ["a"], ["a", "b"]],
    "dependentRequired": [{"a": ["b"]}, {"b": ["c", "a"]}],
    "pattern": ["^a", "b$", "^[ab]+$", "^a?$"],
    "multipleOf": [2, 3],
    "uniqueItems": [True, False],
    "description": ["Some words.", "Other words."],
}
IN_PLACE = ["not", "if", "then", "else"]
PARTS = ["items", "contains", "additionalProperties", "unevaluatedProperties", "unevaluatedItems"]
LISTS = ["allOf", "anyOf", "oneOf", "prefixItems"]
MAPS = ["properties", "patternProperties"]
# The commonest keywords come up most.
NESTING = [*IN_PLACE, *PARTS, *LISTS, *MAPS, "allOf", "anyOf", "oneOf", "properties", "properties"]

randoms = st.randoms(use_true_random=True)
many = settings(max_examples=200, suppress_health_check=list(HealthCheck))


def keyword_of(random, depth):
    if depth <= 0 or random.random() < 0.55:
        keyword = random.choice([*DATA, *["type"] * 8])
        return {keyword: copy.deepcopy(random.choice(DATA[keyword]))}
    keyword = random.choice(NESTING)

    def child():
        # A reference to the root is sound only where it judges a part of the value.
        recurs = keyword in [*PARTS, *MAPS] and random.random() < 0.1
        return {"$ref": ROOT} if recurs else schema_of(random, depth - 1)

    if keyword in LISTS:
        return {keyword: [child() for _ in range(random.randint(1, 3))]}
    return {
        keyword: {name: child() for name in random.sample("ab", random.randint(0, 2))}
        if keyword in MAPS
        else child()
    }


def schema_of(random, depth=3):
    if depth < 3 and random.random() < 0.1:
        return random.random() < 0.5
    return {
        key: value for _ in range(random.randint(1, 3)) for key, value in keyword_of(random, depth).items()
    }


def record_of(random, depth=2):
    """As contracts are mostly written: objects with typed fields, and unions and intersections of them."""
    if depth and random.random() < 0.6:
        branches = [record_of(random, depth - 1) for _ in range(random.randint(2, 3))]
        beside = record_of(random, 0) if random.random() < 0.4 else {}
        return beside | {random.choice(["allOf", "anyOf", "oneOf", "oneOf"]): branches}
    kinds = [{"type": "string"}, {"type": "integer"}, {"const": "a"}, {"const": "b"}, {"$ref": ROOT}, {}]
    names = random.sample("abc", random.randint(0, 3))
    return {
        "type": "object",
        "properties": {name: dict(random.choice(kinds)) for name in names},
        "required": [name for name in names if random.random() < 0.5],
        "additionalProperties": random.choice([True, True, True, False, {"type": "integer"}]),
    }


def parts_of(schema):
    if isinstance(schema, dict):
        yield schema
        for keyword, value in schema.items():
            if keyword in NESTING:
                for child in value if keyword in LISTS else value.values() if keyword in MAPS else [value]:
                    yield from parts_of(child)


def mutated(random, schema):
    schema = copy.deepcopy(schema)
    part = random.choice(list(parts_of(schema)))
    lists = [part[keyword] for keyword in LISTS if keyword in part]
    if lists and random.random() < 0.5:
        lists[0].append(record_of(random, 0))
    elif "properties" in part and random.random() < 0.5:
        part["properties"][random.choice("abc")] = keyword_of(random, 0)
    elif part and random.random() < 0.4:
        del part[random.choice(list(part))]
    else:
        part.update(keyword_of(random, 1))
    return schema


def rewritten(random, schema, components):
    """The same meaning in other words. Parts may move into `components`."""
    if not isinstance(schema, dict):
        return {} if schema is True and random.random() < 0.5 else schema
    result = {}
    for keyword, value in random.sample(list(schema.items()), len(schema)):
        if keyword in LISTS:
            value = [rewritten(random, child, components) for child in value]
        elif keyword in MAPS:
            value = {name: rewritten(random, value[name], components) for name in reversed(value)}
        elif keyword in NESTING:
            value = rewritten(random, value, components)
        elif keyword == "description":
            value = value.replace(" ", "\n  ")
        elif keyword in BOUNDS[:4]:
            value = float(value)
        elif keyword == "type" and isinstance(value, str):
            value = [value]
        elif keyword == "const" and "enum" not in schema:
            keyword, value = "enum", [value]
        if isinstance(value, list) and keyword != "prefixItems":
            value = random.sample(value, len(value))
        result[keyword] = value
    if random.random() < 0.2:
        result = {"minLength": 0, "examples": ["a"]} | result
    if random.random() < 0.1:
        result = {"allOf": [result]}
    if random.random() < 0.3:
        components[name := f"Part{len(components)}"] = result
        return {"$ref": f"#/components/schemas/{name}"}
    return result


def contract_of(schema, components=None, side="request"):
    body = {"content": {"application/json": {"schema": {"$ref": ROOT}}}}
    schemas = (components or {}) | {"Root": schema}
    return build(
        {
            "openapi": "3.1.0",
            "paths": {
                "/": {"put": {"requestBody": body} if side == "request" else {"responses": {"200": body}}}
            },
            "components": {"schemas": schemas},
        }
    )


def validator_of(schema, as_written=True):
    whole = {"$ref": ROOT, "components": {"schemas": {"Root": schema}}} if as_written else schema
    return jsonschema_rs.Draft202012Validator(whole)


def accepted(schema, as_written=True):
    validator = validator_of(schema, as_written)
    return {index for index, value in enumerate(VALUES) if validator.is_valid(value)}


@many
@given(randoms)
def test_the_canonical_schema_accepts_the_same_values_and_survives_the_lock(random):
    schema = schema_of(random)
    contract = contract_of(schema)
    assert accepted(contract.operations["PUT /"].request, as_written=False) == accepted(schema), schema
    locked = read_lock(documents.parse(lock.as_text(contract).encode(), "lock.json"))
    assert msgspec.json.encode(locked.operations) == msgspec.json.encode(contract.operations)


def has_field(value, names):
    inside = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return (isinstance(value, dict) and not names.isdisjoint(value)) or any(
        has_field(each, names) for each in inside
    )


def check_classes(old, new):
    before, after = accepted(old), accepted(new)
    for side, harmed in (("request", before - after), ("response", after - before)):
        changes = compare(contract_of(old, side=side), contract_of(new, side=side))
        impacts = {change.impact for change in changes}
        assert before == after or impacts - {"wording"}, (old, new)
        # Clients send no field that they do not know, and ignore those in an answer.
        added = [change.subject for change in changes if change.rule.endswith("field-added")]
        unknown = set(re.findall(r"/(\w)\b(?!/)", " ".join(added)))
        if side == "response" and any(change.rule == "object-opened" for change in changes):
            unknown = set("abc")
        if "breaking" not in impacts:
            assert all(has_field(VALUES[at], unknown) for at in harmed), (side, old, new)
        for witness in filter(None, (change.witness for change in changes)):
            verdicts = [validator_of(schema).is_valid(witness.value) for schema in (old, new)]
            assert verdicts == [witness.accepted_by == "old", witness.accepted_by == "new"], (old, new)


@many
@given(randoms)
def test_no_value_flips_the_harmful_way_under_a_safe_change_and_every_witness_is_true(random):
    old = random.choice([schema_of, record_of])(random)
    check_classes(old, new := mutated(random, old))
    check_classes(mutated(random, new), old)


@many
@given(randoms)
def test_no_rewrite_that_keeps_the_meaning_is_reported(random):
    old, components = schema_of(random), {}
    new = rewritten(random, old, components)
    assert compare(contract_of(old), contract_of(new, components)) == [], (old, new, components)
