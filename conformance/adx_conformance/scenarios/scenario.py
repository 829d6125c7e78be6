"""Scenarios: requests in the spelling of no particular server, and the answers that they got.

A scenario says `/tmp/ws` for its scratch root, plain ids, and `@name` for an environment or snapshot that
one of its steps made. Paths of the data plane are spelled as bare execd has them, without `/direct/{id}`.
"""

import re
from enum import StrEnum
from typing import Annotated

import msgspec
from msgspec import UNSET, Meta, Struct, field

from adx_conformance.scenarios import tree
from adx_conformance.values import pointers
from adx_conformance.values.schemas import check_written
from adx_reports.record import Authority

ROOT = "/tmp/ws"
# A real root is this many characters longer, on every server.
ROOT_GROWTH = 45
# A UUID that begins like this gets a new beginning each time that its scenario is played.
UUID_HEAD = "00000000-0000-4000-8000-"
# The server itself, as the one address that a scenario may have it call.
SELF = "http://self.invalid"
# Its token, for a program of the scenario that calls it. Empty if it has none.
SELF_TOKEN = "token-of-self.invalid"
# The environment that a scenario runs in.
OWN = "@own"
API = "/api/environment/v1"
ENVIRONMENTS = f"{API}/environments"
# What execd had when it was recorded.
RECORDED_VARIABLES = {
    "PATH": "/usr/bin:/bin",
    "HOME": "/tmp",
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "BASE_VAR": "base",
    "ADX_BASE_VAR": "hidden",
}

# Pairs of digits. Taking many at once first is several times faster on a long body.
HEX = re.compile(r"^(?:[0-9a-fA-F]{256})*+(?:[0-9a-fA-F]{2})*+\Z")
_HEADER = re.compile(r"[A-Za-z0-9_-]+")
Hex = Annotated[str, Meta(pattern=HEX.pattern)]
Seconds = Annotated[float, Meta(gt=0, le=3600)]


class Origin(StrEnum):
    """Written and recorded scenarios are scripts, sent as they stand. Generated ones are confined."""

    WRITTEN = "written"
    RECORDED = "recorded"
    GENERATED = "generated"


class Need(StrEnum):
    """What a scenario needs of a server, and so a capability of a target."""

    CWD = "cwd"
    VARIABLES = "variables"
    UNSHARED = "unshared"
    UNPRIVILEGED = "unprivileged"
    BARE = "bare"
    GATEWAY = "gateway"
    DIRECT = "direct"
    SHIM = "shim"
    EXECD_DIALECT = "execd-dialect"
    IGNORES = "ignores"
    OWN_NETWORK = "own-network"
    OWN_FILES = "own-files"
    UNISOLATED = "unisolated"
    TOKEN = "token"
    LENIENT_CLIENT = "lenient-client"
    EXACT_ROOT = "exact-root"
    SERVER_LIMIT = "server-limit"


WHY_SKIPPED = {
    Need.CWD: "needs the scratch root as the server's own directory",
    Need.VARIABLES: "needs the recorded server variables",
    Need.UNSHARED: "needs a server or an environment to itself",
    Need.UNPRIVILEGED: "needs an unprivileged user",
    Need.BARE: "is about bare execd's routing, auth or gateway headers",
    Need.GATEWAY: "is about what a gateway adds to bare execd",
    Need.DIRECT: "is about connections or request ids, which a platform's gateway changes",
    Need.SHIM: "is about the shim's own design",
    Need.IGNORES: "needs a shim that is served with --ignore all",
    Need.OWN_NETWORK: "needs an environment with a network of its own",
    Need.OWN_FILES: "needs a server that snapshots environments, and so keeps their files apart",
    Need.UNISOLATED: "needs a shim that the harness can start with --isolation none",
    Need.EXECD_DIALECT: "is about the execd dialect",
    Need.LENIENT_CLIENT: "gets a body in answer to HEAD, which no HTTP client can read",
    Need.TOKEN: "needs a server with a token",
    Need.EXACT_ROOT: f"needs exactly {ROOT} as its root",
    Need.SERVER_LIMIT: "needs a server with lower limits",
}


