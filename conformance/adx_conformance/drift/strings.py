"""Sets of strings, given by patterns and lengths, and the search for one that is in a set and not in another.

Each pattern becomes an automaton, and the search walks them all in step.
"""

import re
import string
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from adx_conformance.contract import ecma

# These keep one question under a second. A UUID's pattern has 40 states.
_MAX_STATES = 3_000
_MAX_COMBINATIONS = 1_500
_MAX_STEPS = 40_000

_Ranges = list[tuple[int, int]]
# Adds the states of a part of a pattern before the given state, and returns the first of them.
_Part = Callable[[int], int]

_ANY = [(0, sys.maxunicode)]
_SETS: dict[str, _Ranges] = {
    "d": [(48, 57)],
    "w": [(48, 57), (65, 90), (95, 95), (97, 122)],
    "s": [(9, 13), (0x2000, 0x200A)]
    + [(ord(c), ord(c)) for c in " \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff"],
}
_COUNTS = {"*": "{0,}", "+": "{1,}", "?": "{0,1}"}
# The characters that a reader takes in most easily come first.
_PREFERRED = string.ascii_lowercase + string.digits + string.ascii_uppercase + "-_./" + string.printable


class Undecided(Exception):
    """A pattern looks around or refers back, or the search would take too long."""


class Strings(NamedTuple):
    patterns: tuple[str, ...] = ()
    shortest: int = 0
    longest: int = sys.maxsize


NO_STRINGS = Strings(longest=-1)


def find(inside: Strings, outside: Strings = NO_STRINGS) -> str | None:
    """The shortest string that is in one set and not in the other. None proves that there is none."""
    if isinstance(found := _outcome(inside, outside), Undecided):
        raise Undecided
    return found


@lru_cache(1024)
def _outcome(inside: Strings, outside: Strings) -> str | Undecided | None:
    """Giving up takes longest, so that is remembered too."""
    try:
        return _search(inside, outside)
    except Undecided:
        return Undecided()


def _search(inside: Strings, outside: Strings) -> str | None:
    # Counting up to a large limit is slow, and mostly the patterns settle it alone.
    within = outside.shortest <= inside.shortest and inside.longest <= outside.longest
    if (within or outside == NO_STRINGS) and inside != Strings(inside.patterns):
        found = find(Strings(inside.patterns), Strings(outside.patterns) if within else outside)
        if found is None or inside.shortest <= len(found) <= inside.longest:
            return found
    automata = [_automaton(pattern) for pattern in (*inside.patterns, *outside.patterns)]
    alphabet, own = _alphabet(automata), len(inside.patterns)
    counted = 1 + max(bound for bound in (*inside[1:], *outside[1:]) if bound < sys.maxsize)
    waiting = deque([("", tuple(each.closure([each.start], "^") for each in automata))])
    seen, steps = set(), 0
    combinations: set[object] = set()
    while waiting:
        text, states = waiting.popleft()
        matched = [each.accepts(now, not text) for each, now in zip(automata, states, strict=True)]
        is_outside = all(matched[own:]) and outside.shortest <= len(text) <= outside.longest
        if all(matched[:own]) and inside.shortest <= len(text) <= inside.longest and not is_outside:
            return text
        for character in alphabet if len(text) < inside.longest else ():
            if (steps := steps + 1) > _MAX_STEPS or len(combinations) > _MAX_COMBINATIONS:
                raise Undecided
            after = tuple(each.step(now, ord(character)) for each, now in zip(automata, states, strict=True))
            if (key := (after, min(len(text) + 1, counted))) not in seen:
                seen.add(key)
                combinations.add(after)
                waiting.append((text + character, after))
    return None


