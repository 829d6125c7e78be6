"""The lock: the model as one JSON file, laid out so that a small change makes a small diff.

The actions of an endpoint are listed under it, and a part that occurs more than once is written once,
under `shared`.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import msgspec

from adx_conformance.contract.model import Contract, Operation, Schema
from adx_conformance.contract.source import canonical
from adx_conformance.documents import MAX_DEPTH, MAX_VALUES, Document

FORMAT = 1
MARKER = "adx-contract-lock"
BUILT_IN = Path(str(files("adx_fixtures"))) / "contract.lock.json"

_SHARED = "$shared"
# A shorter part reads better in place than behind a name.
_WORTH_SHARING = 90
_WIDTH = 120


class _Action(msgspec.Struct, forbid_unknown_fields=True):
    names: list[str]
    request: Schema
    result: Schema


class _Lock(msgspec.Struct, forbid_unknown_fields=True):
    format: int = msgspec.field(name=MARKER)
    commit: str | None
    endpoints: dict[str, dict[str, Any]]
    actions: dict[str, dict[str, Any]]
    shared: dict[str, Any]


@cache
def built_in() -> Contract:
    return read(Document(str(BUILT_IN), msgspec.json.decode(BUILT_IN.read_bytes())))


def digest(contract: Contract) -> str:
    """A hash of the contract's meaning, without its commit or the order and layout of its files."""
    operations = msgspec.json.encode(contract.operations, order="sorted")
    return "sha256:" + hashlib.sha256(operations).hexdigest()


def is_lock(document: Document) -> bool:
    return isinstance(document.value, dict) and MARKER in document.value


def read(document: Document) -> Contract:
    if document.value[MARKER] != FORMAT:
        cause = f"the lock has format {document.value[MARKER]!r}, and this version reads format {FORMAT}"
        raise document.error(document.line([MARKER]), f"{cause}; upgrade adx-conformance")
    lock = document.convert(_Lock)
    budget = MAX_VALUES

    def expand(value: Any, depth: int = 0) -> Any:
        nonlocal budget
        budget -= 1
        if budget < 0 or depth > 3 * MAX_DEPTH:
            raise ValueError("its shared parts contain themselves, or expand too far")
        if isinstance(value, list):
            return [expand(item, depth + 1) for item in value]
        if not isinstance(value, dict):
            return value
        if len(value) == 1 and isinstance(name := value.get(_SHARED), str):
            return expand(lock.shared[name], depth + 1)
        return {key: expand(member, depth + 1) for key, member in value.items()}

    operations = {}
    for name, fields in lock.endpoints.items():
        try:
            endpoint = msgspec.convert(expand(fields) | {"id": name}, Operation)
            actions = msgspec.convert(expand(lock.actions.get(name, {})), dict[str, _Action])
            if not actions:
                operations[name] = endpoint
            elif endpoint.request is None or endpoint.result is None:
                raise ValueError("it has actions, but no JSON body or no result")
        except (KeyError, ValueError, msgspec.ValidationError) as error:
            cause = f"the shared part {error} is missing" if isinstance(error, KeyError) else str(error)
            raise document.error(
                document.line(["endpoints", name]), f"{name!r} is damaged: {cause}"
            ) from None
        for key, action in actions.items():
            operations[key] = endpoint.as_action(key, action.names, action.request, action.result)
    return Contract(commit=lock.commit, operations=dict(sorted(operations.items())))


def as_text(contract: Contract) -> str:
    endpoints: dict[str, Any] = {}
    actions: dict[str, dict[str, Any]] = {}
    for operation in contract.operations.values():
        name = operation.id
        if operation.actions:
            name = operation.notes["operationId"]
            action = {"names": operation.actions, "request": operation.request, "result": operation.result}
            actions.setdefault(name, {})[operation.id] = _plain(action)
            operation = operation.as_action(name, (), {}, {})
        endpoints[name] = {key: value for key, value in _plain(operation).items() if key != "id"}
    sharer = _Sharer([endpoints, actions])
    lock = _Lock(
        FORMAT,
        contract.commit,
        {name: sharer.within(fields, name) for name, fields in sorted(endpoints.items())},
        {
            name: {key: sharer.within(action, key) for key, action in group.items()}
            for name, group in actions.items()
        },
        dict(sorted(sharer.shared.items())),
    )
    return "\n".join(_lines("", _plain(lock), "")) + "\n"


def _plain(value: Any) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value))


class _Sharer:
    """Moves repeated parts behind names. A name says where the part is used, so it outlives changes to it."""

    def __init__(self, whole: Any) -> None:
        self.uses: Counter[str] = Counter()
        self.names: dict[str, str] = {}
        self.shared: dict[str, Any] = {}
        self.count(whole)

    def count(self, value: Any) -> None:
        if isinstance(value, dict):
            self.uses[text := canonical(value)] += 1
            if self.uses[text] > 1:
                return
            value = list(value.values())
        for member in value if isinstance(value, list) else ():
            self.count(member)

    def share(self, value: Any, label: str) -> Any:
        if (
            not isinstance(value, dict)
            or len(text := canonical(value)) < _WORTH_SHARING
            or self.uses[text] < 2
        ):
            return self.within(value, label)
        if text not in self.names:
            candidates = (label if number == 1 else f"{label} {number}" for number in range(1, MAX_VALUES))
            name = self.names[text] = next(name for name in candidates if name not in self.shared)
            self.shared[name] = None
            self.shared[name] = self.within(value, label)
        return {_SHARED: self.names[text]}

    def within(self, value: Any, label: str) -> Any:
        if isinstance(value, list):
            return [self.share(item, item["name"] if _is_parameter(item) else label) for item in value]
        if not isinstance(value, dict):
            return value
        return {key: self.share(member, _label(label, key)) for key, member in value.items()}


def _is_parameter(value: Any) -> bool:
    return isinstance(value, dict) and "location" in value and isinstance(value.get("name"), str)


def _label(parent: str, key: str) -> str:
    # What most operations share is not named after one of them, or a new operation could rename it.
    if key in ("document", "default", "4XX") or (key.isdecimal() and key >= "400"):
        return key if key == "document" else f"response {key}"
    return parent if key in ("properties", "content", "responses") or "/" in key else f"{parent}.{key}"


def _lines(head: str, value: Any, tail: str, indent: str = "") -> Iterator[str]:
    """JSON with each part on one line where it fits."""
    line = f"{indent}{head}{json.dumps(value)}{tail}"
    if len(line) <= _WIDTH or not value or not isinstance(value, dict | list):
        yield line
        return
    is_dict = isinstance(value, dict)
    members = [(f"{json.dumps(key)}: ", value[key]) if is_dict else ("", key) for key in value]
    yield indent + head + ("{" if is_dict else "[")
    for number, (key, member) in enumerate(members, 1):
        yield from _lines(key, member, "," if number < len(members) else "", indent + " ")
    yield indent + ("}" if is_dict else "]") + tail
