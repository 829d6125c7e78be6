"""The HTTP server that code inside calls, when the official client is the tunnel's other end."""

import asyncio
import contextlib
import http.client
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import h11
import msgspec

from adx_shim.errors import ApiError
from adx_shim.network import streams, targets, websocket
from adx_shim.network.link import MAX_WHOLE_BYTES, Exchange, Frame, Link, Terms
from adx_shim.network.messages import Conversation, end_to_end, field, upgrade_of

# A request body up to this size goes in the request's own frame.
_INLINE_BYTES = 64 * 2**10
_LINGER_SECONDS = 10


async def serve(stream: streams.Stream, find_link: Callable[[], Awaitable[Link]]) -> None:
    """Answer the requests of one connection."""
    caller = Conversation(h11.SERVER, stream)
    try:
        while isinstance(request := await caller.receive(), h11.Request):
            await _forward(caller, request, find_link)
            if (caller.state.our_state, caller.state.their_state) != (h11.DONE, h11.DONE):
                break
            caller.state.start_next_cycle()
    except (ApiError, h11.ProtocolError) as error:
        if caller.state.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            return  # The connection is reset, so that a part cannot pass for the whole.
        await refuse(stream, _as_api_error(error))
    await stream.end()


async def refuse(stream: streams.Stream, error: ApiError) -> None:
    """Answer with an error and end the connection."""
    body = msgspec.json.encode({"error": error.message})
    head = (
        f"HTTP/1.1 {error.status} {http.client.responses[error.status]}\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    )
    await stream.write(head.encode() + body)
    await stream.end()
    # A caller that writes its whole request before it reads would meet a reset, and not the reason.
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_LINGER_SECONDS):
            while await stream.read():
                pass


def _as_api_error(error: ApiError | h11.ProtocolError) -> ApiError:
    if isinstance(error, h11.RemoteProtocolError):
        return ApiError(error.error_status_hint, f"the tunnel carries HTTP/1.1, and this is not: {error}")
    return error if isinstance(error, ApiError) else ApiError(502, f"the answer is malformed: {error}")


async def _forward(
    caller: Conversation, request: h11.Request, find_link: Callable[[], Awaitable[Link]]
) -> None:
    if request.method == b"CONNECT":
        raise ApiError(400, "the tunnel leads to one server, and is no proxy")
    path, fields = targets.confined(request.target.decode()), request.headers.raw_items()
    link = await find_link()
    if upgrade_of(fields).lower() == b"websocket":
        async with link.exchange() as exchange:
            return await websocket.relay(caller, exchange, request.method.decode(), path, fields)
    headers = [[part.decode("latin-1") for part in pair] for pair in end_to_end(fields)]
    head = {"method": request.method.decode(), "path": path, "headers": headers}
    length = (
        None if field(fields, b"transfer-encoding") else int(field(request.headers, b"content-length") or 0)
    )
    if caller.state.they_are_waiting_for_100_continue:
        await caller.send(h11.InformationalResponse(status_code=100, headers=[], reason="Continue"))
    async with _in_turn(link, find_link) as exchange:
        early = None
        if exchange.terms and (length is None or length > _INLINE_BYTES):
            early = await _Upload(exchange, exchange.terms).run(caller, head, length)
        else:
            await exchange.send("http_req", **head, body=await _whole_body(caller))
        return await streams.first_of(_answer(caller, exchange, early), _departure(caller))


@contextlib.asynccontextmanager
async def _in_turn(link: Link, find_link: Callable[[], Awaitable[Link]]) -> AsyncIterator[Exchange]:
    """A request that has not been sent when its socket drops can go on the next one."""
    while True:
        async with link.turn():
            if not link.closed.is_set():
                async with link.exchange() as exchange:
                    yield exchange
                return
        link = await find_link()


