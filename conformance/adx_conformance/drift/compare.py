"""What changed between two versions of the contract, and what that touches."""

import hashlib
from collections.abc import Callable, Collection, Container, Hashable, Iterator, Sequence
from typing import TypeVar

from msgspec.structs import replace

from adx_conformance.contract.model import Contract, Operation, Place
from adx_conformance.contract.schemas import RESULT
from adx_conformance.drift.access import addresses, route, security_edits, server_edits
from adx_conformance.drift.edits import NOTHING, Edit, Spot, note_edits, same
from adx_conformance.drift.messages import REQUEST, RESPONSE, Messages
from adx_conformance.drift.reach import Entries, Reach
from adx_conformance.drift.witness import witness_of
from adx_reports.change import Change
from adx_reports.text import some

T = TypeVar("T")

_OPERATION = Spot("operation")
# A search takes a few milliseconds, and nobody reads more. The breaking changes come first.
_MAX_WITNESSES = 200

# An edit, with the operation that it is in: the new one, unless that is gone.
_Found = tuple[Operation, Edit]


def compare(
    base: Contract, new: Contract, entries: Entries = (), declared: Container[str] = ()
) -> list[Change]:
    """One change for each edit, however many operations share it."""
    changes, reach = [], Reach(entries, new.origins.prose)
    prose = base.origins.prose | new.origins.prose

    def place(operation: Operation, edit: Edit) -> Place | None:
        """In the new files if at all possible, since that is where a pull request shows it."""
        old_holder, new_holder = edit.holders
        here = new.origins.find(new_holder, edit.key) or new.origins.find(operation.notes)
        return here or base.origins.find(old_holder, edit.key)

    def shown(value: str) -> str | None:
        return None if value is NOTHING else prose.get(value, value)

    def what(edit: Edit) -> Hashable:
        return edit.rule, edit.impact, edit.old, edit.new

    def where(operation: Operation, edit: Edit) -> Hashable:
        field = edit.spot.pointer[-1:] if edit.key in ("required", "properties") else ()
        return edit.key, field, new.origins.find(edit.holders[1], edit.key) or edit.spot

    def subjects(group: list[_Found]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(edit.subject for _, edit in group))

    # First what was written once and is used in many places, then what was written alike in many operations.
    found = [[each] for each in _contract_edits(base, new, prose)]
    groups = _grouped(found, lambda group: (what(group[0][1]), where(*group[0])))
    groups = _grouped(groups, lambda group: (what(group[0][1]), subjects(group)))
    searches = 0
    for group in sorted(groups, key=lambda group: group[0][1].impact):
        operation, edit = group[0]
        file, line = place(operation, edit) or (None, None)
        operations = sorted({operation.id for operation, _ in group})
        searches += bool(edit.effect)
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
                witness=witness_of(edit, operation.id) if searches <= _MAX_WITNESSES else None,
            )
        )
    return sorted(changes, key=lambda change: (change.file or "", change.line or 0))


def _id(edit: Edit, group: list[_Found]) -> str:
    """The same wherever the change is written, and whatever else changes with it."""
    values = [None if value is NOTHING else value for value in (edit.old, edit.new)]
    reach = sorted({(operation.id, each.subject) for operation, each in group})
    return f"{edit.rule}-{hashlib.sha256(repr((edit.impact, values, reach)).encode()).hexdigest()[:10]}"


def _grouped(groups: list[list[T]], key: Callable[[list[T]], Hashable]) -> list[list[T]]:
    merged: dict[Hashable, list[T]] = {}
    for group in groups:
        merged.setdefault(key(group), []).extend(group)
    return list(merged.values())


