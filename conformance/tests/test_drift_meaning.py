"""Pairs of contracts that differ in words, with what the difference means.

`same` has no change at all, `compatible` has some and none that breaks, and `breaking` has one that does.
"""

# ruff: noqa: E501 (a pair of schemas reads best on one line)

import json

import jsonschema_rs
import pytest
import yaml
from click.testing import CliRunner

from adx_conformance.cli.drift import drift
from adx_conformance.contract import lock
from adx_conformance.contract.load import read_lock
from adx_conformance.drift.compare import compare
from adx_conformance.values import documents
from small_contract import build

S, C, B = "same", "compatible", "breaking"
COMPONENTS = """
Cat: {type: object, required: [kind], properties: {kind: {type: string}, lives: {type: integer}}}
Dog: {type: object, required: [kind], properties: {kind: {type: string}, barks: {type: boolean}}}
Hound: {type: object, required: [kind], properties: {kind: {type: string}, barks: {type: boolean}}}
Run: {type: object, required: [kind], properties: {kind: {const: run}}}
Copy: {type: object, required: [kind], properties: {kind: {const: copy}}}
Id: {type: string, readOnly: true}
Tree: {type: object, properties: {size: {type: integer}, parts: {type: array, items: $Tree}}}
Bush: {allOf: [{properties: {size: {type: integer}}}, {type: object, properties: {parts: {type: array, items: $Bush}}}]}
Twig: {type: object, properties: {size: {type: integer, maximum: 9}, parts: {type: array, items: $Twig}}}
"""


def parsed(text):
    """Flow YAML, in which `$Name` refers to a component."""
    for name in ("Cat", "Dog", "Hound", "Run", "Copy", "Id", "Tree", "Bush", "Twig", "Pet"):
        text = text.replace(f"${name}", f'{{$ref: "#/components/schemas/{name}"}}')
    return documents.parse(text.encode(), "case").value


def contract(operation, path="/jobs", components="{}", **top):
    schemas = parsed(COMPONENTS) | parsed(components)
    document = {"openapi": "3.1.0", "paths": {path: {"post": operation}}, "components": {"schemas": schemas}}
    document["components"]["securitySchemes"] = top.pop("schemes", {})
    return build(document | top)


def carrying(schema, side="request", **options):
    body = {"content": {"application/json": {"schema": parsed(schema)}}}
    return contract({"requestBody": body} if side == "request" else {"responses": {"200": body}}, **options)


def verdict(old, new):
    changes = compare(old, new)
    locked = read_lock(documents.parse(lock.as_text(old).encode(), "lock.json"))
    assert sorted(change.id for change in compare(locked, new)) == sorted(change.id for change in changes)
    impacts = {change.impact for change in changes}
    return B if "breaking" in impacts else C if impacts else S


def pairs(table):
    """Each line is `OLD => NEW`."""
    return [tuple(map(str.strip, line.split(" => "))) for line in table.strip().splitlines()]


