"""Holding an answer against an expectation, and the oracle for those that a scenario states."""

from collections.abc import Iterable, Iterator

from msgspec import UNSET
from msgspec.structs import replace

from adx_conformance.oracles.oracle import Abstention, Oracle, Ruling, Turn
from adx_conformance.scenarios.scenario import Answer, Expectation
from adx_conformance.targets.target import Kind
from adx_conformance.values import pointers
from adx_conformance.values.difference import SOME_TEXT, Difference, Loose, Usual, compare, example_of, shown
from adx_conformance.values.schemas import validator
from adx_reports.record import Authority, Harm

COMPARISONS: dict[str, Harm] = {
    "status": "wrong result",
    "value": "wrong result",
    "order": "wrong result",
    "header": "wrong shape",
}


class Written(Oracle):
    checks = COMPARISONS

    _was_refused = False

    def judge(self, turn: Turn) -> Ruling | Abstention | None:
        exchange = turn.exchange
        if exchange.refuses_a_setting and exchange.step.makes and self.target.kind is Kind.OTHER:
            self._was_refused = True
        if not (written := exchange.step.expect):
            return None
        if self._was_refused:
            return Abstention("the server cannot apply a setting that the rule needs")
        parts = {part: _marked(getattr(written, part)) for part in ("headers", "json", "result", "otherwise")}
        expectation = replace(written, **parts, authority=written.authority or self.scenario.authority)
        return ruling(expectation, turn, f"the rule {self.scenario.id}")


def _marked(value: object) -> object:
    if not isinstance(value, dict):
        return [_marked(item) for item in value] if isinstance(value, list) else value
    if "$matches" in value:
        is_valid = validator(schema := value["$matches"]).is_valid
        return Loose(f"a match for {shown(schema)}", lambda got: got is not UNSET and is_valid(got))
    if "$like" in value:
        return replace(SOME_TEXT, example=value["$like"])
    if "$usual" in value:
        return Usual(
            _marked(value["$usual"]), *([_marked(value["$promised"])] if "$promised" in value else [])
        )
    return {key: _marked(item) for key, item in value.items()}


def expects_success(expectation: Expectation) -> bool:
    error = expectation.json.get("error") if isinstance(expectation.json, dict) else None
    return expectation.statuses[0] < 300 and not example_of(error)


def ruling(expectation: Expectation, turn: Turn, source: str) -> Ruling:
    found: list[Difference] = []
    if not (spoilt_by := turn.spoilt_by):
        found += _against(expectation, turn.exchange.answer if expectation.verbatim else turn.answer)
    elif spoilt_by == {"accepts-invalid"}:
        found += _despite_success(expectation, turn.answer)
    if expectation.authority in {"execd", "design"}:
        found = list(under(expectation.authority, found))
    # The allowlist may look into the right answer, for what other oracles have found too.
    right = (
        Answer(status=expectation.statuses[0], json=example_of(expectation.json))
        if found or turn.found
        else None
    )
    return Ruling(found, source, right)


def error_difference(got: object, expected: object) -> Difference:
    """One of two answers with the same status is a failure."""
    return Difference(
        "value", "/error", pointers.resolve(got, "/error"), pointers.resolve(expected, "/error")
    )


def under(authority: Authority | None, differences: Iterable[Difference]) -> Iterator[Difference]:
    return (replace(found, authority=authority or found.authority) for found in differences)


def _against(expectation: Expectation, answer: Answer) -> Iterator[Difference]:
    if expectation.cut:
        if not answer.closed:
            yield Difference("status", "", answer.status, wanted="an answer that breaks off")
        return
    statuses, should_succeed = expectation.statuses, expects_success(expectation)
    is_listed = answer.status in statuses
    status = Difference("status", "", answer.status, statuses[0], "a 4xx" if len(statuses) > 10 else None)
    if should_succeed != answer.succeeded:
        # The bodies have different shapes, so their fields would only repeat the one difference.
        error = error_difference(answer.json, example_of(expectation.json))
        if not is_listed or answer.status == statuses[0]:
            wrong = error if is_listed else status
            yield from under("execd" if expectation.optional else None, [wrong])
        yield from _despite_success(expectation, answer)
        return
    found = [] if is_listed else [status]
    found += [replace(wrong, check="header") for wrong in compare(expectation.headers, answer.headers)]
    for expected, got, at in (
        (expectation.json, answer.json, ""),
        (expectation.result, answer.result, "/data"),
    ):
        found += compare(expected, got, at=at) if expected is not UNSET else ()
    if expectation.body_hex is not None and expectation.body_hex != answer.body_hex:
        found.append(Difference("value", "", answer.body_hex, expectation.body_hex))
    # The contract says that a request fails. With which status and code is execd's word.
    yield from found if should_succeed else under("execd", found)


def _despite_success(expectation: Expectation, answer: Answer) -> Iterator[Difference]:
    """An allowlist may let a request succeed that should not. It does not let the result be wrong."""
    if expectation.otherwise is not UNSET and answer.succeeded:
        yield from compare(expectation.otherwise, answer.json)
