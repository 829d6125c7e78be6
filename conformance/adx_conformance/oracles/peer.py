"""Holding another target's answer against execd's, and a live execd's against its recording."""

import re
from collections.abc import Iterator
from functools import cached_property

from msgspec import UNSET
from msgspec.structs import replace

from adx_conformance.operations.calls import Call
from adx_conformance.operations.spec import Area
from adx_conformance.oracles.expectations import COMPARISONS, error_difference, under
from adx_conformance.oracles.oracle import Abstention, Oracle, Ruling, Turn
from adx_conformance.scenarios.scenario import ROOT, Answer, Origin
from adx_conformance.targets.target import Kind
from adx_conformance.values import pointers
from adx_conformance.values.difference import Difference, compare

DEADLINE = "/header/X-ADX-Processing-Timeout-Ms"
WORDING = {"error", "error_message", "message"}
# Only the type of these is the same on every server.
OWN = re.compile(r"modified_time|.*_at(_ms)?|runtime_ms|session_id")


class Peer(Oracle):
    checks = COMPARISONS

    @cached_property
    def _apart(self) -> set[Area | None]:
        """Where the two are no longer in the same state. None is everywhere."""
        return set()

    def judge(self, turn: Turn) -> Ruling | Abstention | None:
        if not self.reference or self.target.kind is Kind.EXECD:
            return None
        call, other = turn.exchange.call, self.reference.turns.get(turn.index)
        if self._is_apart(call):
            return Abstention("an earlier step left it in another state than execd")
        if other is None:
            self._note(call, differs=turn.answer.succeeded)
            return None
        # Where execd is itself at fault, its answer is no reference.
        is_spoilt = other.spoilt_by
        differs = other.answer.succeeded != turn.answer.succeeded
        is_spoilt |= {found.check for found in other.found if differs and found.check == "schema"}
        if is_spoilt or turn.spoilt_by - {"status"}:
            self._note(call, differs=differs or bool(turn.exchange.violations and turn.answer.succeeded))
            return Abstention("execd breaks the contract here") if is_spoilt else None
        faults = {found.pointer for found in other.found if found.check != "content-type"}
        found = [each for each in self._differences(turn, other.answer) if each.pointer not in faults]
        said = {each.pointer for each in turn.found if each.check == "schema"}
        shows_state = (
            turn.exchange.step.probe
            and turn.answer.succeeded
            and any(each.pointer not in said for each in found)
        )
        if shows_state or (faults and turn.exchange.step.probe):
            self._apart.add(call.spec.area)
        self._note(call, differs=differs)
        source = "execd" if self.reference.live else "execd's recording"
        return Ruling(list(under("execd", found)), source, other.answer, compares=True)

    def _is_apart(self, call: Call) -> bool:
        return bool(self._apart) and not self._apart.isdisjoint({None, Area.LIFECYCLE, call.spec.area})

    def _note(self, call: Call, *, differs: bool) -> None:
        # A command that somebody wrote may change anything.
        is_confined = self.scenario.origin is Origin.GENERATED
        if differs and (call.spec.changes_state or (not is_confined and call.id == "process.exec")):
            self._apart.add(call.spec.area if is_confined else None)

    def _differences(self, turn: Turn, right: Answer, *, whole: bool = False) -> Iterator[Difference]:
        call, answer = turn.exchange.call, turn.answer
        if answer.status != right.status:
            yield Difference("status", "", answer.status, right.status)
        if answer.succeeded != right.succeeded and answer.status == right.status:
            yield error_difference(answer.json, right.json)
        # Ids, sizes and nodes of the lifecycle are each server's own.
        if answer.succeeded != right.succeeded or call.spec.area is Area.LIFECYCLE:
            return
        # execd refuses few invalid requests for being invalid, so only the status is compared.
        lacks_args = (
            isinstance(call.body, dict) and call.body.keys() == {"action"} and not call.request.headers
        )
        is_gateways = _is_plain_refusal(right) or (self.target.is_platform and _is_plain_refusal(answer))
        if is_gateways or (turn.exchange.violations and not (whole or lacks_args)):
            return
        if (ranges := answer.headers.get("content-range", UNSET)) != right.headers.get(
            "content-range", UNSET
        ):
            yield Difference("header", "/content-range", ranges, right.headers.get("content-range", UNSET))
        if answer.body_hex != right.body_hex and right.json is UNSET:
            yield Difference("value", "", answer.body_hex, right.body_hex)
        elif answer.json != right.json:
            found = compare(right.json, answer.json, exact=True)
            yield from (each for each in found if not self._may_differ(each, turn, right))

    def _may_differ(self, difference: Difference, turn: Turn, right: Answer) -> bool:
        at, got, expected = difference.pointer, difference.got, difference.expected
        above, _, key = at.rpartition("/")
        if at.startswith("/events") and pointers.resolve(right.json, "/states"):
            return True
        if not _same_type(got, expected):
            return False
        if (
            key in WORDING
            or key == "pid"
            or (key == "stderr" and _never_ended(turn.exchange.call, right.json))
        ):
            return bool(got and expected) and -1 not in (got, expected)
        parent = pointers.resolve(turn.answer.json, above)
        return bool(
            OWN.fullmatch(key)
            or (
                key == "size"
                and isinstance(parent, dict)
                and parent.get("type") == "dir"
                and "permissions" in parent
            )
            or (key == "command_id" and expected not in self._command_ids)
            # Real roots are longer than the recorded one.
            or (key.endswith("_bytes") and ROOT in str(pointers.resolve(parent, "/" + key.partition("_")[0])))
            or any(
                pointers.pattern(volatile).fullmatch(f"/{turn.index}/json{at}")
                for volatile in self.scenario.volatile
            )
        )

    @cached_property
    def _command_ids(self) -> list[object]:
        return [pointers.resolve(step.request.json, "/args/command_id") for step in self.scenario.steps]


