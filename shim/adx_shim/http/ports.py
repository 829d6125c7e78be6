"""`/{id}/{port}/...`: a proxy to a server inside an environment.

That server is untrusted, and so are its pages. A browser is therefore sent to a host name that is the
environment's alone, where a page shares an origin with neither the API nor another environment.
"""

import collections
import hashlib
from urllib.parse import unquote_to_bytes

import h11

from adx_shim.environments.environment import Environment
from adx_shim.environments.registry import Environments
from adx_shim.errors import ApiError
from adx_shim.http import callers
from adx_shim.http.callers import Headers, Scope
from adx_shim.http.routes import Policy, Receive, Send
from adx_shim.http.upgrade import PORT_PATH, Upgradable
from adx_shim.network import streams
from adx_shim.network.messages import Conversation, Fields, end_to_end, field, upgrade_of
from adx_shim.spec import Port

# Each can hold up a few MiB. A browser opens six.
MAX_CONNECTIONS = 512
# A monitor that polls these must not end a pause.
_PROBES = (b"/healthz", b"/metrics")
_CREDENTIALS = (b"authorization", b"x-auth")


def _parts(scope: Scope) -> tuple[bytes, int, bytes]:
    match = PORT_PATH.match(scope["raw_path"])
    assert match
    return match[1], int(match[2]), scope["raw_path"][match.end() :]


def _own_host(identifier: bytes) -> bytes:
    # A digest, since ids differ by case and host names do not. Browsers take *.localhost for loopback.
    return hashlib.sha256(identifier).hexdigest()[:24].encode() + b".localhost"


def _is_visit(scope: Scope, headers: Headers) -> bool:
    """Whether a browser is opening a page. One that is too old for the first header sends the second."""
    opens = headers.get(b"sec-fetch-mode") == b"navigate" or b"upgrade-insecure-requests" in headers
    return opens and scope["method"] == "GET" and b"origin" not in headers


def _check_caller(scope: Scope, headers: Headers) -> None:
    """Pass programs, the environment's own pages, and a link to one of them."""
    host = headers.get(b"host", b"localhost")
    name, colon, port = host.partition(b":")
    is_own = name.lower() == _own_host(_parts(scope)[0])
    callers.require_loopback(scope, b"localhost" + colon + port if is_own else host)
    site, origin = headers.get(b"sec-fetch-site", b"none"), b"http://" + host
    foreign = site != b"same-origin" and (site != b"none" or headers.get(b"origin", origin) != origin)
    if foreign and not _is_visit(scope, headers):
        raise ApiError(403, "only the environment's own pages may call its ports")


POLICY = Policy(max_body=None, check_caller=_check_caller, drained=False)


class Ports:
    def __init__(self, environments: Environments) -> None:
        self._environments = environments
        self._open = collections.Counter[Environment]()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        identifier, port, path = _parts(scope)
        environment = self._environments.use(identifier.decode())
        if Port(port) not in environment.record.spec.ports:
            message = f"port {port} is not among the ports that sandbox {environment.id} was created with"
            raise ApiError(404, message, "PORT_NOT_DECLARED")
        if location := _place_for_pages(scope, identifier, path):
            await receive()
            moved = [(b"location", location), (b"content-length", b"0")]
            await send({"type": "http.response.start", "status": 307, "headers": moved})
            return await send({"type": "http.response.body"})
        if path in _PROBES and environment.record.paused:
            raise ApiError(503, f"sandbox {environment.id} is paused", "ENVIRONMENT_PAUSED")
        if self._open[environment] >= MAX_CONNECTIONS:
            raise ApiError(429, f"an environment's ports take {MAX_CONNECTIONS} connections at once")

        request = _request(scope, path)
        self._open[environment] += 1
        try:
            async with environment as guest:
                with streams.connect(guest, port, scope["adx.context"].trace_id) as stream:
                    await _Exchange(scope, receive, send, stream).run(request, port)
        finally:
            self._open[environment] -= 1
            if not self._open[environment]:
                del self._open[environment]
        return None


