"""The three routes of `provider-commands/1`."""

from importlib import resources
from typing import Any

import jsonschema_rs
import msgspec
from falcon.asgi import App, Request, Response

from adx_shim.dialect import Dialect
from adx_shim.environments.registry import Environments
from adx_shim.environments.tasks import uninterrupted
from adx_shim.errors import ApiError
from adx_shim.http.body import convert, parse_object, read_body
from adx_shim.providers import CONNECTION_HEADER, PROVIDER, manifest
from adx_shim.providers.commands import Commands
from adx_shim.wording import shortened

_UNSUPPORTED = "E8004"


class _Connection(msgspec.Struct):
    provider: str


class _Invocation(msgspec.Struct, forbid_unknown_fields=True):
    input: dict[str, Any] = {}
    confirm: bool = False


def add_routes(app: App[Request, Response], environments: Environments, dialect: Dialect) -> None:
    provider = Provider(Commands(environments))
    app.add_route("/v1/providers/{provider}/commands", provider, suffix="all")
    app.add_route("/v1/providers/{provider}/commands/{name}", provider)


class Provider:
    def __init__(self, commands: Commands) -> None:
        self._declared = manifest.load(
            (resources.files("adx_shim.providers") / "manifest.toml").read_text("utf-8")
        )
        self._handlers = {name: getattr(commands, name.replace(".", "_")) for name in self._declared}

    async def on_get_all(self, req: Request, resp: Response, provider: str) -> None:
        _check_connection(req, provider)
        resp.data = msgspec.json.encode({"commands": [each.descriptor for each in self._declared.values()]})

    async def on_get(self, req: Request, resp: Response, provider: str, name: str) -> None:
        resp.data = msgspec.json.encode(self._find(req, provider, name).descriptor)

    async def on_post(self, req: Request, resp: Response, provider: str, name: str) -> None:
        command = self._find(req, provider, name)
        asked = convert(parse_object(await read_body(req)), _Invocation)
        try:
            manifest.check_json(asked.input)
        except ValueError as error:
            raise ApiError(400, f"input is invalid: {error}") from None
        for breach in command.input.iter_errors(asked.input):
            field = ".".join(["input", *map(str, breach.instance_path)])
            raise ApiError(400, f"{shortened(field)} {_fault(breach)}")
        if (effect := command.descriptor.effect) != "read" and not asked.confirm:
            message = f'{name} is a {effect}, so it needs "confirm": true (--yes on the command line)'
            raise ApiError(400, message, "CONFIRMATION_REQUIRED")
        result = await uninterrupted(self._handlers[name])(**asked.input)
        command.output.validate(result)
        resp.data = msgspec.json.encode(result)

    def _find(self, req: Request, provider: str, name: str) -> manifest.Command:
        _check_connection(req, provider)
        if name not in self._declared:
            raise ApiError(404, f"the provider {PROVIDER} declares no command {name}", _UNSUPPORTED)
        return self._declared[name]


def _fault(breach: jsonschema_rs.ValidationError) -> str:
    """The library's own message quotes the value, which can be megabytes."""
    kinds = jsonschema_rs.ValidationErrorKind
    match kind := breach.kind:
        case kinds.Required():
            return f"needs the field {kind.property}"
        case kinds.AdditionalProperties():
            return f"has the unknown field {shortened(kind.unexpected[0])}"
        case kinds.Type():
            return f"must be of type {' or '.join(kind.types)}"
        case kinds.Minimum():
            return f"must be at least {kind.limit}"
        case kinds.Maximum():
            return f"must be at most {kind.limit}"
        case kinds.MinLength():
            return f"must have a length of at least {kind.limit}"
    return f"breaks the rule {breach.schema_path[-1]} of the command's input_schema"


def _check_connection(req: Request, provider: str) -> None:
    try:
        connection = msgspec.json.decode(req.get_header(CONNECTION_HEADER) or "", type=_Connection)
    except (ValueError, RecursionError):
        raise ApiError(
            400, f'the header {CONNECTION_HEADER} must be JSON like {{"provider": "{PROVIDER}"}}'
        ) from None
    if connection.provider != provider:
        raise ApiError(
            400, f"{CONNECTION_HEADER} names the provider {connection.provider}, and the route {provider}"
        )
    if provider != PROVIDER:
        raise ApiError(404, f"the only provider here is {PROVIDER}, not {provider}", _UNSUPPORTED)