def _contract_edits(base: Contract, new: Contract, prose: dict[str, str]) -> Iterator[_Found]:
    pairs, removed, added = _matched(base, new)
    # What is gone has no line now, so point at the list that it left.
    unions = {_route(each): each.body.notes.get("union") for each in new.operations.values() if each.body}
    files = {id(before.document): after.document for before, after in pairs}
    anywhere = next((each.document for each in new.operations.values()), None)
    for old in removed:
        union = unions.get(_route(old))
        holder, key = (
            (union, "oneOf") if union is not None else (files.get(id(old.document), anywhere), "paths")
        )
        rule = "action-removed" if old.actions else "operation-removed"
        yield old, Edit(rule, _OPERATION, (old.notes, holder), key, old=_title(old))
    for operation in added:
        rule, holder = ("action", operation.request) if operation.actions else ("operation", operation.notes)
        yield operation, Edit(f"{rule}-added", _OPERATION, (None, holder), None, new=_title(operation))
    for old, operation in pairs:
        messages = Messages(old, operation, (base.origins, new.origins), prose)
        edits = [
            *_operation_edits(old, operation),
            *_message_edits(messages, operation),
            *_pairing_edits(old, operation, pairs),
        ]
        # The profile and the allowlist know an operation by its old id.
        yield from ((replace(operation, id=old.id), edit) for edit in edits)


def _matched(
    base: Contract, new: Contract
) -> tuple[list[tuple[Operation, Operation]], list[Operation], list[Operation]]:
    """Pair actions by a shared name and endpoints by route or address; failing that, by id."""
    keys: list[Callable[[Operation], Sequence[Hashable]]] = [
        lambda operation: [(operation.id, _route(operation), bool(operation.actions))],
        lambda operation: operation.actions or [_route(operation)],
        lambda operation: (
            [] if operation.actions else [(operation.method, url) for url in addresses(operation)]
        ),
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
    return operation.method, route(operation)


def _title(operation: Operation) -> str:
    return ", ".join(operation.actions) or f"{operation.method} {operation.path}"


def _operation_edits(old: Operation, new: Operation) -> Iterator[Edit]:
    holders = old.notes, new.notes
    routes = [f"{side.method} {side.path}" for side in (old, new)]
    if _route(old) == _route(new) and routes[0] != routes[1]:
        yield Edit("label-changed", _OPERATION, holders, None, *routes)
    elif old.method != new.method or (
        old.path != new.path and set(addresses(old)).isdisjoint(addresses(new))
    ):
        yield Edit("route-changed", _OPERATION, holders, None, *routes)
    # Without an `operationId`, the route is the id.
    if old.id != new.id and not new.actions and [old.id, new.id] != routes:
        yield Edit("operation-renamed", _OPERATION, holders, "operationId", old.id, new.id)
    yield from security_edits(old, new)
    yield from server_edits(old, new)
    yield from note_edits(*holders, _OPERATION, without=("servers", "securitySchemes", "pathItem"))
    shared = [notes.get("pathItem", {}) for notes in holders]
    yield from note_edits(shared[0], shared[1], _OPERATION.about("pathItem"), without=("servers",))
    document = _OPERATION.about("document")
    yield from note_edits(old.document, new.document, document, without=("servers", "securitySchemes"))
    names = (old.request or {}).get("properties"), (new.request or {}).get("properties")
    spot = REQUEST.under("action")
    yield from (
        Edit("alias-removed", spot, names, "action", old=name)
        for name in old.actions
        if name not in new.actions
    )
    yield from (
        Edit("alias-added", spot, names, "action", new=name)
        for name in new.actions
        if name not in old.actions
    )


def _message_edits(messages: Messages, new: Operation) -> Iterator[Edit]:
    yield from messages.parameter_edits()
    for edit in messages.body_edits():
        # The names of an action have rules of their own.
        if not (new.actions and edit.spot.pointer == ("action",) and edit.key == "enum"):
            yield edit
    yield from messages.response_edits()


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
        yield Edit("result-pairing-changed", RESPONSE.about("200"), holders, RESULT, "its own result", owed)


def _unlisted(action: Operation) -> Collection[str]:
    return action.responses["200"].notes.get("union", {}).get("unlisted", ())  # type: ignore[no-any-return]
