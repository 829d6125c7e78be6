"""A group of observations as the run record shows it."""

import hashlib

import msgspec
from msgspec import UNSET

from adx_conformance.operations.calls import Router
from adx_conformance.scenarios.scenario import OWN, Answer, Request
from adx_conformance.targets.exchange import Exchange
from adx_conformance.targets.target import EXECD, Target
from adx_conformance.values import pointers
from adx_conformance.values.difference import shown
from adx_conformance.values.schemas import UNKNOWN_FIELD
from adx_conformance.verdict.findings import Group
from adx_conformance.verdict.reproducer import script
from adx_conformance.verdict.saved import SavedFinding
from adx_reports import record

SHOWN_BODY, SHOWN_VALUE = 2000, 300


def as_finding(
    group: Group, harm: record.Harm, target: Target, router: Router, case: SavedFinding | None = None
) -> record.Finding:
    found, trial, key = group.example, group.trial, group.key
    difference, is_bare = found.difference, target.server is None or target.server.bare
    expected, got = _beside(difference.expected, difference.got)
    expected = _cut(difference.wanted, SHOWN_VALUE) if difference.wanted else expected
    if difference.check == "accepts-invalid":
        why = "may not have this field" if UNKNOWN_FIELD in difference.kind else f"needs {expected} here"
        expected, got = f"a 4xx, since the request {why}", f"success with {got}"
    elif difference.check == "effect":
        expected += f" from the {found.exchange.call.id} after it"
    source = "" if trial.scenario.id in found.source else f", in {trial.scenario.id}"
    exchanges = {
        name: steps[found.step].turn.exchange for name, steps in trial.steps.items() if found.step in steps
    }
    answers = {
        name: _answer(made.answer) for name, made in (exchanges | {found.target: found.exchange}).items()
    }
    if EXECD not in answers:
        answers |= _recorded_answer(group)
    earlier = [
        made for made in trial.playbacks[found.target].steps[: found.step or 0] if isinstance(made, Exchange)
    ]
    blamed = [member for member in group.all if not member.direct & {key.cause}]
    return record.Finding(
        id=hashlib.sha256(f"{key.cause.id} {key.entry}".encode()).hexdigest()[:10]
        if key.entry
        else key.cause.id,
        cause=key.cause.id,
        target=found.target,
        operation=found.operation,
        operations=sorted({name for member in blamed for name in member.suspects}),
        check=difference.check,
        kind=key.cause.kind,
        pointer=pointers.generalise(difference.pointer),
        pointers=sorted({place for member in group.all for place in member.pointers}),
        harm=harm,
        authority=difference.authority,
        expected=f"{expected} (by {found.source}{source})",
        got=got,
        count=sum(member.count for member in group.all),
        entry=key.entry or None,
        flaky=group.flaky,
        setup=trial.scenario.preparation,
        earlier=[
            record.Exchange(request=_request(made.call.request, router, is_bare), answer=_answer(made.answer))
            for made in earlier
        ],
        request=_request(found.exchange.call.request, router, is_bare),
        answers=answers,
        differs_at=difference.pointer or None,
        curl=script(trial.scenario, found.step, target, router),
        case=msgspec.to_builtins(case),
        scenario=trial.scenario.id,
        evidence=group.evidence,
    )


def _recorded_answer(group: Group) -> dict[str, record.Answer]:
    """execd was recorded on the whole case, so beside a shrunk one its answer says so."""
    found, trial = group.unshrunk or (group.example, group.trial)
    if not (trial.reference and found.step is not None and found.step in trial.reference.turns):
        return {}
    label = "recorded, before shrinking" if group.unshrunk else "recorded"
    return {f"{EXECD} ({label})": _answer(trial.reference.turns[found.step].exchange.answer)}


def _request(request: Request, router: Router, is_bare: bool) -> record.Request:
    path = request.path if is_bare else router.full_path(request.path)
    return record.Request(
        method=request.method,
        path=path.replace(OWN, "{environmentId}"),
        headers={name: value for name, value in request.headers.items() if value is not None},
        body=_cut((request.body() or b"").decode(errors="replace"), SHOWN_BODY),
    )


def _answer(answer: Answer) -> record.Answer:
    if answer.status is None:
        return record.Answer(status=None, body=answer.abandoned or "the connection closed without an answer")
    if answer.json is UNSET:
        body = bytes.fromhex((answer.body_hex or "")[: 4 * SHOWN_BODY]).decode(errors="replace")
        return record.Answer(status=answer.status, body=_cut(body, SHOWN_BODY))
    json = answer.json if answer.result is UNSET else pointers.assign(answer.json, "/data", answer.result)
    return record.Answer(status=answer.status, body=_cut(shown(json), SHOWN_BODY))


def _beside(expected: object, got: object) -> tuple[str, str]:
    """Two long values are shown from a little before the place where they part."""
    one, other = shown(expected), shown(got)
    shared = next(
        (at for at, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1]),
        min(len(one), len(other)),
    )
    start = shared - 40 if shared > SHOWN_VALUE - 40 else 0
    first, second = (
        f"({start} alike) ..." * bool(start) + _cut(text[start:], SHOWN_VALUE) for text in (one, other)
    )
    return first, second


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}... ({len(text) - limit} more)"
