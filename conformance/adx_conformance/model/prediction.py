"""What the parts of the model share."""

from typing import Any

from adx_conformance.checks.difference import Loose
from adx_conformance.scenario import Expectation

SOME_TEXT = Loose("some text", lambda value: isinstance(value, str) and value != "", "...")
ANY_REFUSAL = list(range(400, 500))


class Unpredictable(Exception):
    """Neither the contract nor execd's known behaviour settles this."""


def success(**json: Any) -> Expectation:
    return Expectation(json=json)


def failure(status: int | list[int] = 400, **json: Any) -> Expectation:
    return Expectation(status=status, json={"error": SOME_TEXT, **json})