SAME = r"""
{type: integer, maximum: 9} => {type: integer, exclusiveMaximum: 10}
{type: integer, minimum: 0.5} => {type: integer, minimum: 1}
{type: integer, minimum: 1, maximum: 3} => {enum: [1, 2, 3]}
{type: integer} => {type: number, multipleOf: 1}
{type: integer} => {type: integer, minLength: 3}
{type: number, minimum: 5} => {type: number, minimum: 5, exclusiveMinimum: 1}
{type: boolean} => {enum: [true, false]}
{enum: [a, b]} => {enum: [a, b], maxLength: 5, pattern: '^[a-z]$'}
{enum: [a, b]} => {oneOf: [{const: a}, {const: b}]}
{enum: [a, b]} => {type: string, pattern: '^(a|b)$'}
{type: integer, format: int32, maximum: 2147483647} => {type: integer, format: int32}
{type: string} => {type: string, pattern: '.*'}
{type: string} => {type: string, pattern: '^[\s\S]*$'}
{type: string} => {type: string, format: password}
{type: string, format: byte} => {type: string, contentEncoding: base64}
{type: string, pattern: '^[0-9]+$'} => {type: string, pattern: '^\d\d*$'}
{type: string, pattern: '^[\w-.]+$'} => {type: string, pattern: '^[A-Za-z0-9_.-]+$'}
{type: string, pattern: '^[a-z]{1,8}$'} => {type: string, pattern: '^[a-z]+$', maxLength: 8}
{type: string, pattern: '^a+$'} => {type: string, pattern: '^a+$', minLength: 1}
{properties: {a: {pattern: '^[0-9]+$'}}} => {properties: {a: {pattern: '^\d+$'}}}
{type: [string, integer]} => {anyOf: [{type: integer}, {type: string}]}
{type: [string, integer], minimum: 1, minLength: 1} => {oneOf: [{type: integer, minimum: 1}, {type: string, minLength: 1}]}
{oneOf: [$Run, $Copy]} => {anyOf: [$Copy, $Run]}
{oneOf: [$Run, $Copy, {type: string}]} => {oneOf: [{oneOf: [$Copy, $Run]}, {type: string}]}
{anyOf: [{type: string}]} => {anyOf: [{type: string}, {const: a}]}
{type: integer, minimum: 1, maximum: 9} => {allOf: [{type: number, minimum: 1}, {type: integer, minimum: 0, maximum: 9}]}
{allOf: [{pattern: a}, {pattern: b}]} => {pattern: b, allOf: [{pattern: a}]}
{allOf: [$Cat, {required: [lives]}]} => {allOf: [$Cat], required: [lives]}
{allOf: [{allOf: [$Cat, $Dog]}, $Run]} => {allOf: [$Run, $Dog, $Cat]}
{properties: {a: {properties: {b: {}, c: {}}}}} => {allOf: [{properties: {a: {properties: {b: {}}}}}, {properties: {a: {properties: {c: {}}}}}]}
{properties: {a: {}, b: {}}, additionalProperties: false} => {allOf: [{properties: {a: {}}}, {properties: {b: {}}}], unevaluatedProperties: false}
{description: Words here, required: [a, b]} => {description: Words here, allOf: [{required: [a]}, {required: [b]}]}
{properties: {id: {type: string}}, oneOf: [$Run, $Copy]} => {oneOf: [{allOf: [$Run, {properties: {id: {type: string}}}]}, {allOf: [$Copy, {properties: {id: {type: string}}}]}]}
{dependentRequired: {a: [b]}} => {if: {required: [a]}, then: {required: [b]}}
{required: [a]} => {required: [a], minProperties: 1}
{not: {not: {type: string}}} => {type: string}
{additionalProperties: {type: string}} => {additionalProperties: {type: string}, properties: {a: {type: string}}}
{type: array, maxItems: 1} => {type: array, maxItems: 1, uniqueItems: true}
{type: string} => {type: string, nullable: true}
$Tree => $Bush
{oneOf: [$Run, $Copy]} => {oneOf: [$Run, $Copy], discriminator: {propertyName: kind}}
{oneOf: [$Run, $Copy]} => {oneOf: [$Run, $Copy], discriminator: {propertyName: kind, mapping: {run: Run, copy: Copy}}}
{oneOf: [$Cat, $Dog], discriminator: {propertyName: kind}} => {oneOf: [$Cat, $Dog], discriminator: {propertyName: kind, mapping: {Cat: "#/components/schemas/Cat"}}}
{oneOf: [$Cat, $Dog], discriminator: {propertyName: kind, mapping: {dog: Dog}}} => {oneOf: [$Cat, $Hound], discriminator: {propertyName: kind, mapping: {dog: Hound}}}
"""

