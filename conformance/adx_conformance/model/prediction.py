"""What the parts of the model share."""

import time
from typing import Any

from adx_conformance.checks.difference import Loose
from adx_conformance.scenario import Expectation

SOME_TEXT = Loose("some text", lambda value: isinstance(value, str) and value != "", "...")
ANY_REFUSAL = list(range(400, 500))


def is_recent(seconds: Any) -> bool:
    """Loose enough for a server whose clock is off, and still tells a wrong unit or a constant."""
    return isinstance(seconds, int | float) and abs(seconds - time.time()) < 86400


RECENTLY = Loose("a time of this run", is_recent, "...")


class Unpredictable(Exception):
    """Neither the contract nor execd's known behaviour settles this."""


def success(**json: Any) -> Expectation:
    return Expectation(json=json)


def failure(status: int | list[int] = 400, **json: Any) -> Expectation:
    return Expectation(status=status, json={"error": SOME_TEXT, **json})
