"""What a request is to the contract: its operation, its arguments, and how it is invalid, if it is."""

import re
import zlib
from collections.abc import Iterable
from functools import cache
from urllib.parse import parse_qsl, unquote

import msgspec
from msgspec import UNSET, Struct
from msgspec.structs import replace

from adx_conformance.contract.model import Contract, Operation, Parameter
from adx_conformance.operations import vocabulary
from adx_conformance.operations.catalogue import SPECS
from adx_conformance.operations.spec import Args, OperationSpec, completed, schemas_in
from adx_conformance.scenarios.scenario import OWN, Request, Scenario
from adx_conformance.values import pointers
from adx_conformance.values.difference import Difference
from adx_conformance.values.schemas import MISSING_FIELD, WRONG_TYPE, WRONG_VALUE, breaches
from adx_reports.record import Authority

# Two stand-ins for requests that belong to no operation.
UNKNOWN_ACTION, UNKNOWN_ROUTE = "invoke", "routing"
OUTSIDE_CONTRACT = {
    UNKNOWN_ACTION: "the endpoint itself: its headers, and actions that are not in the contract",
    UNKNOWN_ROUTE: "methods and paths that are not in the contract",
}
_INVALID = "accepts-invalid"


class Call(Struct, frozen=True, kw_only=True):
    id: str
    spec: OperationSpec
    operation: Operation | None
    request: Request
    # The JSON body, however it was spelled. UNSET if there is none or it does not parse.
    body: object
    args: Args
    path_ids: dict[str, str]


def parse_json(data: bytes | None) -> object:
    try:
        return msgspec.json.decode(data) if data else UNSET
    except (ValueError, RecursionError):
        return UNSET


class Router:
    """A contract, with a record for each of its operations."""

    def __init__(self, contract: Contract, specs: Iterable[OperationSpec] = SPECS) -> None:
        self.contract = contract
        operations = contract.operations.values()
        records = {spec.id: spec for spec in specs}
        self.specs = {
            operation.id: completed(records.get(operation.id), operation) for operation in operations
        }
        self.specs |= {name: OperationSpec(id=name, changes_state=True) for name in OUTSIDE_CONTRACT}
        self._actions = {name: operation for operation in operations for name in operation.actions}
        routes = {(operation.method, operation.path): operation for operation in operations}
        self._routes = [
            (method, re.compile(re.sub(r"\\{(\w+)\\}", r"(?P<\1>[^/]+)", re.escape(path))), operation)
            for (method, path), operation in routes.items()
        ]
        self._outer = (
            "/api/",
            "/direct/",
            "/v1/",
            "/@",
            "/tunnel/",
            *(path.partition("{")[0] for _, path in routes),
        )
        self.words = cache(self._words)
        self.digest = cache(self._digest)

    def full_path(self, path: str) -> str:
        """A path of the data plane as a gateway has it."""
        return path if path.startswith(self._outer) else f"/direct/{OWN}{path}"

    def call(self, request: Request) -> Call:
        path, _, query = self.full_path(request.path).partition("?")
        operation, path_ids = self._route(request.method, path)
        args: Args = dict(parse_qsl(query, keep_blank_values=True)) if query else {}
        takes_json = operation and operation.request is not None
        body = request.json if request.json is not UNSET or not takes_json else parse_json(request.body())
        name = operation.id if operation else UNKNOWN_ROUTE
        if operation and operation.actions:
            action, given = (body.get("action"), body.get("args")) if isinstance(body, dict) else (None, None)
            known = self._actions.get(action) if isinstance(action, str) else None
            # All actions share their parameters and error responses, so any one can judge an unknown action.
            operation, name = known or operation, known.id if known else UNKNOWN_ACTION
            args = given if isinstance(given, dict) else {}
        spec = self.specs[name]
        return Call(
            id=name, spec=spec, operation=operation, request=request, body=body, args=args, path_ids=path_ids
        )

    def calls(self, scenario: Scenario) -> list[Call]:
        return [self.call(step.request) for step in scenario.steps]

    def _route(self, method: str, path: str) -> tuple[Operation | None, dict[str, str]]:
        for route_method, pattern, operation in self._routes:
            if route_method == method and (match := pattern.fullmatch(path)):
                return operation, {name: unquote(value) for name, value in match.groupdict().items()}
        return None, {}

    def _words(self, name: str) -> set[str]:
        """The strings that the contract itself offers for an operation."""
        operation = self.contract.operations[name]
        schemas = schemas_in([operation.request, *(parameter.schema for parameter in operation.parameters)])
        offered = (
            word for schema in schemas if isinstance(words := schema.get("enum"), list) for word in words
        )
        return {"", vocabulary.NO_ACTION, *(word for word in offered if isinstance(word, str))}

    def _digest(self, name: str) -> int:
        """Changes when the contract's rules for an operation do."""
        return zlib.crc32(msgspec.json.encode(self.contract.operations.get(name), order="sorted"))


