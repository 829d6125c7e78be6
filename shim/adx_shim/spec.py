"""What an environment was asked to be. The state directory stores this as it stands."""

from typing import Literal, Self

import msgspec

from adx_shim import limits


class Resources(msgspec.Struct, frozen=True, kw_only=True):
    """Millicores and MiB. None was not asked for, and a limit of None is as its request."""

    cpu: int | None = None
    memory: int | None = None
    cpu_limit: int | None = None
    memory_limit: int | None = None

    @property
    def cpu_ceiling(self) -> int:
        return self.cpu_limit or self.cpu or limits.DEFAULT_CPU

    @property
    def memory_ceiling(self) -> int:
        return self.memory_limit or self.memory or limits.DEFAULT_MEMORY


class Image(msgspec.Struct, frozen=True):
    name: str
    # Set once this machine holds the image. Without it the name is for a cluster, or was never applied.
    digest: str | None = None


class Mount(msgspec.Struct, frozen=True, kw_only=True):
    # `other` is a mount outside the contract, which the design hands to a cluster unread.
    type: Literal["bind", "erofs", "tmpfs", "other"]
    target: str = ""
    options: tuple[str, ...] = ()
    image: Image | None = None
    host_path: str | None = None


class Port(msgspec.Struct, frozen=True):
    number: int
    protocol: Literal["tcp", "udp"] = "tcp"

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a checked `8080` or `udp:53`. HTTP and HTTPS are carried by TCP."""
        protocol, _, number = text.rpartition(":")
        return cls(int(number), "udp" if protocol.lower() == "udp" else "tcp")


class Tunnel(msgspec.Struct, frozen=True, kw_only=True):
    proxy_port: int
    # Where the shim relays to. With None, the official client is the other end.
    upstream: str | None
    # The client sends no token with its socket, so the path carries this.
    secret: str


class Network(msgspec.Struct, frozen=True, kw_only=True):
    # None if the request had no policy, so that a snapshot's own holds.
    block: bool | None = None


class Probe(msgspec.Struct, frozen=True, kw_only=True):
    """A command that succeeds, else a path that answers on `port`, else a `port` that accepts."""

    command: tuple[str, ...] = ()
    path: str | None = None
    port: int | None = None
    delay_seconds: int
    period_seconds: int
    timeout_seconds: int


class Workload(msgspec.Struct, frozen=True, kw_only=True):
    """What runs whenever the environment starts. The image fills in what is empty."""

    commands: tuple[tuple[str, ...], ...] = ()
    cwd: str = ""
    readiness: Probe | None = None


class Spec(msgspec.Struct, frozen=True, kw_only=True):
    name: str | None = None
    cwd: str | None = None
    env: dict[str, str] | None = None
    # Whether `env` is all that commands get, or is laid over the defaults.
    env_replaces: bool = False
    labels: dict[str, str] = {}
    # Path inside the environment to the volume's name.
    volumes: dict[str, str] = {}

    idle_seconds: int = 0
    idle_action: Literal["delete", "pause"] = "delete"
    # How long a pause keeps its restore point; None is for ever.
    retention_seconds: int | None = limits.DEFAULT_RETENTION_SECONDS
    copy_seconds: int = limits.DEFAULT_COPY_SECONDS
    # How long a cluster may take to make the instance, and of that to find it a node.
    create_seconds: int = limits.DEFAULT_CREATE_SECONDS
    schedule_seconds: int = limits.DEFAULT_SCHEDULE_SECONDS
    # How long the workload may take to get ready. None if that was not asked, so that a snapshot's holds.
    ready_seconds: int | None = None

    resources: Resources = Resources()
    image: Image | None = None
    workload: Workload | None = None
    mounts: tuple[Mount, ...] = ()
    ports: tuple[Port, ...] = ()
    tunnel: Tunnel | None = None
    network: Network = Network()

    # For a cluster. The design passes `rootfs` and `extra_config` on unread, so they are its text.
    rootfs: str | None = None
    runtime: str = ""
    user: str | None = None
    extra_config: str | None = None


def inherit(saved: Spec, asked: Spec) -> Spec:
    """The specification of an environment that is made from a snapshot."""
    own = ("name", "labels", "volumes", "tunnel")
    own_times = ("idle_seconds", "idle_action", "retention_seconds", "copy_seconds")
    changes = {field: getattr(asked, field) for field in (*own, *own_times)}
    waits = ("create_seconds", "schedule_seconds", "ready_seconds")
    for field in ("cwd", "ports", "network", "mounts", *waits):
        if getattr(asked, field) != getattr(Spec(), field):
            changes[field] = getattr(asked, field)
    if asked.env:
        kept = {} if asked.env_replaces else saved.env or {}
        changes |= {"env": kept | asked.env, "env_replaces": asked.env_replaces or saved.env_replaces}

    old, new = saved.resources, asked.resources
    # A new request takes the old limit away too, which would otherwise outrank it.
    resources = Resources(
        cpu=new.cpu or old.cpu,
        memory=new.memory or old.memory,
        cpu_limit=new.cpu_limit or (None if new.cpu else old.cpu_limit),
        memory_limit=new.memory_limit or (None if new.memory else old.memory_limit),
    )
    return msgspec.structs.replace(saved, resources=resources, **changes)
