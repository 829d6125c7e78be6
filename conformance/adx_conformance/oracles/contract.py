"""What one answer must be, by the contract alone."""

import math
import time
from collections.abc import Iterator

from msgspec import UNSET

from adx_conformance.contract.model import JSON, Response, Schema
from adx_conformance.operations.calls import Call
from adx_conformance.oracles.expectations import under
from adx_conformance.oracles.oracle import Oracle, Ruling, Turn
from adx_conformance.scenarios.scenario import OWN, Answer
from adx_conformance.targets.exchange import Exchange
from adx_conformance.targets.translation import media_type
from adx_conformance.values import pointers
from adx_conformance.values.difference import Difference
from adx_conformance.values.schemas import WRONG_TYPE, breaches

# A platform's gateway gives these in plain text, before the request has reached a server.
GATEWAY_STATUSES = {400, 401, 403, 404, 426, 429}
# Loose enough for a server whose clock is off, and still tells a wrong unit or a constant.
ANY_CLOCK_SECONDS = 86400
# A server that the harness starts has its clock. This is for the earlier steps of the scenario.
OWN_CLOCK_SECONDS = 900


def is_recent(seconds: object, slack: float = ANY_CLOCK_SECONDS) -> bool:
    return isinstance(seconds, int | float) and abs(seconds - time.time()) < slack


def described(call: Call, status: int) -> Response | None:
    responses = call.operation.responses if call.operation else {}
    fallback = responses.get("default") if status >= 400 else None
    return responses.get(str(status)) or responses.get(f"{status // 100}XX") or fallback


class Delivery(Oracle):
    """An answer comes, is no 5xx, and refuses what is invalid."""

    checks = {
        "no-answer": "5xx or hang",
        "dropped": "5xx or hang",
        "server-error": "5xx or hang",
        "accepts-invalid": "accepts invalid",
    }

    def judge(self, turn: Turn) -> Ruling | None:
        exchange, answer = turn.exchange, turn.answer
        if answer.abandoned:
            # A step with a limit of its own is held to it on its scenario's authority.
            authority = self.scenario.authority if exchange.step.patience else "contract"
            return Ruling(
                [Difference("no-answer", "", answer.abandoned, wanted="an answer", authority=authority)]
            )
        if answer.closed and exchange.step.expect and exchange.step.expect.cut:
            return None
        # That is how a platform's gateway tells that execd hung up.
        if answer.status is None or (
            answer.status == 502 and self.target.is_platform and answer.json is UNSET
        ):
            return Ruling([Difference("dropped", "", "a closed connection", wanted="an answer")])
        is_expected = exchange.step.expect and answer.status in exchange.step.expect.statuses
        # That is the contract's word for an environment that is gone.
        is_gone = (
            answer.status == 503
            and pointers.resolve(answer.json, "/error/code") == "ENV_UNAVAILABLE"
            and exchange.call.path_ids.get("environmentId", OWN) not in turn.living
        )
        is_allowed = is_expected or exchange.refuses_a_setting or (is_gone and not exchange.violations)
        if answer.status >= 500 and not is_allowed:
            return Ruling([Difference("server-error", "", answer.status, wanted="no 5xx")])
        if not exchange.violations or answer.status >= 400:
            return Ruling(()) if exchange.violations else None
        # A result schema may let a 200 tell of a failure, which is a refusal too, if not execd's kind.
        return Ruling(exchange.violations if answer.succeeded else list(under("execd", exchange.violations)))


class Schemas(Oracle):
    checks = {"status": "wrong result", "content-type": "wrong shape", "schema": "wrong shape"}

    def judge(self, turn: Turn) -> Ruling | None:
        call, answer = turn.exchange.call, turn.exchange.answer
        # Another request's answer need not have this one's shape.
        if not (call.operation and answer.status) or turn.spoilt_by - {"accepts-invalid"}:
            return None
        is_inside = call.operation.path.startswith("/direct/") or call.spec.socket
        is_gateways = self.target.is_platform and is_inside and media_type(answer.headers) != JSON
        if is_gateways and answer.status in GATEWAY_STATUSES:
            return None
        if (response := described(call, answer.status)) is None:
            declared = " or ".join(sorted(call.operation.responses))
            return Ruling([Difference("status", "", answer.status, wanted=declared)])
        # An action that is not in the contract has no result schema. The other two show no body.
        if (
            (answer.status < 400 and call.id != call.operation.id)
            or call.request.socket
            or call.request.leave
        ):
            return None
        return Ruling(list(_content(call, answer, response)), decides=False)


