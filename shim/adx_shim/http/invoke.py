"""POST /direct/{id}/invoke and GET /direct/{id}/healthz."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import NamedTuple

import msgspec
from falcon.asgi import App, Request, Response

from adx_shim import limits
from adx_shim.actions.base import InvalidRequest, call
from adx_shim.actions.request import Invocation, parse, parse_split
from adx_shim.dialect import Dialect
from adx_shim.engine.channel import Call, Reply
from adx_shim.environments.environment import Environment
from adx_shim.environments.registry import Environments
from adx_shim.errors import ApiError
from adx_shim.guest import lifecycle, wire
from adx_shim.http.budget import AnswerBudget
from adx_shim.http.direct import PREFIX, Resource, responder
from adx_shim.http.intake import Intake
from adx_shim.http.spool import Spool
from adx_shim.http.streaming import Content
from adx_shim.replay import ReplayCache


def add_routes(app: App[Request, Response], environments: Environments, dialect: Dialect) -> None:
    app.add_route(f"{PREFIX}/invoke", Invoke(environments, dialect))
    app.add_route(f"{PREFIX}/healthz", Health(environments))


class Health(Resource):
    @responder
    async def on_get(self, req: Request, resp: Response, environment_id: str) -> Reply:
        guest = await self.environments.use(environment_id).observe()
        return await guest.call(*call(lifecycle.ping), req.context.trace_id)


class _Answer(NamedTuple):
    """The guest's last reply, and the pieces that it sent before."""

    last: Reply
    pieces: Spool | None = None

    @property
    def size(self) -> int:
        return len(self.last.body) + (self.pieces.size if self.pieces else 0)

    async def replies(self) -> AsyncIterator[Reply]:
        if self.pieces:
            async for piece in self.pieces:
                yield Reply(wire.PIECE, piece)
        yield self.last


class Invoke(Resource):
    def __init__(self, environments: Environments, dialect: Dialect) -> None:
        super().__init__(environments)
        self._dialect = dialect
        self._answers: ReplayCache[_Answer] = ReplayCache(size_of=lambda answer: answer.size)
        self._intake = Intake(environments.state.scratch)
        self._answer_budget = AnswerBudget(limits.ANSWER_BUDGET_BYTES)

    @responder
    async def on_post(self, req: Request, resp: Response, environment_id: str) -> Reply | None:
        try:
            if (body := req.context.whole_body) is not None:
                environment = self.environments.use(environment_id)
                return await self._answer(req, resp, environment, parse(body, self._dialect))
            async with contextlib.AsyncExitStack() as share:
                split = await self._intake.read(req, share)
                environment = self.environments.use(environment_id)
                invocation = await parse_split(split, self._dialect)
                del split
                if not invocation.more:  # A command may run for hours.
                    await share.aclose()
                return await self._answer(req, resp, environment, invocation)
        except InvalidRequest as refusal:
            return Reply(refusal.status, msgspec.json.encode({**refusal.fields, "error": str(refusal)}))

    async def _answer(
        self, req: Request, resp: Response, environment: Environment, invocation: Invocation
    ) -> Reply | None:
        async def work() -> _Answer:
            async with environment as guest:
                with guest.stream(*invocation.order, req.context.trace_id) as running:
                    return await self._complete(running, invocation)

        if request_id := _request_id(req, invocation.request_id):
            req.context.request_id = request_id
            # Keyed by the object, so that a new environment with an old name starts afresh.
            key, request = (environment, request_id), await invocation.fingerprint()
            answer = await self._answers.run(key, request, work, abandon=invocation.read_only)
        elif invocation.more:
            answer = await asyncio.shield(work())  # A caller that leaves must not leave half a file.
        else:
            return await _pass_on(req, resp, environment, invocation)
        if not answer.pieces:
            return answer.last
        held = contextlib.AsyncExitStack()
        held.enter_context(self._answer_budget.sending(answer.pieces.in_memory))
        resp.content_length = answer.size
        resp.stream = Content(answer.replies().__anext__, held, req.context.deadline)  # type: ignore[assignment]
        return None

    async def _complete(self, running: Call, invocation: Invocation) -> _Answer:
        if invocation.more:
            for piece in (*invocation.more, b""):
                await running.send(piece)
        if (reply := await running.receive()).status != wire.PIECE:
            return _Answer(reply)
        pieces = Spool(self.environments.state.scratch)
        with self._answer_budget.collecting() as grow:
            while reply.status == wire.PIECE:
                if self._answer_budget.has_room(len(reply.body)) or not await pieces.store(reply.body):
                    await grow(len(reply.body))
                    pieces.keep(reply.body)
                reply = await running.receive()
        return _Answer(reply, pieces if reply.status == 200 else None)


async def _pass_on(
    req: Request, resp: Response, environment: Environment, invocation: Invocation
) -> Reply | None:
    """Nobody can ask for this answer again, so a large one is sent as it is made."""
    async with contextlib.AsyncExitStack() as held:
        guest = await held.enter_async_context(environment)
        running = held.enter_context(guest.stream(*invocation.order, req.context.trace_id))
        if (reply := await running.receive()).status != wire.PIECE:
            return reply
        resp.stream = Content(running.receive, held.pop_all(), req.context.deadline, reply.body)  # type: ignore[assignment]
    return None


def _request_id(req: Request, in_body: str) -> str:
    """As in execd, the first place that has an id decides, and an id that is too long is none."""
    given = req.get_header("X-ADX-Request-ID")
    if given is None:
        given = req.get_header("X-Request-Id", default=in_body)
    elif len(given) > limits.MAX_REQUEST_ID_LENGTH:
        raise ApiError(400, f"X-ADX-Request-ID must be at most {limits.MAX_REQUEST_ID_LENGTH} characters")
    given = given.strip()
    return given if len(given.encode()) <= limits.MAX_REQUEST_ID_LENGTH else ""
