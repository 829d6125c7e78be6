"""HTTP and WebSocket exchanges that always end, whatever the server does."""

import asyncio
import re
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from functools import partial
from pathlib import Path
from socket import socket as Socket  # noqa: N812

import aiohttp
import msgspec
from msgspec import UNSET, Struct
from yarl import URL

from adx_conformance.contract.model import JSON
from adx_conformance.operations.calls import parse_json
from adx_conformance.scenarios.scenario import Conversation, Request
from adx_conformance.values.errors import CannotRun

# The largest right answer to anything that the harness asks is about 10 MB.
MAX_ANSWER_BYTES = 32 * 2**20
# Under gunicorn's default of 2 s, so that no request meets a connection that is being closed.
IDLE_SECONDS = 1
# A shorter token, such as `x`, is ordinary text too, and hiding it would garble right answers.
MIN_SECRET_LENGTH = 8
KEPT_HEADERS = ("content-type", "content-range", "allow", "x-request-id", "x-adx-request-id")


class Reply(Struct, frozen=True, kw_only=True):
    """A status of None means no whole answer: `abandoned` if we gave up, else the server hung up."""

    status: int | None = None
    headers: dict[str, str] = {}
    body: bytes = b""
    abandoned: str | None = None
    cause: str = ""


class TooLong(Exception):
    pass


class Client:
    def __init__(
        self,
        url: str,
        token: str | None,
        timeout: float,
        ca_file: Path | None = None,
        new_socket: Callable[[object], Socket] | None = None,
    ) -> None:
        self.url = url.rstrip("/")
        self.token = token
        self.timeout = timeout
        self.drains_bodies = False
        try:
            tls = ssl.create_default_context(cafile=ca_file) if url.startswith("https") else True
        except OSError as error:
            raise CannotRun(f"{ca_file}: not a usable CA file: {error}") from error
        connector = partial(aiohttp.TCPConnector, ssl=tls, limit=0, socket_factory=new_socket)
        self._pooled = _session(connector(keepalive_timeout=IDLE_SECONDS))
        self._one_shot = _session(connector(force_close=True))

    async def close(self) -> None:
        await self._pooled.close()
        await self._one_shot.close()

    def headers(self, request: Request) -> dict[str, str]:
        has_body = request.json is not UNSET or request.body_hex is not None
        defaults = {"X-Auth": self.token, "Content-Type": JSON if has_body else None}
        if not request.headers:
            return {name: value for name, value in defaults.items() if value}
        given = {name.lower() for name in request.headers}
        merged = {
            name: value for name, value in defaults.items() if name.lower() not in given
        } | request.headers
        return {name: value for name, value in merged.items() if value is not None}

    async def send(self, request: Request, timeout: float | None = None) -> Reply:
        timeout = timeout or self.timeout
        url = URL(self.url + request.path, encoded=True)
        try:
            async with asyncio.timeout(timeout):
                if request.socket:
                    return await self._converse(url, self.headers(request), request.socket)
                return await self._exchange(url, request)
        except TimeoutError:
            return Reply(abandoned=f"no whole answer within {timeout:g} s")
        except TooLong:
            return Reply(abandoned=f"an answer of more than {MAX_ANSWER_BYTES >> 20} MiB")
        except aiohttp.WSServerHandshakeError as error:
            return self._reply(error.status, error.headers or {}, b"")
        except (aiohttp.ClientError, OSError) as error:
            return Reply(
                cause=redacted(ascii(str(error) or type(error).__name__).encode(), self.token).decode()[1:-1]
            )

    async def _exchange(self, url: URL, request: Request) -> Reply:
        headers, chunked = self.headers(request), request.chunked
        headers.pop("Transfer-Encoding", None)
        data = request.body()
        if request.stall and not chunked:
            headers["Content-Length"] = str(len(data or b""))
        # execd leaves a body that it has no use for unread, which spoils the connection's next request.
        is_read = self.drains_bodies or (request.method, request.path) == ("POST", "/invoke")
        is_plain = not chunked and headers.get("X-Auth") == self.token
        async with (self._pooled if is_read and is_plain else self._one_shot).request(
            request.method,
            url,
            headers=headers,
            data=_in_halves(data or b"", request.stall) if request.stall else data,
            chunked=chunked or None,
            allow_redirects=False,
        ) as response:
            if request.linger:
                await asyncio.sleep(request.linger)
            if request.leave:
                return self._reply(response.status, response.headers, b"")
            body = bytearray()
            async for piece in response.content.iter_any():
                _extend(body, piece)
            return self._reply(response.status, response.headers, bytes(body))

    async def _converse(self, url: URL, headers: dict[str, str], conversation: Conversation) -> Reply:
        """The reply is JSON: the text frames as `events`, and the binary ones joined as `output`."""
        events: list[object] = []
        heard, output = bytearray(), bytearray()

        async def listen(socket: aiohttp.ClientWebSocketResponse, until: str | None) -> None:
            async for frame in socket:
                if frame.type is aiohttp.WSMsgType.TEXT:
                    event = parse_json(frame.data.encode())
                    events.append(frame.data if event is UNSET else event)
                    _extend(heard, frame.data.encode())
                elif frame.type is aiohttp.WSMsgType.BINARY:
                    _extend(output, frame.data)
                if until and re.search(until.encode(), heard + output):
                    break

        async with self._one_shot.ws_connect(url, headers=headers) as socket:
            # A gateway's watch says nothing until it has been spoken to.
            for message in conversation.send:
                if isinstance(message, dict) and "$hear" in message:
                    await listen(socket, re.escape(str(message["$hear"])))
                else:
                    await _say(socket, message)
            await listen(socket, conversation.until)
        body = msgspec.json.encode({"events": events, "output": output.decode(errors="replace")})
        return self._reply(101, {"content-type": JSON}, body)

    def _reply(self, status: int, headers: Mapping[str, str], body: bytes) -> Reply:
        kept = {name: headers[name].encode(errors="replace") for name in KEPT_HEADERS if name in headers}
        kept_text = {name: redacted(value, self.token).decode() for name, value in kept.items()}
        return Reply(status=status, headers=kept_text, body=redacted(body, self.token))


def redacted(data: bytes, token: str | None) -> bytes:
    """A server may repeat the token anywhere. It goes before anything can cut it or keep it."""
    return data.replace(token.encode(), b"(token)") if token and len(token) >= MIN_SECRET_LENGTH else data


async def _say(socket: aiohttp.ClientWebSocketResponse, frame: str | dict[str, object]) -> None:
    if isinstance(frame, str):
        await socket.send_str(frame)
    elif "stdin" in frame:
        await socket.send_bytes(str(frame["stdin"]).encode())
    else:
        await socket.send_json(frame)


async def _in_halves(data: bytes, pause: float) -> AsyncIterator[bytes]:
    yield data[: len(data) // 2]
    await asyncio.sleep(pause)
    yield data[len(data) // 2 :]


def _session(connector: aiohttp.TCPConnector) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=connector,
        timeout=aiohttp.ClientTimeout(),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        skip_auto_headers=("Content-Type", "Accept-Encoding"),
    )


def _extend(buffer: bytearray, piece: bytes) -> None:
    buffer += piece
    if len(buffer) > MAX_ANSWER_BYTES:
        raise TooLong
