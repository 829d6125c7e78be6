"""What an oracle is given, and what it may say."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

from msgspec import Struct

from adx_conformance.contract.model import JSON
from adx_conformance.scenarios.scenario import OWN, Answer, Scenario
from adx_conformance.targets.exchange import Exchange
from adx_conformance.targets.target import Target
from adx_conformance.values.difference import WHOLE_ANSWER, Difference
from adx_reports.record import Harm


class Turn(Struct, kw_only=True):
    """One exchange while it is being judged."""

    index: int
    exchange: Exchange
    # With all that has many right spellings put into one.
    answer: Answer
    # The `@name`s of what the server has made, and not said that it deleted, before this exchange.
    living: frozenset[str] = frozenset({OWN})
    # What the oracles before this one have found.
    found: list[Difference] = []

    @property
    def living_after(self) -> frozenset[str]:
        step, call = self.exchange.step, self.exchange.call
        if not self.answer.succeeded:
            return self.living - {step.makes}
        if step.makes:
            return self.living | {step.makes}
        return self.living.difference(call.path_ids.values()) if call.spec.deletes else self.living

    @property
    def spoilt_by(self) -> set[str]:
        """The checks that have found the answer wrong as a whole."""
        return {
            found.check
            for found in self.found
            if found.check in WHOLE_ANSWER
            or (found.check, found.pointer) == ("schema", "")
            or (found.check == "content-type" and JSON in (found.wanted or ""))
        }


class Reference(Struct, frozen=True):
    """execd's judged answers to the same scenario, by step."""

    turns: Mapping[int, Turn]
    live: bool


class Ruling(Struct, frozen=True):
    differences: Sequence[Difference]
    # Who says so, in words.
    source: str = "the contract"
    # The right answer, as far as the oracle knows it.
    right: Answer | None = None
    # It has judged what the answer says, and not only its shape.
    decides: bool = True
    # It has held the answer against another server's.
    compares: bool = False


class Abstention(Struct, frozen=True):
    reason: str


class Oracle(ABC):
    """One is made for each scenario and target, and sees the exchanges in order."""

    # The checks that it can fail, and the harm of each.
    checks: ClassVar[Mapping[str, Harm]] = {}

    def __init__(self, scenario: Scenario, target: Target, reference: Reference | None) -> None:
        self.scenario = scenario
        self.target = target
        self.reference = reference

    @abstractmethod
    def judge(self, turn: Turn) -> Ruling | Abstention | None:
        """None if the exchange is none of its business."""
