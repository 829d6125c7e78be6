"""Reads a manifest of provider commands, and holds it to the protocol's rules."""

import math
import tomllib
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import jsonschema_rs
import msgspec
from msgspec import Meta

MAX_DESCRIPTORS = 128
MAX_DESCRIPTOR_BYTES = 64 * 2**10
MAX_DEPTH = 16

_FORBIDDEN_KEYS = {"__proto__", "prototype", "constructor"}
_FORBIDDEN_KEYWORDS = {
    *("$ref", "$dynamicRef", "$recursiveRef", "$id", "$async"),
    *("pattern", "patternProperties", "format"),
}
# Draft 7's keywords that hold schemas: directly or in a list, and by name.
_HOLD_SCHEMAS = (
    *("items", "additionalItems", "contains", "additionalProperties", "propertyNames"),
    *("if", "then", "else", "not", "allOf", "anyOf", "oneOf"),
)
_HOLD_NAMED_SCHEMAS = ("properties", "definitions", "$defs", "dependencies")


class InvalidManifest(Exception):
    pass


class Descriptor(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    id: Annotated[str, Meta(pattern=r"^[a-z][a-z0-9]*(?:[.-][a-z0-9]+)*\Z", max_length=80)]
    description: Annotated[str, Meta(min_length=1)]
    description_zh: Annotated[str, Meta(min_length=1)]
    input_schema: dict[str, Any]
    output_schema: dict[str, Any]
    effect: Literal["read", "write", "delete"]
    idempotent: bool


class _Commands(msgspec.Struct, forbid_unknown_fields=True):
    protocol: Literal["provider-commands/1"]
    entries: Annotated[list[Descriptor], Meta(max_length=MAX_DESCRIPTORS)]


class _Manifest(msgspec.Struct):
    commands: _Commands | None = None


class Command:
    def __init__(self, descriptor: Descriptor) -> None:
        self.descriptor = descriptor
        self.input = jsonschema_rs.Draft7Validator(descriptor.input_schema)
        self.output = jsonschema_rs.Draft7Validator(descriptor.output_schema)


def load(text: str) -> dict[str, Command]:
    try:
        manifest = msgspec.convert(tomllib.loads(text), _Manifest)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise InvalidManifest(str(error)) from None
    commands: dict[str, Command] = {}
    for descriptor in manifest.commands.entries if manifest.commands else ():
        try:
            if descriptor.id in commands:
                raise ValueError("it is declared twice")
            _check(descriptor)
            commands[descriptor.id] = Command(descriptor)
        except ValueError as error:
            raise InvalidManifest(f"{descriptor.id}: {error}") from None
    return commands


def check_json(value: object, depth: int = 1) -> None:
    """Raise `ValueError` unless `value` is JSON that the protocol may carry."""
    if isinstance(value, dict | list):
        if depth > MAX_DEPTH:
            raise ValueError(f"it is nested deeper than {MAX_DEPTH}")
        if isinstance(value, dict) and (keys := _FORBIDDEN_KEYS & value.keys()):
            raise ValueError(f"the key {min(keys)} is forbidden")
        for member in value.values() if isinstance(value, dict) else value:
            check_json(member, depth + 1)
    elif not (
        value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))
    ):
        raise ValueError(f"{value} is not a JSON value")


def _check(descriptor: Descriptor) -> None:
    check_json(msgspec.structs.asdict(descriptor))
    if len(msgspec.json.encode(descriptor)) > MAX_DESCRIPTOR_BYTES:
        raise ValueError(f"it is larger than {MAX_DESCRIPTOR_BYTES} bytes")
    root = descriptor.input_schema
    if root.get("type") != "object" or root.get("additionalProperties") is not False:
        raise ValueError('input_schema needs type = "object" and additionalProperties = false')
    for schema in _schemas([root, descriptor.output_schema]):
        if keywords := _FORBIDDEN_KEYWORDS & schema.keys():
            raise ValueError(f"the schema keyword {min(keywords)} is forbidden")


def _schemas(value: object) -> Iterator[dict[str, Any]]:
    """Every schema within, so that a property merely named `format` is not taken for the keyword."""
    if isinstance(value, list):
        for member in value:
            yield from _schemas(member)
    elif isinstance(value, dict):
        yield value
        yield from _schemas([value.get(keyword) for keyword in _HOLD_SCHEMAS])
        for keyword in _HOLD_NAMED_SCHEMAS:
            if isinstance(named := value.get(keyword), dict):
                yield from _schemas(list(named.values()))
