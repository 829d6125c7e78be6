"""What every request passes before Falcon sees it.

This is plain ASGI because Falcon waits for the body before it routes, and a refusal must not.
"""

import hmac
import re
import time
import uuid
from collections.abc import Awaitable, Sequence
from typing import Any

import falcon
import falcon.asgi

from adx_shim import limits
from adx_shim.dialect import Dialect
from adx_shim.errors import ApiError
from adx_shim.http.body import too_large
from adx_shim.http.errors import as_api_error, error_body
from adx_shim.http.log import RequestLog
from adx_shim.http.routes import PLAIN, Application, Message, Receive, Route, Router, Send

_TRACE_ID = re.compile(rb"[A-Za-z0-9_.:-]{1,%d}" % limits.MAX_REQUEST_ID_LENGTH)


class Context(falcon.Context):
    """`req.context`: what the guards and the resources tell each other about one request."""

    policy = PLAIN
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


class _WrongMethod(ApiError):
    def __init__(self, method: str, methods: Sequence[str]) -> None:
        self.allowed = ", ".join("GET" if name == "WEBSOCKET" else name for name in methods)
        super().__init__(405, f"method {method} not allowed for sandbox resource")


class Guards:
    def __init__(self, app: Application, router: Router, dialect: Dialect, token: str | None) -> None:
        self.in_flight = 0
        self._app = app
        self._router = router
        self._dialect = dialect
        self._token = token.encode() if token else None
        self.log = RequestLog()

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        started = time.monotonic()
        context = scope["adx.context"] = Context()
        route = self._router.route(scope)
        context.policy = route.policy
        is_http = scope["type"] == "http"
        counted = is_http and route.policy.drained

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
                self._admit(scope, context, route)
                application = route.application or self._app
                await application(scope, watched_receive if is_http else receive, watched_send)
            except Exception as failure:
                if context.status:
                    raise
                await self._refuse(as_api_error(failure), scope, context, watched_send)
        finally:
            self.in_flight -= counted
            self.log.add(scope, context, time.monotonic() - started)

    def _admit(self, scope: Message, context: Context, route: Route) -> None:
        headers, method = dict(scope["headers"]), scope.get("method", "WEBSOCKET")
        policy, methods, application = route
        request_id, trace_id = headers.get(b"x-request-id", b""), headers.get(b"x-trace-id")
        if policy.identified:
            usable = 0 < len(request_id) <= limits.MAX_REQUEST_ID_LENGTH
            context.request_id = request_id.decode("latin-1") if usable else str(uuid.uuid4())
        if trace_id and _TRACE_ID.fullmatch(trace_id):
            context.trace_id = trace_id.decode()

        policy.check_caller(scope, headers)
        if self._token and policy.needs_token:
            self._require_token(self._token, headers)

        if method not in methods and not application:
            if not (methods and policy.tells_methods) or method == "WEBSOCKET":
                raise ApiError(404, "endpoint not found")
            if method == "GET" and "WEBSOCKET" in methods:
                raise ApiError(400, "this endpoint is a WebSocket; send Upgrade: websocket")
            raise _WrongMethod(method, methods)

        if policy.max_body is not None and int(headers.get(b"content-length", 0)) > policy.max_body:
            raise too_large(policy.max_body)
        if policy.identified and len(request_id) > limits.MAX_REQUEST_ID_LENGTH:
            raise ApiError(400, f"X-Request-Id must be at most {limits.MAX_REQUEST_ID_LENGTH} characters")
        # The data plane follows execd, which passes over a trace id that it cannot use.
        if policy.identified and trace_id and not context.trace_id:
            raise ApiError(
                400, f"X-Trace-ID must be 1 to {limits.MAX_REQUEST_ID_LENGTH} of A-Z a-z 0-9 _ - . :"
            )

    @staticmethod
    def _require_token(token: bytes, headers: dict[bytes, bytes]) -> None:
        if hmac.compare_digest(headers.get(b"x-auth", b""), token):
            return
        scheme, _, credentials = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer" or not hmac.compare_digest(credentials.strip(), token):
            raise ApiError(401, "the token is missing or wrong; send it as X-Auth or as a Bearer token")

    async def _refuse(self, error: ApiError, scope: Message, context: Context, send: Send) -> None:
        body = error_body(error, context, self._dialect)
        headers = {"content-type": falcon.MEDIA_JSON, "content-length": str(len(body))}
        if context.request_id:
            headers["x-request-id"] = context.request_id
        if isinstance(error, _WrongMethod):
            headers["allow"] = error.allowed
        if error.status == 401:
            headers["www-authenticate"] = "Bearer"
        if scope["type"] == "websocket":
            context.status = error.status
            scope["adx.connection"].refuse_handshake(error.status, headers, body)
            return
        encoded = [(name.encode(), value.encode("latin-1")) for name, value in headers.items()]
        await send({"type": "http.response.start", "status": error.status, "headers": encoded})
        await send({"type": "http.response.body", "body": body})
