"""Routes, each with the policy that the guards hold its requests to."""

import dataclasses
import enum
import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple

import falcon.routing

from adx_shim import limits
from adx_shim.http import callers
from adx_shim.http.callers import Headers, Scope

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Application = Callable[[Scope, Receive, Send], Awaitable[None]]


class ErrorShape(enum.Enum):
    ENVELOPE = enum.auto()
    PROVIDER = enum.auto()
    PLAIN = enum.auto()


@dataclasses.dataclass(frozen=True, slots=True)
class Policy:
    errors: ErrorShape = ErrorShape.PLAIN
    # None where the body streams.
    max_body: int | None = limits.MAX_MANAGEMENT_BODY_BYTES
    needs_token: bool = True
    # Raises for a caller that the route does not serve, such as a web page.
    check_caller: Callable[[Scope, Headers], None] = callers.require_program
    # Whether every request has a request id, and a malformed request id or trace id is refused.
    identified: bool = False
    # Whether a wrong method gets 405, and not 404.
    tells_methods: bool = True
    # Whether a stopping service waits for the request. It does not for one that may stay open for hours.
    drained: bool = True


PLAIN = Policy()
HEALTH = Policy(needs_token=False, tells_methods=False)
MANAGEMENT = Policy(errors=ErrorShape.ENVELOPE, identified=True)
PROVIDER = Policy(errors=ErrorShape.PROVIDER)
ACTION = Policy(max_body=limits.MAX_BODY_BYTES)
STREAM = Policy(max_body=None)


class Route(NamedTuple):
    policy: Policy
    # Empty where nothing is served.
    methods: Sequence[str] = ()
    # Takes every method in Falcon's place.
    application: Application | None = None


class Router(falcon.routing.CompiledRouter):
    """`app.add_route(..., policy=...)` gives a route its policy. Without one it has `default`."""

    def __init__(self) -> None:
        super().__init__()
        self.default = PLAIN
        self._routes: dict[str | None, Route] = {}
        self._others: list[tuple[re.Pattern[bytes], Route]] = []

    def add_route(self, uri_template: str, resource: object, **keywords: Any) -> None:
        # The methods that the route really has, before Falcon fills in the rest.
        methods = sorted(self.map_http_methods(resource, **keywords))
        self._routes[uri_template] = Route(keywords.get("policy", self.default), methods)
        super().add_route(uri_template, resource, **keywords)

    def add_fallback(
        self, pattern: re.Pattern[bytes], policy: Policy, application: Application | None = None
    ) -> None:
        """Claim the paths that start with `pattern` and have no route. With no application they are 404."""
        self._others.append((pattern, Route(policy, application=application)))

    def route(self, scope: Scope) -> Route:
        raw_path = scope["raw_path"]
        # Falcon routes on the decoded path, where an encoded slash would split an id in two.
        if b"%2f" not in raw_path.lower() and (found := self.find(scope["path"])):
            return self._routes[found[3]]
        return next((route for pattern, route in self._others if pattern.match(raw_path)), Route(PLAIN))