class Record(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Conversation(Record, frozen=True, kw_only=True):
    """What to say on a WebSocket. Listening ends when it closes or the frames so far match `until`."""

    # Text frames as strings or JSON objects. `{"stdin": TEXT}` is a binary frame.
    send: list[str | dict[str, object]] = []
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
    json: object = UNSET
    body_hex: Hex | None = None
    socket: Conversation | None = None
    # Wait this long after the first half of the body.
    stall: Seconds | None = None
    # Once the answer's headers have come, wait this long. Then read its body, or leave without it.
    linger: Seconds | None = None
    leave: bool = False

    def __post_init__(self) -> None:
        for name, value in self.headers.items():
            if not (_HEADER.fullmatch(name) and (value or "").replace("\t", "").isprintable()):
                raise ValueError(f"the header {name} cannot be sent as it stands")
        if self.body_hex and self.chunked:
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
        for key, value in self.headers.items():
            if key.lower() == name.lower():
                return value
        return None


class Answer(Record, frozen=True, kw_only=True):
    status: int | None
    headers: dict[str, str] = {}
    json: object = UNSET
    body_hex: Hex | None = None
    # The connection ended without an answer.
    closed: bool = False
    # Why the harness stopped waiting.
    abandoned: str | None = None
    # What the envelope's `data` or the final server-sent event holds, decoded.
    result: object = UNSET

    @property
    def succeeded(self) -> bool:
        if self.status is None or self.status >= 300:
            return False
        json, result = self.json, self.result
        return not (
            # The error in a command's record is the command's, and not the request's.
            (isinstance(json, dict) and json.get("error") and "state_version" not in json)
            or (isinstance(result, dict) and result.get("error"))
        )


class Expectation(Record, frozen=True, kw_only=True):
    """Part of the right answer. Keys that it leaves out are free.

    `{"$matches": SCHEMA}` allows a range, and `{"$like": TEXT}` any wording. `{"$usual": VALUE}` is execd's
    value where the contract is silent, or promises only what `"$promised"` beside it says.
    """

    status: int | list[int] = 200
    headers: dict[str, object] = {}
    json: object = UNSET
    result: object = UNSET
    body_hex: Hex | None = None
    # What a server that wrongly succeeds must at least get right.
    otherwise: object = UNSET
    # The contract does not say whether the request succeeds. What it says of a success still holds.
    optional: bool = False
    # It is about the answer as it came, with a shell's framing and line ends.
    verbatim: bool = False
    # The answer breaks off, which is how a server tells of a failure once it has sent its status.
    cut: bool = False
    authority: Authority | None = None

    @property
    def statuses(self) -> list[int]:
        return [self.status] if isinstance(self.status, int) else self.status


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
    # It is here only to show the effect of the nearest step before it that is no probe.
    probe: bool = False
    # Go on to the next step without waiting for the answer.
    background: bool = False
    # In place of --answer-timeout, where a server is known to hang.
    patience: Seconds | None = None
    # Places of the generated case that were left out, since no harmless value fits them.
    left_out: list[str] = []

    def __post_init__(self) -> None:
        for place in self.bind:
            parent = pointers.resolve({"json": self.request.json}, place.rpartition("/")[0])
            is_in_body = place.startswith("/json/") and isinstance(parent, dict)
            if not (is_in_body or re.fullmatch(r"/path|/query/\w+", place, re.ASCII)):
                raise ValueError(
                    f"`bind` names {place}, which is not /path, in /query or in an object of /json"
                )
        if self.expect:
            _check_schemas([self.expect.headers, self.expect.json, self.expect.result, self.expect.otherwise])


def _check_schemas(value: object) -> None:
    if isinstance(value, dict) and "$matches" in value:
        check_written(value["$matches"])
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _check_schemas(item)


class Scenario(Record, frozen=True, kw_only=True):
    id: str
    origin: Origin = Origin.WRITTEN
    # Who says what its steps `expect`, unless a step names another.
    authority: Authority = "contract"
    # The files of the fixture tree that it starts with.
    tree: list[str] = []
    setup: str = ""
    steps: list[Step]
    volatile: list[str] = []
    server_env: dict[str, str] = {}
    needs: list[Need] = []
    # Its timing premise: the answers are right only if all its steps take no longer than this.
    within: Seconds | None = None
    # What in it a server is apt to hang on, such as `a FIFO`. Hangs on one hazard are one finding.
    hazard: str = ""
    # It takes seconds or much memory, so a run with --only leaves it out.
    costly: bool = False
    # It is played while no other scenario is, so that the server's listings stand still.
    quiet: bool = False

    def __post_init__(self) -> None:
        if unknown := [name for name in self.tree if name not in tree.TREE]:
            raise ValueError(f"the fixture tree has no {unknown[0]}")

    @property
    def recorded(self) -> bool:
        return all(step.response for step in self.steps)

    @property
    def preparation(self) -> str:
        """The shell command that makes its files."""
        return "\n".join(filter(None, [tree.command(tuple(self.tree)), self.setup]))


def invoke(action: str, **args: object) -> Step:
    return Step(request=Request(json={"action": action, "args": args}))


def manage(method: str, path: str, request_id: str = "", makes: str | None = None, **body: object) -> Step:
    headers: dict[str, str | None] = {"X-ADX-Request-ID": request_id} if request_id else {}
    json = body if makes or body else UNSET
    return Step(request=Request(method=method, path=API + path, headers=headers, json=json), makes=makes)


def upload(query: str, data: bytes) -> Step:
    headers: dict[str, str | None] = {"Content-Type": "application/octet-stream"}
    return Step(request=Request(path=f"/upload?{query}", headers=headers, body_hex=data.hex()))
