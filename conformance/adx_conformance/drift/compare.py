"""What changed between two versions of the contract, and what that touches."""

import hashlib
import re
from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from adx_conformance.contract.model import Body, Contract, Operation, Parameter, Place, Response, Schema
from adx_conformance.contract.schemas import RESULT
from adx_conformance.drift.edits import (
    NOTHING,
    Edit,
    Spot,
    note_edits,
    requirement_edits,
    same,
    schema_edits,
)
from adx_conformance.drift.reach import Entries, Reach
from adx_reports.change import Change
from adx_reports.text import some

T = TypeVar("T")

_OPERATION, _REQUEST, _RESPONSE = Spot("operation"), Spot("request"), Spot("response")
_PATH_PARAMETER = re.compile(r"\{([^}]*)\}")

# An edit, with the operation that it is in: the new one, unless that is gone.
_Found = tuple[Operation, Edit]


def compare(
    base: Contract, new: Contract, entries: Entries = (), declared: Container[str] = ()
) -> list[Change]:
    """One change for each edit, however many operations share it."""
    changes, reach = [], Reach(entries, new.origins.prose)
    found = list(_contract_edits(base, new))

    def place(operation: Operation, edit: Edit) -> Place | None:
        old_holder, new_holder = edit.holders
        here = new.origins.find(new_holder, edit.key) or base.origins.find(old_holder, edit.key)
        return here or new.origins.find(operation.notes)

    def shown(value: Any) -> str | None:
        return (
            None if value is NOTHING else new.origins.prose.get(value) or base.origins.prose.get(value, value)
        )

    def what(edit: Edit) -> tuple[Any, ...]:
        return edit.rule, edit.impact, edit.old, edit.new

    def subjects(group: list[_Found]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(edit.subject for _, edit in group))

    # First what was written once and is used in many places, then what was written alike in many operations.
    groups = _grouped(
        [[each] for each in found],
        lambda group: (
            what(edit := group[0][1]),
            edit.key,
            edit.spot.pointer[-1:] if edit.key == "required" else (),
            place(*group[0]) or edit.spot,
        ),
    )
    for group in _grouped(groups, lambda group: (what(group[0][1]), subjects(group))):
        operation, edit = group[0]
        file, line = place(operation, edit) or (None, None)
        operations = sorted({operation.id for operation, _ in group})
        changes.append(
            Change(
                id=_id(edit, group),
                rule=edit.rule,
                impact=edit.impact,
                operations=operations,
                subject=some(subjects(group)),
                file=file,
                line=line,
                old=shown(edit.old),
                new=shown(edit.new),
                declared=any(name in declared for name in operations),
                entries=reach.affected(group),
            )
        )
    return sorted(changes, key=lambda change: (change.file or "", change.line or 0))


def _id(edit: Edit, group: list[_Found]) -> str:
    """The same wherever the change is written, and whatever else changes with it."""
    values = [None if value is NOTHING else value for value in (edit.old, edit.new)]
    reach = sorted({(operation.id, each.subject) for operation, each in group})
    return f"{edit.rule}-{hashlib.sha256(repr((edit.impact, values, reach)).encode()).hexdigest()[:10]}"


def _grouped(groups: list[list[T]], key: Callable[[list[T]], Any]) -> list[list[T]]:
    merged: dict[Any, list[T]] = {}
    for group in groups:
        merged.setdefault(key(group), []).extend(group)
    return list(merged.values())


