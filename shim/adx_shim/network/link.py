"""The tunnel's WebSocket to the official client, on which requests from inside are multiplexed.

Version 1 has only JSON frames, and whole bodies. A client whose hello offers version 2 is answered, and
then larger bodies stream in binary frames, against credits that the receiver grants.
"""

import asyncio
import contextlib
import struct
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import Any

import msgspec

from adx_shim import limits
from adx_shim.errors import ApiError

# The client's bounds: on a frame, and on a body or WebSocket message that travels in one.
MAX_FRAME_BYTES = 8 * limits.MIB
MAX_WHOLE_BYTES = 5 * limits.MIB
# The client has this many connections to its server. Further requests wait their turn here.
MAX_REQUESTS = 10
# One socket carries everything, so a reader that stays this far behind for this long is dropped.
_BACKLOG_FRAMES = 48
_BACKLOG_SECONDS = 5
# The official client says hello as soon as it has connected. Another may never.
_HELLO_SECONDS = 1

_REQUEST_DATA = 1
_LAST, _HAS_OFFSET = 1, 2
# Magic, version, kind, the id's length, the id, flags, and the length of what follows.
_ENVELOPE = struct.Struct("!2sBBB16sBI")
_OFFSET = struct.Struct("!Q")


class Frame(msgspec.Struct):
    """Any frame from the client. A binary one has the type `data`."""

    type: str
    id: str = ""
    timestamp: int | float = 0
    message: str = ""
    status: int = 0
    headers: list[tuple[str, str]] | dict[str, str] = []
    body: bytes = b""
    credits: int = 0
    data: str = ""
    binary: bool = False
    last: bool = False
    code: int = 1000
    reason: str = ""


class Terms(msgspec.Struct, frozen=True):
    """A hello. The defaults are ours, and each side keeps to the lower of the two."""

    protocol_version: int = 2
    max_stream_chunk: int = 64 * 2**10
    max_inflight: int = 16
    stream_window_frames: int = 16
    max_body_size: int = 1024 * limits.MIB
    max_ws_message_size: int = MAX_FRAME_BYTES
    resume: bool = False


