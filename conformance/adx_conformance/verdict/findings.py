"""Observations grouped by cause, and the groups ranked by harm."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from adx_conformance.scenarios.scenario import Origin
from adx_conformance.values import pointers
from adx_conformance.values.difference import ENTRIES
from adx_conformance.verdict.causes import RETRIED, SHAPES, TIMED_OUT, Cause, fact_of, slip_of
from adx_conformance.verdict.judge import Observation, Trial
from adx_reports.record import Evidence, Harm


class Key(Struct, frozen=True, order=True):
    cause: Cause
    # Empty for a new finding.
    entry: str = ""
    binding: bool = True


def key_of(found: Observation) -> list[Key]:
    entries = dict.fromkeys(match.entry for match in found.matches)
    return [Key(found.cause, entry, found.binding) for entry in entries or [""]]


class Group(Struct, kw_only=True, eq=False):
    key: Key
    example: Observation
    trial: Trial
    evidence: Evidence | None = None
    count: int = 0
    operations: set[str] = set()
    partners: set[str] = set()
    rivals: set[str] = set()
    pointers: set[str] = set()
    # The steps that show it, and the new causes that each of them has shown too.
    steps: int = 0
    companions: set[Cause] | None = None
    # For an effect: what its differences would be, were the probes at fault.
    direct: set[Cause] = set()
    slips: set[tuple[str, int] | None] = set()
    should_fail: set[bool] = set()
    flaky: bool = False
    # The example as it was first seen, if it has been shrunk since.
    unshrunk: tuple[Observation, Trial] | None = None
    # Groups that are only other signs of this one.
    members: list["Group"] = []

    @property
    def all(self) -> list["Group"]:
        return [self, *self.members]

    @property
    def rival(self) -> str:
        """One that was there whenever the fault showed."""
        return next(iter(self.rivals)) if len(self.rivals) == 1 else ""

    @property
    def suspects(self) -> set[str]:
        return {*self.operations, *self.partners, self.rival} - {""}


def is_easier(found: Observation, trial: Trial, group: Group) -> bool:
    """Keep the example that is easiest to read, whichever came first."""
    return trial is not group.trial and _rank(found, trial) < _rank(group.example, group.trial)


def _rank(found: Observation, trial: Trial) -> tuple[object, ...]:
    scenario = trial.scenario
    # The scenario of a known divergence has its name, which says what a missing entry was.
    is_named = not found.matches and scenario.id.startswith("divergence/")
    is_shrinkable = scenario.origin is Origin.GENERATED
    size = len(scenario.preparation) + (found.step or 0) * 200
    is_alone = is_named and all(other.cause == found.cause for other in trial.observations if other.binding)
    return (
        not is_named,
        not is_alone,
        found.difference.authority != "contract",
        is_shrinkable,
        size,
        scenario.id,
    )


def _is_same_fault(group: Group, leader: Group) -> bool:
    """Whether two kinds of one check in one place differ only by the data that met the fault."""
    cause, other = group.key.cause, leader.key.cause
    if (cause.scope, cause.check) != (other.scope, other.check):
        return False
    if cause.check == "server-error":
        # An error that nothing catches has the words of whatever raised it.
        opening, others = cause.kind.split()[:-1], other.kind.split()[:-1]
        are_refusals = True in group.should_fail and True in leader.should_fail
        return are_refusals or (len(opening) > 2 and opening == others)
    # A value that is wrong in any way is now and then wrong only in its white space.
    if cause.kind == f"{other.kind}, white space" and leader.steps >= group.steps:
        return True
    # The byte that is lost may happen to be a space, or part of a character.
    is_same_fact = fact_of(group.example.difference) == fact_of(leader.example.difference)
    is_of_text = cause.check in {"value", "effect"} and is_same_fact
    return is_of_text and None not in group.slips and not group.slips.isdisjoint(leader.slips)


class Findings:
    def __init__(self, harms: Mapping[str, Harm]) -> None:
        self.groups: dict[Key, Group] = {}
        self._harms = harms

    def add(self, trial: Trial, observations: Iterable[Observation]) -> list[Group]:
        """The groups that got a better example."""
        changed, by_step = [], defaultdict(set)
        for found in observations:
            for key in key_of(found):
                group = self.groups.get(key)
                if not group or is_easier(found, trial, group):
                    group = self.groups.setdefault(key, Group(key=key, example=found, trial=trial))
                    group.example, group.trial = found, trial
                    changed.append(group)
                group.count += 1
                group.operations.add(found.operation)
                group.partners.add(found.partner)
                group.rivals.add(found.rival)
                group.pointers.add(pointers.generalise(found.difference.pointer))
                group.slips.add(slip_of(found.difference))
                group.should_fail |= set() if found.should_fail is None else {found.should_fail}
                group.direct |= {found.direct} if found.direct else set()
            if found.is_new:
                by_step[found.target, found.step if found.probed is None else found.probed].add(found.cause)
        for causes in by_step.values():
            for cause in causes:
                group = self.groups[Key(cause)]
                group.steps += 1
                group.companions = causes if group.companions is None else group.companions & causes
        return changed

    @property
    def new(self) -> list[Group]:
        return [group for key, group in self.groups.items() if key.binding and not key.entry]

    def harm(self, group: Group) -> Harm:
        return self._harms[group.key.cause.check]

    def ranked(self) -> list[Group]:
        """The worst first. A new group that only follows from another is folded into it."""
        order = sorted(self.groups.values(), key=self._order)
        leaders = {group.key.cause: group for group in order if group.key.binding and not group.key.entry}
        for group in reversed(list(leaders.values())):
            others = (other for other in leaders.values() if other is not group)
            if leader := next((other for other in others if self._follows(group, other)), None):
                leader.members += group.all
                group.members = []
                del leaders[group.key.cause]
        return [
            group for group in order if group.key.entry or not group.key.binding or group.key.cause in leaders
        ]

    def _order(self, group: Group) -> tuple[object, ...]:
        cause = group.key.cause
        # Changed data and a valid request that fails come before a wrong detail.
        is_detail = not (
            cause.kind.startswith(("content", "output")) or not group.example.exchange.answer.succeeded
        )
        is_follower = cause.check in {"recording", "setup"}
        return (
            bool(group.key.entry),
            get_args(Harm).index(self.harm(group)),
            is_follower,
            is_detail,
            -group.steps,
            group.key,
        )

    def _follows(self, group: Group, leader: Group) -> bool:
        cause, other = group.key.cause, leader.key.cause
        if cause.target != other.target:
            return False
        # The probe is wrong on files that nothing has changed, so the step before it is not to blame.
        if other in group.direct:
            return True
        # An effect that is wrong on any occasion is wrong on these too.
        if cause.kind in {RETRIED, TIMED_OUT} and other == replace(cause, kind=""):
            return True
        if cause.check == "setup":
            return cause.scope in leader.operations
        is_mixed_up = bool(group.rival) and group.rival == leader.rival
        if (is_mixed_up or _is_same_fault(group, leader)) and self._order(leader) < self._order(group):
            return True
        if other not in (group.companions or ()) or cause in leader.direct:
            return False
        if cause.check == "recording":
            return True
        # Each field of an entry is a fact of its own, and every listing has them all.
        is_of_entries = all(place.startswith(f"{ENTRIES}/*/") for place in group.pointers | leader.pointers)
        is_alike = (cause.check in SHAPES) == (other.check in SHAPES) and "accepts-invalid" not in (
            cause.check,
            other.check,
        )
        return (
            is_alike
            and not is_of_entries
            and group.steps * 2 >= leader.steps
            and self._order(leader) < self._order(group)
        )
