"""Judges the answers of one scenario step by step, and holds each difference against the allowlist."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any

from msgspec import UNSET, Struct
from msgspec.structs import replace

from adx_conformance import profiles
from adx_conformance.allowlist import Allowlist, Context, Match
from adx_conformance.calls import UNKNOWN_ACTION, Call
from adx_conformance.checks import reference
from adx_conformance.checks.answers import against_contract
from adx_conformance.checks.difference import WHOLE_ANSWER, Difference
from adx_conformance.checks.request_ids import REPLAYED, RequestIds, against_first
from adx_conformance.model.prediction import Unpredictable
from adx_conformance.model.world import World
from adx_conformance.scenario import Answer, Expectation, Scenario, TrustedScenario
from adx_conformance.targets.workspace import Exchange, Playback
from adx_reports.record import TargetName

Exchanges = Mapping[TargetName, Exchange]
OTHER: dict[TargetName, TargetName] = {"py": "execd", "execd": "py"}


class Observation(Struct, frozen=True, kw_only=True):
    target: TargetName
    difference: Difference
    # Who says what is right: the contract, a rule, the model or execd.
    authority: str
    matches: list[Match]
    exchanges: Exchanges
    # The index of the step, or None while the scratch root was being made.
    step: int | None

    @property
    def operation(self) -> str:
        return _operation(self.exchanges[self.target].call, self.difference)


def _operation(call: Call, difference: Difference) -> str:
    """Headers belong to the endpoint, so one lenient header is not a finding in each of its actions."""
    is_shared = call.operation and call.operation.actions and difference.pointer.startswith("/header/")
    return UNKNOWN_ACTION if is_shared else call.id


class Judgement(Struct, kw_only=True):
    observations: list[Observation] = []
    # The steps at which both targets' answers were held against each other.
    compared: list[int] = []


class Judge:
    def __init__(self, scenario: Scenario, allowlist: Allowlist) -> None:
        self._scenario = scenario
        self._allowlist = allowlist
        self._request_ids = {name: RequestIds() for name in OTHER}
        generated = not isinstance(scenario, TrustedScenario)
        self._worlds = {name: World(scenario, decides_creates=name == "execd") for name in OTHER if generated}
        # Targets whose state differs from what the scenario assumes. They get the contract's checks only.
        self._astray: set[TargetName] = set()
        # One target made a change that the other refused.
        self._apart = False
        self._judgement = Judgement()

    def judge(self, playbacks: Mapping[TargetName, Playback]) -> Judgement:
        for name, playback in playbacks.items():
            self._preparation(name, playback)
        steps = {name: playback.steps for name, playback in playbacks.items()}
        for index in range(max(map(len, steps.values()), default=0)):
            exchanges = {name: made[index] for name, made in steps.items() if index < len(made)}
            if not exchanges:
                break
            earlier = [exchange.call for exchange in max(steps.values(), key=len)[:index]]
            self._step(index, exchanges, earlier)
            for name, exchange in exchanges.items():
                # What a server says after a panic follows from the panic.
                if (exchange.answer.status or 0) >= 500 and exchange.call.id == "process.start":
                    steps[name] = steps[name][: index + 1]
        return self._judgement

    def _preparation(self, name: TargetName, playback: Playback) -> None:
        for exchange in playback.preparation:
            found = list(against_contract(exchange))
            if exchange is playback.preparation[-1] and not playback.prepared:
                answer = exchange.answer
                got = answer.status if not answer.succeeded else answer.json
                found.append(
                    Difference("setup", "", got, wanted="success in making the scenario's scratch root")
                )
            self._observe(name, None, {name: exchange}, found, "the contract", None)

    def _step(self, index: int, exchanges: Exchanges, earlier: list[Call]) -> None:
        start = len(self._judgement.observations)
        answers = {
            name: reference.comparable(made.call, made.answer, earlier) for name, made in exchanges.items()
        }
        for name in exchanges:
            self._alone(name, index, exchanges, answers, start)
        seen = self._judgement.observations[start:]
        spoilt = {found.target for found in seen if found.difference.check in WHOLE_ANSWER}
        spoilt |= {
            found.target
            for found in seen
            if (found.difference.check, found.difference.pointer) == ("schema", "")
        }
        call = next(iter(exchanges.values())).call
        comparable = len(exchanges) == 2 and not (self._astray or self._apart) and "execd" not in spoilt
        valid = not any(exchange.violations for exchange in exchanges.values())
        if comparable and valid and answers["py"].status and call.id != "createEnvironment":
            self._judgement.compared.append(index)
            if "py" not in spoilt:
                self._between(index, exchanges, answers, earlier, start)
        if call.id not in profiles.READ_ONLY:
            self._note_strays(exchanges, self._judgement.observations[start:])

    def _alone(
        self,
        name: TargetName,
        index: int,
        exchanges: Exchanges,
        answers: Mapping[TargetName, Answer],
        start: int,
    ) -> None:
        exchange, other = exchanges[name], answers.get(OTHER[name])
        found = list(against_contract(exchange))
        first = self._request_ids[name].earlier(exchange)
        if first and (misused := against_first(exchange, first)):
            # Another request's answer need not have this one's shape.
            found = misused if misused[0].got == REPLAYED else found + misused
        self._observe(name, index, exchanges, found, "the contract", other)
        if (name in self._astray or first) and not exchange.step.expect:
            return
        authority, expectation = self._expectation(name, exchange)
        spoilt_by = {difference.check for difference in found} & WHOLE_ANSWER
        if expectation and spoilt_by <= {"accepts-invalid"}:
            check = reference.despite_success if spoilt_by else reference.against
            differences = self._unseen(check(expectation, answers[name]), start, name)
            self._observe(name, index, exchanges, differences, authority, reference.as_answer(expectation))

    def _expectation(self, name: TargetName, exchange: Exchange) -> tuple[str, Expectation | None]:
        if exchange.step.expect:
            return f"the rule {self._scenario.id}", reference.from_rule(exchange.step.expect)
        if name in self._worlds and not exchange.violations:
            try:
                return "the contract's prose", self._worlds[name].expect(
                    exchange.step, exchange.call, exchange.answer
                )
            except Unpredictable:
                if exchange.call.id not in profiles.READ_ONLY:
                    del self._worlds[name]
        return "", None

    def _between(
        self,
        index: int,
        exchanges: Exchanges,
        answers: Mapping[TargetName, Answer],
        earlier: list[Call],
        start: int,
    ) -> None:
        call = exchanges["py"].call
        heads = (f"/{index}/json", "/*/json")
        volatile = [
            at.removeprefix(head) for at in self._scenario.volatile for head in heads if at.startswith(head)
        ]
        command_ids = [made.args.get("command_id") for made in (*earlier, call)]
        expectation = reference.from_other(call, answers["execd"], volatile, command_ids)
        for difference in self._unseen(
            reference.against(expectation, answers["py"], exact=True), start, None
        ):
            mirrored = replace(difference, got=difference.expected, expected=difference.got, wanted=None)
            # A difference is the shim's, unless the allowlist knows it as execd's own fault.
            if self._allowlist.matches(
                "execd", call.id, mirrored, lambda: _context(exchanges["execd"], answers["py"])
            ):
                self._observe("execd", index, exchanges, [mirrored], "py", answers["py"])
            else:
                self._observe("py", index, exchanges, [difference], "execd", answers["execd"])

    def _unseen(
        self, differences: Iterable[Difference], start: int, name: TargetName | None
    ) -> Iterator[Difference]:
        """Leave out what a stricter check has already said of the same place."""
        seen = {
            (found.difference.pointer, found.difference.check == "order")
            for found in self._judgement.observations[start:]
            if name in {found.target, None}
            and found.difference.check in {"schema", "envelope", "value", "order"}
        }
        for difference in differences:
            is_said = (difference.pointer, difference.check == "order") in seen
            if difference.check not in {"value", "order"} or not is_said:
                yield difference

    def _observe(
        self,
        name: TargetName,
        index: int | None,
        exchanges: Exchanges,
        differences: Iterable[Difference],
        authority: str,
        right: Answer | None,
    ) -> None:
        context = cache(lambda: _context(exchanges[name], right))
        for difference in differences:
            matches = self._allowlist.matches(
                name, _operation(exchanges[name].call, difference), difference, context
            )
            self._judgement.observations.append(
                Observation(
                    target=name,
                    difference=difference,
                    authority=authority,
                    matches=matches,
                    exchanges=exchanges,
                    step=index,
                )
            )

    def _note_strays(self, exchanges: Exchanges, seen: list[Observation]) -> None:
        """After a request that changes state, find the targets that it did not change as it should."""
        for found in seen:
            exchange = exchanges[found.target]
            # A failure under another status, or a field that the design leaves out, changes nothing.
            only_told_otherwise = found.target == "py" and found.matches and not exchange.violations
            if found.difference.check == "accepts-invalid" or not only_told_otherwise:
                self._astray.add(found.target)
        self._apart |= len({exchange.answer.succeeded for exchange in exchanges.values()}) > 1


def _context(exchange: Exchange, right: Answer | None) -> Context:
    call = exchange.call
    whole_floats = [
        name for name, value in call.args.items() if isinstance(value, float) and value.is_integer()
    ]
    request = {"args": call.args, "chunked": call.request.chunked, "whole_floats": whole_floats}
    request |= {"json": call.body} if call.body is not UNSET else {}
    return {
        "request": request,
        "answer": _visible(exchange.answer),
        "reference": _visible(right) if right else {},
    }


def _visible(answer: Answer) -> dict[str, Any]:
    return {"status": answer.status} | ({"json": answer.json} if answer.json is not UNSET else {})
