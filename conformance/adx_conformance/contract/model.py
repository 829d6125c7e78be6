"""The normalised contract: one operation per endpoint and per invoke action."""

from typing import Any

from msgspec import Struct

# A JSON Schema (2020-12) that stands alone: references are inlined, and only a cycle leaves `$defs` behind.
Schema = dict[str, Any]


class Parameter(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    location: str
    required: bool = False
    schema: Schema


class Body(Struct, frozen=True, kw_only=True, omit_defaults=True):
    required: bool = False
    content: dict[str, Schema]


class Response(Struct, frozen=True, kw_only=True, omit_defaults=True):
    content: dict[str, Schema] = {}
    headers: dict[str, Schema] = {}


class Operation(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An endpoint, or one action of invoke with its own request variant and its own 200 result."""

    # The operation id, or an action's main name.
    id: str
    method: str
    path: str
    # Every name of an action. Empty for an endpoint.
    actions: tuple[str, ...] = ()
    parameters: tuple[Parameter, ...] = ()
    body: Body | None = None
    # By status: `200`, `4XX`, `default`.
    responses: dict[str, Response]


class Contract(Struct, frozen=True, kw_only=True, omit_defaults=True):
    commit: str | None = None
    operations: dict[str, Operation]
