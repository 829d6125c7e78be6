"""JSON pointers, and patterns of them in which `*` is one segment and `**` any number."""

import re
from collections.abc import Iterable
from functools import cache

from msgspec import UNSET


def join(parts: Iterable[str | int]) -> str:
    return "".join("/" + str(part).replace("~", "~0").replace("/", "~1") for part in parts)


def split(pointer: str) -> list[str]:
    return [part.replace("~1", "/").replace("~0", "~") for part in pointer.split("/")[1:]]


def resolve(document: object, pointer: str) -> object:
    """UNSET if there is no such place."""
    for part in split(pointer):
        if isinstance(document, dict) and part in document:
            document = document[part]
        elif isinstance(document, list) and part.isdecimal() and int(part) < len(document):
            document = document[int(part)]
        else:
            return UNSET
    return document


def assign(document: object, pointer: str, value: object) -> object:
    """Return a copy with one place set, or removed if the value is UNSET. Its parent must exist."""
    if not pointer:
        return value
    key, *rest = split(pointer)
    inner = assign(resolve(document, join([key])), join(rest), value)
    if isinstance(document, list):
        return [*document[: int(key)], *([] if inner is UNSET else [inner]), *document[int(key) + 1 :]]
    assert isinstance(document, dict)
    return {name: item for name, item in {**document, key: inner}.items() if item is not UNSET}


def generalise(pointer: str) -> str:
    """Put `*` for indexes and fuzzed keys, so that one cause has one pointer."""
    return re.sub(r"/(?![A-Za-z][A-Za-z0-9_-]{1,39}(?:/|\Z))[^/]*", "/*", pointer)


@cache
def pattern(text: str) -> re.Pattern[str]:
    wildcards = {"*": "/[^/]*", "**": "(?:/.*)?"}
    return re.compile(
        "".join(wildcards.get(part) or re.escape("/" + part) for part in text.split("/")[1:]), re.DOTALL
    )
