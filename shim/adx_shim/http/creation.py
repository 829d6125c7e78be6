"""Turns a create request into a specification, and names what it asks of the backend."""

import re
import secrets
from collections.abc import Collection, Iterator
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
from adx_shim.network import addresses, policy
from adx_shim.spec import Image, Mount, Network, Port, Probe, Resources, Spec, Tunnel, Workload

# Topics that no backend is asked about.
RESERVED_VARIABLE = "reserved variable"
ROOTLESS_MOUNTS = "mounts without a root"

_MISPLACED = {
    "sandbox_type": "the top-level runtime field",
    "upstream": "extra_config.upstream",
    "working_dir": "extra_config.working_dir",
    "trace_id": "the X-Trace-ID header",
}
_PORT = re.compile(r"((?:tcp|udp|https?):)?([1-9][0-9]{0,4})", re.IGNORECASE | re.ASCII)
# The shim itself applies these, whatever the backend. It has no queue for a create to wait in.
_OWN = (
    *("name", "cwd", "labels", "snapshotId", "idleTimeoutSeconds", "idle_timeout", "idleAction"),
    *("createTimeoutSeconds", "scheduleTimeoutSeconds", "initCallTimeoutSeconds"),
)
# What is so without asking. Every environment outlives its client, which is what `detached` means.
_ALREADY_SO = {"namespace": "default", "lifecycle": "detached"}
# The keys of `rootfs` that say nothing of where its files come from, with their topics.
_ROOTFS_OPTIONS = {"runtime": "runtime", "readonly": "rootfs.readonly"}


def check_media_type(content_type: str | None) -> None:
    """The last is what `curl -d` says when it is told nothing."""
    given = (content_type or "").partition(";")[0].strip().lower()
    if given not in ("application/json", "", "application/x-www-form-urlencoded"):
        raise ApiError(400, "Content-Type must be application/json")


class Creation:
    """A checked create request.

    `asked` has each field that asks something of the backend, with its topic. Spellings of one wish
    share a topic: that of `rootfs.runtime` is `runtime`.
    """

    def __init__(self, document: dict[str, Any], dialect: Dialect) -> None:
        self._document = document
        self._dialect = dialect
        _refuse_misplaced(document, dialect)
        request, extra = self._convert()
        _check_ports(request.ports, dialect)
        _check_variables(request.env or {})
        if not dialect.create_extensions:
            _keep_to_contract(request)
        if dialect.create_refusals and not request.snapshot_id:
            _refuse_conflicts(request, extra)
        check_mounts(extra.volume_mounts)
        self.snapshot_id = request.snapshot_id or None
        self._derive(request, extra)

    def drop(self, fields: Collection[str]) -> None:
        """Go on as if these fields of `asked` had not been sent."""
        for field in fields:
            outer, dot, inner = field.partition(".")
            if dot:
                self._document.get(outer, {}).pop(inner, None)
            elif isinstance(rootfs := self._document.pop(field), dict) and field == "rootfs":
                self._document[field] = {key: rootfs[key] for key in _ROOTFS_OPTIONS if key in rootfs}
        self._derive(*self._convert())

    def _convert(self) -> tuple[schemas.CreateRequest, schemas.ExtraConfig]:
        request = convert(self._document, schemas.CreateRequest)
        return request, convert(request.extra_config, schemas.ExtraConfig, "extra_config")

    def _derive(self, request: schemas.CreateRequest, extra: schemas.ExtraConfig) -> None:
        try:
            self.spec = _specification(request, extra, self._dialect)
        except RecursionError:
            raise ApiError(400, "the request is nested too deeply") from None
        self.network_policy = request.network or schemas.NetworkPolicy()
        self.asked = dict(_asked(self._document, self.spec))
        has_root = request.image or request.snapshot_id or "rootfs" in self._document
        if request.mounts and self._dialect.create_refusals and not has_root:
            self.asked["mounts"] = ROOTLESS_MOUNTS


def _asked(document: dict[str, Any], spec: Spec) -> Iterator[tuple[str, str]]:
    """A value that is empty, zero or false asks for nothing."""
    for field, value in document.items():
        if not value or field in _OWN or value == _ALREADY_SO.get(field):
            continue
        match field:
            case "env":
                yield field, field
                yield from (
                    (f"env.{name}", RESERVED_VARIABLE) for name in value if name.startswith(RESERVED_PREFIX)
                )
            case "extra_config":
                yield from _asked_by_extra_config(value, spec)
            case "rootfs":
                yield from _asked_by_rootfs(value, document.get("image"))
            case "process":
                if value.keys() - {"user"}:
                    yield field, field
                if "user" in value:
                    yield "process.user", "process.user"
            case "pauseOptions":
                if value.get("storage") == "shared":
                    yield "pauseOptions.storage", "pauseOptions.storage"
            case "tunnel" if spec.tunnel is None:
                pass
            case "network" if not policy.denies(convert(value, schemas.NetworkPolicy)):
                pass
            case "restartPolicy" if not value["maxAttempts"]:
                pass
            case _:
                yield field, field


def _asked_by_extra_config(extra: dict[str, Any], spec: Spec) -> Iterator[tuple[str, str]]:
    for key, value in extra.items():
        if key not in schemas.ExtraConfig.__struct_fields__:
            yield f"extra_config.{key}", "extra_config"
        elif value and (key == "user" or (key == "upstream" and spec.tunnel)):
            yield f"extra_config.{key}", "tunnel" if key == "upstream" else f"extra_config.{key}"


