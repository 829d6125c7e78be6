"""Turns a raw case into a step that names what exists and stays inside the confinement.

Binding keeps what makes a case valid or invalid: wrong types, empty strings and lengths near a limit.
"""

import re
import zlib
from collections.abc import Iterator
from random import Random
from urllib.parse import quote, urlencode

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from adx_conformance.contract.model import Operation
from adx_conformance.generation.cases import Case
from adx_conformance.operations import vocabulary
from adx_conformance.operations.calls import Router, parse_json, violations
from adx_conformance.operations.catalogue import is_number
from adx_conformance.operations.roles import BOUNDS, NO_PID, Role
from adx_conformance.operations.spec import Area, Names
from adx_conformance.scenarios import tree
from adx_conformance.scenarios.scenario import HEX, OWN, ROOT, ROOT_GROWTH, UUID_HEAD, Request, Step
from adx_conformance.values import pointers

FILES = [*tree.names("file"), "to-file", "to-dir/d.log"]
DIRECTORIES = [*tree.names("dir"), "to-dir", "a", "", "", "", ""]
ODD = [*tree.TREE, "missing", "missing/below", "a.py/below", "dangling/below", "x" * 256]
# Above this a string is taken to be a test of a length limit.
LONG = 100
BYTES = "application/octet-stream"


