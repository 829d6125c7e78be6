"""The record of one operation, and the default that an operation gets from its schema."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum, auto
from random import Random
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from adx_conformance.contract.model import Operation
from adx_conformance.operations.roles import ROLES, Role, guess
from adx_conformance.scenarios.scenario import Step
from adx_conformance.values.difference import Difference

# The query, or an action's `args`. For `fit` and `undone_by`, an endpoint has its `body` and its path's ids.
Args = dict[str, Any]


class Area(Enum):
    """A part of a server's state."""

    FILES = auto()
    COMMANDS = auto()
    SHELLS = auto()
    LIFECYCLE = auto()


class Requires(Enum):
    """What must exist before an operation can succeed."""

    NOTHING = auto()
    FILES = auto()
    FINISHED_COMMAND = auto()
    RUNNING_COMMAND = auto()
    SHELL = auto()
    SHELL_HISTORY = auto()
    UPLOAD = auto()
    ENVIRONMENT = auto()
    PAUSED_ENVIRONMENT = auto()
    RESTORE_POINT = auto()
    SNAPSHOT = auto()
    PROTECTED_SNAPSHOT = auto()


class Names(Enum):
    """What a path mostly has to name."""

    FILE = auto()
    DIRECTORY = auto()
    ENTRY = auto()
    NEW = auto()
    ANY = auto()


class OperationSpec(Struct, frozen=True, kw_only=True):
    id: str
    # The state that it works on. None is any or all of it.
    area: Area | None = None
    changes_state: bool = False
    requires: Requires = Requires.NOTHING
    # It ends what it requires, so each valid case needs a new one.
    consumes: bool = False
    # Beyond the roles that a field has in every operation.
    roles: Mapping[str, Role] = {}
    names: Names = Names.FILE
    # Makes generated arguments mean something together, and have one right answer.
    fit: Callable[[Args, Random], None] = lambda args, random: None
    # The steps that show the effect of a valid request.
    shown_by: Callable[[Args], Iterable[Step]] = lambda args: ()
    # Limits that the contract states only in prose.
    also_invalid: Callable[[Args], Iterable[Difference]] = lambda args: ()
    # A number whose bounds the contract's prose says that a server clamps it to.
    clamps: str | None = None
    # The field of its result that holds the id of what it makes, and the collection to delete that from.
    makes: tuple[str, str] | None = None
    # It deletes the environment that its path names.
    deletes: bool = False
    # From its body, the operation whose copy of the files it brings back, if any.
    restores: Callable[[object], str] = lambda body: ""
    # The request that ends what it started, from its real arguments and its answer.
    undone_by: Callable[[Args, Args], Step] | None = None
    # Operations of one family describe things in the same fields, so one fault there shows in all.
    family: str = ""
    # At most this many valid cases, where one costs as much as a hundred other requests.
    sample: int | None = None
    # Times --answer-timeout.
    slowness: int = 1
    # The argument that says how many seconds its answer may wait.
    waits: str = ""
    # It saves or restores an environment's files, or is about such a copy.
    keeps_files: bool = False
    # It is in the `core` profile.
    core: bool = False
    # It is a WebSocket, which only written scenarios use.
    socket: bool = False
    # Why it is never sent.
    withheld: str = ""
    # `oracles/model` knows its right answers. Without that, `shown_by` may state them in `expect`.
    modelled: bool = False
    # False if no record describes it.
    known: bool = True

    def role(self, key: str, outer: Role = Role.OTHER) -> Role:
        """What lies inside a field that has a role keeps that role."""
        if outer is not Role.OTHER and outer is not Role.WORD:
            return Role.TEXT if outer is Role.VARIABLES else outer
        return ROLES.get(key) or self.roles.get(key, outer)


def completed(spec: OperationSpec | None, operation: Operation) -> OperationSpec:
    """Give a role to each field that the contract has and the record lacks."""
    spec = spec or _default(operation)
    if spec.area is Area.LIFECYCLE and spec.known:
        return spec
    fields = {
        name: guess(name) for name in _arguments(operation) if name not in {*ROLES, "action", "args", "type"}
    }
    return replace(spec, roles=fields | dict(spec.roles))


def _default(operation: Operation) -> OperationSpec:
    fields = set(_arguments(operation))
    roles = {ROLES.get(name) or guess(name) for name in fields}
    is_inside = operation.path.startswith("/direct/")
    candidates = {
        Requires.SNAPSHOT: "{snapshotId}" in operation.path,
        Requires.ENVIRONMENT: "{environmentId}" in operation.path and not is_inside,
        Requires.RUNNING_COMMAND: bool(fields & {"command_id", "pid"}),
        Requires.SHELL: "session_id" in fields,
        Requires.FILES: is_inside and Role.PATH in roles,
    }
    requires = next((needed for needed, fits in candidates.items() if fits), Requires.NOTHING)
    changes_state = operation.method not in {"GET", "HEAD"}
    withheld = ""
    if changes_state and not is_inside and requires is Requires.NOTHING:
        withheld = "it changes the server, and not something that the run made"
    elif "101" in operation.responses:
        withheld = "it is a WebSocket, whose frames the contract does not describe"
    return OperationSpec(
        id=operation.id,
        area=None if is_inside else Area.LIFECYCLE,
        changes_state=changes_state,
        requires=requires,
        consumes=changes_state and not is_inside,
        names=Names.ANY,
        sample=None if is_inside or not changes_state else 12,
        withheld=withheld,
        known=False,
    )


def _arguments(operation: Operation) -> Iterator[str]:
    yield from (parameter.name for parameter in operation.parameters if parameter.location == "query")
    for schema in schemas_in(operation.request):
        yield from properties if isinstance(properties := schema.get("properties"), dict) else ()


def schemas_in(value: object) -> Iterator[dict[str, object]]:
    if isinstance(value, dict):
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from schemas_in(inner)
