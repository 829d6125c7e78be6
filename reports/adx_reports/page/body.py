"""Show the body of a request or an answer: indented if it is JSON, with the value that differs marked."""

import json
from collections.abc import Iterator

import msgspec
from markupsafe import Markup, escape

from adx_reports.text import plain_lines

# Deep nesting makes indented JSON grow with the square of its length. Real answers grow less than twofold.
_MOST_GROWTH = 8
_DECODER = json.JSONDecoder()


def render(body: str, pointer: str | None = None, *, pattern: bool = False) -> Markup:
    """In a `pattern`, `*` stands for any key or index."""
    try:
        indented = msgspec.json.format(body, indent=2)
    except (ValueError, RecursionError):
        return escape(plain_lines(body))
    if len(indented) > _MOST_GROWTH * len(body):
        return escape(plain_lines(body))
    if not pointer:
        return escape(plain_lines(indented))
    wanted = [key.replace("~1", "/").replace("~0", "~") for key in pointer.split("/")[1:]]
    lines = []
    for line, path in _paths(indented):
        shown = str(escape(plain_lines(line)))
        keys = zip(wanted, path, strict=False)
        if len(path) >= len(wanted) and all(key == had or (pattern and key == "*") for key, had in keys):
            text = shown.lstrip(" ")
            shown = f"{shown[: -len(text)]}<mark>{text.removesuffix(',')}</mark>{',' * text.endswith(',')}"
        lines.append(shown)
    return Markup("\n".join(lines))


def _paths(indented: str) -> Iterator[tuple[str, list[str]]]:
    """Each line with the keys of the value that it belongs to. Working on lines keeps the bytes as sent."""
    path: list[str] = []
    # For each open array, its next index. None stands for an object.
    indexes: list[int | None] = []
    for line in indented.split("\n"):
        text = line.lstrip(" ")
        if text[0] in "]}":
            indexes.pop()
            del path[len(indexes) :]
        elif indexes:
            index = indexes[-1]
            path[len(indexes) - 1 :] = [_DECODER.raw_decode(text)[0] if index is None else str(index)]
            indexes[-1] = None if index is None else index + 1
        yield line, path
        if text[-1] in "[{":
            indexes.append(0 if text[-1] == "[" else None)
