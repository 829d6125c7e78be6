"""gunicorn's HTTP connection, changed where it would leak, fill the log or lose an answer.

This uses parts that are not public, which is why gunicorn's version is pinned.
"""

import asyncio
from typing import Any

from adx_shim import limits
from adx_shim.http.upgrade import Upgradable


class Connection(Upgradable):
    _closed: bool
    _linger: asyncio.TimerHandle | None = None

    @property
    def idle(self) -> bool:
        return bool(self._awaiting_request)

    def connection_made(self, transport: Any) -> None:
        """gunicorn would wait for a first request for ever."""
        super().connection_made(transport)
        self._arm_keepalive_timer()

    def connection_lost(self, error: Exception | None) -> None:
        """gunicorn would go on writing to a WebSocket that was reset, and log each failure."""
        if websocket := self._websocket:
            websocket.closed = websocket._close_sent = True
            websocket._close_event.set()
        super().connection_lost(error)

    def data_received(self, data: bytes) -> None:
        if self._linger:
            self._linger_on()
        else:
            super().data_received(data)

    def _close_transport(self) -> None:
        """Closing on unread data is a reset, and a caller that is still sending would lose the answer."""
        parser = self._callback_parser
        if self._closed or self._websocket or self.transport.is_closing() or (parser and parser.is_complete):
            super()._close_transport()
            return
        self._closed = True
        self._linger_until = self.worker.loop.time() + limits.STALL_SECONDS
        self.transport.write_eof()
        self._resume_reading()
        self._linger_on()

    def _linger_on(self) -> None:
        if self._linger:
            self._linger.cancel()
        loop = self.worker.loop
        self._linger = loop.call_at(
            min(loop.time() + limits.LINGER_SECONDS, self._linger_until), self.transport.close
        )

    def _will_close(self, *request: Any) -> bool:
        """Also close after a body that was not read, whose rest must not pass for the next request."""
        return not self._body_receiver._body_finished or bool(super()._will_close(*request))
