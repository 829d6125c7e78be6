"""What an environment was asked to be. The state directory stores this as it stands."""

from typing import Literal

import msgspec

from adx_shim import limits


class Spec(msgspec.Struct, frozen=True, kw_only=True):
    name: str | None = None
    cwd: str | None = None
    env: dict[str, str] | None = None
    labels: dict[str, str] = {}
    # Path inside the environment to the volume's name.
    volumes: dict[str, str] = {}

    idle_seconds: int = 0
    idle_action: Literal["delete", "pause"] = "delete"
    # How long a pause keeps its restore point; None is for ever.
    retention_seconds: int | None = limits.DEFAULT_RETENTION_SECONDS
    copy_seconds: int = limits.DEFAULT_COPY_SECONDS

    # For yr. `rootfs` and `extra_config` are the text that it is given.
    image: str = ""
    rootfs: str | None = None
    runtime: str = ""
    user: str | None = None
    cpu: int | None = None
    memory: int | None = None
    ports: tuple[str, ...] = ()
    tunnel_proxy_port: int | None = None
    extra_config: str | None = None
