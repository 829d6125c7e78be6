"""What a proxy and a WebSocket need of gunicorn's connection, and ASGI does not offer."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Callable, Iterable
from http import HTTPStatus
from typing import Any

from gunicorn.asgi.protocol import ASGIProtocol

from adx_shim.network.local import LocalStream

# /{id}/{port}. No environment with ports has one of the two ids that would be ambiguous.
PORT_PATH = re.compile(rb"/(?!direct/|tunnel/)([A-Za-z0-9-]+)/([1-9][0-9]{0,4})(?=/|\Z)")
TUNNEL_PATH = re.compile(rb"/tunnel(/|\Z)")
_BUFFER_BYTES = 256 * 2**10


class Upgradable(ASGIProtocol):  # type: ignore[misc]
    """A request finds its connection in `scope["adx.connection"]`."""

    def flush_head(self) -> None:
        """gunicorn holds a response's head back until its body begins, which an event stream may put off."""
        head: bytes | None = self._response_buffer  # type: ignore[has-type]
        if head:
            self._response_buffer = None
            self._safe_write(head)

    def cut(self) -> None:
        """Close in the middle of a response, which is the only way left to say that it failed."""
        self.flush_head()
        self._close_transport()

    @contextlib.asynccontextmanager
    async def switch(self, fields: Iterable[tuple[bytes, bytes]]) -> AsyncIterator[LocalStream]:
        """Answer 101 and leave HTTP. Nothing may be sent through ASGI afterwards."""
        reader = asyncio.StreamReader(_BUFFER_BYTES)
        protocol = _TakenOver(reader, self.connection_lost)
        self.transport.set_protocol(protocol)
        protocol.connection_made(self.transport)
        self._resume_reading()
        reader.feed_data(self._callback_parser.remaining())
        writer = asyncio.StreamWriter(self.transport, protocol, reader, asyncio.get_running_loop())
        stream, head = LocalStream(reader, writer), b"".join(b"%b: %b\r\n" % pair for pair in fields)
        try:
            await stream.write(b"HTTP/1.1 101 Switching Protocols\r\n%b\r\n" % head)
            yield stream
        finally:
            self.cut()

    def refuse_handshake(self, status: int, headers: dict[str, str], body: bytes) -> None:
        """Through ASGI, gunicorn refuses a WebSocket only with a bare 403."""
        fields = "".join(
            f"{name}: {value}\r\n" for name, value in (headers | {"connection": "close"}).items()
        )
        self._safe_write(
            f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n{fields}\r\n".encode("latin-1") + body
        )
        self._websocket._denied = True

    def _is_websocket_upgrade(self, request: Any) -> bool:
        """The handshake with a port is for the server inside to answer.

        The tunnel does its own, since gunicorn unmasks frames in pure Python, at about 20 MiB/s.
        """
        path = request.raw_path or b""
        ours = PORT_PATH.match(path) or TUNNEL_PATH.match(path)
        return not ours and bool(super()._is_websocket_upgrade(request))

    def _build_http_scope(self, *request: Any) -> Any:
        return super()._build_http_scope(*request) | {"adx.connection": self}

    def _build_websocket_scope(self, *request: Any) -> Any:
        return super()._build_websocket_scope(*request) | {"adx.connection": self}


class _TakenOver(asyncio.StreamReaderProtocol):
    def __init__(self, reader: asyncio.StreamReader, on_loss: Callable[[Exception | None], None]) -> None:
        super().__init__(reader)
        self._on_loss = on_loss

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._on_loss(exc)
