"""A request id stands for one operation: the same request replays its answer, and another is refused."""

from adx_conformance.calls import Call
from adx_conformance.checks.difference import Difference
from adx_conformance.targets.workspace import Exchange

MAX_ID_BYTES = 128
REPLAYED = "the first answer"


def _request_id(call: Call) -> str | None:
    in_body = call.body.get("requestId") if isinstance(call.body, dict) else None
    spellings = call.request.header("X-ADX-Request-ID"), call.request.header("X-Request-Id"), in_body
    given = next((spelling for spelling in spellings if spelling is not None), None)
    return (
        given.strip() if isinstance(given, str) and 0 < len(given.strip().encode()) <= MAX_ID_BYTES else None
    )


class RequestIds:
    def __init__(self) -> None:
        self._first: dict[tuple[str | None, str], Exchange] = {}

    def earlier(self, exchange: Exchange) -> Exchange | None:
        """The first invoke with this one's id, if it is not the first itself."""
        call = exchange.call
        request_id = _request_id(call) if call.operation and call.operation.actions else None
        if request_id is None or exchange.answer.status in {401, None}:
            return None
        first = self._first.setdefault((call.path_ids.get("environmentId"), request_id), exchange)
        if first is not exchange and first.violations and exchange.answer.json != first.answer.json:
            # A request that was refused need not use up its id.
            self._first[call.path_ids.get("environmentId"), request_id] = exchange
            return None
        return None if first is exchange else first


def against_first(exchange: Exchange, first: Exchange) -> list[Difference]:
    if exchange.violations:
        return []
    call, answer = exchange.call, exchange.answer
    replayed = (answer.status, answer.json) == (first.answer.status, first.answer.json)
    if (call.id, call.args) == (first.call.id, first.call.args):
        return [] if replayed else [Difference("request-id", "", answer.json, first.answer.json, REPLAYED)]
    got = REPLAYED if replayed else answer.status
    return (
        [] if answer.status == 409 else [Difference("request-id", "", got, wanted="409 for another request")]
    )
