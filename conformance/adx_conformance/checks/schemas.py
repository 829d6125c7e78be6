"""Where a value breaks a JSON Schema."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import jsonschema_rs

from adx_conformance.checks.difference import Check, Difference
from adx_conformance.contract.model import Schema
from adx_conformance.values import pointers

# By identity, since schemas cannot be hashed. Holding each schema keeps its id from being used again.
_validators: dict[int, tuple[Schema, jsonschema_rs.Validator]] = {}


def _no_retrieval(uri: str) -> Any:
    raise ValueError(f"{uri} lies outside the schema")


def validator(schema: Schema) -> jsonschema_rs.Validator:
    if id(schema) not in _validators:
        _validators[id(schema)] = schema, jsonschema_rs.validator_for(schema, retriever=_no_retrieval)
    return _validators[id(schema)][1]


@cache
def _only_keywords() -> jsonschema_rs.Validator:
    metaschema = {"$id": "urn:strict", "$ref": "https://json-schema.org/draft/2020-12/schema"}
    return validator(metaschema | {"$dynamicAnchor": "meta", "unevaluatedProperties": False})


def check_written(schema: Any) -> None:
    """JSON Schema passes over a key that it does not know, so a misspelt one would match anything."""
    try:
        _only_keywords().validate(schema)
        validator(schema)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(
            f"{schema} is not a JSON Schema: {cause}; an object as it stands is {{const: ...}}"
        ) from None


def breaches(check: Check, schema: Schema, value: Any, base: str = "") -> list[Difference]:
    """One difference for each place that is wrong, so that allowing one does not hide another."""
    compiled = validator(schema)
    return [] if compiled.is_valid(value) else list(_places(check, compiled.iter_errors(value), base))


def _places(check: Check, errors: Iterable[jsonschema_rs.ValidationError], base: str) -> Iterator[Difference]:
    for error in errors:
        pointer = base + pointers.join(error.instance_path)
        kind: Any = error.kind
        instance: Any = error.instance
        if kind.name in {"anyOf", "oneOf"} and all(kind.context) and kind.context:
            yield from _places(check, max(kind.context, key=_closeness), base)
        elif kind.name in {"additionalProperties", "unevaluatedProperties"}:
            for key in kind.unexpected:
                yield Difference(check, pointer + pointers.join([key]), instance[key], pointers.ABSENT)
        elif kind.name == "required":
            yield Difference(
                check, pointer + pointers.join([kind.property]), pointers.ABSENT, wanted="a value"
            )
        else:
            detail = (
                " or ".join(kind.types) if kind.name == "type" else next(iter(kind.as_dict().values()), "")
            )
            yield Difference(check, pointer, instance, wanted=f"{kind.name} {detail}")


def _closeness(errors: list[jsonschema_rs.ValidationError]) -> tuple[int, bool, int]:
    """The branch that was meant is the one that went wrong deepest, and least."""
    depth = min(len(error.instance_path) for error in errors)
    wrong_type = any(error.kind.name == "type" and len(error.instance_path) == depth for error in errors)
    return depth, not wrong_type, -len(errors)
