"""Scenarios: requests in the spelling of no particular server, and the answers that they got.

A scenario says `/tmp/ws` for its scratch root, plain ids, and `@name` for an environment or snapshot that
one of its steps made. Paths of the data plane are spelled as bare execd has them, without `/direct/{id}`.
"""

import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, Struct, field

from adx_conformance.checks.schemas import check_written
from adx_conformance.values import pointers

ROOT = "/tmp/ws"
# A real root is this many characters longer, on every server.
ROOT_GROWTH = 45
# The environment that a scenario runs in.
OWN = "@own"

# `cwd`: the server's directory is the scratch root. `variables`: the recorded ones are set.
# `unshared`: no other scenario uses the server. `bare`: no gateway. `shim`: the shim's own design.
Need = Literal[
    "cwd", "variables", "unshared", "unprivileged", "bare", "shim", "token", "exact-root", "server-limit"
]


HEX = re.compile(r"^(?:[0-9a-fA-F]{2})*+\Z")
Hex = Annotated[str, Meta(pattern=HEX.pattern)]


class Record(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Conversation(Record, frozen=True, kw_only=True):
    """What to say on a WebSocket. Listening ends when it closes or the frames so far match `until`."""

    # Text frames as strings or JSON objects. `{"stdin": TEXT}` is a binary frame.
    send: list[str | dict[str, Any]] = []
    until: str | None = None

    def __post_init__(self) -> None:
        try:
            re.compile(self.until or "")
        except re.error as error:
            raise ValueError(f"`until` is not a regular expression: {error}") from None


class Request(Record, frozen=True, kw_only=True):
    method: Annotated[str, Meta(pattern="^[A-Z]+$")] = "POST"
    path: Annotated[str, Meta(pattern=r"^/[!-~]*\Z")] = "/invoke"
    # None leaves out a header that is sent by default.
    headers: dict[str, str | None] = {}
    json: Any = UNSET
    body_hex: Hex | None = None
    socket: Conversation | None = None

    def __post_init__(self) -> None:
        for name, value in self.headers.items():
            if not (re.fullmatch(r"[A-Za-z0-9_-]+", name) and (value or "").replace("\t", "").isprintable()):
                raise ValueError(f"the header {name!r}: {value!r} cannot be sent")
        if self.chunked:
            self.body()

    def body(self) -> bytes | None:
        """The body without any chunk framing."""
        if self.json is not UNSET:
            return msgspec.json.encode(self.json)
        if self.body_hex is None:
            return None
        rest, chunks = bytes.fromhex(self.body_hex), []
        if not self.chunked:
            return rest
        while size := int(rest.partition(b"\r\n")[0], 16):
            rest = rest.partition(b"\r\n")[2]
            chunks.append(rest[:size])
            rest = rest[size + 2 :]
        return b"".join(chunks)

    @property
    def chunked(self) -> bool:
        return self.header("Transfer-Encoding") == "chunked"

    def header(self, name: str) -> str | None:
        return next((value for key, value in self.headers.items() if key.lower() == name.lower()), None)


class Answer(Record, frozen=True, kw_only=True):
    status: int | None
    headers: dict[str, str] = {}
    json: Any = UNSET
    body_hex: Hex | None = None
    # The connection ended without an answer.
    closed: bool = False
    # Why the harness stopped waiting.
    abandoned: str | None = None
    # What the envelope's `data` or the final server-sent event holds, decoded.
    result: Any = UNSET

    @property
    def succeeded(self) -> bool:
        failed = any(isinstance(part, dict) and part.get("error") for part in (self.json, self.result))
        return self.status is not None and self.status < 300 and not failed


class Expectation(Record, frozen=True, kw_only=True):
    """Part of the right answer. Keys that it leaves out are free; `{"$matches": SCHEMA}` allows a range."""

    status: int | list[int] = 200
    headers: dict[str, Any] = {}
    json: Any = UNSET
    result: Any = UNSET
    body_hex: Hex | None = None
    # What a server that wrongly succeeds must at least get right.
    otherwise: Any = UNSET


class Step(Record, frozen=True, kw_only=True):
    request: Request
    response: Answer | None = None
    expect: Expectation | None = None
    # Places in this request to set from earlier answers: {"/json/args/pid": "/0/json/pid"}.
    bind: dict[str, str] = {}
    # The `@name` of the environment or snapshot that this step makes.
    makes: str | None = field(default=None, name="as")
    # Ask again for as long as the answer is `running`.
    settle: bool = False

    def __post_init__(self) -> None:
        for place in self.bind:
            parent = pointers.resolve({"json": self.request.json}, place.rpartition("/")[0])
            if not (place.startswith("/json/") and isinstance(parent, dict)):
                raise ValueError(f"`bind` names {place}, which is not in an object of the request's JSON")
        if self.expect:
            _check_schemas([self.expect.headers, self.expect.json, self.expect.result, self.expect.otherwise])


def _check_schemas(value: Any) -> None:
    if isinstance(value, dict) and "$matches" in value:
        check_written(value["$matches"])
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _check_schemas(item)


class Scenario(Record, frozen=True, kw_only=True):
    """Every request of a plain scenario must pass the confinement."""

    id: str
    setup: str = ""
    steps: list[Step]
    volatile: list[str] = []
    server_env: dict[str, str] = {}
    needs: list[Need] = []

    @property
    def recorded(self) -> bool:
        return all(step.response for step in self.steps)


class TrustedScenario(Scenario, frozen=True, kw_only=True):
    """A recording, a rule or a proof: a script that somebody wrote, sent as it stands."""


def invoke(action: str, **args: Any) -> Step:
    return Step(request=Request(json={"action": action, "args": args}))