# The second accepts all that the first does, and more.
WIDER = r"""
{type: number, exclusiveMinimum: 0} => {type: number, minimum: 0}
{type: integer, exclusiveMaximum: 9} => {type: integer, maximum: 9}
{type: integer, minimum: 1} => {type: number, exclusiveMinimum: 0}
{type: integer, multipleOf: 4} => {type: integer, multipleOf: 2}
{enum: [1, 2]} => {type: integer, minimum: 1, maximum: 5}
{enum: [a, b]} => {type: string, pattern: '^[a-z]+$', maxLength: 3}
{enum: [a, b]} => {oneOf: [{const: a}, {const: b}, {const: c}]}
{type: string, pattern: '^[a-z]+$'} => {type: string, pattern: '^[a-z0-9]+$'}
{type: string, pattern: '^[a-z]{3}$'} => {type: string, minLength: 2}
{type: string, pattern: '^.*$'} => {type: string}
{type: string, pattern: '^v\d+$', maxLength: 100000} => {type: string, pattern: '^v?\d+(\.\d+)*$'}
{type: string, maxLength: 255} => {type: string, maxLength: 256}
{type: array, items: {type: string}, uniqueItems: true} => {type: array, items: {type: string}}
{type: array, items: {type: integer}, minItems: 2} => {type: array, items: {type: integer}, minItems: 1}
{type: array, prefixItems: [{type: string}, {type: integer}]} => {type: array, prefixItems: [{type: string}]}
{type: array, contains: {const: 1}} => {type: array, contains: {type: integer}}
{patternProperties: {'^x-': {type: integer}}} => {patternProperties: {'^x-': {type: number}}}
{type: object, propertyNames: {maxLength: 2}} => {type: object, propertyNames: {maxLength: 3}}
{additionalProperties: {type: string}} => {additionalProperties: {type: string}, properties: {a: {type: [string, integer]}}}
{required: [a], properties: {a: {type: string}}} => {required: [a]}
{required: [$ref], properties: {$ref: {}}} => {properties: {$ref: {}}}
{type: object, dependentRequired: {a: [b, c]}} => {type: object, dependentRequired: {a: [b]}}
{not: {enum: [a, b]}} => {not: {enum: [a]}}
{if: {required: [a]}, then: {required: [b]}} => {if: {required: [a, c]}, then: {required: [b]}}
{type: object, oneOf: [{required: [a]}, {required: [b]}]} => {type: object, anyOf: [{required: [a]}, {required: [b]}]}
{type: object, required: [a], properties: {a: {}, b: {}}} => {type: object, properties: {a: {}, b: {}}, anyOf: [{required: [a]}, {required: [b]}]}
{oneOf: [{type: number}, {type: integer}]} => {type: number}
{oneOf: [{type: integer, maximum: 5}, {type: integer, minimum: 5}]} => {oneOf: [{type: integer, maximum: 4}, {type: integer, minimum: 5}]}
{type: string, pattern: ^a} => {oneOf: [{type: string, pattern: ^a}, {type: string, pattern: ^b}]}
$Run => {oneOf: [$Run, $Copy]}
$Tree => {oneOf: [$Tree, {type: string}]}
$Twig => $Bush
{allOf: [$Cat, {required: [lives]}]} => $Cat
{allOf: [$Cat, {properties: {lives: {maximum: 9}}}]} => {allOf: [$Cat, {properties: {lives: {minLength: 9}}}]}
{oneOf: [$Cat], discriminator: {propertyName: kind}} => {oneOf: [$Cat, $Dog], discriminator: {propertyName: kind}}
{oneOf: [$Cat, $Dog], discriminator: {propertyName: kind, mapping: {a: Cat}}} => {oneOf: [$Cat, $Dog], discriminator: {propertyName: kind, mapping: {a: Cat, b: Cat}}}
"""

