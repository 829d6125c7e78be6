"""Where environments run: in this process's yr, or on a cluster.

Both keep what they know of an environment in the entry `FILES` of a directory. That directory is
the environment's home, or a saved copy: a snapshot or a restore point.
"""

from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Literal, Protocol

import msgspec

from adx_shim.engine.channel import Guest
from adx_shim.spec import Spec

FILES = "root"

# The network that a backend gives an environment: only its own loopback, this machine's unless it is
# blocked, or one that the shim cannot take away: a cluster's sandbox has its own loopback, and an
# unconfined process has none.
Reach = Literal["none", "host", "sandbox", "unconfined"]


class Node(msgspec.Struct):
    """A machine, with its resources in millicores and MiB."""

    id: str
    status: int
    capacity: dict[str, float]
    allocatable: dict[str, float]
    labels: dict[str, str] = {}


class CannotApply(Exception):
    """What a create asked under `topic` turned out to be impossible."""

    def __init__(self, topic: str, reason: str) -> None:
        super().__init__(reason)
        self.topic = topic
        self.reason = reason


class Backend(Protocol):
    # What holds an environment to its CPU, memory and processes, for the log and /healthz.
    limit_mechanism: str
    network: Reach
    runs_probes: bool

    def why_not(self, topic: str, spec: Spec, restoring: bool) -> str | None:
        """None if what `spec` asks under `topic` will take effect, or else the cause and its remedy.

        A topic is the name of a create field. One that the backend does not know must get a reason.
        `restoring` says that the environment is made from a snapshot.
        """

    async def prepare(self, spec: Spec) -> Spec:
        """Fetch what a new environment needs, and return `spec` pinned to it. May raise `CannotApply`."""

    async def furnish(self, home: Path, saved: Path | None) -> None:
        """Fill a new home, from a saved copy if there is one."""

    async def launch(
        self, identifier: str, spec: Spec, home: Path, volumes: Mapping[str, Path], trace_id: str | None
    ) -> Guest: ...

    async def save(self, guest: Guest | None, home: Path, into: Path, seconds: int, pause: bool) -> int:
        """Copy the environment and return the copy's size. A failure leaves its files as they were.

        `guest` is frozen meanwhile. With `pause`, the environment is left stopped.
        """

    def way_back(self, home: Path) -> Callable[[], Awaitable[None]] | None:
        """How to free what a `launch` or `save` would take up for this paused environment, if anything."""

    async def discard(self, directory: Path) -> None:
        """Free what a home or a saved copy holds outside its directory."""

    async def leave(self, guest: Guest) -> None:
        """Part from a guest because the service is stopping."""

    async def nodes(self, state: Path) -> list[Node]: ...
