"""One line on stderr for each request."""

import asyncio
import contextlib
import sys
import time
from typing import Any

TIME_FORMAT = "%Y-%m-%dT%H:%M:%S%z"
# Lines that arrive together are written together: one write each would slow the shortest calls.
_GATHER_SECONDS = 0.05


def _escaped(text: str) -> str:
    """Keep a caller's text to one word, with nothing that a terminal would obey."""
    return text.encode("unicode_escape").decode().replace(" ", r"\x20")


class RequestLog:
    """Headers, queries and bodies stay out, since they may hold secrets."""

    def __init__(self) -> None:
        self._lines: list[str] = []

    def add(self, scope: dict[str, Any], context: Any, seconds: float) -> None:
        if not self._lines:
            asyncio.get_running_loop().call_later(_GATHER_SECONDS, self.flush)
        request = f"{scope.get('method', 'GET')} {_escaped(scope['path'])}"
        ids = f"request={_escaped(context.request_id or '-')} trace={context.trace_id or '-'}"
        self._lines.append(f"{request} {context.status or '-'} {seconds * 1000:.1f}ms {ids}\n")

    def flush(self) -> None:
        now, lines, self._lines = time.strftime(TIME_FORMAT), self._lines, []
        with contextlib.suppress(OSError):  # A full disk or a closed pipe must not stop the service.
            sys.stderr.write("".join(f"{now} {line}" for line in lines))
            sys.stderr.flush()
