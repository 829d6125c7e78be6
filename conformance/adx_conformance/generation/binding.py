"""Turns a raw case into a step that names what exists and stays inside the confinement.

Binding keeps what makes a case valid or invalid: wrong types, empty strings and lengths near a limit.
"""

import math
import re
from random import Random
from typing import Any
from urllib.parse import quote, urlencode

import msgspec
from msgspec import UNSET

from adx_conformance.calls import Router, parse_json
from adx_conformance.contract.model import Operation
from adx_conformance.generation import confinement, tree, vocabulary
from adx_conformance.generation.cases import Case
from adx_conformance.generation.confinement import Role
from adx_conformance.scenario import HEX, OWN, ROOT, ROOT_GROWTH, Request, Step

FILES = [*tree.names("file"), "to-file", "to-dir/d.log"]
DIRECTORIES = [*tree.names("dir"), "to-dir", "a", "", "", "", ""]
ODD = [*tree.TREE, "missing", "missing/below", "a.py/below", "dangling/below", "x" * 256]
# What an operation mostly needs its path to be. `new` is a name that is not there yet.
WANTS = {
    "new": "file.write file.write_chunk file.mkdir uploadFile commitUpload getUploadStatus createEnvironment",
    "directory": "file.list file.search process.exec process.start",
    "entry": "file.stat file.exists file.remove file.rename",
}
PATH_KINDS = {operation: kind for kind, operations in WANTS.items() for operation in operations.split()}
# Above this a string is taken to be a test of a length limit.
LONG = 100
# Under this a timeout races with a quick command, so only the slow command gets one.
SHORT_WAIT = 0.2


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


