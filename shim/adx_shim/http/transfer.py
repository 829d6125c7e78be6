"""Upload and download. Both stream, a bounded number of pieces at a time."""

import asyncio
import contextlib
import re
from typing import Any

import msgspec
from falcon.asgi import App, Request, Response

from adx_shim.dialect import Dialect
from adx_shim.engine.channel import Call, Reply
from adx_shim.environments.registry import Environments
from adx_shim.errors import ApiError
from adx_shim.guest import wire
from adx_shim.http.body import body_chunks
from adx_shim.http.direct import PREFIX, Query, Resource, responder

# How long a caller may take over one piece of a download: 1 MiB at under 4 kB/s.
DOWNLOAD_STALL_SECONDS = 300

_RANGE = re.compile("bytes=([0-9]+)-([0-9]*)")
# Any longer number is past the end of every file.
_RANGE_DIGITS = 20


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
        options: dict[str, Any] = {"path": query.required("path")}
        upload_id, offset = query.optional("uploadId"), query.integer("offset", 0)
        if query.choice("type", "file", "tar") == "tar":
            operation = "archives.upload"
        elif upload_id:
            operation = "transfers.upload_part"
            options |= {"upload_id": upload_id, "offset": offset or 0}
        else:
            operation = "transfers.upload"
        async with self.environments.use(environment_id) as guest:
            with guest.stream(operation, options, req.context.trace_id) as call:
                await _forward_body(req, call)
                return await call.receive()

    @responder
    async def on_get_status(self, req: Request, resp: Response, environment_id: str) -> Reply:
        options = _resumable(Query(req))
        async with self.environments.use(environment_id) as guest:
            return await guest.call("transfers.status", options, req.context.trace_id)

    @responder
    async def on_post_commit(self, req: Request, resp: Response, environment_id: str) -> Reply:
        query = Query(req)
        options = _resumable(query) | {"total_size": query.integer("totalSize", 0)}
        async with self.environments.use(environment_id) as guest:
            return await guest.call("transfers.commit", options, req.context.trace_id)


def _resumable(query: Query) -> dict[str, Any]:
    return {"path": query.required("path"), "upload_id": query.required("uploadId")}


async def _forward_body(req: Request, call: Call) -> None:
    """The end of the stream is sent only after a whole body, so a broken one is never published."""
    chunks: list[bytes] = []
    size = 0
    # After an early refusal the rest is still read, or the caller would meet a reset and not the reason.
    async for chunk in body_chunks(req):
        chunks.append(chunk)
        size += len(chunk)
        if size >= wire.PIECE_BYTES:
            await call.send(b"".join(chunks))
            chunks, size = [], 0
    if size:
        await call.send(b"".join(chunks))
    await call.send(b"")


class Download(Resource):
    @responder
    async def on_get(self, req: Request, resp: Response, environment_id: str) -> Reply | None:
        query = Query(req)
        options: dict[str, Any] = {"path": query.required("path")}
        wanted = _range(req)
        if query.choice("type", "file", "tar") == "tar":
            operation = "archives.download"
        else:
            operation = "transfers.download"
            options |= wanted
        async with contextlib.AsyncExitStack() as held:
            guest = await held.enter_async_context(self.environments.use(environment_id))
            call = held.enter_context(guest.stream(operation, options, req.context.trace_id))
            opening = await call.receive()
            if opening.status != wire.PIECE:
                return opening
            if span := msgspec.json.decode(opening.body, type=dict[str, int]):
                resp.status = 206
                resp.content_range = (span["first"], span["last"], span["size"])
                resp.content_length = span["last"] - span["first"] + 1
            resp.content_type = "application/octet-stream"
            resp.stream = _Content(call, held.pop_all(), req.context.deadline)  # type: ignore[assignment]
        return None


def _range(req: Request) -> dict[str, int | None]:
    if (header := req.get_header("Range")) is None:
        return {"first": None, "last": None}
    if not (match := _RANGE.fullmatch(header)):
        raise ApiError(400, "Range must be bytes=FIRST-LAST or bytes=FIRST-")
    first, last = (int(text.lstrip("0")[:_RANGE_DIGITS] or 0) if text else None for text in match.groups())
    return {"first": first, "last": last}


class _Content:
    """The body of a download. Once it has begun, the only way to report a failure is to cut it short."""

    def __init__(self, call: Call, held: contextlib.AsyncExitStack, deadline: float | None) -> None:
        self._call = call
        self._held = held
        self._deadline = deadline or float("inf")
        self._timer: asyncio.TimerHandle | None = None
        self._complete = False

    async def read(self, size: int | None = None) -> bytes:
        if self._complete:
            return b""
        self._restart_timer()
        status, piece = await self._call.receive()
        if status not in (wire.PIECE, 200):
            raise ConnectionAbortedError(f"a download was cut short: {piece!r}")
        self._complete = status == 200
        return piece

    async def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        await self._held.aclose()

    def _restart_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task
        self._timer = loop.call_at(min(self._deadline, loop.time() + DOWNLOAD_STALL_SECONDS), task.cancel)
