"""Assembles the service."""

import re
from importlib import metadata
from typing import Any

import falcon.asgi
import msgspec

from adx_shim.dialect import DIALECTS
from adx_shim.environments.registry import Environments
from adx_shim.http import (
    guards,
    instances,
    invoke,
    management,
    network,
    ports,
    providers,
    routes,
    snapshots,
    sockets,
    transfer,
    tunnel,
)
from adx_shim.http.errors import as_api_error, error_body
from adx_shim.http.upgrade import PORT_PATH, TUNNEL_PATH
from adx_shim.settings import Settings


class _Health:
    def __init__(self, settings: Settings, limit_mechanism: str) -> None:
        version = metadata.version("adx-conformance")
        health = {"status": "ok", "version": version, "dialect": settings.dialect, "isolation": settings.mode}
        self._body = msgspec.json.encode(
            health | {"network": settings.network, "limits": limit_mechanism, "ignored": settings.ignored}
        )

    async def on_get(self, req: falcon.asgi.Request, resp: falcon.asgi.Response) -> None:
        resp.data = self._body


def build(settings: Settings, environments: Environments) -> guards.Guards:
    dialect = DIALECTS[settings.dialect]
    router = routes.Router()
    app: Any = falcon.asgi.App(request_type=guards.Request, router=router)

    async def fail(req: Any, resp: Any, failure: Exception, params: Any, ws: Any = None) -> None:
        error = as_api_error(failure)
        if ws is not None:
            if ws.unaccepted:
                raise error  # The guards answer it.
            await ws.close(falcon.http_status_to_code(error.status) + 3000)
            return
        resp.status, resp.content_type, resp.stream = error.status, falcon.MEDIA_JSON, None
        resp.data = error_body(error, req.context, dialect)
        if req.context.request_id:
            resp.set_header("X-Request-Id", req.context.request_id)

    app.add_error_handler((Exception, falcon.HTTPError), fail)
    app.add_route("/healthz", _Health(settings, environments.backend.limit_mechanism), policy=routes.HEALTH)
    router.default = routes.MANAGEMENT
    management.add_routes(app, environments, dialect, settings.ignored)
    snapshots.add_routes(app, environments, dialect, settings.ignored)
    instances.add_routes(app, environments, settings.mode)
    planes = {
        network: routes.MANAGEMENT,
        providers: routes.PROVIDER,
        invoke: routes.ACTION,
        transfer: routes.STREAM,
        sockets: routes.PLAIN,
    }
    for plane, policy in planes.items():
        router.default = policy
        plane.add_routes(app, environments, dialect)
    router.add_fallback(PORT_PATH, ports.POLICY, ports.Ports(environments))
    router.add_fallback(TUNNEL_PATH, tunnel.POLICY, tunnel.Tunnels(environments))
    router.add_fallback(re.compile(b"/api/|/global-scheduler/"), routes.MANAGEMENT)
    router.add_fallback(re.compile(b"/v1/providers/"), routes.PROVIDER)
    return guards.Guards(app, router, dialect, settings.token)
