"""What a generated request may hold. Every one is held against this just before it is sent.

The rules go by the role of a field, at any depth, because an invalid request can put anything anywhere and
a lenient server may act on it. A string with no role must be a word of the contract or of the vocabulary, or
a path under the scratch root, which is harmless as a path, a command, a host or an image.
"""

import re
from collections.abc import Iterator, Sequence
from urllib.parse import parse_qsl

from msgspec import UNSET

from adx_conformance.operations import vocabulary
from adx_conformance.operations.calls import Call, Router
from adx_conformance.operations.roles import BOUNDS, NO_PID, Role, guess
from adx_conformance.operations.spec import Area
from adx_conformance.scenarios.scenario import ROOT, UUID_HEAD, Scenario, Step
from adx_conformance.values.difference import shown

_MADE = re.compile(rf"@[a-z]+|{UUID_HEAD}[0-9]{{12}}|")
_NAMED_AFTER_UUID = re.compile(rf"[a-z-]*{UUID_HEAD}[0-9]{{12}}")
_UPLOADS = vocabulary.ARCHIVE, vocabulary.LARGE_CONTENT.encode()


def is_scratch_path(text: str) -> bool:
    return (text == ROOT or text.startswith(f"{ROOT}/")) and ".." not in text.split("/")


def breach_in_setup(scenario: Scenario) -> str | None:
    return "a setup that is not the fixture tree" if scenario.setup or scenario.server_env else None


def breach(router: Router, step: Step, earlier: Sequence[Call]) -> str | None:
    """It routes the step for itself, and so relies on nothing that a caller worked out."""
    return next(_breaches(router, step, earlier), None)


def _breaches(router: Router, step: Step, earlier: Sequence[Call]) -> Iterator[str]:
    call = router.call(step.request)
    request, operation = call.request, call.operation
    if operation is None or request.socket or call.spec.withheld:
        yield f"{request.method} {request.path}"
        return
    for place, source in step.bind.items():
        start = re.fullmatch(r"/(\d+)/json/pid", source)
        is_start = start and int(start[1]) < len(earlier) and earlier[int(start[1])].id == "process.start"
        if place != "/json/args/pid" or not is_start:
            yield f"{place} bound to {source}"
    if request.body_hex is not None:
        data = bytes.fromhex(request.body_hex)
        if operation.request is not None:
            harmless = len(data) <= vocabulary.MAX_MALFORMED_BYTES and call.body is UNSET
        else:
            harmless = len(data) <= vocabulary.MAX_NOT_AN_ARCHIVE or data in _UPLOADS
        if not harmless:
            yield f"a raw body of {len(data)} bytes"
    yield from (f"the id {shown(text)}" for text in call.path_ids.values() if not _MADE.fullmatch(text))
    fields = _Fields(call, router.words(operation.id), pid_is_bound=bool(step.bind))
    query = parse_qsl(request.path.partition("?")[2], keep_blank_values=True) if "?" in request.path else []
    for name, text in [*query, *request.headers.items()]:
        is_number = call.spec.role(name) in {Role.COUNT, *BOUNDS} and re.fullmatch(r"-?\d{1,100}", text or "")
        yield from fields.breaches(int(str(text)) if is_number else text, name, Role.OTHER)
    if request.json is not UNSET:
        yield from fields.breaches(request.json, "", Role.OTHER)


class _Fields:
    def __init__(self, call: Call, words: set[str], *, pid_is_bound: bool) -> None:
        self._spec = call.spec
        self._words = words
        self._pid_is_bound = pid_is_bound

    def breaches(self, value: object, key: str, outer: Role) -> Iterator[str]:
        role = self._spec.role(key, outer)
        if isinstance(value, dict):
            for name, item in value.items():
                if role is Role.VARIABLES and name not in vocabulary.VARIABLES:
                    yield f"the variable {shown(name)}"
                yield from self.breaches(item, name, role)
        elif isinstance(value, list):
            # An array is a program and its arguments, to a server that runs it.
            for item in value:
                if role is Role.COMMAND and isinstance(item, str) and item != "true":
                    yield f"{key} = {shown(value)}"
                yield from self.breaches(item, key, outer)
        elif not self._allows(value, key, role):
            yield f"{key} = {shown(value)}"

    def _allows(self, value: object, key: str, role: Role) -> bool:
        if isinstance(value, str):
            return self._allows_text(value, role)
        if role is Role.PID and value is not None:
            return self._pid_is_bound and key == "pid" and value == NO_PID
        is_setting = role is Role.OTHER and self._spec.area is Area.LIFECYCLE
        if role is Role.OTHER and not is_setting and guess(key) is Role.PID:
            return value is None
        return not isinstance(value, int | float) or is_setting or value <= BOUNDS.get(role, value)

    def _allows_text(self, text: str, role: Role) -> bool:
        match role:
            case Role.TEXT:
                return True
            case Role.ID:
                return "/" not in text and ".." not in text
            case Role.MADE:
                return bool(_MADE.fullmatch(text))
            case Role.COMMAND:
                return text in vocabulary.COMMANDS
            case Role.SHELL:
                return text in vocabulary.SHELLS
            case Role.UPSTREAM:
                return text == vocabulary.UPSTREAM
            case Role.PATH:
                return text == "" or is_scratch_path(text)
            case Role.WORD if text in vocabulary.WORDS or vocabulary.INERT.fullmatch(text):
                return True
        return text in self._words or is_scratch_path(text) or bool(_NAMED_AFTER_UUID.fullmatch(text))
