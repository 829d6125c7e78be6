"""Turns a create request into a specification, and names what will have no effect."""

import re
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import UNSET

from adx_shim import limits
from adx_shim.dialect import Dialect
from adx_shim.environments.volumes import check_mounts
from adx_shim.errors import ApiError
from adx_shim.guest.lifecycle import RESERVED_PREFIX
from adx_shim.http import schemas
from adx_shim.http.body import convert
from adx_shim.spec import Spec

_MISPLACED = {
    "sandbox_type": "the top-level runtime field",
    "upstream": "extra_config.upstream",
    "working_dir": "extra_config.working_dir",
    "trace_id": "the X-Trace-ID header",
}
_PORT = re.compile(r"((?:tcp|udp|https?):)?([1-9][0-9]{0,4})", re.IGNORECASE | re.ASCII)
# The fields that the shim applies itself, whatever the engine. With a snapshot, only the first set.
_ALWAYS_APPLIED = frozenset(
    {
        "name",
        "cwd",
        "labels",
        "snapshotId",
        "idleTimeoutSeconds",
        "idle_timeout",
        "idleAction",
        "pauseOptions",
        "extra_config.volume_mounts",
    }
)
_APPLIED_WHEN_FRESH = frozenset({"env", "extra_config.working_dir"})


@dataclass(frozen=True)
class Creation:
    spec: Spec
    snapshot_id: str | None
    unapplied: list[str]


def interpret(document: dict[str, Any], dialect: Dialect, engine_applies: frozenset[str]) -> Creation:
    _refuse_misplaced(document, dialect)
    request = convert(document, schemas.CreateRequest)
    extra = convert(request.extra_config, schemas.ExtraConfig, "extra_config")
    _check_ports(request.ports, dialect)
    if not dialect.create_extensions:
        _keep_to_contract(request)
    if dialect.create_refusals and not request.snapshot_id:
        _refuse_conflicts(request, extra)
    check_mounts(extra.volume_mounts)

    applied = _ALWAYS_APPLIED
    if request.snapshot_id:
        extra.working_dir = ""
    else:
        applied |= _APPLIED_WHEN_FRESH | engine_applies
    try:
        spec = _specification(request, extra)
    except RecursionError:
        raise ApiError(400, "the request is nested too deeply") from None
    return Creation(spec, request.snapshot_id or None, _unapplied(document, applied))


def _refuse_misplaced(document: dict[str, Any], dialect: Dialect) -> None:
    places = dict(_MISPLACED)
    if dialect.create_refusals:
        places["user"] = "extra_config.user"
        if isinstance(extra := document.get("extra_config"), dict) and "sandbox_type" in extra:
            raise ApiError(400, f"extra_config.sandbox_type is not accepted; use {places['sandbox_type']}")
    for field in places:
        if field in document:
            raise ApiError(400, f"{field} is not accepted at the top level; use {places[field]}")


def _check_ports(ports: list[str], dialect: Dialect) -> None:
    forms = '"8080" or "tcp:8080"' if dialect.create_extensions else '"8080"'
    for port in ports:
        parts = _PORT.fullmatch(port)
        if not parts or int(parts[2]) > 65535 or (parts[1] and not dialect.create_extensions):
            raise ApiError(400, f"ports must look like {forms}, from 1 to 65535, and {port!r} does not")
    if len(set(ports)) < len(ports):
        raise ApiError(400, "ports must not repeat")


def _check_variables(env: dict[str, str]) -> None:
    """Refuse variables with which no command could start."""
    room = limits.MAX_ENV_BYTES
    for name, value in env.items():
        if not name or "=" in name or "\0" in name + value:
            raise ApiError(
                400, f"env cannot hold {name!r}: a name is not empty and has no '=', and nothing has NUL"
            )
        size = len(f"{name}={value}".encode())
        room -= size
        if size > limits.MAX_VARIABLE_BYTES or room < 0:
            bounds = f"{limits.MAX_VARIABLE_BYTES} bytes in one variable, and {limits.MAX_ENV_BYTES} in all"
            raise ApiError(400, f"env can hold {bounds}")


