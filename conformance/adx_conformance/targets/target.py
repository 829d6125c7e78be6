"""A target: a live or recorded server, what it supports, and to whose authority it is held."""

import secrets
from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import TYPE_CHECKING

from msgspec import Struct, field

from adx_conformance.scenarios.scenario import WHY_SKIPPED, Need, Scenario
from adx_conformance.targets.exchange import Exchange
from adx_conformance.targets.processes import Process
from adx_reports.record import Authority

if TYPE_CHECKING:
    from adx_conformance.targets.client import Client

# The names by which the built-in allowlist and the reports know our shim and upstream's server.
SHIM, EXECD = "py", "execd"
CONTRACT = frozenset[Authority]({"contract"})
LIKE_EXECD = frozenset[Authority]({"contract", "execd"})
AS_DESIGNED = frozenset[Authority]({"contract", "execd", "design"})


class Kind(Enum):
    SHIM = auto()
    EXECD = auto()
    OTHER = auto()


def scratch_name(number: int, length: int) -> str:
    """Spell a number with letters that `/tmp/ws` has already, so that globs match a real root alike."""
    return "".join("mpt"[number // 3**place % 3] for place in range(length))


class Server(Struct, kw_only=True):
    """One running server, and what the run keeps on it."""

    client: "Client"
    process: Process | None = None
    # It has no `/direct/{id}` in its paths.
    bare: bool = False
    home: str = field(default_factory=lambda: f"/tmp/tmp{scratch_name(secrets.randbits(64), 24)}")
    prefix: str = field(default_factory=lambda: f"adx{secrets.token_hex(4)}")
    workspaces: int = 0
    # The environment that scenarios share, once there is one.
    shared: str | None = None


class Target(Struct, kw_only=True, eq=False):
    name: str
    kind: Kind
    # Whose word makes a difference a finding. The contract's always does.
    authorities: frozenset[Authority]
    # Operations that it is not asked for, each with the reason.
    unsupported: dict[str, str] = {}
    capabilities: set[Need] = set()
    version: str = "unknown"
    detail: str = ""
    # Where the user said that it is, and the image for its environments.
    url: str | None = None
    image: str | None = None
    # For a server that the harness owns: starts one, as the given scenario needs it.
    launch: Callable[[Scenario | None], Process] | None = None
    live: bool = True
    server: Server | None = None
    # What the run has learnt: operations that have succeeded, those that it gave up on, setups that do not
    # work (under "" if none does), and why the server is gone.
    succeeded: set[str] = set()
    given_up: set[str] = set()
    bad_setups: dict[str, Exchange] = {}
    lost: str = ""

    @property
    def is_platform(self) -> bool:
        return self.kind is Kind.EXECD and Need.GATEWAY in self.capabilities

    @property
    def running(self) -> Server:
        assert self.server
        return self.server

    def lacks(self, needs: Iterable[Need]) -> str | None:
        return next((WHY_SKIPPED[need] for need in sorted(needs) if need not in self.capabilities), None)