# Each accepts something that the other refuses.
SHIFTED = r"""
{type: string, pattern: '^[a-z]+$'} => {type: string, pattern: '^[b-z0]+$'}
{type: integer, multipleOf: 2} => {type: integer, multipleOf: 3}
{oneOf: [{type: integer, maximum: 5}, {type: string}]} => {oneOf: [{type: integer, maximum: 5}, {type: string}, {type: integer, minimum: 5}]}
{oneOf: [{type: string, pattern: ^a}, {type: string, pattern: ^b}]} => {oneOf: [{type: string, pattern: '^[abc]'}, {type: string, pattern: ^b}]}
{oneOf: [$Tree, {type: string}]} => {oneOf: [$Tree, {type: string}, {type: object, required: [size]}]}
{oneOf: [$Cat, $Dog], discriminator: {propertyName: kind}} => {oneOf: [$Cat, $Hound], discriminator: {propertyName: kind}}
{oneOf: [$Cat, $Dog], discriminator: {propertyName: kind}} => {oneOf: [$Cat, $Dog], discriminator: {propertyName: sort}}
{oneOf: [$Cat, $Dog], discriminator: {propertyName: kind, mapping: {a: Cat, b: Dog}}} => {oneOf: [$Cat, $Dog], discriminator: {propertyName: kind, mapping: {b: Cat, a: Dog}}}
"""


def verdicts(old, new, **options):
    """In a request and in a response, then both for the way back."""
    return [
        verdict(carrying(first, side, **options), carrying(second, side, **options))
        for first, second in ((old, new), (new, old))
        for side in ("request", "response")
    ]


def witnesses(old, new, side="request"):
    changes = compare(carrying(old, side), carrying(new, side))
    return [change.witness for change in changes if change.witness and change.impact == "breaking"]


@pytest.mark.parametrize(("old", "new"), pairs(SAME))
def test_the_same_values_are_no_drift(old, new):
    assert verdicts(old, new) == [S] * 4


@pytest.mark.parametrize(("old", "new"), pairs(WIDER))
def test_more_values_break_responses_and_fewer_break_requests(old, new):
    assert verdicts(old, new) == [C, B, B, C]
    assert {witness.accepted_by for witness in witnesses(new, old)} == {"old"}
    assert {witness.accepted_by for witness in witnesses(old, new, "response")} == {"new"}


@pytest.mark.parametrize(("old", "new"), pairs(SHIFTED))
def test_other_values_break_both(old, new):
    assert verdicts(old, new) == [B] * 4


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("{type: integer, format: int32}", "{type: integer, format: int64}", [C, B, B, C]),
        ("{type: number, format: float}", "{type: number, format: double}", [C, B, B, C]),
        ("{type: string, format: date}", "{type: string, format: date-time}", [B] * 4),
        ("{type: string, pattern: '^(?!a)'}", "{type: string, pattern: '^(?!b)'}", [B] * 4),
        ("$Cat", "{allOf: [$Cat, {properties: {age: {type: integer}}}]}", [C, C, B, B]),
        (
            "{oneOf: [$Cat, $Dog]}",
            "{oneOf: [{allOf: [$Cat, {properties: {age: {type: integer}}}]}, $Dog]}",
            [C, C, B, B],
        ),
        (
            "{properties: {a: {}, b: {}}, additionalProperties: false}",
            "{allOf: [{properties: {a: {}}, additionalProperties: false}, {properties: {b: {}}}]}",
            [B, B, C, C],
        ),
        ("{properties: {a: {}}}", "{required: [id], properties: {a: {}, id: $Id}}", [S, C, S, B]),
        ("{properties: {id: $Id}}", "{allOf: [{required: [id]}, {properties: {id: $Id}}]}", [S, C, S, B]),
        ("{properties: {id: $Id}}", "{properties: {id: {type: string}}}", [C, S, B, S]),
        ("{properties: {id: $Id}}", "{properties: {id: {type: integer, readOnly: true}}}", [S, B, S, B]),
        (
            "{required: [id], properties: {id: $Id}}",
            "{required: [id], properties: {id: {type: string}}}",
            [B, S, B, S],
        ),
        ("{properties: {a: {}}}", "{properties: {a: {writeOnly: true}}}", [S, B, S, C]),
        ("{type: object}", "{type: object, required: [a], properties: {a: {writeOnly: true}}}", [B, S, B, S]),
    ],
)
def test_formats_fields_and_their_directions(old, new, expected):
    assert verdicts(old, new) == expected


