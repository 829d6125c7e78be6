"""Has the oracles judge each step of a scenario, and only then holds what they found to the allowlist."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache

from msgspec import UNSET, Struct
from msgspec.structs import replace

from adx_conformance.operations.calls import Call, Router
from adx_conformance.oracles.canonical import canonical
from adx_conformance.oracles.oracle import Abstention, Oracle, Reference, Ruling, Turn
from adx_conformance.scenarios.scenario import OWN, Answer, Scenario
from adx_conformance.targets.exchange import Exchange, Playback, recorded
from adx_conformance.targets.target import EXECD, LIKE_EXECD, Kind, Target
from adx_conformance.values.difference import Difference
from adx_conformance.verdict.allowlist import Allowlist, Match
from adx_conformance.verdict.causes import (
    Cause,
    cause_of,
    coarse,
    fact_of,
    occasion_of,
    operation_of,
    rival_of,
)
from adx_reports.record import Harm

# Checks that no oracle makes: a probe that shows the step before it wrong, and a setup that fails.
OWN_CHECKS: dict[str, Harm] = {"effect": "lost data", "setup": "wrong result"}
_COMPARISONS = {"value", "order", "status", "header"}


class Observation(Struct, frozen=True, kw_only=True):
    target: str
    operation: str
    difference: Difference
    cause: Cause
    # The index of the step, or None while the scratch root was being made.
    step: int | None
    exchange: Exchange
    oracle: str = ""
    source: str = "the contract"
    # False where the target is not held to the difference's authority.
    binding: bool = True
    matches: Sequence[Match] = ()
    # Whether the right answer is a failure. None if the request is invalid, or nothing says.
    should_fail: bool | None = None
    # For an effect: the step that had it, and what the difference is if the probe itself is at fault.
    probed: int | None = None
    direct: Cause | None = None
    # The operation that saved the files which came back wrong. No answer tells which of the two is at fault.
    partner: str = ""
    # The operation that left something beside what the step is about, with which a server may mix it up.
    rival: str = ""

    @property
    def is_new(self) -> bool:
        return self.binding and not self.matches


class Judged(Struct, kw_only=True):
    turn: Turn
    # By oracle, in their order.
    rulings: dict[str, Ruling] = {}
    # Why nothing could judge what the answer says.
    unchecked: str = ""
    observations: list[Observation] = []


class Trial(Struct, frozen=True, kw_only=True):
    scenario: Scenario
    calls: Sequence[Call]
    playbacks: dict[str, Playback]
    # By target and step.
    steps: dict[str, dict[int, Judged]]
    # The recorded answers, where no target of the run gave them.
    reference: Reference | None = None
    setups: list[Observation] = []

    @property
    def observations(self) -> Iterator[Observation]:
        yield from self.setups
        yield from (
            found for steps in self.steps.values() for step in steps.values() for found in step.observations
        )

    @property
    def new(self) -> list[Observation]:
        return [found for found in self.observations if found.is_new]


class Judge:
    def __init__(
        self,
        router: Router,
        oracles: Sequence[type[Oracle]],
        allowlist: Allowlist,
        recorded_execd: Target | None,
    ) -> None:
        """`recorded_execd` is given where the recordings are a target of the run."""
        self._router = router
        self._oracles = oracles
        self._allowlist = allowlist
        self._shows_recordings = recorded_execd is not None
        self._recorded = recorded_execd or recorded_target()

    def judge(self, scenario: Scenario, calls: Sequence[Call], played: Mapping[Target, Playback]) -> Trial:
        trial = Trial(scenario=scenario, calls=calls, playbacks={}, steps={}, setups=[])
        reference = None
        if scenario.recorded:
            playback = recorded(scenario, calls, self._router)
            steps = self._hear(trial, self._recorded, playback, None)
            reference = Reference({index: step.turn for index, step in steps.items()}, live=False)
            if self._shows_recordings:
                self._admit(trial, self._recorded, playback, steps, None)
        # A live execd goes first, since it is the others' reference where there is no recording.
        for target in sorted(played, key=lambda target: target.kind is not Kind.EXECD):
            steps = self._hear(trial, target, played[target], reference)
            self._admit(trial, target, played[target], steps, reference)
            if target.kind is Kind.EXECD and steps and not reference:
                reference = Reference({index: step.turn for index, step in steps.items()}, live=True)
        return replace(trial, reference=reference)

    def _hear(
        self, trial: Trial, target: Target, playback: Playback, reference: Reference | None
    ) -> dict[int, Judged]:
        oracles = [oracle(trial.scenario, target, reference) for oracle in self._oracles]
        steps, living = {}, frozenset({OWN})
        for index, exchange in enumerate(playback.steps):
            if not isinstance(exchange, Exchange):
                continue
            answer = canonical(exchange.call, exchange.answer, trial.calls)
            turn = Turn(index=index, exchange=exchange, answer=answer, living=living)
            living = turn.living_after
            judged = steps[index] = Judged(turn=turn)
            for oracle in oracles:
                if (said := oracle.judge(turn)) is None:
                    continue
                if isinstance(said, Abstention):
                    judged.unchecked = judged.unchecked or said.reason
                    continue
                if said.differences:
                    said = replace(said, differences=_unsaid(said.differences, turn.found, target))
                    turn.found += said.differences
                judged.rulings[type(oracle).__name__] = said
            if exchange.step.left_out:
                judged.unchecked = f"no harmless value fits {exchange.step.left_out[0]}, so it was left out"
            elif judged.unchecked and any(ruling.decides for ruling in judged.rulings.values()):
                judged.unchecked = ""
        return steps

    def _admit(
        self,
        trial: Trial,
        target: Target,
        playback: Playback,
        steps: dict[int, Judged],
        reference: Reference | None,
    ) -> None:
        trial.playbacks[target.name], trial.steps[target.name] = playback, steps
        if failure := playback.failed_setup:
            trial.setups.extend(self._of_setup(trial, target, failure))
        for judged in steps.values():
            if not judged.turn.found:
                continue
            rights = [ruling.right for ruling in judged.rulings.values() if ruling.right]
            execds = reference and reference.turns.get(judged.turn.index)
            known = rights[0] if rights else execds and execds.answer
            should_fail = not known.succeeded if known and not judged.turn.exchange.violations else None
            kinds: dict[tuple[str, str], Cause] = {}
            for oracle, ruling in judged.rulings.items():
                right = ruling.right or next(iter(rights), None)
                for difference in ruling.differences:
                    if difference.authority == "design" and "design" not in target.authorities:
                        continue
                    found = self._observed(trial, target, judged.turn, difference, right, kinds)
                    found = replace(found, oracle=oracle, source=ruling.source, should_fail=should_fail)
                    is_open = not found.matches and ruling.compares and target.kind is not Kind.EXECD
                    other = reference.turns[judged.turn.index] if is_open and reference else None
                    if not (other and self._is_execds(trial, other, judged.turn, difference, target)):
                        judged.observations.append(
                            self._as_effect(trial, playback, found) if found.is_new else found
                        )

    def _observed(
        self,
        trial: Trial,
        target: Target,
        turn: Turn,
        difference: Difference,
        right: Answer | None,
        kinds: dict[tuple[str, str], Cause],
    ) -> Observation:
        cause = cause_of(target.name, turn.exchange, difference, right, trial.scenario.hazard)
        binding = difference.authority in target.authorities
        if binding and difference.check in {"value", "recording"} and "entries" not in cause.kind:
            # The first field that is wrong speaks for the others that state the same fact.
            cause = kinds.setdefault((difference.check, fact_of(difference)), cause)
        difference, operation = replace(difference, kind=cause.kind), operation_of(turn.exchange, difference)
        context = _context(trial.scenario, turn.exchange, right)
        return Observation(
            target=target.name,
            operation=operation,
            difference=difference,
            cause=cause if binding else coarse(cause, turn.answer),
            step=turn.index,
            exchange=turn.exchange,
            binding=binding,
            rival=rival_of(turn.exchange.call, trial.calls[: turn.index]),
            matches=self._allowlist.matches(target.name, operation, difference, context) if binding else (),
        )

    def _is_execds(
        self, trial: Trial, execd: Turn, other: Turn, difference: Difference, target: Target
    ) -> bool:
        """A difference from execd is the other's, unless an entry knows it as a fault of execd's own."""
        mirrored = replace(difference, got=difference.expected, expected=difference.got, wanted=None)
        found = self._observed(trial, self._recorded, execd, mirrored, other.answer, {})
        if found.matches and (own := trial.steps.get(EXECD, {}).get(execd.index)):
            own.observations.append(replace(found, source=target.name, exchange=own.turn.exchange))
        return bool(found.matches)

    def _as_effect(self, trial: Trial, playback: Playback, found: Observation) -> Observation:
        """What a probe finds wrong was done by the step that it probes."""
        difference, steps = found.difference, trial.scenario.steps
        is_effect = difference.check == "value" or (difference.check, difference.authority) == (
            "status",
            "contract",
        )
        if not (found.exchange.step.probe and is_effect):
            return found
        index = next((at for at in reversed(range(found.step or 0)) if not steps[at].probe), None)
        if index is None or not isinstance(probed := playback.steps[index], Exchange):
            return found
        is_content = probed.call.spec.area == found.exchange.call.spec.area and difference.check == "value"
        kind = difference.kind.partition(", ")[2] if is_content and fact_of(difference) == "content" else ""
        spec, partner = probed.call.spec, probed.call.spec.restores(probed.call.body)
        # A new environment may start with the wrong files, and apart from that with the wrong variables.
        kind = "output" if spec.makes and fact_of(difference) == "output" else kind
        kind = kind or occasion_of(probed, trial.calls[:index])
        difference = replace(difference, check="effect", kind=kind)
        context = _context(trial.scenario, probed, found.exchange.answer)
        return replace(
            found,
            operation=probed.call.id,
            difference=difference,
            cause=Cause(found.target, partner if partner and not spec.makes else spec.id, "effect", kind),
            matches=self._allowlist.matches(found.target, probed.call.id, difference, context),
            probed=index,
            direct=found.cause,
            partner=partner,
            rival=rival_of(probed.call, trial.calls[:index]),
        )

    def _of_setup(self, trial: Trial, target: Target, failure: Exchange) -> Iterator[Observation]:
        """A setup that is only slow says nothing against a server at which others go through."""
        answer = failure.answer
        if answer.abandoned and "" not in target.bad_setups:
            return
        got = answer.abandoned or (answer.json if answer.succeeded and answer.json else answer.status)
        difference = Difference("setup", "", got, wanted="success in making the scenario's scratch root")
        matches = self._allowlist.matches(
            target.name, failure.call.id, difference, _context(trial.scenario, failure, None)
        )
        cause = Cause(target.name, failure.call.id, "setup", "")
        yield Observation(
            target=target.name,
            operation=failure.call.id,
            difference=difference,
            cause=cause,
            step=None,
            exchange=failure,
            matches=matches,
        )


def recorded_target(version: str = "", detail: str = "") -> Target:
    return Target(
        name=EXECD, kind=Kind.EXECD, authorities=LIKE_EXECD, live=False, version=version, detail=detail
    )


def _unsaid(
    differences: Sequence[Difference], earlier: Sequence[Difference], target: Target
) -> list[Difference]:
    """Leave out what an earlier check has already said of the same place."""

    def place(found: Difference) -> tuple[str, str]:
        return found.pointer, found.check if found.check in {"order", "status"} else ""

    said = {
        place(found): found.authority in target.authorities
        for found in earlier
        if found.check != "accepts-invalid"
    }
    return [
        found
        for found in differences
        if found.check not in _COMPARISONS
        or place(found) not in said
        or (found.authority in target.authorities and not said[place(found)])
    ]


def _context(scenario: Scenario, exchange: Exchange, right: Answer | None) -> Callable[[], object]:
    """What a sign's `when` can look into. It is made only if one does."""

    @cache
    def context() -> object:
        call = exchange.call
        request = {
            "json": call.body,
            "args": call.args,
            "chunked": call.request.chunked,
            "whole_floats": [
                name for name, value in call.args.items() if type(value) is float and value.is_integer()
            ],
            "invalid": bool(exchange.violations),
        }
        parts = {"request": request, "answer": _visible(exchange.answer), "reference": _visible(right)}
        present = {
            part: {key: value for key, value in fields.items() if value is not UNSET}
            for part, fields in parts.items()
        }
        return present | {"scenario": scenario.id}

    return context


def _visible(answer: Answer | None) -> dict[str, object]:
    return {"status": answer.status, "json": answer.json} if answer else {}
