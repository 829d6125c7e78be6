"""The management plane: environments and their lifecycle."""

import asyncio
from collections.abc import AsyncIterator

from falcon.asgi import App, Request, Response, SSEvent

from adx_shim.dialect import Dialect
from adx_shim.environments import tasks
from adx_shim.environments.registry import Environments
from adx_shim.errors import ApiError
from adx_shim.http import schemas
from adx_shim.http.admission import Admission
from adx_shim.http.body import convert, parse_object, read_body
from adx_shim.http.creation import Creation, check_media_type
from adx_shim.http.envelope import V1, Operations, Result, answer, envelop, identify, require_operation_id
from adx_shim.http.errors import as_api_error, error_detail
from adx_shim.network import addresses

_HEARTBEAT_SECONDS = 5.0
_NODE = "adx-shim"


def add_routes(
    app: App[Request, Response], environments: Environments, dialect: Dialect, ignored: list[str]
) -> None:
    management = Management(environments, dialect, ignored)
    routes = {
        f"{V1}/capabilities": "capabilities",
        f"{V1}/resources": "resources",
        f"{V1}/environments": "environments",
        f"{V1}/environments/{{identifier}}": "environment",
    }
    for operation in ("pause", "resume", "reload"):
        routes[f"{V1}/environments/{{identifier}}/{operation}"] = operation
    for template, suffix in routes.items():
        app.add_route(template, management, suffix=suffix)

    platform = {
        "/api/admin/v1/keys": "get post",
        "/api/admin/v1/keys/{key}": "delete",
        "/global-scheduler/resources": "get",
        "/global-scheduler/scheduling_queue": "get",
        "/global-scheduler/node/localschedulingstatus": "post delete",
    }
    for template, methods in platform.items():
        app.add_route(template, _Unsupported(methods, "keys and the scheduler belong to the platform"))


class _Unsupported:
    def __init__(self, methods: str, reason: str) -> None:
        async def refuse(req: Request, resp: Response, **_: str) -> None:
            raise ApiError(501, f"not implemented: {reason}", "UNSUPPORTED")

        for method in methods.split():
            setattr(self, f"on_{method}", refuse)


class Management:
    def __init__(self, environments: Environments, dialect: Dialect, ignored: list[str]) -> None:
        self._environments = environments
        self._ignored = ignored
        self._dialect = dialect
        self._operations = Operations(environments, dialect)

    async def on_post_environments(self, req: Request, resp: Response) -> None:
        body = await read_body(req)
        check_media_type(req.content_type)
        asked = Creation(parse_object(body), self._dialect)
        admission = Admission(asked, self._environments.backend, self._ignored)
        request_id = req.context.request_id

        async def create() -> Result:
            spec, unapplied = await admission.complete()
            made = await self._environments.create(spec, asked.snapshot_id, req.context.trace_id)
            result: Result = {"environmentId": made.id, "status": "running", "requestId": request_id}
            if tunnel := made.record.spec.tunnel:
                result["tunnel"] = addresses.describe(made.id, tunnel)
            return result | ({"unapplied": unapplied} if unapplied else {})

        outcome = self._operations.once(req, request_id, create, body)
        if "text/event-stream" in req.accept:
            identify(req, resp)
            resp.sse = self._events(tasks.spawn(outcome), request_id)
        else:
            envelop(req, resp, await outcome)

    async def on_delete_environment(self, req: Request, resp: Response, identifier: str) -> None:
        async def delete() -> Result:
            await self._environments.delete(identifier)
            return {"success": True}

        result = await self._operations.once(req, req.context.request_id, delete, environment=identifier)
        envelop(req, resp, result)

    async def on_post_pause(self, req: Request, resp: Response, identifier: str) -> None:
        operation_id = require_operation_id(req, "pause")
        body = await read_body(req)
        asked = convert(parse_object(body or b"{}"), schemas.PauseRequest)

        async def pause() -> Result:
            environment = self._environments.use(identifier)
            spec = environment.record.spec
            retention = schemas.retention_seconds(asked.retention, spec.retention_seconds)
            point = await environment.pause(retention, asked.timeout_seconds or spec.copy_seconds)
            restore_point = {"snapshotId": operation_id, "size": point.size, "expiresAt": point.expires_at}
            return {"environmentId": identifier, "state": "paused", **restore_point}

        result = await self._operations.once(req, operation_id, pause, body, environment=identifier)
        envelop(req, resp, result)

    async def on_post_resume(self, req: Request, resp: Response, identifier: str) -> None:
        async def resume() -> Result:
            await self._environments.use(identifier).resume()
            route = {
                "routeAddress": req.netloc,
                "functionProxyId": _NODE,
                "nodeId": _NODE,
                "portMappings": {},
            }
            return {"environmentId": identifier, "state": "running", **route}

        operation_id = require_operation_id(req, "resume")
        envelop(req, resp, await self._operations.once(req, operation_id, resume, environment=identifier))

    async def on_post_reload(self, req: Request, resp: Response, identifier: str) -> None:
        async def reload() -> Result:
            await self._environments.use(identifier).reload()
            return {"success": True}

        operation_id = require_operation_id(req, "reload")
        envelop(req, resp, await self._operations.once(req, operation_id, reload, environment=identifier))

    async def on_get_capabilities(self, req: Request, resp: Response) -> None:
        probes = self._environments.backend.runs_probes
        answer(req, resp, {"capabilities": ["workload-probes-v1"] if probes else []})

    async def on_get_resources(self, req: Request, resp: Response) -> None:
        answer(req, resp, {"items": await self._environments.backend.nodes(self._environments.state.path)})

    async def _events(self, outcome: asyncio.Task[Result], request_id: str) -> AsyncIterator[SSEvent]:
        yield SSEvent(event="accepted", json={"status": "creating", "requestId": request_id})
        while not (await asyncio.wait([outcome], timeout=_HEARTBEAT_SECONDS))[0]:
            yield SSEvent(comment="heartbeat")
        if failure := outcome.exception():
            error = as_api_error(failure)
            detail = error_detail(error.status, self._dialect) | {"requestId": request_id}
            final = {"status": "failed", "errorCode": error.status, "message": error.message, "error": detail}
            yield SSEvent(event="final", json=final | {"requestId": request_id})
        else:
            yield SSEvent(event="final", json=outcome.result())