def _asked_by_rootfs(rootfs: str | dict[str, Any], image: str | None) -> Iterator[tuple[str, str]]:
    if isinstance(rootfs, str):
        yield "rootfs", "rootfs"
        return
    yield from ((f"rootfs.{key}", topic) for key, topic in _ROOTFS_OPTIONS.items() if rootfs.get(key))
    source = {key for key, value in rootfs.items() if value and key not in (*_ROOTFS_OPTIONS, "type")}
    if rootfs.get("type", "image") != "image" or source - {"imageurl"}:
        yield "rootfs", "rootfs"
    elif source:
        url = rootfs["imageurl"]
        yield "rootfs", "image" if isinstance(url, str) and (not image or image == url) else "rootfs"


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
        raise ApiError(
            400,
            "tunnel.enabled needs extra_config.upstream; "
            "for the official client's own tunnel, start the shim with --dialect execd",
        )


def _specification(request: schemas.CreateRequest, extra: schemas.ExtraConfig, dialect: Dialect) -> Spec:
    idle = request.idle_timeout if request.idle_timeout_seconds is UNSET else request.idle_timeout_seconds
    if request.idle_action == "pause" and not idle:
        raise ApiError(400, "idleAction pause needs a positive idleTimeoutSeconds")
    cwd = request.cwd or extra.working_dir
    if len(cwd.encode()) > limits.MAX_PATH_BYTES:
        raise ApiError(400, f"the working directory must be at most {limits.MAX_PATH_BYTES} bytes")

    rootfs = request.rootfs if isinstance(request.rootfs, dict) else {}
    image = request.image or str(rootfs.get("imageurl") or "")
    pause = request.pause_options or schemas.PausePolicy()
    others = {key: value for key, value in request.extra_config.items() if key not in extra.__struct_fields__}
    return Spec(
        name=request.name or None,
        cwd=cwd or None,
        env=None if request.env is UNSET else request.env,
        env_replaces=dialect.env_replaces and request.env is not UNSET,
        labels=request.labels,
        volumes=extra.volume_mounts,
        idle_seconds=min(idle or 0, limits.LONGEST_SECONDS),
        idle_action=request.idle_action,
        retention_seconds=schemas.retention_seconds(pause.retention, limits.DEFAULT_RETENTION_SECONDS),
        copy_seconds=pause.timeout_seconds or limits.DEFAULT_COPY_SECONDS,
        create_seconds=min(
            request.create_timeout_seconds or limits.DEFAULT_CREATE_SECONDS, limits.LONGEST_SECONDS
        ),
        schedule_seconds=min(
            request.schedule_timeout_seconds or limits.DEFAULT_SCHEDULE_SECONDS, limits.LONGEST_SECONDS
        ),
        ready_seconds=request.init_call_timeout_seconds or None,
        resources=Resources(
            cpu=None if request.cpu is UNSET else request.cpu,
            memory=None if request.memory is UNSET else request.memory,
            cpu_limit=request.cpu_limit or None,
            memory_limit=request.mem_limit or None,
        ),
        image=Image(image) if image else None,
        workload=_workload(request) if request.inherit_entrypoint else None,
        mounts=tuple(map(_mount, request.mounts)),
        ports=tuple(map(Port.parse, request.ports)),
        tunnel=_tunnel(request.tunnel or schemas.Tunnel(), extra.upstream),
        network=Network(block=policy.denies(request.network) if request.network else None),
        rootfs=_rootfs_text(request),
        runtime=request.runtime or str(rootfs.get("runtime", "")),
        user=extra.user or None,
        extra_config=msgspec.json.encode(others).decode() if others else None,
    )


def _rootfs_text(request: schemas.CreateRequest) -> str | None:
    if request.rootfs and isinstance(request.rootfs, str):
        return request.rootfs
    rootfs = dict(request.rootfs or ({"type": "image", "imageurl": request.image} if request.image else {}))
    if request.mounts:
        rootfs["mounts"] = request.mounts
    return msgspec.json.encode(rootfs).decode() if rootfs else None


def _workload(request: schemas.CreateRequest) -> Workload:
    process, asked = request.process or schemas.WorkloadProcess(), request.readiness_probe
    probe = None
    if asked:
        address = asked.http_get or asked.tcp_socket
        probe = Probe(
            command=tuple(asked.exec.command) if asked.exec else (),
            path=asked.http_get.path if asked.http_get else None,
            port=address.port if address else None,
            delay_seconds=asked.initial_delay_seconds,
            period_seconds=asked.period_seconds,
            timeout_seconds=asked.timeout_seconds,
        )
    return Workload(
        commands=tuple(map(tuple, process.commands or ())),
        cwd=process.cwd or "",
        readiness=probe,
    )


def _mount(document: dict[str, Any]) -> Mount:
    try:
        mount = msgspec.convert(document, schemas.Mount)
    except msgspec.ValidationError:
        return Mount(type="other")
    if mount.type == "tmpfs" and mount.s3_config:  # It would pass for a plain tmpfs.
        return Mount(type="other", target=mount.target)
    return Mount(
        type=mount.type,
        target=mount.target,
        options=tuple(mount.options),
        image=Image(mount.image_url) if mount.image_url and not mount.s3_config else None,
        host_path=mount.host_path or None,
    )


def _tunnel(tunnel: schemas.Tunnel, upstream: str) -> Tunnel | None:
    if not (bool(upstream) if tunnel.enabled is UNSET else tunnel.enabled):
        return None
    if upstream:
        addresses.upstream(upstream)
    return Tunnel(proxy_port=tunnel.proxy_port, upstream=upstream or None, secret=secrets.token_hex(16))