def _keep_to_contract(request: schemas.CreateRequest) -> None:
    if request.idle_timeout is not UNSET:
        raise ApiError(400, "idle_timeout is not accepted; use idleTimeoutSeconds")
    if isinstance(request.rootfs, dict):
        convert(request.rootfs, schemas.Rootfs, "rootfs")
    convert(request.mounts, list[schemas.Mount], "mounts")


def _refuse_conflicts(request: schemas.CreateRequest, extra: schemas.ExtraConfig) -> None:
    if request.image and request.rootfs:
        raise ApiError(400, "image and rootfs exclude each other; give one of them")
    if request.mounts and request.rootfs and isinstance(request.rootfs, str):
        raise ApiError(400, "mounts cannot go with a string rootfs; give rootfs as an object, or give image")
    if request.tunnel and request.tunnel.enabled and not extra.upstream:
        raise ApiError(400, "tunnel.enabled needs extra_config.upstream")


def _specification(request: schemas.CreateRequest, extra: schemas.ExtraConfig) -> Spec:
    idle = request.idle_timeout if request.idle_timeout_seconds is UNSET else request.idle_timeout_seconds
    if request.idle_action == "pause" and not idle:
        raise ApiError(400, "idleAction pause needs a positive idleTimeoutSeconds")
    _check_variables(request.env or {})
    cwd = request.cwd or extra.working_dir
    if len(cwd.encode()) > limits.MAX_PATH_BYTES:
        raise ApiError(400, f"the working directory must be at most {limits.MAX_PATH_BYTES} bytes")

    rootfs = request.rootfs if isinstance(request.rootfs, dict) else {}
    pause, tunnel = request.pause_options or schemas.PausePolicy(), request.tunnel or schemas.Tunnel()
    others = {key: value for key, value in request.extra_config.items() if key not in extra.__struct_fields__}
    return Spec(
        name=request.name or None,
        cwd=cwd or None,
        env=None if request.env is UNSET else request.env,
        labels=request.labels,
        volumes=extra.volume_mounts,
        idle_seconds=min(idle or 0, limits.LONGEST_SECONDS),
        idle_action=request.idle_action,
        retention_seconds=schemas.retention_seconds(pause.retention, limits.DEFAULT_RETENTION_SECONDS),
        copy_seconds=pause.timeout_seconds or limits.DEFAULT_COPY_SECONDS,
        image=request.image or str(rootfs.get("imageurl", "")),
        rootfs=_rootfs_text(request),
        runtime=request.runtime or str(rootfs.get("runtime", "")),
        user=extra.user or None,
        cpu=None if request.cpu is UNSET else request.cpu,
        memory=None if request.memory is UNSET else request.memory,
        ports=tuple(request.ports),
        tunnel_proxy_port=tunnel.proxy_port if extra.upstream and tunnel.enabled is not False else None,
        extra_config=msgspec.json.encode(others).decode() if others else None,
    )


def _rootfs_text(request: schemas.CreateRequest) -> str | None:
    if request.rootfs and isinstance(request.rootfs, str):
        return request.rootfs
    rootfs = dict(request.rootfs or ({"type": "image", "imageurl": request.image} if request.image else {}))
    if request.mounts:
        rootfs["mounts"] = request.mounts
    return msgspec.json.encode(rootfs).decode() if rootfs else None


def _unapplied(document: dict[str, Any], applied: frozenset[str]) -> list[str]:
    """A field that is empty, zero or false asks for nothing."""
    asked = {field for field, value in document.items() if value and field != "extra_config"}
    for key in document.get("extra_config", {}):
        if "extra_config" not in applied or key == "upstream":
            asked.add(f"extra_config.{key}")
    if "env" in applied:
        asked.update(f"env.{name}" for name in document.get("env", {}) if name.startswith(RESERVED_PREFIX))
    return sorted(asked - applied)
