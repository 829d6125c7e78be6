"""What every request passes before Falcon sees it.

This is plain ASGI because Falcon waits for the body before it routes, and a refusal must not.
"""

import hmac
import re
import time
import uuid
from collections.abc import Awaitable, Callable
from typing import Any

import falcon
import falcon.asgi
import falcon.routing

from adx_shim import limits
from adx_shim.dialect import Dialect
from adx_shim.errors import ApiError
from adx_shim.http.body import too_large
from adx_shim.http.errors import error_body, is_management
from adx_shim.http.log import RequestLog
from adx_shim.settings import is_loopback

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]


_TRACE_ID = re.compile(rb"[A-Za-z0-9_.:-]{1,%d}" % limits.MAX_REQUEST_ID_LENGTH)
_HOST = re.compile(r"(?:\[(.+)\]|([^:]+))(?::\d*)?")


class Context(falcon.Context):
    """`req.context`: what the guards and the resources tell each other about one request."""

    request_id: str | None = None
    operation_id: str | None = None
    trace_id: str | None = None
    status = 0
    # The body, if it arrived in one piece.
    whole_body: bytes | None = None
    body_started = False
    body_complete = False


class Request(falcon.asgi.Request):
    def __init__(self, scope: Message, *arguments: Any, **keywords: Any) -> None:
        super().__init__(scope, *arguments, **keywords)
        self.context = scope["adx.context"]


class Router(falcon.routing.CompiledRouter):
    """Remembers the methods that each route really has, before Falcon fills in the rest."""

    def __init__(self) -> None:
        super().__init__()
        self.methods: dict[str | None, list[str]] = {}

    def add_route(self, uri_template: str, resource: object, **keywords: Any) -> None:
        self.methods[uri_template] = sorted(self.map_http_methods(resource, **keywords))
        super().add_route(uri_template, resource, **keywords)


class _WrongMethod(ApiError):
    def __init__(self, method: str, methods: list[str]) -> None:
        self.allowed = ", ".join("GET" if name == "WEBSOCKET" else name for name in methods)
        super().__init__(405, f"method {method} not allowed for sandbox resource")


class Guards:
    def __init__(self, app: Any, router: Router, dialect: Dialect, token: str | None) -> None:
        self.in_flight = 0
        self._app = app
        self._router = router
        self._dialect = dialect
        self._token = token.encode() if token else None
        self.log = RequestLog()
        # The last pair that passed: nearly every request has the same.
        self._local: tuple[object, object] | None = None

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        started = time.monotonic()
        context = scope["adx.context"] = Context()
        # A socket may stay open for hours, so a drain does not wait for it.
        counted = scope["type"] == "http"

        async def watched_receive() -> Message:
            message = await receive()
            if message["type"] == "http.request":
                context.body_complete = not message.get("more_body")
                if context.body_complete and not context.body_started:
                    context.whole_body = message.get("body", b"")
                context.body_started = True
            return message

        def watched_send(message: Message) -> Awaitable[None]:
            if "status" in message:
                context.status = message["status"]
            elif message["type"] == "websocket.accept":
                context.status = 101
            return send(message)

        self.in_flight += counted
        try:
            try:
                self._admit(scope, context)
            except ApiError as error:
                await self._refuse(error, scope, context, watched_send)
            else:
                await self._app(scope, watched_receive if counted else receive, watched_send)
        finally:
            self.in_flight -= counted
            self.log.add(scope, context, time.monotonic() - started)

    def _admit(self, scope: Message, context: Context) -> None:
        headers, path = dict(scope["headers"]), scope["path"]
        method = scope.get("method", "WEBSOCKET")
        management = is_management(path)
        request_id, trace_id = headers.get(b"x-request-id", b""), headers.get(b"x-trace-id")
        if management:
            usable = 0 < len(request_id) <= limits.MAX_REQUEST_ID_LENGTH
            context.request_id = request_id.decode("latin-1") if usable else str(uuid.uuid4())
        if trace_id and _TRACE_ID.fullmatch(trace_id):
            context.trace_id = trace_id.decode()

        self._require_local(scope, headers)
        if self._token and path != "/healthz":
            self._require_token(self._token, headers)

        # Falcon routes on the decoded path, where an encoded slash would split an id in two.
        route = None if b"%2f" in scope["raw_path"].lower() else self._router.find(path)
        methods = self._router.methods[route[3]] if route else []
        if route is None or (method not in methods and (path == "/healthz" or method == "WEBSOCKET")):
            raise ApiError(404, "endpoint not found")
        if method not in methods:
            if method == "GET" and "WEBSOCKET" in methods:
                raise ApiError(400, "this endpoint is a WebSocket; send Upgrade: websocket")
            raise _WrongMethod(method, methods)

        limit = limits.MAX_BODY_BYTES if path.startswith("/direct/") else limits.MAX_MANAGEMENT_BODY_BYTES
        if int(headers.get(b"content-length", 0)) > limit and not path.endswith("/upload"):
            raise too_large(limit)
        if management and len(request_id) > limits.MAX_REQUEST_ID_LENGTH:
            raise ApiError(400, f"X-Request-Id must be at most {limits.MAX_REQUEST_ID_LENGTH} characters")
        # The data plane follows execd, which passes over a trace id that it cannot use.
        if management and trace_id and not context.trace_id:
            raise ApiError(
                400, f"X-Trace-ID must be 1 to {limits.MAX_REQUEST_ID_LENGTH} of A-Z a-z 0-9 _ - . :"
            )

    def _require_local(self, scope: Message, headers: dict[bytes, bytes]) -> None:
        if b"origin" in headers:
            raise ApiError(
                403, "a request with an Origin header is refused, so that no web page can run commands"
            )
        peer, host = (scope.get("client") or [""])[0], headers.get(b"host", b"localhost")
        if (peer, host) != self._local:
            name = _HOST.fullmatch(host.decode("latin-1"))
            if not (is_loopback(peer) and name and is_loopback(name[1] or name[2])):
                raise ApiError(403, "this service answers on loopback only, and the Host header must say so")
            self._local = (peer, host)

    @staticmethod
    def _require_token(token: bytes, headers: dict[bytes, bytes]) -> None:
        if hmac.compare_digest(headers.get(b"x-auth", b""), token):
            return
        scheme, _, credentials = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer" or not hmac.compare_digest(credentials.strip(), token):
            raise ApiError(401, "the token is missing or wrong; send it as X-Auth or as a Bearer token")

    async def _refuse(self, error: ApiError, scope: Message, context: Context, send: Send) -> None:
        if scope["type"] == "websocket":
            # The only refusal that gunicorn can send to a handshake is a bare 403.
            context.status = 403
            await send({"type": "websocket.close"})
            return
        body = error_body(error, scope["path"], context, self._dialect)
        headers = {"content-type": falcon.MEDIA_JSON, "content-length": str(len(body))}
        if context.request_id:
            headers["x-request-id"] = context.request_id
        if isinstance(error, _WrongMethod):
            headers["allow"] = error.allowed
        if error.status == 401:
            headers["www-authenticate"] = "Bearer"
        encoded = [(name.encode(), value.encode("latin-1")) for name, value in headers.items()]
        await send({"type": "http.response.start", "status": error.status, "headers": encoded})
        await send({"type": "http.response.body", "body": body})
