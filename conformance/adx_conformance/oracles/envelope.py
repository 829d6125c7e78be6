"""The management plane's envelope: what `data` holds, the request id, and the fields of an error."""

from collections.abc import Iterator

from msgspec import UNSET
from msgspec.structs import replace

from adx_conformance.contract.model import JSON, Response
from adx_conformance.operations.spec import Area
from adx_conformance.oracles.contract import content_schema, described
from adx_conformance.oracles.oracle import Oracle, Ruling, Turn
from adx_conformance.scenarios.scenario import Answer
from adx_conformance.targets.exchange import Exchange
from adx_conformance.targets.translation import media_type
from adx_conformance.values import pointers
from adx_conformance.values.difference import Difference, Usual, compare
from adx_conformance.values.schemas import breaches

# Upstream's table of management errors: the code, whether to retry, and the outcome.
ERRORS = {
    400: ("INVALID_ARGUMENT", "never", "not_started"),
    401: ("UNAUTHENTICATED", "never", "not_started"),
    403: ("PERMISSION_DENIED", "never", "not_started"),
    404: ("NOT_FOUND", "never", "terminal"),
    409: ("CONFLICT", "never", "not_started"),
    413: ("INVALID_ARGUMENT", "never", "not_started"),
    429: ("RESOURCE_EXHAUSTED", "after_backoff", "not_started"),
    501: ("UNSUPPORTED", "never", "not_started"),
}


class Envelope(Oracle):
    checks = {"envelope": "wrong shape", "header": "wrong shape"}

    def judge(self, turn: Turn) -> Ruling | None:
        exchange = turn.exchange
        status = exchange.answer.status
        if (
            exchange.call.spec.area is not Area.LIFECYCLE
            or not status
            or turn.spoilt_by - {"accepts-invalid"}
        ):
            return None
        response = described(exchange.call, status)
        found = [*_data(exchange.answer, response), *self._fields(exchange, response)] if response else []
        return Ruling(found, decides=False)

    def _fields(self, exchange: Exchange, response: Response) -> Iterator[Difference]:
        answer, body, request = exchange.answer, exchange.answer.json, exchange.call.request
        echoed = answer.headers.get("x-request-id", UNSET)
        # A platform's gateway puts the operation's id in the place of the request's.
        asked = (self.target.is_platform and request.header("X-ADX-Request-ID")) or request.header(
            "X-Request-Id"
        )
        if any(violation.pointer.startswith("/header/") for violation in exchange.violations):
            asked = None
        if "X-Request-Id" in response.headers and (echoed is UNSET or (asked and echoed != asked)):
            yield Difference("header", "/x-request-id", echoed, asked, None if asked else "a generated id")
        if not isinstance(body, dict) or "code" not in body:
            return
        expected: dict[str, object] = {"code": Usual(answer.status)}
        request_id = {"requestId": asked or Usual(echoed)} if asked or echoed is not UNSET else {}
        if answer.status in ERRORS and isinstance(body.get("error"), dict):
            table = dict(zip(("code", "retry", "outcome"), map(Usual, ERRORS[answer.status]), strict=True))
            expected["error"] = table | request_id
        elif isinstance(answer.result, dict) and "requestId" in answer.result:
            body, expected["data"] = {**body, "data": answer.result}, request_id
        yield from (replace(difference, check="envelope") for difference in compare(expected, body))


def _data(answer: Answer, response: Response) -> Iterator[Difference]:
    if (
        answer.status != 200
        or JSON not in response.content
        or media_type(answer.headers) not in response.content
    ):
        return
    data, inner = pointers.resolve(answer.json, "/data"), content_schema(response.content[JSON])
    if answer.result is UNSET and (inner or isinstance(data, str)):
        yield Difference(
            "envelope", "/data", data, wanted="JSON in base64, or in a final event", kind="not decodable"
        )
    elif inner and answer.succeeded:
        yield from breaches("envelope", inner, answer.result, "/data")