class Recording(Peer):
    """All that a live execd says must be what it said when it was recorded, its faults too."""

    checks = {"recording": "wrong result"}

    def judge(self, turn: Turn) -> Ruling | Abstention | None:
        if not self.reference or self.target.kind is not Kind.EXECD or turn.index not in self.reference.turns:
            return None
        if self._is_apart(call := turn.exchange.call):
            return Abstention("an earlier step left it in another state than its recording")
        right = self.reference.turns[turn.index].answer
        if self.target.is_platform and _is_plain_refusal(turn.answer):
            # A gateway tells with 502 that execd hung up, and itself refuses a deadline that execd ignores.
            is_deadline = any(wrong.pointer == DEADLINE for wrong in turn.exchange.violations)
            if (turn.answer.status == 502 and right.closed) or (turn.answer.status == 400 and is_deadline):
                self._note(call, differs=right.succeeded)
                return None
        found = list(self._differences(turn, right, whole=True))
        if bool(right.abandoned) != bool(turn.answer.abandoned) and not found:
            found = [Difference("status", "", turn.answer.abandoned, right.abandoned)]
        self._note(call, differs=bool(found))
        renamed = (replace(each, check="recording") for each in found)
        return Ruling(list(under("execd", renamed)), "execd's recording", right, compares=True)


def _is_plain_refusal(answer: Answer) -> bool:
    """A platform's gateway refuses in plain text, where execd would in JSON."""
    return (answer.status or 0) >= 400 and answer.json is UNSET


def _never_ended(call: Call, result: object) -> bool:
    """An exec that timed out or could not start says why in words of its own."""
    if not isinstance(result, dict) or "command_id" in result or result.get("exit_code") != -1:
        return False
    return "exit_signal" not in result or ("timeout" in call.args and result["exit_signal"] == 9)


def _same_type(one: object, other: object) -> bool:
    return type(one) is type(other) or {type(one), type(other)} == {int, float}
