"""What makes two differences the same fault: where they show, and how the value is wrong.

Fields that state one fact share a cause. So do operations that describe things in the same fields.
"""

import hashlib
import posixpath
import re
from collections.abc import Callable, Sequence
from functools import cache

from msgspec import UNSET, Struct

from adx_conformance.operations.calls import UNKNOWN_ACTION, Call
from adx_conformance.operations.spec import Area
from adx_conformance.scenarios.scenario import HEX, Answer
from adx_conformance.targets.exchange import Exchange
from adx_conformance.values import pointers
from adx_conformance.values.difference import Difference, shown
from adx_conformance.values.schemas import MISSING_FIELD, UNKNOWN_FIELD, WRONG_TYPE

# The scope of a cause that may show in any operation.
EVERYWHERE = "*"
SHAPES = frozenset({"schema", "envelope", "content-type", "header"})
FACTS = {
    "output": r"std(out|err).*|truncated|output",
    "ending": r"exit_code|exit_signal|status|running|killed",
    "content": r"data|bytes_read|eof|members|",
    "size": r"size|bytes_written|offset",
    "name": r"name|path",
    "entries": r"entries|scanned_entries",
}
# A shorter text that lacks its end may be wrong in any way. One this long has met a limit.
LONG_TEXT = 1000
GIST_WORDS = 3
# What may set an operation's wrong effect apart from its others.
RETRIED, TIMED_OUT = "sent twice", "timed out"


class Cause(Struct, frozen=True, order=True):
    target: str
    # An operation, a family of them, or EVERYWHERE.
    scope: str
    check: str
    kind: str

    @property
    def id(self) -> str:
        return hashlib.sha256(shown([self.target, self.scope, self.check, self.kind]).encode()).hexdigest()[
            :10
        ]


def operation_of(exchange: Exchange, difference: Difference) -> str:
    """Headers belong to the endpoint, so one lenient header is not a finding in each of its actions."""
    call = exchange.call
    is_shared = call.operation and call.operation.actions and difference.pointer.startswith("/header/")
    return UNKNOWN_ACTION if is_shared else call.id


@cache
def _fact(generalised: str) -> str:
    key = next((part for part in reversed(generalised.split("/")) if part != "*"), "")
    return next((fact for fact, keys in FACTS.items() if re.fullmatch(keys, key)), key)


def fact_of(difference: Difference) -> str:
    return _fact(pointers.generalise(difference.pointer))


def cause_of(
    target: str, exchange: Exchange, difference: Difference, right: Answer | None, hazard: str
) -> Cause:
    call, answer, check, kind = exchange.call, exchange.answer, difference.check, difference.kind
    scope = call.id
    if check == "no-answer" and hazard:
        scope, kind = EVERYWHERE, hazard
    elif check == "accepts-invalid":
        if difference.pointer.startswith("/header/"):
            scope, kind = EVERYWHERE, f"the header {pointers.split(difference.pointer)[1]}"
        elif (
            call.operation
            and call.operation.actions
            and (kind == UNKNOWN_FIELD or difference.pointer == "/requestId")
        ):
            scope, kind = EVERYWHERE, kind if kind == UNKNOWN_FIELD else "the field requestId"
    elif check in SHAPES:
        if kind not in {UNKNOWN_FIELD, MISSING_FIELD}:
            way = _type_of(difference.got) if kind == WRONG_TYPE else kind
            kind = ", ".join(filter(None, [fact_of(difference) if difference.pointer else "", way]))
        if (answer.status or 0) >= 400 or (check == "header" and call.spec.area is Area.LIFECYCLE):
            scope, kind = (
                EVERYWHERE,
                f"{'management' if call.spec.area is Area.LIFECYCLE else 'error'}, {kind}",
            )
        elif difference.pointer:
            scope = call.spec.family or scope
    elif check == "status" and difference.expected == 401 and answer.succeeded:
        scope, kind = EVERYWHERE, "needs no token"
    elif check in {"status", "server-error"} or (
        check == "value"
        and difference.pointer == "/error"
        and bool(difference.got) != bool(difference.expected)
    ):
        kind = _of_status(exchange, difference, right)
    elif check == "times":
        scope = call.spec.family
    elif check in {"value", "recording"}:
        fact = fact_of(difference) if check == "value" or difference.pointer or answer.body_hex else "status"
        kind = ", ".join(filter(None, [fact, _of_value(difference)]))
        scope = scope if fact in {"entries", "status"} else call.spec.family or scope
    return Cause(target, scope, check, kind)


