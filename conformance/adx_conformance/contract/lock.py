"""The lock: the model as one JSON file, laid out so that a small change makes a small diff.

The actions of an endpoint are listed apart from what they share. A part that occurs again is written as
`{"$same": PLACE}`, naming where it first occurs.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import msgspec

from adx_conformance.contract.model import Contract, Operation, Schema
from adx_conformance.contract.source import canonical
from adx_conformance.values import documents
from adx_conformance.values.documents import MAX_VALUES, Document

FORMAT = 1
MARKER = "adx-contract-lock"
BUILT_IN = Path(str(files("adx_fixtures"))) / "contract.lock.json"

_SAME = "$same"
# A shorter part reads better in place than behind a name.
_WORTH_SHARING = 90
_WIDTH = 120


class _Action(msgspec.Struct, forbid_unknown_fields=True):
    endpoint: str
    names: list[str]
    request: Schema
    result: Schema


class _Lock(msgspec.Struct, forbid_unknown_fields=True):
    format: int = msgspec.field(name=MARKER)
    commit: str | None
    endpoints: dict[str, dict[str, Any]]
    actions: dict[str, dict[str, Any]]


@cache
def built_in() -> Contract:
    try:
        # Every run reads this file, and lines matter only when it is damaged.
        document = Document(str(BUILT_IN), msgspec.json.decode(documents.read_bytes(BUILT_IN)))
    except msgspec.DecodeError:
        document = documents.read(BUILT_IN)
    return read(document)


def digest(contract: Contract) -> str:
    """A hash of the contract's meaning, without its commit or the order and layout of its files."""
    operations = msgspec.json.encode(contract.operations, order="sorted")
    return "sha256:" + hashlib.sha256(operations).hexdigest()


def is_lock(document: Document) -> bool:
    return isinstance(document.value, dict) and MARKER in document.value


def read(document: Document) -> Contract:
    if is_lock(document) and document.value[MARKER] != FORMAT:
        cause = f"the lock has format {document.value[MARKER]!r}, and this version reads format {FORMAT}"
        raise document.error(document.line([MARKER]), f"{cause}; upgrade adx-conformance")
    lock = document.convert(_Lock)
    expander = _Expander()
    endpoints: dict[str, Operation] = {}
    actions: dict[str, Operation] = {}
    split = set()
    try:
        for name, fields in lock.endpoints.items():
            endpoints[name] = msgspec.convert(expander.expand(fields, name) | {"id": name}, Operation)
        for name, fields in lock.actions.items():
            action = msgspec.convert(expander.expand(fields, name), _Action)
            endpoint = endpoints.get(action.endpoint)
            if not (
                endpoint and endpoint.request is not None and endpoint.result is not None and action.names
            ):
                raise ValueError("it needs names, and an endpoint with a JSON body and result")
            split.add(action.endpoint)
            actions[name] = endpoint.as_action(name, action.names, action.request, action.result)
    except (ValueError, msgspec.ValidationError) as error:
        line = document.line(["actions" if len(endpoints) == len(lock.endpoints) else "endpoints", name])
        raise document.error(line, f"{name!r} is damaged: {error}") from None
    for name in split:
        del endpoints[name]
    return Contract(commit=lock.commit, operations=dict(sorted((endpoints | actions).items())))


def as_text(contract: Contract, order: Sequence[str] = ()) -> str:
    """`order` is that of the lock being replaced. New operations follow it, so that no part has to move."""
    endpoints, actions = {}, {}
    for operation in contract.operations.values():
        if operation.actions:
            name = operation.notes["operationId"]
            request, result = operation.request or {}, operation.result or {}
            actions[operation.id] = _Action(name, list(operation.actions), request, result)
            endpoints[name] = operation.as_action(name, (), {}, {})
        else:
            endpoints[operation.id] = operation
    rank = {name: index for index, name in enumerate(order)}
    homes: dict[str, str] = {}

    def written(parts: Mapping[str, Any]) -> dict[str, Any]:
        names = sorted(parts, key=lambda name: (rank.get(name, len(rank)), name))
        fields = {name: msgspec.json.decode(msgspec.json.encode(parts[name])) for name in names}
        return {
            name: {
                key: _shortened(value, f"{name}/{key}", homes) for key, value in part.items() if key != "id"
            }
            for name, part in fields.items()
        }

    lock = _Lock(FORMAT, contract.commit, written(endpoints), written(actions))
    return "\n".join(_lines("", msgspec.to_builtins(lock), "")) + "\n"


def order_of(document: Document) -> list[str]:
    return [*document.value["endpoints"], *document.value["actions"]]


def _step(index: int, item: Any) -> str:
    """A parameter goes by its name, which stays when another is added before it."""
    if isinstance(item, dict) and isinstance(item.get("location"), str) and "name" in item:
        return f"{item['location']} {item['name']}"
    return str(index)


def _shortened(value: Any, place: str, homes: dict[str, str]) -> Any:
    if isinstance(value, list):
        return [_shortened(item, f"{place}/{_step(at, item)}", homes) for at, item in enumerate(value)]
    if not isinstance(value, dict) or len(text := canonical(value)) < _WORTH_SHARING:
        return value
    if (home := homes.setdefault(text, place)) != place:
        return {_SAME: home}
    return {key: _shortened(member, f"{place}/{key}", homes) for key, member in value.items()}


class _Expander:
    """Puts each part in the place of its `$same`. Those point back only, so there can be no cycle."""

    def __init__(self) -> None:
        self.count = 0
        # Each part by its place, with how many values it stands for.
        self.parts: dict[str, tuple[Any, int]] = {}

    def expand(self, value: Any, place: str) -> Any:
        before = self.count
        self.count += len(value)
        if isinstance(value, list):
            return [
                self.expand(item, f"{place}/{_step(at, item)}") if isinstance(item, dict | list) else item
                for at, item in enumerate(value)
            ]
        if len(value) == 1 and isinstance(home := value.get(_SAME), str):
            if home not in self.parts:
                raise ValueError(f"nothing is written at {home!r} before it")
            part, count = self.parts[home]
            self.count += count
            if self.count > MAX_VALUES:
                raise ValueError(f"more than {MAX_VALUES:,} values, with {_SAME} expanded")
            return part
        part = {
            key: self.expand(member, f"{place}/{key}") if isinstance(member, dict | list) else member
            for key, member in value.items()
        }
        self.parts[place] = part, self.count - before
        return part


def _lines(head: str, value: Any, tail: str, indent: str = "") -> Iterator[str]:
    """JSON with each part on one line where it fits."""
    line = f"{indent}{head}{json.dumps(value)}{tail}"
    if len(line) <= _WIDTH or not value or not isinstance(value, dict | list) or _SAME in value:
        yield line
        return
    is_dict = isinstance(value, dict)
    members = [(f"{json.dumps(key)}: ", value[key]) if is_dict else ("", key) for key in value]
    yield indent + head + ("{" if is_dict else "[")
    for number, (key, member) in enumerate(members, 1):
        yield from _lines(key, member, "," if number < len(members) else "", indent + " ")
    yield indent + ("}" if is_dict else "]") + tail