class _Automaton:
    """Each state has its ways out: on a character in some ranges, at an anchor, or freely."""

    def __init__(self, pattern: str) -> None:
        self.edges: list[list[tuple[_Ranges | str, int]]] = []
        self._tokens = ecma.tokens(pattern)[::-1]
        if self._tokens.count("(") + self._tokens.count("(?:") > 100:
            raise Undecided
        whole = self._choice()
        # A pattern may match anywhere in a string.
        self.end = self._state((_ANY, 0))
        self.start = self._state(("", whole(self.end)))
        self.edges[self.start].append((_ANY, self.start))
        self.step, self.accepts = lru_cache(4096)(self._step), lru_cache(4096)(self._accepts)

    def closure(self, states: Iterable[int], anchors: str = "") -> frozenset[int]:
        reached = set(waiting := list(states))
        while waiting:
            for label, target in self.edges[waiting.pop()]:
                if isinstance(label, str) and label in ("", *anchors) and target not in reached:
                    reached.add(target)
                    waiting.append(target)
        return frozenset([self.end] if self.end in reached else reached)

    def _step(self, states: frozenset[int], code: int) -> frozenset[int]:
        return self.closure(
            target
            for state in states
            for label, target in self.edges[state]
            if isinstance(label, list) and any(first <= code <= last for first, last in label)
        )

    def _accepts(self, states: frozenset[int], at_start: bool) -> bool:
        return self.end in self.closure(states, "^$" if at_start else "$")

    def _state(self, *edges: tuple[_Ranges | str, int]) -> int:
        if len(self.edges) > _MAX_STATES:
            raise Undecided
        self.edges.append(list(edges))
        return len(self.edges) - 1

    def _choice(self) -> _Part:
        options: list[list[_Part]] = [[]]
        while self._tokens and (token := self._tokens.pop()) != ")":
            if token == "|":
                options.append([])
            else:
                options[-1].append(self._repeated(self._atom(token)))

        def chain(parts: list[_Part], state: int) -> int:
            for part in reversed(parts):
                state = part(state)
            return state

        return lambda after: self._state(*(("", chain(parts, after)) for parts in options))

    def _atom(self, token: str) -> _Part:
        if re.fullmatch(r"\((\?:|\?<\w+>)?", token):
            return self._choice()
        label = token if token in ("^", "$") else _characters(token)
        return lambda after: self._state((label, after))

    def _repeated(self, part: _Part) -> _Part:
        token = self._tokens[-1] if self._tokens else ""
        if not (count := re.fullmatch(r"\{(\d+)(,?)(\d*)}", _COUNTS.get(token, token))):
            return part
        # A lazy repeat matches the same strings.
        del self._tokens[-2 if self._tokens[-2:-1] == ["?"] else -1 :]
        least, most = int(count[1]), int(count[3] or count[1])

        def build(after: int) -> int:
            state = after
            if count[2] and not count[3]:
                state = self._state(("", after))
                self.edges[state].append(("", part(state)))
            for _ in range(most - least):
                state = self._state(("", after), ("", part(state)))
            for _ in range(least):
                state = part(state)
            return state

        return build


_automaton = lru_cache(32)(_Automaton)


def _characters(token: str) -> _Ranges:
    if token == ".":
        return _without([(10, 10)])
    # Engines differ on these, or they are not a matter of one character.
    if re.fullmatch(r"\(\?.*|[*+?]|\{\d.*|\\[1-9<>a-ceg-mopquxyzABCE-RT-VX-Z]|\[.*(&&|--|~~|\[:).*", token):
        raise Undecided
    in_brackets = token.startswith("[")
    ranges: _Ranges = []
    for member in ecma.members(token if in_brackets else f"[{token}]"):
        if isinstance(member, tuple):
            ranges.append(member)
        elif (named := _SETS.get(member[1:].lower())) is None:
            raise Undecided
        else:
            ranges += named if member.islower() else _without(named)
    return _without(ranges) if token.startswith("[^") else ranges


def _without(ranges: _Ranges) -> _Ranges:
    rest, start = [], 0
    for first, last in sorted(ranges):
        rest.append((start, first - 1))
        start = max(start, last + 1)
    return [(first, last) for first, last in (*rest, (start, sys.maxunicode)) if first <= last]


def _alphabet(automata: list[_Automaton]) -> list[str]:
    """One character for each stretch of them that no pattern tells apart."""
    labels = [label for each in automata for edges in each.edges for label, _ in edges]
    cuts = {0, 0xD800, 0xE000, sys.maxunicode + 1}
    cuts |= {cut for label in labels if isinstance(label, list) for a, b in label for cut in (a, b + 1)}

    def characters() -> Iterator[tuple[int, str]]:
        for start, stop in pairwise(sorted(cuts)):
            if not 0xD800 <= start < 0xE000 and start <= sys.maxunicode:
                known = (pair for pair in enumerate(_PREFERRED) if start <= ord(pair[1]) < stop)
                yield next(known, (len(_PREFERRED), chr(start)))

    return [character for _, character in sorted(characters())]
