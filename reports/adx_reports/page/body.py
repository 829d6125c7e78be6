"""Show the body of a request or an answer: indented if it is JSON, with the value that differs marked."""

import json
import re
from collections.abc import Iterator

import msgspec
from markupsafe import Markup, escape

from adx_reports.text import plain_lines

# Deep nesting makes indented JSON grow with the square of its length. Real answers grow less than twofold.
_MOST_GROWTH = 8
_DEEPEST_CUT = 50
_DECODER = json.JSONDecoder()
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"?|[][{},]')
_CLOSERS = {"[": "]", "{": "}"}


def render(body: str, pointer: str | None = None, *, pattern: bool = False) -> Markup:
    """In a `pattern`, `*` stands for any key or index."""
    indented, rest = _indent(body)
    if not indented or len(indented) > _MOST_GROWTH * len(body):
        return escape(plain_lines(body))
    if not pointer:
        return escape(plain_lines(indented + rest))
    wanted = [key.replace("~1", "/").replace("~0", "~") for key in pointer.split("/")[1:]]
    lines = []
    for line, path in _paths(indented):
        shown = str(escape(plain_lines(line)))
        keys = zip(wanted, path, strict=False)
        if len(path) >= len(wanted) and all(key == had or (pattern and key == "*") for key, had in keys):
            text = shown.lstrip(" ")
            shown = f"{shown[: -len(text)]}<mark>{text.removesuffix(',')}</mark>{',' * text.endswith(',')}"
        lines.append(shown)
    return Markup("\n".join(lines)) + plain_lines(rest)


def _indent(body: str) -> tuple[str, str]:
    """The JSON, indented, and what follows it. A record cuts long bodies, so only its start may be JSON."""
    if whole := _format(body):
        return whole, ""
    closers: list[str] = []
    end, closing = 0, ""
    for token in _TOKEN.finditer(body):
        if token[0] in _CLOSERS:
            closers.append(_CLOSERS[token[0]])
        elif token[0] in _CLOSERS.values():
            del closers[-1:]
        elif token[0] == "," and 0 < len(closers) <= _DEEPEST_CUT:
            end, closing = token.start(), "".join(reversed(closers))
    lines = _format(body[:end] + closing).split("\n")
    return "\n".join(lines[: -len(closing)]), f",\n{'  ' * len(closing)}{body[end + 1 :].lstrip()}"


def _format(text: str) -> str:
    try:
        return msgspec.json.format(text, indent=2)
    except (ValueError, RecursionError):
        return ""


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
