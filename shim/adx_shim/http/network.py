"""`PUT .../network`: replaces an environment's network policy."""

from falcon.asgi import App, Request, Response
from msgspec.structs import replace

from adx_shim.dialect import Dialect
from adx_shim.environments.registry import Environments
from adx_shim.errors import ApiError
from adx_shim.http import schemas
from adx_shim.http.body import convert, parse_object, read_body
from adx_shim.http.envelope import V1, Operations, Result, envelop, require_operation_id
from adx_shim.network import policy
from adx_shim.spec import Network


def add_routes(app: App[Request, Response], environments: Environments, dialect: Dialect) -> None:
    app.add_route(f"{V1}/environments/{{identifier}}/network", Policies(environments, dialect))


class Policies:
    def __init__(self, environments: Environments, dialect: Dialect) -> None:
        self._environments = environments
        self._operations = Operations(environments, dialect)

    async def on_put(self, req: Request, resp: Response, identifier: str) -> None:
        operation_id = require_operation_id(req, "network")
        body = await read_body(req)
        asked = convert(parse_object(body), schemas.NetworkPolicy)

        async def update() -> Result:
            environment, given = self._environments.use(identifier), self._environments.backend.network
            # Even under --ignore, since the contract's result has no place to say what was left out.
            if reason := policy.obstacle(asked, given):
                raise ApiError(501, f"network cannot be applied: {reason}. The policy is as it was.")
            network = Network(block=policy.denies(asked))
            # A process cannot be moved to another network, so it ends if its network changes.
            await environment.amend(
                lambda spec: replace(spec, network=network),
                relaunch=lambda old: given == "host" and bool(old.network.block) != network.block,
            )
            return {"success": True}

        envelop(
            req, resp, await self._operations.once(req, operation_id, update, body, environment=identifier)
        )
