"""Which allowlist entries a change to the contract may make wrong."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from adx_conformance.contract.model import Operation
from adx_conformance.contract.source import canonical
from adx_conformance.drift.edits import Edit
from adx_conformance.values import pointers
from adx_conformance.values.difference import WHOLE_ANSWER
from adx_conformance.verdict.allowlist import Entry, Sign

Entries = Sequence[Entry]

_WHOLE_OPERATION = frozenset({"operation-removed", "operation-renamed", "action-removed", "route-changed"})


class Reach:
    def __init__(self, entries: Entries, prose: Mapping[str, str]) -> None:
        """`prose` has the new wording behind each digest, where that is known."""
        self._entries = entries
        self._prose = prose
        self._by_operation: dict[str, list[tuple[Entry, list[Sign]]]] = {}

    def affected(self, edits: Iterable[tuple[Operation, Edit]]) -> list[str]:
        names: set[str] = set()
        for operation, edit in edits:
            prose = self._prose.get(edit.new)
            for entry, signs in self._about(operation.id):
                if entry.name not in names and _affects(entry, signs, operation, edit, prose):
                    names.add(entry.name)
        return sorted(names)

    def _about(self, name: str) -> list[tuple[Entry, list[Sign]]]:
        if name not in self._by_operation:
            found = ((entry, [sign for sign in entry.signs if sign.covers(name)]) for entry in self._entries)
            self._by_operation[name] = [(entry, signs) for entry, signs in found if signs]
        return self._by_operation[name]


def _affects(entry: Entry, signs: list[Sign], operation: Operation, edit: Edit, prose: str | None) -> bool:
    spot = edit.spot
    if edit.rule in _WHOLE_OPERATION:
        return True
    if spot.side == "operation":
        if edit.rule != "prose-changed" or spot.label or edit.key != "description":
            return False
        # All actions share the prose of invoke, so it speaks for those that it names. An entry for every
        # operation is about none in particular.
        named = operation.actions if prose is None else re.findall(r"\w+(?:\.\w+)+", prose)
        particular = any("*" not in sign.operations for sign in signs)
        return particular and (not operation.actions or not set(operation.actions).isdisjoint(named))
    if spot.pointer and f"`{spot.pointer[-1]}`" in entry.reason:
        return True
    if spot.side == "request":
        return any(_in_request(sign, edit) for sign in signs)
    return any(_in_response(sign, operation, edit) for sign in signs)


def _in_request(sign: Sign, edit: Edit) -> bool:
    fields = list(map(pointers.split, sign.pointers)) if sign.check == "accepts-invalid" else []
    for at, wanted in sign.when.items():
        match pointers.split(at):
            case ["request", "json", *rest]:
                fields += _fields(wanted, rest)
            case ["request", "args", *rest]:
                fields += _fields(wanted, ["args", *rest])
    if edit.spot.label:
        name = edit.spot.label.rpartition(" ")[2]
        return any(field[-1:] == [name] for field in fields)
    return any(_overlaps(field, edit.spot.pointer) for field in fields)


def _fields(wanted: Any, at: list[str]) -> list[list[str]]:
    """The fields that a condition's schema names, or else the place of the condition."""
    return [[*at, name] for name in _names(wanted)] or [at]


def _names(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict):
        yield from (*schema.get("properties", ()), *schema.get("required", ()))
        schema = [schema.get(keyword) for keyword in ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")]
    for part in schema if isinstance(schema, list) else ():
        yield from _names(part)


def _in_response(sign: Sign, operation: Operation, edit: Edit) -> bool:
    status, _, part = edit.spot.label.partition(" ")
    if "status-" in edit.rule:
        statuses = (sign.value, sign.expected) if sign.check in WHOLE_ANSWER else ()
        return any(fnmatchcase(str(seen), status.replace("X", "?")) for seen in statuses)
    if part.startswith("header "):
        return sign.check == "header" and part.removeprefix("header ") in " ".join(sign.pointers).lower()
    if part or sign.check in WHOLE_ANSWER or sign.check == "header":
        return False
    places = list(map(pointers.split, sign.pointers))
    if edit.spot.pointer:
        return any(_overlaps(steps, edit.spot.pointer) for steps in places)
    # A change to a whole answer concerns a sign only if that answer has the sign's field.
    answer = canonical(operation.responses[status].content) if status in operation.responses else ""
    return any(all(f"{canonical(step)}: " in answer for step in steps if "*" not in step) for steps in places)


def _overlaps(pattern: Sequence[str], pointer: Sequence[str]) -> bool:
    """Whether one is the other, or lies inside it."""
    for wanted, step in zip(pattern, pointer, strict=False):
        if wanted == "**":
            break
        if "*" not in (wanted, step) and wanted != step:
            return False
    return True