def _content(call: Call, answer: Answer, response: Response) -> Iterator[Difference]:
    kind = media_type(answer.headers)
    if not response.content:
        return
    if call.args.get("type") == "tar" and answer.body_hex == "" and answer.status == 200:
        yield Difference("schema", "", "", wanted="an archive", kind=WRONG_TYPE)
    if kind not in response.content:
        yield Difference("content-type", "", kind or UNSET, wanted=" or ".join(response.content))
    elif kind == JSON and answer.json is UNSET:
        text = bytes.fromhex(answer.body_hex or "").decode(errors="replace")
        yield Difference("schema", "", text, wanted="JSON", kind=WRONG_TYPE)
    elif kind == JSON:
        yield from breaches("schema", response.content[JSON], answer.json)


def content_schema(schema: Schema) -> Schema | None:
    """The schema of what an envelope's `data` holds."""
    found: Schema | None = schema.get("properties", {}).get("data", {}).get("contentSchema")
    return found or next(filter(None, map(content_schema, schema.get("allOf", ()))), None)


class Invariants(Oracle):
    """What the contract's prose says of every command record, every search and every page."""

    checks = dict.fromkeys(("times", "search-limit", "order", "value"), "wrong result")

    def judge(self, turn: Turn) -> Ruling | None:
        exchange = turn.exchange
        if exchange.call.spec.family == "commands":
            return Ruling(list(_times(exchange.answer, self._slack(exchange))), decides=False)
        if exchange.call.id == "file.search" and not exchange.violations:
            return Ruling(list(_search(exchange.call, exchange.answer)), decides=False)
        if token := exchange.call.args.get("pageToken"):
            return Ruling(list(_page(token, exchange.answer)), decides=False)
        return None

    def _slack(self, exchange: Exchange) -> float:
        """How far from now a time in the answer may be."""
        if self.target.launch:
            return OWN_CLOCK_SECONDS + time.monotonic() - exchange.sent
        return ANY_CLOCK_SECONDS if self.target.live else math.inf


def _page(token: object, answer: Answer) -> Iterator[Difference]:
    """Environments come and go meanwhile, so only a page that leads to itself is surely wrong."""
    for at, page in ("", answer.json), ("/data", answer.result):
        if pointers.resolve(page, "/nextPageToken") == token:
            yield Difference("value", f"{at}/nextPageToken", token, wanted="a token other than the one sent")


def _times(answer: Answer, slack: float) -> Iterator[Difference]:
    """A command is made, starts and ends in that order, in milliseconds of the present."""
    listed = pointers.resolve(answer.json, "/processes")
    records = (
        {f"/processes/{index}": item for index, item in enumerate(listed)} if isinstance(listed, list) else {}
    )
    for place, record in (records or {"": answer.json}).items():
        earliest = 0
        for name in ("created_at_ms", "started_at_ms", "finished_at_ms") if isinstance(record, dict) else ():
            if type(moment := pointers.resolve(record, f"/{name}")) is not int:
                continue
            is_now = is_recent(moment / 1000, slack)
            kind = "out of order" * (moment < earliest) if is_now else "not of this run"
            if kind:
                yield Difference(
                    "times", f"{place}/{name}", moment, wanted="a time of this run, in order", kind=kind
                )
                break
            earliest = moment


def _search(call: Call, answer: Answer) -> Iterator[Difference]:
    entries = pointers.resolve(answer.json, "/entries")
    if not isinstance(entries, list):
        return
    if len(entries) > (limit := call.args.get("max_results", 1000) if answer.succeeded else 0):
        yield Difference("search-limit", "/entries", len(entries), wanted=f"at most {limit} results")
    named = (entry.get("path") for entry in entries if isinstance(entry, dict))
    # A name that is not UTF-8 sorts by bytes that the answer does not show.
    paths = [path for path in named if isinstance(path, str) and "\ufffd" not in path]
    if paths != sorted(paths) and paths != sorted(paths, key=lambda path: path.split("/")):
        yield Difference("order", "/entries", paths, sorted(paths))
