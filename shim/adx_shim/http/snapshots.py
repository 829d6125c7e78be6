"""The routes of snapshots: taken, listed, deleted, protected, and prepared to order."""

import hashlib
from typing import Annotated, Any, Literal

import msgspec
from falcon.asgi import App, Request, Response
from msgspec import UNSET, Meta, Struct, UnsetType

from adx_shim.dialect import Dialect
from adx_shim.environments.preparations import Order, Preparation, Preparations
from adx_shim.environments.registry import Environments
from adx_shim.environments.snapshots import Snapshot
from adx_shim.environments.tasks import uninterrupted
from adx_shim.errors import ApiError
from adx_shim.http import schemas
from adx_shim.http.admission import Admission
from adx_shim.http.body import convert, parse_object, read_body
from adx_shim.http.creation import Creation
from adx_shim.http.envelope import V1, Operations, Result, envelop, paging, parameter, require_operation_id
from adx_shim.http.errors import as_api_error
from adx_shim.replay import ReplayCache

_Uuid = Annotated[
    str, Meta(pattern=r"(?i)^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\Z", description="a UUID")
]
_Mode = Annotated[str, Meta(pattern=r"^0[0-7]{3}\Z", description='an octal mode like "0755"')]


class _Proof(Struct):
    token: _Uuid


class _VolumeSource(schemas.ClosedSnakeCase):
    type: Literal["directory"]
    storage_domain: str
    path: str


class _VolumeOptions(schemas.ClosedSnakeCase):
    uid: schemas.Natural
    gid: schemas.Natural
    mode: _Mode


class _SeedVolume(schemas.ClosedSnakeCase):
    id: str
    source: _VolumeSource
    access_mode: Literal["exclusive"]
    create_if_missing: bool
    create_options: _VolumeOptions | UnsetType = UNSET


class _PreparationRequest(schemas.ClosedSnakeCase):
    environment: dict[str, Any]
    volume: _SeedVolume


def add_routes(
    app: App[Request, Response], environments: Environments, dialect: Dialect, ignored: list[str]
) -> None:
    snapshots = _Snapshots(environments, dialect)
    app.add_route(f"{V1}/environments/{{identifier}}/snapshots", snapshots, suffix="capture")
    app.add_route(f"{V1}/snapshots", snapshots, suffix="all")
    app.add_route(f"{V1}/snapshots/{{identifier}}", snapshots)
    app.add_route(f"{V1}/snapshot-protections/{{identifier}}", _Protections(environments))
    app.add_route(f"{V1}/snapshot-preparations/{{identifier}}", _Preparations(environments, dialect, ignored))


class _Snapshots:
    def __init__(self, environments: Environments, dialect: Dialect) -> None:
        self._environments = environments
        self._snapshots = environments.snapshots
        self._operations = Operations(environments, dialect)

    async def on_post_capture(self, req: Request, resp: Response, identifier: str) -> None:
        operation_id = require_operation_id(req, "snapshot")
        body = await read_body(req)
        asked = convert(parse_object(body or b"{}"), schemas.SnapshotRequest)

        async def capture() -> Result:
            source = self._environments.use(identifier)
            return _view(await source.snapshot(self._snapshots, asked.name, asked.timeout_seconds))

        result = await self._operations.once(req, operation_id, capture, body, environment=identifier)
        envelop(req, resp, result)

    async def on_get_all(self, req: Request, resp: Response) -> None:
        found, token = self._snapshots.page(*paging(req, None), parameter(req, "name"))
        envelop(req, resp, {"items": [_view(snapshot) for snapshot in found], "nextPageToken": token})

    async def on_get(self, req: Request, resp: Response, identifier: str) -> None:
        envelop(req, resp, _view(self._snapshots.get(identifier)))

    async def on_delete(self, req: Request, resp: Response, identifier: str) -> None:
        async def delete() -> Result:
            return _view(await self._snapshots.delete(identifier))

        envelop(req, resp, await self._operations.once(req, require_operation_id(req, None), delete))