@pytest.mark.parametrize(
    ("old", "new"),
    pairs("""
{type: string, nullable: true} => {type: [string, "null"]}
{nullable: true, allOf: [$Cat]} => {anyOf: [$Cat, {type: "null"}]}
{type: number, maximum: 1, exclusiveMaximum: true} => {type: number, exclusiveMaximum: 1}
{type: number, minimum: 1, exclusiveMinimum: false} => {type: number, minimum: 1}
{type: integer, minimum: 0, exclusiveMinimum: true} => {type: integer, minimum: 1}
{type: string, format: binary} => {type: string, contentMediaType: application/octet-stream}
"""),
)
def test_a_move_from_3_0_to_3_1_changes_only_the_label(old, new):
    for side in ("request", "response"):
        changes = compare(carrying(old, side, openapi="3.0.3"), carrying(new, side))
        assert [change.rule for change in changes] == ["label-changed"]


def test_nullable_left_in_a_3_1_file_no_longer_allows_null():
    schema = "{type: string, nullable: true}"
    assert verdict(carrying(schema, openapi="3.0.3"), carrying(schema)) == B


def test_a_kind_used_by_itself_does_not_feel_its_parents_mapping():
    def cat(mapping):
        pet = f"Pet: {{discriminator: {{propertyName: kind, mapping: {mapping}}}}}"
        return carrying("{allOf: [$Pet, $Cat]}", components=pet)

    assert verdict(cat("{cat: Cat}"), cat("{cat: Cat, dog: Dog}")) == S


def test_a_parent_with_a_discriminator_stands_for_its_subtypes():
    def pets(mapping, lives=9):
        return carrying(
            "$Pet",
            components=f"""
            Pet: {{required: [kind], properties: {{kind: {{}}}}, discriminator: {{propertyName: kind, mapping: {mapping}}}}}
            Cat: {{allOf: [$Pet, {{properties: {{lives: {{maximum: {lives}}}, friend: $Pet}}}}]}}
            """,
        )

    assert verdict(pets("{}"), pets("{Cat: Cat}")) == S
    assert verdict(pets("{cat: Cat}"), pets("{cat: Cat, dog: Dog}")) == C
    assert verdict(pets("{cat: Cat}"), pets("{kitten: Cat}")) == B
    assert verdict(pets("{}"), pets("{}", lives=7)) == B


def parameter(text):
    return contract({"parameters": [{"name": "a", "in": "query"} | each for each in parsed(f"[{text}]")]})


LIST, OBJECT = "schema: {type: array, items: {type: string}}", "schema: {type: object, properties: {b: {}}}"


