"""What a generated request may hold. Every one is held against this just before it is sent.

The rules go by the name of a field, at any depth and whatever the action, because an invalid request can
put anything anywhere and a lenient server may act on it. A string with no rule of its own must be a word of
the contract or a path under the scratch root, which is harmless as a path, a command, a host or an image.
"""

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import cache
from typing import Any
from urllib.parse import parse_qsl

from msgspec import UNSET

from adx_conformance import profiles
from adx_conformance.calls import UNKNOWN_ACTION, Call, Router
from adx_conformance.contract.model import Operation
from adx_conformance.generation import tree, vocabulary
from adx_conformance.scenario import ROOT, Step
from adx_conformance.values.errors import CannotRun

MAX_WAIT = 20
MAX_SIZE = 4096
MAX_OFFSET = 2**20
# Too short to hold an action, or one tar header.
MAX_MALFORMED_BYTES = 8
MAX_NOT_AN_ARCHIVE = 511
# Holds the place of a pid until its step is bound, and is above any that the kernel gives.
NO_PID = 2**31 - 1


class Unconfined(CannotRun):
    pass


class Role(Enum):
    PATH = auto()
    COMMAND = auto()
    SHELL = auto()
    VARIABLES = auto()
    UPSTREAM = auto()
    PID = auto()
    # Gets the run's own prefix when it is sent.
    ID = auto()
    # An environment or snapshot that the scenario made, or an id with the run's prefix.
    MADE = auto()
    # Stored or matched, and never obeyed.
    TEXT = auto()
    WAIT = auto()
    OFFSET = auto()
    SIZE = auto()
    OTHER = auto()


_FIELDS = {
    Role.PATH: "path old_path new_path cwd working_dir target host_path",
    Role.COMMAND: "cmd command",
    Role.SHELL: "shell",
    Role.VARIABLES: "env envs",
    Role.UPSTREAM: "upstream",
    Role.PID: "pid",
    Role.ID: "command_id session_id requestId uploadId name X-Request-Id X-ADX-Request-ID",
    Role.MADE: "environmentId snapshotId instance_id",
    Role.TEXT: "data pattern exclude_patterns Range Content-Type X-ADX-Processing-Timeout-Ms",
    Role.WAIT: "timeout wait_timeout",
    Role.OFFSET: "offset totalSize",
    Role.SIZE: "cpu cpu_limit memory mem_limit storageMb storage_limit_mb",
}
ROLES = {name: role for role, names in _FIELDS.items() for name in names.split()}
BOUNDS = {Role.WAIT: MAX_WAIT, Role.OFFSET: MAX_OFFSET, Role.SIZE: MAX_SIZE}
# Where a number in an action can do no harm. In a field that is new to us it might be a pid or a size.
PLAIN_NUMBERS = {"", "action", "args", "binary", "eof", "want_stdin", "depth", "limit"} | {
    "max_results",
    "max_entries",
    "timeout_ms",
}


def role_of(key: str, outer: Role) -> Role:
    """What lies inside a field that has a role keeps that role."""
    if outer is Role.VARIABLES:
        return Role.TEXT
    return outer if outer is not Role.OTHER else ROLES.get(key, Role.OTHER)


def can_confine(operation: Operation) -> bool:
    """A new action is sent only if it must be told which of our own paths, commands or shells to act on."""
    if operation.id in profiles.FULL:
        return True
    if not (operation.actions and operation.request):
        return False
    required = operation.request.get("properties", {}).get("args", {}).get("required", [])
    return any(ROLES.get(name) is Role.PATH or name in {"command_id", "session_id"} for name in required)


@cache
def words_of(router: Router, operation_id: str) -> set[str]:
    """The strings that the contract itself offers for an operation."""
    operation = router.contract.operations[operation_id]
    pending: list[Any] = [operation.request, *(parameter.schema for parameter in operation.parameters)]
    words = {"", vocabulary.NO_ACTION}
    while pending:
        schema = pending.pop()
        if isinstance(schema, dict):
            offered = [schema.get("const"), *(schema["enum"] if isinstance(schema.get("enum"), list) else ())]
            words.update(word for word in offered if isinstance(word, str))
        pending += schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ()
    return words


