"""Scenarios: requests in the spelling of no particular server, and the answers that they got.

A scenario says `/tmp/ws` for its scratch root, plain ids, and `@name` for an environment or snapshot that
one of its steps made. Paths of the data plane are spelled as bare execd has them, without `/direct/{id}`.
"""

from typing import Any, Literal

from msgspec import UNSET, Struct, field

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


class Record(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Conversation(Record, frozen=True, kw_only=True):
    """What to say on a WebSocket. Listening ends when it closes or the frames so far match `until`."""

    # Text frames as strings or JSON objects. `{"stdin": TEXT}` is a binary frame.
    send: list[str | dict[str, Any]] = []
    until: str | None = None


class Request(Record, frozen=True, kw_only=True):
    method: str = "POST"
    path: str = "/invoke"
    # None leaves out a header that is sent by default.
    headers: dict[str, str | None] = {}
    json: Any = UNSET
    body_hex: str | None = None
    socket: Conversation | None = None

    def header(self, name: str) -> str | None:
        return next((value for key, value in self.headers.items() if key.lower() == name.lower()), None)


class Answer(Record, frozen=True, kw_only=True):
    status: int | None
    headers: dict[str, str] = {}
    json: Any = UNSET
    body_hex: str | None = None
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
    body_hex: str | None = None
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