def _contract_edits(base: Contract, new: Contract) -> Iterator[_Found]:
    pairs, removed, added = _matched(base, new)
    # What is gone has no line now, so point at the list that it left.
    unions = {_route(each): each.body.notes.get("union") for each in new.operations.values() if each.body}
    files = {id(before.document): after.document for before, after in pairs}
    for old in removed:
        union = unions.get(_route(old))
        holder, key = (union, "oneOf") if union is not None else (files.get(id(old.document)), "paths")
        rule = "action-removed" if old.actions else "operation-removed"
        yield old, Edit(rule, _OPERATION, (old.notes, holder), key, old=_title(old))
    for operation in added:
        rule, holder = ("action", operation.request) if operation.actions else ("operation", operation.notes)
        yield operation, Edit(f"{rule}-added", _OPERATION, (None, holder), None, new=_title(operation))
    for old, operation in pairs:
        edits = [*_operation_edits(old, operation), *_pairing_edits(old, operation, pairs)]
        # The profile and the allowlist know an operation by its old id.
        yield from ((replace(operation, id=old.id), edit) for edit in edits)


def _matched(
    base: Contract, new: Contract
) -> tuple[list[tuple[Operation, Operation]], list[Operation], list[Operation]]:
    """Pair actions by a shared name and endpoints by route; failing that, by id."""
    keys: list[Callable[[Operation], Sequence[Any]]] = [
        lambda operation: [(operation.id, _route(operation), bool(operation.actions))],
        lambda operation: operation.actions or [_route(operation)],
        lambda operation: [] if operation.actions else [operation.id],
    ]
    left, right, pairs = dict(base.operations), dict(new.operations), []
    for names in keys:
        index = {key: operation.id for operation in right.values() for key in names(operation)}
        for old in list(left.values()):
            if partners := [index[key] for key in names(old) if index.get(key) in right]:
                pairs.append((left.pop(old.id), right.pop(partners[0])))  # noqa: PERF401
    return pairs, list(left.values()), list(right.values())


def _route(operation: Operation) -> tuple[str, str]:
    return operation.method, _PATH_PARAMETER.sub("{}", operation.path)


def _title(operation: Operation) -> str:
    return ", ".join(operation.actions) or f"{operation.method} {operation.path}"


def _operation_edits(old: Operation, new: Operation) -> Iterator[Edit]:
    holders = old.notes, new.notes
    if (old.method, old.path) != (new.method, new.path):
        rule = "label-changed" if _route(old) == _route(new) else "route-changed"
        yield Edit(rule, _OPERATION, holders, None, f"{old.method} {old.path}", f"{new.method} {new.path}")
    if old.id != new.id and not new.actions:
        yield Edit("operation-renamed", _OPERATION, holders, "operationId", old.id, new.id)
    names = (old.request or {}).get("properties"), (new.request or {}).get("properties")
    yield from _set_edits("alias", old.actions, new.actions, _REQUEST.under("action"), names, "action")
    yield from _set_edits(
        "security", old.security, new.security, _OPERATION.about("security"), holders, "security"
    )
    yield from note_edits(old.notes, new.notes, _OPERATION)
    yield from note_edits(old.document, new.document, _OPERATION.about("document"))
    yield from _parameter_edits(old, new)
    for edit in _body_edits(old, new):
        if not (new.actions and edit.spot.pointer == ("action",) and edit.key == "enum"):
            yield edit
    for status, before, after in _aligned(old.responses, new.responses):
        spot, kind = _RESPONSE.about(status), "success-status" if status < "4" else "status"
        if before and after:
            yield from _response_edits(before, after, spot)
        elif after:
            yield Edit(f"{kind}-added", spot, (None, after.notes), "status", new=status)
        else:
            yield Edit(f"{kind}-removed", spot, holders, "responses", old=status)


def _set_edits(
    noun: str, old: Collection[str], new: Collection[str], spot: Spot, holders: tuple[Any, Any], key: str
) -> Iterator[Edit]:
    yield from (Edit(f"{noun}-removed", spot, holders, key, old=name) for name in old if name not in new)
    yield from (Edit(f"{noun}-added", spot, holders, key, new=name) for name in new if name not in old)


def _aligned(old: Mapping[str, T], new: Mapping[str, T]) -> Iterator[tuple[str, T | None, T | None]]:
    return ((key, old.get(key), new.get(key)) for key in sorted(old.keys() | new.keys()))


