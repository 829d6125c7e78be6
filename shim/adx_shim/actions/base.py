"""What the arguments of every action share."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, NamedTuple

import msgspec

from adx_shim.dialect import Dialect

INT64_MAX = 2**63 - 1

Name = Annotated[str, msgspec.Meta(min_length=1)]
Seconds = Annotated[float, msgspec.Meta(ge=0)]
# JSON Schema counts 2.0 as an integer, so `whole` does the rest of the check.
Number = int | float


class InvalidRequest(Exception):
    """Answered with 400. `fields` join the message in the body."""

    def __init__(self, message: str, **fields: object) -> None:
        super().__init__(message)
        self.fields = fields


class Order(NamedTuple):
    """An operation of the guest, and its options."""

    operation: str
    options: dict[str, Any]


class Args(msgspec.Struct, forbid_unknown_fields=True, kw_only=True, gc=False):
    # Whether the work is pointless once its caller has gone.
    read_only: ClassVar[bool] = False

    def order(self, dialect: Dialect) -> Order:
        raise NotImplementedError

    @classmethod
    def refusal_fields(cls, dialect: Dialect) -> Mapping[str, object]:
        """What stands beside `error` when these arguments are invalid."""
        return {}


def whole(name: str, value: Number, low: int, high: int = INT64_MAX, *, clamp: bool = False) -> int:
    if value != int(value) or not (clamp or low <= value <= high):
        raise InvalidRequest(f"{name} must be an integer from {low} to {high}")
    return min(max(int(value), low), high)


def first_given(*values: Any, default: Any = None) -> Any:
    return next((value for value in values if value is not msgspec.UNSET), default)