class _Protections:
    def __init__(self, environments: Environments) -> None:
        self._snapshots = environments.snapshots
        # There is no operation id, so a retry is known by its token. A refusal is not kept.
        self._retired = ReplayCache[Result](lambda view: len(str(view)))

    async def on_put(self, req: Request, resp: Response, identifier: str) -> None:
        token = await _token(req)
        envelop(req, resp, _view(await uninterrupted(self._snapshots.protect)(identifier, token)))

    async def on_delete(self, req: Request, resp: Response, identifier: str) -> None:
        token = await _token(req)

        @uninterrupted
        async def retire() -> Result:
            return _view(await self._snapshots.delete(identifier, token))

        envelop(req, resp, await self._retired.run((identifier, token), b"", retire))


class _Preparations:
    def __init__(self, environments: Environments, dialect: Dialect, ignored: list[str]) -> None:
        self._preparations = Preparations(environments, lambda error: as_api_error(error).message)
        self._backend = environments.backend
        self._dialect = dialect
        self._ignored = ignored

    async def on_put(self, req: Request, resp: Response, identifier: str) -> None:
        convert(identifier, _Uuid, "preparationId")
        order = self._order(identifier, parse_object(await read_body(req)))
        found = await uninterrupted(self._preparations.ensure)(identifier.lower(), order)
        envelop(req, resp, _preparation_view(found))

    def _order(self, identifier: str, document: dict[str, Any]) -> Order:
        asked = convert(document, _PreparationRequest)
        volume = asked.volume
        if volume.id != f"adx-agent-seed-{identifier}":
            raise ApiError(400, f"volume.id must be adx-agent-seed-{identifier}")
        if not volume.create_if_missing:
            raise ApiError(400, "volume.create_if_missing must be true")
        try:
            digest = hashlib.sha256(msgspec.json.encode(document, order="sorted")).hexdigest()
        except RecursionError:
            raise ApiError(400, "the request is nested too deeply") from None

        seed = Creation(_with_volume_mounts(asked.environment), self._dialect)
        if seed.snapshot_id:
            raise ApiError(400, "environment.snapshotId is not accepted, since a seed starts from nothing")
        if set(seed.spec.volumes.values()) - {volume.id}:
            raise ApiError(400, f"a seed can mount no volume but its own, {volume.id}")
        mode = int(volume.create_options.mode if volume.create_options else "755", 8)
        admission = Admission(seed, self._backend, self._ignored)
        return Order(digest, volume.id if seed.spec.volumes else None, mode, admission.complete)


def _with_volume_mounts(environment: dict[str, Any]) -> dict[str, Any]:
    """Upstream's own callers mount the volume by `mounts[].volume_id`, which its contract lacks."""
    mounts = convert(environment.get("mounts", []), list[dict[str, Any]], "environment.mounts")
    if not (of_volumes := [mount for mount in mounts if "volume_id" in mount]):
        return environment
    extra = convert(environment.get("extra_config", {}), dict[str, Any], "environment.extra_config")
    if len(of_volumes) > 1 or "volume_mounts" in extra:
        raise ApiError(400, "a seed mounts its volume once")
    target = convert(of_volumes[0].get("target"), str, "the target of the volume's mount")
    return environment | {
        "mounts": [mount for mount in mounts if "volume_id" not in mount],
        "extra_config": extra | {"volume_mounts": {target: of_volumes[0]["volume_id"]}},
    }


async def _token(req: Request) -> str:
    return convert(parse_object(await read_body(req)), _Proof).token.lower()


def _view(snapshot: Snapshot) -> Result:
    return {"snapshotId": snapshot.id, "names": [snapshot.name] if snapshot.name else []}


def _preparation_view(found: Preparation) -> Result:
    if found.failure:
        return {"status": "failed", "message": found.failure}
    if not found.snapshot_id:
        return {"status": "pending"}
    view: Result = {"status": "ready", "snapshot_id": found.snapshot_id}
    return view | ({"unapplied": found.unapplied} if found.unapplied else {})