class Binder:
    def __init__(self, router: Router, operation: Operation, random: Random) -> None:
        self.operation = operation
        self.spec = router.specs[operation.id]
        self._router = router
        self._random = random
        self._words = router.words(operation.id)
        # A walk mixes the steps of several binders, whose ids must not meet.
        self._serial = zlib.crc32(operation.id.encode()) % 1000 * 10_000
        # Off for invalid cases. One that would fail anyway cannot show that its fault is accepted.
        self.mischief = True

    def step(self, case: Case, *, pid_from: int | None = None, **given: str) -> Step:
        """`given` names the things that this step is to act on, by field."""
        self._given = {"environmentId": OWN} | given
        self._pid_from = pid_from
        self._bind: dict[str, str] = {}
        is_archive = case.query.get("type") == "tar"
        self._names = Names.DIRECTORY if is_archive and not self.spec.changes_state else self.spec.names
        self._serial += 1
        for parameter in self.operation.parameters:
            if parameter.location == "path":
                is_uuid = parameter.schema.get("format") == "uuid"
                self._given.setdefault(
                    parameter.name, f"{UUID_HEAD}{self._serial:012}" if is_uuid else "@absent"
                )
        path = re.sub(r"{(\w+)}", lambda name: self._given.get(name[1], "@absent"), self.operation.path)
        path = path.removeprefix(f"/direct/{OWN}")
        if query := self._texts(case.query):
            path += "?" + urlencode(query, safe="/@", quote_via=quote)
        headers: dict[str, str | None] = {
            name: self._header(name, text) for name, text in self._texts(case.headers).items()
        }
        json, body_hex = self._body(case)
        if self.operation.body and BYTES in self.operation.body.content:
            data = self._random.randbytes(self._random.choice([0, 1, 40, vocabulary.MAX_NOT_AN_ARCHIVE]))
            body_hex, headers["Content-Type"] = (vocabulary.ARCHIVE if is_archive else data).hex(), BYTES
        request = Request(
            method=self.operation.method, path=path, headers=headers, json=json, body_hex=body_hex
        )
        step = Step(request=request, bind=self._bind)
        return self._repaired(step, case) if self.spec.roles or not self.spec.known else step

    def _repaired(self, step: Step, case: Case) -> Step:
        """Binding may break a rule of a field that we do not know. Find a word that fits, or leave it out."""
        meant = set(self._broken(replace(step.request, json=case.body)))
        for place in sorted(set(self._broken(step.request)) - meant, reverse=True):
            bound = pointers.resolve(step.request.json, place)
            if bound is UNSET or not place or self.spec.role(pointers.split(place)[-1]) is Role.TEXT:
                continue
            is_free = isinstance(bound, str) and self.spec.role(pointers.split(place)[-1]) is Role.WORD
            for word in [*(vocabulary.WORDS if is_free else ()), UNSET]:
                request = replace(step.request, json=pointers.assign(step.request.json, place, word))
                if word is UNSET or place not in self._broken(request):
                    step = replace(step, request=request, left_out=step.left_out + [place] * (word is UNSET))
                    break
        return step

    def _broken(self, request: Request) -> Iterator[str]:
        return (violation.pointer for violation in violations(self._router.call(request)))

    def _body(self, case: Case) -> tuple[object, str | None]:
        body = case.body
        if case.malformed is not None:
            malformed = bytes.fromhex(case.malformed)[: vocabulary.MAX_MALFORMED_BYTES]
            if (body := parse_json(malformed)) is UNSET:
                return UNSET, malformed.hex()
        bound = self._value(body, "", Role.OTHER)
        if isinstance(bound, dict) and isinstance(bound.get("args"), dict):
            self.spec.fit(bound["args"], self._random)
        elif isinstance(bound, dict) and not self.operation.actions:
            self.spec.fit({"body": bound, **self._given}, self._random)
        return bound, None

    def _texts(self, parameters: dict[str, object]) -> dict[str, str]:
        texts = {}
        # A parameter that the contract does not name makes nothing invalid, and a server might act on it.
        declared = {parameter.name for parameter in self.operation.parameters}
        for name, value in parameters.items():
            if name not in declared:
                continue
            role = self.spec.role(name)
            text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
            if role in {Role.COUNT, *BOUNDS} and re.fullmatch(r"-?[0-9]{1,100}", text):
                texts[name] = str(self._number(int(text), name, role))
            else:
                texts[name] = self._string(text, name, role)
        return texts

    def _header(self, name: str, text: str) -> str:
        text = re.sub(r"[^ -~]", "_", text).strip()
        if name == "X-ADX-Processing-Timeout-Ms" and text.isdecimal() and 0 < int(text) < 30_000:
            # A deadline that the request may or may not meet has no right answer.
            return str(int(text) + 30_000)
        if name == "Range" and re.fullmatch(r"bytes=\d+-\d*", text):
            return f"bytes={self._random.randrange(12)}-{self._random.choice(['', 3, 9, 300])}"
        return text

    def _value(self, value: object, key: str, outer: Role) -> object:
        role = self.spec.role(key, outer)
        if isinstance(value, dict):
            if role is Role.VARIABLES:
                # Those of the wrong type first, so that cutting the rest keeps the case invalid.
                items = sorted(value.values(), key=lambda item: isinstance(item, str))
                value = dict(zip(self._random.sample(vocabulary.VARIABLES, 3), items, strict=False))
            return {name: self._value(item, name, role) for name, item in value.items()}
        if isinstance(value, list):
            is_argv = role is Role.COMMAND
            return [
                "true" if is_argv and isinstance(item, str) else self._value(item, key, outer)
                for item in value
            ]
        if isinstance(value, str):
            return self._string(value, key, role)
        if role is not Role.PID:
            return self._number(value, key, role) if is_number(value) else value
        if type(value) is not int or self._pid_from is None or (key, outer) != ("pid", Role.OTHER):
            return None
        self._bind = {"/json/args/pid": f"/{self._pid_from}/json/pid"}
        return NO_PID

    def _number(self, number: float, key: str, role: Role) -> float:
        as_given = type(number) if number == int(number) else float
        if role is Role.OFFSET and self._given.get(key) and number >= 0:
            return int(self._given[key])
        if role is Role.OFFSET and number > 0:
            return as_given(self._random.choice([1, 3, 11, 12, 300, tree.LARGE]) + number % 1)
        if role in BOUNDS and not (role is Role.OTHER and self.spec.area is Area.LIFECYCLE):
            return as_given(min(number, BOUNDS[role]))
        # Real limits need small values to bite on a small tree. The bounds themselves stay as they are.
        if role is Role.COUNT and key != "timeout_ms" and 2 < number < 63:
            return as_given(self._random.choice([1, 2, 3, 4, 8, 24, 25]) + number % 1)
        # A deadline that the request may or may not meet has no right answer.
        least = {"timeout_ms": 10_000, "idleTimeoutSeconds": 600}.get(key, 30 * key.endswith("Seconds"))
        return number + least if 1 <= number < least else number

    def _string(self, text: str, key: str, role: Role) -> str:
        random = self._random
        if role is Role.COMMAND:
            return random.choice(
                [line for line in vocabulary.FIXED_COMMANDS if line or (self.mischief and not text)]
            )
        if role is Role.SHELL:
            return random.choice(vocabulary.SHELLS) if self.mischief else vocabulary.SHELLS[0]
        if role is Role.UPSTREAM:
            return vocabulary.UPSTREAM
        if role is Role.TEXT and key == "data" and random.random() < 0.5:
            # Where it must be hex and is not, the case is meant to be invalid.
            return (
                text
                if text and not HEX.fullmatch(text) and not self.mischief
                else random.choice(vocabulary.CONTENTS)
            )
        if role is Role.TEXT:
            keep = "pattern" not in key or len(text) > LONG or random.random() < 0.1
            return text if keep else random.choice(vocabulary.PATTERNS)
        if not text:
            return text
        if key in self._given and (role in {Role.ID, Role.MADE} or key == "path") and len(text) <= 1000:
            return self._given[key]
        if role is Role.MADE:
            return "@absent"
        if role is Role.ID:
            # An upload's id becomes part of a file's name, and how is each server's own affair.
            return self._fresh_id("upload" if key == "uploadId" else text)
        if role is Role.PATH:
            return self._path(text, key)
        if text in self._words or (role is Role.WORD and vocabulary.INERT.fullmatch(text)):
            return text
        return (
            vocabulary.NO_ACTION
            if (key, role) == ("action", Role.OTHER)
            else f"{ROOT}/x".ljust(len(text), "x")
        )

    def _fresh_id(self, text: str) -> str:
        self._serial += 1
        text, serial = text.replace("/", "\\").replace("..", "._"), f"-{self._serial}"
        return text[: -len(serial)] + serial if len(text) > LONG else text.rstrip() + serial

    def _path(self, text: str, key: str) -> str:
        random = self._random
        if len(text) > 1000:
            return f"{ROOT}/".ljust(len(text) - ROOT_GROWTH, "x")
        names = Names.NEW if key.startswith(("new", "dst", "dest")) else self._names
        names = random.choice([Names.FILE, Names.DIRECTORY, Names.NEW]) if names is Names.ANY else names
        self._serial += 1
        if self.spec.area is Area.LIFECYCLE:
            name = f"made-{self._serial}"
        elif self.mischief and random.random() < 0.2:
            name = random.choice(ODD)
        elif names is Names.NEW:
            fuzzed = text.replace("/", "_")[:40] + f"-{self._serial}"
            name = random.choice(
                [fuzzed, f"new-{self._serial}", f"a/new/in-{self._serial}", random.choice(FILES)]
            )
        else:
            name = random.choice(
                {Names.FILE: FILES, Names.DIRECTORY: DIRECTORIES}.get(names, list(tree.TREE))
            )
        return ROOT + random.choice(["/"] * 8 + ["//", "/./"]) + name if name else ROOT
