"""What one answer must be, by the contract alone."""

from collections.abc import Iterator
from typing import Any

from msgspec import UNSET

from adx_conformance import profiles
from adx_conformance.calls import Call
from adx_conformance.checks.difference import Difference, compare
from adx_conformance.checks.schemas import breaches
from adx_conformance.contract.model import JSON, Response, Schema
from adx_conformance.model.prediction import is_recent
from adx_conformance.scenario import Answer
from adx_conformance.targets.spelling import media_type
from adx_conformance.targets.workspace import Exchange
from adx_conformance.values import pointers

# Upstream's table of management errors: the code, whether to retry, and the outcome.
ERRORS = {
    400: ("INVALID_ARGUMENT", "never", "not_started"),
    401: ("UNAUTHENTICATED", "never", "not_started"),
    403: ("PERMISSION_DENIED", "never", "not_started"),
    404: ("NOT_FOUND", "never", "terminal"),
    409: ("CONFLICT", "never", "not_started"),
    413: ("INVALID_ARGUMENT", "never", "not_started"),
    429: ("RESOURCE_EXHAUSTED", "after_backoff", "not_started"),
}


def against_contract(exchange: Exchange) -> Iterator[Difference]:
    call, answer = exchange.call, exchange.answer
    if answer.abandoned:
        yield Difference("no-answer", "", answer.abandoned, wanted="an answer")
    elif answer.status is None:
        yield Difference("dropped", "", "a closed connection", wanted="an answer")
    elif answer.status >= 500 and not (exchange.step.expect and exchange.step.expect.status == answer.status):
        yield Difference("server-error", "", answer.status, wanted="no 5xx")
    elif call.operation:
        if answer.status < 400:
            yield from exchange.violations
        responses, status = call.operation.responses, str(answer.status)
        fallback = responses.get("default") if answer.status >= 400 else None
        response = responses.get(status) or responses.get(f"{status[0]}XX") or fallback
        if response is None:
            yield Difference("status", "", answer.status, wanted=" or ".join(sorted(responses)))
        # An action that is not in the contract has no result schema.
        elif answer.status >= 400 or call.id == call.operation.id:
            yield from _content(call, answer, response)
        if call.id in profiles.MANAGEMENT and response:
            yield from _envelope(exchange, response)
        if call.id.startswith("process.") and exchange.milliseconds is not None:
            yield from _times(answer)
        if call.id == "file.search" and not exchange.violations:
            yield from _search(call, answer)


def _content(call: Call, answer: Answer, response: Response) -> Iterator[Difference]:
    kind = media_type(answer.headers)
    if not response.content:
        return
    if call.args.get("type") == "tar" and call.id == "downloadFile" and answer.body_hex == "":
        yield Difference("schema", "", "", wanted="an archive")
    if kind not in response.content:
        yield Difference("content-type", "", kind or pointers.ABSENT, wanted=" or ".join(response.content))
    elif kind == JSON and answer.json is UNSET:
        yield Difference(
            "schema", "", bytes.fromhex(answer.body_hex or "").decode(errors="replace"), wanted="JSON"
        )
    elif kind == JSON:
        yield from breaches("schema", response.content[JSON], answer.json)
    if kind not in response.content or JSON not in response.content or answer.status != 200:
        return
    data = pointers.resolve(answer.json, "/data")
    inner = _content_schema(response.content[JSON])
    if answer.result is UNSET and (
        inner or (call.id in profiles.MANAGEMENT and data not in (None, pointers.ABSENT))
    ):
        yield Difference("envelope", "/data", data, wanted="JSON in base64, or in a final event")
    elif inner and answer.succeeded:
        yield from breaches("envelope", inner, answer.result, "/data")


def _content_schema(schema: Schema) -> Schema | None:
    found: Schema | None = schema.get("properties", {}).get("data", {}).get("contentSchema")
    return found or next(filter(None, map(_content_schema, schema.get("allOf", ()))), None)


def _envelope(exchange: Exchange, response: Response) -> Iterator[Difference]:
    answer, body = exchange.answer, exchange.answer.json
    echoed = answer.headers.get("x-request-id", pointers.ABSENT)
    asked = exchange.call.request.header("X-Request-Id")
    if any(violation.pointer == "/header/X-Request-Id" for violation in exchange.violations):
        asked = None
    if "X-Request-Id" in response.headers and (echoed == pointers.ABSENT or (asked and echoed != asked)):
        yield Difference("header", "/x-request-id", echoed, asked, None if asked else "a generated id")
    if not isinstance(body, dict) or "code" not in body:
        return
    expected: dict[str, Any] = {"code": answer.status}
    request_id = {"requestId": asked or echoed} if asked or echoed != pointers.ABSENT else {}
    if answer.status in ERRORS and isinstance(body.get("error"), dict):
        expected["error"] = (
            dict(zip(("code", "retry", "outcome"), ERRORS[answer.status], strict=True)) | request_id
        )
    elif exchange.call.id == "createEnvironment" and isinstance(answer.result, dict):
        body, expected["data"] = {**body, "data": answer.result}, request_id
    for difference in compare(expected, body, exact=False):
        yield Difference("envelope", difference.pointer, difference.got, difference.expected)


def _times(answer: Answer) -> Iterator[Difference]:
    """A command is made, starts and ends in that order, in milliseconds of the present."""
    listed = pointers.resolve(answer.json, "/processes")
    places = [f"/processes/{index}" for index in range(len(listed))] if isinstance(listed, list) else [""]
    for place in places:
        earliest = 0
        for name in ("created_at_ms", "started_at_ms", "finished_at_ms"):
            if type(moment := pointers.resolve(answer.json, f"{place}/{name}")) is not int:
                continue
            if moment < earliest or not is_recent(moment / 1000):
                yield Difference("times", f"{place}/{name}", moment, wanted="a time of this run, in order")
                break
            earliest = moment


def _search(call: Call, answer: Answer) -> Iterator[Difference]:
    entries = pointers.resolve(answer.json, "/entries")
    if not isinstance(entries, list):
        return
    if len(entries) > (limit := call.args.get("max_results", 1000)):
        yield Difference("search-limit", "/entries", len(entries), wanted=f"at most {limit} results")
    # A name that is not UTF-8 sorts by bytes that the answer does not show.
    paths = [path for entry in entries if "\ufffd" not in (path := str(pointers.resolve(entry, "/path")))]
    if paths != sorted(paths):
        yield Difference("order", "/entries", paths, sorted(paths))