def _place_for_pages(scope: Scope, identifier: bytes, path: bytes) -> bytes | None:
    """Where a browser that is opening a page must go instead. Relative links need the last slash."""
    headers = dict(scope["headers"])
    if not _is_visit(scope, headers):
        return None
    host, own = headers.get(b"host", b""), _own_host(identifier)
    if path and host.lower().startswith(own):
        return None
    port = host.rpartition(b"]")[2].partition(b":")[2] or b"80"
    query = scope["query_string"] and b"?" + scope["query_string"]
    return b"http://%b:%b%b%b%b" % (own, port, scope["raw_path"], b"" if path else b"/", query)


def _request(scope: Scope, path: bytes) -> h11.Request:
    given: Fields = scope["headers"]
    fields = end_to_end(given, without=_CREDENTIALS)
    if not field(fields, b"host"):
        fields.append((b"host", b"localhost"))
    if field(given, b"transfer-encoding"):
        fields.append((b"transfer-encoding", b"chunked"))
    if protocol := upgrade_of(given):
        fields += [(b"connection", b"Upgrade"), (b"upgrade", protocol)]
    else:
        fields.append((b"connection", b"close"))
    pairs = scope["query_string"].split(b"&")
    query = b"&".join(pair for pair in pairs if unquote_to_bytes(pair.partition(b"=")[0]) != b"token")
    try:
        return h11.Request(
            method=scope["method"], target=(path or b"/") + (query and b"?" + query), headers=fields
        )
    except h11.LocalProtocolError as error:
        raise ApiError(400, f"the request cannot be passed on: {error}") from None


class _Exchange:
    """One request and its response, on a connection of their own. Both bodies flow at once."""

    def __init__(self, scope: Scope, receive: Receive, send: Send, stream: streams.Stream) -> None:
        self._scope = scope
        self._receive = receive
        self._send = send
        self._connection: Upgradable = scope["adx.connection"]
        self._server = Conversation(h11.CLIENT, stream)

    async def run(self, request: h11.Request, port: int) -> None:
        with streams.beside(self._ask(request)):
            try:
                response = await self._head()
            except (OSError, h11.ProtocolError) as error:
                reason = str(error) if isinstance(error, OSError) else "it sent no HTTP response"
                raise ApiError(502, f"port {port} did not answer: {reason}", "PORT_UNAVAILABLE") from None
            try:
                await (self._switch if response.status_code == 101 else self._answer)(response)
            except (OSError, h11.ProtocolError):
                self._connection.cut()

    async def _ask(self, request: h11.Request) -> None:
        await self._server.send(request)
        while (message := await self._receive())["type"] == "http.request":
            body = [h11.Data(message["body"])] if message["body"] else []
            if not message["more_body"]:
                return await self._server.send(*body, h11.EndOfMessage())
            await self._server.send(*body)
        return await self._server.stream.end()  # The caller left or stalled, and the server sees as much.

    async def _head(self) -> h11.Response | h11.InformationalResponse:
        while True:
            event = await self._server.receive()
            if not isinstance(event, h11.Response | h11.InformationalResponse):
                raise ConnectionError("it closed the connection")
            if event.status_code == 101 or event.status_code >= 200:
                return event

    async def _answer(self, response: h11.Response | h11.InformationalResponse) -> None:
        fields = end_to_end(response.headers.raw_items())
        await self._send({"type": "http.response.start", "status": response.status_code, "headers": fields})
        while isinstance(event := await self._server.receive(self._connection.flush_head), h11.Data):
            await self._send({"type": "http.response.body", "body": event.data, "more_body": True})
        await self._send({"type": "http.response.body"})
        # A server that has stopped reading would never make room for the end.
        if self._server.state.our_state is not h11.SEND_BODY:
            await self._server.stream.end()

    async def _switch(self, response: h11.Response | h11.InformationalResponse) -> None:
        self._scope["adx.context"].status = 101
        async with self._connection.switch(response.headers.raw_items()) as caller:
            await caller.write(self._server.state.trailing_data[0])
            await streams.splice(caller, self._server.stream)
