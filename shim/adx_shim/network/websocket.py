"""A WebSocket from inside an environment, passed on message by message to the official client."""

import asyncio
import base64
import time

import h11
from websockets.frames import DATA_OPCODES, EXTERNAL_CLOSE_CODES, CloseCode, Frame, Opcode
from websockets.protocol import OPEN, SERVER, Protocol
from websockets.utils import accept_key

from adx_shim.errors import ApiError
from adx_shim.network import streams
from adx_shim.network.link import MAX_WHOLE_BYTES, Exchange
from adx_shim.network.messages import Conversation, Fields, end_to_end, field

# The client drops a WebSocket that has 100 messages waiting, and grants no credits for them. So after
# this many we wait until it has answered a ping, by when it has passed them on.
_BURST = 32
_CLOSE_SECONDS = 5
# One read can hold thousands of tiny frames, which must not keep the event loop from other callers.
_BYTES_PER_TURN = 16 * 2**10


async def relay(caller: Conversation, exchange: Exchange, path: str, fields: Fields) -> None:
    key = field(fields, b"sec-websocket-key").decode("latin-1")
    if not key or not isinstance(await caller.receive(), h11.EndOfMessage):
        raise ApiError(400, "a WebSocket handshake has a Sec-WebSocket-Key and no body")
    names = dict.fromkeys(name.lower() for name, _ in end_to_end(fields))
    headers = {name.decode(): field(fields, name).decode("latin-1") for name in names}
    accepted = [
        ("Upgrade", "websocket"),
        ("Connection", "Upgrade"),
        ("Sec-WebSocket-Accept", accept_key(key)),
    ]
    if offered := headers.get("sec-websocket-protocol"):
        # The client does not say which one its server chose, so that is offered only one.
        first = headers["sec-websocket-protocol"] = offered.partition(",")[0].strip()
        accepted.append(("Sec-WebSocket-Protocol", first))
    await exchange.send("ws_connect", path=path, headers=headers)
    while (await exchange.receive()).type != "ws_connected":
        pass
    encoded = [(name.encode(), value.encode("latin-1")) for name, value in accepted]
    await caller.send(
        h11.InformationalResponse(status_code=101, headers=encoded, reason="Switching Protocols")
    )
    await _Relay(caller.stream, exchange).run(caller.state.trailing_data[0])


class _Relay:
    def __init__(self, stream: streams.Stream, exchange: Exchange) -> None:
        self._stream = stream
        self._exchange = exchange
        self._socket = Protocol(SERVER, state=OPEN, max_size=MAX_WHOLE_BYTES)
        self._writing = asyncio.Lock()
        self._caught_up = asyncio.Event()
        self._sent = 0

    async def run(self, early: bytes) -> None:
        try:
            await streams.first_of(self._outward(early), self._inward())
        except ApiError as error:
            code = CloseCode.MESSAGE_TOO_BIG if error.status == 413 else CloseCode.BAD_GATEWAY
            self._socket.fail(code, error.message.encode("ascii", "replace")[:120].decode())
        except UnicodeDecodeError:
            self._socket.fail(CloseCode.INVALID_DATA, "a text message is not UTF-8")
        await self._flush()

    async def _outward(self, data: bytes) -> None:
        binary, message = False, bytearray()
        while True:
            self._socket.receive_data(data[:_BYTES_PER_TURN])
            for frame in self._socket.events_received():
                assert isinstance(frame, Frame)
                if frame.opcode in (Opcode.TEXT, Opcode.BINARY):
                    binary, message = frame.opcode is Opcode.BINARY, bytearray()
                if frame.opcode in DATA_OPCODES:
                    message += frame.data
                    if frame.fin:
                        await self._pass_on(message, binary)
            await self._flush()
            if close := self._socket.close_rcvd:
                if not self._exchange.settled:
                    self._exchange.settled = True
                    await self._exchange.send("ws_close", code=close.code, reason=close.reason)
                return
            if self._socket.parser_exc:
                return
            if data := data[_BYTES_PER_TURN:]:
                await asyncio.sleep(0)
            elif not (data := await self._stream.read()):
                return

    async def _pass_on(self, message: bytearray, binary: bool) -> None:
        await self._exchange.send("ws_message", data=message if binary else message.decode(), binary=binary)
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
            elif self._socket.state is not OPEN:
                continue
            elif frame.type == "data":
                (self._socket.send_continuation if continued else self._socket.send_binary)(
                    frame.body, frame.last
                )
                continued = not frame.last
            elif frame.type == "ws_message" and frame.binary:
                self._socket.send_binary(base64.b64decode(frame.data))
            elif frame.type == "ws_message":
                self._socket.send_text(frame.data.encode())
            if not self._exchange.has_more:
                await self._flush()
        self._exchange.settled = True
        self._caught_up.set()
        if self._socket.state is OPEN:
            sendable = frame.code in EXTERNAL_CLOSE_CODES or 3000 <= frame.code < 5000
            self._socket.send_close(*((frame.code, frame.reason) if sendable else ()))
        await self._flush()
        await asyncio.sleep(_CLOSE_SECONDS)  # The caller's own close ends this sooner.

    async def _flush(self) -> None:
        async with self._writing:
            await self._stream.write(b"".join(self._socket.data_to_send()))
