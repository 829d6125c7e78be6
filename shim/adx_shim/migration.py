"""Reads the specifications that format 1 of the state directory stored."""

from typing import Annotated, Any

import msgspec

from adx_shim import limits
from adx_shim.spec import Image, Port, Resources


def upgrade(record: bytes) -> bytes:
    """Bring a stored record up to date. One that is already, or has no specification, is unchanged."""
    document = msgspec.json.decode(record, type=dict[str, Any])
    spec = document.get("spec")
    if not isinstance(spec, dict) or "resources" in spec:
        return record
    old = msgspec.convert(spec, _Format1)
    document["spec"] = spec | {
        "env_replaces": spec.get("env") is not None,
        # These were never enforced, so a small request must not become a limit that stops its work now.
        "resources": Resources(
            cpu=old.cpu,
            memory=old.memory,
            cpu_limit=max(old.cpu or 0, limits.DEFAULT_CPU),
            memory_limit=max(old.memory or 0, limits.DEFAULT_MEMORY),
        ),
        # No digest: these files were never laid over the image, and must not be now.
        "image": Image(old.image) if old.image else None,
        "ports": [Port.parse(port) for port in old.ports],
    }
    return msgspec.json.encode(document)


class _Format1(msgspec.Struct):
    """The fields that changed. Its tunnel had no effect and stored no upstream, so it is left behind."""

    image: str = ""
    cpu: int | None = None
    memory: int | None = None
    ports: tuple[Annotated[str, msgspec.Meta(pattern="^([A-Za-z]+:)?[0-9]{1,5}$")], ...] = ()
