"""Tells of hex in capitals, which the other oracles see only in small letters."""

from adx_conformance.oracles.expectations import under
from adx_conformance.oracles.oracle import Oracle, Ruling, Turn
from adx_conformance.values import pointers
from adx_conformance.values.difference import compare


class HexCase(Oracle):
    """The contract's hex may be in either case, and is judged in the small letters that execd uses."""

    checks = {"value": "wrong result"}

    def judge(self, turn: Turn) -> Ruling | None:
        if turn.answer is turn.exchange.answer:
            return None
        sent, judged = (pointers.resolve(each.json, "/data") for each in (turn.exchange.answer, turn.answer))
        return Ruling(list(under("execd", compare(judged, sent, at="/data"))), "execd", decides=False)
