"""gunicorn's HTTP connection, changed where it would be slow, leak or fill the log."""

from collections.abc import Awaitable
from typing import Any

from adx_shim.http.upgrade import Upgradable


class Connection(Upgradable):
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

    def _serve_http_request(self, *request: Any) -> Awaitable[bool]:
        """Skip the task that gunicorn starts for work after a response, since the shim does none."""
        return self._handle_http_request(*request)  # type: ignore[no-any-return]

    def _will_close(self, *request: Any) -> bool:
        """Also close after a body that was not read, whose rest must not pass for the next request."""
        return not self._body_receiver._body_finished or bool(super()._will_close(*request))