class Binder:
    def __init__(self, router: Router, operation: Operation, random: Random) -> None:
        self.operation = operation
        self._random = random
        self._words = confinement.words_of(router, operation.id)
        self._serial = 0
        # Off for invalid cases. One that would fail anyway cannot show that its fault is accepted.
        self.mischief = True
        self._given: dict[str, str] = {}
        self._path_kind = PATH_KINDS.get(operation.id, "file")

    def step(self, case: Case, *, pid_from: int | None = None, **given: str) -> Step:
        """`given` names the things that this step is to act on, by field."""
        self._given = {"environmentId": OWN} | given
        self._pid_from = pid_from
        self._bind: dict[str, str] = {}
        is_archive = case.query.get("type") == "tar"
        self._path_kind = PATH_KINDS.get(self.operation.id, "directory" if is_archive else "file")
        path = re.sub(r"{(\w+)}", lambda name: self._given.get(name[1], "@absent"), self.operation.path)
        path = path.removeprefix(f"/direct/{OWN}")
        if query := self._texts(case.query):
            path += "?" + urlencode(query, safe="/@", quote_via=quote)
        headers: dict[str, str | None] = {
            name: self._header(name, text) for name, text in self._texts(case.headers).items()
        }
        json, body_hex = self._body(case.body)
        if self.operation.id == "uploadFile":
            data = self._random.randbytes(self._random.choice([0, 1, 40, confinement.MAX_NOT_AN_ARCHIVE]))
            body_hex = (vocabulary.ARCHIVE if is_archive else data).hex()
            headers["Content-Type"] = "application/octet-stream"
        request = Request(
            method=self.operation.method, path=path, headers=headers, json=json, body_hex=body_hex
        )
        return Step(request=request, bind=self._bind)

    def _body(self, body: Any) -> tuple[Any, str | None]:
        if isinstance(body, bytes):
            malformed = body[: confinement.MAX_MALFORMED_BYTES]
            body = parse_json(malformed)
            if body is UNSET:
                return UNSET, malformed.hex()
        bound = self._value(body, "", Role.OTHER)
        if isinstance(bound, dict) and isinstance(bound.get("args"), dict):
            self._fit_together(bound["args"])
        return bound, None

    def _texts(self, parameters: dict[str, Any]) -> dict[str, str]:
        texts = {}
        # A parameter that the contract does not name makes nothing invalid, and a server might act on it.
        declared = {parameter.name for parameter in self.operation.parameters}
        for name, value in parameters.items():
            if name not in declared:
                continue
            role = confinement.role_of(name, Role.OTHER)
            text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
            if role in {Role.OTHER, *confinement.BOUNDS} and re.fullmatch(r"-?[0-9]{1,100}", text):
                texts[name] = str(self._number(int(text), name, role) or 0)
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

    def _value(self, value: Any, key: str, outer: Role) -> Any:
        role = confinement.role_of(key, outer)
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
        if role is Role.PID and value is not None:
            return self._pid(value, key, outer)
        return self._number(value, key, role) if is_number(value) else value

    def _pid(self, value: Any, key: str, outer: Role) -> int | None:
        if type(value) is not int or self._pid_from is None or (key, outer) != ("pid", Role.OTHER):
            return None
        self._bind = {"/json/args/pid": f"/{self._pid_from}/json/pid"}
        return confinement.NO_PID

    def _number(self, number: float, key: str, role: Role) -> float | None:
        is_unknown = role is Role.OTHER and self.operation.actions and key not in confinement.PLAIN_NUMBERS
        if is_unknown or (isinstance(number, float) and not math.isfinite(number)):
            return None
        as_given = type(number) if number == int(number) else float
        if role is Role.OFFSET and self._given.get(key) and number >= 0:
            return int(self._given[key])
        if role is Role.OFFSET and number > 0:
            return as_given(self._random.choice([1, 3, 11, 12, 300, tree.LARGE]) + number % 1)
        if role in confinement.BOUNDS:
            return as_given(min(number, confinement.BOUNDS[role]))
        # Real limits need small values to bite on a small tree. The bounds themselves stay as they are.
        if key in {"depth", "max_results", "max_entries", "limit", "pageSize"} and 2 < number < 63:
            return as_given(self._random.choice([1, 2, 3, 4, 8, 24, 25]) + number % 1)
        # A deadline that the request may or may not meet has no right answer.
        least = {"timeout_ms": 10_000, "idleTimeoutSeconds": 600}.get(
            key, 30 if key.endswith("Seconds") else 0
        )
        return number + least if 1 <= number < least else number

    def _string(self, text: str, key: str, role: Role) -> str:
        choose = self._random.choice
        if role is Role.COMMAND:
            return self._command(text)
        if role is Role.SHELL:
            return choose(vocabulary.SHELLS) if self.mischief else vocabulary.SHELLS[0]
        if role is Role.UPSTREAM:
            return vocabulary.UPSTREAM
        if role is Role.TEXT and key == "data" and self._random.random() < 0.5:
            is_hex = self.operation.id == "file.write_chunk"
            data = choose(vocabulary.CONTENTS)
            return text if is_hex and not HEX.fullmatch(text) else data.encode().hex() if is_hex else data
        if role is Role.TEXT:
            is_pattern = key in {"pattern", "exclude_patterns"}
            keep = not is_pattern or len(text) > LONG or self._random.random() < 0.1
            return text if keep else choose(vocabulary.PATTERNS)
        if not text:
            return text
        if key in self._given and role in {Role.ID, Role.MADE}:
            return self._given[key]
        if role is Role.MADE:
            return "@absent"
        if role is Role.ID:
            # An upload's id becomes part of a file's name, and how is each server's own affair.
            return self._fresh_id("upload" if key == "uploadId" else text)
        if role is Role.PATH:
            return self._path(text, key)
        if role is Role.OTHER and (text in self._words or (key == "ports" and text.isdecimal())):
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

    def _command(self, text: str) -> str:
        choose = self._random.choice
        if self.operation.id.startswith("shell."):
            return choose(list(vocabulary.SHELL_COMMANDS))
        return choose(
            [command for command in vocabulary.FIXED_COMMANDS if command or (self.mischief and not text)]
        )

    def _path(self, text: str, key: str) -> str:
        random = self._random
        if len(text) > 1000:
            return f"{ROOT}/".ljust(len(text) - ROOT_GROWTH, "x")
        if key == "path" and key in self._given:
            return self._given[key]
        kind = "new" if key == "new_path" else self._path_kind
        self._serial += 1
        if self.operation.id == "createEnvironment":
            name = f"made-{self._serial}"
        elif self.mischief and random.random() < 0.2:
            name = random.choice(ODD)
        elif kind == "new":
            fuzzed = text.replace("/", "_")[:40] + f"-{self._serial}"
            name = random.choice(
                [fuzzed, f"new-{self._serial}", f"a/new/in-{self._serial}", random.choice(FILES)]
            )
        else:
            name = random.choice({"file": FILES, "directory": DIRECTORIES, "entry": list(tree.TREE)}[kind])
        return ROOT + random.choice(["/"] * 8 + ["//", "/./"]) + name if name else ROOT

    def _fit_together(self, args: dict[str, Any]) -> None:
        """Make the arguments of one action mean something together, and have one right answer."""
        random, operation = self._random, self.operation.id
        if operation == "file.write" and args.get("binary") is True and isinstance(args.get("data"), str):
            digits = args["data"].encode().hex()
            args["data"] = random.choice([digits, digits, digits.upper(), digits + "00ff0d0a", args["data"]])
        commands = [name for name in ("cmd", "command") if isinstance(args.get(name), str)]
        if operation in {"process.exec", "process.start"} and commands:
            showing = [vocabulary.SHOW_VARIABLES] * any(args.get(name) for name in ("env", "envs"))
            showing += [vocabulary.SHOW_DIRECTORY] * any(args.get(name) for name in ("cwd", "working_dir"))
            if showing and random.random() < 0.7:
                args |= dict.fromkeys(commands, random.choice(showing))
        for name in ("timeout", "wait_timeout"):
            if not is_number(args.get(name)) or args[name] < 0:
                continue
            if operation not in {"process.exec", "process.start"}:
                args[name] = min(args[name], SHORT_WAIT)
            elif (
                commands
                and args[name] < 1
                and (args[name] or operation == "process.exec")
                and random.random() < 0.5
            ):
                args |= dict.fromkeys(commands, vocabulary.SLOW) | {name: args[name] and SHORT_WAIT}
            elif args[name] or operation == "process.exec":
                args[name] = max(args[name], confinement.MAX_WAIT / 2)
