"""execd's glob rules: `*` and `?` cross `/`, `[!x]` negates, `--` subtracts, and nothing escapes."""

from __future__ import annotations

import functools
import re

from . import limits

_TOKEN = re.compile(r"(\*+|\?|\[!?+\]?+[^\]]*+\])")
_CLASS_ITEM = re.compile(r"(--)|(.)(?:-([^-]))?", re.DOTALL)


class Glob:
    """Matches a whole name or a whole path. Raises ValueError for a pattern that execd refuses."""

    def __init__(self, pattern: str) -> None:
        tokens = _TOKEN.split(pattern)  # Literal text and wildcards, in turn.
        if sum(len(token) for token in tokens[1::2] if token[0] != "[") > limits.MAX_WILDCARDS:
            raise ValueError(f"more than {limits.MAX_WILDCARDS} wildcards")
        segments = [re.escape(tokens[0])]
        for wildcard, literal in zip(tokens[1::2], tokens[2::2], strict=True):
            if wildcard[0] == "*":
                segments.append("")
            else:
                segments[-1] += "." if wildcard == "?" else _character_class(wildcard[1:-1])
            segments[-1] += re.escape(literal)
        # Each inner segment takes its first place and keeps it, so no pattern backtracks exponentially.
        inner = "".join(f"(?>.*?{segment})" for segment in segments[1:-1])
        last = f".*{segments[-1]}" if len(segments) > 1 else ""
        self._match = re.compile(segments[0] + inner + last, re.DOTALL).fullmatch
        self._literal = max("/".join(tokens[::2]).split("/"), key=len)

    def clue(self, prefix: str) -> str:
        """Text that every matching name under `prefix` contains: a far cheaper test than matching."""
        return "" if self._literal in prefix else self._literal

    def matches(self, prefix: str, name: str) -> bool:
        return bool(self._match(name) or self._match(prefix + name))


compiled = functools.lru_cache(maxsize=128)(Glob)


def _character_class(body: str) -> str:
    negated = body.startswith("!")
    items = body.removeprefix("!")
    sets = [r"\-" if items.startswith("-") else ""]  # Leading dashes are plain characters.
    for subtraction, low, high in _CLASS_ITEM.findall(items.lstrip("-")):
        if subtraction:
            sets.append("")
        elif high and high < low:
            raise ValueError(f"the range {low}-{high} is reversed")
        else:
            sets[-1] += f"{re.escape(low)}-{re.escape(high or low)}"
    member = "".join(f"(?![{removed}])" for removed in sets[1:] if removed) + f"[{sets[0]}]"
    return f"(?!{member})." if negated else member
