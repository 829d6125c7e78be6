"""JSON pointers, and patterns of them in which `*` is one segment and `**` any number."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any

# Stands for a key that is not there, in findings and in the allowlist.
ABSENT = "(absent)"


def join(parts: Iterable[str | int]) -> str:
    return "".join("/" + str(part).replace("~", "~0").replace("/", "~1") for part in parts)


def split(pointer: str) -> list[str]:
    return [part.replace("~1", "/").replace("~0", "~") for part in pointer.split("/")[1:]]


def resolve(document: Any, pointer: str) -> Any:
    for part in split(pointer):
        if isinstance(document, dict) and part in document:
            document = document[part]
        elif isinstance(document, list) and part.isdecimal() and int(part) < len(document):
            document = document[int(part)]
        else:
            return ABSENT
    return document


def assign(document: Any, pointer: str, value: Any) -> Any:
    """Return a copy of an object with one place set."""
    key, *rest = split(pointer)
    if isinstance(document, list):
        return [
            assign(item, join(rest), value) if str(index) == key else item
            for index, item in enumerate(document)
        ]
    return {**document, key: assign(document[key], join(rest), value) if rest else value}


def generalise(pointer: str) -> str:
    """Put `*` for indexes and fuzzed keys, so that one cause has one pointer."""
    return re.sub(r"/(?![A-Za-z][A-Za-z_-]{1,39}(?:/|\Z))[^/]*", "/*", pointer)


@cache
def pattern(text: str) -> re.Pattern[str]:
    wildcards = {"*": "/[^/]*", "**": "(?:/.*)?"}
    return re.compile(
        "".join(wildcards.get(part) or re.escape("/" + part) for part in text.split("/")[1:]), re.DOTALL
    )