@pytest.mark.parametrize(
    ("old", "new", "forward", "back"),
    [
        ("{schema: {type: string}}", "{schema: {type: string}, explode: false}", S, S),
        ("{schema: {type: string}}", "{schema: {type: string}, style: pipeDelimited}", S, S),
        (f"{{{LIST}}}", f"{{{LIST}, explode: false}}", B, B),
        (f"{{{LIST}}}", f"{{{LIST}, style: spaceDelimited, explode: true}}", S, S),
        (f"{{{LIST}, explode: false}}", f"{{{LIST}, style: pipeDelimited}}", B, B),
        (f"{{{LIST}, in: header}}", f"{{{LIST}, in: header, explode: true}}", S, S),
        (f"{{{OBJECT}, in: header}}", f"{{{OBJECT}, in: header, explode: true}}", B, B),
        (f"{{{OBJECT}}}", f"{{{OBJECT}, style: deepObject, explode: true}}", B, B),
        (f"{{{OBJECT}}}", f"{{content: {{application/json: {{{OBJECT}}}}}}}", B, B),
        (f"{{{OBJECT}}}", "{name: b, schema: {}}", S, S),
        ("{schema: {type: string}}", f"{{{LIST}}}", C, B),
        ("{schema: {type: string}}", f"{{{LIST}, explode: false}}", C, B),
        ("{schema: {type: string}, in: header}", f"{{{LIST}, in: header}}", C, B),
        ("{schema: {type: string, default: x}}", "{schema: {type: array, default: [x]}}", C, B),
        ("{schema: {type: string}}", "{schema: {type: array, items: {type: integer}}}", B, B),
        ("{schema: {type: string}}", "{schema: {type: array, minItems: 2}}", B, B),
        ("{schema: {type: integer}}", f"{{{LIST}}}", C, B),
        ("{schema: {type: [integer, string]}}", f"{{{LIST}}}", C, B),
        ("{schema: {type: integer, format: int32, minimum: 1}}", "{schema: {type: string}}", C, B),
        ("{schema: {type: boolean}}", "{schema: {enum: ['true', 'false', auto]}}", C, B),
        ("{schema: {enum: [1, 2]}}", "{schema: {enum: ['1', '2']}}", S, S),
        ("{schema: {type: integer}}", "{schema: {type: string, maxLength: 2}}", B, B),
        ("{schema: {}}", "{schema: {}, allowEmptyValue: true}", C, B),
        ("{schema: {}}", "{schema: {}, allowReserved: true}", C, B),
        ("{schema: {}}", "{schema: {}, in: header}", B, B),
    ],
)
def test_a_parameter_is_judged_as_it_travels(old, new, forward, back):
    assert [verdict(parameter(old), parameter(new)), verdict(parameter(new), parameter(old))] == [
        forward,
        back,
    ]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("application/json", 'Application/JSON; Charset="UTF-8"', [S] * 4),
        ("application/json; a=1; b=2", "application/json;b=2;a=1", [S] * 4),
        ("application/json", "application/*", [C, B, B, C]),
        ("text/plain; version=1", "text/plain", [C, B, B, C]),
        ("text/plain; version=1", "text/plain; version=2", [B] * 4),
        ("text/plain; charset=utf-8", "text/plain; charset=iso-8859-1", [B] * 4),
        ("application/json", "application/problem+json", [B] * 4),
    ],
)
def test_media_types(old, new, expected):
    def with_type(name, side, maximum=9):
        body = {"content": {name: {"schema": {"maximum": maximum}}}}
        return contract({"requestBody": body} if side == "request" else {"responses": {"200": body}})

    ways = [(*pair, side) for pair in ((old, new), (new, old)) for side in ("request", "response")]
    assert [
        verdict(with_type(first, side), with_type(second, side)) for first, second, side in ways
    ] == expected
    assert verdict(with_type(old, "request"), with_type(new, "request", 8)) == B


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({"2XX": "string"}, {"200": "string"}, C),
        ({"200": "string"}, {"2XX": "string"}, B),
        ({"4XX": "string"}, {"4XX": "string", "404": "string"}, C),
        ({"4XX": "string"}, {"4XX": "string", "404": "object"}, B),
        ({"404": "string"}, {"default": "object"}, B),
    ],
)
def test_a_status_is_held_to_the_range_that_covered_it(old, new, expected):
    def answering(types):
        content = {status: {"application/json": {"schema": {"type": name}}} for status, name in types.items()}
        return contract({"responses": {status: {"content": each} for status, each in content.items()}})

    assert verdict(answering(old), answering(new)) == expected


SCHEMES = """
key: {type: apiKey, in: header, name: X-Key, description: Ask us.}
basic: {type: http, scheme: basic}
auth: {type: oauth2, flows: {password: {tokenUrl: /token, scopes: {read: Read things, write: Write things}}}}
"""


