"""What the arguments of every action share."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, Concatenate, NamedTuple, ParamSpec, TypeVar

import msgspec

from adx_shim.dialect import Dialect
from adx_shim.guest.server import Call

INT64_MAX = 2**63 - 1

Name = Annotated[str, msgspec.Meta(min_length=1)]
Seconds = Annotated[float, msgspec.Meta(ge=0)]
# JSON Schema counts 2.0 as an integer, so `whole` does the rest of the check.
Number = int | float
Fields = Mapping[str, object]

INVALID_ARGUMENT = {"error_code": "INVALID_ARGUMENT"}

P = ParamSpec("P")
T = TypeVar("T")
U = TypeVar("U")
Kind = TypeVar("Kind", bound="type[Args]")


class InvalidRequest(Exception):
    """`fields` join the message in the answer's body."""

    def __init__(self, message: str, status: int = 400, /, **fields: object) -> None:
        super().__init__(message)
        self.status = status
        self.fields = fields


class Order(NamedTuple):
    """An operation of the guest, and its options."""

    operation: str
    options: dict[str, Any]


def call(function: Callable[Concatenate[Call, P], object], /, *_: P.args, **options: P.kwargs) -> Order:
    """The order to run `function` in the guest. mypy holds the options, given by name, to its signature."""
    return Order(f"{function.__module__.rpartition('.')[2]}.{function.__name__}", options)


class Args(msgspec.Struct, forbid_unknown_fields=True, kw_only=True, gc=False):
    # Whether the work is pointless once its caller has gone.
    read_only: ClassVar[bool] = False

    @property
    def data_is_hex(self) -> bool:
        return False

    def order(self, dialect: Dialect) -> Order:
        raise NotImplementedError

    @classmethod
    def refusal_fields(cls, dialect: Dialect) -> Fields:
        """What stands beside `error` when these arguments are invalid."""
        return {}

    @classmethod
    def without_args(cls, dialect: Dialect) -> tuple[int, Fields]:
        """The contract lets a request leave out `args` that it needs. execd then fails as the action does."""
        return 400, cls.refusal_fields(dialect)


ACTIONS: dict[str, type[Args]] = {}


def action(*names: str) -> Callable[[Kind], Kind]:
    """Serve the class below under these names."""

    def register(kind: Kind) -> Kind:
        ACTIONS.update(dict.fromkeys(names, kind))
        return kind

    return register


def whole(name: str, value: Number, low: int, high: int = INT64_MAX, *, clamp: bool = False) -> int:
    if value != int(value) or not (clamp or low <= value <= high):
        raise InvalidRequest(f"{name} must be an integer from {low} to {high}")
    return min(max(int(value), low), high)


def given(value: T | msgspec.UnsetType, otherwise: U) -> T | U:
    return otherwise if value is msgspec.UNSET else value
