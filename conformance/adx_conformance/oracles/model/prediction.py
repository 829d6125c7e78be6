"""What the parts of the model share.

A plain value in a prediction is what the contract, or the plain meaning of an operation, promises. A `Usual`
one is what execd does where the contract is silent.
"""

from msgspec import UNSET
from msgspec.structs import replace

from adx_conformance.scenarios.scenario import Expectation
from adx_conformance.values.difference import SOME_TEXT, Loose, Usual, same, shown

ANY_REFUSAL = list(range(400, 500))


class Unpredictable(Exception):
    """Neither the contract nor execd's known behaviour settles this. The message says what."""


def success(**json: object) -> Expectation:
    """Whether a success has to say that it has no error is for its schema to tell."""
    return Expectation(
        json=json | {key: NO_ERROR for key in ("error", "error_code") if json.get(key, "") is None}
    )


def failure(status: int | list[int] = 400, **json: object) -> Expectation:
    return Expectation(status=status, json={"error": SOME_TEXT, **json})


def optional(expectation: Expectation, when: object = True) -> Expectation:
    """The contract does not say whether the request succeeds."""
    return replace(expectation, optional=True) if when else expectation


def usual(expectation: Expectation, when: object = True) -> Expectation:
    """The contract says nothing of this case."""
    return replace(expectation, authority="execd") if when else expectation


def one_of(value: object, *others: object) -> Usual:
    """execd gives the first, and the contract allows the others too."""
    allowed = (value, *others)
    return Usual(
        value,
        Loose(" or ".join(map(shown, allowed)), lambda got: any(same(got, each) for each in allowed), value),
    )


def if_present(value: object) -> Usual:
    return one_of(value, UNSET)


NO_ERROR = if_present(None)