def violations(call: Call) -> list[Difference]:
    """Why a request must be refused. Pointers are into its body, or `/query/NAME` or `/header/NAME`."""
    operation, request, body = call.operation, call.request, call.body
    # A WebSocket client adds its own handshake.
    if operation is None or request.socket:
        return []
    found = [breach for parameter in operation.parameters for breach in _of_parameter(parameter, call)]
    if "%" in request.path and re.search("%(?![0-9A-Fa-f]{2})", request.path):
        found.append(
            Difference(_INVALID, "/query", request.path, UNSET, "valid percent-escapes", "execd", WRONG_VALUE)
        )
    if operation.body is None or operation.request is None:
        return found
    if body is UNSET:
        if operation.body.required or request.body():
            # JSON leaves parsers free to take some of what ours does not, such as a byte order mark.
            is_plainly_not = len(request.body() or b"") <= vocabulary.MAX_MALFORMED_BYTES
            authority: Authority = "contract" if is_plainly_not else "execd"
            found.append(
                Difference(_INVALID, "", request.body_hex or UNSET, UNSET, "JSON", authority, WRONG_TYPE)
            )
    elif call.id == UNKNOWN_ACTION:
        action = pointers.resolve(body, "/action")
        found.append(
            Difference(_INVALID, "/action", action, wanted="an action of the contract", kind=WRONG_VALUE)
        )
    else:
        # The contract lets `args` be left out even where it has required fields; its default is `{}`.
        if operation.actions and isinstance(body, dict) and "args" in operation.request.get("properties", ()):
            body = {"args": {}, **body}
        # One `oneOf` of the contract has two branches that take `{}`, which its prose calls valid.
        found += [
            breach for breach in breaches(_INVALID, operation.request, body) if not _is_ambiguous(breach)
        ]
        found += call.spec.also_invalid(call.args)
        # Only our own design wants a refusal there.
        found = [
            replace(each, authority="design")
            if (each.pointer, each.kind) == (call.spec.clamps, WRONG_VALUE)
            else each
            for each in found
        ]
    return found


def _is_ambiguous(breach: Difference) -> bool:
    return breach.got == {} and (breach.wanted or "").startswith("oneOf")


def _of_parameter(parameter: Parameter, call: Call) -> list[Difference]:
    # OpenAPI has `Accept` ignored as a parameter.
    if parameter.location not in {"query", "header"} or parameter.name == "Accept":
        return []
    text = (
        call.args.get(parameter.name)
        if parameter.location == "query"
        else call.request.header(parameter.name)
    )
    if text is None and not parameter.required:
        return []
    at = f"/{parameter.location}/{parameter.name}"
    if text is None:
        return [Difference(_INVALID, at, UNSET, wanted="a value", kind=MISSING_FIELD)]
    value: object = text
    if parameter.schema.get("type") in ("integer", "number", "boolean"):
        value = int(text) if re.fullmatch("-?[0-9]{1,100}", text) else _scalar(text)
    return breaches(
        _INVALID, parameter.schema, [value] if parameter.schema.get("type") == "array" else value, at
    )


def _scalar(text: str) -> object:
    """In a query `2.0` is no integer, as it is in JSON."""
    value = parse_json(text.encode())
    return value if isinstance(value, bool) or (isinstance(value, float) and not value.is_integer()) else text
