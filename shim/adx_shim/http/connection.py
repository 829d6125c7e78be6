"""gunicorn's HTTP connection, with two changes."""

from collections.abc import Awaitable
from typing import Any

from gunicorn.asgi.protocol import ASGIProtocol


class Connection(ASGIProtocol):  # type: ignore[misc]
    @property
    def idle(self) -> bool:
        return bool(self._awaiting_request)

    def _serve_http_request(self, *request: Any) -> Awaitable[bool]:
        """Skip the task that gunicorn starts for work after a response, since the shim does none."""
        return self._handle_http_request(*request)  # type: ignore[no-any-return]

    def _will_close(self, *request: Any) -> bool:
        """Also close after a body that was not read, whose rest must not pass for the next request."""
        return not self._body_receiver._body_finished or bool(super()._will_close(*request))
