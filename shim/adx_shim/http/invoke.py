"""POST /direct/{id}/invoke and GET /direct/{id}/healthz."""

import msgspec
from falcon.asgi import App, Request, Response

from adx_shim import limits
from adx_shim.actions.base import InvalidRequest
from adx_shim.actions.request import parse
from adx_shim.dialect import Dialect
from adx_shim.engine.channel import Reply
from adx_shim.environments.registry import Environments
from adx_shim.errors import ApiError
from adx_shim.http.body import read_body
from adx_shim.http.direct import PREFIX, Resource, responder
from adx_shim.replay import ReplayCache

# The same request is the same order, however its JSON was spelled and wherever its id was put.
_canonical = msgspec.msgpack.Encoder(order="deterministic").encode


def add_routes(app: App[Request, Response], environments: Environments, dialect: Dialect) -> None:
    app.add_route(f"{PREFIX}/invoke", Invoke(environments, dialect))
    app.add_route(f"{PREFIX}/healthz", Health(environments))


class Health(Resource):
    @responder
    async def on_get(self, req: Request, resp: Response, environment_id: str) -> Reply:
        guest = await self.environments.use(environment_id).observe()
        return await guest.call("lifecycle.ping", None, req.context.trace_id)


class Invoke(Resource):
    def __init__(self, environments: Environments, dialect: Dialect) -> None:
        super().__init__(environments)
        self._dialect = dialect
        self._answers: ReplayCache[Reply] = ReplayCache(size_of=lambda reply: len(reply.body))

    @responder
    async def on_post(self, req: Request, resp: Response, environment_id: str) -> Reply:
        body = await read_body(req)
        environment = self.environments.use(environment_id)
        try:
            order, read_only, id_in_body = parse(body, self._dialect)
        except InvalidRequest as refusal:
            return Reply(400, msgspec.json.encode({**refusal.fields, "error": str(refusal)}))
        del body

        async def work() -> Reply:
            async with environment as guest:
                return await guest.call(*order, req.context.trace_id)

        if not (request_id := _request_id(req, id_in_body)):
            return await work()
        req.context.request_id = request_id
        # Keyed by the object, so that a new environment with an old name starts afresh.
        return await self._answers.run((environment, request_id), _canonical(order), work, abandon=read_only)


def _request_id(req: Request, in_body: str) -> str:
    """As in execd, the first place that has an id decides, and an id that is too long is none."""
    given = req.get_header("X-ADX-Request-ID")
    if given is None:
        given = req.get_header("X-Request-Id", default=in_body)
    elif len(given) > limits.MAX_REQUEST_ID_LENGTH:
        raise ApiError(400, f"X-ADX-Request-ID must be at most {limits.MAX_REQUEST_ID_LENGTH} characters")
    given = given.strip()
    return given if len(given.encode()) <= limits.MAX_REQUEST_ID_LENGTH else ""
