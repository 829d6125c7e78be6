"""Upload and download. Both stream, a bounded number of pieces at a time."""

import contextlib
import re

import msgspec
from falcon.asgi import App, Request, Response

from adx_shim.actions.base import INT64_MAX, Order, call
from adx_shim.dialect import Dialect
from adx_shim.engine.channel import Call, Reply
from adx_shim.environments.registry import Environments
from adx_shim.errors import ApiError
from adx_shim.guest import archives, transfers, wire
from adx_shim.http.body import body_slices
from adx_shim.http.direct import PREFIX, Query, Resource, responder
from adx_shim.http.streaming import Content

_RANGE = re.compile("bytes=([0-9]+)-([0-9]*)")
# As in execd, a range with a larger number cannot be met.
_MAX_POSITION = 2**64 - 1


def add_routes(app: App[Request, Response], environments: Environments, dialect: Dialect) -> None:
    upload = Upload(environments)
    app.add_route(f"{PREFIX}/upload", upload)
    app.add_route(f"{PREFIX}/upload/status", upload, suffix="status")
    app.add_route(f"{PREFIX}/upload/commit", upload, suffix="commit")
    app.add_route(f"{PREFIX}/download", Download(environments))


class Upload(Resource):
    @responder
    async def on_post(self, req: Request, resp: Response, environment_id: str) -> Reply:
        query = Query(req)
        path, upload_id, offset = (
            query.required("path"),
            query.optional("uploadId"),
            query.integer("offset", 0),
        )
        if query.choice("type", "file", "tar") == "tar":
            order = call(archives.upload, path=path)
        elif upload_id:
            order = call(transfers.upload_part, path=path, upload_id=upload_id, offset=offset or 0)
        else:
            order = call(transfers.upload, path=path)
        async with self.environments.use(environment_id) as guest:
            with guest.stream(*order, req.context.trace_id) as upload:
                await _forward_body(req, upload)
                return await upload.receive()

    @responder
    async def on_get_status(self, req: Request, resp: Response, environment_id: str) -> Reply:
        query = Query(req)
        order = call(transfers.status, path=query.required("path"), upload_id=query.required("uploadId"))
        return await self._ask(req, environment_id, order)

    @responder
    async def on_post_commit(self, req: Request, resp: Response, environment_id: str) -> Reply:
        query = Query(req)
        path, upload_id = query.required("path"), query.required("uploadId")
        order = call(
            transfers.commit, path=path, upload_id=upload_id, total_size=query.integer("totalSize", 0)
        )
        return await self._ask(req, environment_id, order)

    async def _ask(self, req: Request, environment_id: str, order: Order) -> Reply:
        async with self.environments.use(environment_id) as guest:
            return await guest.call(*order, req.context.trace_id)


async def _forward_body(req: Request, upload: Call) -> None:
    """The end of the stream is sent only after a whole body, so a broken one is never published."""
    # After an early refusal the rest is still read, so that the connection can be used again.
    async for piece in body_slices(req, INT64_MAX, wire.PIECE_BYTES):
        await upload.send(piece)
    await upload.send(b"")


class Download(Resource):
    @responder
    async def on_get(self, req: Request, resp: Response, environment_id: str) -> Reply | None:
        query = Query(req)
        path, (first, last) = query.required("path"), _range(req)
        if query.choice("type", "file", "tar") == "tar":
            order = call(archives.download, path=path)
        else:
            order = call(transfers.download, path=path, first=first, last=last)
        async with contextlib.AsyncExitStack() as held:
            guest = await held.enter_async_context(self.environments.use(environment_id))
            download = held.enter_context(guest.stream(*order, req.context.trace_id))
            opening = await download.receive()
            if opening.status != wire.PIECE:
                return opening
            if span := msgspec.json.decode(opening.body, type=dict[str, int]):
                resp.status = 206
                resp.content_range = (span["first"], span["last"], span["size"])
                resp.content_length = span["last"] - span["first"] + 1
            resp.content_type = "application/octet-stream"
            resp.stream = Content(download.receive, held.pop_all(), req.context.deadline)  # type: ignore[assignment]
        return None


def _range(req: Request) -> tuple[int | None, int | None]:
    if (header := req.get_header("Range")) is None:
        return None, None
    if not (match := _RANGE.fullmatch(header)):
        raise ApiError(400, "Range must be bytes=FIRST-LAST or bytes=FIRST-")
    # 21 digits are enough to show that a number is too large, and `int` refuses thousands.
    first, last = (int(text.lstrip("0")[:21] or 0) if text else None for text in match.groups())
    return (None, None) if last and last > _MAX_POSITION else (first, last)
