"""One line on stderr for each request."""

import asyncio
import contextlib
import sys
import time
from typing import Any

TIME_FORMAT = "%Y-%m-%dT%H:%M:%S%z"
# Lines that arrive together are made and written together: doing each alone would slow the shortest calls.
_GATHER_SECONDS = 0.05


def _escaped(text: str) -> str:
    """Keep a caller's text to one word, with nothing that a terminal would obey."""
    return text.encode("unicode_escape").decode().replace(" ", r"\x20")


class RequestLog:
    """Headers, queries and bodies stay out, since they may hold secrets."""

    def __init__(self) -> None:
        self._requests: list[tuple[str, str, Any, float]] = []

    def add(self, scope: dict[str, Any], context: Any, seconds: float) -> None:
        if not self._requests:
            asyncio.get_running_loop().call_later(_GATHER_SECONDS, self.flush)
        # The body would otherwise live until the line is written.
        context.whole_body = None
        self._requests.append((scope.get("method", "GET"), scope["path"], context, seconds))

    def flush(self) -> None:
        now, requests, self._requests = time.strftime(TIME_FORMAT), self._requests, []
        lines = (
            f"{now} {method} {_escaped(path)} {context.status or '-'} {seconds * 1000:.1f}ms "
            f"request={_escaped(context.request_id or '-')} trace={context.trace_id or '-'}\n"
            for method, path, context, seconds in requests
        )
        with contextlib.suppress(OSError):  # A full disk or a closed pipe must not stop the service.
            sys.stderr.write("".join(lines))
            sys.stderr.flush()
