"""Says in our own words why msgspec refused a document: which field, and what it must be."""

import functools
import re

import msgspec
from msgspec import inspect as types

# What decoding bytes can raise. A ValidationError is a DecodeError.
DECODE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

# A message may quote the request, which can be many megabytes.
_QUOTED_CHARACTERS = 100
_PLACE = re.compile(r"(.*) - at (?:`key` in )?`\$([\w.\[\]-]*)`", re.DOTALL)
_STEP = re.compile(r"\.([^.\[]+)|\[[^\]]*\]")
_ABOUT_A_FIELD = re.compile(r"Object (missing required|contains unknown) field `(.*)`", re.DOTALL)
_OBJECTS = (types.StructType, types.DictType)
_ARRAYS = (types.ListType, types.VarTupleType, types.SetType, types.FrozenSetType)

_type_info = functools.cache(types.type_info)


def explain(error: Exception, kind: object, where: str = "") -> str:
    """Word one of `DECODE_ERRORS`, as in "cpu must be an integer".

    `kind` is the type that was asked for, and `where` the field at which the document was found.
    A string with a pattern is described by its `Meta(description=...)`.
    """
    if not isinstance(error, msgspec.ValidationError):
        return f"the request body must be valid JSON: {_malformed(error)}"
    place = _PLACE.fullmatch(str(error))
    complaint, path = place.groups() if place else (str(error), "")
    if about := _ABOUT_A_FIELD.fullmatch(complaint):
        field = f"{where}{path}.{shortened(about[2])}".removeprefix(".")
        return f"{field} is required" if about[1] == "missing required" else f"unknown field {field}"
    # A bound is named only if that is what failed.
    bounds = ", got `" not in complaint
    field, expected = _locate(_type_info(kind), path)
    field = f"{where}{field}".removeprefix(".")
    if "out of range" in complaint:
        return f"{field or 'a number in the request body'} is out of range"
    if not field:
        return f"the request body must be {_describe(expected, bounds).replace('an object', 'a JSON object')}"
    if complaint.startswith(("Expected `", "Invalid enum value", "Invalid value")):
        return f"{field} must be {_describe(expected, bounds)}"
    return f"{field} is invalid: {complaint}"  # From a `__post_init__` of ours.


def shortened(text: str) -> str:
    return text if len(text) <= _QUOTED_CHARACTERS else f"{text[:_QUOTED_CHARACTERS]}..."


def _malformed(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError) or "UTF-8" in str(error):
        return "it is not UTF-8"
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    byte = re.search(r"\(byte (\d+)\)", str(error))
    return f"it is malformed at byte {byte[1]}" if byte else "it ends too early"


def _locate(node: types.Type, path: str) -> tuple[str, types.Type]:
    """The last named field on `path`, and its type. A wrong element is a fault of its array or object."""
    found = ("", node)
    for step in _STEP.finditer(path):
        if not (child := _child(node, step[1])):
            break
        node = child
        if step[1] or isinstance(node, types.StructType):
            found = (path[: step.end()], node)
    return found


def _child(node: types.Type, name: str | None) -> types.Type | None:
    match node:
        case types.Metadata():
            return _child(node.type, name)
        case types.UnionType():
            return next(filter(None, (_child(member, name) for member in node.types)), None)
        case types.StructType():
            return next((field.type for field in node.fields if field.encode_name == name), None)
        case types.DictType() if name is None:
            return node.value_type
    return node.item_type if isinstance(node, _ARRAYS) and name is None else None


def _describe(node: types.Type, bounds: bool) -> str:
    match node:
        case types.Metadata():
            said = (node.extra_json_schema or {}).get("description")
            return said if said and bounds else _describe(node.type, bounds)
        case types.UnionType():
            members = [member for member in node.types if not isinstance(member, types.NoneType)]
            if any(isinstance(member, types.IntType) for member in members):  # An integer written as 2.0.
                members = [member for member in members if not isinstance(member, types.FloatType)]
            return " or ".join(dict.fromkeys(_describe(member, bounds) for member in members))
        case types.LiteralType():
            return " or ".join(msgspec.json.encode(value).decode() for value in node.values)
        case types.EnumType():
            return " or ".join(msgspec.json.encode(value).decode() for value in node.cls)
        case types.BoolType():
            return "a boolean"
        case types.IntType() | types.FloatType():
            return _number(node, bounds)
        case types.StrType():
            return _string(node) if bounds else "a string"
        case types.DictType() if values := _noun(node.value_type):
            return f"an object containing {values} values{_each(node.value_type, bounds)}"
    if isinstance(node, _ARRAYS):
        count, items = _count(node.min_length, node.max_length) if bounds else "", _noun(node.item_type)
        if count or items:
            return f"an array of {count}{items or 'item'}s{_each(node.item_type, bounds)}"
        return "an array"
    return "an object" if isinstance(node, _OBJECTS) else "of another type"


def _noun(node: types.Type) -> str:
    plain = _describe(node, bounds=False)
    return plain.split()[1] if re.fullmatch(r"an? \w+", plain) else ""


def _each(node: types.Type, bounds: bool) -> str:
    exact = _describe(node, bounds)
    return f", each {exact}" if exact != _describe(node, bounds=False) else ""


def _count(least: int | None, most: int | None) -> str:
    if least and most:
        return f"{least} to {most} "
    return f"at least {least} " if least else f"at most {most} " if most is not None else ""


def _number(node: types.IntType | types.FloatType, bounds: bool) -> str:
    noun = "an integer" if isinstance(node, types.IntType) else "a number"
    named = {"at least": node.ge, "more than": node.gt, "at most": node.le, "less than": node.lt}
    given = [f"{name} {value:.20g}" for name, value in named.items() if bounds and value is not None]
    if given == ["at least 0"]:
        return "non-negative"
    return f"{noun} of {' and '.join(given)}" if given else noun


def _string(node: types.StrType) -> str:
    if node.pattern:
        return f"a string that matches {node.pattern}"
    if (node.min_length, node.max_length) == (1, None):
        return "a non-empty string"
    count = _count(node.min_length, node.max_length)
    return f"a string of {count}characters" if count else "a string"
