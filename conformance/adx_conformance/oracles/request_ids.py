"""A request id stands for one operation: the same request replays its answer, and another is refused."""

from functools import cached_property

from adx_conformance.operations.calls import Call
from adx_conformance.oracles.oracle import Oracle, Ruling, Turn
from adx_conformance.targets.exchange import Exchange
from adx_conformance.targets.target import Kind
from adx_conformance.values.difference import Difference
from adx_reports.record import Authority

MAX_ID_BYTES = 128
REPLAYED = "the first answer"


class RequestIds(Oracle):
    checks = {"request-id": "wrong result"}

    @cached_property
    def _first(self) -> dict[tuple[str | None, str], Exchange]:
        return {}

    def judge(self, turn: Turn) -> Ruling | None:
        exchange, call, answer = turn.exchange, turn.exchange.call, turn.exchange.answer
        request_id = self._request_id(call) if call.operation and call.operation.actions else None
        if request_id is None or answer.status in {401, 504, None}:
            return None
        key = call.path_ids.get("environmentId"), request_id
        first = self._first.setdefault(key, exchange)
        if first.violations and answer.json != first.answer.json:
            # A request that was refused need not use up its id.
            first = self._first[key] = exchange
        if first is exchange or exchange.violations:
            return None
        replayed = (answer.status, answer.json) == (first.answer.status, first.answer.json)
        authority: Authority
        if (call.id, call.args) == (first.call.id, first.call.args):
            # The contract speaks of sending a write again, with X-ADX-Request-ID or the body's field.
            is_write = call.spec.changes_state or "cmd" in call.args
            is_stated = (
                is_write and call.request == first.call.request and not call.request.header("X-Request-Id")
            )
            authority = "contract" if is_stated and first.answer.succeeded else "execd"
            wrong = Difference(
                "request-id", "", answer.json, first.answer.json, REPLAYED, authority, "not replayed"
            )
            return Ruling([] if replayed else [wrong])
        # The OpenAPI files leave this open. Upstream's prose forbids it, which binds its own server.
        authority = "contract" if self.target.kind is Kind.EXECD else "design"
        got = REPLAYED if replayed else answer.status
        wrong = Difference("request-id", "", got, 409, "409 for another request", authority, "used again")
        return Ruling([] if answer.status == 409 else [wrong])

    def _request_id(self, call: Call) -> str | None:
        # A platform's gateway gives every request a header, which hides the body's id.
        in_body = (
            call.body.get("requestId")
            if isinstance(call.body, dict) and not self.target.is_platform
            else None
        )
        spellings = call.request.header("X-ADX-Request-ID"), call.request.header("X-Request-Id"), in_body
        given = next((spelling for spelling in spellings if spelling is not None), None)
        return (
            given.strip()
            if isinstance(given, str) and 0 < len(given.strip().encode()) <= MAX_ID_BYTES
            else None
        )
