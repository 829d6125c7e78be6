"""Observations with one cause, grouped into a finding that a person can act on."""

import hashlib
import json
import re
import shlex
from collections.abc import Iterator
from typing import Any

from msgspec import UNSET, Struct

from adx_conformance.calls import full_path
from adx_conformance.checks.judge import Observation
from adx_conformance.contract.model import JSON
from adx_conformance.scenario import OWN, Answer, Request, Scenario
from adx_conformance.values import pointers
from adx_reports import record

SHOWN_BODY, SHOWN_VALUE = 2000, 300


class Cause(Struct, frozen=True, order=True):
    target: record.TargetName
    operation: str
    check: str
    pointer: str
    # For a wrong status, which one in the place of which.
    statuses: str = ""
    # Empty for a new finding.
    entry: str = ""

    @property
    def id(self) -> str:
        parts = self.target, self.operation, self.check, self.pointer, self.statuses, self.entry
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:10]


def causes(found: Observation) -> Iterator[Cause]:
    difference = found.difference
    where = found.target, found.operation, difference.check
    statuses = f"{difference.got} for {difference.expected}" if difference.check == "status" else ""
    for match in found.matches:
        yield Cause(*where, match.pointer, statuses, match.entry)
    if not found.matches:
        yield Cause(*where, pointers.generalise(difference.pointer), statuses)


class Group(Struct, kw_only=True):
    example: Observation
    scenario: Scenario
    count: int = 1

    def consider(self, found: Observation, scenario: Scenario) -> None:
        """Keep the example that is easiest to read, whichever came first."""
        self.count += 1
        if scenario is not self.scenario and _rank(found, scenario) < _rank(self.example, self.scenario):
            self.example, self.scenario = found, scenario


def _rank(found: Observation, scenario: Scenario) -> tuple[bool, bool, int, int, str]:
    size = len(found.exchanges[found.target].call.request.body() or b"") + len(scenario.setup)
    # The scenario of a known divergence has its name, which says what a missing entry was.
    is_named = not found.matches and scenario.id.startswith("divergence/")
    return not is_named, len(found.exchanges) < 2, found.step or 0, size, scenario.id


def as_finding(cause: Cause, group: Group, *, url: str | None, bare: bool) -> record.Finding:
    found, difference = group.example, group.example.difference
    request = found.exchanges[found.target].call.request
    path = request.path if bare else full_path(request.path)
    expected = difference.wanted or _shown(difference.expected, SHOWN_VALUE)
    got = _shown(difference.got, SHOWN_VALUE)
    if difference.check == "accepts-invalid":
        why = "may not have this field" if expected == pointers.ABSENT else f"needs {expected} here"
        expected, got = f"a 4xx, since the request {why}", f"success with {got}"
    source = "" if group.scenario.id in found.authority else f", in {group.scenario.id}"
    return record.Finding(
        id=cause.id,
        target=cause.target,
        operation=cause.operation,
        check=cause.check,
        pointer=cause.pointer,
        expected=f"{expected} (by {found.authority}{source})",
        got=got,
        count=group.count,
        scenario=group.scenario.id,
        entry=cause.entry or None,
        request=record.Request(
            method=request.method,
            path=path.replace(OWN, "{environmentId}"),
            headers={name: value for name, value in request.headers.items() if value is not None},
            body=_cut((request.body() or b"").decode(errors="replace"), SHOWN_BODY),
        ),
        answers={name: _answer(exchange.answer) for name, exchange in found.exchanges.items()},
        curl=curl(request, path, url),
    )


def curl(request: Request, path: str, url: str | None) -> str:
    """ASCII only, with the token, and ids that are gone by now, left as shell variables."""
    address = shlex.quote(url) if url else '"$ADX_URL"'
    for index, part in enumerate(re.split("(@[a-z]+)", path)):
        address += (
            f'"${"SNAPSHOT" if part == "@snapshot" else "ENVIRONMENT"}"'
            if index % 2
            else shlex.quote(part) * bool(part)
        )
    words = ["curl", "-i", "-X", shlex.quote(request.method), address, "-H", '"X-Auth: $ADX_TOKEN"']
    body = request.body()
    headers = ({"Content-Type": JSON} if body is not None else {}) | request.headers
    for name, value in headers.items():
        # curl drops `Name:`, and sends `Name;` with an empty value.
        words += ["-H", shlex.quote(f"{name}: {value}" if value else name + (":" if value is None else ";"))]
    if request.json is not UNSET:
        return " ".join([*words, "-d", shlex.quote(json.dumps(request.json).replace("\x7f", "\\u007f"))])
    if body is None:
        return " ".join(words)
    escaped = "".join(chr(byte) if bytes([byte]).isalnum() else f"\\{byte:03o}" for byte in body)
    return f"printf '{escaped}' | " + " ".join([*words, "--data-binary", "@-"])


def _answer(answer: Answer) -> record.Answer:
    if answer.status is None:
        return record.Answer(status=None, body=answer.abandoned or "the connection closed without an answer")
    if answer.json is UNSET:
        body = bytes.fromhex((answer.body_hex or "")[: 4 * SHOWN_BODY]).decode(errors="replace")
        return record.Answer(status=answer.status, body=_cut(body, SHOWN_BODY))
    unwrapped = {**answer.json, "data": answer.result} if answer.result is not UNSET else answer.json
    return record.Answer(status=answer.status, body=_shown(unwrapped, SHOWN_BODY))


def _shown(value: Any, limit: int) -> str:
    return (
        pointers.ABSENT
        if value in (pointers.ABSENT, UNSET)
        else _cut(json.dumps(value, ensure_ascii=False), limit)
    )


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}... ({len(text) - limit} more)"
