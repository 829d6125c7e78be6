"""Where a value breaks a JSON Schema."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, NoReturn

import jsonschema_rs
from msgspec import UNSET

from adx_conformance.values import pointers
from adx_conformance.values.difference import Difference, shown

Schema = dict[str, Any]
UNKNOWN_FIELD, MISSING_FIELD = "unknown field", "missing field"
WRONG_TYPE, WRONG_VALUE = "wrong type", "wrong value"

# By identity, since schemas cannot be hashed. Holding each schema keeps its id from being used again.
_validators: dict[int, tuple[Schema, jsonschema_rs.Validator]] = {}


def _no_retrieval(uri: str) -> NoReturn:
    raise ValueError(f"{uri} lies outside the schema")


def validator(schema: Schema) -> jsonschema_rs.Validator:
    if id(schema) not in _validators:
        _validators[id(schema)] = schema, jsonschema_rs.validator_for(schema, retriever=_no_retrieval)
    return _validators[id(schema)][1]


@cache
def _only_keywords() -> jsonschema_rs.Validator:
    metaschema = {"$id": "urn:strict", "$ref": "https://json-schema.org/draft/2020-12/schema"}
    return validator(metaschema | {"$dynamicAnchor": "meta", "unevaluatedProperties": False})


def check_written(schema: Schema) -> None:
    """JSON Schema passes over a key that it does not know, so a misspelt one would match anything."""
    try:
        # A wrong key also spoils each schema around it, so the deepest error is the cause.
        if errors := list(_only_keywords().iter_errors(schema)):
            raise max(errors, key=lambda error: len(error.instance_path))
        validator(schema)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(
            f"{shown(schema)} is not a JSON Schema: {cause}; an object as it stands is {{const: ...}}"
        ) from None


def breaches(check: str, schema: Schema, value: object, base: str = "") -> list[Difference]:
    """One difference for each place that is wrong, so that allowing one does not hide another."""
    compiled = validator(schema)
    return [] if compiled.is_valid(value) else list(_places(check, compiled.iter_errors(value), base))


def _places(check: str, errors: Iterable[jsonschema_rs.ValidationError], base: str) -> Iterator[Difference]:
    for error in errors:
        pointer = base + pointers.join(error.instance_path)
        rule: Any = error.kind
        instance = error.instance
        if rule.name in {"anyOf", "oneOf"} and all(rule.context) and rule.context:
            yield from _places(check, max(rule.context, key=_closeness), base)
        elif rule.name in {"additionalProperties", "unevaluatedProperties"} and isinstance(instance, dict):
            for key in rule.unexpected:
                yield Difference(check, pointer + pointers.join([key]), instance[key], kind=UNKNOWN_FIELD)
        elif rule.name == "falseSchema" and error.schema_path[-1] == "additionalProperties":
            # An object that may have no field at all is reported as a whole.
            yield Difference(check, f"{pointer}/*", instance, kind=UNKNOWN_FIELD)
        elif rule.name == "required":
            at = pointer + pointers.join([rule.property])
            yield Difference(check, at, UNSET, wanted="a value", kind=MISSING_FIELD)
        elif rule.name == "type":
            yield Difference(check, pointer, instance, wanted=" or ".join(rule.types), kind=WRONG_TYPE)
        else:
            limit = (
                ""
                if rule.name in {"anyOf", "oneOf", "propertyNames"}
                else shown(next(iter(rule.as_dict().values()), ""))
            )
            yield Difference(
                check, pointer, instance, wanted=f"{rule.name} {limit}".strip(), kind=WRONG_VALUE
            )


def _closeness(errors: list[jsonschema_rs.ValidationError]) -> tuple[int, bool, int]:
    """The branch that was meant is the one that went wrong deepest, and least."""
    depth = min(len(error.instance_path) for error in errors)
    wrong_type = any(error.kind.name == "type" and len(error.instance_path) == depth for error in errors)
    return depth, not wrong_type, -len(errors)
