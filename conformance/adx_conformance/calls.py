"""What a request is to the contract: its operation, its arguments, and how it is invalid, if it is."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl, unquote

import msgspec
from msgspec import UNSET, Struct

from adx_conformance.checks.difference import Difference
from adx_conformance.checks.schemas import breaches
from adx_conformance.contract.model import Contract, Operation, Parameter
from adx_conformance.scenario import HEX, OWN, Request, Scenario
from adx_conformance.values.pointers import ABSENT

# Stands for the invoke endpoint apart from its actions: its headers, and actions that the contract lacks.
UNKNOWN_ACTION = "invoke"
# Stands for a method and path that the contract does not know.
UNKNOWN_ROUTE = "routing"
# The contract gives these in characters, and says in prose that they count bytes.
SEARCH_BYTES = {"path": 4096, "pattern": 1024, "exclude_patterns": 1024}


class Call(Struct, frozen=True, kw_only=True):
    id: str
    operation: Operation | None
    request: Request
    # The JSON body, however it was spelled. UNSET if there is none or it does not parse.
    body: Any
    # The query, or an action's `args`.
    args: dict[str, Any]
    path_ids: dict[str, str]


def full_path(path: str) -> str:
    return path if path.startswith(("/api/", "/direct/", "/global-", "/v1/")) else f"/direct/{OWN}{path}"


def parse_json(data: bytes | None) -> Any:
    try:
        return msgspec.json.decode(data or b"")
    except (ValueError, RecursionError):
        return UNSET


class Router:
    def __init__(self, contract: Contract) -> None:
        self.contract = contract
        self._actions = {
            name: operation for operation in contract.operations.values() for name in operation.actions
        }
        routes = {(operation.method, operation.path): operation for operation in contract.operations.values()}
        self._routes = [
            (method, re.compile(re.sub(r"\\{(\w+)\\}", r"(?P<\1>[^/]+)", re.escape(path))), operation)
            for (method, path), operation in routes.items()
        ]

    def call(self, request: Request) -> Call:
        path, _, query = full_path(request.path).partition("?")
        operation, path_ids = self._route(request.method, path)
        args: dict[str, Any] = dict(parse_qsl(query, keep_blank_values=True))
        takes_json = operation and operation.request is not None
        body = request.json if request.json is not UNSET or not takes_json else parse_json(request.body())
        name = operation.id if operation else UNKNOWN_ROUTE
        if operation and operation.actions:
            action, given = (body.get(key) if isinstance(body, dict) else None for key in ("action", "args"))
            known = self._actions.get(action) if isinstance(action, str) else None
            # All actions share their parameters and error responses, so any one can judge an unknown action.
            operation, name = known or operation, known.id if known else UNKNOWN_ACTION
            args = given if isinstance(given, dict) else {}
        return Call(id=name, operation=operation, request=request, body=body, args=args, path_ids=path_ids)

    def calls(self, scenario: Scenario) -> list[Call]:
        return [self.call(step.request) for step in scenario.steps]

    def _route(self, method: str, path: str) -> tuple[Operation | None, dict[str, Any]]:
        for route_method, pattern, operation in self._routes:
            if route_method == method and (match := pattern.fullmatch(path)):
                return operation, {name: unquote(value) for name, value in match.groupdict().items()}
        return None, {}


def violations(call: Call) -> list[Difference]:
    """Why a request must be refused. Pointers are into its body, or `/query/NAME` or `/header/NAME`."""
    operation, request = call.operation, call.request
    if operation is None:
        return []
    found = [
        breach for parameter in operation.parameters for breach in _parameter_violations(parameter, request)
    ]
    if re.search("%(?![0-9A-Fa-f]{2})", request.path):
        found.append(Difference("accepts-invalid", "/query", request.path, wanted="valid percent-escapes"))
    if operation.body is None or operation.request is None:
        return found
    body = call.body
    if body is UNSET:
        if operation.body.required or request.body():
            found.append(Difference("accepts-invalid", "", request.body_hex or ABSENT, wanted="JSON"))
    elif call.id == UNKNOWN_ACTION:
        action = body.get("action", ABSENT) if isinstance(body, dict) else ABSENT
        found.append(Difference("accepts-invalid", "/action", action, wanted="an action of the contract"))
    else:
        # The contract lets `args` be left out even where it has required fields; its default is `{}`.
        body = {"args": {}, **body} if operation.actions else body
        found += breaches("accepts-invalid", operation.request, body)
        found += _prose_violations(call)
    return found


def _parameter_violations(parameter: Parameter, request: Request) -> list[Difference]:
    # OpenAPI has `Accept` ignored as a parameter, and a WebSocket client adds its own handshake.
    if parameter.location == "path" or parameter.name == "Accept" or request.socket:
        return []
    value: Any = request.header(parameter.name)
    if parameter.location == "query":
        value = dict(parse_qsl(request.path.partition("?")[2], keep_blank_values=True)).get(parameter.name)
    at = f"/{parameter.location}/{parameter.name}"
    if value is None:
        return [Difference("accepts-invalid", at, ABSENT, wanted="a value")] if parameter.required else []
    if parameter.schema.get("type") == "integer" and re.fullmatch("-?[0-9]{1,100}", value):
        value = int(value)
    return breaches("accepts-invalid", parameter.schema, value, at)


def _prose_violations(call: Call) -> Iterator[Difference]:
    data = call.args.get("data")
    is_hex = call.id == "file.write" and call.args.get("binary") is True and isinstance(data, str)
    if is_hex and not HEX.fullmatch(str(data)):
        yield Difference("accepts-invalid", "/args/data", data, wanted="pairs of hex digits")
    for name, limit in SEARCH_BYTES.items() if call.id == "file.search" else ():
        value = call.args.get(name)
        for text in value if isinstance(value, list) else [value]:
            if isinstance(text, str) and len(text.encode()) > limit:
                yield Difference("accepts-invalid", f"/args/{name}", text, wanted=f"at most {limit} bytes")