def secured(security, schemes=SCHEMES):
    return contract({}, security=parsed(security), schemes=parsed(schemes))


@pytest.mark.parametrize(
    ("old", "new", "forward", "back"),
    [
        ("[{key: []}]", "[]", C, B),
        ("[{}]", "[]", S, S),
        ("[{key: []}]", "[{key: []}, {}]", C, B),
        ("[{key: []}]", "[{key: []}, {basic: []}]", C, B),
        ("[{key: [], basic: []}]", "[{key: []}]", C, B),
        ("[{key: []}]", "[{key: []}, {key: [], basic: []}]", S, S),
        ("[{auth: [read, write]}]", "[{auth: [write]}]", C, B),
        ("[{auth: [read]}]", "[{auth: [write]}]", B, B),
        ("[{key: []}]", "[{basic: []}]", B, B),
    ],
)
def test_security_breaks_when_a_client_is_no_longer_let_in(old, new, forward, back):
    assert [verdict(secured(old), secured(new)), verdict(secured(new), secured(old))] == [forward, back]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("X-Key", "x-key", S),
        ("X-Key", "X-Token", B),
        ("Ask us", "Ask them", C),
        ("/token", "/other", B),
        ("Read things", "Read all", C),
        ("read: Read", "admin: Rule, read: Read", C),
        ("flows: {", "flows: {implicit: {authorizationUrl: /login, scopes: {}}, ", C),
        ("password:", "clientCredentials:", B),
        ("basic: {", "other: {type: openIdConnect, openIdConnectUrl: /a}\nbasic: {", S),
    ],
)
def test_security_schemes(old, new, expected):
    ways = "[{key: []}, {auth: [read]}]"
    assert verdict(secured(ways), secured(ways, SCHEMES.replace(old, new))) == expected


def test_two_oauth_schemes_are_told_apart():
    both = SCHEMES + "other: {type: oauth2, flows: {password: {tokenUrl: /other, scopes: {}}}}"
    old = secured("[{auth: []}]", both)
    assert verdict(secured("[{auth: []}]"), old) == S
    assert verdict(old, secured("[{other: []}]", both)) == B
    assert verdict(old, secured("[{auth: []}]", both.replace("/token", "/moved"))) == B
    assert verdict(old, secured("[{auth: []}, {other: []}]", both)) == C


REGIONS = "{url: 'https://{r}.example', variables: {r: {default: eu, enum: [eu, us]}}}"


@pytest.mark.parametrize(
    ("old", "new", "forward", "back"),
    [
        ("{url: 'https://a.example'}", "{url: 'https://A.example:443/'}", S, S),
        ("{url: /v1}", "{url: /v1}, {url: /v2}", C, B),
        ("{url: /v1}", "{url: /v2}", B, B),
        ("", "{url: /v1}", C, B),
        ("{url: /v1}", "{url: /v1, description: The first}", C, C),
        (REGIONS, REGIONS.replace("{r", "{region"), S, S),
        (REGIONS, REGIONS.replace("us]", "us, ap]"), C, B),
        (REGIONS, REGIONS.replace("default: eu", "default: us"), C, C),
        (REGIONS, REGIONS.replace(", enum: [eu, us]", ""), C, B),
        ("{url: 'https://eu.example'}", REGIONS, C, B),
    ],
)
def test_servers_break_when_an_address_is_gone(old, new, forward, back):
    before, after = (contract({}, servers=parsed(f"[{side}]")) for side in (old, new))
    assert [verdict(before, after), verdict(after, before)] == [forward, back]


def test_it_is_the_whole_address_that_counts():
    old = contract({}, servers=[{"url": "https://a.example/v1"}])
    assert verdict(old, contract({}, "/v1/jobs", servers=[{"url": "https://a.example"}])) == S
    assert verdict(old, contract({"servers": [{"url": "https://a.example/v1"}]})) == S
    assert (
        verdict(old, contract({"servers": [{"url": "/v2"}]}, servers=[{"url": "https://a.example/v1"}])) == B
    )