def is_scratch_path(text: str) -> bool:
    return (text == ROOT or text.startswith(f"{ROOT}/")) and ".." not in text.split("/")


def check_setup(setup: str) -> None:
    if setup not in {"", tree.SETUP}:
        raise Unconfined("refused to run a generated scenario whose setup is not the fixture tree")


def check(router: Router, step: Step, earlier: Sequence[Call]) -> None:
    if breach := next(_breaches(router, step, earlier), None):
        raise Unconfined(f"refused to send a generated request outside the confinement: {breach:.200}")


def _breaches(router: Router, step: Step, earlier: Sequence[Call]) -> Iterator[str]:
    call = router.call(step.request)
    request, operation = call.request, call.operation
    if operation is None or request.socket or not (call.id == UNKNOWN_ACTION or can_confine(operation)):
        yield f"{request.method} {request.path}"
        return
    for place, source in step.bind.items():
        start = re.fullmatch(r"/(\d+)/json/pid", source)
        is_start = start and int(start[1]) < len(earlier) and earlier[int(start[1])].id == "process.start"
        if place != "/json/args/pid" or not is_start:
            yield f"{place} bound to {source}"
    if request.body_hex is not None:
        data = bytes.fromhex(request.body_hex)
        if call.id != "uploadFile":
            harmless = len(data) <= MAX_MALFORMED_BYTES and call.body is UNSET
        else:
            harmless = len(data) <= MAX_NOT_AN_ARCHIVE or data in (
                vocabulary.ARCHIVE,
                vocabulary.LARGE_CONTENT.encode(),
            )
        if not harmless:
            yield f"a raw body of {len(data)} bytes"
    walk = _Walk(operation, words_of(router, operation.id), pid_is_bound=bool(step.bind))
    query = parse_qsl(request.path.partition("?")[2], keep_blank_values=True)
    for name, text in [*call.path_ids.items(), *query, *request.headers.items()]:
        is_number = role_of(name, Role.OTHER) in {Role.OTHER, *BOUNDS} and re.fullmatch(
            r"-?\d{1,100}", text or ""
        )
        yield from walk.breaches(int(str(text)) if is_number else text, name, Role.OTHER)
    if request.json is not UNSET:
        yield from walk.breaches(request.json, "", Role.OTHER)


class _Walk:
    def __init__(self, operation: Operation, words: set[str], *, pid_is_bound: bool) -> None:
        self._words = words
        self._operation = operation
        self._pid_is_bound = pid_is_bound

    def breaches(self, value: Any, key: str, outer: Role) -> Iterator[str]:
        role = role_of(key, outer)
        if isinstance(value, dict):
            for name, item in value.items():
                if role is Role.VARIABLES and name not in vocabulary.VARIABLES:
                    yield f"the variable {name!r}"
                yield from self.breaches(item, name, role)
        elif isinstance(value, list):
            # An array is a program and its arguments, to a server that runs it.
            for item in value:
                if role is Role.COMMAND and isinstance(item, str) and item != "true":
                    yield f"{key} = {value!r}"
                yield from self.breaches(item, key, outer)
        elif value is not None and not self._allows(value, key, role):
            yield f"{key} = {value!r}"

    def _allows(self, value: str | float, key: str, role: Role) -> bool:
        if not isinstance(value, str):
            if role is Role.PID:
                return self._pid_is_bound and key == "pid" and value == NO_PID
            is_unknown = role is Role.OTHER and self._operation.actions and key not in PLAIN_NUMBERS
            return isinstance(value, bool) or (not is_unknown and value <= BOUNDS.get(role, value))
        match role:
            case Role.TEXT:
                return True
            case Role.ID:
                return "/" not in value and ".." not in value
            case Role.MADE:
                return value == "" or bool(re.fullmatch("@[a-z]+", value))
            case Role.COMMAND:
                return value in vocabulary.COMMANDS
            case Role.SHELL:
                return value in vocabulary.SHELLS
            case Role.UPSTREAM:
                return value == vocabulary.UPSTREAM
            case Role.OTHER if not is_scratch_path(value):
                is_port = key == "ports" and value.isdecimal()
                return is_port or value in self._words
        return value == "" or is_scratch_path(value)