def _pairing_edits(
    old: Operation, new: Operation, pairs: Sequence[tuple[Operation, Operation]]
) -> Iterator[Edit]:
    """Notice an action that now owes what was, or is, the result of a different action."""
    if not new.actions or same(old.result, new.result):
        return
    owners = [
        before.id
        for before, after in pairs
        if before.actions and not same(before.result, old.result) and same(after.result, new.result)
    ]
    holders = old.request, new.request
    if new.id in _unlisted(new) and old.id not in _unlisted(old) and "anyOf" in (new.result or {}):
        owners = ["any action"]
    if owners:
        owed = "the result of " + some(owners)
        yield Edit("result-pairing-changed", _RESPONSE.about("200"), holders, RESULT, "its own result", owed)


def _unlisted(action: Operation) -> Collection[str]:
    return action.responses["200"].notes.get("union", {}).get("unlisted", ())  # type: ignore[no-any-return]


def _parameter_edits(old: Operation, new: Operation) -> Iterator[Edit]:
    def by_key(operation: Operation) -> dict[str, Parameter]:
        # Only its position in the path travels, not its name.
        positions = {name: f"path {at}" for at, name in enumerate(_PATH_PARAMETER.findall(operation.path))}
        return {
            positions.get(each.name, each.key) if each.location == "path" else each.key: each
            for each in operation.parameters
        }

    for _, before, after in _aligned(by_key(old), by_key(new)):
        parameter = after or before
        assert parameter
        spot = _REQUEST.about(f"{parameter.location} {parameter.name}")
        if before and after:
            yield from requirement_edits(before.required, after.required, spot, (before.notes, after.notes))
            yield from schema_edits(before.schema, after.schema, spot)
            yield from note_edits(before.notes, after.notes, spot)
        elif after:
            rule = "required-parameter-added" if after.required else "parameter-added"
            yield Edit(rule, spot, (None, after.notes), None, new=after.name)
        else:
            yield Edit("parameter-removed", spot, (old.notes, new.notes), "parameters", old=parameter.name)


def _body_edits(old: Operation, new: Operation) -> Iterator[Edit]:
    holders = old.notes, new.notes
    if old.body and new.body:
        notes = old.body.notes, new.body.notes
        yield from requirement_edits(old.body.required, new.body.required, _REQUEST.about("body"), notes)
        yield from _content_edits(old.body, new.body, _REQUEST)
    elif new.body:
        rule = "required-body-added" if new.body.required else "body-added"
        yield Edit(rule, _REQUEST, holders, "requestBody", new=", ".join(new.body.content))
    elif old.body:
        yield Edit("body-removed", _REQUEST, holders, "requestBody", old=", ".join(old.body.content))


def _content_edits(old: Body | Response, new: Body | Response, spot: Spot) -> Iterator[Edit]:
    holders = old.notes, new.notes
    for media_type, before, after in _aligned(old.content, new.content):
        if before is None:
            yield Edit("media-type-added", spot, holders, media_type, new=media_type)
        elif after is None:
            yield Edit("media-type-removed", spot, holders, "content", old=media_type)
        else:
            yield from schema_edits(before, after, spot if "json" in media_type else spot.about(media_type))
    yield from note_edits(old.notes, new.notes, spot)


def _response_edits(old: Response, new: Response, spot: Spot) -> Iterator[Edit]:
    def by_name(response: Response) -> dict[str, tuple[Schema, bool]]:
        required = response.required_headers
        return {name.lower(): (schema, name in required) for name, schema in response.headers.items()}

    holders = old.notes, new.notes
    yield from _content_edits(old, new, spot)
    for name, before, after in _aligned(by_name(old), by_name(new)):
        header = spot.about(f"header {name}")
        if before and after:
            yield from schema_edits(before[0], after[0], header)
            yield from requirement_edits(before[1], after[1], header, holders)
        elif after:
            yield Edit("header-added", header, holders, name, new=name)
        else:
            yield Edit("header-removed", header, holders, "headers", old=name)