async def _whole_body(caller: Conversation) -> bytearray:
    body = bytearray()
    while isinstance(event := await caller.receive(), h11.Data):
        body += event.data
        if len(body) > MAX_WHOLE_BYTES:
            raise _too_large(MAX_WHOLE_BYTES)
    return body


def _too_large(limit: int) -> ApiError:
    return ApiError(413, f"the tunnel's client takes bodies of up to {limit} bytes")


class _Upload:
    def __init__(self, exchange: Exchange, terms: Terms) -> None:
        self._exchange = exchange
        self._terms = terms
        self._credits = 0

    async def run(self, caller: Conversation, head: dict[str, Any], length: int | None) -> Frame | None:
        """Stream a request. Return the response's first frame if that came before the request's end."""
        limit, step, sent = self._terms.max_body_size, self._terms.max_stream_chunk, 0
        if length and length > limit:
            raise _too_large(limit)
        await self._exchange.send("http_req_begin", **head, content_length=length)
        while isinstance(event := await caller.receive(), h11.Data):
            if sent + len(event.data) > limit:
                raise _too_large(limit)
            for start in range(0, len(event.data), step):
                if early := await self._spend_credit():
                    return early
                await self._exchange.send_data(event.data[start : start + step], sent + start)
            sent += len(event.data)
        # The end takes a place in the client's queue too.
        if not (early := await self._spend_credit()):
            await self._exchange.send("http_req_end")
        return early

    async def _spend_credit(self) -> Frame | None:
        while not self._credits or self._exchange.has_more:
            if (frame := await self._exchange.receive()).type != "window":
                return frame
            self._credits += max(frame.credits, 0)
        self._credits -= 1
        return None


async def _departure(caller: Conversation) -> None:
    """Raise once the caller has left, so that a request that nobody waits for gives up its turn."""
    if caller.state.their_state is h11.SEND_BODY:
        while await caller.stream.read():  # The rest of a body that was answered early.
            pass
    elif not caller.state.trailing_data[0]:
        if not (data := await caller.stream.read()):
            raise ConnectionAbortedError
        caller.state.receive_data(data)  # The next request, sent ahead. No more is read until its turn.
    await asyncio.Event().wait()


async def _answer(caller: Conversation, exchange: Exchange, frame: Frame | None) -> None:
    while frame is None or frame.type not in ("http_resp", "http_resp_begin"):
        frame = await exchange.receive()
    pairs = frame.headers.items() if isinstance(frame.headers, dict) else frame.headers
    fields = end_to_end([(name.encode(), value.encode("latin-1", "replace")) for name, value in pairs])
    reason = http.client.responses.get(frame.status, "")
    if frame.type == "http_resp":
        exchange.settled = True
        if frame.body:
            fields = [
                *end_to_end(fields, without=[b"content-length"]),
                (b"Content-Length", b"%d" % len(frame.body)),
            ]
        response = h11.Response(status_code=frame.status, headers=fields, reason=reason)
        await caller.send(response, *([h11.Data(frame.body)] if frame.body else []), h11.EndOfMessage())
    else:
        window = (exchange.terms or Terms()).stream_window_frames
        await exchange.send("window", credits=window, ack_offset=0)
        await caller.send(h11.Response(status_code=frame.status, headers=fields, reason=reason))
        await _download(caller, exchange)


async def _download(caller: Conversation, exchange: Exchange) -> None:
    received = 0
    while not exchange.settled:
        # Chunks that wait together cross yr together.
        frames = [await exchange.receive()]
        while exchange.has_more and frames[-1].type != "http_resp_end":
            frames.append(await exchange.receive())
        chunks = [frame.body for frame in frames if frame.type == "data"]
        data = b"".join(chunks)
        received += len(data)
        exchange.settled = frames[-1].type == "http_resp_end"
        await exchange.send("window", credits=len(chunks), ack_offset=received, complete=exchange.settled)
        await caller.send(*([h11.Data(data)] if data else []), *([h11.EndOfMessage()] * exchange.settled))
