"""The normalised contract: one operation per endpoint and per invoke action.

Everything is in one canonical order, so equal meaning gives equal values. Operations share parts: copy a
schema before changing it.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self

from msgspec import Struct, field
from msgspec.structs import replace

JSON = "application/json"

# A JSON Schema (2020-12) that stands alone: references are inlined, and only a cycle leaves `$defs` behind.
# `const` is written as a one-value `enum`, and each piece of prose as its digest.
Schema = dict[str, Any]

# What an object says beyond its other fields: digests of its prose, extensions, and keys that we do not know.
Notes = dict[str, Any]


class Parameter(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    location: str
    required: bool = False
    schema: Schema
    notes: Notes = {}

    @property
    def key(self) -> str:
        """What identifies it on the wire, where the case of a header's name does not count."""
        return f"{self.location} {self.name.lower() if self.location == 'header' else self.name}"


class Body(Struct, frozen=True, kw_only=True, omit_defaults=True):
    required: bool = False
    content: dict[str, Schema]
    notes: Notes = {}


class Response(Struct, frozen=True, kw_only=True, omit_defaults=True):
    content: dict[str, Schema] = {}
    headers: dict[str, Schema] = {}
    required_headers: tuple[str, ...] = ()
    notes: Notes = {}


class Operation(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An endpoint, or one action of invoke with its own request variant and its own 200 result."""

    # The operation id, or an action's main name.
    id: str
    method: str
    path: str
    # Every name of an action, the main one first. Empty for an endpoint.
    actions: tuple[str, ...] = ()
    parameters: tuple[Parameter, ...] = ()
    body: Body | None = None
    # By status: `200`, `4XX`, `default`.
    responses: dict[str, Response]
    # The ways to authenticate, such as `http bearer`. Any one is enough.
    security: tuple[str, ...] = ()
    notes: Notes = {}
    # The notes of the file that it is in.
    document: Notes = {}

    def as_action(self, name: str, names: Iterable[str], request: Schema, result: Schema) -> Self:
        """This invoke endpoint, narrowed to one action."""
        assert self.body
        success = self.responses["200"]
        return replace(
            self,
            id=name,
            actions=tuple(sorted(names, key=lambda other: (other != name, other))),
            body=replace(self.body, content=self.body.content | {JSON: request}),
            responses=self.responses | {"200": replace(success, content=success.content | {JSON: result})},
        )

    def schemas(self) -> Iterator[Schema]:
        yield from (parameter.schema for parameter in self.parameters)
        yield from self.body.content.values() if self.body else ()
        for response in self.responses.values():
            yield from (*response.content.values(), *response.headers.values())

    @property
    def request(self) -> Schema | None:
        """The schema of the JSON body."""
        return self.body.content.get(JSON) if self.body else None

    @property
    def result(self) -> Schema | None:
        """The schema of the JSON answer with status 200."""
        return self.responses["200"].content.get(JSON) if "200" in self.responses else None


class Place(NamedTuple):
    file: str
    line: int


class Origins:
    """Where the parts of a contract were written, and the prose behind its digests. A lock has neither."""

    def __init__(self) -> None:
        self.prose: dict[str, str] = {}
        # By the id of a schema or of notes. The part itself is kept, so that nothing else gets its id.
        self._places: dict[int, tuple[object, dict[str | None, Place]]] = {}

    def places(self, part: object) -> dict[str | None, Place]:
        """The place of each key of a part, and under None its own. The loader fills this in."""
        return self._places.setdefault(id(part), (part, {}))[1]

    def find(self, part: object, key: str | None = None) -> Place | None:
        _, places = self._places.get(id(part), (part, {}))
        return places.get(key) or places.get(None)


class Contract(Struct, frozen=True, kw_only=True, omit_defaults=True):
    commit: str | None = None
    operations: dict[str, Operation]
    origins: Origins = field(default_factory=Origins)

    def find(self, name: str) -> Operation | None:
        """The operation with this id, action name or alias."""
        aliased = (operation for operation in self.operations.values() if name in operation.actions)
        return self.operations.get(name) or next(aliased, None)
