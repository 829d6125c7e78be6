"""A WebSocket from inside an environment, passed on message by message to the official client."""

import asyncio
import base64
import time

import h11
from websockets.frames import EXTERNAL_CLOSE_CODES, CloseCode

from adx_shim.errors import ApiError
from adx_shim.network import framing, streams
from adx_shim.network.link import MAX_WHOLE_BYTES, Exchange
from adx_shim.network.messages import Conversation, Fields, end_to_end, field

# The client drops a WebSocket that has 100 messages waiting, and grants no credits for them. So after
# this many we wait until it has answered a ping, by when it has passed them on.
_BURST = 32


async def relay(caller: Conversation, exchange: Exchange, method: str, path: str, fields: Fields) -> None:
    accepted = framing.acceptance(method, fields)
    await caller.receive()  # The end of the request.
    names = dict.fromkeys(name.lower() for name, _ in end_to_end(fields))
    headers = {name.decode(): field(fields, name).decode("latin-1") for name in names}
    if offered := headers.get("sec-websocket-protocol"):
        # The client does not say which one its server chose, so that is offered only one.
        first = headers["sec-websocket-protocol"] = offered.partition(",")[0].strip()
        accepted.append((b"Sec-WebSocket-Protocol", first.encode("latin-1")))
    await exchange.send("ws_connect", path=path, headers=headers)
    while (await exchange.receive()).type != "ws_connected":
        pass
    await caller.send(
        h11.InformationalResponse(status_code=101, headers=accepted, reason="Switching Protocols")
    )
    await _Relay(caller.stream, exchange).run(caller.state.trailing_data[0])


class _Relay:
    def __init__(self, stream: streams.Stream, exchange: Exchange) -> None:
        self._exchange = exchange
        self._socket = framing.Socket(stream, MAX_WHOLE_BYTES)
        self._protocol = self._socket.protocol
        self._caught_up = asyncio.Event()
        self._sent = 0

    async def run(self, early: bytes) -> None:
        try:
            await streams.first_of(self._outward(early), self._inward())
        except ApiError as error:
            code = CloseCode.MESSAGE_TOO_BIG if error.status == 413 else CloseCode.BAD_GATEWAY
            self._protocol.fail(code, error.message.encode("ascii", "replace")[:120].decode())
        await self._socket.flush()

    async def _outward(self, early: bytes) -> None:
        async for message in self._socket.messages(early):
            await self._pass_on(message)
        if (close := self._protocol.close_rcvd) and not self._exchange.settled:
            self._exchange.settled = True
            await self._exchange.send("ws_close", code=close.code, reason=close.reason)

    async def _pass_on(self, message: str | bytes) -> None:
        await self._exchange.send("ws_message", data=message, binary=isinstance(message, bytes))
        self._sent += 1
        if not self._sent % _BURST:
            self._caught_up.clear()
            await self._exchange.send("ping", timestamp=int(time.time() * 1000))
            await self._caught_up.wait()

    async def _inward(self) -> None:
        continued = False
        while (frame := await self._exchange.receive()).type != "ws_close":
            if frame.type == "pong":
                self._caught_up.set()
            elif not self._socket.is_open:
                continue
            elif frame.type == "data":
                (self._protocol.send_continuation if continued else self._protocol.send_binary)(
                    frame.body, frame.last
                )
                continued = not frame.last
            elif frame.type == "ws_message" and frame.binary:
                self._protocol.send_binary(base64.b64decode(frame.data))
            elif frame.type == "ws_message":
                self._protocol.send_text(frame.data.encode())
            if not self._exchange.has_more:
                await self._socket.flush()
        self._exchange.settled = True
        self._caught_up.set()
        if self._socket.is_open:
            sendable = frame.code in EXTERNAL_CLOSE_CODES or 3000 <= frame.code < 5000
            self._protocol.send_close(*((frame.code, frame.reason) if sendable else ()))
        await self._socket.flush()
        await asyncio.sleep(framing.CLOSE_SECONDS)  # The caller's own close ends this sooner.
