"""Regular expressions as JavaScript reads them, which is how a `pattern` is written."""

import re
from collections.abc import Iterator
from functools import lru_cache

import jsonschema_rs

_ESCAPE = (
    r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\[pPu]\{[^}]*\}|\\u[0-9a-fA-F]{4}|\\x[0-9a-fA-F]{2}"
    r"|\\c[A-Za-z]|\\k<\w+>|\\."
)
_TOKEN = re.compile(rf"{_ESCAPE}|\[(?:\\.|[^]\\])*]|\{{\d+(?:,\d*)?}}|\(\?(?:<?[=!]|:|<\w+>)|.", re.DOTALL)
_MEMBER = re.compile(rf"{_ESCAPE}|.", re.DOTALL)
_CONTROLS = {"0": 0, "b": 8, "t": 9, "n": 10, "v": 11, "f": 12, "r": 13}
_EVERYTHING = r"\u0000-\u{10ffff}"


def tokens(pattern: str) -> list[str]:
    """A class in brackets, an escape, a count in braces and the opening of a group are one token each."""
    return _TOKEN.findall(pattern)


def code_point(token: str) -> int | None:
    """The one character that a member of a class stands for. None for a set, such as `\\w`."""
    if len(token) == 1:
        return ord(token)
    kind, rest = token[1], token[2:]
    if not rest:
        return None if kind in "dDsSwW" else _CONTROLS.get(kind, ord(kind))
    if kind == "c":
        return ord(rest) % 32
    if kind not in "ux" or not re.fullmatch(r"\{?[0-9a-fA-F]{1,6}}?|[0-9a-fA-F]{4}\\u[0-9a-fA-F]{4}", rest):
        return None
    first, *second = (int(digits, 16) for digits in rest.strip("{}").split("\\u"))
    return 0x10000 + (first % 0x400 << 10) + second[0] % 0x400 if second else first


def members(brackets: str) -> Iterator[tuple[int, int] | str]:
    """The ranges and the sets in a class. Beside a set, a hyphen is only a hyphen."""
    waiting = _MEMBER.findall(brackets[1:-1].removeprefix("^"))[::-1]
    while waiting:
        taken = [waiting.pop() for _ in range(3 if len(waiting) > 2 and waiting[-2] == "-" else 1)]
        first, last = code_point(taken[0]), code_point(taken[-1])
        if first is not None and last is not None:
            yield first, last
            continue
        for token in taken:
            yield token if (code := code_point(token)) is None else (code, code)


@lru_cache(4096)
def portable(pattern: str) -> str:
    """The same pattern, respelled if the validator's stricter engine needs that."""
    if compiles(pattern):
        return pattern
    found = tokens(pattern)
    groups = [token[3:-1] for token in found if token == "(" or re.fullmatch(r"\(\?<\w+>", token)]
    respelled = "".join(_respelled(token, groups) for token in found)
    return respelled if compiles(respelled) else pattern


def is_pattern(pattern: str) -> bool:
    """A few that are right are beyond the validator, such as one that matches half of a surrogate pair."""
    strict = jsonschema_rs.Draft202012Validator({"format": "regex"}, validate_formats=True)
    return compiles(portable(pattern)) or strict.is_valid(pattern)


@lru_cache(4096)
def compiles(pattern: str) -> bool:
    try:
        jsonschema_rs.Draft202012Validator({"pattern": pattern})
    except ValueError:
        return False
    return True


def _respelled(token: str, groups: list[str]) -> str:
    if token.startswith("[") and len(token) > 1:
        negated = token.startswith("[^")
        inside = "".join(
            each if isinstance(each, str) else "-".join(map(literal, dict.fromkeys(each)))
            for each in members(token)
        )
        return f"[{'^' * negated}{inside}]" if inside else f"[{'^' * (not negated)}{_EVERYTHING}]"
    if re.fullmatch(r"\(\?<\w+>", token):
        return "("
    if token.startswith(r"\k<") and token[3:-1] in groups:
        return f"(?:\\{groups.index(token[3:-1]) + 1})"
    is_escape = token.startswith("\\") and token[1:] not in ("", *"bB123456789")
    code = code_point(token) if is_escape or token in ("{", "}", "]") else None
    return token if code is None else literal(code)


def literal(code: int) -> str:
    if code < 127 and chr(code).isprintable():
        return chr(code) if chr(code).isalnum() else f"\\x{code:02x}"
    return f"\\u{{{code:x}}}"
