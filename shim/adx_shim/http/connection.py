"""Really closes a connection. gunicorn sends an application's `Connection: close` but does not obey it."""

from contextvars import ContextVar
from typing import Any

# gunicorn's own request, set by its pre_request hook.
server_request = ContextVar[Any]("server_request")


def close_after_response() -> None:
    server_request.get().must_close = True