def test_a_new_webhook_breaks_nobody():
    old, new = contract({}), contract({}, webhooks={"done": {"post": {"responses": {"200": {}}}}})
    assert [verdict(old, new), verdict(new, old)] == [C, B]


def test_unevaluated_properties_see_an_open_object_through_a_cycle():
    def tree(beside):
        child = f'{{$ref: "#/components/schemas/Tree", {beside}}}'
        return carrying(
            "$Tree", components=f"Tree: {{additionalProperties: true, properties: {{a: {child}}}}}"
        )

    request = tree("unevaluatedProperties: false").operations["POST /jobs"].request
    assert jsonschema_rs.is_valid(request, {"a": {"b": 1}})
    assert verdict(tree(""), tree("unevaluatedProperties: false")) == S


def test_a_witness_is_found_in_the_last_of_many_kinds():
    kinds = ", ".join(
        f"{{type: object, required: [kind], properties: {{kind: {{const: k{n}}}, size: {{maximum: {n}}}}}}}"
        for n in range(40)
    )
    old = f"{{type: array, items: {{oneOf: [{kinds}]}}}}"
    [witness] = witnesses(old, old.replace("maximum: 39", "maximum: 38"))
    assert witness.value == [{"kind": "k39", "size": 39}]


def test_each_change_has_a_small_witness_of_its_own():
    schema = """{type: object, required: [id, jobs], properties: {id: {type: string, pattern: '^j-\\d{3}$'},
        note: {type: string}, jobs: {type: array, items: {type: object, properties: {cpus: {type: integer, maximum: 64}}}}}}"""
    new = schema.replace("64", "32").replace("note: {", "note: {maxLength: 3, ")
    assert sorted(json.dumps(witness.value) for witness in witnesses(schema, new)) == [
        '{"id": "j-000", "jobs": [], "note": "aaaa"}',
        '{"id": "j-000", "jobs": [{"cpus": 33}]}',
    ]


@pytest.mark.parametrize(
    "reference",
    [
        "$Cat",
        "{oneOf: [$Cat, {type: 'null'}]}",
        "{allOf: [$Cat, {required: [size]}]}",
        "{anyOf: [$Cat, $Dog, $Run]}",
    ],
)
def test_three_schemas_that_contain_each_other_give_one_change(reference):
    def knot(maximum):
        names = ["Cat", "Dog", "Run"]
        links = ", ".join(
            f"{name}{n}: {reference.replace('$Cat', '$' + name)}" for name in names for n in range(6)
        )
        sizes = {name: f"size: {{maximum: {maximum if name == 'Run' else 9}}}" for name in names}
        components = "\n".join(
            f"{name}: {{type: object, properties: {{{sizes[name]}, {links}}}}}" for name in names
        )
        return carrying("$Cat", components=components)

    assert verdict(knot(5), knot(5)) == S
    assert verdict(knot(5), knot(6)) == C
    assert [change.rule for change in compare(knot(5), knot(4))] == ["bound-tightened"]


def test_every_pair_from_public_reports_gets_its_verdict(shared, tmp_path):
    cases = yaml.safe_load((shared / "inputs/drift.yaml").read_text())
    wrong = []
    for number, case in enumerate(cases):
        for side in ("old", "new"):
            for name, content in case[side].items():
                (file := tmp_path / f"{number}/{side}/{name}").parent.mkdir(parents=True, exist_ok=True)
                file.write_text(yaml.safe_dump(content))
        options = [] if case["expect"] == S else ["--fail-on", "breaking"]
        arguments = [f"{tmp_path}/{number}/new", "--base", f"{tmp_path}/{number}/old", *options]
        result = CliRunner().invoke(drift, arguments, catch_exceptions=False)
        if result.exit_code != (case["expect"] == B):
            wrong.append((case["name"], result.output))
    assert cases
    assert wrong == []