def rival_of(call: Call, earlier: Sequence[Call]) -> str:
    """The operation that began another upload to the path which this call is about, if one did."""

    def upload(each: Call) -> tuple[str, object]:
        return posixpath.normpath(str(each.args.get("path"))), each.args.get("uploadId")

    path, name = upload(call)
    others = (each for each in earlier if name and each.request.body_hex and upload(each)[0] == path)
    return next((each.id for each in others if upload(each)[1] not in (None, name)), "")


def occasion_of(exchange: Exchange, earlier: Sequence[Call]) -> str:
    call = exchange.call
    if call.request.header("X-ADX-Request-ID") and any(each.request == call.request for each in earlier):
        return RETRIED
    is_cut_off = "timeout" in call.args and pointers.resolve(exchange.answer.json, "/exit_code") == -1
    return TIMED_OUT if is_cut_off else ""


def coarse(cause: Cause, answer: Answer) -> Cause:
    """For a difference that is no finding, it is enough to see which operations have one."""
    if cause.check == "value":
        return Cause(
            cause.target,
            cause.scope if answer.succeeded else EVERYWHERE,
            "value",
            "" if answer.succeeded else "a failure's fields",
        )
    kind = cause.kind.partition(":")[0]
    return Cause(
        cause.target,
        EVERYWHERE if " for " in kind and not answer.succeeded else cause.scope,
        cause.check,
        kind,
    )


def _of_status(exchange: Exchange, difference: Difference, right: Answer | None) -> str:
    answer = exchange.answer
    if answer.succeeded:
        wanted = f" for {difference.expected}" if difference.check == "status" and difference.expected else ""
        return ": ".join(filter(None, [f"{answer.status}{wanted}", _gist(right, exchange)]))
    if right and not right.succeeded and difference.check == "status":
        return f"{answer.status} for {right.status}"
    return ": ".join(filter(None, [str(answer.status), _gist(answer, exchange)]))


def _gist(answer: Answer | None, exchange: Exchange) -> str:
    """How an error begins, less what it repeats of the request. A server has other words for each cause."""
    places = "/error/message", "/error", "/message"
    text = next(
        (said for at in places if isinstance(said := pointers.resolve(answer and answer.json, at), str)), ""
    )
    sent = " ".join(value for value in exchange.call.args.values() if isinstance(value, str))[:LONG_TEXT]
    unquoted = re.sub(r"""'[^']*'|"[^"]*"|\S*/\S*""", " ", text[:LONG_TEXT])
    words = (
        word
        for word in re.findall(r"(?<![\w-])[A-Za-z_]{2,30}(?![\w-])", unquoted)
        if word not in sent.split()
    )
    return " ".join(list(words)[:GIST_WORDS])


def _of_value(difference: Difference) -> str:
    got, expected = difference.got, difference.expected
    if got is UNSET or expected is UNSET:
        return "missing" if got is UNSET else "extra"
    if not (isinstance(got, str) and isinstance(expected, str) and got):
        return ""
    if difference.pointer in {"", "/data"} and HEX.fullmatch(got) and HEX.fullmatch(expected):
        got, expected = (bytes.fromhex(text).decode(errors="replace") for text in (got, expected))
    ways: dict[str, Callable[[str], str]] = {
        "white space": str.strip,
        "line endings": lambda text: re.sub(r"\r+\n?", "\n", text),
        "characters beyond ASCII": lambda text: re.sub(r"[^\0-\x7f]|\?", "", text),
    }
    if way := next(
        (way for way, plain in ways.items() if got != expected and plain(got) == plain(expected)), ""
    ):
        return way
    return "cut short" if len(expected) > LONG_TEXT and expected.startswith(got) else ""


def slip_of(difference: Difference) -> tuple[str, int] | None:
    """The end at which a text is too short or too long, and by how much, if nothing else is wrong with it."""
    got, expected = difference.got, difference.expected
    if not (isinstance(got, str) and isinstance(expected, str)):
        return None
    short, long = sorted((got, expected), key=len)
    end = "end" if long.startswith(short) else "start" if long.endswith(short) else None
    return (end, len(got) - len(expected)) if end else None


def _type_of(value: object) -> str:
    names = {type(None): "null", bool: "boolean", str: "string", list: "array", dict: "object"}
    return names.get(type(value), "number")