class Link:
    def __init__(self, send: Callable[[str | bytes], Awaitable[None]]) -> None:
        # None in version 1.
        self.terms: Terms | None = None
        self.closed = asyncio.Event()
        # Whether the client closed the socket on purpose, and will not be back.
        self.parted = False
        # What the client was still working on when the socket closed. It carries on unless it is told.
        self.abandoned: list[str] = []
        self._send = send
        self._turns = asyncio.Semaphore(MAX_REQUESTS)
        self._greeted = asyncio.Event()
        asyncio.get_running_loop().call_later(_HELLO_SECONDS, self._greeted.set)
        self._exchanges: dict[str, Exchange] = {}

    async def take(self, message: str | bytes) -> None:
        """Handle a message of the client's. Raises ValueError for a malformed one."""
        frame = _decode(message)
        if exchange := self._exchanges.get(frame.id):
            await exchange.deliver(frame)
        elif frame.type == "ping":
            await self.send("pong", frame.id, timestamp=frame.timestamp)
        elif frame.type == "hello":
            await self._agree(msgspec.json.decode(message, type=Terms))
            self._greeted.set()
        elif frame.type in ("http_resp_begin", "ws_connected"):
            await self.cancel([frame.id])

    async def send(self, kind: str, identifier: str, **fields: Any) -> None:
        frame = msgspec.json.encode({"type": kind, "id": identifier, **fields})
        if len(frame) > MAX_FRAME_BYTES:
            raise ApiError(413, "the message is too large for the tunnel")
        await self.send_raw(frame.decode())

    async def send_raw(self, message: str | bytes) -> None:
        if not self.closed.is_set():
            try:
                await self._send(message)
            except OSError:
                self.close()

    async def cancel(self, identifiers: Iterable[str]) -> None:
        for identifier in identifiers:
            await self.send("error", identifier, message="the caller has gone")

    def close(self) -> None:
        if not self.closed.is_set():
            self.closed.set()
            self.abandoned = list(self._exchanges)
            for exchange in self._exchanges.values():
                exchange.fail("its client disconnected")

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Wait for the terms, which say how a request is sent, and for room. It may close meanwhile."""
        await self._greeted.wait()
        async with self._turns:
            yield

    @contextlib.asynccontextmanager
    async def exchange(self) -> AsyncIterator["Exchange"]:
        """A request or a WebSocket. The client is told to drop one that is left before it is `settled`."""
        exchange = Exchange(self)
        if self.closed.is_set():
            exchange.fail("its client disconnected")
        self._exchanges[exchange.id] = exchange
        try:
            yield exchange
        finally:
            del self._exchanges[exchange.id]
            exchange.discard()
            if not exchange.settled:
                await self.cancel([exchange.id])

    async def _agree(self, theirs: Terms) -> None:
        bounds = list(map(min, msgspec.structs.astuple(theirs)[:-1], msgspec.structs.astuple(Terms())))
        terms = Terms(*bounds, resume=True)  # type: ignore[misc]
        if theirs.resume and terms.protocol_version == 2 and min(bounds) > 0 and not self.terms:
            await self.send("hello", "", **msgspec.structs.asdict(terms))
            self.terms = terms
            self._turns = asyncio.Semaphore(min(MAX_REQUESTS, terms.max_inflight))


class Exchange:
    def __init__(self, link: Link) -> None:
        # Random, since the client repeats its answer to an id that it has seen, also after we restart.
        self._uuid = uuid.uuid4()
        self.id = str(self._uuid)
        self.settled = False
        self.terms = link.terms
        self._link = link
        self._frames = asyncio.Queue[Frame](_BACKLOG_FRAMES)
        self._failure: str | None = None

    @property
    def has_more(self) -> bool:
        return not self._frames.empty()

    async def receive(self) -> Frame:
        if self._failure is None or self.has_more:
            frame = await self._frames.get()
            if frame.type != "error":
                return frame
            self._failure = frame.message or "the server did not answer"
        raise ApiError(502, f"the tunnel failed: {self._failure}")

    async def send(self, kind: str, **fields: Any) -> None:
        await self._link.send(kind, self.id, **fields)

    async def send_data(self, chunk: bytes, offset: int) -> None:
        size = _OFFSET.size + len(chunk)
        head = _ENVELOPE.pack(b"YD", 1, _REQUEST_DATA, 16, self._uuid.bytes, _HAS_OFFSET, size)
        await self._link.send_raw(head + _OFFSET.pack(offset) + chunk)

    async def deliver(self, frame: Frame) -> None:
        if self._failure is not None:
            return
        if not self._frames.full():
            self._frames.put_nowait(frame)
            return
        try:
            await asyncio.wait_for(self._frames.put(frame), _BACKLOG_SECONDS)
        except TimeoutError:
            self.fail("its messages were not read")

    def fail(self, reason: str) -> None:
        """Frames that have arrived are still received first."""
        self._failure = self._failure or reason
        if not self.has_more:
            self._frames.put_nowait(Frame("error", message=reason))

    def discard(self) -> None:
        """Make room, since the link may be waiting for some."""
        while self.has_more:
            self._frames.get_nowait()


def _decode(message: str | bytes) -> Frame:
    if isinstance(message, str):
        return msgspec.json.decode(message, type=Frame)
    if len(message) < _ENVELOPE.size:
        raise ValueError("a binary frame is shorter than its header")
    *_, identifier, flags, _ = _ENVELOPE.unpack_from(message)
    start = _ENVELOPE.size + (_OFFSET.size if flags & _HAS_OFFSET else 0)
    return Frame("data", str(uuid.UUID(bytes=identifier)), body=message[start:], last=bool(flags & _LAST))
