"""What the routes under /direct/{id} share: the processing deadline, strict queries, and JSON answers."""

import asyncio
import functools
import re
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import unquote_plus

import msgspec
from falcon.asgi import Request, Response

from adx_shim.actions.base import INT64_MAX
from adx_shim.engine.channel import Reply
from adx_shim.environments.registry import Environments
from adx_shim.errors import ApiError

PREFIX = "/direct/{environment_id}"
# The contract's bound on X-ADX-Processing-Timeout-Ms.
MAX_PROCESSING_MS = 86_400_000

_DEADLINE_HEADER = "X-ADX-Processing-Timeout-Ms"
_DIGITS = re.compile("[0-9]{1,19}")
_BAD_ESCAPE = re.compile("%(?![0-9A-Fa-f]{2})")


class Resource:
    def __init__(self, environments: Environments) -> None:
        self.environments = environments


def integer(name: str, text: str, low: int, high: int = INT64_MAX) -> int:
    if not (_DIGITS.fullmatch(text) and low <= int(text) <= high):
        raise ApiError(400, f"{name} must be an integer from {low} to {high}")
    return int(text)


def deadline_of(req: Request) -> float | None:
    """When the request must end, on the loop's clock."""
    if (header := req.get_header(_DEADLINE_HEADER)) is None:
        return None
    return asyncio.get_running_loop().time() + integer(_DEADLINE_HEADER, header, 1, MAX_PROCESSING_MS) / 1000


def responder(
    handle: Callable[[Any, Request, Response, str], Awaitable[Reply | None]],
) -> Callable[..., Awaitable[None]]:
    """Run a handler within the request's deadline, and send the reply that it returns."""

    @functools.wraps(handle)
    async def respond(self: Resource, req: Request, resp: Response, environment_id: str) -> None:
        deadline = req.context.deadline = deadline_of(req)
        if deadline is None:
            reply = await handle(self, req, resp, environment_id)
        else:
            try:
                async with asyncio.timeout_at(deadline):
                    reply = await handle(self, req, resp, environment_id)
            except TimeoutError:
                reply = _too_late(environment_id)
        if reply:
            resp.status, resp.data = reply

    return respond


def _too_late(environment_id: str) -> Reply:
    error = {
        "code": "PROCESSING_DEADLINE_EXCEEDED",
        "message": f"the request took longer than its {_DEADLINE_HEADER}",
        "retry": "same_operation",
        "outcome": "unknown",
        "requestForwarded": True,
        "environmentId": environment_id,
    }
    return Reply(504, msgspec.json.encode({"error": error}))


class Query:
    """A query string that refuses what Falcon would repair: a mangled path must not name another file."""

    def __init__(self, req: Request) -> None:
        self._pairs = [pair.partition("=")[::2] for pair in req.query_string.split("&")]

    def every(self, name: str) -> list[str]:
        values = [value for key, value in self._pairs if key == name]
        try:
            if all(values) and not any(map(_BAD_ESCAPE.search, values)):
                return [unquote_plus(value, errors="strict") for value in values]
        except UnicodeDecodeError:
            pass
        raise ApiError(400, f"{name} must be percent-encoded UTF-8, and not empty")

    def optional(self, name: str) -> str | None:
        values = self.every(name)
        if len(values) > 1:
            raise ApiError(400, f"{name} is given more than once")
        return values[0] if values else None

    def required(self, name: str) -> str:
        if (value := self.optional(name)) is None:
            raise ApiError(400, f"missing {name}")
        return value

    def choice(self, name: str, *allowed: str) -> str:
        """The first of `allowed` is the default."""
        if (value := self.optional(name) or allowed[0]) not in allowed:
            raise ApiError(400, f"{name} must be {' or '.join(allowed)}")
        return value

    def integer(self, name: str, low: int, high: int = INT64_MAX) -> int | None:
        text = self.optional(name)
        return None if text is None else integer(name, text, low, high)
