"""The server's side of a WebSocket, over a stream."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from websockets.frames import DATA_OPCODES, CloseCode, Frame, Opcode
from websockets.protocol import OPEN, SERVER, Protocol
from websockets.utils import accept_key

from adx_shim.errors import ApiError
from adx_shim.network.messages import Fields, field, upgrade_of
from adx_shim.network.streams import Stream

# How long the peer may take to answer our close.
CLOSE_SECONDS = 5
# One read can hold thousands of tiny frames, which must not keep the event loop from other callers.
_BYTES_PER_STEP = 16 * 2**10
_FRAMES_PER_TURN = 32


def acceptance(method: str, fields: Fields) -> Fields:
    """The headers of the 101 that accepts a handshake."""
    key = field(fields, b"sec-websocket-key").decode("latin-1")
    if method != "GET" or upgrade_of(fields).lower() != b"websocket":
        raise ApiError(400, "this endpoint is a WebSocket; send Upgrade: websocket")
    if not key or field(fields, b"transfer-encoding") or int(field(fields, b"content-length") or 0):
        raise ApiError(400, "a WebSocket handshake has a Sec-WebSocket-Key and no body")
    return [
        (b"Upgrade", b"websocket"),
        (b"Connection", b"Upgrade"),
        (b"Sec-WebSocket-Accept", accept_key(key).encode()),
    ]


class Socket:
    """What is sent through `protocol` leaves with the next `flush`."""

    def __init__(self, stream: Stream, max_message_bytes: int) -> None:
        self.protocol = Protocol(SERVER, state=OPEN, max_size=max_message_bytes)
        self._stream = stream
        self._writing = asyncio.Lock()

    @property
    def is_open(self) -> bool:
        return self.protocol.state is OPEN

    async def messages(self, early: bytes = b"") -> AsyncIterator[str | bytes]:
        """Until the peer closes, leaves or breaks the protocol. `early` came with the handshake."""
        binary, message, data, frames = False, bytearray(), memoryview(early), 0
        while True:
            self.protocol.receive_data(bytes(data[:_BYTES_PER_STEP]))
            for frame in self.protocol.events_received():
                assert isinstance(frame, Frame)
                if not (frames := frames + 1) % _FRAMES_PER_TURN:
                    await asyncio.sleep(0)
                if frame.opcode in (Opcode.TEXT, Opcode.BINARY):
                    binary, message = frame.opcode is Opcode.BINARY, bytearray()
                if frame.opcode in DATA_OPCODES:
                    message += frame.data
                    if frame.fin:
                        try:
                            whole = bytes(message) if binary else message.decode()
                        except UnicodeDecodeError:
                            self.protocol.fail(CloseCode.INVALID_DATA, "a text message is not UTF-8")
                            await self.flush()
                            return
                        yield whole
            await self.flush()
            if self.protocol.close_rcvd or self.protocol.parser_exc:
                return
            if not (data := data[_BYTES_PER_STEP:] or memoryview(await self._stream.read())):
                return

    async def close(self, code: int) -> None:
        """Wait for the peer's own close, since hanging up on unread data would lose it ours."""
        if self.is_open:
            self.protocol.send_close(code)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(CLOSE_SECONDS):
                    async for _ in self.messages():
                        pass

    async def flush(self) -> None:
        # With nothing to send, reading must not wait behind a write that the peer is slow to take.
        if data := b"".join(self.protocol.data_to_send()):
            async with self._writing:
                await self._stream.write(data)
